"""The text of each format, and where its files go in a folder."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from active_sampling_ros.evaluation.formats.mot import class_list_of
from active_sampling_ros.evaluation.formats.text import as_cell

ORIGIN = "Model-labelled by active-sampling detect"


class Object(NamedTuple):
    label: str
    score: float
    box: tuple[float, float, float, float]
    track: int | None  # from 1


class Frame(NamedTuple):
    image: PurePosixPath  # within the folder of images
    number: int  # from 1
    width: int
    height: int
    objects: list[Object]


class Labels(NamedTuple):
    frames: Sequence[Frame]
    classes: Sequence[str]
    file: PurePosixPath  # the main one
    images: PurePosixPath  # their folder


Files = Iterator[tuple[PurePosixPath, str]]


class Format(NamedTuple):
    write: Callable[[Labels], Files]
    suffix: str  # of the main file, if that can stand alone
    file: str  # in a folder: the main file,
    images: str  # and the images


def _coco(labels: Labels) -> Files:
    numbers = {name: number for number, name in enumerate(labels.classes, 1)}
    images, annotations = [], []
    for key, frame in enumerate(labels.frames, 1):
        size = {"width": frame.width, "height": frame.height}
        images.append({"id": key, "file_name": str(frame.image), **size})
        for each in frame.objects:
            x, y, width, height = _corner_and_size(each)
            annotation = {
                "image_id": key,
                "category_id": numbers[each.label],
                "bbox": [x, y, width, height],
                "area": round(width * height, 2),
                "iscrowd": 0,
                "segmentation": [],
                "score": each.score,
            }
            if each.track:
                annotation["attributes"] = {"track_id": each.track}
            annotations.append(annotation)
    document = {
        "info": {"description": ORIGIN},
        "licenses": [],
        "categories": [{"id": n, "name": name, "supercategory": ""} for name, n in numbers.items()],
        "images": images,
        "annotations": [{"id": key, **each} for key, each in enumerate(annotations, 1)],
    }
    yield labels.file, json.dumps(document) + "\n"


def _csv(labels: Labels) -> Files:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["image", "label", "xmin", "ymin", "xmax", "ymax", "score", "track"])
    for frame in labels.frames:
        image = as_cell(str(frame.image))
        rows = [[as_cell(x.label), *x.box, x.score, x.track] for x in frame.objects]
        writer.writerows([image, *row] for row in rows or [[""] * 7])
    yield labels.file, text.getvalue()


def _mot(labels: Labels) -> Files:
    """MOTChallenge counts frames, identities, classes and pixels from 1."""
    lines: list[str] = []
    for frame in labels.frames:
        for each in frame.objects:
            x, y, width, height = _corner_and_size(each)
            # A confidence of 0 would mark the box as one to ignore.
            rest = f"{max(each.score, 1e-4):g},{labels.classes.index(each.label) + 1},1"
            box = f"{x + 1:.2f},{y + 1:.2f},{width:.2f},{height:.2f}"
            lines.append(f"{frame.number},{each.track or len(lines) + 1},{box},{rest}\n")
    yield labels.file, "".join(lines)
    yield class_list_of(labels.file), "".join(f"{name}\n" for name in labels.classes)


def _yolo(labels: Labels) -> Files:
    folder = PurePosixPath("labels", *labels.images.parts[1:])
    for frame in labels.frames:
        lines = []
        for each in frame.objects:
            x, y, width, height = _corner_and_size(each)
            across, down = ((x + width / 2, width), (y + height / 2, height))
            (cx, w), (cy, h) = [v / frame.width for v in across], [v / frame.height for v in down]
            lines.append(f"{labels.classes.index(each.label)} {cx:.6f} {cy:.6f} {w:.6f} {h:.6f}\n")
        yield folder / frame.image.with_suffix(".txt"), "".join(lines)
    # A JSON string is a YAML one, in which "no" stays a name. Ultralytics insists on a `val`.
    names = (f"  {n}: {json.dumps(x, ensure_ascii=False)}\n" for n, x in enumerate(labels.classes))
    splits = f"train: {labels.images}\nval: {labels.images}\n"
    yield labels.file, f"# {ORIGIN}\n{splits}names:\n{''.join(names)}"


def _corner_and_size(each: Object) -> tuple[float, float, float, float]:
    xmin, ymin, xmax, ymax = each.box
    return xmin, ymin, round(xmax - xmin, 2), round(ymax - ymin, 2)


# The folders are laid out as CVAT exports and imports them.
FORMATS = {
    "coco": Format(_coco, ".json", "annotations/instances_default.json", "images/default"),
    "yolo": Format(_yolo, "", "data.yaml", "images/train"),
    "mot": Format(_mot, ".txt", "gt/gt.txt", "img1"),
    "csv": Format(_csv, ".csv", "labels.csv", "images"),
}

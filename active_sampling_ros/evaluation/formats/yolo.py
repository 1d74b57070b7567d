"""YOLO labels: a text file for each image, with `class cx cy width height` as shares of it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.collector import Collector
from active_sampling_ros.evaluation.formats.text import number, read_text
from active_sampling_ros.evaluation.labels import Label
from active_sampling_ros.media.images import read_image
from active_sampling_ros.runtime.extras import require

DESCRIPTIONS = ("data.yaml", "dataset.yaml", "data.yml")
CLASS_LISTS = (
    *("classes.txt", "labels.txt", "classes.names", "obj.names", "_darknet.labels"),
    *DESCRIPTIONS,
)
# What exporters leave beside the labels: class lists, lists of each split's images, and notes.
OTHER_FILES = frozenset({"classes", "labels", "train", "val", "valid", "test", "readme", "license"})
LARGEST_SHARE = 1.5  # a box may reach past the edge, but a larger value is in pixels
KEYPOINT_HINT = "for keypoints, put a data.yaml with their `kpt_shape` beside the labels"


class Line(NamedTuple):
    origin: str
    class_number: int
    shares: list[float]  # cx, cy, width and height, or the x and y of each corner of an outline


def is_label_file(file: Path, collector: Collector) -> bool:
    return collector.has_image_for(file) or file.name.lower().partition(".")[0] not in OTHER_FILES


def read_yolo(files: list[Path], folder: Path, collector: Collector, classes: Path | None) -> None:
    """Without a class list, a class is named by its number."""
    classes = classes or _find_list(files[0].parent, CLASS_LISTS)
    names = _read_class_list(classes) if classes else None
    has_keypoints = _states_keypoints(classes) or _states_keypoints(
        _find_list(files[0].parent, DESCRIPTIONS)
    )
    lines = {
        file: list(_read_lines(file, has_keypoints))
        for file in files
        if not (classes and file.samefile(classes))
    }
    _refuse_if_keypoints([line for each in lines.values() for line in each])
    for file in filter(lines.get, lines):
        image = collector.image(file.relative_to(folder).with_suffix("").as_posix(), str(file))
        height, width = read_image(image).shape[:2]
        for origin, index, shares in lines[file]:
            if names is not None and index not in names:
                raise InputError(f"{origin}: class {index} is not in {classes}")
            name = str(index) if names is None else names[index]
            xmin, ymin, xmax, ymax = _box(shares)
            box = (xmin * width, ymin * height, xmax * width, ymax * height)
            collector.add(image, Label(name, box, origin=origin))


def _read_lines(file: Path, has_keypoints: bool) -> Iterator[Line]:
    for count, text in enumerate(read_text(file).splitlines(), 1):
        if fields := text.partition("#")[0].split():
            yield _parse_line(fields[:5] if has_keypoints else fields, f"{file}, line {count}")


def _parse_line(fields: list[str], origin: str) -> Line:
    is_outline = len(fields) >= 7 and len(fields) % 2 == 1
    hint = f"; {KEYPOINT_HINT}" if len(fields) >= 7 else ""
    if len(fields) != 5 and not is_outline:
        raise InputError(f"{origin}: {len(fields)} values, not `class cx cy width height`{hint}")
    index = number(fields[0], "the class", origin)
    if index < 0 or not index.is_integer():
        raise InputError(f"{origin}: the class is {fields[0]!r}, not a whole number from 0")
    # Tools that follow the system's language write decimal commas, and no share has thousands.
    shares = [number(field.replace(",", "."), "a coordinate", origin) for field in fields[1:]]
    if max(shares) > LARGEST_SHARE:
        raise InputError(
            f"{origin}: {max(shares):g} is not a share of the image, from 0 to 1{hint}"
        )
    return Line(origin, int(index), shares)


def _box(shares: list[float]) -> tuple[float, float, float, float]:
    """A box, or the box around an outline's corners (a rotated box or a segment)."""
    if len(shares) > 4:
        xs, ys = shares[::2], shares[1::2]
        return min(xs), min(ys), max(xs), max(ys)
    x, y, width, height = shares
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _refuse_if_keypoints(lines: list[Line]) -> None:
    """A box with keypoints has an outline's form, and only the whole set tells them apart.

    Lines with keypoints are equally long, and begin with a box that stays in the image.
    """
    lengths = {len(line.shares) for line in lines}
    if len(lengths) != 1 or lengths == {4}:
        return
    values = np.array([line.shares for line in lines])
    if lengths == {8}:
        corners = values.reshape(-1, 4, 2)
        skew = corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3]
        if np.median(np.abs(skew).max(1)) < 0.005:
            return  # rotated boxes, whose diagonals halve each other
    reach = np.abs(values[:, :2] - 0.5) + values[:, 2:4] / 2
    if np.mean(reach.max(1) < 0.55) > 0.8:
        raise InputError(
            f"{lines[0].origin}: this could be an outline, or a box and its keypoints;"
            f" {KEYPOINT_HINT}, or else export boxes"
        )


def _find_list(folder: Path, names: tuple[str, ...]) -> Path | None:
    folder = Path(os.path.abspath(folder))
    places = [folder, *list(folder.parents)[:2]]
    candidates = (place / name for place in places for name in names)
    return next((path for path in candidates if path.is_file()), None)


def _states_keypoints(path: Path | None) -> bool:
    return path is not None and bool(re.search(r"^kpt_shape\s*:", read_text(path), re.MULTILINE))


def _read_class_list(path: Path) -> dict[int, str]:
    text = read_text(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(line.strip() for line in text.splitlines() if line.strip()))
    yaml = require("yaml", "evaluate", "Reading a YAML class list")
    try:
        # This loader keeps every value as text, so that a class called "no" or "007" survives.
        names = yaml.load(text, yaml.BaseLoader)["names"]
        if isinstance(names, str):
            raise TypeError(names)
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): str(name) for index, name in pairs}
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: not YAML with a list of class `names` ({cause})") from error

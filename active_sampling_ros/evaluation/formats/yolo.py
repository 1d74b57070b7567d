"""YOLO labels: a text file for each image, with `class cx cy width height` as shares of it."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats import descriptions
from active_sampling_ros.evaluation.formats.collector import (
    LARGEST_SHARE,
    Collector,
    around,
    from_centre,
)
from active_sampling_ros.evaluation.formats.text import number, read_text
from active_sampling_ros.evaluation.labels import NO_TRACK, Label

KEYPOINT_HINT = "for keypoints, put a data.yaml with their `kpt_shape` beside the labels"
_FIRST_LINE = re.compile(r"\d+([ \t]+[-\d.,eE]+){4}")


class Line(NamedTuple):
    origin: str
    name: str
    shares: list[float]  # cx, cy, width and height, or the x and y of each corner of an outline
    last: float | None  # one more value: CVAT's track, or Ultralytics' confidence


def is_yolo(text: str) -> bool:
    """Exporters leave other text beside the labels: class lists, lists of images, and notes."""
    return bool(_FIRST_LINE.match(text))


def read_yolo(files: list[Path], root: Path, collector: Collector, class_list: Path | None) -> None:
    """Without a class list, a class is named by its number."""

    @cache
    def described(folder: Path) -> tuple[dict[int, str] | None, Path | None, bool]:
        near = list(dict.fromkeys(descriptions.lists_near(folder) + descriptions.lists_near(root)))
        lists = [class_list] if class_list else _nearest(near, root)
        has_keypoints = any(map(descriptions.states_keypoints, [*lists, *near]))
        if not lists:
            return None, None, has_keypoints
        return descriptions.agreed_classes(lists), lists[0], has_keypoints

    lines = {file: list(_read_lines(file, collector, *described(file.parent))) for file in files}
    every_line = [line for each in lines.values() for line in each]
    _refuse_if_keypoints(every_line)
    are_tracks = _last_values_are_tracks(list(lines.values()), collector)
    for file in lines:
        collector.begin(file)
        stem = file.relative_to(root).with_suffix("").as_posix()
        if collector.finder.has_image_for(file):
            collector.image(stem, str(file))
        for origin, name, shares, last in lines[file]:
            with collector.reading(name):
                image = collector.image(stem, str(file))
                if image not in collector.finder.chosen:
                    continue
                width, height = collector.size_of(image)
                xmin, ymin, xmax, ymax = around(shares) if shares[4:] else from_centre(*shares)
                box = (xmin * width, ymin * height, xmax * width, ymax * height)
                track = int(last) if are_tracks and last is not None else NO_TRACK
                collector.add(image, Label(name, box, track, origin=origin))


def _nearest(lists: list[Path], root: Path) -> list[Path]:
    """The lists that must agree: the nearest one, and the others of its folder or its export."""
    home = {root.resolve(), root.resolve().parent} if root.name == "labels" else {root.resolve()}
    return [x for x in lists if x.parent == lists[0].parent or x.parent.resolve() in home]


def _read_lines(
    file: Path,
    collector: Collector,
    names: dict[int, str] | None,
    class_list: Path | None,
    has_keypoints: bool,
) -> Iterator[Line]:
    for count, text in enumerate(read_text(file).splitlines(), 1):
        if not (fields := text.partition("#")[0].split()):
            continue
        origin = f"{file}, line {count}"
        index = number(fields[0], "the class", origin)
        if index < 0 or not index.is_integer():
            raise InputError(f"{origin}: the class is {fields[0]!r}, not a whole number from 0")
        if names is not None and index not in names:
            raise InputError(f"{origin}: class {index:g} is not in {class_list}")
        name = str(int(index)) if names is None else names[int(index)]
        with collector.reading(name):
            yield Line(origin, name, *_values(fields[1:5] if has_keypoints else fields[1:], origin))


def _values(fields: list[str], origin: str) -> tuple[list[float], float | None]:
    hint = f"; {KEYPOINT_HINT}" if len(fields) >= 6 else ""
    if len(fields) < 4:
        raise InputError(f"{origin}: {len(fields) + 1} values, not `class cx cy width height`")
    # Tools that follow the system's language write decimal commas, and no share has thousands.
    shares = [number(field.replace(",", "."), "a coordinate", origin) for field in fields]
    last = shares.pop() if len(shares) % 2 else None
    if max(shares) > LARGEST_SHARE:
        raise InputError(
            f"{origin}: {max(shares):g} is not a share of the image, from 0 to 1{hint}"
        )
    return shares, last


def _last_values_are_tracks(files: list[list[Line]], collector: Collector) -> bool:
    """A value after the coordinates is a track or a confidence. An angle would change the box."""
    lines = [line for each in files for line in each if line.last is not None]
    tracks = [[(x.name, x.last) for x in each if x.last is not None] for each in files]
    values = np.array([line.last for line in lines])
    if not lines or (
        ((values >= 0) & (values % 1 == 0)).all() and all(len(set(x)) == len(x) for x in tracks)
    ):
        return True
    for line, value in zip(lines, values, strict=True):
        if not 0 <= value <= 1:
            raise InputError(
                f"{line.origin}: the last of its {len(line.shares) + 2} values, {value:g}, is"
                " neither a track nor a confidence; give a rotated box as its four corners"
            )
    collector.note("The last value of each YOLO line is taken for a confidence, and passed over.")
    return False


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

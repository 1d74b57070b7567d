"""MOTChallenge's gt.txt: `frame, track, left, top, width, height, counts, class, visibility`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TypeVar

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.collector import Collector
from active_sampling_ros.evaluation.formats.descriptions import read_classes
from active_sampling_ros.evaluation.formats.table import is_table
from active_sampling_ros.evaluation.formats.text import number
from active_sampling_ros.evaluation.labels import Label
from active_sampling_ros.media.images import natural_order

# MOT16's classes, from 1. To find the four other kinds of person is neither right nor wrong.
CLASSES = (
    *("person", "person", "car", "bicycle", "motorbike", "vehicle", "person", "person"),
    *("occluder", "occluder", "occluder", "person", "crowd"),
)
DISTRACTORS = (2, 7, 8, 12)
LARGEST_FRAME_NUMBER = 10**7  # a larger number in a name is a date or a stamp

_ROW = re.compile(r"\d+(\.0*)?(, *-?[\d.]+([eE][-+]?\d+)?){5,9},?\s*")
AnyPath = TypeVar("AnyPath", bound=PurePath)


def is_mot(path: Path, text: str, is_named: bool) -> bool:
    """Rows of bare numbers could be anything, so the file's name or its class list must tell."""
    if path.name.lower() == "gt.txt":
        return not is_table(text)
    could_be = class_list_of(path).is_file() or (is_named and path.suffix.lower() == ".txt")
    return could_be and bool(_ROW.fullmatch(next(iter(text.splitlines()), "")))


def class_list_of(path: AnyPath) -> AnyPath:
    """CVAT keeps the classes' names in a labels.txt beside its gt.txt."""
    return path.with_name("labels.txt" if path.name == "gt.txt" else f"{path.stem}.labels.txt")


def frame_numbers(images: Sequence[Path], zero: int = 0) -> dict[Path, int]:
    """Each image's frame, from 1: by the number that ends its name, or else by its place.

    Names that start at `zero` count from 0.
    """
    names = [re.fullmatch(r"(.*?)([0-9]+)", image.stem) for image in images]
    numbers = [int(name[2]) for name in names if name]
    is_numbered = len(set(numbers)) == len(images) and len({x[1] for x in names if x}) == 1
    if not is_numbered or max(numbers) > LARGEST_FRAME_NUMBER:
        return {image: place for place, image in enumerate(images, 1)}
    offset = int(min(numbers) == zero)
    return {image: each + offset for image, each in zip(images, numbers, strict=True)}


class Frames:
    """The images of a sequence, by frame number."""

    def __init__(self, source: Path, collector: Collector, zero: int = 0) -> None:
        """Those beside the label file come first, since a folder may hold many sequences."""
        finder = collector.finder
        home = source.absolute().parent
        images = finder.under(home.parent if home.name == "gt" else home) or list(finder.chosen)
        if len(folders := sorted({image.parent for image in images})) > 1:
            images = [image for image in images if image in finder.chosen]
            if len({image.parent for image in images}) != 1:
                raise InputError(
                    f"{source}: its frames could be those in {folders[0]} or in {folders[1]};"
                    " name their folder"
                )
        self._folder = images[0].parent
        images = [collector.cover(image) for image in sorted(images, key=natural_order)]
        self._images = {frame: image for image, frame in frame_numbers(images, zero).items()}

    def image(self, frame: float, origin: str) -> Path:
        if frame not in self._images:
            raise InputError(
                f"{origin}: there is no image for frame {frame:g}; counted from 1, those in"
                f" {self._folder} are frames {min(self._images)} to {max(self._images)}"
            )
        return self._images[int(frame)]


def read_mot(path: Path, text: str, collector: Collector, class_list: Path | None) -> None:
    """A row whose seventh value is 0 is ignored. Pixels count from 1."""
    collector.begin(path, lists_images=True)
    frames, class_list = Frames(path, collector), class_list or class_list_of(path)
    names = read_classes(class_list) if class_list.is_file() else None
    for count, line in enumerate(text.splitlines(), 1):
        if not (fields := _fields(line))[0]:
            continue
        origin = f"{path}, line {count}"
        if not 6 <= len(fields) <= 10:
            raise InputError(f"{origin}: {len(fields)} values, where MOT has 6 to 10")
        # MOT15 has no class, but three coordinates in the world, and trackers write -1.
        kind = max(int(number(fields[7], "the class", origin)), 1) if len(fields) in (8, 9) else 1
        if names and kind - 1 not in names:
            raise InputError(f"{origin}: class {kind} is not in {class_list}")
        name = (names or dict(enumerate(CLASSES))).get(kind - 1, str(kind))
        ignore = len(fields) > 6 and not number(fields[6], "the seventh value", origin)
        if not names and ignore and name != "person":
            continue
        with collector.reading(name):
            frame, track, x, y, width, height = (number(v, "a value", origin) for v in fields[:6])
            box = (x - 1, y - 1, x - 1 + width, y - 1 + height)
            ignore = ignore or (not names and kind in DISTRACTORS)
            label = Label(name, box, max(int(track), -1), ignore, origin=origin)
            collector.add(frames.image(frame, origin), label)


def _fields(line: str) -> list[str]:
    """A spreadsheet may have saved it with another separator, and then with decimal commas."""
    line = line.replace('"', "").strip(" \t,;")
    if re.search(r"[;\t]", line):
        return re.split(r"[;\t]", line.replace(",", "."))
    return re.split(r" *, *| +", line)

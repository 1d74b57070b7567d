"""What every format shares: checking each box, and that all sources tell the same."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.finder import ImageFinder
from active_sampling_ros.evaluation.labels import (
    Label,
    LabelledImage,
    LabelledSet,
    all_points,
    folded,
)
from active_sampling_ros.geometry.boxes import Box
from active_sampling_ros.media.images import read_image

UNNAMED = "object"
LARGEST_SHARE = 1.5  # a box may reach past the edge, but a larger value is in pixels
ROUNDING = 1.5  # pixels by which two exports of one box may differ


class Collector:
    """Gathers the labels of one folder of images, from one file after another."""

    def __init__(self, finder: ImageFinder) -> None:
        self.finder = finder
        self.sources: list[Path] = []
        self._all_list_images = True
        self._labels: dict[Path, dict[Path, list[Label]]] = {}  # by image, and then by source
        self._stated_sizes: dict[Path, tuple[tuple[int, int], str]] = {}
        self._sizes: dict[Path, tuple[int, int]] = {}
        self._spellings: dict[str, str] = {}
        self._faults: dict[str, str] = {}
        self._notes: dict[str, None] = {}

    def begin(self, source: Path, *, lists_images: bool = False) -> None:
        """Start on a file. If it `lists_images`, those that it leaves out are not of its set."""
        self.sources.append(source)
        self._all_list_images &= lists_images

    def image(self, name: str, origin: str) -> Path:
        """The image that this file calls `name`, which it thereby covers."""
        return self.cover(self.finder.find(name, self.sources[-1], origin))

    def image_beside(self, file: Path, root: Path, stated: str) -> Path:
        """The image of a file that labels just one, and may state which.

        Renaming a pair of files leaves what is `stated` stale, so the file's own name comes first.
        """
        own = file.relative_to(root).with_suffix("").as_posix()
        return self.image(own if self.finder.has_image_for(file) else stated or own, str(file))

    def cover(self, image: Path) -> Path:
        self._labels.setdefault(image, {}).setdefault(self.sources[-1], [])
        return image

    def covers(self, image: Path) -> bool:
        """Whether some file has labelled this image, if only as empty."""
        return image in self._labels

    def size_of(self, image: Path) -> tuple[int, int]:
        """Its width and height, for labels that are shares of them."""
        if image not in self._sizes:
            height, width = read_image(image).shape[:2]
            self._sizes[image] = width, height
        return self._sizes[image]

    def state_size(self, image: Path, width: float, height: float, origin: str) -> None:
        """Note the size that the labels were made for. Some tools write 0 for unknown."""
        if width > 0 and height > 0:
            size = round(width), round(height)
            first, first_origin = self._stated_sizes.setdefault(image, (size, origin))
            if first != size:
                raise InputError(
                    f"{origin}: it has {image.name} as {size[0]}x{size[1]},"
                    f" but {first_origin} as {first[0]}x{first[1]}"
                )

    def note(self, text: str) -> None:
        self._notes[text] = None

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """While an object of the class `name` is read, an error is a fault of that class alone."""
        try:
            yield
        except InputError as error:
            self._faults.setdefault(self._spelling(name), str(error))

    def add(self, image: Path, label: Label, *, is_point: bool = False) -> None:
        xmin, ymin, xmax, ymax = label.box
        if not is_point and (xmax <= xmin or ymax <= ymin or max(label.box) <= LARGEST_SHARE):
            problem = "is inverted" if xmax < xmin or ymax < ymin else "has no area"
            if xmax > xmin and ymax > ymin:
                problem = "is no larger than a pixel; give pixels, not shares"
            raise InputError(
                f"{label.origin}: the box in {image.name} {problem} "
                f"(x from {xmin:g} to {xmax:g}, y from {ymin:g} to {ymax:g})"
            )
        if (name := self._spelling(label.name)) != label.name:
            label = replace(label, name=name)
        self._labels[self.cover(image)][self.sources[-1]].append(label)

    def finish(self, source: Path, paths: list[Path]) -> LabelledSet:
        """The labels of these images."""
        paths = [x for x in paths if x in self._labels or not self._all_list_images]
        if self._labels and not any(path in self._labels for path in paths):
            raise InputError(f"{source}: none of its labels is for an image in {self.finder.root}")
        images = []
        for path in paths:
            size, origin = self._stated_sizes.get(path, (None, ""))
            images.append(LabelledImage(path, self._agreed(path), size, origin))
        self._refuse_mixed_shapes(images)
        usable = {x.name for image in images for x in image.labels if not x.ignore}
        if self._faults and usable <= set(self._faults):
            raise InputError(next(iter(self._faults.values())))
        return LabelledSet(images, all_points(images), self._faults, list(self._notes))

    def _agreed(self, image: Path) -> tuple[Label, ...]:
        """An image's labels. A class on which two of its sources differ is faulty."""
        sources = {x: _without_repeats(each) for x, each in self._labels.get(image, {}).items()}
        (first, labels), *others = sources.items() or [(image, ())]
        for other, rivals in others:
            for name in sorted({label.name for label in (*labels, *rivals)}):
                if not _are_alike(
                    *([x.box for x in each if x.name == name] for each in (labels, rivals))
                ):
                    self._faults.setdefault(
                        name,
                        f"{first} and {other} disagree about each {name!r} in {image.name};"
                        " name the right labels with --labels",
                    )
        return labels

    def _refuse_mixed_shapes(self, images: Sequence[LabelledImage]) -> None:
        """Points and boxes are matched by different rules, so a class is one or the other."""
        firsts: dict[str, Label] = {}
        for label in (label for image in images for label in image.labels):
            first = firsts.setdefault(label.name, label)
            if first.is_point != label.is_point:
                fault = f"one {label.name!r} is a point, and one a box"
                self._faults.setdefault(label.name, f"{first.origin} and {label.origin}: {fault}")

    def _spelling(self, name: str) -> str:
        name = name.strip() or UNNAMED
        return self._spellings.setdefault(folded(name), name)


def around(points: Sequence[float]) -> Box:
    """The upright box around an outline's x, y, x, y..."""
    xs, ys = points[::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def turned(box: Box, degrees: float) -> Box:
    """The upright box around one that is turned about its centre."""
    xmin, ymin, xmax, ymax = box
    if not degrees or xmax <= xmin or ymax <= ymin:
        return box
    cos, sin = (abs(round(turn(math.radians(degrees)), 12)) for turn in (math.cos, math.sin))
    width, height = xmax - xmin, ymax - ymin
    return from_centre(
        (xmin + xmax) / 2, (ymin + ymax) / 2, width * cos + height * sin, width * sin + height * cos
    )


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _without_repeats(labels: list[Label]) -> tuple[Label, ...]:
    """Merged exports repeat labels, and each repeat would count as an object that was missed."""
    firsts: dict[object, Label] = {}
    for x in labels:
        firsts.setdefault((x.name, x.box, x.track, x.ignore, x.crowd), x)
    return tuple(firsts.values())


def _are_alike(boxes: list[Box], others: list[Box]) -> bool:
    if len(boxes) != len(others):
        return False
    is_near = np.abs(np.array(boxes)[:, None] - others).max(axis=2) <= ROUNDING
    return bool(is_near.any(axis=0).all() and is_near.any(axis=1).all())

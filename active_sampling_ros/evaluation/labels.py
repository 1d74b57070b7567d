"""Labelled images, in one form whatever file they came from."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.locating import PEOPLE
from active_sampling_ros.media.encodings import Scaler
from active_sampling_ros.media.images import is_turned, read_image

NO_TRACK = -1
MOST_OVERHANG = 2  # how far a box may reach past an edge, in the image's longer sides


def folded(name: str) -> str:
    """`name` without the differences that people do not see: case, outer spaces, Unicode form."""
    # Under an ASCII locale, Python leaves the UTF-8 of a file's name undecoded.
    with suppress(UnicodeError):
        name = name.encode(errors="surrogateescape").decode()
    return unicodedata.normalize("NFKC", name).strip().casefold()


def same_class(name: str, classes: Collection[str]) -> str | None:
    """The one of `classes` that `name` means, if there is just one."""

    def meaning(text: str) -> str:
        return "person" if folded(text) in PEOPLE else re.sub(r"[ _-]", "", folded(text))

    for key in (str, folded, meaning):
        if len(alike := [other for other in classes if key(other) == key(name)]) == 1:
            return alike[0]
    return None


@dataclass(frozen=True)
class Label:
    """One object. A point is a box of no size."""

    name: str
    box: tuple[float, float, float, float]
    track: int = NO_TRACK
    ignore: bool = False
    """Finding it is neither right nor wrong."""
    crowd: bool = False
    """An ignored region that holds many objects."""
    origin: str = ""
    """The file and line that it came from, for messages."""

    @property
    def is_point(self) -> bool:
        return self.box[:2] == self.box[2:]


@dataclass(frozen=True)
class LabelledImage:
    """An image file and its objects. The arrays have one row for each object, ignored or not."""

    path: Path
    labels: tuple[Label, ...] = ()
    stated_size: tuple[int, int] | None = None
    """The width and height that the label file gives the image, if it does."""
    size_origin: str = ""
    """Where it does."""

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) xmin, ymin, xmax, ymax in the image's pixels."""
        return np.array([label.box for label in self.labels], np.float64).reshape(-1, 4)

    @property
    def points(self) -> np.ndarray:
        """(N, 2) x, y: the points, or the boxes' centres."""
        return centres(self.boxes)

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    @property
    def tracks(self) -> np.ndarray:
        return np.array([label.track for label in self.labels], np.int64)

    @property
    def ignore(self) -> np.ndarray:
        return np.array([label.ignore for label in self.labels], bool)

    @property
    def crowd(self) -> np.ndarray:
        return np.array([label.crowd for label in self.labels], bool)

    def read(self, scaler: Scaler | None = None) -> np.ndarray:
        """The pixels, once it is clear that the labels were made for an image of this size."""
        image = read_image(self.path, scaler)
        height, width = image.shape[:2]
        stated_width, stated_height = self.stated_size or (width, height)
        if (stated_width, stated_height) != (width, height):
            cause = "was it resized or rotated since?"
            if is_turned(self.path):
                cause = "they were drawn on its unrotated frame, which its EXIF tag turns"
            raise InputError(
                f"{self.path}: the image is {width}x{height}, but its labels are for "
                f"{stated_width}x{stated_height}, in {self.size_origin}; {cause}"
            )
        for label in self.labels:
            xmin, ymin, xmax, ymax = label.box
            outside = xmin > width or ymin > height or xmax < 0 or ymax < 0
            overhang = max(-xmin, -ymin, xmax - width, ymax - height) / max(width, height)
            if not label.ignore and (outside or overhang > MOST_OVERHANG):
                problem = "lies outside" if outside else "reaches far outside"
                raise InputError(
                    f"{label.origin}: the label {problem} {self.path.name}, "
                    f"which is {width}x{height}"
                    + (" once it is turned by its EXIF tag" if is_turned(self.path) else "")
                )
        return image


@dataclass(frozen=True)
class LabelledSet:
    """Every image of a folder in order, including those with no objects."""

    images: Sequence[LabelledImage]
    points_only: bool = False
    """Whether the labels are points and not boxes."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """The first bad label of each class that has one. It is an error once that class is used."""
    notes: Sequence[str] = ()
    """What the reader assumed or passed over, for the user to check."""

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[LabelledImage]:
        return iter(self.images)

    @property
    def classes(self) -> list[str]:
        """The names that occur, sorted."""
        return sorted({name for image in self for name in image.names} | set(self.faults))

    def subset(self, indices: Sequence[int] | np.ndarray) -> LabelledSet:
        """The same set with these images only."""
        return replace(self, images=[self.images[index] for index in indices])

    def select(self, label: str | None = None, *, prefer: str = "") -> LabelledSet:
        """Keep one class: `label`, or else the only one, or else `prefer` (a detector's own)."""
        classes = self.classes
        if not classes or (label is None and len(classes) == 1):
            return self.only(classes)
        if not (name := same_class(prefer if label is None else label, classes)):
            problem = "there are several classes" if label is None else f"no label is {label!r}"
            raise InputError(f"{problem}; choose one with --label: {', '.join(classes)}")
        return self.only([name])

    def only(self, names: Collection[str]) -> LabelledSet:
        """Keep these classes, or raise InputError if a label of theirs is faulty."""
        for name in names:
            if name in self.faults:
                raise InputError(self.faults[name])
        images = [
            replace(image, labels=tuple(x for x in image.labels if x.name in names))
            for image in self
        ]
        return replace(self, images=images, points_only=all_points(images), faults={})

    def renamed(self, name: str) -> LabelledSet:
        """The same objects, all of the class `name`."""
        images = [
            replace(image, labels=tuple(replace(x, name=name) for x in image.labels))
            for image in self.only(self.classes)
        ]
        return replace(self, images=images)

    def frames(self, as_sequence: bool = False) -> Iterator[np.ndarray]:
        """Each image's pixels. The 16-bit frames of a sequence are scaled alike."""
        scaler = Scaler() if as_sequence else None
        return (image.read(scaler) for image in self)


def all_points(images: Sequence[LabelledImage]) -> bool:
    """Whether there are labels, and each is a point."""
    return {label.is_point for image in images for label in image.labels} == {True}


def centres(boxes: np.ndarray) -> np.ndarray:
    """(N, 2) centres of (N, 4) boxes."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2

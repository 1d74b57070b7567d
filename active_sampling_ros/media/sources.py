"""Whatever the user points at, as a stream of frames."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media.images import list_images, read_image

USUAL_FPS = 10.0


@dataclass(frozen=True)
class Picture:
    """One frame. It is decoded by `read()`, so that a bad one does not end its stream."""

    path: Path  # the image file, video or bag
    read: Callable[[], Image]
    index: int | None = None  # within a video or bag, from 0
    time: float | None = None  # seconds into a video, or the stamp of a bag's message


class Source(ABC):
    """An image, a folder, a video or a bag."""

    path: Path
    count: int | None  # of frames; a video may not say, or only estimate it
    fps: float = USUAL_FPS
    is_sequence: bool = True  # whether each frame follows from the one before

    @abstractmethod
    def __iter__(self) -> Iterator[Picture]: ...

    @property
    def files(self) -> list[Path]:
        """The files that an output must not replace."""
        return [self.path]


class Stills(Source):
    """One image file, or those in and below a folder."""

    is_sequence = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = list_images(path)
        self.count = len(self._files)

    @property
    def files(self) -> list[Path]:
        return self._files

    def __iter__(self) -> Iterator[Picture]:
        for file in self._files:
            yield Picture(file, partial(read_image, file))

"""Whatever the user points at, as a stream of frames."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media.encodings import Scaler
from active_sampling_ros.media.images import list_images, read_image

USUAL_FPS = 10.0


@dataclass(frozen=True)
class Picture:
    """One frame. It is decoded by `read()`, so that a bad one does not end its stream."""

    name: str  # of the image file, video, bag or stream
    read: Callable[[], Image]
    index: int | None = None  # within a video, bag or stream, from 0
    time: float | None = None  # seconds into a video or stream, or the stamp of a bag's message
    clock: float | None = None  # the `time` for Pipeline.detect, which always advances
    is_frame: bool = True  # otherwise it stands for a loss, which `read()` names


class Source(ABC):
    """An image, a folder, a video, a bag or a stream."""

    path: Path  # which outputs are named after
    count: int | None = None  # of frames; a video may not say, or only estimate it
    fps: float = USUAL_FPS
    is_sequence: bool = True  # whether each frame follows from the one before
    is_live: bool = False  # whether frames go by while they are not taken

    @abstractmethod
    def __iter__(self) -> Iterator[Picture]: ...

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def files(self) -> list[Path]:
        """The files that an output must not replace."""
        return [self.path]

    def bad_frame(self, index: int, cause: str) -> Picture:
        return Picture(self.name, partial(_refuse, f"{self.name}, frame {index}: {cause}"), index)

    def loss(self, cause: str) -> Picture:
        """Damage that has no frame number, such as a missing end."""
        return Picture(self.name, partial(_refuse, f"{self.name}: {cause}"), is_frame=False)


class Stills(Source):
    """One image file, or those in and below a folder. With an `fps`, they are one camera's."""

    is_sequence = False

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path, self.fps, self._are_timed = path, fps or USUAL_FPS, bool(fps)
        self._files = list_images(path)
        self.count = len(self._files)

    @property
    def files(self) -> list[Path]:
        return self._files

    def __iter__(self) -> Iterator[Picture]:
        scaler = Scaler() if self._are_timed else None
        for index, file in enumerate(self._files):
            clock = index / self.fps if self._are_timed else None
            yield Picture(str(file), partial(read_image, file, scaler), clock=clock)


def _refuse(message: str) -> NoReturn:
    raise InputError(message)

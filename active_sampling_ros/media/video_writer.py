"""Writing a video file through OpenCV, whole or not at all."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import containers
from active_sampling_ros.media.sources import USUAL_FPS
from active_sampling_ros.media.video import count_packets, name_for_opencv
from active_sampling_ros.runtime.files import replacing

# The encoders that every build of OpenCV has.
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_LONGEST_SIDES = {"mp4v": 8190, "MJPG": 65500}  # OpenCV 4.5 crashes when an encoder refuses a size


class VideoWriter:
    """Writes BGR frames. One of another size than the first is fitted into that size.

    They go into a draft, which takes the place of `path` on `close`.
    """

    def __init__(self, path: Path, fps: float) -> None:
        name_for_opencv(path)
        # MPEG-4 cannot hold a time base finer than 1/65535 s.
        self.path, self.fps = path, round(fps, 2 if fps < 600 else 0) or USUAL_FPS
        self._writer, self._size = cv2.VideoWriter(), (0, 0)
        self._draft, self._drafting = path, ExitStack()
        self.count = 0

    def write(self, image: Image) -> None:
        if not self._writer.isOpened():
            self._open(image.shape[1], image.shape[0])
        self._writer.write(self._fitted(image))
        self.count += 1

    def close(self) -> None:
        """Put the video in its place, or raise InputError if it is not whole."""
        with self._drafting:
            if self._writer.isOpened():
                self._writer.release()
                # OpenCV reports no failed write, as on a full disk.
                if not self._is_whole():
                    self._fail("frames are missing from it")

    def discard(self) -> None:
        """Leave `path` as it was."""
        self._writer.release()
        self._drafting.__exit__(InputError, InputError(), None)

    def _open(self, width: int, height: int) -> None:
        self._size = (width + width % 2, height + height % 2)  # encoders want even sides
        codec = CODECS[self.path.suffix.lower()]
        if max(self._size) > _LONGEST_SIDES[codec]:
            raise InputError(
                f"{self.path}: cannot write a {width}x{height} video;"
                f" a side may be at most {_LONGEST_SIDES[codec]} px"
            )
        with ExitStack() as drafting:
            self._draft = drafting.enter_context(replacing(self.path))
            name, fourcc = name_for_opencv(self._draft), cv2.VideoWriter.fourcc(*codec)
            if not self._writer.open(name, cv2.CAP_FFMPEG, fourcc, self.fps, self._size):
                self._fail(f"OpenCV cannot encode a {width}x{height} video")
            self._drafting = drafting.pop_all()

    def _is_whole(self) -> bool:
        draft = self._draft
        return (
            draft.is_file() and not containers.damage(draft) and count_packets(draft) >= self.count
        )

    def _fail(self, cause: str) -> None:
        with self._draft.open("ab") as file:
            file.write(bytes(2**16))  # if the disk is the cause, this raises the system's own error
        raise InputError(f"cannot write {self.path}: {cause}")

    def _fitted(self, image: np.ndarray) -> np.ndarray:
        (height, width), (full_width, full_height) = image.shape[:2], self._size
        scale = min(full_width / width, full_height / height, 1.0)
        width, height = max(int(width * scale), 1), max(int(height * scale), 1)
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        margins = (0, full_height - height, 0, full_width - width)
        return cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT)

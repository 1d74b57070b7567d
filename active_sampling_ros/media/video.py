"""Video files, through OpenCV."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media.sources import USUAL_FPS, Picture, Source

# The encoders that every build of OpenCV has.
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_LONGEST_SIDES = {"mp4v": 8190, "MJPG": 65500}  # OpenCV 4.5 crashes when an encoder refuses a size
VIDEO_SUFFIXES = frozenset(
    {*CODECS, ".m4v", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv", ".ogv", ".3gp"}
    | {".gif", ".mjpg", ".mjpeg", ".h264", ".h265", ".y4m"}
)


class Video(Source):
    """The frames of a video file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        capture = self._open()
        count, fps = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        readable = capture.grab()
        capture.release()
        if not readable:
            raise InputError(f"{path}: not a video that OpenCV can decode, or a damaged one")
        self.count = int(count) if 0 < count < 2**31 else None
        self.fps = fps if 0 < fps <= 1000 else USUAL_FPS

    def __iter__(self) -> Iterator[Picture]:
        capture = self._open()
        try:
            for index in itertools.count():
                decoded, image = capture.read()
                if not decoded:
                    break
                seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield Picture(self.path, partial(np.asarray, image), index, seconds)
        finally:
            capture.release()

    def _open(self) -> cv2.VideoCapture:
        capture = cv2.VideoCapture(_name_for_opencv(self.path), cv2.CAP_FFMPEG)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # a phone's upright video is stored sideways
        return capture


class VideoWriter:
    """Writes BGR frames. One of another size than the first is fitted into that size."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._name, self._fps = path, _name_for_opencv(path), fps
        self._writer: cv2.VideoWriter | None = None
        self._size = (0, 0)

    def write(self, image: Image) -> None:
        height, width = image.shape[:2]
        if self._writer is None:
            self._size = (width + width % 2, height + height % 2)  # encoders want even sides
            codec = CODECS[self._path.suffix.lower()]
            if max(self._size) > _LONGEST_SIDES[codec]:
                raise InputError(
                    f"{self._path}: cannot write a {width}x{height} video;"
                    f" a side may be at most {_LONGEST_SIDES[codec]} px"
                )
            # MPEG-4 cannot hold a time base finer than 1/65535 s.
            fps = round(self._fps, 2 if self._fps < 600 else 0) or USUAL_FPS
            fourcc = cv2.VideoWriter.fourcc(*codec)
            writer = cv2.VideoWriter(self._name, cv2.CAP_FFMPEG, fourcc, fps, self._size)
            if not writer.isOpened():
                raise InputError(f"{self._path}: OpenCV cannot write a {width}x{height} video here")
            self._writer = writer
        self._writer.write(self._fitted(image))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
            self._writer = None
            # OpenCV reports no failed write, as on a full disk.
            if not cv2.VideoCapture(self._name, cv2.CAP_FFMPEG).grab():
                raise InputError(f"{self._path}: the video could not be written")

    def _fitted(self, image: np.ndarray) -> np.ndarray:
        (height, width), (full_width, full_height) = image.shape[:2], self._size
        scale = min(full_width / width, full_height / height, 1.0)
        width, height = max(int(width * scale), 1), max(int(height * scale), 1)
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        margins = (0, full_height - height, 0, full_width - width)
        return cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT)


def _name_for_opencv(path: Path) -> str:
    """Absolute, or `12:30.mp4` would be taken for a protocol, and UTF-8, or OpenCV would crash."""
    try:
        return os.fsencode(path.absolute()).decode()
    except UnicodeError:
        raise InputError(f"{path}: a video's path must be valid UTF-8; rename it") from None

"""Reading video files through OpenCV, as a player shows them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image, check_size
from active_sampling_ros.media import containers
from active_sampling_ros.media.encodings import Scaler
from active_sampling_ros.media.sources import USUAL_FPS, Picture, Source

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".mov", ".mkv", ".avi", ".m4v", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"}
    | {".wmv", ".flv", ".ogv", ".3gp", ".gif", ".mjpg", ".mjpeg", ".h264", ".h265", ".y4m"}
)
# OpenCV answers a bad frame as it does the end, so the end is this many failures in a row.
MOST_BAD_FRAMES = 2000
_GREY_16 = int.from_bytes(b"Y1\0\x10", "little")  # FFmpeg's tag for gray16le


class Video(Source):
    """The frames of a video file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as capture:
            self._presentation = containers.presentation(path)
            self.count, self.fps = stated_count(capture), stated_fps(capture)
            try:
                if capture.isOpened():
                    check_size(*_shown_size(capture, _stored_size(capture)))
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            if next(_grabs(capture), None) is None:
                cause = containers.damage(path)
                raise InputError(
                    f"{path}: not a video that OpenCV can decode"
                    + (f", since {cause}" if cause else ", or a damaged one")
                )

    def __iter__(self) -> Iterator[Picture]:
        index, time, unplaced = 0, -1 / self.fps, 0
        with _opened(self.path) as capture:
            scaler, is_deep = Scaler(), capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _GREY_16
            if is_deep and not capture.set(cv2.CAP_PROP_CONVERT_RGB, 0):
                yield self.loss("this OpenCV reads only the top 8 of its 16 bits; use a newer one")
            for failures in _grabs(capture):
                # Decoders reorder frames, so a failure comes before the gap that it leaves.
                stamp, unplaced = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, unplaced + failures
                gap = round((stamp - time) * self.fps) - 1 if stamp > time else unplaced
                lost = min(max(gap, 0), MOST_BAD_FRAMES) if unplaced else 0
                for bad in range(index, index + lost):
                    yield self.bad_frame(bad, "it cannot be decoded")
                index, unplaced = index + lost, max(unplaced - lost, 0)
                time = stamp if stamp > time else time + (lost + 1) / self.fps
                decoded, image = capture.retrieve()
                if decoded:
                    shown = as_shown(capture, scaler(image), self._presentation.matrix)
                    yield Picture(self.name, partial(np.asarray, shown), index, time, time)
                else:
                    yield self.bad_frame(index, "it cannot be decoded")
                index += 1
        yield from self._losses_at_end(index, time, unplaced)

    def _losses_at_end(self, index: int, time: float, unplaced: int) -> Iterator[Picture]:
        """A stated count may be an estimate, so falling short of it only starts an inquiry."""
        if self.count is None or index < self.count:
            if cause := containers.damage(self.path):
                stated = f" of about {self.count}" if self.count else ""
                yield self.loss(f"{cause}, and only {index}{stated} frames are there")
                return
            counts = containers.counts_frames(self.path) and not self._presentation.is_trimmed
            if self.count and counts:
                # Interlaced video may have a packet for each field.
                packets_a_frame = max(round(time * self.fps / index), 1)
                stored = min(count_packets(self.path), self.count) // packets_a_frame
                if stored > index and stored > round(time * self.fps) + 1:  # the last ones
                    for bad in range(index, stored):
                        yield self.bad_frame(bad, "it cannot be decoded")
                    return
                unplaced = max(unplaced, stored - index)
        if unplaced:
            yield self.loss(f"{unplaced} of its frames cannot be decoded")


def as_shown(capture: cv2.VideoCapture, image: np.ndarray, matrix: np.ndarray) -> Image:
    """A stored frame with square pixels, turned and mirrored to the nearest right angle."""
    height, width = image.shape[:2]
    check_size(*(size := _shown_size(capture, (width, height))))
    if size != (width, height):
        image = cv2.resize(
            image, size, interpolation=cv2.INTER_AREA if size[0] < width else cv2.INTER_CUBIC
        )
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        image, matrix = cv2.transpose(image), matrix[::-1]
    if matrix[0, 0] < 0:
        image = cv2.flip(image, 1)
    if matrix[1, 1] < 0:
        image = cv2.flip(image, 0)
    return image


def stated_count(capture: cv2.VideoCapture) -> int | None:
    count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
    return int(count) if 0 < count < 2**31 else None


def stated_fps(capture: cv2.VideoCapture) -> float:
    fps = capture.get(cv2.CAP_PROP_FPS)
    return fps if 0 < fps <= 1000 else USUAL_FPS


def count_packets(path: Path) -> int:
    """How many frames a file stores, whether or not they can be decoded."""
    with _opened(path) as capture:
        capture.set(cv2.CAP_PROP_FORMAT, -1)
        return sum(failures + 1 for failures in _grabs(capture))


def name_for_opencv(path: Path) -> str:
    """Absolute, or `12:30.mp4` would be taken for a protocol, and UTF-8, or OpenCV would crash."""
    try:
        return os.fsencode(path.absolute()).decode()
    except UnicodeError:
        raise InputError(f"{path}: a video's path must be valid UTF-8; rename it") from None


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    capture = cv2.VideoCapture(name_for_opencv(path), cv2.CAP_FFMPEG)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
    try:
        yield capture
    finally:
        capture.release()


def _grabs(capture: cv2.VideoCapture) -> Iterator[int]:
    """Go to each frame that can be had, and yield how many attempts failed before it."""
    failures = 0
    while failures < MOST_BAD_FRAMES:
        if capture.grab():
            yield failures
            failures = 0
        else:
            failures += 1


def _stored_size(capture: cv2.VideoCapture) -> tuple[int, int]:
    width, height = map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
    return max(int(width), 1), max(int(height), 1)


def _shown_size(capture: cv2.VideoCapture, size: tuple[int, int]) -> tuple[int, int]:
    """A frame keeps its rows, and is as wide as its pixels' shape makes it."""
    wide, tall = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    return (max(round(size[0] * wide / tall), 1), size[1]) if wide > 0 and tall > 0 else size

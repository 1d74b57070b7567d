"""Webcams and network streams. Frames that arrive while the search is busy are dropped."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import monotonic

import cv2
import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.media.sources import Picture, Source
from active_sampling_ros.media.video import as_shown, stated_count, stated_fps
from active_sampling_ros.runtime.addresses import (
    for_ffmpeg,
    is_address,
    silence_ffmpeg,
    without_secrets,
)

TIMEOUT = 10.0  # seconds without an answer or a frame
CATCH_UP = 0.25  # seconds to pass over the old frames that FFmpeg kept while it opened the stream
MOST_BAD_FRAMES = 100  # in a row; OpenCV answers a stream's end in the same way


def is_webcam(text: str) -> bool:
    """A camera's number, unless a file has that name, or a device such as /dev/video0."""
    return (text.isdecimal() and not os.path.lexists(text)) or Path(text).is_char_device()


class Stream(Source):
    """The newest frame of a webcam or an address, each time that one is asked for."""

    is_live = True

    def __init__(self, address: str) -> None:
        self._address = address
        self._name = without_secrets(address) if is_address(address) else f"webcam {address}"
        self.path = Path(re.sub(r"\W+", "_", self._name)[:100].strip("_"))

    @property
    def name(self) -> str:
        return self._name

    @property
    def files(self) -> list[Path]:
        return []

    def __iter__(self) -> Iterator[Picture]:
        newest = _Newest()
        receiver = threading.Thread(target=self._receive, args=(newest,), daemon=True)
        receiver.start()
        try:
            yield from newest
        finally:
            newest.unwanted.set()
            receiver.join(1.0)  # a stalled camera must not hold up Ctrl-C

    def _receive(self, newest: _Newest) -> None:
        ending: Picture | None = self.loss("reading it failed")
        try:
            capture = self._open()
            try:
                ending = self._pass_on(capture, newest)
            finally:
                capture.release()
        except InputError as error:
            ending = self.loss(str(error))
        finally:
            newest.end(ending)

    def _open(self) -> cv2.VideoCapture:
        address = self._address
        if not address.isprintable():
            raise InputError("its name has a character that cannot be typed")
        if is_address(address):
            silence_ffmpeg()
            wait = int(1000 * TIMEOUT)
            limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, wait, cv2.CAP_PROP_READ_TIMEOUT_MSEC, wait]
            capture = cv2.VideoCapture(for_ffmpeg(address), cv2.CAP_FFMPEG, limits)
            advice = "check the address, the user and the password, and that the camera is on"
        else:
            device = f"/dev/video{address}" if address.isdecimal() else address
            capture = cv2.VideoCapture(device, cv2.CAP_V4L2)
            advice = "check that it is there, that nothing else uses it, and the `video` group"
        if not capture.isOpened():
            raise InputError(f"cannot open it; {advice}")
        self.fps = stated_fps(capture)
        return capture

    def _pass_on(self, capture: cv2.VideoCapture, newest: _Newest) -> Picture | None:
        """Read until the stream ends or is unwanted, and return the loss if that is one."""
        is_recording = stated_count(capture) is not None
        start = last = monotonic()
        index = failures = 0
        while failures < MOST_BAD_FRAMES and not newest.unwanted.is_set():
            decoded, image = capture.read()
            if not decoded:
                if monotonic() - last > 0.9 * TIMEOUT:
                    return self.loss(f"no frame came for {TIMEOUT:g} s")
                failures += 1
                continue
            if not index:
                start = monotonic()
            if is_recording:  # a file on a web server would rush past
                newest.unwanted.wait(start + index / self.fps - monotonic())
            index, failures, last = index + failures, 0, monotonic()
            read = partial(np.asarray, as_shown(capture, image, np.eye(2)))
            newest.put(Picture(self.name, read, index, last - start, last - start))
            index += 1
        if not index:
            return self.loss("it gave no frame that can be decoded")
        return None if is_address(self._address) else self.loss("it stopped giving frames")


class _Newest:
    """Hands pictures from one thread to another. Each replaces the one that is waiting."""

    def __init__(self) -> None:
        self.unwanted = threading.Event()
        self._changed = threading.Condition()
        self._waiting: Picture | None = None
        self._ending: Picture | None = None
        self._has_ended = False

    def put(self, picture: Picture) -> None:
        with self._changed:
            self._waiting = picture
            self._changed.notify()

    def end(self, loss: Picture | None) -> None:
        with self._changed:
            self._ending, self._has_ended = loss, True
            self._changed.notify()

    def __iter__(self) -> Iterator[Picture]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._has_ended)
            self._changed.wait_for(lambda: self._has_ended, CATCH_UP)
        while picture := self._take():
            yield picture
        if self._ending:
            yield self._ending

    def _take(self) -> Picture | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._has_ended)
            picture, self._waiting = self._waiting, None
            return picture

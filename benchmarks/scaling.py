"""Time and memory on inputs that nothing was tuned on: the shipped clip, tiled to any size."""

import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from common import Inputs, Rows, in_new_process, seconds_in_tool, section

from active_sampling_ros import Pipeline
from active_sampling_ros.demo.clip import read_clip

SIZES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)]
FRAMES = 8
PROGRAMS = {
    "Python": "import sys, cv2; from active_sampling_ros import Pipeline;"
    " assert Pipeline().detect(cv2.imread(sys.argv[1])).labels",
    "The tool": "import sys; from active_sampling_ros.cli.main import main;"
    " sys.exit(main(['detect', sys.argv[1]]))",
}


@cache
def crowd() -> list[np.ndarray]:
    return read_clip()[17 : 17 + FRAMES]


def frames(width: int, height: int) -> Iterator[np.ndarray]:
    for image in crowd():
        left, top = max(640 - width, 0) // 2, max(480 - height, 0) // 2
        yield np.tile(image, (5, 6, 1))[top : top + height, left : left + width].copy()


def milliseconds(pipeline: Pipeline, image: np.ndarray) -> float:
    began = time.perf_counter()
    pipeline.detect(image)
    return 1000 * (time.perf_counter() - began)


def in_python(files: list[Path], settings: dict[str, Any]) -> float:
    pipeline = Pipeline(**settings)
    return float(np.median([milliseconds(pipeline, cv2.imread(str(x))) for x in files][1:]))


def in_tool(files: list[Path]) -> float:
    """For each frame of a second call, so with decoding and printing but without loading."""
    seconds_in_tool("detect", files[0], output=io.StringIO())
    return 1000 * seconds_in_tool("detect", *files, output=io.StringIO()) / len(files)


@section("Frame sizes")
def sizes(inputs: Inputs) -> Rows:
    """The median milliseconds a frame, and in brackets the peak megabytes of the process. The scene
    is the shipped clip, tiled, so the crowd grows with the frame. `hos` gets three frames. The tool
    runs `channels` on JPEGs, and its time includes decoding them.
    """
    searches = {
        "`channels`": ({}, FRAMES),
        "With `track`": ({"track": True}, FRAMES),
        "`hog`": ({"detector": "hog"}, FRAMES),
        "`hos`": ({"detector": "hos"}, 3),
        "YOLOX-nano, `track`": ({"model": inputs.network, "track": True}, FRAMES),
    }
    yield "Frame", *searches, "The tool"
    for width, height in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{number}.jpg") for number in range(FRAMES)]
            for file, image in zip(files, frames(width, height), strict=True):
                cv2.imwrite(str(file), image)
            cells = [in_new_process(in_python, files[:n], each) for each, n in searches.values()]
            cells.append(in_new_process(in_tool, files))
        yield f"{width}×{height}", *(f"{took:.1f} ({megabytes:.0f})" for took, megabytes in cells)


@section("Two threads")
def threads(_: Inputs) -> Rows:
    """The same scene at 1920×1080. One thread and two take turns, and the figures are medians."""
    yield "Search", "One thread, ms", "Two, ms", "Faster by"
    images = list(frames(1920, 1080))
    for detector in ("channels", "hog"):
        for track in (False, True):
            both = [Pipeline(detector, track=track, threads=count) for count in (1, 2)]
            # Forwards and then backwards, so that a video never jumps.
            turns = [images, images[::-1]] * 4
            times = [[[milliseconds(x, image) for image in turn] for x in both] for turn in turns]
            one, two = np.median(np.mean(times, axis=2), axis=0)
            name = f"`{detector}`" + ", `track`" * track
            yield name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}×"


@section("Starting")
def start(_: Inputs) -> Rows:
    """From the start of a process to its first detection. The first time compiles the kernels."""
    yield "Through", "The first time, s", "Afterwards, s"
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as folder:
            cv2.imwrite(picture := f"{folder}/people.jpg", crowd()[3])
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "capture_output": True}
            seconds = []
            for _turn in range(4):
                began = time.perf_counter()
                subprocess.run([sys.executable, "-c", program, picture], check=True, **options)
                seconds.append(time.perf_counter() - began)
        yield name, f"{seconds[0]:.1f}", f"{np.median(seconds[1:]):.2f}"

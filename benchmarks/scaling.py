"""Time and memory on inputs that nothing was tuned on. It needs no data but the shipped clip.

    sizes     320x240 to 4K, grey and colour, empty and crowded, in Python and through the tool
    threads   two threads against one, at 1080p
    start     from the start of a process to its first detection
    limit     HOG's features against the time of their square roots and divisions alone

A crowded frame is the clip, tiled. An empty one is its median, in which nobody is left.
"""

import io
import itertools
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from common import Rows, in_new_process, seconds_in_tool

from active_sampling_ros import Pipeline
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.evaluation.runs import Run
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.simd import LANES, load, sqrt, store
from active_sampling_ros.runtime.threads import Workers

SIZES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)]
SEARCHES = {
    "`active`": {},
    "with `track`": {"track": True},
    "`mspw`": {"sampler": "mspw"},
    "`sliding`": {"sampler": "sliding"},
}
FRAMES = 7
PROGRAMS = {
    "Python": "import sys, cv2; from active_sampling_ros import Pipeline;"
    " assert Pipeline().detect(cv2.imread(sys.argv[1])).labels",
    "The tool": "import sys; from active_sampling_ros.cli.main import main;"
    " sys.exit(main(['detect', sys.argv[1]]))",
}


@cache
def scenes() -> dict[str, list[np.ndarray]]:
    clip = read_clip()
    return {"empty": [np.median(clip, axis=0).astype(np.uint8)] * 30, "crowded": clip[17:47]}


def frames(scene: str, width: int, height: int, count: int) -> Iterator[np.ndarray]:
    for image in scenes()[scene][:count]:
        left, top = max(640 - width, 0) // 2, max(480 - height, 0) // 2
        yield np.tile(image, (5, 6, 1))[top : top + height, left : left + width].copy()


def python_milliseconds(files: list[Path], settings: dict[str, Any]) -> float:
    pipeline = Pipeline(**settings)
    run = Run(pipeline.settings)
    for file in files:
        run.record(pipeline, cv2.imread(str(file), cv2.IMREAD_UNCHANGED))
    return float(np.median(run.milliseconds[1:]))


def tool_milliseconds(files: list[Path]) -> float:
    """For each frame of a second call, so with decoding and printing but without loading."""
    seconds_in_tool("detect", files[0], output=io.StringIO())
    return 1000 * seconds_in_tool("detect", *files, output=io.StringIO()) / len(files)


def sizes() -> Rows:
    yield "Frame", "Scene", *SEARCHES, "The tool, on JPEGs"
    for (width, height), grey, scene in itertools.product(SIZES, (True, False), scenes()):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{number}.jpg") for number in range(FRAMES)]
            for file, image in zip(files, frames(scene, width, height, FRAMES), strict=True):
                cv2.imwrite(str(file), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if grey else image)
            cells = [in_new_process(python_milliseconds, files, each) for each in SEARCHES.values()]
            cells.append(in_new_process(tool_milliseconds, files))
        name = f"{width}×{height} {'grey' if grey else 'colour'}"
        yield name, scene, *(f"{time:.1f} ({megabytes:.0f})" for time, megabytes in cells)


def threads() -> Rows:
    """One thread and two take turns, since a virtual machine's cores come and go."""
    yield "Work", "One thread, ms", "Two, ms", "Faster by"
    images, detector = list(frames("crowded", 1920, 1080, 8)), Pipeline().detector
    space = WindowSpace(detector.geometry, 1920, 1080, max_height=96)

    def features(count: int) -> Callable[[np.ndarray], Any]:
        workers, windows = Workers(count), space.lattice()
        return lambda image: list(detector.open(image, space, workers).prepare(windows))

    def search(**settings: Any) -> Callable[[int], Any]:
        return lambda count: Pipeline(threads=count, **settings).detect

    works = {
        "`hog`": search(),
        "`hog`, `track`": search(track=True),
        "`hog`, `sliding`": search(sampler="sliding"),
        "`channels`": search(detector="channels"),
        "One level's features, which share perfectly": features,
    }
    for name, make in works.items():
        both, seconds = (make(1), make(2)), np.zeros((12, 2))
        for turn, count in np.ndindex(seconds.shape):
            began = time.perf_counter()
            for image in images:
                both[count](image)
            seconds[turn, count] = time.perf_counter() - began
        one, two = 1000 * np.median(seconds, axis=0) / len(images)
        yield name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}×"


def start() -> Rows:
    yield "Through", "The first time, s", "Cached, s"
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as folder:
            cv2.imwrite(picture := f"{folder}/people.jpg", scenes()["crowded"][3])
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "capture_output": True}
            seconds = []
            for _ in range(6):
                began = time.perf_counter()
                subprocess.run([sys.executable, "-c", program, picture], check=True, **options)
                seconds.append(time.perf_counter() - began)
        yield name, f"{seconds[0]:.1f}", f"{np.median(seconds[1:]):.2f}"


@kernel
def _roots_and_division(values: np.ndarray, results: np.ndarray, repeats: int) -> None:
    """What HOG asks of the divider for a colour pixel: four square roots and a division."""
    for turn in range(repeats):
        for at in range(0, len(values), LANES):
            some = load(values, at, LANES) + np.float32(turn)
            roots = sqrt(some) + sqrt(some + 1) + sqrt(some + 2) + sqrt(some + 3)
            store(results, at, load(results, at, LANES) + roots + 1 / some)


def limit() -> Rows:
    yield "Work", "ns a pixel"
    detector, image = Pipeline().detector, scenes()["crowded"][3]
    space = WindowSpace(detector.geometry, 640, 480, max_height=96)
    values, windows = np.ones(1024, np.float32), space.lattice()
    pixels = (640 + 32) * (480 + 32)
    works = {
        "Features": lambda: list(detector.open(image, space, Workers()).prepare(windows)),
        "Their roots and divisions": lambda: _roots_and_division(values, +values, pixels // 1024),
    }
    for name, work in works.items():
        yield name, f"{1e9 * min(timeit.repeat(work, number=1, repeat=50)) / pixels:.2f}"

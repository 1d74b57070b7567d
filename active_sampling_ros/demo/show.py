"""The demo's script: play the clip, cut the budget half way, print and draw what is found."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from active_sampling_ros.demo.clip import FRAMES_PER_SECOND, read_clip
from active_sampling_ros.drawing import draw_caption
from active_sampling_ros.errors import InputError

SMALL_BUDGET = 600
PICTURES_IN_A_ROW = 3
WHITE = (255, 255, 255)


class DemoError(Exception):
    """The demo cannot go on, for the reason given."""


class Sighting(NamedTuple):
    label: str
    identity: str
    score: float
    x: float  # the centre of the box
    y: float

    def __str__(self) -> str:
        return f"{self.label} {self.identity} ({self.score:.2f}) at {self.x:3.0f},{self.y:3.0f}"


class Finder(Protocol):
    """The node, or a Pipeline in its place."""

    def set_budget(self, windows: int) -> None: ...

    def search(self, frame: np.ndarray) -> tuple[list[Sighting], np.ndarray]:
        """What is in the frame, and a picture of the search."""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./run demo", description=__doc__)
    parser.add_argument(
        "--out",
        type=_picture_path,
        default="demo_detections.png",
        help="the picture to write (default: %(default)s)",
    )
    parser.add_argument(
        "--model",
        default="",
        help="a .npz or .onnx file, or yolox-nano (default: the shipped people detector)",
    )
    parser.add_argument(
        "--frames",
        type=_frame_count,
        help="stop after this many frames (default: the whole clip)",
    )
    return parser


def show(finder: Finder, options: argparse.Namespace) -> None:
    frames = list(enumerate(read_clip()[: options.frames], start=1))
    half = len(frames) // 2
    print("With the default budget:")
    above = _play(finder, frames[:half], "default budget")
    finder.set_budget(SMALL_BUDGET)
    print(f"With the budget set to {SMALL_BUDGET} windows a frame:")
    below = _play(finder, frames[half:], f"budget {SMALL_BUDGET}")
    options.out.write_bytes(
        cv2.imencode(options.out.suffix, np.vstack([above, below]))[1].tobytes()
    )
    print(f"Wrote {options.out.resolve()}: the boxes, over the windows that were scored.")


def exit_code_of(demo: Callable[[], None]) -> int:
    """Run a demo, so that a signal or a failure ends it tidily."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        demo()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (DemoError, InputError, OSError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    return 0


def _play(finder: Finder, frames: list[tuple[int, np.ndarray]], caption: str) -> np.ndarray:
    """Search numbered frames at the camera's pace, and return a few pictures side by side."""
    pictures: list[np.ndarray] = []
    boxes = 0
    for number, frame in frames:
        next_at = monotonic() + 1 / FRAMES_PER_SECOND
        sightings, picture = finder.search(frame)
        print(f"  frame {number:2}:", " | ".join(map(str, sightings)) or "nobody", flush=True)
        pictures.append(cv2.copyMakeBorder(picture, 2, 2, 2, 2, cv2.BORDER_CONSTANT))
        draw_caption(pictures[-1], f"frame {number}, {caption}", (0, len(picture) + 4), WHITE, 0.7)
        boxes += len(sightings)
        sleep(max(next_at - monotonic(), 0))
    if not boxes:
        raise DemoError("nobody was found in the clip, so something is broken")
    print(f"  {boxes} detections in {len(frames)} frames")
    shown = (np.arange(PICTURES_IN_A_ROW) + 0.5) * len(pictures) / PICTURES_IN_A_ROW
    return np.hstack([pictures[int(index)] for index in shown])


def _picture_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise argparse.ArgumentTypeError(f"{path} must end in .jpg or .png")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise argparse.ArgumentTypeError(f"{path.parent.resolve()} is no folder to write in")
    return path


def _frame_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"must be a whole number from 2 up, not {text!r}")
    return int(text)

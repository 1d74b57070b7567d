"""A detector that misbehaves on cue. The cue is the grey level of a plain frame."""

import sys
import time
import weakref
from pathlib import Path

import cv2
import numpy as np

from active_sampling_ros.detectors.contract import Detector, Frame
from active_sampling_ros.geometry.windows import Geometry

BEHAVE, RAISE, NAN, WRONG_SHAPE, EXIT, BLOCK, DAWDLE, TELL_THREADS = range(8)


class Moody(Detector):
    """Its model is the name of a file. BLOCK holds a frame until that file appears, and a file
    called `slow` holds the loading likewise."""

    geometry = Geometry(window=(16, 16), box=(0, 0, 16, 16), max_scale=1.0)

    def __init__(self, model=""):
        self._gate, self._itself = Path(model), self  # only a collection can free it
        weakref.finalize(self, print, f"freed {self._gate.name}", flush=True)
        if self._gate.name == "slow":
            self._wait("loading slowly")

    def _wait(self, note):
        print(note, flush=True)
        while not self._gate.exists():
            time.sleep(0.01)
        self._gate.unlink()

    def open(self, image, space, workers):
        cue = image.min() if image.min() == image.max() else BEHAVE
        if cue == RAISE:
            raise ZeroDivisionError("out of sorts")
        if cue == EXIT:
            sys.exit("leaving")
        if cue == DAWDLE:
            time.sleep(0.1)
        if cue == TELL_THREADS:
            print(f"OpenCV has {cv2.getNumThreads()} threads", flush=True)
        if cue == BLOCK:
            self._wait("blocked")
        return MoodyFrame(cue)


class MoodyFrame(Frame):
    def __init__(self, cue):
        self._cue = cue

    def score(self, windows):
        count = len(windows) + int(self._cue == WRONG_SHAPE)
        return np.full(count, np.nan if self._cue == NAN else -1, np.float32)

"""A base class for plugins that only classify crops."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from active_sampling_ros.detectors.contract import Detector, Frame
from active_sampling_ros.errors import DetectorError
from active_sampling_ros.geometry.images import Image, halved
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace
from active_sampling_ros.runtime.threads import Workers

BATCH_PIXELS = 2**21  # bounds the memory of one call to `classify`


class CropDetector(Detector):
    """A detector that is handed each window as a picture."""

    @abstractmethod
    def classify(self, crops: Image) -> ArrayLike:
        """One response for each of `crops`, which is (N, height, width, 3) uint8 BGR."""

    def open(self, image: Image, space: WindowSpace, workers: Workers) -> Frame:
        return _CropFrame(self, image, space)


class _CropFrame(Frame):
    def __init__(self, detector: CropDetector, image: Image, space: WindowSpace) -> None:
        self._detector, self._space = detector, space
        self._octaves = [image]  # halved again and again, as windows need it

    def score(self, windows: Windows) -> Responses:
        width, height = self._space.geometry.window
        batch = max(BATCH_PIXELS // (width * height), 1)
        responses = np.empty(len(windows), np.float32)
        for start in range(0, len(windows), batch):
            crops = self._crops(windows[start : start + batch])
            answers = np.asarray(self._detector.classify(crops), np.float32)
            if answers.shape != (len(crops),):
                raise DetectorError(f"classify gave shape {answers.shape} for {len(crops)} crops")
            responses[start : start + batch] = answers
        return responses

    def _crops(self, windows: Windows) -> Image:
        """The pixels of `windows`, as (N, height, width, 3) BGR."""
        width, height = self._space.geometry.window
        crops = np.empty((len(windows), height, width, 3), np.uint8)
        scales = self._space.levels[["x_scale", "y_scale"]].tolist()
        for crop, (number, x, y) in zip(crops, self._space.checked(windows).tolist(), strict=True):
            crop[:] = self._crop(scales[number], x, y).reshape(height, width, -1)
        return crops

    def _crop(self, scales: tuple[float, float], x: int, y: int) -> Any:
        """A pixel is the mean of 2x2 samples of an octave about twice as fine, against aliasing."""
        halvings = max(round(math.log2(min(scales))) - 1, 0)
        while len(self._octaves) <= halvings:
            self._octaves.append(halved(self._octaves[-1]))
        samples = 2 if max(scales) > 2**halvings else 1
        x_step, y_step = (scale / samples / 2**halvings for scale in scales)
        to_octave = [
            [x_step, 0, (x * samples + 0.5) * x_step - 0.5],
            [0, y_step, (y * samples + 0.5) * y_step - 0.5],
        ]
        pixels: Any = cv2.warpAffine(
            self._octaves[halvings],
            np.array(to_octave),
            [side * samples for side in self._space.geometry.window],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT_101,
        )
        return halved(pixels) if samples == 2 else pixels

"""A base class for plugins that only classify crops."""

from __future__ import annotations

from abc import abstractmethod

import cv2
import numpy as np
from numpy.typing import ArrayLike

from active_sampling_ros.detectors.contract import Detector, Frame
from active_sampling_ros.errors import DetectorError
from active_sampling_ros.geometry.images import Image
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
        self._detector, self._image, self._space = detector, image, space

    def score(self, windows: Windows) -> Responses:
        width, height = self._space.geometry.window
        batch = max(BATCH_PIXELS // (width * height), 1)
        responses = np.empty(len(windows), np.float32)
        for start in range(0, len(windows), batch):
            crops = cut_crops(self._image, self._space, windows[start : start + batch])
            answers = np.asarray(self._detector.classify(crops), np.float32)
            if answers.shape != (len(crops),):
                raise DetectorError(f"classify gave shape {answers.shape} for {len(crops)} crops")
            responses[start : start + batch] = answers
        return responses


def cut_crops(image: Image, space: WindowSpace, windows: Windows) -> Image:
    """The pixels of `windows`, as (N, height, width, 3) BGR."""
    width, height = space.geometry.window
    crops = np.empty((len(windows), height, width, 3), np.uint8)
    for crop, (number, x, y) in zip(crops, space.checked(windows), strict=True):
        level = space.levels[number]
        x_scale, y_scale = level["x_scale"], level["y_scale"]
        to_image = [
            [x_scale, 0, (x + 0.5) * x_scale - 0.5],
            [0, y_scale, (y + 0.5) * y_scale - 0.5],
        ]
        pixels = cv2.warpAffine(
            image,
            np.array(to_image),
            (width, height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT_101,
        )
        crop[:] = pixels.reshape(height, width, -1)
    return crops

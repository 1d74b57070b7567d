import cv2
import numpy as np
import pytest

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors import CropDetector, Geometry


class Keeper(CropDetector):
    def __init__(self, scale):
        self.geometry = Geometry((16, 16), (0, 0, 16, 16), 16, min_scale=scale, max_scale=scale)
        self.crops = []

    def classify(self, crops):
        self.crops.extend(crops)
        return np.full(len(crops), -1)


@pytest.mark.parametrize("scale", [1, 1.5, 2, 3, 5, 7.5, 15])
def test_crops_are_the_means_of_the_pixels_that_they_cover(scale):
    noise = np.random.default_rng(0).integers(0, 256, (480, 480, 3), np.uint8)
    keeper, side = Keeper(scale), round(480 / scale)
    windows = Pipeline(keeper, sampler="sliding").detect(noise).trace.windows
    level = cv2.resize(noise, (side, side), interpolation=cv2.INTER_AREA)
    exact = np.array([level[y : y + 16, x : x + 16] for _, x, y in windows], float)
    assert np.std(keeper.crops) < 1.1 * exact.std()  # aliasing would keep the noise's contrast
    assert np.corrcoef(np.ravel(keeper.crops), exact.ravel())[0, 1] > 0.8

"""The frame, smoothed and halved again and again, so that no level is resized by more than two.

Bilinear resizing from further away would alias, and give near objects edges that far ones lack.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.features.pyramid import flat_pixels
from active_sampling_ros.geometry.images import Image, halved
from active_sampling_ros.geometry.windows import Levels

OCTAVES = 8  # the length of the tuples below: kernels are compiled for one length
COLOUR_HALVINGS = 2  # colour is read once for each cell, which is four pixels wide

_NO_COLOUR = flat_pixels(np.zeros((1, 1, 3), np.uint8))[0]


class Octaves(NamedTuple):
    """Pictures as `make_resizer` takes them. Those that no level reads are placeholders."""

    grey: tuple[Image, ...]
    colour: tuple[Image, ...]  # each a quarter as wide as its grey one
    of_level: NDArray[np.int64]


def make_octaves(image: Image, levels: Levels) -> Octaves:
    """The octaves that `levels` are resized from."""
    # Rounding a level's size moves its scale a little, which must not change its octave.
    of_level = np.log2(levels["y_scale"] * 1.02).astype(np.int64).clip(0, OCTAVES - 1)
    wanted = set(of_level.tolist())
    if image.ndim == 2:
        return Octaves(_smoothed_halves(image, wanted), (_NO_COLOUR,) * OCTAVES, of_level)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    for _ in range(COLOUR_HALVINGS):
        image = halved(image)
    return Octaves(_smoothed_halves(grey, wanted), _smoothed_halves(image, wanted), of_level)


def _smoothed_halves(image: NDArray, wanted: set[int]) -> tuple[Image, ...]:
    pictures = [_NO_COLOUR] * OCTAVES
    for octave in range(max(wanted, default=-1) + 1):
        if octave:
            image = halved(image)
        if octave in wanted:
            smoothed: NDArray = cv2.GaussianBlur(image, (3, 3), 0)
            pictures[octave] = flat_pixels(smoothed)[0]
    return tuple(pictures)

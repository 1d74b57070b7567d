"""What an object looks like: colour histograms of the upper and lower half of its middle."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import inlined, kernel

ROWS, COLUMNS = 16, 4  # of the pixels that are read, whatever the box's size
BRIGHTNESSES, TINTS = 4, 3  # bins of brightness, and of each of redness and blueness
TINT_STEP = 0.04  # between those, in the square root of a colour from 0 to 1
LENGTH = 2 * BRIGHTNESSES * TINTS**2

Appearance = NDArray[np.float32]  # of unit length, so that distances are Hellinger's

_ROOTS = np.sqrt(np.arange(256) / 255)  # dark clothes differ by few grey levels


@inlined
def _bin(position: float, count: int) -> tuple[int, float]:
    """The bin below `position`, and the share that goes to the one above it."""
    position = min(max(position, 0.0), count - 1.0)
    below = min(int(position), count - 2)
    return below, position - below


@inlined
def _count(histogram: Appearance, half: int, blue: float, green: float, red: float) -> None:
    brightness, brighter = _bin((blue + green + red) / 3 * BRIGHTNESSES - 0.5, BRIGHTNESSES)
    redness, redder = _bin((red - green) / TINT_STEP + 1, TINTS)
    blueness, bluer = _bin((blue - green) / TINT_STEP + 1, TINTS)
    for up in range(2):
        for across in range(2):
            share = (brighter if up else 1 - brighter) * (redder if across else 1 - redder)
            slot = ((half * BRIGHTNESSES + brightness + up) * TINTS + redness + across) * TINTS
            histogram[slot + blueness] += share * (1 - bluer)
            histogram[slot + blueness + 1] += share * bluer


@inlined
def _pixel(low: float, high: float, share: float, size: int) -> int:
    """The pixel that lies `share` of the way through the visible part of low to high."""
    low, high = max(low, 0.0), min(high, size)
    return min(max(int(low + share * (high - low)), 0), size - 1)


@kernel
def appearances(image: Image, boxes: Boxes) -> Appearance:
    """(N, LENGTH), from an (H, W, channels) image."""
    height, width, channels = image.shape
    histograms = np.zeros((len(boxes), LENGTH), np.float32)
    for index in range(len(boxes)):
        box, histogram = boxes[index], histograms[index]
        for row in range(ROWS):
            y = _pixel(box[1], box[3], 0.1 + 0.8 * (row + 0.5) / ROWS, height)
            for column in range(COLUMNS):
                x = _pixel(box[0], box[2], 0.3 + 0.4 * (column + 0.5) / COLUMNS, width)
                blue, green = _ROOTS[image[y, x, 0]], _ROOTS[image[y, x, channels // 2]]
                _count(histogram, 2 * row // ROWS, blue, green, _ROOTS[image[y, x, channels - 1]])
        for slot in range(LENGTH):
            histogram[slot] = np.sqrt(histogram[slot] / np.float32(ROWS * COLUMNS))
    return histograms


@inlined
def distance(first: Appearance, second: Appearance) -> float:
    """From 0 for the same colours to √2 for none in common."""
    total = 0.0
    for slot in range(LENGTH):
        total += (first[slot] - second[slot]) ** 2
    return np.sqrt(total)

"""The structure tensor of an image: which way its edges run, and pictures free of its contrast.

A gradient of size m at the angle φ is the vector m (cos 2φ, sin 2φ), in which the two sides of an
object agree. The mean of these over a window gives the *axis* there (Bigün and Granlund, 1987), and
the mean of m the contrast.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import inlined, kernel

WINDOW = (
    15  # three quarters of an object's length. Less sees a car's windscreen, and not its sides.
)
AXES = 16  # the steps of an axis in half a turn
NOISE = 24.0  # in Sobel's units, eight to a grey level a pixel; keeps plain ground plain

_SIXTEENTH = math.tan(math.pi / 8)


class Structure(NamedTuple):
    """The first three are in units of the local contrast."""

    sides: Image  # the gradients that agree with the axis
    ends: Image  # and those across it
    relief: Image  # the brightness over its local mean, about 128
    axes: NDArray[np.uint16]  # bit k is set where the axis is k to k + 1 steps from the x axis

    @classmethod
    def of(cls, grey: Image) -> Structure:
        tensors = _tensors(*(each.ravel() for each in cv2.spatialGradient(grey)))
        window = (WINDOW, WINDOW)
        means = tuple(cv2.blur(each.reshape(grey.shape), window).ravel() for each in tensors)
        relief = cv2.subtract(grey, cv2.blur(grey, window), dtype=cv2.CV_16S).ravel()
        return cls(*(each.reshape(grey.shape) for each in _normalised(tensors, means, relief)))


@kernel
def _tensors(across: Any, down: Any) -> Any:
    """m, m cos 2φ and m sin 2φ of each gradient."""
    sizes, cosines, sines = np.empty_like(across), np.empty_like(across), np.empty_like(across)
    for at in range(len(across)):
        x, y = np.float32(across[at]), np.float32(down[at])
        size = np.sqrt(x * x + y * y)
        scale = np.float32(1) / max(size, np.float32(1))
        sizes[at] = np.int32(size)
        cosines[at], sines[at] = np.int32((x * x - y * y) * scale), np.int32((x + x) * y * scale)
    return sizes, cosines, sines


@inlined
def _axis(cosine: Any, sine: Any) -> Any:
    """The step in which the double angle lies, by comparisons that vectorise as atan2 does not."""
    x, y, slope = abs(cosine), abs(sine), np.float32(_SIXTEENTH)
    step = np.int32(y > slope * x) + np.int32(y > x) + np.int32(slope * y > x)
    step = 7 - step if cosine < 0 else step
    return 15 - step if sine < 0 else step


@inlined
def _byte(value: Any) -> Any:
    return np.uint8(np.int32(min(max(value, np.float32(0)), np.float32(255))))


@kernel
def _normalised(tensors: Any, means: Any, relief: Any) -> Any:
    (sizes, cosines, sines), (contrasts, mean_cosines, mean_sines) = tensors, means
    count = len(relief)
    sides, ends = np.empty(count, np.uint8), np.empty(count, np.uint8)
    heights, axes = np.empty(count, np.uint8), np.empty(count, np.uint16)
    for at in range(count):
        cosine, sine = np.float32(mean_cosines[at]), np.float32(mean_sines[at])
        length = np.sqrt(cosine * cosine + sine * sine) + np.float32(1)
        agreement = (np.float32(cosines[at]) * cosine + np.float32(sines[at]) * sine) / length
        gain = np.float32(32) / (np.float32(contrasts[at]) + np.float32(NOISE))
        sides[at] = _byte((np.float32(sizes[at]) + agreement) * gain)
        ends[at] = _byte((np.float32(sizes[at]) - agreement) * gain)
        heights[at] = _byte(np.float32(relief[at]) * np.float32(5) * gain + np.float32(128))
    for at in range(count):
        axis = _axis(np.float32(mean_cosines[at]), np.float32(mean_sines[at]))
        axes[at] = np.uint32(1) << np.uint32(axis & 15)
    return sides, ends, heights, axes

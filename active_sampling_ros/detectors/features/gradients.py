"""Gradients and their orientations, LANES pixels at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.runtime.jit import inlined
from active_sampling_ros.runtime.simd import LANES, load, maximum, minimum, squared_length, where


@inlined
def gradient(planes: NDArray[np.float32], above: int, here: int, below: int) -> Any:
    """dx, dy and the squared magnitude, by [-1, 0, 1]. The arguments are flat indices."""
    dx = load(planes, here + 1, LANES) - load(planes, here - 1, LANES)
    dy = load(planes, below, LANES) - load(planes, above, LANES)
    # Rounding both squares keeps equal gradients equal, so ties between channels fall as in OpenCV.
    return dx, dy, squared_length(dx, dy)


@inlined
def stronger(first: Any, second: Any) -> Any:
    """For each pixel, the stronger of two gradients."""
    wins = second[2] > first[2]
    dx, dy = where(wins, second[0], first[0]), where(wins, second[1], first[1])
    return dx, dy, maximum(second[2], first[2])


@inlined
def orientation(dx: Any, dy: Any) -> Any:
    """A gradient's direction without its sign, in half turns: 0 to 1, to within 0.00003."""
    run, rise = abs(dx), abs(dy)
    slope = minimum(run, rise) / (maximum(run, rise) + 1e-20)
    square = slope * slope
    # A minimax fit of atan(slope) / pi between 0 and 1.
    angle = slope * (0.3180597 + square * (-0.1022332 + square * (0.0465574 - square * 0.0124098)))
    angle = where(rise > run, 0.5 - angle, angle)
    return where(dx * dy < 0, 1 - angle, angle)

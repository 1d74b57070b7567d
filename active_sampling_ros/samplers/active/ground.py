"""The scene's geometry: upright objects of one height in the picture stand in one band of rows.

On level ground, the row of an object's middle is a straight line in its height h:

    y = horizon + slope · h,    slope = camera's height / object's height - 1/2

That is Hoiem, Efros and Hebert's relation (2006). The line is a Bayesian regression, whose prior is
the camera's mount if that is known, and whose evidence is the clear responses of the last few
seconds. Its band is wide at unseen sizes. Lengths are shares of the frame's height.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.camera import Lens, Mount
from active_sampling_ros.geometry.locating import PERSON_HEIGHT
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.active.tuning import Tuning

# The horizon and slope, their variances and covariance, a factor on the scatter, and that scatter.
Line = tuple[float, float, float, float, float, float, tuple[float, float]]
ANYWHERE: Line = (0.0, 0.0, math.inf, 0.0, 0.0, 1.0, (1.0, 1.0))

STEEPEST = 45.0  # degrees of pitch or roll, past which a mount says nothing of the line
USUAL_FOCAL, FOCAL_ERROR = 0.72, 0.4  # without a camera matrix: in frame widths, and as a share
_WEIGHT, _H, _Y, _HH, _HY, _YY, _COUNT = range(7)


class Ground:
    """One camera's line, as the frames go on."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._sums = tuning, np.zeros(_COUNT + 1)
        self._scatter = (float(tuning.ground_scatter[0]), float(tuning.ground_scatter[1]))

    def learn(self, boxes: Boxes, frame_height: int, elapsed: float) -> None:
        """Take in a frame's clear boxes, and let the earlier ones fade."""
        kept = math.exp(-elapsed / self._tuning.ground_seconds)
        _learn(
            self._sums,
            self._scatter,
            boxes,
            1 / frame_height,
            kept,
            (1 - kept) * self._tuning.ground_evidence,
        )

    def line(self, mount: Mount, lens: Lens | None, width: int, height: int) -> Line:
        """The posterior, for people in a frame of this size."""
        tuning = self._tuning
        if not mount.height or max(abs(mount.pitch), abs(mount.roll)) > STEEPEST:
            return _fit(self._sums, self._scatter, *map(float, tuning.unknown_line))
        focal, centre = lens.matrix[1, 1:] if lens else (USUAL_FOCAL * width, height / 2)
        pitch, roll = math.radians(mount.pitch), math.radians(mount.roll)
        rise, tilt = focal * math.tan(pitch), width / 2 * math.tan(roll)
        error = (
            tuning.horizon_error + (abs(tilt) + (0 if lens else FOCAL_ERROR * abs(rise))) / height
        )
        heights = mount.height / PERSON_HEIGHT / math.cos(pitch) ** 2
        return _fit(
            self._sums,
            self._scatter,
            (centre - rise) / height,
            heights - 0.5,
            error,
            tuning.stature * heights,
        )


@inlined
def _variance(scatter: Any, height: float) -> float:
    return (scatter[0] * height) ** 2 + scatter[1] ** 2


@inlined
def deviations_from(line: Line, y: float, height: float) -> float:
    """How far off the line an object is, squared, in the deviations that are expected of it."""
    horizon, slope, horizon_variance, slope_variance, covariance, spread, scatter = line
    variance = horizon_variance + height * (2 * covariance + height * slope_variance)
    return (y - horizon - slope * height) ** 2 / (spread * (variance + _variance(scatter, height)))


@kernel
def _learn(
    sums: Any, scatter: Any, boxes: Boxes, unit: float, kept: float, evidence: float
) -> None:
    sums *= kept
    for row in range(len(boxes)):
        h, y = (boxes[row, 3] - boxes[row, 1]) * unit, (boxes[row, 3] + boxes[row, 1]) * unit / 2
        share = evidence / len(boxes)
        for column, value in enumerate((1.0, h, y, h * h, h * y, y * y)):
            sums[column] += share / _variance(scatter, h) * value
        sums[_COUNT] += share


@kernel
def _fit(
    sums: Any, scatter: Any, horizon: float, slope: float, horizon_error: float, slope_error: float
) -> Line:
    a, b, c = sums[_WEIGHT] + horizon_error**-2, sums[_H], sums[_HH] + slope_error**-2
    p, q = sums[_Y] + horizon / horizon_error**2, sums[_HY] + slope / slope_error**2
    determinant = a * c - b * b
    horizon, slope = (c * p - b * q) / determinant, (a * q - b * p) / determinant
    residual = sums[_YY] - 2 * (horizon * sums[_Y] + slope * sums[_HY])
    residual += horizon * horizon * sums[_WEIGHT] + slope * (2 * horizon * b + slope * sums[_HH])
    spread = max((1 + residual) / (1 + sums[_COUNT]), 1.0)  # where the ground is not one plane
    return horizon, slope, c / determinant, a / determinant, -b / determinant, spread, scatter

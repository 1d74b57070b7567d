"""A camera: its lens, how it is mounted, and its depth images.

The optical frame has x to the right, y down and z ahead. A pixel's ray is its (x, y) at z = 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from active_sampling_ros.errors import InputError

Floats = NDArray[np.float64]
Depth = NDArray[Any]  # (H, W) uint16 millimetres, or floats in metres

_COEFFICIENTS = (0, 4, 5, 8, 12, 14)  # the lengths of OpenCV's models of distortion
# The usual five iterations leave a wide lens's corners pixels off. OpenCV 5 merged the two names.
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 0.01)


@dataclass(frozen=True, eq=False)
class Lens:
    """What turns pixels into rays."""

    matrix: Floats
    distortion: Floats
    is_fisheye: bool

    @classmethod
    def of(cls, matrix: ArrayLike, distortion: ArrayLike | None, is_fisheye: bool = False) -> Lens:
        """From a camera matrix and OpenCV's coefficients, or InputError."""
        matrix = _finite("camera_matrix", matrix)
        if matrix.shape not in ((3, 3), (9,)):
            raise InputError(f"camera_matrix must be 3x3, not shape {matrix.shape}")
        matrix = matrix.reshape(3, 3)
        if min(matrix[0, 0], matrix[1, 1]) <= 0 or matrix[2].tolist() != [0, 0, 1]:
            raise InputError(
                "camera_matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above"
                f" 0, not {matrix.tolist()}"
            )
        distortion = _finite("distortion", () if distortion is None else distortion).ravel()
        if len(distortion) not in ((4,) if is_fisheye else _COEFFICIENTS):
            counts = "4 coefficients for a fisheye" if is_fisheye else "4, 5, 8, 12 or 14 numbers"
            raise InputError(f"distortion must be {counts}, not {len(distortion)}")
        return cls(matrix, distortion, is_fisheye)

    def rays(self, pixels: Floats) -> Floats:
        """The ray of each (x, y) along the last axis. There must be at least one."""
        points, lens = pixels.reshape(-1, 1, 2), (self.matrix, self.distortion)
        if self.is_fisheye:
            return np.asarray(cv2.fisheye.undistortPoints(points, *lens), float).reshape(
                pixels.shape
            )
        if self.distortion.any():
            rays = _undistort(points, *lens, R=None, P=None, criteria=_CONVERGED)
            return np.reshape(rays, pixels.shape)
        return (pixels - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]


class Mount(NamedTuple):
    """Where the camera is, above level ground."""

    height: float = 0.0  # in metres; 0 is unknown
    pitch: float = 0.0  # in degrees, positive downwards
    roll: float = 0.0  # in degrees, positive when the right side is lower

    @property
    def down(self) -> Floats:
        """The direction of gravity, in the optical frame."""
        return self._direction(self.pitch)

    @property
    def forward(self) -> Floats:
        """The level direction in which the camera faces."""
        return self._direction(self.pitch + 90)

    def _direction(self, angle: float) -> Floats:
        angle, roll = np.radians([angle, self.roll])
        return np.array([np.sin(roll) * np.cos(angle), np.cos(roll) * np.cos(angle), np.sin(angle)])


def checked_depth(depth: Any, width: int, height: int) -> Depth:
    """Return `depth` as (H, W), if it suits an image of this size, or raise InputError."""
    if not isinstance(depth, np.ndarray):
        raise InputError(f"depth must be a NumPy array, not {type(depth).__name__}")
    if depth.dtype.kind != "f" and (depth.dtype.kind, depth.itemsize) != ("u", 2):
        raise InputError(f"depth must be uint16 millimetres or float32 metres, not {depth.dtype}")
    if depth.shape not in ((height, width), (height, width, 1)):
        size = "x".join(map(str, depth.shape[1::-1] + depth.shape[2:]))
        raise InputError(f"depth is {size}, so it is not registered to the {width}x{height} image")
    return depth.reshape(height, width)


def _finite(name: str, values: ArrayLike) -> Floats:
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, not {values!r:.80}") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} must be finite, not {numbers.tolist()}")
    return numbers

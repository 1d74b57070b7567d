"""The response pattern: all that a sampler knows of how a detector behaves."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from active_sampling_ros.errors import require_number, require_numbers
from active_sampling_ros.geometry.windows import Geometry, Responses


def falloff(x: Any, y: Any, levels: Any, roughness: float) -> Any:
    """The share of a peak's height that is left at these offsets, in widths. Kernels use it too."""
    return (1 - roughness) / (1 + x * x + y * y + levels * levels)


@dataclass(frozen=True)
class ResponsePattern:
    """How responses fade from a peak into the background. It stands in for equation 5.

    Beside a peak of height C, the expected response is background + (C - background) * `falloff`.
    """

    background: float  # the mean response far from any object
    deviation: float  # and its standard deviation
    widths: tuple[float, float, float]  # x and y in a level's pixels, and levels
    roughness: float = 0.1  # the share of a peak's height that no neighbour shows

    def __post_init__(self) -> None:
        require_number("background", self.background, -1e30, 1e30)
        require_number("deviation", self.deviation, 1e-12, 1e30)
        require_numbers("widths", self.widths, 3, 0.05, 4096)
        require_number("roughness", self.roughness, 0.01, 0.9)
        object.__setattr__(self, "widths", tuple(float(width) for width in self.widths))

    def fade(self, x: Any, y: Any, levels: Any) -> Any:
        """The share of a peak's height that is expected at these offsets from it."""
        x_width, y_width, level_width = self.widths
        return falloff(x / x_width, y / y_width, levels / level_width, self.roughness)

    @staticmethod
    def usual_widths(geometry: Geometry) -> tuple[float, float, float]:
        """The widths assumed of a detector that states none: a fifth of the object's size."""
        xmin, ymin, xmax, ymax = geometry.box
        side = math.sqrt((xmax - xmin) * (ymax - ymin))
        width = max(side / 5, geometry.stride)
        return width, width, max(math.log(1.2, geometry.scale_step), 1.0)

    @classmethod
    def guessed(cls, geometry: Geometry, tau: float, responses: Responses) -> ResponsePattern:
        """A pattern for a detector that states none, from responses that are mostly background."""
        background = float(np.median(responses)) if len(responses) else tau
        spread = float(np.std(responses, dtype=np.float64)) if len(responses) else 1.0
        # A flat background would make every peak a surprise, and no step towards it worth taking.
        deviation = max(spread, abs(tau - background) / 4, 1e-12)
        return cls(background, deviation, cls.usual_widths(geometry))

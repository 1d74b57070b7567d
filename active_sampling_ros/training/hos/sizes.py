"""How large the objects are, and the working scale and geometry that follow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from active_sampling_ros.evaluation import LabelledSet
from active_sampling_ros.geometry.windows import Geometry

SCALE_STEP = 1.4  # a model tolerates this much either way, so its levels leave no gap
MOST_ENLARGEMENT = 2.0


@dataclass(frozen=True)
class Sizes:
    """Lengths of the objects' longer sides, in the images' pixels."""

    usual: float
    smallest: float
    largest: float
    aspect: float = 1.0  # width over height

    @classmethod
    def all_of(cls, length: float) -> Sizes:
        return cls(length, length, length)

    @classmethod
    def of_boxes(cls, labelled: LabelledSet, rotate: bool, usual: float) -> Sizes:
        """From the labels. A `usual` length other than 0 overrides theirs."""
        boxes = np.concatenate([image.boxes[~image.ignore] for image in labelled])
        sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1.0)
        aspect = 1.0 if rotate else float(np.median(sides[:, 0] / sides[:, 1]))
        smallest, median, largest = np.percentile(sides.max(1), (5, 50, 95)).tolist()
        return cls(usual, usual, usual, aspect) if usual else cls(median, smallest, largest, aspect)

    def working_scale(self, working_size: float) -> float:
        """Working pixels for each of an image's."""
        return min(working_size / self.usual, MOST_ENLARGEMENT)

    def geometry(self, scale: float) -> Geometry:
        """Locations on one level, or on as many as the labels' sizes need."""
        length = self.usual * scale
        width = max(length * min(self.aspect, 1), 1.001)
        height = max(length / max(self.aspect, 1), 1.001)
        box = (0.5 - width / 2, 0.5 - height / 2, 0.5 + width / 2, 0.5 + height / 2)
        spread = np.log([self.usual / self.smallest, self.largest / self.usual]) / np.log(
            SCALE_STEP
        )
        below, above = np.floor(spread).tolist()
        first = max(SCALE_STEP**-below / scale, 1 / MOST_ENLARGEMENT)
        return Geometry((1, 1), box, 1, SCALE_STEP, 0, first, SCALE_STEP**above / scale)

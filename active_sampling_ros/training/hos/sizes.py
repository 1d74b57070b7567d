"""How large the objects are, and the working scale and geometry that follow."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from active_sampling_ros.evaluation import LabelledSet
from active_sampling_ros.geometry.windows import Geometry

SCALE_STEP = 1.35  # from one level to the next
MOST_ENLARGEMENT = 2.0


class Plan(NamedTuple):
    """How objects of some sizes are searched for."""

    sizes: Sizes
    scale: float  # working pixels for each of an image's
    geometry: Geometry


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

    def plans(self, working_size: float) -> Iterator[Plan]:
        """The best way to search for these objects, and then ways with ever fewer locations.

        A camera changes its distance, so the best has a spare level on each side of the labels'
        sizes. The last ones enlarge tiny objects less.
        """
        scale = min(working_size / self.usual, MOST_ENLARGEMENT)
        for spare in ((1, 1), (0, 1), (0, 0)):
            yield Plan(self, scale, self._geometry(scale, *spare))
        while scale > 1:
            scale = max(scale / 1.1, 1.0)
            yield Plan(self, scale, self._geometry(scale, 0, 0))

    def _geometry(self, scale: float, below: int, above: int) -> Geometry:
        length = self.usual * scale
        width = max(length * min(self.aspect, 1), 1.001)
        height = max(length / max(self.aspect, 1), 1.001)
        box = (0.5 - width / 2, 0.5 - height / 2, 0.5 + width / 2, 0.5 + height / 2)
        below += math.floor(math.log(self.usual / self.smallest, SCALE_STEP))
        above += math.floor(math.log(self.largest / self.usual, SCALE_STEP))
        below = min(below, math.floor(math.log(MOST_ENLARGEMENT / scale, SCALE_STEP)))
        scales = SCALE_STEP**-below / scale, SCALE_STEP**above / scale
        return Geometry((1, 1), box, 1, SCALE_STEP, 0, *scales)

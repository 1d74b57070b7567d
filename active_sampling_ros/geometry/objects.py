"""What a search has found, on its way from the detector to the result."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes


class Objects(NamedTuple):
    """A row for each object, best first."""

    boxes: Boxes  # they may reach past the frame's edges
    scores: NDArray[np.float64]  # probabilities
    classes: NDArray[np.int64]  # indices into the detector's `known_labels()`

    @classmethod
    def none(cls) -> Objects:
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))

    def take(self, rows: Any) -> Objects:
        """The objects that a mask, a slice or some indices choose."""
        return Objects(self.boxes[rows], self.scores[rows], self.classes[rows])

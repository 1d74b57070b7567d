"""What a search has found, on its way from the detector to the result."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import DetectorError
from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.runtime.jit import kernel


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


def checked_objects(answer: Any, class_count: int) -> Objects:
    """A detector's boxes, scores and classes as kernels take them, or DetectorError."""
    boxes, scores, classes = (np.array(part, np.float64, order="C") for part in answer)
    if not (count := scores.size) and not boxes.size:
        # An empty answer is checked too, so that a warm-up which finds nothing loads the kernel.
        boxes, scores, classes = np.empty((0, 4)), np.empty(0), np.empty(0)
    if (boxes.shape, scores.shape, classes.shape) != ((count, 4), (count,), (count,)):
        raise DetectorError(f"it gave the shapes {boxes.shape}, {scores.shape}, {classes.shape}")
    if not _are_valid(boxes, scores, classes, class_count):
        raise DetectorError(
            "it gave NaN or infinity, a score that is not from 0 to 1, or a class that is not one"
            f" of its {class_count} labels"
        )
    return Objects(boxes, scores, classes.astype(np.int64))


@kernel
def _are_valid(boxes: Boxes, scores: Any, classes: Any, class_count: int) -> bool:
    is_valid = bool(np.all(np.abs(boxes) < 1e9))
    for row in range(len(boxes)):
        is_valid &= 0 <= scores[row] <= 1 and 0 <= classes[row] < class_count
    return is_valid

"""Where objects may have appeared since the network last looked.

A grid covers the region, once for each of a few sizes. Each cell is a demand, whose clarity fades
with time. It weighs more at the frame's sides, where the picture changes for no known reason, and
in rows that objects of its size have been in: those of one kind and distance stand in one band.
"""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np

from active_sampling_ros.geometry.boxes import Boxes, box_at
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.views import FAINT, BlockSpace, size_of
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.samplers.views.demands import CLARITY, SIZE, WEIGHT, Demands
from active_sampling_ros.samplers.views.tuning import ViewTuning

COLUMNS, ROWS = 10, 8


class Newcomers:
    """One camera's demands for the objects that it does not know of."""

    def __init__(self, space: BlockSpace, tuning: ViewTuning) -> None:
        self._space, self._tuning = space, tuning
        left, top, right, bottom = space.area
        smallest = 2 * FAINT * space.scale(space.finest)
        self._sizes = np.maximum(np.array(tuning.newcomer_sizes) * space.longer_side, smallest)
        xs, ys = np.linspace(left, right, COLUMNS + 1), np.linspace(top, bottom, ROWS + 1)
        x, y = np.meshgrid((xs[1:] + xs[:-1]) / 2, (ys[1:] + ys[:-1]) / 2)
        self._cells = np.zeros((len(self._sizes), ROWS, COLUMNS, WEIGHT + 1))
        for cells, size in zip(self._cells, self._sizes, strict=True):
            across, down = (xs[1] - xs[0] + size) / 2, (ys[1] - ys[0] + 1.5 * size) / 2
            cells[..., SIZE] = size
            cells[..., :SIZE] = np.dstack([x - across, y - down, x + across, y + down])
        self._habits = np.zeros((len(self._sizes), ROWS))
        self._rates = np.multiply.outer(tuning.newcomer_values, np.ones((ROWS, COLUMNS)))
        self._rates[..., [0, -1]] *= tuning.edge_gain
        self._rates /= ROWS * COLUMNS

    def advance(self, elapsed: float, change: Any, known: Objects) -> Demands:
        """This frame's demands. `change` is a coarse map of the frame, in which 1 is usual."""
        tuning, (left, top, right, bottom) = self._tuning, self._space.region
        rows, columns = change.shape
        inside = change[
            int(top * rows) : math.ceil(bottom * rows),
            int(left * columns) : math.ceil(right * columns),
        ]
        change = cv2.resize(inside, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
        self._habits *= math.exp(-elapsed / tuning.habit_seconds)
        _explain(known.boxes, known.scores, self._space.area, self._sizes, self._habits, change)
        step = min(elapsed / tuning.latency, 1 / tuning.least_frames)
        gains = (float(tuning.habit_gain), float(tuning.change_gain), float(tuning.change_fading))
        _grow(self._cells, self._rates, self._habits, change, step, *gains)
        return self._cells.reshape(-1, WEIGHT + 1)

    def served(self, demands: Demands) -> None:
        """Note how clearly this frame's views have shown the cells, which lead `demands`."""
        self._cells[..., CLARITY] = demands[: self._rates.size, CLARITY].reshape(self._rates.shape)


@kernel
def _explain(boxes: Boxes, scores: Any, area: Any, sizes: Any, habits: Any, change: Any) -> None:
    """Known objects make their rows and sizes habitual, and account for the change under them."""
    per_x, per_y = COLUMNS / (area[2] - area[0]), ROWS / (area[3] - area[1])
    for index in range(len(boxes)):
        left, top, right, bottom = box = box_at(boxes, index)
        middle = ((top + bottom) / 2 - area[1]) * per_y - 0.5
        for size in range(len(sizes)):
            likeness = 1.2 - abs(math.log(size_of(box) / sizes[size]))
            for row in range(ROWS):
                nearness = min(likeness, 1.0) * min(2 - abs(row - middle), 1.0)
                if likeness > 0:
                    habits[size, row] = max(habits[size, row], scores[index] * nearness)
        for row in range(
            max(int((top - area[1]) * per_y), 0), min(int((bottom - area[1]) * per_y) + 1, ROWS)
        ):
            first, last = int((left - area[0]) * per_x), int((right - area[0]) * per_x)
            for column in range(max(first, 0), min(last + 1, COLUMNS)):
                change[row, column] *= 1 - scores[index]


@kernel
def _grow(
    cells: Any,
    rates: Any,
    habits: Any,
    change: Any,
    step: float,
    habit_gain: float,
    change_gain: float,
    change_fading: float,
) -> None:
    for size, row, column in np.ndindex(rates.shape):
        cell, changed = cells[size, row, column], max(change[row, column] - 1, 0)
        usual = rates[size, row, column] * (1 + habit_gain * habits[size, row])
        excess = max(cell[WEIGHT] - usual, 0) * math.exp(-step) * (1 - cell[CLARITY])
        cell[WEIGHT] = usual + excess + step * rates[size, row, column] * change_gain * changed
        cell[CLARITY] *= math.exp(-step * (1 + change_fading * changed))

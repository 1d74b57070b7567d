"""Where objects may have appeared since the network last looked.

A grid covers the region, once for each of a few sizes. Each cell is a demand, whose clarity fades
with time. It weighs more at the frame's sides, where the picture changes for no known reason, and
in rows that objects of its size have been in: those of one kind and distance stand in one band.
Its weight also grows without limit while it is neglected, so that no place or size starves.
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
SIZE_REACH = 1.2  # an object makes sizes habitual up to e to this power away from its own
ENOUGH = 0.5  # the clarity of a look that ends a cell's neglect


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
        self._alarms = np.zeros_like(self._rates)  # the weight that change has added
        self._neglect = np.zeros_like(self._rates)  # seconds without a clear look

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
        gains = (
            tuning.habit_gain,
            tuning.change_gain,
            tuning.change_fading,
            tuning.neglect_seconds,
        )
        self._neglect += min(elapsed, 1 / tuning.neglect_rate)
        state = (self._cells, self._alarms, self._neglect)
        _grow(*state, self._rates, self._habits, change, step, tuple(map(float, gains)))
        return self._cells.reshape(-1, WEIGHT + 1)

    def served(self, demands: Demands) -> None:
        """Note how clearly this frame's views have shown the cells, which lead `demands`."""
        _serve(self._cells.reshape(-1, WEIGHT + 1), self._neglect.ravel(), demands)


@kernel
def _explain(boxes: Boxes, scores: Any, area: Any, sizes: Any, habits: Any, change: Any) -> None:
    """Known objects make their rows and sizes habitual, and account for the change under them."""
    per_x, per_y = COLUMNS / (area[2] - area[0]), ROWS / (area[3] - area[1])
    for index in range(len(boxes)):
        left, top, right, bottom = box = box_at(boxes, index)
        middle = ((top + bottom) / 2 - area[1]) * per_y - 0.5
        for size in range(len(sizes)):
            similarity = SIZE_REACH - abs(math.log(size_of(box) / sizes[size]))
            for row in range(ROWS):
                nearness = min(similarity, 1.0) * min(2 - abs(row - middle), 1.0)
                if similarity > 0:
                    habits[size, row] = max(habits[size, row], scores[index] * nearness)
        for row in range(
            max(int((top - area[1]) * per_y), 0), min(int((bottom - area[1]) * per_y) + 1, ROWS)
        ):
            first, last = int((left - area[0]) * per_x), int((right - area[0]) * per_x)
            for column in range(max(first, 0), min(last + 1, COLUMNS)):
                change[row, column] *= 1 - scores[index]


@kernel
def _serve(cells: Demands, neglect: Any, demands: Demands) -> None:
    for row in range(len(cells)):
        if demands[row, CLARITY] > cells[row, CLARITY]:
            cells[row, CLARITY] = demands[row, CLARITY]
            neglect[row] *= max(1 - cells[row, CLARITY] / ENOUGH, 0)


@kernel
def _grow(
    cells: Any,
    alarms: Any,
    neglect: Any,
    rates: Any,
    habits: Any,
    change: Any,
    step: float,
    gains: Any,
) -> None:
    habit_gain, change_gain, change_fading, neglect_seconds = gains
    for at in np.ndindex(rates.shape):
        cell, changed = cells[at], max(change[at[1:]] - 1, 0)
        alarms[at] *= math.exp(-step) * (1 - cell[CLARITY])
        alarms[at] += step * change_gain * changed
        usual = 1 + habit_gain * habits[at[:2]] + (neglect[at] / neglect_seconds) ** 2
        cell[WEIGHT] = rates[at] * (usual + alarms[at])
        cell[CLARITY] *= math.exp(-step * (1 + change_fading * changed))

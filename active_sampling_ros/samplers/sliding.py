"""The sliding window: a full scan, or the finest even one that the budget allows."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from active_sampling_ros.geometry.windows import Levels, Windows, WindowSpace, no_windows, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.base import PlannedSampler, Search

BATCH = 16384  # few enough that their features are still in cache when they are scored

Spacing = tuple[float, float, float]  # in lattice steps: columns, rows, levels


class SlidingSampler(PlannedSampler):
    """Scores a fixed grid, and learns nothing on the way."""

    default_share = 1.0

    def start(self, search: Search) -> None:
        super().start(search)
        self._batches = self._scan(search)

    def next_stage(self) -> Windows:
        return next(self._batches, no_windows())

    @staticmethod
    def _scan(search: Search) -> Iterator[Windows]:
        space = search.space
        if search.budget < space.size:
            yield even_grid(space, search.widths, search.budget)
            return
        # The smallest levels go first: they hold the nearest objects, and a deadline may strike.
        for stop in range(space.size, 0, -BATCH):
            yield space.lattice(stop - BATCH, stop)


def even_grid(space: WindowSpace, widths: Spacing, most: int) -> Windows:
    """The finest grid of at most `most` windows, as coarse each way in the pattern's widths."""
    x_width, y_width, level_width = widths
    stride = space.geometry.stride

    def spacing(coarseness: float) -> Spacing:
        steps = (x_width / stride, y_width / stride, level_width)
        columns, rows, levels = (max(coarseness * step, 1.0) for step in steps)
        return columns, rows, levels

    fine, coarse = 1e-4, 1e9
    while coarse > fine * 1.002:
        middle = math.sqrt(fine * coarse)
        if _grid(space.levels, spacing(middle), no_windows()) > most:
            fine = middle
        else:
            coarse = middle
    windows = np.empty((most, 3), np.int32)
    return windows[: _grid(space.levels, spacing(coarse), windows)]


@inlined
def _parts(length: int, spacing: float) -> int:
    return max(int(length / spacing + 0.5), 1)


@inlined
def _middle(part: int, parts: int, length: int) -> int:
    """The middle of one of the equal parts of range(length)."""
    return (2 * part + 1) * length // (2 * parts)


@kernel
def _grid(levels: Levels, spacing: Spacing, windows: Windows) -> int:
    """Count the grid's windows, and write them into `windows` unless that is empty."""
    count = 0
    layers = _parts(len(levels), spacing[2])
    for layer in range(layers - 1, -1, -1):
        number = _middle(layer, layers, len(levels))
        level = levels[number]
        columns, rows = _parts(level.columns, spacing[0]), _parts(level.rows, spacing[1])
        for row in range(rows if len(windows) else 0):
            y = level.top + _middle(row, rows, level.rows) * level.stride
            for column in range(columns):
                x = level.left + _middle(column, columns, level.columns) * level.stride
                put(windows, count + row * columns + column, number, x, y)
        count += rows * columns
    return count

"""Demands: boxes that are worth a look. A view is worth the demands that it holds whole.

    value(view) = Σ weight · max(clarity in that view - clarity so far, 0)
    cost(view)  = price · n · (1 + n / pace),  for n blocks in the frame, less what is spent

The best view has the most value over its cost. Each height of view goes to the band of rows that
holds the most, and each width to the best place in that band. Along one axis, a demand is held by a
run of positions, so a table of differences sums them for all positions at once.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes, box_at
from active_sampling_ros.geometry.views import (
    BLOCK,
    RUN_COST,
    SCALE,
    SEAM,
    BlockSpace,
    Extents,
    View,
    clarity,
    is_whole,
)
from active_sampling_ros.runtime.jit import inlined, kernel

# A row for each demand. Its first four are the box that a view must hold, in image pixels.
SIZE, CLARITY, WEIGHT = range(4, 7)
Demands = NDArray[np.float64]

SIDES = (3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 64)  # of views, in blocks
MOST_POSITIONS = 32  # that are tried along an axis
FINEST_STEP = 8  # pixels between them
_GAIN = 4  # the column after a box


class Price(NamedTuple):
    block: float
    pace: float
    spent: float  # blocks, in this frame
    least: float  # blocks in a view
    most: float


def demands_for(boxes: Boxes, weights: Any, margin: Any, clear: Any = 0.0) -> Demands:
    """Demands to see these objects, which have been seen this `clear` so far."""
    demands, sides = np.empty((len(boxes), WEIGHT + 1)), boxes[:, 2:] - boxes[:, :2]
    demands[:, :2], demands[:, 2:4] = boxes[:, :2] - margin * sides, boxes[:, 2:] + margin * sides
    demands[:, SIZE] = np.sqrt(sides[:, 0] * sides[:, 1])
    demands[:, CLARITY], demands[:, WEIGHT] = clear, weights
    return demands


def serve(demands: Demands, space: BlockSpace, view: View) -> None:
    """Note how clearly `view` shows each of `demands`."""
    _serve(demands, space.extents([view]), space.area)


class ViewFinder:
    """Finds the best of the views of one space."""

    def __init__(self, space: BlockSpace, least_level: int, level_step: float) -> None:
        self.space = space
        coarsest = space.whole(0).level if space.limits.fixed else min(least_level, space.finest)
        count = math.ceil(math.log(space.finest / coarsest, level_step)) + 1
        levels = np.geomspace(coarsest, space.finest, count)
        # A level whose longer side is whole blocks wastes none on padding.
        levels[1:-1] = (levels[1:-1] / BLOCK).round() * BLOCK
        self._levels = np.unique(levels.round().clip(coarsest, space.finest)).astype(int).tolist()
        self._bounds = np.array([space.bounds(level) for level in self._levels])
        self._scales = np.array([space.scale(level) for level in self._levels])
        self._shapes = np.array(
            [
                (n, *shape)
                for n, level in enumerate(self._levels)
                for shape in self._shapes_on(level)
            ]
        )

    def best(self, demands: Demands, price: Price) -> View | None:
        """The view with the most value over its cost, if any has more."""
        shape, x, y = _best(
            demands, self._scales, self._bounds, self._shapes, tuple(map(float, price))
        )
        if shape < 0:
            return None
        number, columns, rows = self._shapes[shape].tolist()
        return View(self._levels[number], x, y, columns, rows)

    def _shapes_on(self, level: int) -> list[tuple[int, int]]:
        if self.space.limits.fixed:
            return [self.space.limits.fixed]
        columns, rows = ({min(side, length) for side in SIDES} for length in self.space.span(level))
        shapes = {self.space.padded(x, y) for x in columns for y in rows}
        return sorted(shapes, key=lambda shape: shape[::-1])


@kernel
def _serve(demands: Demands, extents: Extents, area: Any) -> None:
    for row in range(len(demands)):
        left, top, right, bottom = box_at(demands, row)
        gap = (SEAM + 1) * extents[0, SCALE]  # so that the region's own edges are no seams
        inside = (max(left, area[0] + gap), max(top, area[1] + gap))
        if is_whole((*inside, min(right, area[2] - gap), min(bottom, area[3] - gap)), extents, 0):
            clear = clarity(demands[row, SIZE] / extents[0, SCALE])
            demands[row, CLARITY] = max(demands[row, CLARITY], clear)


@inlined
def _cost(price: Price, blocks: int) -> float:
    before, after = price.spent, price.spent + blocks + RUN_COST
    return price.block * (after * (1 + after / price.pace) - before * (1 + before / price.pace))


@inlined
def _on_level(demands: Demands, scale: float, bounds: Any, wanted: Any) -> tuple[int, float]:
    """Fill `wanted` with the boxes that gain from a level, from its corner, and their gains."""
    count, total = 0, 0.0
    for row in range(len(demands)):
        gain = demands[row, WEIGHT] * (clarity(demands[row, SIZE] / scale) - demands[row, CLARITY])
        if gain > 1e-6:
            for edge in range(4):
                start, stop = bounds[edge % 2], bounds[edge % 2 + 2]
                position = demands[row, edge] / scale + (SEAM + 1) * (-1 if edge < 2 else 1)
                wanted[count, edge] = min(max(position, start), stop) - start
            wanted[count, _GAIN] = gain
            count, total = count + 1, total + gain
    return count, total


@inlined
def _best_offset(wanted: Any, count: int, axis: int, side: int, room: int, table: Any) -> Any:
    """Along one axis, the most gain that a view of this side can hold, and where in the `room`."""
    slack = max(room - side, 0)
    positions = min((slack + FINEST_STEP - 1) // FINEST_STEP + 1, MOST_POSITIONS)
    per_pixel = (positions - 1) / max(slack, 1)
    for position in range(positions + 1):
        table[position] = 0
    for row in range(count):
        first = int(max((wanted[row, axis + 2] - side) * per_pixel + 0.999, 0.0))
        stop = min(int(wanted[row, axis] * per_pixel + 0.001) + 1, positions)
        if first < stop:
            table[first] += wanted[row, _GAIN]
            table[stop] -= wanted[row, _GAIN]
    best, value, first, last = 0.0, 0.0, 0, 0
    for position in range(positions):
        value += table[position]
        if value > best + 1e-9:
            best, first, last = value, position, position
        elif value > best - 1e-9 and last == position - 1:
            last = position
    # In the middle of its best run, a view leaves its objects the most context.
    return best, (first + last) // 2 * slack // max(positions - 1, 1)


@inlined
def _in_band(wanted: Any, count: int, top: int, bottom: int, band: Any) -> int:
    kept = 0
    for row in range(count):
        if top - 1 <= wanted[row, 1] and wanted[row, 3] <= bottom + 1:
            for column in (0, 2, _GAIN):
                band[kept, column] = wanted[row, column]
            kept += 1
    return kept


@kernel
def _best(demands: Demands, scales: Any, bounds: Any, shapes: Any, numbers: Any) -> Any:
    """The best shape's row, or -1, and its position. `shapes` are level, columns and rows."""
    price, table = Price(*numbers), np.empty(MOST_POSITIONS + 1)
    wanted, band = np.empty((len(demands), _GAIN + 1)), np.empty((len(demands), _GAIN + 1))
    best, most, level, height = (-1, 0, 0), 0.0, -1, 0
    count, on_level, in_band, band_value, y = 0, 0.0, 0, 0.0, 0
    for shape in range(len(shapes)):
        number, columns, rows = shapes[shape, 0], shapes[shape, 1], shapes[shape, 2]
        left, top, right, bottom = bounds[number]
        if number != level:
            level, height = number, 0
            count, on_level = _on_level(demands, scales[level], bounds[level], wanted)
        cost = _cost(price, columns * rows)
        if not price.least <= columns * rows <= price.most or on_level - cost <= most:
            continue
        if rows * BLOCK != height:
            height = rows * BLOCK
            band_value, y = _best_offset(wanted, count, 1, height, bottom - top, table)
            in_band = _in_band(wanted, count, y, y + height, band)
        if band_value - cost > most:
            value, x = _best_offset(band, in_band, 0, columns * BLOCK, right - left, table)
            if value - cost > most:
                best, most = (shape, left + x, top + y), value - cost
    return best

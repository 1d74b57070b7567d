"""Tiles laid out side by side, so that one call filters them all, and samples drawn from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.features import REACH, FeatureTable, integrate
from active_sampling_ros.detectors.hos.filters import Filter, Filtered
from active_sampling_ros.detectors.hos.hypotheses import Rings
from active_sampling_ros.detectors.hos.objectness import (
    NO_PEAK,
    WIDE,
    Floats,
    Planes,
    Scratch,
    make_scratch,
    predict,
)
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import load, maximum, store
from active_sampling_ros.runtime.threads import Workers

Places = NDArray[np.int64]  # x, y

_NO_PEAKS = np.full(WIDE, NO_PEAK, np.float32)


class Locations(NamedTuple):
    """Squares of locations in some planes. A `step` of WIDE interleaves that many squares."""

    planes: Planes
    corners: Places
    side: int
    step: int

    def confidences(self, table: FeatureTable, rings: Rings, workers: Workers) -> Floats:
        """(features, rings, locations): the best prediction in each ring around each location."""
        count = len(self.corners) * self.side**2 * self.step
        out = np.empty((len(table.features), len(rings.ends), count), np.float32)
        workers.share(_confidences, self, table, rings, out)
        return out

    def sample(self, chosen: NDArray[np.intp], rings: Rings, workers: Workers) -> Locations:
        """A copy of the surroundings of some locations, whose number is a multiple of WIDE."""
        square, inside = np.divmod(chosen, self.side**2)
        reach = REACH + rings.reach + 1
        starts = self.corners[square] + np.column_stack(np.divmod(inside, self.side)[::-1]) - reach
        side, groups = 2 * reach + 2, len(chosen) // WIDE
        planes = np.empty((len(self.planes), groups * side, side * WIDE), np.uint16)
        workers.share(_interleave, self.planes, starts, planes)
        corners = np.column_stack([np.zeros(groups, np.int64), np.arange(groups) * side]) + reach
        return Locations(planes, corners, 1, WIDE)


class Atlas:
    """Square tiles on one canvas, with a plane for each of `slots` filters."""

    def __init__(self, tiles: Sequence[Image], margin: int, slots: int) -> None:
        side, across = len(tiles[0]), math.ceil(math.sqrt(len(tiles)))
        corners = np.column_stack(np.divmod(np.arange(len(tiles)), across)[::-1]) * side
        self.canvas = np.zeros((corners[-1, 1] + side, across * side, 3), np.uint8)
        for (x, y), tile in zip(corners, tiles, strict=True):
            self.canvas[y : y + side, x : x + side] = np.atleast_3d(tile)
        rows, columns = self.canvas.shape[:2]
        planes = np.zeros((slots, rows + 1, columns + 1 + WIDE), np.uint16)
        self.locations = Locations(planes, corners + margin, side - 2 * margin, 1)

    def fill(self, slot: int, node: Filter) -> None:
        integrate(Filtered(self.canvas)[node], self.locations.planes[slot])


@inlined
def _best_in_ring(scratch: Scratch, rings: Rings, ring: int, at: int) -> Any:
    """The highest confidence among the predictions in one ring around each location."""
    best = load(_NO_PEAKS, 0, WIDE)
    first = rings.ends[ring - 1] if ring else 0
    for index in range(np.uint64(first), np.uint64(rings.ends[ring])):
        offset = rings.offsets[index, 0] * scratch.step + rings.offsets[index, 1] * scratch.pitch
        best = maximum(best, load(scratch.peaks, at + offset, WIDE))
    return best


@kernel
def _confidences(
    locations: Locations, table: FeatureTable, rings: Rings, out: Floats, part: int, parts: int
) -> None:
    planes, corners, side, step = locations
    edge, length = rings.reach + 1, side * step
    scratch = make_scratch(planes, table, side + 2 * edge, side + 2 * edge, step)
    for square in range(len(corners) * part // parts, len(corners) * (part + 1) // parts):
        x, y = corners[square, 0] - edge, corners[square, 1] - edge
        for number in range(len(out)):
            predict(planes, table, number, x, y, side + 2 * edge, scratch)
            for ring in range(out.shape[1]):
                for row in range(side):
                    source = (row + edge) * scratch.pitch + edge * step
                    target = (square * side + row) * length
                    for column in range(0, length, WIDE):
                        best = _best_in_ring(scratch, rings, ring, source + column)
                        if column + WIDE <= length:
                            start = (number * out.shape[1] + ring) * out.shape[2]
                            store(out, start + target + column, best)
                        else:
                            for lane in range(length - column):
                                out[number, ring, target + column + lane] = best[lane]


@kernel
def _interleave(planes: Planes, starts: Places, out: Planes, part: int, parts: int) -> None:
    side = out.shape[2] // WIDE
    for plane in range(part, len(planes), parts):
        for index in range(len(starts)):
            group, lane = divmod(index, WIDE)
            for row in range(side):
                source = planes[plane, starts[index, 1] + row, starts[index, 0] :]
                target = out[plane, group * side + row, lane:]
                for column in range(side):
                    target[column * WIDE] = source[column]

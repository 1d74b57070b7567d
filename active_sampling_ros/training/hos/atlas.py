"""Tiles laid out side by side, so that one call filters them all, and samples drawn from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.features import REACH, FeatureTable
from active_sampling_ros.detectors.hos.filters import Filter
from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable, Rings
from active_sampling_ros.detectors.hos.planes import WIDE, Planes, planes_of
from active_sampling_ros.detectors.hos.predictions import (
    NO_PEAK,
    Floats,
    Scratch,
    corners_in,
    make_scratch,
    move_to,
    predict,
)
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import element, load, maximum, store
from active_sampling_ros.runtime.threads import Workers

Places = NDArray[np.int64]  # x, y

_NO_PEAKS = np.full(WIDE, NO_PEAK, np.float32)


class Locations(NamedTuple):
    """Single locations in some planes. With a `step` of WIDE, each place interleaves that many."""

    planes: Planes
    places: Places
    step: int = 1

    def confidences(self, table: FeatureTable, rings: Rings, workers: Workers) -> Floats:
        """(features, rings, locations): the best prediction in each ring around each location."""
        count = len(self.places) * self.step
        out = np.empty((len(table.features), len(rings.ends), count), np.float32)
        workers.share(_confidences, self, table, rings, out)
        return out

    def master(self, table: HypothesisTable) -> Floats:
        """H at each location."""
        confidences = self.confidences(table.features, table.rings, Workers())
        theta, alpha, shift = table.steps.T[:, :, None]
        found = ((confidences >= theta[:, None]) * table.rings.heights[:, None]).max(1)
        return np.where(found > 0, alpha * found, -shift).sum(0)

    def take(self, chosen: NDArray[np.intp]) -> Locations:
        return self._replace(places=self.places[chosen])

    def axes(self) -> NDArray[np.uint16]:
        return self.planes[-1, self.places[:, 1], self.places[:, 0]]


def gathered(parts: Sequence[Locations], rings: Rings, step: int = 1) -> Locations:
    """A copy of the surroundings of these locations alone, `step` of them to a place."""
    reach = REACH + rings.reach + 1
    side, count = 2 * reach + 2, sum(len(each.places) for each in parts) // step
    # The spare row is for the vector that runs past the last one's end.
    planes = np.zeros((len(parts[0].planes), count * side + 1, side * step), np.uint16)
    first = 0
    for part in parts:
        _gather(part.planes, part.places - reach, planes, first, step)
        first += len(part.places)
    places = np.column_stack([np.zeros(count, np.int64), np.arange(count) * side]) + reach
    return Locations(planes, places, step)


def atlas(tiles: Sequence[Image], filters: Sequence[Filter], steered: bool) -> Locations:
    """The planes of square tiles on one canvas, and each tile's top left corner there."""
    side, across = len(tiles[0]), math.ceil(math.sqrt(len(tiles)))
    corners = np.column_stack(np.divmod(np.arange(len(tiles)), across)[::-1]) * side
    canvas = np.zeros((corners[-1, 1] + side, across * side, 3), np.uint8)
    for (x, y), tile in zip(corners, tiles, strict=True):
        colour = tile if tile.ndim == 3 else cv2.cvtColor(tile, cv2.COLOR_GRAY2BGR)
        canvas[y : y + side, x : x + side] = colour
    return Locations(planes_of(canvas, filters, steered), corners)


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
    planes, places, step = locations
    edge = rings.reach + 1
    corners = corners_in(planes, table, step)
    scratch = make_scratch(corners, planes.shape[2], 2 * edge + 1, 2 * edge + 1, step)
    middle = edge * (scratch.pitch + step)
    for place in range(len(places) * part // parts, len(places) * (part + 1) // parts):
        origin = move_to(planes, table, places[place, 0] - edge, places[place, 1] - edge, scratch)
        for number in range(len(out)):
            predict(planes, table, number, origin, 2 * edge + 1, scratch)
            for ring in range(out.shape[1]):
                best = _best_in_ring(scratch, rings, ring, middle)
                if step == WIDE:
                    store(out, (number * out.shape[1] + ring) * out.shape[2] + place * WIDE, best)
                else:
                    out[number, ring, place] = best[0]


@kernel
def _gather(planes: Planes, corners: Places, out: Planes, first: int, step: int) -> None:
    side = out.shape[2] // step
    for plane in range(len(planes)):
        for index in range(len(corners)):
            place, lane = divmod(first + index, step)
            for row in range(side):
                source = (plane * planes.shape[1] + corners[index, 1] + row) * planes.shape[2]
                source += corners[index, 0]
                target = (plane * out.shape[1] + place * side + row) * out.shape[2] + lane
                if step == 1:  # two or three vectors, of which the last overlaps
                    for column in (0, (side - WIDE) // 2, side - WIDE):
                        store(out, target + column, load(planes, source + column, WIDE))
                else:
                    for column in range(side):
                        store(out, target + column * step, element(planes, source + column))

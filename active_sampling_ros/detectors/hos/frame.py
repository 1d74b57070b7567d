"""One frame under Hit-or-Shift: a dense prior, and the full sum only where it is asked for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.contract import Frame
from active_sampling_ros.detectors.hos.features import integrate
from active_sampling_ros.detectors.hos.filters import Filter, Filtered
from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable, Rings
from active_sampling_ros.detectors.hos.objectness import (
    WIDE,
    Floats,
    Patches,
    Planes,
    halo,
    margin,
    respond,
)
from active_sampling_ros.detectors.hos.prior import high_ground, local_maxima, prior_map
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.threads import Workers

PATCH_ROWS = 4  # with the usual halo, whole threes of vectors
BLOCK_COLUMNS, BLOCK_ROWS = 312, 74  # at most; a block's working arrays stay in the cache
# A peak of the prior can lie beside its object, or be too low in an unfamiliar scene. So where
# there are few, its next best places make up the number, for about a tenth of a full scan's work.
LOCATIONS_PER_PROPOSAL, FEWEST_PROPOSALS = 1800, 32
LOCATION_COST = 32.0  # roughly: all the hypotheses at one location, in responses looked up


class Stages(NamedTuple):
    """A model, ready to run."""

    filters: tuple[Filter, ...]
    master: HypothesisTable
    prior: HypothesisTable
    prior_threshold: float


class HosFrame(Frame):
    """Hands each window to its level."""

    def __init__(self, stages: Stages, image: Image, space: WindowSpace, workers: Workers) -> None:
        self._levels = [Level(stages, image, level, workers) for level in space.levels]
        self._space = space

    def score(self, windows: Windows) -> Responses:
        responses = np.empty(len(windows), np.float32)
        for level, chosen, own in self._by_level(windows):
            responses[chosen] = level.score(own)
        return responses

    def cost(self, windows: Windows) -> Floats:
        costs = np.ones(len(windows), np.float32)
        for level, chosen, own in self._by_level(windows):
            costs[chosen] += level.cost_alone(own)
        return costs

    def running_cost(self, windows: Windows) -> Floats:
        costs = np.ones(len(windows), np.float32)
        for level, chosen, own in self._by_level(windows):
            costs[chosen] += level.cost_in_turn(own)
        return costs.cumsum()

    def prior(self) -> Windows:
        proposals = [level.proposals() for level in self._levels]
        windows = [
            np.insert(places, 0, number, axis=1) for number, (places, _) in enumerate(proposals)
        ]
        order = np.argsort(-np.concatenate([heights for _, heights in proposals]), kind="stable")
        return np.concatenate(windows)[order].astype(np.int32)

    def _by_level(self, windows: Windows) -> Iterator[tuple[Level, Any, Windows]]:
        windows = self._space.checked(windows)
        if len(self._levels) == 1:
            yield self._levels[0], slice(None), windows
            return
        for number in np.flatnonzero(np.bincount(windows[:, 0])):
            chosen = windows[:, 0] == number
            yield self._levels[number], chosen, windows[chosen]


class Tiling(NamedTuple):
    """How a level is cut up. Windows get a patch each until a whole block would be cheaper."""

    margin: int
    halo: int
    patch_columns: int
    blocks: Patches  # row by row
    across: int

    @classmethod
    def of(cls, level: Any, rings: Rings) -> Tiling:
        def cut(start: int, length: int, most: int) -> list[tuple[int, int]]:
            size = math.ceil(length / math.ceil(length / most))
            return [(start + at, min(size, length - at)) for at in range(0, length, size)]

        across = cut(level["left"] + margin(rings), level["columns"], BLOCK_COLUMNS)
        down = cut(level["top"] + margin(rings), level["rows"], BLOCK_ROWS)
        blocks = [(x, y, width, height) for y, height in down for x, width in across]
        columns = 3 + -(3 + 2 * halo(rings)) % WIDE  # at least 3, and it fills its vectors
        return cls(margin(rings), halo(rings), columns, np.array(blocks, np.int32), len(across))


class Level:
    """One size of the frame. Its arrays have a reflected margin, and share their coordinates."""

    def __init__(self, stages: Stages, image: Image, level: Any, workers: Workers) -> None:
        self._stages, self._image, self._workers = stages, image, workers
        self._size = int(level["width"]), int(level["height"])
        self._tiling = Tiling.of(level, stages.master.rings)
        shape = [side + 2 * self._tiling.margin for side in reversed(self._size)]
        self._responses = np.empty(shape, np.float32)
        self._known = np.zeros(shape, np.bool_)
        self._spent = np.zeros(len(self._tiling.blocks), np.int64)

    def score(self, windows: Windows) -> Responses:
        patches, _ = _plan(windows, self._tiling, self._known, self._spent)
        if len(patches):
            table = self._stages.master
            self._workers.share(respond, self._planes, table, patches, self._responses)
        return _looked_up(self._responses, windows, self._tiling.margin)

    def cost_alone(self, windows: Windows) -> Any:
        tiling = self._tiling
        known = self._known[windows[:, 2] + tiling.margin, windows[:, 1] + tiling.margin]
        return ~known * LOCATION_COST * _work(tiling.patch_columns, PATCH_ROWS, tiling.halo)

    def cost_in_turn(self, windows: Windows) -> Any:
        _, work = _plan(windows, self._tiling, self._known.copy(), self._spent.copy())
        return work * LOCATION_COST

    def proposals(self) -> tuple[NDArray[np.intp], Floats]:
        """The x, y and heights of the places where the first hypotheses' sum is highest."""
        blocks, stages = self._tiling.blocks, self._stages
        left, top = blocks[0, :2]
        whole = np.array([[left, top, *(blocks[-1, :2] + blocks[-1, 2:] - (left, top))]], np.int32)
        prior = prior_map(self._planes, stages.prior, whole, self._workers)
        peaks = local_maxima(prior, stages.prior_threshold)
        wanted = max(math.prod(whole[0, 2:].tolist()) // LOCATIONS_PER_PROPOSAL, FEWEST_PROPOSALS)
        x, y = np.vstack([peaks, high_ground(prior, wanted - len(peaks))]).T
        places = np.column_stack([np.maximum(2 * x, left), np.maximum(2 * y, top)])
        return places - self._tiling.margin, prior[y, x]

    @cached_property
    def _planes(self) -> Planes:
        sides = (self._tiling.margin,) * 4
        level = cv2.copyMakeBorder(resized(self._image, self._size), *sides, cv2.BORDER_REFLECT)
        filtered, (rows, columns) = Filtered(level), level.shape[:2]
        planes = np.empty((len(self._stages.filters), rows + 1, columns + 1 + WIDE), np.uint16)
        for plane, node in zip(planes, self._stages.filters, strict=True):
            integrate(filtered[node], plane)
        return planes


def resized(image: Image, size: tuple[int, int]) -> Image:
    """`image` at this width and height. Halving first avoids aliasing, faster than INTER_AREA."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = halved(image)
    return np.asarray(cv2.resize(image, size))


def halved(image: Image) -> Image:
    return np.asarray(cv2.resize(image, ((image.shape[1] + 1) // 2, (image.shape[0] + 1) // 2)))


@kernel
def _work(width: Any, height: Any, edge: int) -> int:
    """At how many locations a patch needs its features."""
    return -(-(width + 2 * edge) // WIDE) * WIDE * (height + 2 * edge)


@inlined
def _around(middle: int, length: int, start: int, room: int) -> tuple[int, int]:
    """The start and length of a run about `middle` that stays within `room` from `start`."""
    length = min(length, room)
    return min(max(middle - length // 2, start), start + room - length), length


@kernel
def _plan(
    windows: Windows, tiling: Tiling, known: NDArray[np.bool_], spent: NDArray[np.int64]
) -> tuple[Patches, Floats]:
    """The patches that `windows` still need, and the work that each window adds.

    It marks those patches as `known`, and adds their work to what each block has `spent`.
    """
    patches, count = np.empty((len(windows), 4), np.int32), 0
    homes, work = np.empty(len(windows), np.int64), np.zeros(len(windows), np.float32)
    last_whole = np.full(len(spent), -1)
    for index in range(len(windows)):
        x, y = windows[index, 1] + tiling.margin, windows[index, 2] + tiling.margin
        if known[y, x]:
            continue
        first = tiling.blocks[0]
        home = (y - first[1]) // first[3] * tiling.across + (x - first[0]) // first[2]
        left, top, width, height = tiling.blocks[home]
        spent[home] += _work(tiling.patch_columns, PATCH_ROWS, tiling.halo)
        if spent[home] > _work(np.int64(width), np.int64(height), tiling.halo):
            last_whole[home] = count
        else:
            left, width = _around(x, tiling.patch_columns, left, width)
            top, height = _around(y, PATCH_ROWS, top, height)
        known[top : top + height, left : left + width] = True
        patches[count, 0], patches[count, 1] = left, top
        patches[count, 2], patches[count, 3] = width, height
        homes[count], work[index] = home, _work(np.int64(width), np.int64(height), tiling.halo)
        count += 1
    kept = 0
    for index in range(count):
        if index >= last_whole[homes[index]]:  # a whole block replaces the patches in it
            for side in range(4):
                patches[kept, side] = patches[index, side]
            kept += 1
    return patches[:kept], work


@kernel
def _looked_up(responses: Floats, windows: Windows, border: int) -> Responses:
    found = np.empty(len(windows), np.float32)
    for index in range(len(windows)):
        found[index] = responses[windows[index, 2] + border, windows[index, 1] + border]
    return found

"""One size of a frame: a dense prior, and the full sum only in the patches that are asked for."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.filters import Filter
from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable, Rings
from active_sampling_ros.detectors.hos.objectness import Patches, halo, margin, respond
from active_sampling_ros.detectors.hos.planes import (
    WIDE,
    Planes,
    phases_of,
    planes_of,
    shape_of_phases,
    shape_of_planes,
)
from active_sampling_ros.detectors.hos.predictions import Corners, Floats, corners_in
from active_sampling_ros.detectors.hos.prior import high_ground, local_maxima, prior_map
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.windows import Windows
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.threads import Workers

PATCH_COLUMNS, PATCH_ROWS = 6, 4  # with the least halo, two threes of narrow vectors
BLOCK_COLUMNS, BLOCK_ROWS = 312, 74  # at most; a block's working arrays stay in the cache
# A peak of the prior can lie beside its object, or be too low in an unfamiliar scene. So where
# there are few, its next best places make up the number, for about a tenth of a full scan's work.
LOCATIONS_PER_PROPOSAL, FEWEST_PROPOSALS = 1800, 32
LOCATION_COST = 32.0  # roughly: all the hypotheses at one location, in responses looked up


class Stages(NamedTuple):
    """A model, ready to run."""

    filters: tuple[Filter, ...]
    steered: bool
    master: HypothesisTable
    prior: HypothesisTable
    prior_threshold: float
    screen: HypothesisTable | None
    screen_threshold: float
    scale_agreement: float


class Memory(NamedTuple):
    """A level's flat arrays, or their sizes. All have the same reflected margin."""

    responses: Any
    known: Any  # which responses have been worked out
    planes: Any
    phases: Any

    @classmethod
    def needed(cls, stages: Stages, level: Any) -> Memory:
        rows, columns = shape_of(level, stages)
        planes = shape_of_planes(len(stages.filters), rows, columns)
        phases = shape_of_phases(*planes)
        return cls(rows * columns, rows * columns, math.prod(planes), math.prod(phases))


def shape_of(level: Any, stages: Stages) -> tuple[int, int]:
    """Its rows and columns, with the margin."""
    border = 2 * margin(stages.master.rings)
    return int(level["height"]) + border, int(level["width"]) + border


class Tiling(NamedTuple):
    """How a level is cut up. Windows get a patch each until a whole block would be cheaper."""

    margin: int
    halo: int
    patch_columns: int
    whole: Patches  # all the locations, as one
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
        columns = min(PATCH_COLUMNS, 3 + -(3 + 2 * halo(rings)) % WIDE)
        whole = [(*blocks[0][:2], level["columns"], level["rows"])]
        patches = np.array(whole, np.int32), np.array(blocks, np.int32)
        return cls(margin(rings), halo(rings), columns, *patches, len(across))


class Level:
    """Nothing is computed until it is needed."""

    def __init__(
        self, stages: Stages, image: Image, level: Any, memory: Memory, workers: Workers
    ) -> None:
        self._stages, self._image, self._memory, self._workers = stages, image, memory, workers
        self._size = int(level["width"]), int(level["height"])
        self._tiling = Tiling.of(level, stages.master.rings)
        self._responses, self._known = (x.reshape(shape_of(level, stages)) for x in memory[:2])
        self._spent = np.zeros(len(self._tiling.blocks), np.int64)

    def work_out(self, windows: Windows) -> None:
        """Make these windows' responses known."""
        patches, _ = _plan(windows, self._tiling, self._known, self._spent)
        table, out = self._stages.master, self._responses
        self._workers.share(respond, self._planes, table, self._corners, patches, out)

    def cost_of_a_patch(self) -> float:
        return LOCATION_COST * _work(self._tiling.patch_columns, PATCH_ROWS, self._tiling.halo)

    def cost_in_turn(self, windows: Windows) -> Any:
        _, work = _plan(windows, self._tiling, self._known.copy(), self._spent.copy())
        return work * LOCATION_COST

    def proposals(self) -> tuple[NDArray[np.intp], Floats]:
        """The x, y and heights of the places where the prior is highest."""
        whole, stages = self._tiling.whole, self._stages
        left, top, width, height = whole[0].tolist()
        prior = prior_map(self._phases, stages.prior, whole, self._workers)
        # A screen can afford the lesser peaks, which are often objects beside a clearer one.
        peaks = local_maxima(prior, stages.prior_threshold, 5 if stages.screen is None else 3)
        wanted = max(width * height // LOCATIONS_PER_PROPOSAL, FEWEST_PROPOSALS)
        x, y = np.vstack([peaks, high_ground(prior, wanted - len(peaks))]).T
        places = np.column_stack([np.maximum(2 * x, left), np.maximum(2 * y, top)])
        return places - self._tiling.margin, prior[y, x]

    def added_by(self, table: HypothesisTable, windows: Windows) -> Floats:
        """What these further hypotheses add to the prior at each window."""
        places = windows[:, 1:] + self._tiling.margin
        in_rows = places[np.argsort(places[:, 1])]  # neighbours share what is in the cache
        patches = np.hstack([in_rows, np.ones_like(places)])
        sums = prior_map(self._phases, table, patches, self._workers)
        return sums[places[:, 1] // 2, places[:, 0] // 2]

    @cached_property
    def _planes(self) -> Planes:
        sides = (self._tiling.margin,) * 4
        level: Any = cv2.copyMakeBorder(
            resized(self._image, self._size), *sides, cv2.BORDER_REFLECT
        )
        return planes_of(level, self._stages.filters, self._stages.steered, self._memory.planes)

    @cached_property
    def _corners(self) -> Corners:
        return corners_in(self._planes, self._stages.master.features, 1)

    @cached_property
    def _phases(self) -> Planes:
        return phases_of(self._planes, self._memory.phases)


def resized(image: Any, size: tuple[int, int]) -> Image:
    """`image` at this width and height. Halving first avoids aliasing, faster than INTER_AREA."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, ((image.shape[1] + 1) // 2, (image.shape[0] + 1) // 2))
    return np.asarray(cv2.resize(image, size))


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

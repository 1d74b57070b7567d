"""What is being refined: the seeds, and the windows around them that are worth their cost.

A *seed* is an observation that is high enough to lie near a peak, and has no better neighbour.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from active_sampling_ros.geometry.boxes import Box, intersection
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Windows, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.active.observations import (
    RESPONSE,
    Floats,
    Indices,
    Observations,
    Table,
    X,
    Y,
)
from active_sampling_ros.samplers.active.posterior import GaussianProcess, shortlist
from active_sampling_ros.samplers.active.tuning import Tuning
from active_sampling_ros.samplers.base import Search

SHARED_SEEDS = 64  # enough to be worth waking another thread


class _Occupancy(NamedTuple):
    """A coarse map of the frame, with the best clear object that touches each square."""

    owners: Indices  # an observation, or -1
    side: float  # of a square, in image pixels
    box_size: tuple[float, float]  # of an object, in its level's pixels
    part_share: float  # a box that shares more of its area with an owner's is a part of that


class _Acquisition(NamedTuple):
    """How windows are valued in one round. The last three are those of `Tuning`."""

    threshold: float
    cold_cost: float
    settled_above: float  # a response
    settled_value: float  # the share of its value that a window keeps beside such a response
    overhead: float
    cheap: float
    runner_up: float


class Refinement:
    """One frame's rounds. `cold_cost` is that of a window with none of its features ready."""

    def __init__(
        self,
        search: Search,
        seen: Observations,
        budget_ratio: float,
        tuning: Tuning,
        cold_cost: float,
    ) -> None:
        self._search, self._seen, self._tuning = search, seen, tuning
        self._seeds, self._examined = np.empty(0, np.int32), 0
        self._process: GaussianProcess | None = None
        self._cold_cost = cold_cost
        self._occupancy = tuple(_empty_occupancy(search))
        # A larger budget can afford weaker seeds, and a smaller one must take less time.
        exponent = tuning.threshold_exponent if budget_ratio < 1 else 1
        self._threshold = min(
            tuning.acquisition_threshold / budget_ratio**exponent, tuning.threshold_ceiling
        )
        if search.carryover:
            self._threshold = min(self._threshold / tuning.video_value, tuning.threshold_ceiling)
        # Pixel by pixel, a climb takes more steps, and so more rounds.
        self._growth = (
            tuning.threshold_growth if search.space.geometry.stride > 1 else tuning.pixel_growth
        )
        self._floor = tuning.seed_floor * min(budget_ratio, 1) ** tuning.seed_floor_exponent

    def propose(self, limit: int) -> Windows:
        """The next round: the most valuable windows around the seeds, best first."""
        tuning = self._tuning
        self._process = self._process or self._prior_process()
        self._update_seeds(self._process)
        best = self._acquire(self._process)
        windows, taken = self._seen.admit(best, math.ceil(limit * tuning.round_share))
        if taken == len(best):
            self._threshold = min(self._threshold * self._growth, tuning.threshold_ceiling)
        return windows

    def _prior_process(self) -> GaussianProcess:
        search = self._search
        pattern = search.pattern or ResponsePattern.guessed(
            search.space.geometry, search.tau, self._seen.responses
        )
        process = GaussianProcess.of(pattern, search.tau, self._tuning)
        if search.carryover is None:
            return process
        steps = min(process.level_steps, self._tuning.video_level_steps)
        wider = float(self._tuning.video_neighbourhood)
        return process._replace(neighbourhood=wider, level_steps=steps)

    def _clear(self, process: GaussianProcess) -> float:
        """The response of an object that is beyond doubt."""
        return max(process.goal + self._tuning.clear_margin * process.deviation, self._search.sure)

    def _update_seeds(self, process: GaussianProcess) -> None:
        margin = self._tuning.clear_margin * process.deviation
        floor = process.background + self._floor * (process.goal - process.background)
        heights = (min(floor, process.tau), self._clear(process), margin)
        news, self._examined = (self._examined, self._seen.count), self._seen.count
        self._seeds = _refresh(self._seen.fields, self._occupancy, self._seeds, news, *heights)

    def _acquire(self, process: GaussianProcess) -> Windows:
        search, tuning = self._search, self._tuning
        parts = search.workers.share(
            shortlist,
            *(self._seen.fields, tuple(process), self._seeds, self._threshold * tuning.overhead),
            search.carryover is None or bool(tuning.video_half_strides),
            worthwhile=len(self._seeds) > SHARED_SEEDS,
        )
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        offered, probabilities, owners = joined
        costs = search.cost(offered) if len(offered) else probabilities
        rules = _Acquisition(
            threshold=self._threshold,
            cold_cost=self._cold_cost,
            settled_above=self._clear(process),
            settled_value=tuning.settled_value if search.carryover else 1,
            overhead=tuning.overhead,
            cheap=tuning.cheap,
            runner_up=tuning.runner_up,
        )
        self._seeds, windows = _choose(
            self._seen.points, offered, probabilities, owners, costs, tuple(map(float, rules))
        )
        return windows


def _empty_occupancy(search: Search) -> _Occupancy:
    space = search.space
    xmin, ymin, xmax, ymax = space.geometry.box
    box_size = (xmax - xmin, ymax - ymin)
    side = max(min(box_size) / 2, space.geometry.stride) * float(space.levels[0]["y_scale"])
    owners = np.full((int(space.height / side) + 1, int(space.width / side) + 1), -1, np.int32)
    # A third of the way from what suppression would remove to lying wholly inside.
    return _Occupancy(owners, side, box_size, search.overlap + (1 - search.overlap) / 3)


@inlined
def _box(table: Table, box_size: tuple[float, float], index: int) -> Box:
    level = table.levels[table.windows[index, 0]]
    x, y = table.points[index, X], table.points[index, Y]
    half_width, half_height = box_size[0] * level.x_scale / 2, box_size[1] * level.y_scale / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


@inlined
def _square(position: float, side: float, count: int) -> int:
    return int(min(max(position / side, 0.0), count - 1.0))


@inlined
def _occupy(table: Table, occupancy: _Occupancy, index: int) -> None:
    """Let an observation own the squares that its box touches, unless a better one does."""
    owners, side, box_size, _ = occupancy
    left, top, right, bottom = _box(table, box_size, index)
    rows, columns = owners.shape
    for row in range(_square(top, side, rows), _square(bottom, side, rows) + 1):
        for column in range(_square(left, side, columns), _square(right, side, columns) + 1):
            owner = owners[row, column]
            if owner < 0 or table.points[owner, RESPONSE] < table.points[index, RESPONSE]:
                owners[row, column] = index


@inlined
def _is_part(table: Table, occupancy: _Occupancy, index: int, margin: float) -> bool:
    """Whether an observation is a part, such as the legs, of a clearly better object."""
    owners, side, box_size, share = occupancy
    row = _square(table.points[index, Y], side, owners.shape[0])
    owner = owners[row, _square(table.points[index, X], side, owners.shape[1])]
    if owner < 0 or table.points[owner, RESPONSE] < table.points[index, RESPONSE] + margin:
        return False
    part, whole = _box(table, box_size, index), _box(table, box_size, owner)
    left, top, right, bottom = part
    return intersection(part, whole) > share * (right - left) * (bottom - top)


@kernel
def _refresh(
    fields: Any, squares: Any, seeds: Indices, news: Any, floor: float, clear: float, margin: float
) -> Indices:
    """`seeds` and the range of `news` above `floor`, less those whose box would be suppressed."""
    table, occupancy, (start, stop) = Table(*fields), _Occupancy(*squares), news
    for index in range(start, stop):
        if table.points[index, RESPONSE] > clear:
            _occupy(table, occupancy, index)
    kept, count = np.empty(len(seeds) + stop - start, np.int32), 0
    for rank in range(len(kept)):
        index = seeds[rank] if rank < len(seeds) else start + rank - len(seeds)
        if table.points[index, RESPONSE] > floor and not _is_part(table, occupancy, index, margin):
            kept[count] = index
            count += 1
    return kept[:count]


@kernel
def _choose(
    points: Floats,
    windows: Windows,
    probabilities: Floats,
    owners: Indices,
    costs: Floats,
    numbers: Any,
) -> tuple[Indices, Windows]:
    """For each seed, its most valuable window, and any cheap ones that come close to it.

    Returns the seeds that have one worth scoring, and the windows, the most valuable first.
    """
    seeds, chosen = np.empty(len(owners), np.int32), np.empty((len(owners), 3), np.int32)
    values, ranks = np.empty(len(owners), np.float32), np.empty(len(owners), np.float32)
    rules, alive, count, stop = _Acquisition(*numbers), 0, 0, 0
    while stop < len(owners):
        start = best = stop
        gain = rules.settled_value if points[owners[start], RESPONSE] > rules.settled_above else 1.0
        while stop < len(owners) and owners[stop] == owners[start]:
            values[stop] = (
                gain * probabilities[stop] / (rules.overhead + costs[stop] / rules.cold_cost)
            )
            best = stop if values[stop] > values[best] else best
            stop += 1
        if values[best] > rules.threshold:
            seeds[alive] = owners[best]
            alive += 1
            for slot in range(start, stop):
                is_cheap = costs[slot] < rules.cheap * rules.cold_cost
                is_close = values[slot] > max(rules.threshold, rules.runner_up * values[best])
                if slot == best or (is_cheap and is_close):
                    put(chosen, count, windows[slot, 0], windows[slot, 1], windows[slot, 2])
                    ranks[count] = -values[slot]
                    count += 1
    return seeds[:alive], chosen[np.argsort(ranks[:count], kind="mergesort")]

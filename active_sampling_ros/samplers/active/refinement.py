"""Leads: the observations that are worth following, and the windows to follow them with.

The constants were chosen on INRIA Person's training images. All are relative: to the pattern, or
to the cost of a *cold* window, one with none of its features ready.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from active_sampling_ros.geometry.windows import Windows, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.active.observations import Floats, Indices, Observations, Table
from active_sampling_ros.samplers.active.posterior import GOAL, Belief, shortlist
from active_sampling_ros.samplers.base import Search

FLOOR = 0.5  # a lead has risen at least this far from the background to the goal
WORTH = 0.01  # the least probability for which a cold window is scored, at the default budget
IMPATIENCE = 1.1  # that rises by this factor a round: late rounds cost much and find little
OVERHEAD = 0.05  # the sampler's own cost for each window
CHEAP = 0.3  # a window that costs less goes along with its lead's best one,
RUNNER_UP = 0.2  # if it has at least this share of that one's value
CLEAR = 0.5  # deviations by which a response is clearly above another, or above the goal
# On video the next frame looks again, so a window has only a share of its value on a still.
VIDEO_VALUE = 0.5
SETTLED_VALUE = 0.1  # if it would only better an object that is already clear
SHARED_LEADS = 64  # enough to be worth waking another thread


class Leads:
    """One frame's leads. `generosity` is its budget over the default one."""

    def __init__(self, search: Search, seen: Observations, generosity: float) -> None:
        self._search, self._seen, space = search, seen, search.space
        self._leads, self._examined = np.empty(0, np.int32), 0
        self._cold_cost = float(search.cost(space.lattice(0, 1))[0])
        # A larger budget can afford weaker leads. A much smaller one needs them: on its sparser
        # lattice, objects show less.
        self._worth = WORTH * min(1 / generosity, 1, 1.5 * generosity)
        self._worth /= VIDEO_VALUE if search.carryover else 1
        self._floor = FLOOR * min(generosity, 1) ** 0.1
        # A coarse map of the frame, with the best clear object that covers each square.
        xmin, ymin, xmax, ymax = space.geometry.box
        box_size = (xmax - xmin, ymax - ymin)
        square = max(min(box_size) / 2, space.geometry.stride) * float(space.levels[0]["y_scale"])
        squares = (int(space.height / square) + 1, int(space.width / square) + 1)
        self._cover = (
            np.full(squares, -1, np.int32),
            square,
            box_size,
            (1 + 2 * search.overlap) / 3,
        )

    def best_windows(self, belief: Belief) -> Windows:
        """The windows worth their cost around the leads, the most valuable first."""
        search, seen = self._search, self._seen
        goal, gap = belief.tau + GOAL * belief.deviation, CLEAR * belief.deviation
        floor = min(belief.background + self._floor * (goal - belief.background), belief.tau)
        news, self._examined = (self._examined, seen.count), seen.count
        leads = _refresh(seen.fields, self._cover, self._leads, news, floor, goal + gap, gap)

        question = (seen.fields, tuple(belief), leads, self._worth * OVERHEAD)
        parts = search.workers.share(shortlist, *question, worthwhile=len(leads) > SHARED_LEADS)
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        offered, probabilities, owners = joined
        costs = search.cost(offered) if len(offered) else probabilities
        settled = goal + gap if search.carryover else np.inf
        self._leads, windows, ranks = _choose(
            seen.points,
            offered,
            probabilities,
            owners,
            costs,
            self._cold_cost,
            self._worth,
            settled,
        )
        return windows.take(ranks.argsort(kind="stable"), axis=0)

    def end_round(self) -> None:
        """Note that all of the last `best_windows` were taken."""
        self._worth = min(self._worth * IMPATIENCE, 0.5)


@inlined
def _box(table: Table, box_size: tuple[float, float], index: int) -> Any:
    level = table.levels[table.windows[index, 0]]
    x, y = table.points[index, 0], table.points[index, 1]
    half_width, half_height = box_size[0] * level.x_scale / 2, box_size[1] * level.y_scale / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


@inlined
def _square(position: float, side: float, count: int) -> int:
    return int(min(max(position / side, 0.0), count - 1.0))


@inlined
def _paint(table: Table, cover: Any, index: int) -> None:
    """Let an observation cover the squares that its box touches, unless a better one does."""
    owners, side, box_size, _ = cover
    left, top, right, bottom = _box(table, box_size, index)
    rows, columns = owners.shape
    for row in range(_square(top, side, rows), _square(bottom, side, rows) + 1):
        for column in range(_square(left, side, columns), _square(right, side, columns) + 1):
            owner = owners[row, column]
            if owner < 0 or table.points[owner, 3] < table.points[index, 3]:
                owners[row, column] = index


@inlined
def _is_covered(table: Table, cover: Any, index: int, gap: float) -> bool:
    """Whether an observation is a part, such as the legs, of a clearly better object."""
    owners, side, box_size, share = cover
    row = _square(table.points[index, 1], side, owners.shape[0])
    owner = owners[row, _square(table.points[index, 0], side, owners.shape[1])]
    if owner < 0 or table.points[owner, 3] < table.points[index, 3] + gap:
        return False
    part, whole = _box(table, box_size, index), _box(table, box_size, owner)
    width = max(min(part[2], whole[2]) - max(part[0], whole[0]), 0.0)
    height = max(min(part[3], whole[3]) - max(part[1], whole[1]), 0.0)
    return width * height > share * (part[2] - part[0]) * (part[3] - part[1])


@kernel
def _refresh(
    fields: Any, cover: Any, leads: Indices, news: Any, floor: float, clear: float, gap: float
) -> Indices:
    """`leads` and the range of `news` above `floor`, less those whose box would be suppressed."""
    table, (start, stop) = Table(*fields), news
    for index in range(start, stop):
        if table.points[index, 3] > clear:
            _paint(table, cover, index)
    kept, count = np.empty(len(leads) + stop - start, np.int32), 0
    for rank in range(len(kept)):
        index = leads[rank] if rank < len(leads) else start + rank - len(leads)
        if table.points[index, 3] > floor and not _is_covered(table, cover, index, gap):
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
    cold: float,
    worth: float,
    settled: float,
) -> tuple[Indices, Windows, Floats]:
    """For each lead, its most valuable window, and any cheap ones that come close to it.

    Returns the leads that have one worth scoring, the windows, and their values negated.
    """
    leads, chosen = np.empty(len(owners), np.int32), np.empty((len(owners), 3), np.int32)
    values, ranks = np.empty(len(owners), np.float32), np.empty(len(owners), np.float32)
    alive = count = stop = 0
    while stop < len(owners):
        start = best = stop
        gain = SETTLED_VALUE / VIDEO_VALUE if points[owners[start], 3] > settled else 1.0
        while stop < len(owners) and owners[stop] == owners[start]:
            values[stop] = gain * probabilities[stop] / (OVERHEAD + costs[stop] / cold)
            best = stop if values[stop] > values[best] else best
            stop += 1
        if values[best] > worth:
            leads[alive] = owners[best]
            alive += 1
            for slot in range(start, stop):
                is_cheap = costs[slot] < CHEAP * cold
                if slot == best or (
                    is_cheap and values[slot] > max(worth, RUNNER_UP * values[best])
                ):
                    put(chosen, count, windows[slot, 0], windows[slot, 1], windows[slot, 2])
                    ranks[count] = -values[slot]
                    count += 1
    return leads[:alive], chosen[:count], ranks[:count]

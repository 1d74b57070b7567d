"""What is to be explored in a frame: a queue of proposals, and behind them the coarse grid.

Proposals are the windows that priors suggest: where the last frame's objects should be now, and
what the detector's own look at the whole frame finds likely. That look replaces the grid, unless
the budget is above the default.
"""

from __future__ import annotations

import math

import numpy as np

from active_sampling_ros.geometry.windows import Windows, no_windows
from active_sampling_ros.samplers.active.attention import Attention
from active_sampling_ros.samplers.active.coarse_grid import CoarseGrid
from active_sampling_ros.samplers.active.observations import Observations
from active_sampling_ros.samplers.active.tuning import Tuning
from active_sampling_ros.samplers.base import Search


class Exploration:
    """One camera's exploration. On video, it goes on where the last frame stopped."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._head_start = 0  # windows of the grid that go before the next frame's proposals

    def start(self, search: Search, seen: Observations, budget_ratio: float, hurried: bool) -> None:
        """Begin a frame. `hurried` says that a deadline cut the last one short."""
        most = self._grid_size(search, budget_ratio)
        prior = search.prior()
        self._seen = seen
        self._allowance = (most + search.budget + 1) // 2  # a grid meets `most` only roughly
        self._proposals = no_windows() if prior is None else prior[:most]
        self._uses_grid = prior is None or budget_ratio > 1 or most == search.space.size
        if search.carryover is None:
            self._attention = Attention(self._tuning)
            self._grid = CoarseGrid(search, most, budget_ratio, self._tuning)
        if self._uses_grid:
            self._attention.start(
                search, seen, is_thrifty=budget_ratio <= 1 and not search.is_full_scan
            )
        if search.carryover is not None:
            self._grid.next_frame(search, most, budget_ratio, hurried)
            early = self._from_grid()[: self._head_start]
            self._grid.drop(len(early))
            self._proposals = np.concatenate([early, search.carryover.expected, self._proposals])
        self._head_start = 0

    def propose(self, limit: int) -> Windows:
        """The next windows of the queue that have not been scored."""
        while self._allowance and (len(grid := self._from_grid()) or len(self._proposals)):
            queue = np.concatenate([self._proposals, grid])
            windows, self._taken = self._seen.admit(queue, min(limit, self._allowance))
            if len(windows):
                self._offered = len(windows)
                return windows
            self._drop(self._taken)
        return no_windows()

    def scored(self, count: int) -> None:
        """Note that the first `count` of those windows were scored. The rest stay in the queue."""
        is_first, is_cut = self._seen.count == count, count < self._offered
        taken = count if is_cut else self._taken
        self._allowance -= count
        if is_first and taken <= len(self._proposals) and (is_cut or not self._allowance):
            # Known objects took all there was. New ones must get their turn in the next frame.
            self._head_start = (count + 1) // 2
        self._drop(taken)

    def _grid_size(self, search: Search, budget_ratio: float) -> int:
        if search.budget == search.space.size:
            return search.budget
        # Refining a seed takes as many windows under a tight budget, so the grid gives way.
        share, exponent = self._tuning.exploration_share, self._tuning.exploration_exponent
        return math.ceil(share * min(budget_ratio / share, 1) ** exponent * search.budget)

    def _from_grid(self) -> Windows:
        return self._grid.waiting(self._attention) if self._uses_grid else no_windows()

    def _drop(self, count: int) -> None:
        self._grid.drop(max(count - len(self._proposals), 0))
        self._proposals = self._proposals[count:]

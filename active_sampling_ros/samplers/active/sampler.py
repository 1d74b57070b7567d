"""Active sampling (Luan, Mao and Baras), arranged so that fewer windows also take less time.

A search first *explores*: it scores what priors propose, and a coarse grid. Then it *refines*: each
round scores, around every local maximum, the windows with the most posterior probability for their
cost. It ends when the budget does, or when no window is worth its cost.
"""

from __future__ import annotations

from typing import ClassVar

from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace
from active_sampling_ros.samplers.active.exploration import Exploration
from active_sampling_ros.samplers.active.observations import Observations
from active_sampling_ros.samplers.active.refinement import Refinement
from active_sampling_ros.samplers.active.tuning import Tuning, suited_to
from active_sampling_ros.samplers.base import Sampler, Search


class ActiveSampler(Sampler):
    """Chooses windows from a posterior over where the peaks are."""

    refinement: ClassVar[type[Refinement]] = Refinement  # an experiment may rank otherwise

    def __init__(self, tuning: Tuning | None = None) -> None:
        """Without a `tuning`, it takes the one that suits the detector's costs."""
        self._given, self._tuning = tuning, tuning or Tuning()
        self._cold_cost = 1.0
        self._hurried = False  # whether a deadline has cut a proposal of this frame short

    def default_budget(self, space: WindowSpace) -> int:
        return max(int(self._tuning.default_share * space.size), self._tuning.least_budget)

    def start(self, search: Search) -> None:
        if search.carryover is None:  # the exploration lasts as long as the frames follow on
            self._cold_cost = float(search.cost(search.space.lattice(0, 1))[0])
            self._tuning = self._given or suited_to(self._cold_cost, search.regresses_boxes)
            self._exploration = Exploration(self._tuning)
        tuning, default = self._tuning, self.default_budget(search.space)
        expected = min(search.budget, default) * (tuning.video_share if search.carryover else 1)
        self._seen = Observations(search.space, search.widths, tuning.reach, int(expected))
        ratio = search.budget / default
        self._refinement = self.refinement(search, self._seen, ratio, tuning, self._cold_cost)
        self._exploration.start(search, self._seen, ratio, self._hurried)
        self._hurried = False

    def propose(self, limit: int) -> Windows:
        stages: list[Exploration | Refinement] = [self._exploration, self._refinement]
        # When time may soon be up, what has been glimpsed comes before what has not.
        for stage in reversed(stages) if self._hurried else stages:
            self._stage, self._proposed = stage, stage.propose(limit)
            if len(self._proposed):
                break
        return self._proposed

    def observe(self, windows: Windows, responses: Responses) -> None:
        self._seen.record(responses)
        self._hurried |= len(windows) < len(self._proposed)
        if self._stage is self._exploration:
            self._exploration.scored(len(windows))

"""Active sampling for a network: look where the doubt is worth more than the look costs.

A still gets a glance at the whole frame, and then closer views of what was small or weak in it.
On video, known objects are followed without the network. It looks at those that have grown
doubtful, and wherever a newcomer has had time to appear.
"""

from __future__ import annotations

import math

import numpy as np

from active_sampling_ros.geometry.views import RUN_COST, BlockSpace, View
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace, no_windows
from active_sampling_ros.samplers.base import Search
from active_sampling_ros.samplers.views.demands import (
    SIZE,
    Demands,
    Price,
    ViewFinder,
    demands_for,
    serve,
)
from active_sampling_ros.samplers.views.newcomers import Newcomers
from active_sampling_ros.samplers.views.sliding import SlidingViews
from active_sampling_ros.samplers.views.tuning import ViewTuning


class ActiveViews(SlidingViews):
    """Proposes one view at a time, for as long as one is worth its cost.

    Given the budget of a full scan, it makes one.
    """

    def __init__(self, tuning: ViewTuning | None = None) -> None:
        self._tuning = tuning or ViewTuning()
        self._finder: ViewFinder | None = None
        self._newcomers: Newcomers | None = None

    def default_budget(self, space: WindowSpace) -> int:
        assert isinstance(space, BlockSpace)
        runs = 2 * space.limits.least  # a large model of fixed size gets a closer look too
        return max(self._tuning.default_budget, runs)

    def start(self, search: Search) -> None:
        space, tuning = search.space, self._tuning
        assert isinstance(space, BlockSpace)
        self._search, self._space, self.held_back = search, space, False
        if search.is_full_scan:
            return super().start(search)
        if self._finder is None or self._finder.space is not space:
            self._finder = ViewFinder(space, tuning.least_level, tuning.level_step)
        discount = 1 if search.is_default_budget else tuning.spending_price
        self._price = Price(discount * tuning.still_price, math.inf, 0, space.limits.least, 0)
        self._demands: Demands | None = None  # on a still, until after the glance
        if search.followed is None or search.carryover is None:
            self._newcomers = None
            return
        objects, weights, clarity, margins = search.followed
        self._newcomers = self._newcomers or Newcomers(space, tuning)
        unknown = self._newcomers.advance(search.elapsed, search.carryover.change, objects)
        self._demands = np.concatenate(
            [unknown, demands_for(objects.boxes, weights, tuning.margin + margins, clarity)]
        )
        # A large model of fixed size cannot look for less, so its run is priced as a usual one.
        bulk = max(space.limits.least / tuning.usual_run, 1)
        price, pace = discount * tuning.video_price / bulk, tuning.pace * bulk
        self._price = self._price._replace(block=price, pace=pace)

    def propose(self, limit: int) -> Windows:
        if self._search.is_full_scan:
            return super().propose(limit)
        view, affordable = self._choose(limit), self._search.affordable() - RUN_COST
        if view and view.blocks > affordable:
            self.held_back, view = True, self._choose(max(affordable, 0))
            if not (view or self._price.spent):
                # However tight the deadline, a frame gets one run, or nothing would ever be found.
                view = self._space.whole(int(affordable))
        return view.windows() if view else no_windows()

    def observe(self, windows: Windows, responses: Responses) -> None:
        if self._search.is_full_scan:
            return super().observe(windows, responses)
        self._price = self._price._replace(spent=self._price.spent + len(windows) + RUN_COST)
        if self._demands is None:
            self._demands = self._closer_looks()
        serve(self._demands, self._space, View.of(windows))
        if self._newcomers:
            self._newcomers.served(self._demands)

    def _choose(self, most: float) -> View | None:
        if self._demands is None or self._finder is None:
            return self._glance(int(most))
        view = self._finder.best(self._demands, self._price._replace(most=most))
        if view or self._price.spent or self._search.is_default_budget:
            return view
        return self._space.whole(int(most))  # a budget that the user has set buys a run at least

    def _glance(self, most: int) -> View:
        """The first look at a still. If little would be left after it, it takes that too."""
        space, tuning = self._space, self._tuning
        usual = space.whole(most, tuning.glance)
        if most < 2 * usual.blocks:
            return space.whole(most)
        share = 0 if self._search.is_default_budget else tuning.glance_share
        return max(usual, space.whole(int(share * most)))

    def _closer_looks(self) -> Demands:
        """Demands for what the glance found, and for smaller objects around those."""
        tuning, (boxes, scores, _) = self._tuning, self._search.objects()
        doubts = 2 * np.sqrt(scores) * (1 - tuning.certainty * scores)
        found = demands_for(boxes, doubts, tuning.margin)
        neighbours = demands_for(boxes, tuning.neighbour_value * scores, tuning.neighbourhood)
        neighbours[:, SIZE] *= tuning.neighbour_size
        return np.concatenate([found, neighbours])

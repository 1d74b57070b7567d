"""Active sampling (Luan, Mao and Baras), arranged so that fewer windows also take less time.

The search opens with the windows that priors suggest and a sparse lattice. From then on each round
scores, around every lead, the windows with the most posterior probability for their cost. It ends
when the budget does, or when no window is worth its cost.
"""

from __future__ import annotations

import math

import numpy as np

from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace, no_windows
from active_sampling_ros.samplers.active.coarse_grid import Opening
from active_sampling_ros.samplers.active.observations import Observations
from active_sampling_ros.samplers.active.posterior import Belief
from active_sampling_ros.samplers.active.refinement import Leads
from active_sampling_ros.samplers.base import Sampler, Search

OPENING_SHARE = 0.8  # of the budget, at most
VIDEO_SHARE = 1 / 3  # of a still's lattice, explored in each frame that follows on
SMALL_FRAME = 150  # windows that the default budget allows on any frame


class ActiveSampler(Sampler):
    """Chooses windows from a posterior over where the peaks are."""

    default_share = 1 / 12

    def __init__(self) -> None:
        self._head_start = 0  # lattice windows that go before the next frame's hints
        self._interrupted = False  # by a deadline, in this frame

    def default_budget(self, space: WindowSpace) -> int:
        return max(super().default_budget(space), SMALL_FRAME)

    def start(self, search: Search) -> None:
        space, pattern = search.space, search.pattern
        widths = pattern.widths if pattern else ResponsePattern.usual_widths(space.geometry)
        generosity = search.budget / self.default_budget(space)
        usual = search.budget / max(generosity, 1) * (VIDEO_SHARE if search.carryover else 1)
        self._search, self._seen = search, Observations(space, widths, int(usual))
        self._belief = Belief.of(pattern, search.tau) if pattern else None
        pressed, self._interrupted = self._interrupted, False
        self._leads = Leads(search, self._seen, generosity)

        # Following a lead takes as many windows under a tight budget, so the opening gives way.
        share = OPENING_SHARE * min(generosity / OPENING_SHARE, 1) ** 0.3
        is_full_scan = search.budget == space.size
        most = space.size if is_full_scan else math.ceil(share * search.budget)
        self._opening_left = (most + search.budget + 1) // 2  # a lattice meets `most` only roughly
        prior = search.prior()
        self._hints = no_windows() if prior is None else prior[:most]
        self._wants_lattice = prior is None or generosity > 1 or is_full_scan
        if search.carryover is None:
            self._opening = Opening(space, widths, most)
        else:
            self._opening.next_frame(search.carryover.change, VIDEO_SHARE, pressed)
            early = self._lattice()[: self._head_start]
            self._opening.used(len(early))
            self._hints = np.concatenate([early, search.carryover.expected, self._hints])
        self._head_start = 0

    def propose(self, limit: int) -> Windows:
        # A deadline that has cut a proposal short may end the search soon, so leads come first.
        for step in (self._follow, self._open) if self._interrupted else (self._open, self._follow):
            self._proposed, self._opened = step(limit)
            if len(self._proposed):
                break
        return self._proposed

    def observe(self, windows: Windows, responses: Responses) -> None:
        is_first, is_whole = not self._seen.count, len(windows) == len(self._proposed)
        self._seen.record(responses)
        self._interrupted |= not is_whole
        if self._opened:
            used = self._opened if is_whole else len(windows)
            self._opening_left -= len(windows)
            if is_first and used <= len(self._hints) and (not is_whole or not self._opening_left):
                # Known objects took all there was. New ones must get their turn in the next frame.
                self._head_start = (len(windows) + 1) // 2
            self._drop_opened(used)

    def _lattice(self) -> Windows:
        return self._opening.waiting() if self._wants_lattice else no_windows()

    def _open(self, limit: int) -> tuple[Windows, int]:
        """The next new windows of the hints and the lattice, and how many of those they use up."""
        while self._opening_left and (len(lattice := self._lattice()) or len(self._hints)):
            waiting = np.concatenate([self._hints, lattice])
            windows, used = self._seen.admit(waiting, min(limit, self._opening_left))
            if len(windows):
                return windows, used
            self._drop_opened(used)
        return no_windows(), 0

    def _drop_opened(self, count: int) -> None:
        self._opening.used(max(count - len(self._hints), 0))
        self._hints = self._hints[count:]

    def _follow(self, limit: int) -> tuple[Windows, int]:
        """The most valuable windows around the leads. They use up nothing of the opening."""
        if self._belief is None:
            geometry, tau = self._search.space.geometry, self._search.tau
            self._belief = Belief.of(
                ResponsePattern.guessed(geometry, tau, self._seen.responses), tau
            )
        best = self._leads.best_windows(self._belief)
        # A quarter of what is left at most, so that the leads that turn out best can use the rest.
        windows, used = self._seen.admit(best, -(-limit // 4))
        if used == len(best):
            self._leads.end_round()
        return windows, 0

"""Ending a search on time, from the measured cost of windows."""

from __future__ import annotations

import math
from time import perf_counter
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

LOOKAHEAD = 2048  # windows priced at a time, which bounds the time that pricing takes
GROWTH = 8  # a slice is at most this many times all the work measured so far
STALL = 3  # a run counts as at most this many times as slow as expected, so one stall soon passes
MEMORY = 0.8  # the weight that a measurement keeps after each later one


class Scorer(Protocol):
    """What the clock needs of a detector's frame."""

    def score(self, windows: NDArray) -> NDArray: ...

    def running_cost(self, windows: NDArray) -> NDArray: ...


class Deadline:
    """A frame's clock. What it learns about the cost of windows lasts from frame to frame."""

    def __init__(self, reserve: float = 0.0) -> None:
        """`reserve` is the share of the time kept for the final boxes, until they are timed."""
        self._reserve, self._end = reserve, math.inf
        self._seconds = self._work = 0.0  # fading sums over the slices scored
        self._closing: float | None = None  # how long the final boxes take
        self._searched_at = 0.0
        self._scored_any = False

    def start(self, milliseconds: float) -> None:
        """Start the clock. With 0 milliseconds it never runs out."""
        seconds = milliseconds / 1000
        closing = self._reserve * seconds if self._closing is None else self._closing
        allowed = max(seconds - closing, seconds / 2)
        self._end = perf_counter() + allowed if milliseconds else math.inf
        self._scored_any = False

    def score(self, frame: Scorer, windows: NDArray) -> NDArray:
        """Score the first of `windows`, as many as fit in half the time left.

        The other half is for what the sampler makes of them. No responses means that time is up.
        """
        if self._end == math.inf:
            return frame.score(windows)
        pause = (perf_counter() + self._end) / 2
        slices = [np.empty(0, np.float32)]
        while len(windows):
            running = frame.running_cost(windows[:LOOKAHEAD])
            # However tight the deadline, a frame gets one window, or nothing would ever be found.
            last_call = pause if len(slices) > 1 else self._end
            if self._scored_any and running[0] > self._affordable(last_call):
                break
            allowed = min(self._affordable(pause), GROWTH * self._work)
            count = max(int(np.searchsorted(running, allowed, "right")), 1)
            slices.append(self._measure(frame, windows[:count], float(running[count - 1])))
            windows = windows[count:]
        return np.concatenate(slices)

    def score_whole(self, frame: Scorer, windows: NDArray) -> NDArray:
        """Score windows that cannot be parted. Their sampler has asked what is `affordable`."""
        work = float(frame.running_cost(windows)[-1])
        longest = STALL * work * self._seconds / self._work if self._work else math.inf
        return self._measure(frame, windows, work, longest)

    def affordable(self) -> float:
        """How much work fits in the time that is left. Before any is measured, none does."""
        return self._affordable(self._end) if self._end < math.inf else math.inf

    def searched(self) -> None:
        """Note that the search is over, and only the final boxes remain."""
        self._searched_at = perf_counter()

    def finished(self) -> None:
        """Note that the boxes are ready, so that later frames leave time for them."""
        took = perf_counter() - self._searched_at
        known = took if self._closing is None else self._closing
        self._closing = MEMORY * known + (1 - MEMORY) * took

    def _affordable(self, until: float) -> float:
        """How much work fits in the time `until` then."""
        return (until - perf_counter()) * self._work / max(self._seconds, 1e-9)

    def _measure(
        self, frame: Scorer, windows: NDArray, work: float, longest: float = math.inf
    ) -> NDArray:
        began = perf_counter()
        responses = frame.score(windows)
        self._seconds = MEMORY * self._seconds + min(perf_counter() - began, longest)
        self._work = MEMORY * self._work + work
        self._scored_any = True
        return responses

"""One frame under Hit-or-Shift: its levels, and the windows that they propose."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.contract import Frame
from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable
from active_sampling_ros.detectors.hos.level import (
    Level,
    Memory,
    Stages,
    shape_of,
)
from active_sampling_ros.detectors.hos.objectness import margin
from active_sampling_ros.detectors.hos.predictions import Floats
from active_sampling_ros.geometry.boxes import suppress
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.windows import Responses, Trace, Windows, WindowSpace
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.runtime.threads import Workers

# For each object's area of locations: the most peaks that are screened, so that repeated texture
# is not slow, and the fewest that pass, since an unfamiliar scene's objects score low.
MOST_SCREENED, FEWEST_PASSED = 0.35, 0.08
LEAST_ROOM = 1080  # a small frame is quick anyway, and counts as this many such areas
# A level whose best few peaks are high is the frame's scale, and all its peaks gain by that.
VOTERS, LEVEL_WEIGHT = 8, 0.5
SAME_PLACE = 0.2  # peaks on two levels are one if this near, in an object's lengths


class HosFrame(Frame):
    """Looks up the responses that are known, and hands the other windows to their levels."""

    def __init__(
        self,
        stages: Stages,
        image: Image,
        space: WindowSpace,
        workers: Workers,
        objects_in: Callable[[Trace], Objects | None],
    ) -> None:
        self._space, self._stages, self._objects_in = space, stages, objects_in
        sizes = np.array([Memory.needed(stages, level) for level in space.levels]).reshape(-1, 4)
        ends = sizes.cumsum(0)
        locations, _, planes, phases = sizes.sum(0).astype(int)
        self._responses, self._known = np.empty(locations, np.float32), np.zeros(locations, bool)
        # malloc keeps one large block for the next frame. Many smaller ones it gives back, and
        # faulting their pages in again takes as long as filling them.
        both = np.empty(planes + phases, np.uint16)
        arrays = self._responses, self._known, both[:planes], both[planes:]
        parts = zip(*(np.split(x, at) for x, at in zip(arrays, ends.T, strict=True)), strict=True)
        self._levels = [
            Level(stages, image, level, Memory(*own), workers)
            for level, own in zip(space.levels, parts, strict=False)
        ]
        self._pitches = np.array([shape_of(level, stages)[1] for level in space.levels])
        self._origins = ends[:, 0] - sizes[:, 0] + margin(stages.master.rings) * (self._pitches + 1)

    def score(self, windows: Windows) -> Responses:
        windows = self._space.checked(windows)
        offsets = _offsets(windows, self._origins, self._pitches)
        for level, _, own in self._by_level(windows.compress(~self._known[offsets], axis=0)):
            level.work_out(own)
        return self._responses[offsets]

    def cost(self, windows: Windows) -> Floats:
        known = self._known[_offsets(self._space.checked(windows), self._origins, self._pitches)]
        return np.where(known, 1, 1 + self._levels[0].cost_of_a_patch()).astype(np.float32)

    def running_cost(self, windows: Windows) -> Floats:
        costs = np.ones(len(windows), np.float32)
        for level, chosen, own in self._by_level(self._space.checked(windows)):
            costs[chosen] += level.cost_in_turn(own)
        return costs.cumsum()

    def own_boxes(self, trace: Trace) -> Objects | None:
        return self._objects_in(trace)

    def prior(self) -> Windows:
        return self.proposals()[0]

    def proposals(self) -> tuple[Windows, Floats]:
        """The windows where the first hypotheses' sum is highest, and that sum, likeliest first."""
        places, sums = zip(*(level.proposals() for level in self._levels), strict=True)
        numbers = np.repeat(np.arange(len(sums)), [len(each) for each in sums])
        windows = np.column_stack([numbers, np.vstack(places)]).astype(np.int32)
        heights = np.concatenate(sums)
        if self._stages.screen is not None:
            return self._screened(self._stages.screen, windows, heights)
        order = top_k(heights, len(heights))
        return windows[order], heights[order]

    def _screened(
        self, screen: HypothesisTable, windows: Windows, heights: Floats
    ) -> tuple[Windows, Floats]:
        """Add the `screen`'s hypotheses at the prior's best peaks, and keep those that pass."""
        space = self._space
        xmin, ymin, xmax, ymax = space.geometry.box
        room = max(space.size / ((xmax - xmin) * (ymax - ymin)), LEAST_ROOM)
        best = top_k(heights, int(MOST_SCREENED * room))
        windows, heights = windows[best], heights[best]
        bonuses = np.zeros_like(heights)
        for level, chosen, own in self._by_level(windows):
            heights[chosen] += level.added_by(screen, own)
            bonuses[chosen] = np.sort(heights[chosen])[-VOTERS:].mean()
        favoured = heights + LEVEL_WEIGHT * self._stages.scale_agreement * bonuses
        # A frame with few objects may favour the wrong level, so a place keeps its highest too.
        kept = np.union1d(*(_best_of_each_place(space, windows, x) for x in (favoured, heights)))
        order = kept[top_k(favoured[kept], len(kept))]
        passed = heights[order] >= self._stages.screen_threshold
        passed[: int(FEWEST_PASSED * room)] = True
        order = order[passed]
        return windows[order], heights[order]

    def _by_level(self, windows: Windows) -> Iterator[tuple[Level, Any, Windows]]:
        numbers = np.flatnonzero(np.bincount(windows[:, 0]))
        for number in numbers:
            chosen = windows[:, 0] == number if len(numbers) > 1 else slice(None)
            yield self._levels[number], chosen, windows[chosen]


def _best_of_each_place(space: WindowSpace, windows: Windows, heights: Floats) -> NDArray[np.intp]:
    order = top_k(heights, len(heights))
    boxes = space.boxes(windows[order])
    inset = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * (1, 1, -1, -1) * (1 - SAME_PLACE) / 2
    return order[suppress(boxes + inset, 0.0)]


@kernel
def _offsets(windows: Windows, origins: NDArray[np.int64], pitches: NDArray[np.int64]) -> Any:
    """Where each window is in the frame's flat arrays."""
    offsets = np.empty(len(windows), np.int64)
    for index in range(len(windows)):
        number = windows[index, 0]
        offsets[index] = origins[number] + windows[index, 2] * pitches[number] + windows[index, 1]
    return offsets

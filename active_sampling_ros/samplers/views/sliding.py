"""The reference: a network on everything, as finely as the budget allows."""

from __future__ import annotations

import math

import numpy as np

from active_sampling_ros.geometry.views import BLOCK, RUN_COST, TILE, BlockSpace, View
from active_sampling_ros.geometry.windows import Responses, Windows, no_windows
from active_sampling_ros.samplers.base import Sampler, Search

TILE_OVERLAP = 0.2  # of a tile's side: smaller objects lie whole in some tile
LEVEL_STEP = 1.03


class SlidingViews(Sampler):
    """Runs the network once on the whole frame, and on tiles too if one run cannot hold it."""

    default_share = 1.0

    def start(self, search: Search) -> None:
        assert isinstance(search.space, BlockSpace)
        wanted = cover(search.space, search.budget)
        affordable = search.affordable() - RUN_COST
        self._views = (
            wanted if search.budget <= affordable else cover(search.space, int(affordable))
        )
        self.held_back = self._views != wanted

    def propose(self, limit: int) -> Windows:
        return self._views[0].windows() if self._views else no_windows()

    def observe(self, windows: Windows, responses: Responses) -> None:
        del self._views[0]


def cover(space: BlockSpace, budget: int) -> list[View]:
    """The whole region, which no seam cuts, and then the finest tiles that the rest pays for."""
    whole, level = space.whole(budget), space.finest
    while level > whole.level * LEVEL_STEP:
        across, down, columns, rows = _tiling(space, level)
        if across * down * columns * rows <= budget - whole.blocks:
            left, top, right, bottom = space.bounds(level)
            xs = np.linspace(left, max(right - columns * BLOCK, left), across).astype(int).tolist()
            ys = np.linspace(top, max(bottom - rows * BLOCK, top), down).astype(int).tolist()
            return [whole, *(View(level, x, y, columns, rows) for y in ys for x in xs)]
        level = int(level / LEVEL_STEP)
    return [whole]


def _tiling(space: BlockSpace, level: int) -> tuple[int, int, int, int]:
    """How many tiles cover a level across and down, and the columns and rows of each."""
    span = space.span(level)
    columns, rows = space.limits.fixed or map(min, span, TILE)
    across, down = (
        1 + max(math.ceil((length - side) / (side * (1 - TILE_OVERLAP))), 0)
        for length, side in zip(span, (columns, rows), strict=True)
    )
    return across, down, columns, rows

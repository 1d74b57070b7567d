"""The coarse grid: sparse enough to be cheap, and dense enough that every peak shows on it.

Levels are grouped in *bands*, and each band is cut into *tiles*. A visit to a tile scores a
checkerboard on one level of the band, so that the windows share features. Each further visit takes
another level, and after the last one shifts the checkerboard, until all windows have had a turn:

    visit 0, level 0    visit 1, level 1    visit 2, level 0    visit 4, level 0
      . . . . . .         . . . . . .         . . . . . .         . . . . . .
      . x . . . x         . x . . . x         . . . x . .         x . . . x .     a band of two
      . . . . . .         . . . . . .         . . . . . .         . . . . . .     levels, with
      . . . x . .         . . . x . .         . x . . . x         . . x . . .     steps of 2

A still visits every tile. A video visits the tiles that have waited longest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.windows import Levels, Windows, no_windows, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.active.attention import Attention
from active_sampling_ros.samplers.active.tuning import Tuning
from active_sampling_ros.samplers.base import Search

GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, however many there are
BATCH = 4096  # windows handed out at a time, or a little more
HURRIED_BATCH = 32  # so that what a deadline leaves over is never a long, stale queue

# A tile is one part of a band of levels, which is cut `across` and `down` into equal parts. The
# squares of its checkerboard are `x_step` columns and `y_step` rows apart.
_FIELDS = "band column across row down x_step y_step visits"
_TILE = np.dtype([(name, np.int64) for name in _FIELDS.split()] + [("thorough_at", np.float64)])
Tiles = NDArray[Any]


class CoarseGrid:
    """Hands out the grid tile by tile. It lasts as long as the frames follow on."""

    def __init__(self, search: Search, most: int, budget_ratio: float, tuning: Tuning) -> None:
        """Plan a grid of at most about `most` windows, and begin a still."""
        space, widths = search.space, search.widths
        self._space, self._levels, self._tuning = space, space.levels, tuning
        x_step, y_step = (tuning.grid_spacing * x / space.geometry.stride for x in widths[:2])
        self._ideal, self._level_spacing = (x_step, y_step), tuning.level_spacing * widths[2]
        self._tiles, self._urgency, self._depth = np.empty(0, _TILE), np.empty(0), 1
        self._plan(most, budget_ratio, tuning.still_density)
        self._order: Iterator[int] = cycle(range(len(self._tiles)))
        self._credit = float(self._rounds * space.size)  # in the windows that visits stand for
        self._is_idle = True  # until this frame has a window: however blank, it gets one
        self._waiting, self._batch = no_windows(), BATCH
        self._time: float | None = None  # since the still

    def next_frame(self, search: Search, most: int, budget_ratio: float, hurried: bool) -> None:
        """Go on to a frame that explores only a share of what a still does.

        If the last was `hurried` by a deadline, the tiles of large objects get more turns.
        """
        if most != self._most or self._time is None:
            self._plan(most, budget_ratio, density=1.0)
        if self._time is None:  # thorough visits fall due in turn, so that no frame is slow
            turns = np.arange(len(self._tiles)) * GOLDEN % 1
            self._tiles["thorough_at"] = turns * self._tuning.thorough_seconds
        self._time = (self._time or 0.0) + search.elapsed
        self._urgency += 1
        urgency = self._urgency
        if hurried:
            scales = self._levels["y_scale"][self._tiles["band"] * self._depth]
            urgency = urgency * scales**self._tuning.size_exponent
        self._order = cycle((-urgency).argsort(kind="stable").tolist())
        least = self._tuning.video_share * max(self._tuning.lean_ratio / budget_ratio, 1)
        share = min(max(least, self._depth / self._tuning.level_frames), 1)
        earned = share * self._rounds * self._space.size
        self._credit = max(min(self._credit, 0) + earned, 0)
        self._is_idle = not len(self._waiting)
        self._batch = HURRIED_BATCH if hurried else BATCH

    def waiting(self, attention: Attention) -> Windows:
        """The next windows of this frame's share. They stay until they are dropped."""
        visits, count = [self._waiting], len(self._waiting)
        while count < self._batch and (self._credit > 0.5 or self._is_idle):
            tile = next(self._order)
            windows = _visit(self._levels, self._tiles, tile, self._depth, self._small)
            kept = attention.worthwhile(windows, self._is_thorough(tile))
            visits.append(windows[:1] if self._is_idle and not len(kept) else kept)
            self._urgency[tile] = 0
            self._credit -= self._weights[tile]
            count += len(visits[-1])
            self._is_idle = self._is_idle and not count
        if len(visits) > 1:
            self._waiting = np.concatenate(visits)
        return self._waiting

    def drop(self, count: int) -> None:
        self._waiting = self._waiting[count:]

    def _is_thorough(self, tile: int) -> bool:
        due = self._tiles["thorough_at"]
        if self._time is not None and self._time >= due[tile]:
            due[tile] = self._time + self._tuning.thorough_seconds
            return True
        return self._time is None

    def _plan(self, most: int, budget_ratio: float, density: float) -> None:
        """Cut tiles for this many windows. Each keeps the turn of the old tile that lay there."""
        space, tuning, old_depth = self._space, self._tuning, self._depth
        # A thinner checkerboard needs the same features, so only fewer levels save much time.
        spacing = (self._level_spacing / density) * min(
            min(budget_ratio, 1) ** -tuning.level_exponent, tuning.level_ceiling
        )
        self._depth = depth = min(max(round(spacing), 1), len(space.levels))
        turns = 2 * max(round(self._ideal[0]), 1) * max(round(self._ideal[1]), 1) * depth
        # A still visits each tile once at the default budget, and for all its turns in a full scan.
        visits = turns ** math.log(max(budget_ratio, 1), 1 / tuning.default_share)
        self._most, self._rounds = most, max(min(round(visits), turns * most // space.size), 1)
        if most == space.size:
            self._rounds = turns
        self._small = tuning.small_level * min(space.size / turns, most)
        stride = space.geometry.stride
        columns, rows = (-(-tuning.tile_side * side // stride) for side in space.geometry.window)
        steps = _steps(space.levels, depth, self._ideal, most, float(tuning.size_exponent))
        old, old_urgency = self._tiles, self._urgency
        self._tiles, self._weights = _cut_tiles(space.levels, depth, steps, (columns, rows))
        self._urgency = np.ones(len(self._tiles))
        _inherit(old, old_urgency, self._tiles, self._urgency, (old_depth, depth))


@inlined
def _band_size(levels: Levels, band: int, depth: int) -> int:
    last = levels[min((band + 1) * depth, len(levels)) - 1]
    return last.first + last.columns * last.rows - levels[band * depth].first


@kernel
def _steps(
    levels: Levels, depth: int, ideal: tuple[float, float], most: int, size_exponent: float
) -> NDArray[np.int64]:
    """Each band's x and y step: the `ideal` ones, widened until the grid has `most` windows."""
    steps = np.empty(((len(levels) + depth - 1) // depth, 2), np.int64)
    for band in range(len(steps)):
        steps[band, 0], steps[band, 1] = max(round(ideal[0]), 1), max(round(ideal[1]), 1)
    while True:
        count, densest, least_yield = 0.0, 0, np.inf
        for band in range(len(steps)):
            area = steps[band, 0] * steps[band, 1]
            count += _band_size(levels, band, depth) / (2 * area * depth)
            window_yield = area * levels[band * depth].y_scale ** size_exponent
            if window_yield < least_yield:
                densest, least_yield = band, window_yield
        if count <= most:
            return steps
        axis = int((steps[densest, 1] + 1) / ideal[1] < (steps[densest, 0] + 1) / ideal[0])
        steps[densest, axis] += 1 + steps[densest, axis] // 16


@kernel
def _cut_tiles(
    levels: Levels, depth: int, steps: NDArray[np.int64], sides: tuple[int, int]
) -> tuple[Tiles, NDArray[Any]]:
    """The tiles, and how many windows each holds.

    The smallest levels come first: they show the nearest objects, and cost least.
    """
    most = len(steps) * (levels[0].columns // sides[0] + 2) * (levels[0].rows // sides[1] + 2)
    tiles, weights, count = np.zeros(most, _TILE), np.empty(most), 0
    for band in range(len(steps) - 1, -1, -1):
        first = levels[band * depth]
        x_step, y_step = steps[band, 0], steps[band, 1]
        across = max(first.columns // max(sides[0], 4 * x_step), 1)
        down = max(first.rows // max(sides[1], 4 * y_step), 1)
        for part in range(across * down):
            tile = tiles[count]
            tile.band, tile.across, tile.down, tile.visits = band, across, down, 0
            tile.x_step, tile.y_step = x_step, y_step
            tile.row, tile.column = divmod(part, across)
            weights[count] = _band_size(levels, band, depth) / (across * down)
            count += 1
    return tiles[:count], weights[:count]


@kernel
def _inherit(
    old: Tiles, old_urgency: NDArray[Any], tiles: Tiles, urgency: NDArray[Any], depths: Any
) -> None:
    first = 0  # of the old tiles of the same band; both lists are in one order
    for index in range(len(tiles) if len(old) else 0):
        tile = tiles[index]
        while old[first].band != tile.band * depths[1] // depths[0]:
            first += 1
        across, down = old[first].across, old[first].down
        source = first + tile.row * down // tile.down * across + tile.column * across // tile.across
        tile.visits, tile.thorough_at = old[source].visits, old[source].thorough_at
        urgency[index] = old_urgency[source]


@inlined
def _part(part: int, parts: int, length: int) -> tuple[int, int]:
    return part * length // parts, (part + 1) * length // parts


@inlined
def _scattered(turn: int, count: int) -> int:
    """Visit range(count) from a third of the way on, each time far from the visits before.

    From the middle, a still would miss the smallest objects, which no finer level sees.
    """
    bits = 0
    while 1 << bits < count:
        bits += 1
    turn %= count
    for code in range(1 << bits):
        reversed_code = 0
        for bit in range(bits):
            reversed_code |= (code >> bit & 1) << (bits - 1 - bit)
        if reversed_code < count:
            turn -= 1
            if turn < 0:
                return (reversed_code + count // 3) % count
    return 0


@kernel
def _visit(levels: Levels, tiles: Tiles, index: int, depth: int, small: float) -> Windows:
    """The windows of a tile's next visit."""
    tile = tiles[index]
    shift, turn = divmod(tile.visits, depth)
    tile.visits += 1
    start = tile.band * depth
    largest = levels[start]
    room = largest.columns // tile.across // tile.x_step + 3
    room *= largest.rows // tile.down // tile.y_step + 3
    windows, count = np.empty((2 * room, 3), np.int32), 0
    offset = _scattered(turn, depth)
    # An object that fills the frame has few windows to show in, so small levels get a second look.
    for second in range(2 if depth > 1 else 1):
        # The last band may have fewer levels, and those show the nearest objects.
        number = start + (offset + second * (depth // 2)) % min(depth, len(levels) - start)
        level = levels[number]
        is_small = level.columns * level.rows <= small * 2 * tile.x_step * tile.y_step
        if second and not is_small:
            continue
        x_step, y_step = min(tile.x_step, level.columns), min(tile.y_step, level.rows)
        x_start = (shift // 2 + x_step // 2) % x_step
        y_start = (shift // (2 * x_step) + y_step // 2) % y_step
        columns = (level.columns - x_start + x_step - 1) // x_step
        rows = (level.rows - y_start + y_step - 1) // y_step
        left, right = _part(tile.column, tile.across, columns)
        top, bottom = _part(tile.row, tile.down, rows)
        for row in range(top, bottom):
            y = level.top + (y_start + row * y_step) * level.stride
            for column in range(left + (left + row + shift) % 2, right, 2):
                x = level.left + (x_start + column * x_step) * level.stride
                put(windows, count, number, x, y)
                count += 1
    return windows[:count]

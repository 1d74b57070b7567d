"""The opening lattice: sparse enough to be cheap, and dense enough that every peak shows on it.

It is a checkerboard on every few levels, so that its windows share features. It is cut into tiles.
Each further visit to a tile shifts the checkerboard, until all its windows have had a turn.
A still visits every tile. A video visits the tiles that have waited longest and changed most.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.windows import Levels, Windows, WindowSpace, no_windows, put
from active_sampling_ros.runtime.jit import inlined, kernel

SQUARE = 0.9  # a square's side, in the pattern's widths
LEVEL_GAP = 1.8  # between the lattice's levels, likewise
SIZE_PRIOR = 1.5  # a window is likelier to hold an object by this power of its size
SMALL_LEVEL = 0.04  # a level is small if it holds less than this share of the lattice
TILE_SIDE = 4  # in windows: neighbouring tiles compute the features along their seam twice
BATCH = 4096  # windows handed out at a time, or a little more

# A tile is one part of a band of levels, which is cut `across` and `down` into equal parts. The
# squares of its checkerboard are `x_step` columns and `y_step` rows apart.
_FIELDS = "band column across row down x_step y_step visits"
_TILE = np.dtype([(name, np.int64) for name in _FIELDS.split()])
Tiles = NDArray[Any]


class Opening:
    """Hands out the lattice tile by tile. It lasts as long as the frames follow on."""

    def __init__(self, space: WindowSpace, widths: tuple[float, float, float], most: int) -> None:
        """Plan a lattice of at most about `most` windows, and begin a still."""
        self._levels, stride = space.levels, space.geometry.stride
        self._depth = min(max(round(LEVEL_GAP * widths[2]), 1), len(space.levels))
        ideal = (SQUARE * widths[0] / stride, SQUARE * widths[1] / stride)
        turns = 2 * max(round(ideal[0]), 1) * max(round(ideal[1]), 1) * self._depth
        self._rounds = max(turns * most // space.size, 1)  # a still's visits to each tile
        self._small = SMALL_LEVEL * min(space.size / turns, most)
        columns, rows = (-(-TILE_SIDE * side // stride) for side in space.geometry.window)
        steps = _steps(space.levels, self._depth, ideal, most)
        self._tiles, self._weights = _cut_tiles(space.levels, self._depth, steps, (columns, rows))
        self._urgency = np.ones(len(self._tiles))
        self._order: Iterator[int] = cycle(range(len(self._tiles)))
        self._credit = float(self._rounds * space.size)  # in the windows that visits stand for
        self._size = space.size
        self._is_idle = True  # nothing was handed out in this frame yet: a visit can be empty
        self._waiting = no_windows()

    def next_frame(self, change: NDArray[np.float32], share: float, pressed: bool) -> None:
        """Go on to a frame that explores `share` as much as a still.

        If the last was `pressed` for time, the tiles of large objects get their turns more often.
        """
        _add_urgency(self._tiles, change, self._urgency)
        urgency = self._urgency
        if pressed:
            scales = self._levels["y_scale"][self._tiles["band"] * self._depth]
            urgency = urgency * scales**SIZE_PRIOR
        self._order = cycle(np.argsort(-urgency, kind="stable").tolist())
        self._credit = max(min(self._credit, 0) + share * self._rounds * self._size, 0)
        self._is_idle = True

    def waiting(self) -> Windows:
        """The next windows of this frame's share. They stay until they are `used`."""
        visits, count = [self._waiting], len(self._waiting)
        while count < BATCH and (self._credit > 0.5 or self._is_idle):
            tile = next(self._order)
            visits.append(_visit(self._levels, self._tiles, tile, self._depth, self._small))
            self._urgency[tile] = 0
            self._credit -= self._weights[tile]
            count += len(visits[-1])
            self._is_idle = self._is_idle and not count
        if len(visits) > 1:
            self._waiting = np.concatenate(visits)
        return self._waiting

    def used(self, count: int) -> None:
        self._waiting = self._waiting[count:]


@inlined
def _band_size(levels: Levels, band: int, depth: int) -> int:
    last = levels[min((band + 1) * depth, len(levels)) - 1]
    return last.first + last.columns * last.rows - levels[band * depth].first


@kernel
def _steps(levels: Levels, depth: int, ideal: tuple[float, float], most: int) -> NDArray[np.int64]:
    """Each band's x and y step: the `ideal` ones, widened until the lattice has `most` windows."""
    steps = np.empty(((len(levels) + depth - 1) // depth, 2), np.int64)
    for band in range(len(steps)):
        steps[band, 0], steps[band, 1] = max(round(ideal[0]), 1), max(round(ideal[1]), 1)
    while True:
        count, densest, least_yield = 0.0, 0, np.inf
        for band in range(len(steps)):
            area = steps[band, 0] * steps[band, 1]
            count += _band_size(levels, band, depth) / (2 * area * depth)
            window_yield = area * levels[band * depth].y_scale ** SIZE_PRIOR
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
    tiles, weights, count = np.empty(most, _TILE), np.empty(most), 0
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


@inlined
def _part(part: int, parts: int, length: int) -> tuple[int, int]:
    return part * length // parts, (part + 1) * length // parts


@kernel
def _add_urgency(tiles: Tiles, change: NDArray[np.float32], urgency: NDArray[Any]) -> None:
    """Each frame adds 1 to a tile's urgency, and up to 2 more for how much it changed."""
    for index in range(len(tiles)):
        tile = tiles[index]
        top, bottom = _part(tile.row, tile.down, change.shape[0])
        left, right = _part(tile.column, tile.across, change.shape[1])
        bottom, right = max(bottom, top + 1), max(right, left + 1)
        changed = 0.0
        for row in range(top, bottom):
            for column in range(left, right):
                changed += change[row, column]
        urgency[index] += 1 + min(changed / ((bottom - top) * (right - left)), 2.0)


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
        number = start + (offset + second * (depth // 2)) % depth
        if number >= len(levels):
            continue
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
                put(
                    windows,
                    count,
                    number,
                    level.left + (x_start + column * x_step) * level.stride,
                    y,
                )
                count += 1
    return windows[:count]

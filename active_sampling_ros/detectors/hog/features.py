"""HOG's features as OpenCV defines them: 16x16 blocks, 8 pixels apart, of 2x2 cells and 9 bins.

A pixel's vote reaches four cells in each of four blocks, with a weight that is the product of one
for its row and one for its column. So votes are summed down each column of pixels first, at one
vector addition a pixel, and the columns are weighted only once for every eight rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.features.cell_grid import Patches
from active_sampling_ros.detectors.features.gradients import gradient, orientation, stronger
from active_sampling_ros.detectors.features.pyramid import (
    Resizer,
    aim,
    blend_rows,
    colour_at,
    grey_at,
    make_resizer,
)
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.windows import Levels
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.shuffles import deal_pairs
from active_sampling_ros.runtime.simd import (
    LANES,
    convert,
    element,
    load,
    minimum,
    repeat,
    rounded,
    sqrt,
    store,
    total,
    vector,
    where,
)

CELL = 8
BINS = 9
DEPTH = 4 * BINS  # values in a block, ordered by bin, cell column, cell row
UNIT = 4096  # a feature of 1, as stored in int16
WIDEST = 32  # blocks in a patch's row: its column sums then stay in a near cache

Floats = NDArray[np.float32]
Blocks = NDArray[np.int16]

# A column's sums: for each bin, the two cells of the block that begins in this row of cells and
# the two of the block that ends in it. A tenth bin stands for the first, so that no vote wraps.
_SUMS = 4 * (BINS + 1)
_MOST = _SUMS - LANES  # vectors are quick only if their length is a power of two


def _cell_weights() -> Floats:
    """(16, 2): how much each pixel along a block's side counts for its two cells."""
    pixel, cell = np.arange(2 * CELL)[:, None], np.arange(2)
    nearness = np.maximum(1 - np.abs((pixel + 0.5) / CELL - 0.5 - cell), 0)
    return (np.exp(-((pixel - CELL) ** 2) / 32) * nearness).astype(np.float32)


_COLUMN_WEIGHTS = _cell_weights()
_ROW_WEIGHTS = np.tile(np.hstack([_COLUMN_WEIGHTS[:CELL], _COLUMN_WEIGHTS[CELL:]]), 2)


@kernel
def fill_blocks(
    pixels: Image,
    channels: int,
    levels: Levels,
    patches: Patches,
    blocks: Blocks,
    part: int,
    parts: int,
) -> None:
    """Compute the blocks of patches[part::parts]."""
    widest = 0
    for index in range(part, len(patches), parts):
        widest = max(widest, patches[index].columns)
    width = (widest + 2) * CELL
    resizer = make_resizer(pixels, channels, width)
    roots = np.empty((4, 3, width), np.float32)  # the last rows of each channel, in rotation
    votes = np.empty((2, width), np.float32)
    targets = np.empty(width, np.int32)
    sums = _aligned_zeros(width * _SUMS)
    halves = np.empty((widest, _SUMS), np.float32)  # of the blocks that the next row ends
    wholes = np.empty((widest, _SUMS), np.float32)
    for index in range(part, len(patches), parts):
        patch = patches[index]
        level, columns = levels[patch.level], (patch.columns + 1) * CELL
        span = aim(resizer, level, patch.x - 1, columns + LANES)
        for row in range(-3, (patch.rows + 1) * CELL):
            # Neighbouring steps work on different rows, so none waits for the last one's stores.
            blend_rows(resizer, level, patch.y + row + 2, span)
            if row < 0:
                _take_roots(resizer, columns + LANES, roots, row + 2)
                continue
            _take_gradients(roots, channels, row, columns, votes)
            _take_roots(resizer, columns + LANES, roots, row + 2)
            _to_polar(votes, columns)
            _split_votes(votes, columns, targets)
            _sum_votes(votes, targets, row % CELL, columns, sums)
            if row % CELL == CELL - 1:
                _weigh_columns(sums, patch.columns, halves, wholes)
                if row >= CELL:
                    offset = patch.place + (row // CELL - 1) * patch.pitch
                    _normalise(wholes, patch.columns, blocks, offset)


@kernel
def _aligned_zeros(count: int) -> Floats:
    memory = np.zeros(count + 16, np.float32)
    skip = (-np.int64(memory.ctypes.data) & 63) // 4
    return memory[skip : skip + count]


@inlined
def _row_start(roots: Floats, row: int) -> int:
    return (row & 3) * 3 * roots.shape[2]


@inlined
def _take_roots(resizer: Resizer, columns: int, roots: Floats, row: int) -> None:
    """Resize one row, and compress its range with a square root.

    It is rounded to whole values first, like the 8-bit levels that OpenCV's weights expect.
    """
    start, plane = _row_start(roots, row), roots.shape[2]
    if resizer.channels == 1:
        for column in range(0, columns, LANES):
            store(roots, start + column, sqrt(rounded(grey_at(resizer, column))))
        return
    for column in range(0, columns, LANES):
        blue, green, red = colour_at(resizer, column)
        store(roots, start + column, sqrt(rounded(blue)))
        store(roots, start + plane + column, sqrt(rounded(green)))
        store(roots, start + 2 * plane + column, sqrt(rounded(red)))


@inlined
def _take_gradients(roots: Floats, channels: int, row: int, columns: int, votes: Floats) -> None:
    """Put dx and dy of each pixel's strongest channel in `votes`."""
    above, here = _row_start(roots, row - 1) + 1, _row_start(roots, row) + 1
    below, plane = _row_start(roots, row + 1) + 1, roots.shape[2]
    for column in range(0, columns, LANES):
        best = gradient(roots, above + column, here + column, below + column)
        if channels > 1:
            for at in (column + plane, column + 2 * plane):
                best = stronger(best, gradient(roots, above + at, here + at, below + at))
        store(votes, column, best[0])
        store(votes, votes.shape[1] + column, best[1])


@inlined
def _to_polar(votes: Floats, columns: int) -> None:
    """Replace dx and dy by the magnitude and the orientation."""
    for column in range(0, columns, LANES):
        dx, dy = load(votes, column, LANES), load(votes, votes.shape[1] + column, LANES)
        store(votes, column, sqrt(dx * dx + dy * dy))
        store(votes, votes.shape[1] + column, orientation(dx, dy))


@inlined
def _split_votes(votes: Floats, columns: int, targets: NDArray[np.int32]) -> None:
    """Replace those by votes for two bins, and say where in a column's sums the first bin is."""
    for column in range(0, columns, LANES):
        magnitude = load(votes, column, LANES)
        position = load(votes, votes.shape[1] + column, LANES) * BINS + 0.5
        second_bin = convert(position, np.int32)
        second_vote = magnitude * (position - convert(second_bin, np.float32))
        store(votes, column, magnitude - second_vote)
        store(votes, votes.shape[1] + column, second_vote)
        store(targets, column, where(second_bin > 0, second_bin - 1, BINS - 1) * 4)


@inlined
def _sum_votes(
    votes: Floats, targets: NDArray[np.int32], row: int, columns: int, sums: Floats
) -> None:
    weights = load(_ROW_WEIGHTS, row * LANES, LANES)
    in_first_bin = vector((0, 0, 0, 0, 1, 1, 1, 1)) < 1
    first, second = where(in_first_bin, weights, 0), where(in_first_bin, 0, weights)
    for start in range(0, columns, CELL):
        for step in range(CELL):
            column = start + step
            at = column * _SUMS + element(targets, column)
            both = load(sums, at, LANES) + first * element(votes, column)
            store(sums, at, both + second * element(votes, votes.shape[1] + column))


@inlined
def _cell(sums: Floats, block: int, cell: int) -> Any:
    """The weighted sum of a cell's columns, as its first eight bins and its last two."""
    first = 4 * cell  # a cell's weight is zero in the far quarter of its block
    at, weight = (block * CELL + first) * _SUMS, _COLUMN_WEIGHTS[first, cell]
    most, rest = load(sums, at, _MOST) * weight, load(sums, at + _MOST, LANES) * weight
    for step in range(1, 12):
        at, weight = at + _SUMS, _COLUMN_WEIGHTS[first + step, cell]
        most += load(sums, at, _MOST) * weight
        rest += load(sums, at + _MOST, LANES) * weight
    return most, rest


@inlined
def _weigh_columns(sums: Floats, count: int, halves: Floats, wholes: Floats) -> None:
    """End one row of blocks with these sums, begin the next, and clear the sums."""
    for block in range(count):
        left, right, at = _cell(sums, block, 0), _cell(sums, block, 1), block * _SUMS
        beginning, ending = deal_pairs(left[0], right[0])
        store(wholes, at, load(halves, at, _MOST) + ending)
        store(halves, at, beginning)
        last_beginning, last_ending = deal_pairs(left[1], right[1])
        store(wholes, at + _MOST, load(halves, at + _MOST, LANES) + last_ending)
        store(halves, at + _MOST, last_beginning)
    for at in range(0, (count + 1) * CELL * _SUMS, LANES):
        store(sums, at, repeat(np.float32(0)))


@inlined
def _norm(values: Floats, at: int) -> Any:
    last = load(values, at + 4 * LANES, 4)
    squares = repeat(np.float32(0))
    for part in range(4):
        some = load(values, at + part * LANES, LANES)
        squares += some * some
    return np.sqrt(total(squares) + total(last * last))


@inlined
def _normalise(wholes: Floats, count: int, blocks: Blocks, offset: int) -> None:
    """L2-Hys with OpenCV's constants, in short loops that the processor can overlap."""
    for at in range(0, count * _SUMS, _SUMS):
        tenth_bin = load(wholes, at + DEPTH, 4)
        store(wholes, at, load(wholes, at, 4) + tenth_bin)
    for at in range(0, count * _SUMS, _SUMS):
        scale = np.float32(1) / (_norm(wholes, at) + np.float32(0.1 * DEPTH))
        for part in range(at, at + _SUMS, LANES):
            store(wholes, part, minimum(load(wholes, part, LANES) * scale, 0.2))
    for block in range(count):
        at, out = block * _SUMS, (offset + block) * DEPTH
        scale = np.float32(UNIT) / (_norm(wholes, at) + np.float32(0.001))
        for part in range(0, 4 * LANES, LANES):
            store(blocks, out + part, _stored(load(wholes, at + part, LANES) * scale))
        store(blocks, out + 4 * LANES, _stored(load(wholes, at + 4 * LANES, 4) * scale))


@inlined
def _stored(values: Any) -> Any:
    return convert(convert(values + 0.5, np.int32), np.int16)

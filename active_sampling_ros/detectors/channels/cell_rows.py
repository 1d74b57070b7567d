"""The steps that make a row of `features`' cells, in the order in which they are taken.

Pixels are int16, sixteen to a vector. Cells are float32, and a vector holds one channel of LANES
cells until the last step turns them into bytes.

No pixel's angle is ever computed. Let p[k] be the absolute projection of a gradient on the k-th of
six directions. Then p[k-1] + p[k+1] - 2 cos(30°) p[k] is zero unless the gradient lies within 30°
of the normal to direction k, and there it is that bin's share of the gradient. This is linear in
p, so pixels only sum projections, and the bins are taken once for each cell.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.octaves import Bytes
from active_sampling_ros.detectors.channels.resizing import GAIN, Columns, make_columns, resized
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.shuffles import dealt, joined, zipped
from active_sampling_ros.runtime.simd import (
    LANES,
    convert,
    high_product,
    load,
    maximum,
    minimum,
    pair_products,
    repeat,
    sqrt,
    store,
)

CELL = 4
DEPTH = 16
WIDEST = 60  # cells of a row at a time, whose pixels then stay in the first-level cache

Floats = NDArray[np.float32]

_COS_30 = math.sqrt(3) / 2
_ROOT_3 = round(math.sqrt(3) * 2**14)
_DARK = 4  # added before the square root, which would otherwise magnify noise in the shadows
_FAINT = 6.0  # a cell's magnitude at which normalising gives it half of full strength
_CHROMA_GAIN = 640.0

_ROOT = math.sqrt(GAIN)  # a square root of 1, as stored in int16
_UNIT = 2 * _ROOT  # and a gradient of 1, as summed
_WORDS = 2 * LANES  # of int16, in one vector
_ROOM = WIDEST + 12  # for a row of cells, with its margins, in whole vectors
_PIXEL_ROOM = CELL * _ROOM


class Scratch(NamedTuple):
    """One thread's working memory. A row of cells is kept channel by channel."""

    fine: Columns  # of pixels
    coarse: Columns  # of cells
    roots: NDArray[np.int16]  # the last eight rows of pixels, in rotation
    sums: Floats  # channels 0 to 7 of the last four rows of cells, likewise
    down: Floats  # channels 0 to 6 of a row, smoothed down its columns
    chroma: Floats


@kernel
def make_scratch() -> Scratch:
    """Its colour is that of a grey frame, until `take_chroma` changes it."""
    return Scratch(
        make_columns(_PIXEL_ROOM),
        make_columns(_ROOM),
        np.zeros(8 * _PIXEL_ROOM, np.int16),
        np.zeros(4 * 8 * _ROOM, np.float32),
        np.zeros(7 * _ROOM, np.float32),
        np.full(2 * _ROOM, 128, np.float32),
    )


@inlined
def _roots_of(line: int) -> int:
    return (line & 7) * _PIXEL_ROOM


@inlined
def _sums_of(row: int, channel: int) -> int:
    return ((row & 3) * 8 + channel) * _ROOM


@inlined
def take_roots(pixels: Bytes, sources: Any, scratch: Scratch, line: int, width: int) -> None:
    for column in range(0, width, _WORDS):
        left = resized(pixels, sources, scratch.fine, column)
        grey = joined(left, resized(pixels, sources, scratch.fine, column + LANES))
        roots = convert(sqrt(convert(grey + _DARK * GAIN, np.float32)), np.int32)
        store(scratch.roots, _roots_of(line) + column, convert(roots, np.int16))


@inlined
def take_chroma(pixels: Bytes, sources: Any, step: int, scratch: Scratch, count: int) -> None:
    """`sources` are rows of the blue plane, and each further plane is `step` bytes on."""
    (upper, lower, weight), columns = sources, scratch.coarse
    for column in range(0, count, LANES):
        blue = resized(pixels, (upper, lower, weight), columns, column)
        green = resized(pixels, (upper + step, lower + step, weight), columns, column)
        red = resized(pixels, (upper + 2 * step, lower + 2 * step, weight), columns, column)
        gain = _CHROMA_GAIN / convert(blue + green + red + 96 * GAIN, np.float32)
        redness, blueness = red - green, blue - ((red + green) >> 1)
        store(scratch.chroma, column, convert(redness, np.float32) * gain + 128)
        store(scratch.chroma, _ROOM + column, convert(blueness, np.float32) * gain + 128)


@inlined
def _times_root_3(values: Any) -> Any:
    return (high_product(values * 8, _ROOT_3) + 1) >> 1


@inlined
def _project(roots: NDArray[np.int16], line: int, column: int) -> Any:
    """The gradient's absolute projections, the four slanting ones doubled, and then the root."""
    here = _roots_of(line) + column + 1
    dx = load(roots, here + 1, _WORDS) - load(roots, here - 1, _WORDS)
    below, above = _roots_of(line + 1) + column + 1, _roots_of(line - 1) + column + 1
    dy = load(roots, below, _WORDS) - load(roots, above, _WORDS)
    long_x, long_y = _times_root_3(dx), _times_root_3(dy)
    return (
        abs(dx),
        abs(long_x + dy),
        abs(dx + long_y),
        abs(dy),
        abs(long_y - dx),
        abs(dy - long_x),
        load(roots, here, _WORDS),
    )


@inlined
def _added(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5], a[6] + b[6]


@inlined
def _project_four(roots: NDArray[np.int16], line: int, column: int) -> Any:
    sums = _added(_project(roots, line, column), _project(roots, line + 1, column))
    sums = _added(sums, _project(roots, line + 2, column))
    return _added(sums, _project(roots, line + 3, column))


@inlined
def _fours(left: Any, right: Any) -> Any:
    """The sum of each four neighbouring lanes, as float32."""
    ones = convert(joined(repeat(1), repeat(1)), np.int16)
    even, odd = dealt(joined(pair_products(left, ones), pair_products(right, ones)), 2)
    return convert(even + odd, np.float32)


@inlined
def _bin(before: Any, projection: Any, after: Any) -> Any:
    return before + after - projection * (2 * _COS_30)


@inlined
def sum_cells(scratch: Scratch, row: int, count: int) -> None:
    """Sum channels 0 to 7 of a row of cells."""
    for column in range(0, count, LANES):
        a = b = _project_four(scratch.roots, row * CELL, column * CELL)
        if column + LANES // 2 < count:
            b = _project_four(scratch.roots, row * CELL, column * CELL + _WORDS)
        p0, p1, p2 = _fours(a[0], b[0]) * 2, _fours(a[1], b[1]), _fours(a[2], b[2])
        p3, p4, p5 = _fours(a[3], b[3]) * 2, _fours(a[4], b[4]), _fours(a[5], b[5])
        sums, at = scratch.sums, _sums_of(row, 0) + column
        store(sums, at, _bin(p5, p0, p1))
        store(sums, at + _ROOM, _bin(p0, p1, p2))
        store(sums, at + 2 * _ROOM, _bin(p1, p2, p3))
        store(sums, at + 3 * _ROOM, _bin(p2, p3, p4))
        store(sums, at + 4 * _ROOM, _bin(p3, p4, p5))
        store(sums, at + 5 * _ROOM, _bin(p4, p5, p0))
        store(sums, at + 6 * _ROOM, (p0 + p1 + p2 + p3 + p4 + p5) * (2 - 2 * _COS_30))
        store(sums, at + 7 * _ROOM, _fours(a[6], b[6]))


@inlined
def smooth_down(scratch: Scratch, row: int, count: int) -> None:
    for column in range(0, count, LANES):
        for channel in range(7):
            above = load(scratch.sums, _sums_of(row - 1, channel) + column, LANES)
            below = load(scratch.sums, _sums_of(row + 1, channel) + column, LANES)
            here = load(scratch.sums, _sums_of(row, channel) + column, LANES)
            store(scratch.down, channel * _ROOM + column, above + below + here * 2)


@inlined
def _smoothed(scratch: Scratch, channel: int, column: int) -> Any:
    """Sixteen times a channel's mean around each of LANES cells."""
    down, at = scratch.down, channel * _ROOM + column
    return load(down, at, LANES) + load(down, at + 2, LANES) + load(down, at + 1, LANES) * 2


@inlined
def _byte(values: Any) -> Any:
    return convert(minimum(maximum(values, 0), 255), np.int32)


@inlined
def _root(values: Any) -> Any:
    """Square roots spread the values over their bytes."""
    return convert(minimum(sqrt(maximum(values, 0)), 255), np.int32)


@inlined
def _own_pair(scratch: Scratch, at: int, gain: Any, second_gain: Any) -> Any:
    first, second = load(scratch.sums, at, LANES), load(scratch.sums, at + _ROOM, LANES)
    return _root(first * gain) + _root(second * second_gain) * 2**8


@inlined
def _smoothed_pair(scratch: Scratch, channel: int, column: int, gain: Any) -> Any:
    first, second = _smoothed(scratch, channel, column), _smoothed(scratch, channel + 1, column)
    return _root(first * gain) + _root(second * gain) * 2**8


@inlined
def close_row(
    scratch: Scratch, row: int, count: int, words: NDArray[np.int32], offset: int
) -> None:
    """Normalise a row of cells, and gather each one's channels into four little-endian words."""
    for column in range(0, count, LANES):
        gain = 255**2 / (_smoothed(scratch, 6, column) + 16 * _FAINT * _UNIT)
        own, at = gain * (16 / 2), _sums_of(row, 0) + column + 1
        first = _own_pair(scratch, at, own, own)
        first += _own_pair(scratch, at + 2 * _ROOM, own, own) * 2**16
        second = _own_pair(scratch, at + 4 * _ROOM, own, own)
        second += _own_pair(scratch, at + 6 * _ROOM, own, 250 / _ROOT) * 2**16
        third = _smoothed_pair(scratch, 0, column, gain)
        third += _smoothed_pair(scratch, 2, column, gain) * 2**16
        fourth = _smoothed_pair(scratch, 4, column, gain)
        fourth += _byte(load(scratch.chroma, column, LANES)) * 2**16
        fourth += _byte(load(scratch.chroma, _ROOM + column, LANES)) * 2**24
        even, odd = zipped(first, third), zipped(second, fourth)
        _store_four(words, offset + column, even[0], odd[0])
        if column + 4 < count:
            _store_four(words, offset + column + 4, even[1], odd[1])


@inlined
def _store_four(words: NDArray[np.int32], offset: int, even: Any, odd: Any) -> None:
    left, right = zipped(even, odd)
    store(words, offset * (DEPTH // 4), joined(left, right))

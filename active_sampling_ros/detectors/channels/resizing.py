"""Rows of a level, resized bilinearly from a plane of its octave.

A level shrinks its octave by at most two, so the sources of LANES pixels lie within 16 bytes. One
load and one shuffle fetch them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.octaves import Bytes
from active_sampling_ros.detectors.features.pyramid import source_of
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.shuffles import picked
from active_sampling_ros.runtime.simd import LANES, convert, element, load, pair_products, store

_DOWN, _ACROSS = 128, 512  # what the two weights add up to
GAIN = _DOWN * _ACROSS  # a grey level, as `resized` gives it


class Columns(NamedTuple):
    """Where a patch's columns come from."""

    firsts: NDArray[np.int64]  # for each LANES of them, the first of their 16 bytes
    picks: NDArray[np.uint8]  # for each, its two pixels among those
    weights: NDArray[np.int16]  # and their weights


@kernel
def make_columns(most: int) -> Columns:
    firsts = np.empty(most // LANES, np.int64)
    return Columns(firsts, np.empty(2 * most, np.uint8), np.empty(2 * most, np.int16))


@inlined
def aim(columns: Columns, plane: Any, width: int, scale: float, left: int, count: int) -> None:
    """Prepare for `count` columns, from `left` on, of a level that is `width` wide."""
    for start in range(0, count, LANES):
        first = plane.width
        for column in range(start, start + LANES):
            pixel, share = source_of(left + column, width, scale, plane.width)
            first, weight = min(first, pixel), int(share * _ACROSS + 0.5)
            store(columns.picks, 2 * column, np.uint8(pixel))
            store(columns.picks, 2 * column + 1, np.uint8(pixel + 1))
            store(columns.weights, 2 * column, np.int16(_ACROSS - weight))
            store(columns.weights, 2 * column + 1, np.int16(weight))
        store(columns.firsts, start // LANES, first)
    for start in range(0, count, LANES):
        picks = load(columns.picks, 2 * start, 16) - element(columns.firsts, start // LANES)
        store(columns.picks, 2 * start, picks & 15)


@inlined
def source_rows(plane: Any, height: int, scale: float, y: int) -> tuple[int, int, int]:
    """Where the two rows begin that row `y` of a level lies between, and the lower one's weight."""
    row, share = source_of(y, height, scale, plane.height)
    upper = plane.start + row * plane.pitch
    return upper, upper + plane.pitch * (row + 1 < plane.height), int(share * _DOWN + 0.5)


@inlined
def resized(pixels: Bytes, rows: tuple[int, int, int], columns: Columns, column: int) -> Any:
    """LANES pixels from `column` on, which is a multiple of LANES, as int32."""
    first, picks = element(columns.firsts, column >> 3), load(columns.picks, 2 * column, 16)
    upper = convert(picked(load(pixels, rows[0] + first, 16), picks), np.int16)
    lower = convert(picked(load(pixels, rows[1] + first, 16), picks), np.int16)
    blended = upper * (_DOWN - rows[2]) + lower * rows[2]
    return pair_products(blended, load(columns.weights, 2 * column, 16))

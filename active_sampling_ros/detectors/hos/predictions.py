"""From integral images to a feature's predictions, a vector of locations at a time.

objectness.py has a picture of how the working arrays are indexed.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.features import JOINS, FeatureTable
from active_sampling_ros.detectors.hos.planes import WIDE, Planes
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import convert, element, load, maximum, store, where

Corners = NDArray[np.int64]  # of each rectangle, as flat offsets in the planes
Floats = NDArray[np.float32]

NARROW = 8  # the lanes of a vector in a small patch, whose sums take little over half the time
NO_PEAK = -1e30
CLOSED = -1e20  # the value of a feature whose gate is shut; no θ is this low
CONTRAST_FLOOR = 8.0  # in grey levels; keeps the dark from noise

_ZEROS = np.zeros(WIDE, np.float32)
_MEAN, _DIFFERENCE, _PRODUCT, _CONTRAST, _GATED = range(len(JOINS))


class Vectors(NamedTuple):
    """The vectors of a feature image, in threes. The last is repeated to make up the number."""

    sources: NDArray[np.int64]  # flat offsets in the planes
    targets: NDArray[np.int64]  # and in the working arrays
    lanes: NDArray[np.uint16]  # for each, all bits if it is part of the image
    present: NDArray[np.uint16]  # for each three, the axes that occur in those lanes
    narrow: bool  # whether NARROW lanes hold each row


class Scratch(NamedTuple):
    """One thread's working memory."""

    corners: Corners
    whole: Vectors
    inner: Vectors  # less a border of one location, which only the search for peaks needs
    axes: NDArray[np.uint16]  # a copy of the planes'
    values: Floats  # the feature image
    peaks: Floats  # the predictions' confidences, and NO_PEAK elsewhere
    kept: NDArray[np.uint8]  # 255 at the peaks of at least θ
    objectness: NDArray[np.uint8]
    pitch: int  # of those four, and of `axes`
    step: int  # from one column to the next, which is more than 1 in interleaved patches


@kernel
def _vectors(columns: int, rows: int, step: int, stride: int, border: int) -> Vectors:
    pitch, left, right = -(-columns * step // WIDE) * WIDE, border * step, (columns - border) * step
    narrow = right - left <= NARROW
    start = left if narrow else left // WIDE * WIDE
    across = -(-(right - start) // WIDE)
    count = max(across, 0) * max(rows - 2 * border, 0)
    padded = -(-count // 3) * 3
    sources, targets = np.empty(padded, np.int64), np.empty(padded, np.int64)
    lanes = np.empty(padded * WIDE, np.uint16)
    for index in range(padded):
        row, column = divmod(min(index, count - 1), across)
        row, column = row + border, start + column * WIDE
        sources[index], targets[index] = row * stride + column, row * pitch + column
        for lane in range(WIDE):
            lanes[index * WIDE + lane] = 0xFFFF if left <= column + lane < right else 0
    return Vectors(sources, targets, lanes, np.empty(padded // 3, np.uint16), narrow)


@kernel
def corners_in(planes: Planes, table: FeatureTable, step: int) -> Corners:
    (_, plane_rows, stride), halved, rectangles = planes.shape, table.halved, table.rectangles
    corners = np.empty((len(rectangles), 4), np.int64)
    for index in range(len(corners)):
        for corner in range(4):
            x = rectangles[index, 1] + (corner & 1) * rectangles[index, 3]
            y = rectangles[index, 2] + (corner >> 1) * rectangles[index, 4]
            phase = (rectangles[index, 0] << 2 * halved) + 2 * (y & halved) + (x & halved)
            row = phase * plane_rows + (y >> halved)
            corners[index, corner] = row * stride + (x >> halved) * step
    return corners


@kernel
def make_scratch(corners: Corners, stride: int, columns: int, rows: int, step: int) -> Scratch:
    """Working memory for feature images of this size, from planes whose rows are `stride` apart."""
    pitch = -(-columns * step // WIDE) * WIDE
    whole, inner = (
        _vectors(columns, rows, step, stride, 0),
        _vectors(columns, rows, step, stride, 1),
    )
    size = rows * pitch + 8 * WIDE  # with room for the last vectors
    values, peaks = np.zeros(size, np.float32), np.zeros(size, np.float32)
    kept, objectness = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
    axes = np.zeros(size, np.uint16)
    return Scratch(corners, whole, inner, axes, values, peaks, kept, objectness, pitch, step)


@inlined
def _sum(planes: Planes, corners: Any, at: int, lanes: int) -> Any:
    total = load(planes, at + corners[0], lanes) - load(planes, at + corners[1], lanes)
    total += load(planes, at + corners[3], lanes) - load(planes, at + corners[2], lanes)
    return convert(convert(total, np.int32), np.float32)


@inlined
def _term(planes: Planes, sums: Any, start: int, stop: int, at: Any, lanes: int) -> Any:
    """A term at three places. One at a time, the loops would cost more than the sums."""
    a = b = c = load(_ZEROS, 0, lanes)
    for index in range(np.uint64(start), np.uint64(stop)):
        corners, weight = load(sums[0], 4 * index, 4), sums[1][index]
        a += _sum(planes, corners, at[0], lanes) * weight
        b += _sum(planes, corners, at[1], lanes) * weight
        c += _sum(planes, corners, at[2], lanes) * weight
    return a, b, c


@inlined
def _joined(a: Any, b: Any, how: Any) -> Any:
    join, sign, gate = how
    if join == _GATED:
        return where(b * sign < gate, sign * CLOSED, a)
    if join == _MEAN:
        return (a + b) * 0.5
    if join == _DIFFERENCE:
        return a - b
    if join == _PRODUCT:
        return a * b
    return (a - b) / (abs(a) + abs(b) + CONTRAST_FLOOR)


@inlined
def move_to(planes: Planes, table: FeatureTable, x: int, y: int, scratch: Scratch) -> int:
    """Make `scratch` ready for feature images from x, y on. Returns that place's flat offset."""
    count, rows, stride = planes.shape
    origin = y * stride + x * scratch.step
    axes = origin + (count - (1 << 2 * table.halved)) * rows * stride
    for index in range(len(scratch.whole.sources)):
        own = load(planes, axes + scratch.whole.sources[index], WIDE)
        store(scratch.axes, scratch.whole.targets[index], own)
    _note_axes(scratch.whole, scratch.axes)
    _note_axes(scratch.inner, scratch.axes)
    return origin


@inlined
def _note_axes(vectors: Vectors, axes: NDArray[np.uint16]) -> None:
    for three in range(len(vectors.present)):
        present = 0
        for index in range(3 * three, 3 * three + 3):
            own = load(axes, vectors.targets[index], WIDE) & load(vectors.lanes, index * WIDE, WIDE)
            for lane in range(WIDE):
                present |= own[lane]
        vectors.present[three] = present


@inlined
def _unless_barred(best: Any, value: Any, axes: Any, barred: int) -> Any:
    return where(convert(axes, np.int32) & barred == 0, maximum(best, value), best)


@inlined
def _fill_feature(
    planes: Planes,
    table: FeatureTable,
    number: int,
    origin: int,
    scratch: Scratch,
    vectors: Vectors,
    out: Floats,
    lanes: int,
) -> None:
    features, ranges, sums = table.features, table.orientations, (scratch.corners, table.weights)
    sign = features[number, 3]
    join = (features[number, 2], sign, table.gates[number])
    first, stop = np.uint64(features[number, 0]), np.uint64(features[number, 1])
    for three in range(len(vectors.present)):
        at, to = _three(vectors.sources, three, origin), _three(vectors.targets, three, 0)
        best_a = best_b = best_c = load(_ZEROS, 0, lanes) + NO_PEAK
        present = element(vectors.present, three)
        for row in range(first, stop):
            barred = ranges[row, 4]
            if barred and not present & ~barred:
                continue
            a, b, c = _term(planes, sums, ranges[row, 0], ranges[row, 1], at, lanes)
            if ranges[row, 3]:
                d, e, f = _term(planes, sums, ranges[row, 2], ranges[row, 3], at, lanes)
                a, b, c = _joined(a, d, join), _joined(b, e, join), _joined(c, f, join)
            best_a = _unless_barred(best_a, a, load(scratch.axes, to[0], lanes), barred)
            best_b = _unless_barred(best_b, b, load(scratch.axes, to[1], lanes), barred)
            best_c = _unless_barred(best_c, c, load(scratch.axes, to[2], lanes), barred)
        store(out, to[0], best_a * sign)
        store(out, to[1], best_b * sign)
        store(out, to[2], best_c * sign)


@inlined
def _three(offsets: NDArray[np.int64], three: int, origin: int) -> tuple[int, int, int]:
    at = 3 * three
    a, b, c = element(offsets, at), element(offsets, at + 1), element(offsets, at + 2)
    return origin + a, origin + b, origin + c


@inlined
def _largest(values: Floats, beside: int, middle: int, step: int) -> Any:
    """The largest of one neighbour in the same row, and three in the row above or below."""
    corners = maximum(load(values, middle - step, WIDE), load(values, middle + step, WIDE))
    return maximum(corners, maximum(load(values, middle, WIDE), load(values, beside, WIDE)))


@inlined
def predict(
    planes: Planes, table: FeatureTable, number: int, origin: int, rows: int, scratch: Scratch
) -> None:
    """Fill `scratch.peaks` with one feature's predictions, from where it was moved to."""
    values, pitch, step = scratch.values, scratch.pitch, scratch.step
    dense = table.features[number, 4]
    vectors, out = (scratch.inner, scratch.peaks) if dense else (scratch.whole, values)
    if vectors.narrow:
        _fill_feature(planes, table, number, origin, scratch, vectors, out, NARROW)
    else:
        _fill_feature(planes, table, number, origin, scratch, vectors, out, WIDE)
    if dense:
        return
    for at in range(pitch + step, (rows - 1) * pitch - step, WIDE):
        value = load(values, at, WIDE)
        # A tie goes to the first of the two, which leaves one point on a plateau.
        peak = where(value > _largest(values, at - step, at - pitch, step), value, NO_PEAK)
        peak = where(_largest(values, at + step, at + pitch, step) > value, NO_PEAK, peak)
        store(scratch.peaks, at, peak)

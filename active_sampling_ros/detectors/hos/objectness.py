"""From integral images to peaks and objectness, sixteen locations at a time.

A patch is (x, y, width, height) in the planes' pixels. Its working arrays are flat, with rows of
whole vectors and a margin. What spills from one row's end into the next stays in that margin.

          0         edge             edge + width      pitch
        0 +---------+----------------+---------+-------+
          | halo                               | spare |    at = row * pitch + column
     edge +         +----------------+         |       |
          |         | patch    at    |         |       |    the neighbour dx, dy away is
          |         +----------------+         |       |    at + dy * pitch + dx
     rows +------------------------------------+-------+

Each step reads its neighbours, and so is right on a smaller area than the step before:

    values --1--> peaks --kernel's reach--> objectness, H --SMOOTHING--> responses on the patch
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.features import JOINS, REACH, FeatureTable
from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable, Rings
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import convert, load, maximum, store, where

Planes = NDArray[np.uint16]  # (filters, rows, columns): an integral image for each filter
Patches = NDArray[np.int32]
Floats = NDArray[np.float32]

WIDE = 16  # the lanes of a vector. Planes have this many columns to spare, for the last one.
SMOOTHING = 1  # responses are H averaged this far each way
NO_PEAK = -1e30
CLOSED = -1e20  # the value of a feature whose gate is shut; no θ is this low
CONTRAST_FLOOR = 8.0  # in grey levels; keeps the dark from noise

_BYTES = 4 * WIDE
_ALL_ONES = np.full(WIDE, 255, np.uint8)
_ZEROS = np.zeros(WIDE, np.float32)
_MEAN, _DIFFERENCE, _PRODUCT, _CONTRAST, _GATED = range(len(JOINS))


class Scratch(NamedTuple):
    """One thread's working memory."""

    corners: NDArray[np.int64]  # of each rectangle, as flat offsets in the planes
    starts: NDArray[np.int64]  # of each vector in the planes, in threes; any spare ones are 0
    values: Floats  # the feature image
    peaks: Floats  # the predictions' confidences, and NO_PEAK elsewhere
    kept: NDArray[np.uint8]  # 255 at the peaks of at least θ
    objectness: NDArray[np.uint8]
    pitch: int  # of those four
    step: int  # from one column to the next, which is more than 1 in interleaved patches


def halo(rings: Rings) -> int:
    """How far beyond a patch its features are needed: for smoothing, the kernel and the peaks."""
    return SMOOTHING + rings.reach + 1


def margin(rings: Rings) -> int:
    """How far beyond a patch the planes must reach. The prior's halo is in steps of two."""
    return REACH + 2 * (rings.reach // 2 + 2)


@kernel
def make_scratch(
    planes: Planes, table: FeatureTable, columns: int, rows: int, step: int
) -> Scratch:
    """Working memory for feature images of this size."""
    (_, plane_rows, stride), halved = planes.shape, table.halved
    corners = np.empty((len(table.rectangles), 4), np.int64)
    for index in range(len(corners)):
        plane, left, top, width, height = table.rectangles[index]
        for corner in range(4):
            x, y = left + (corner & 1) * width, top + (corner >> 1) * height
            phase = (plane << 2 * halved) + 2 * (y & halved) + (x & halved)
            row = phase * plane_rows + (y >> halved)
            corners[index, corner] = row * stride + (x >> halved) * step
    pitch = -(-columns * step // WIDE) * WIDE
    across = pitch // WIDE
    starts = np.zeros(-(-rows * across // 3) * 3, np.int64)
    for index in range(rows * across):
        starts[index] = index // across * stride + index % across * WIDE
    size = len(starts) * WIDE + _BYTES
    values, peaks = np.zeros(size, np.float32), np.zeros(size, np.float32)
    kept, objectness = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
    return Scratch(corners, starts, values, peaks, kept, objectness, pitch, step)


@inlined
def _sum(planes: Planes, corners: Any, at: int) -> Any:
    total = load(planes, at + corners[0], WIDE) - load(planes, at + corners[1], WIDE)
    total += load(planes, at + corners[3], WIDE) - load(planes, at + corners[2], WIDE)
    return convert(convert(total, np.int32), np.float32)


@inlined
def _term(planes: Planes, scratch: Scratch, weights: Floats, start: int, stop: int, at: Any) -> Any:
    """A term at three places. One at a time, the loops would cost more than the sums."""
    a = b = c = load(_ZEROS, 0, WIDE)
    for index in range(np.uint64(start), np.uint64(stop)):
        corners = load(scratch.corners, 4 * index, 4)
        a += _sum(planes, corners, at[0]) * weights[index]
        b += _sum(planes, corners, at[1]) * weights[index]
        c += _sum(planes, corners, at[2]) * weights[index]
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
def _fill_feature(
    planes: Planes, table: FeatureTable, number: int, origin: int, scratch: Scratch
) -> None:
    features, orientations, weights, starts = (
        table.features,
        table.orientations,
        table.weights,
        scratch.starts,
    )
    sign = features[number, 3]
    join = (features[number, 2], sign, table.gates[number])
    for index in range(0, len(starts), 3):
        at = (origin + starts[index], origin + starts[index + 1], origin + starts[index + 2])
        best_a = best_b = best_c = load(_ZEROS, 0, WIDE) + NO_PEAK
        for orientation in range(np.uint64(features[number, 0]), np.uint64(features[number, 1])):
            a, b, c = _term(
                planes,
                scratch,
                weights,
                orientations[orientation, 0],
                orientations[orientation, 1],
                at,
            )
            if orientations[orientation, 2] > orientations[orientation, 1]:
                d, e, f = _term(
                    planes,
                    scratch,
                    weights,
                    orientations[orientation, 1],
                    orientations[orientation, 2],
                    at,
                )
                a, b, c = _joined(a, d, join), _joined(b, e, join), _joined(c, f, join)
            best_a, best_b, best_c = maximum(best_a, a), maximum(best_b, b), maximum(best_c, c)
        store(scratch.values, index * WIDE, best_a * sign)
        store(scratch.values, (index + 1) * WIDE, best_b * sign)
        store(scratch.values, (index + 2) * WIDE, best_c * sign)


@inlined
def _largest(values: Floats, beside: int, middle: int, step: int) -> Any:
    """The largest of one neighbour in the same row, and three in the row above or below."""
    corners = maximum(load(values, middle - step, WIDE), load(values, middle + step, WIDE))
    return maximum(corners, maximum(load(values, middle, WIDE), load(values, beside, WIDE)))


@inlined
def predict(
    planes: Planes, table: FeatureTable, number: int, x: int, y: int, rows: int, scratch: Scratch
) -> None:
    """Fill `scratch.peaks` with one feature's predictions, from x, y on."""
    values, pitch, step = scratch.values, scratch.pitch, scratch.step
    _fill_feature(planes, table, number, y * planes.shape[2] + x * step, scratch)
    dense = table.features[number, 4]
    for at in range(pitch + step, (rows - 1) * pitch - step, WIDE):
        value = load(values, at, WIDE)
        if not dense:
            # A tie goes to the first of the two, which leaves one point on a plateau.
            peak = where(value > _largest(values, at - step, at - pitch, step), value, NO_PEAK)
            value = where(_largest(values, at + step, at + pitch, step) > value, NO_PEAK, peak)
        store(scratch.peaks, at, value)


@inlined
def _objectness(scratch: Scratch, rings: Rings, theta: float, first: int, stop: int) -> None:
    """Equation 2, in 255ths. The largest C stands in for their sum, which keeps f at most 1."""
    for at in range(0, len(scratch.starts) * WIDE, WIDE):
        kept = where(load(scratch.peaks, at, WIDE) < theta, 0, load(_ALL_ONES, 0, WIDE))
        store(scratch.kept, at, kept)
    for at in range(first, stop, _BYTES):
        best = load(scratch.kept, at, _BYTES) & 0
        for index in range(len(rings.levels)):
            offset = rings.offsets[index, 0] + rings.offsets[index, 1] * scratch.pitch
            best = maximum(best, load(scratch.kept, at + offset, _BYTES) & rings.levels[index])
        store(scratch.objectness, at, best)


@inlined
def _hit_or_shift(scratch: Scratch, alpha: float, shift: float, at: int) -> Any:
    """Equation 3."""
    found = convert(convert(load(scratch.objectness, at, WIDE), np.int32), np.float32)
    return where(found > 0, found * (alpha / 255), -shift)


@inlined
def _smooth(master: Floats, start: int, stop: int, scratch: Scratch) -> None:
    """Leave in `scratch.values` the mean over a square around each location."""
    for at in range(start, stop, WIDE):
        total = load(_ZEROS, 0, WIDE)
        for y in range(-SMOOTHING, SMOOTHING + 1):
            for x in range(-SMOOTHING, SMOOTHING + 1):
                total += load(master, at + y * scratch.pitch + x, WIDE)
        store(scratch.values, at, total / (2 * SMOOTHING + 1) ** 2)


@inlined
def _own_rows(top: int, height: int, index: int, part: int, parts: int) -> tuple[int, int]:
    """A thread's rows of a patch. Threads share a tall patch, and take turns at the others."""
    if height < 4 * parts:
        return top, height if index % parts == part else 0
    skipped = height * part // parts
    return top + skipped, height * (part + 1) // parts - skipped


@kernel
def respond(
    planes: Planes, table: HypothesisTable, patches: Patches, out: Floats, part: int, parts: int
) -> None:
    """Write the master hypothesis (equation 4), lightly smoothed, into these patches of `out`.

    `out` has the planes' coordinates. A location's value does not depend on its patch.
    """
    steps, reach = table.steps, table.rings.reach
    edge = SMOOTHING + reach + 1
    scratch, shape = make_scratch(planes, table.features, 0, 0, 1), (0, 0)
    for index in range(len(patches)):
        top, height = _own_rows(patches[index, 1], patches[index, 3], index, part, parts)
        x, y, width = patches[index, 0] - edge, top - edge, patches[index, 2]
        if not height:
            continue
        rows = height + 2 * edge
        if shape != (width, height):
            shape = (int(width), int(height))
            scratch = make_scratch(planes, table.features, width + 2 * edge, rows, 1)
        pitch, master = scratch.pitch, np.zeros(len(scratch.values), np.float32)
        first = (reach + 1) * (pitch + 1)
        for number in range(len(table.steps)):
            predict(planes, table.features, number, x, y, rows, scratch)
            _objectness(scratch, table.rings, steps[number, 0], first, rows * pitch - first)
            for at in range(first, rows * pitch - first, WIDE):
                vote = _hit_or_shift(scratch, steps[number, 1], steps[number, 2], at)
                store(master, at, load(master, at, WIDE) + vote)
        first = edge * (pitch + 1)
        _smooth(master, first, rows * pitch - first, scratch)
        for row in range(edge, edge + height):
            for column in range(edge, edge + width):
                out[y + row, x + column] = scratch.values[row * pitch + column]

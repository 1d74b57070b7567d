"""From predictions to objectness and the master hypothesis.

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

from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.features import REACH
from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable, Rings
from active_sampling_ros.detectors.hos.planes import WIDE, Planes
from active_sampling_ros.detectors.hos.predictions import (
    Corners,
    Floats,
    Scratch,
    make_scratch,
    move_to,
    predict,
)
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import convert, load, maximum, store, where

Patches = NDArray[np.int32]

SMOOTHING = 1  # responses are H averaged this far each way

_BYTES = 4 * WIDE
_ALL_ONES = np.full(WIDE, 255, np.uint8)
_ZEROS = np.zeros(WIDE, np.float32)


def halo(rings: Rings) -> int:
    """How far beyond a patch its features are needed: for smoothing, the kernel and the peaks."""
    return SMOOTHING + rings.reach + 1


def margin(rings: Rings) -> int:
    """How far beyond a patch the planes must reach. The prior's halo is in steps of two."""
    return REACH + 2 * (max(rings.reach // 2, min(rings.reach, 1)) + 2)


@inlined
def _objectness(scratch: Scratch, rings: Rings, theta: float, first: int, stop: int) -> None:
    """Equation 2, in 255ths. The largest C stands in for their sum, which keeps f at most 1."""
    for at in scratch.inner.targets:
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
def _add_hypotheses(
    planes: Planes, table: HypothesisTable, origin: int, rows: int, scratch: Scratch, master: Floats
) -> None:
    """Equation 4."""
    first = (table.rings.reach + 1) * (scratch.pitch + 1)
    stop = rows * scratch.pitch - first
    for number in range(len(table.steps)):
        theta, alpha, shift = table.steps[number, 0], table.steps[number, 1], table.steps[number, 2]
        predict(planes, table.features, number, origin, rows, scratch)
        if table.rings.reach:
            _objectness(scratch, table.rings, theta, first, stop)
            for at in range(first, stop, WIDE):
                store(master, at, load(master, at, WIDE) + _hit_or_shift(scratch, alpha, shift, at))
        else:  # a prediction is felt only where it is made, so f is 0 or 1
            for at in range(first, stop, WIDE):
                sums, missed = load(master, at, WIDE), load(scratch.peaks, at, WIDE) < theta
                store(master, at, where(missed, sums - shift, sums + alpha))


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
    planes: Planes,
    table: HypothesisTable,
    corners: Corners,
    patches: Patches,
    out: Floats,
    part: int,
    parts: int,
) -> None:
    """Write the master hypothesis (equation 4), lightly smoothed, into these patches of `out`.

    `out` has the planes' coordinates. A location's value does not depend on its patch.
    """
    edge = SMOOTHING + table.rings.reach + 1
    stride = planes.shape[2]
    scratch, shape = make_scratch(corners, stride, 0, 0, 1), (0, 0)
    for index in range(len(patches)):
        top, height = _own_rows(patches[index, 1], patches[index, 3], index, part, parts)
        x, y, width = patches[index, 0] - edge, top - edge, patches[index, 2]
        if not height:
            continue
        rows = height + 2 * edge
        if shape != (width, height):
            shape = (int(width), int(height))
            scratch = make_scratch(corners, stride, width + 2 * edge, rows, 1)
        pitch, master = scratch.pitch, np.zeros(len(scratch.values), np.float32)
        origin = move_to(planes, table.features, x, y, scratch)
        _add_hypotheses(planes, table, origin, rows, scratch, master)
        first = edge * (pitch + 1)
        _smooth(master, first, rows * pitch - first, scratch)
        for row in range(edge, edge + height):
            for column in range(edge, edge + width):
                out[y + row, x + column] = scratch.values[row * pitch + column]

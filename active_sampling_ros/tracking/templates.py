"""Finding a box again by its pixels: weighted, normalised cross-correlation of small templates.

Every box is sampled on the same grid, straight from the frame, so its cost is the same at any size:

    +-----------------------+   the patch that is searched, in samples
    |      +---------+      |
    |<---->| SIDE x  |      |   REACH_X on each side, and REACH_Y above and below
    |      |  SIDE   |      |   the template: the box and a thin rim, weighted towards its middle
    |      +---------+      |
    +-----------------------+
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Box
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import element, load, maximum, sqrt, store

SIDE = 16
REACH_X, REACH_Y = 8, 5
ACROSS, DOWN = 2 * REACH_X, 2 * REACH_Y + 1  # offsets that are tried; a row of them is one vector
COVER = 1.15  # of the box's sides: an object of one colour has nothing to follow but its outline
NOISE = 4.0  # grey levels: a template with less contrast than this matches nothing well
RELUCTANCE = 0.003  # similarity lost for each squared sample away from where a box was expected

Templates = NDArray[np.float32]  # (N, SIDE, SIDE)

_BELL = np.sin(np.linspace(0, np.pi, SIDE + 4)[2:-2])
_WEIGHTS = (np.outer(_BELL, _BELL) / _BELL.sum() ** 2).astype(np.float32)


class Scratch(NamedTuple):
    """Working memory."""

    patch: Any
    fresh: Any  # a template
    columns: Any  # the byte in a row of the frame at which each half sample lies
    similarities: Any


@kernel
def new_scratch() -> Scratch:
    return Scratch(
        np.empty((SIDE + 2 * REACH_Y, SIDE + 2 * REACH_X), np.float32),
        np.empty((SIDE, SIDE), np.float32),
        np.empty(2 * (SIDE + 2 * REACH_X), np.int64),
        np.empty((DOWN, ACROSS), np.float32),
    )


@inlined
def find_template(pixels: Image, box: Box, offset: Any, template: Any, scratch: Scratch) -> Any:
    """How far a template lies from `box`, as x and y in pixels, and its similarity up to 1.

    It is sought around this `offset` from the box.
    """
    across, down = offset
    moved = (box[0] + across, box[1] + down, box[2] + across, box[3] + down)
    _sample(pixels, moved, scratch.patch, scratch.columns)
    _correlate(scratch.patch, template, _WEIGHTS, scratch.similarities)
    x, y, similarity = _peak(scratch.similarities)
    x_step, y_step = _steps(box)
    return across + x * x_step, down + y * y_step, similarity


@inlined
def renew_template(
    pixels: Image, box: Box, old: Any, share: float, new: Any, scratch: Scratch
) -> None:
    """Fill `new` with `old`, moved by this `share` towards what lies in `box`."""
    _sample(pixels, box, scratch.fresh, scratch.columns)
    for y in range(SIDE):
        for x in range(SIDE):
            new[y, x] = old[y, x] + np.float32(share) * (scratch.fresh[y, x] - old[y, x])


@inlined
def _steps(box: Box) -> tuple[float, float]:
    return (box[2] - box[0]) * COVER / SIDE, (box[3] - box[1]) * COVER / SIDE


@inlined
def _sample(pixels: Image, box: Box, out: Any, columns: Any) -> None:
    """Fill `out`, centred on a box. A sample is the brightness of four points, against aliasing."""
    height, width, channels = pixels.shape
    (x_step, y_step), middle, last = _steps(box), channels // 2, channels - 1
    left = (box[0] + box[2] - out.shape[1] * x_step) / 2
    top = (box[1] + box[3] - out.shape[0] * y_step) / 2
    for half in range(2 * out.shape[1]):
        columns[half] = int(min(max(left + (half + 0.5) * x_step / 2, 0.0), width - 1.0)) * channels
    for row in range(out.shape[0]):
        upper = int(min(max(top + (row + 0.25) * y_step, 0.0), height - 1.0)) * width * channels
        lower = int(min(max(top + (row + 0.75) * y_step, 0.0), height - 1.0)) * width * channels
        for column in range(out.shape[1]):
            one, other, total = element(columns, 2 * column), element(columns, 2 * column + 1), 0
            for at in (upper + one, upper + other, lower + one, lower + other):
                total += element(pixels, at) + element(pixels, at + middle)
                total += element(pixels, at + last)
            out[row, column] = total * np.float32(1 / 12) - np.float32(128)


@inlined
def _correlate(patch: Any, template: Any, weights: Any, similarities: Any) -> None:
    """The similarity at each offset. The noise term makes two blank pictures alike."""
    mean = variance = np.float32(0)
    for y, x in np.ndindex(SIDE, SIDE):
        mean += weights[y, x] * template[y, x]
        variance += weights[y, x] * template[y, x] ** 2
    noise = np.float32(NOISE**2)
    spread = np.sqrt(max(variance - mean * mean, np.float32(0)) + noise)
    for offset in range(DOWN):
        sums = squares = products = load(patch, 0, ACROSS) * 0
        for y in range(SIDE):
            for x in range(SIDE):
                values = load(patch, (y + offset) * patch.shape[1] + x, ACROSS)
                weighted = values * element(weights, y * SIDE + x)
                sums += weighted
                squares += weighted * values
                products += weighted * element(template, y * SIDE + x)
        spreads = sqrt(maximum(squares - sums * sums, 0) + noise) * spread
        store(similarities, offset * ACROSS, (products - sums * mean + noise) / spreads)


@inlined
def _between(before: float, peak: float, after: float) -> float:
    """How far from the middle of three samples their parabola peaks."""
    return min(max((after - before) / max(2 * (2 * peak - before - after), 1e-6), -0.5), 0.5)


@inlined
def _peak(similarities: Any) -> tuple[float, float, float]:
    best, x, y = -np.inf, REACH_X, REACH_Y
    for row in range(1, DOWN - 1):
        for column in range(1, ACROSS - 1):
            away = (column - REACH_X) ** 2 + (row - REACH_Y) ** 2
            fit = similarities[row, column] - RELUCTANCE * away
            if fit > best:
                best, x, y = fit, column, row
    peak = similarities[y, x]
    across = x - REACH_X + _between(similarities[y, x - 1], peak, similarities[y, x + 1])
    return (
        across,
        y - REACH_Y + _between(similarities[y - 1, x], peak, similarities[y + 1, x]),
        peak,
    )

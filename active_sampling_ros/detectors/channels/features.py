"""Aggregated channel features: sixteen bytes for each cell of 4x4 pixels.

    0-5    the gradient in six directions, summed over the cell
    6, 7   its magnitude, and the brightness
    8-13   the six directions again, smoothed over the cell and its eight neighbours
    14, 15 red against green, and blue against yellow

Gradients are divided by the smoothed magnitude, so that contrast matters little. They come from
brightness alone, so a grey camera changes only the last two bytes.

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

from active_sampling_ros.detectors.channels.octaves import Octaves
from active_sampling_ros.detectors.features.cell_grid import Patches
from active_sampling_ros.detectors.features.gradients import gradient
from active_sampling_ros.detectors.features.pyramid import (
    Resizer,
    aim,
    blend_rows,
    colour_at,
    grey_at,
    make_resizer,
)
from active_sampling_ros.geometry.windows import Levels
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import (
    LANES,
    convert,
    load,
    maximum,
    minimum,
    repeat,
    sqrt,
    store,
    vector,
    where,
)

CELL = 4
DEPTH = 16
WIDEST = 62  # cells in a patch's row: its rows of pixels then stay in the first-level cache

Floats = NDArray[np.float32]
Cells = NDArray[np.uint8]

_COS_30 = math.sqrt(3) / 2
_DARK = 4.0  # added before the square root, which would otherwise magnify noise in the shadows
_FAINT = 6.0  # a cell's magnitude at which normalising gives it half of full strength
_CHROMA_GAIN = 640.0


def mirrored_features(span: tuple[int, int]) -> NDArray[np.intp]:
    """For each byte of a window of `span` cells, the one that a mirror turns it into."""
    channels = [0, 5, 4, 3, 2, 1, 6, 7, 8, 13, 12, 11, 10, 9, 14, 15]
    features = np.arange(span[1] * span[0] * DEPTH).reshape(span[1], span[0], DEPTH)
    return features[:, ::-1, channels].ravel()


class _View(NamedTuple):
    """A level as the pyramid's kernels take it, measured against an octave and not the frame."""

    width: int
    height: int
    x_scale: float
    y_scale: float


@kernel
def fill_cells(
    fields: Any, levels: Levels, margin: int, patches: Patches, cells: Cells, part: int, parts: int
) -> None:
    """Compute the cells of patches[part::parts], up to `margin` pixels outside their levels.

    `fields` are those of Octaves.
    """
    octaves = Octaves(*fields)
    widest = 0
    for index in range(part, len(patches), parts):
        widest = max(widest, patches[index].columns)
    room = _whole_vectors(widest + 2)
    roots = np.empty((8, room * CELL + LANES), np.float32)  # the last rows of pixels, in rotation
    sums = np.empty((4, room * LANES), np.float32)  # and of cells
    chroma = np.empty((2, room), np.float32)
    for index in range(part, len(patches), parts):
        patch = patches[index]
        level, octave = levels[patch.level], octaves.of_level[patch.level]
        if not _trim(patch, level, margin):
            continue
        x_scale, y_scale = level.x_scale / (1 << octave), level.y_scale / (1 << octave)
        fine = _View(level.width, level.height, x_scale, y_scale)
        coarse = _View(-(-level.width // CELL), -(-level.height // CELL), x_scale, y_scale)
        grey = make_resizer(octaves.grey[octave], 1, roots.shape[1])
        colour = make_resizer(octaves.colour[octave], 3, room)

        # Smoothing needs one more cell on every side, and the gradient one more pixel.
        width = _whole_vectors((patch.columns + 2) * CELL)
        grey_span = aim(grey, fine, patch.x - CELL - 1, width + LANES)
        colour_span = aim(colour, coarse, _nearest_cell(patch.x), _whole_vectors(patch.columns))
        for y in range(-CELL - 1, (patch.rows + 1) * CELL + 1):
            blend_rows(grey, fine, patch.y + y, grey_span)
            _take_roots(grey, width + LANES, roots, y)
            if y < 0 or y % CELL:
                continue
            row = y // CELL - 2  # the row of cells whose lower neighbour is now whole
            _sum_cells(roots, row + 1, width, sums)
            if row >= 0:
                blend_rows(colour, coarse, _nearest_cell(patch.y) + row, colour_span)
                _take_chroma(colour, patch.columns, chroma)
                _close_row(sums, chroma, row, patch.columns, cells, patch.place + row * patch.pitch)


@inlined
def _trim(patch: Any, level: Any, margin: int) -> bool:
    """Drop the cells that lie wholly past the margin. Returns whether any are left."""
    left, top = max((-margin - patch.x) // CELL, 0), max((-margin - patch.y) // CELL, 0)
    right = min(-((patch.x - level.width - margin) // CELL), patch.columns)
    bottom = min(-((patch.y - level.height - margin) // CELL), patch.rows)
    patch.x, patch.y = patch.x + left * CELL, patch.y + top * CELL
    patch.columns, patch.rows = right - left, bottom - top
    patch.place += top * patch.pitch + left
    return left < right and top < bottom


@inlined
def _whole_vectors(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@inlined
def _nearest_cell(position: int) -> int:
    return (position + CELL // 2) // CELL


@inlined
def _row_start(ring: Floats, row: int) -> int:
    return (row & (len(ring) - 1)) * ring.shape[1]


@inlined
def _take_roots(grey: Resizer, width: int, roots: Floats, y: int) -> None:
    start = _row_start(roots, y)
    for column in range(0, width, LANES):
        store(roots, start + column, sqrt(grey_at(grey, column) + _DARK))


@inlined
def _take_chroma(colour: Resizer, columns: int, chroma: Floats) -> None:
    for column in range(0, columns, LANES):
        blue, green, red = colour_at(colour, column)
        gain = _CHROMA_GAIN / (blue + green + red + 96)
        store(chroma, column, (red - green) * gain + 128)
        store(chroma, chroma.shape[1] + column, (blue - (red + green) * 0.5) * gain + 128)


@inlined
def _pair_sums(a: Any, b: Any) -> Any:
    """The sums of neighbouring lanes: in each half, two of `a` and then two of `b`."""
    even = vector((a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]))
    return even + vector((a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]))


@inlined
def _bin(before: Any, projection: Any, after: Any) -> Any:
    return before + after - projection * (2 * _COS_30)


@inlined
def _sum_cells(roots: Floats, row: int, width: int, sums: Floats) -> None:
    """Sum a row of cells, two at a time. Each becomes one vector: its channels 0 to 7."""
    for column in range(0, width, LANES):
        p0 = p1 = p2 = p3 = p4 = p5 = brightness = repeat(np.float32(0))
        for step in range(CELL):
            y, x = row * CELL + step, column + 1
            here = _row_start(roots, y) + x
            above, below = _row_start(roots, y - 1) + x, _row_start(roots, y + 1) + x
            dx, dy, _ = gradient(roots, above, here, below)
            p0 += abs(dx)
            p1 += abs(dx * _COS_30 + dy * 0.5)
            p2 += abs(dx * 0.5 + dy * _COS_30)
            p3 += abs(dy)
            p4 += abs(dy * _COS_30 - dx * 0.5)
            p5 += abs(dy * 0.5 - dx * _COS_30)
            brightness += load(roots, here, LANES)
        magnitude = (p0 + p1 + p2 + p3 + p4 + p5) * (2 - 2 * _COS_30)
        low = _pair_sums(
            _pair_sums(_bin(p5, p0, p1), _bin(p0, p1, p2)),
            _pair_sums(_bin(p1, p2, p3), _bin(p2, p3, p4)),
        )
        high = _pair_sums(
            _pair_sums(_bin(p3, p4, p5), _bin(p4, p5, p0)), _pair_sums(magnitude, brightness)
        )
        first = vector((low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]))
        second = vector((low[4], low[5], low[6], low[7], high[4], high[5], high[6], high[7]))
        at = _row_start(sums, row) + column // CELL * LANES
        store(sums, at, first)
        store(sums, at + LANES, second)


@inlined
def _down(sums: Floats, row: int, column: int) -> Any:
    """A cell's sums, smoothed by [1, 2, 1] down its column."""
    above = load(sums, _row_start(sums, row - 1) + column * LANES, LANES)
    here = load(sums, _row_start(sums, row) + column * LANES, LANES)
    return above + load(sums, _row_start(sums, row + 1) + column * LANES, LANES) + (here + here)


@inlined
def _close_row(
    sums: Floats, chroma: Floats, row: int, columns: int, cells: Cells, offset: int
) -> None:
    """Smooth and normalise a row of cells. Square roots spread the values over their bytes."""
    lane = vector((0, 1, 2, 3, 4, 5, 6, 7))
    left, middle = _down(sums, row, 0), _down(sums, row, 1)
    for column in range(columns):
        right = _down(sums, row, column + 2)
        smooth = (left + right + (middle + middle)) * (1 / 16)
        left, middle = middle, right
        gain = np.float32(255**2) / (smooth[6] + np.float32(_FAINT))
        own = load(sums, _row_start(sums, row) + (column + 1) * LANES, LANES)
        own = own * where(lane < 7, repeat(gain * np.float32(0.5)), 250)
        colours = where(
            lane < 7, repeat(chroma[0, np.uint64(column)]), chroma[1, np.uint64(column)]
        )
        smooth = where(lane < 6, sqrt(maximum(smooth * gain, 0)), maximum(colours, 0))
        store(cells, (offset + column) * DEPTH, _as_bytes(sqrt(maximum(own, 0))))
        store(cells, (offset + column) * DEPTH + LANES, _as_bytes(smooth))


@inlined
def _as_bytes(values: Any) -> Any:
    return convert(convert(minimum(values, 255), np.int32), np.uint8)

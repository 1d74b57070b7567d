"""Aggregated channel features: sixteen bytes for each cell of 4x4 pixels.

    0-5    the gradient in six directions, summed over the cell
    6, 7   its magnitude, and the brightness
    8-13   the six directions again, smoothed over the cell and its eight neighbours
    14, 15 red against green, and blue against yellow

Gradients are divided by the smoothed magnitude, so that contrast matters little. They come from
brightness alone, so a grey camera changes only the last two bytes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.cell_rows import (
    CELL,
    DEPTH,
    WIDEST,
    Scratch,
    close_row,
    make_scratch,
    smooth_down,
    sum_cells,
    take_chroma,
    take_roots,
)
from active_sampling_ros.detectors.channels.octaves import Octaves
from active_sampling_ros.detectors.channels.resizing import aim, source_rows
from active_sampling_ros.detectors.features.cell_grid import Patches
from active_sampling_ros.geometry.windows import Levels
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import LANES

__all__ = ["CELL", "DEPTH", "WIDEST", "Cells", "fill_cells", "mirrored_features"]

BRIGHTNESS, CHROMA = 7, (14, 15)
MIRRORED = (0, 5, 4, 3, 2, 1, 6, 7, 8, 13, 12, 11, 10, 9, 14, 15)  # what a mirror makes of each
TILE_BITS = 2  # a patch's cells come four by four: a thinner one would be mostly margin

Cells = NDArray[np.uint8]


def mirrored_features(span: tuple[int, int]) -> NDArray[np.intp]:
    """For each byte of a window of `span` cells, the one that a mirror turns it into."""
    features = np.arange(span[1] * span[0] * DEPTH).reshape(span[1], span[0], DEPTH)
    return features[:, ::-1, MIRRORED].ravel()


@kernel
def fill_cells(
    fields: Any, levels: Levels, margin: int, patches: Patches, cells: Cells, part: int, parts: int
) -> None:
    """Compute the cells of patches[part::parts], up to `margin` pixels outside their levels.

    `fields` are those of Octaves.
    """
    octaves, words, scratch = Octaves(*fields), cells.view(np.int32), make_scratch()
    for index in range(part, len(patches), parts):
        patch = patches[index]
        level, octave = levels[patch.level], octaves.of_level[patch.level]
        # Cells that lie wholly past the margin are left out.
        left, right = _in_reach(patch.x, patch.columns, level.width, margin)
        top, bottom = _in_reach(patch.y, patch.rows, level.height, margin)
        if left >= right or top >= bottom:
            continue
        for column in range(left >> TILE_BITS << TILE_BITS, right, WIDEST):
            corner = (patch.x + column * CELL, patch.y + top * CELL)
            size = (min(right - column, WIDEST), bottom - top)
            place = (patch.place + top * patch.pitch + column, patch.pitch)
            _fill_patch(octaves, octave, level, corner, size, scratch, words, place)


@inlined
def _in_reach(position: int, count: int, size: int, margin: int) -> tuple[int, int]:
    return max((-margin - position) // CELL, 0), min(-((position - size - margin) // CELL), count)


@inlined
def _fill_patch(
    octaves: Octaves,
    octave: int,
    level: Any,
    corner: tuple[int, int],
    size: tuple[int, int],
    scratch: Scratch,
    words: NDArray[np.int32],
    place: tuple[int, int],
) -> None:
    (x, y), (columns, rows), grey = corner, size, octaves.planes[octave, 0]
    x_scale, y_scale = level.x_scale / (1 << octave), level.y_scale / (1 << octave)
    # Smoothing needs one more cell on every side, and the gradient one more pixel.
    width = (columns + 2) * CELL + 2
    aim(scratch.fine, grey, level.width, x_scale, x - CELL - 1, width + LANES)
    has_colour = octaves.planes.shape[1] > 1
    blue, step = octaves.planes[octave, 1 if has_colour else 0], 0
    if has_colour:
        aim(scratch.coarse, blue, _cells_in(level.width), x_scale, _nearest_cell(x), columns)
        step = octaves.planes[octave, 2].start - blue.start
    # Neighbouring steps work on different rows, so none waits for the last one's stores.
    for row in range(-4, rows):
        if row >= -2:
            sum_cells(scratch, row + 1, columns + 2)
        first = (row + 2) * CELL + 1
        for line in range(max(first, -CELL - 1), min(first + CELL, (rows + 1) * CELL + 1)):
            sources = source_rows(grey, level.height, y_scale, y + line)
            take_roots(octaves.pixels, sources, scratch, line, width)
        if row < 0:
            continue
        smooth_down(scratch, row, columns + 2)
        if has_colour:
            sources = source_rows(blue, _cells_in(level.height), y_scale, _nearest_cell(y) + row)
            take_chroma(octaves.pixels, sources, step, scratch, columns)
        close_row(scratch, row, columns, words, place[0] + row * place[1])


@inlined
def _cells_in(pixels: int) -> int:
    return (pixels + CELL - 1) // CELL


@inlined
def _nearest_cell(position: int) -> int:
    return (position + CELL // 2) // CELL

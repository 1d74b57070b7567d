"""The cells that the verifier sees around a box: finer than the cascades', and on no lattice."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.features import CELL, DEPTH, MIRRORED, Cells, fill_cells
from active_sampling_ros.detectors.features.cell_grid import PATCH, Patches
from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.windows import Geometry, Levels, WindowSpace, nearest_level
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.shuffles import picked
from active_sampling_ros.runtime.simd import load, store
from active_sampling_ros.runtime.threads import Workers

SHARED_BOXES = 8  # enough to be worth waking another thread
_SLACK = 3  # cells after a row, which is stored four at a time
_ORDERS = np.array([range(DEPTH), MIRRORED], np.uint8)


class Framing(NamedTuple):
    """How the network sees an object."""

    geometry: Geometry
    zoom: float  # its pixels for each of a window's
    span: tuple[int, int]  # its columns and rows of cells

    def levels(self, space: WindowSpace) -> Levels:
        """Those of `space`, and then each of them again, zoomed. The octaves must serve all."""
        return _with_zoomed(space.levels, self.zoom, space.width, space.height)


class CloseUps(NamedTuple):
    cells: Cells  # (N, rows, columns, DEPTH); zero outside the frame, which no real cell is
    boxes: Boxes  # where the network expects the objects, in image pixels
    units: NDArray[np.float64]  # (N, 1): the image pixels in a cell


def close_ups(
    framing: Framing, octaves: Any, levels: Levels, boxes: Boxes, workers: Workers, mirror: bool
) -> CloseUps:
    """`levels` are the framing's, and must not be empty. `boxes` may lie anywhere."""
    (_, zoom, span), (left, top, right, bottom) = framing, framing.geometry.box
    sides = ((right - left) * zoom, (bottom - top) * zoom)
    patches, expected, units = _aim(levels[len(levels) // 2 :], boxes, sides, span)
    computed = np.empty((len(boxes) * span[1] * (span[0] + _SLACK), DEPTH), np.uint8)
    worthwhile = len(boxes) >= SHARED_BOXES
    workers.share(fill_cells, octaves, levels, 0, patches, computed, worthwhile=worthwhile)
    return CloseUps(_in_view(levels, patches, computed, span, int(mirror)), expected, units)


@kernel
def _with_zoomed(levels: Levels, zoom: float, width: int, height: int) -> Levels:
    both = np.empty(2 * len(levels), levels.dtype)
    for number in range(len(levels)):
        both[number] = both[len(levels) + number] = levels[number]
        level = both[len(levels) + number]
        level.width = max(int(level.width * zoom + 0.5), 1)
        level.height = max(int(level.height * zoom + 0.5), 1)
        level.x_scale, level.y_scale = width / level.width, height / level.height
    return both


@kernel
def _aim(
    zoomed: Levels, boxes: Boxes, sides: tuple[float, float], span: tuple[int, int]
) -> tuple[Patches, Boxes, NDArray[np.float64]]:
    """A patch around each box, on the level where it is nearest to an object of these `sides`."""
    patches, expected = np.empty(len(boxes), PATCH), np.empty((len(boxes), 4))
    units = np.empty((len(boxes), 1))
    for row in range(len(boxes)):
        number = nearest_level(zoomed, (boxes[row, 3] - boxes[row, 1]) / sides[1])
        patch, scales = patches[row], (zoomed[number].x_scale, zoomed[number].y_scale)
        patch.level, patch.columns, patch.rows = len(zoomed) + number, span[0], span[1]
        patch.pitch = span[0] + _SLACK
        patch.place, units[row, 0] = row * patch.rows * patch.pitch, CELL * scales[1]
        x = round((boxes[row, 0] + boxes[row, 2]) / 2 / scales[0])
        y = round((boxes[row, 1] + boxes[row, 3]) / 2 / scales[1])
        patch.x, patch.y = x - span[0] * CELL // 2, y - span[1] * CELL // 2
        for axis, middle in enumerate((x, y)):
            expected[row, axis] = (middle - sides[axis] / 2) * scales[axis]
            expected[row, axis + 2] = (middle + sides[axis] / 2) * scales[axis]
    return patches, expected, units


@kernel
def _in_view(
    levels: Levels, patches: Patches, computed: Cells, span: tuple[int, int], mirror: int
) -> Cells:
    """The cells whose centres are in the frame, and zeros for the others."""
    (columns, rows), order = span, load(_ORDERS, mirror * DEPTH, DEPTH)
    cells = np.zeros((len(patches), rows, columns, DEPTH), np.uint8)
    for index in range(len(patches)):
        patch, level = patches[index], levels[patches[index].level]
        for row, column in np.ndindex(rows, columns):
            x, y = patch.x + column * CELL + CELL // 2, patch.y + row * CELL + CELL // 2
            if 0 <= x < level.width and 0 <= y < level.height:
                cell = load(computed, (patch.place + row * patch.pitch + column) * DEPTH, DEPTH)
                place = (index * rows + row) * columns + (
                    columns - 1 - column if mirror else column
                )
                store(cells, place * DEPTH, picked(cell, order))
    return cells

"""What features are summed from: an integral image for each filter, and then the axes.

The integral images are modulo 2¹⁶, which is exact for cells of up to MAX_CELL_AREA.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.filters import Filter, Filtered
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.simd import element, load, store

Planes = NDArray[np.uint16]  # (planes, rows, columns)
Shape = tuple[int, int, int]

WIDE = 16  # the lanes of a vector. Planes have this many columns to spare, for the last one.


def shape_of_planes(filters: int, rows: int, columns: int) -> Shape:
    return filters + 1, rows + 1, columns + 1 + WIDE


def shape_of_phases(count: int, rows: int, columns: int) -> Shape:
    """From the planes' shape."""
    return 4 * count, (rows + 1) // 2, columns // 2 + WIDE


def planes_of(
    image: Image, filters: Sequence[Filter], steered: bool, out: Planes | None = None
) -> Planes:
    filtered, (rows, columns) = Filtered(image), image.shape[:2]
    planes = _given_or_new(out, shape_of_planes(len(filters), rows, columns))
    for plane, node in zip(planes, filters, strict=False):
        _integrate(filtered[node].ravel(), columns, plane)
    if steered:
        planes[-1, :rows, :columns] = filtered.structure.axes
    return planes


def phases_of(planes: Planes, out: Planes | None = None) -> Planes:
    """Each plane as four, by even or odd row and column, so that vectors step over locations."""
    phases = _given_or_new(out, shape_of_phases(*planes.shape))
    _deal(planes, phases)
    return phases


def _given_or_new(out: Planes | None, shape: Shape) -> Planes:
    return np.empty(shape, np.uint16) if out is None else out.reshape(shape)


@kernel
def _integrate(pixels: Image, columns: int, plane: NDArray[np.uint16]) -> None:
    """Twice as fast as OpenCV's, whose 32 bits would then have to be narrowed."""
    stride = plane.shape[1]
    plane[0], plane[:, 0] = 0, 0
    for row in range(len(pixels) // columns):
        above, total = row * stride + 1, 0
        for column in range(columns):
            total += element(pixels, row * columns + column)
            store(plane, above + stride + column, np.uint16(total))
        for at in range(above, above + columns, WIDE):
            store(plane, at + stride, load(plane, at + stride, WIDE) + load(plane, at, WIDE))


@kernel
def _deal(planes: Planes, phases: Planes) -> None:
    count, rows, columns = planes.shape
    size, stride = phases[0].size, phases.shape[2]
    for plane in range(count):
        for row in range(rows):
            source = (plane * rows + row) * columns
            even = (4 * plane + 2 * (row & 1)) * size + (row >> 1) * stride
            for column in range(columns // 2):
                store(phases, even + column, element(planes, source + 2 * column))
                store(phases, even + size + column, element(planes, source + 2 * column + 1))

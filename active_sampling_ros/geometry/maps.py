"""Coarse maps of a frame, as tables of sums, so that the mean under any box takes four reads."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Box
from active_sampling_ros.geometry.images import Image, with_channels
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.runtime.jit import inlined, kernel

Sums = NDArray[np.float32]  # (rows + 1, columns + 1): the sum of the cells above and to the left

SAMPLES = 4  # of texture, across the smallest object's shorter side
STEP = 0.06  # between neighbouring samples, as a share of their brightness: less is no edge
NOISE = 2.0  # grey levels more


def texture(image: Image, space: WindowSpace) -> Sums:
    """A saliency prior: the sums of a map that is 1 where the frame has an edge."""
    xmin, ymin, xmax, ymax = space.geometry.box
    pitch = max(min(xmax - xmin, ymax - ymin) * space.levels[0]["y_scale"] / SAMPLES, 4)
    return _texture(
        with_channels(image), int(space.height / pitch) + 1, int(space.width / pitch) + 1
    )


@kernel
def sums_of(cells: NDArray[np.bool_]) -> Sums:
    sums = np.zeros((cells.shape[0] + 1, cells.shape[1] + 1), np.float32)
    for row in range(cells.shape[0]):
        running = 0
        for column in range(cells.shape[1]):
            running += cells[row, column]
            sums[row + 1, column + 1] = sums[row, column + 1] + running
    return sums


@inlined
def mean_under(sums: Sums, box: Box) -> float:
    """The mean of the cells that a box touches. The box is in shares of the frame."""
    rows, columns = sums.shape[0] - 1, sums.shape[1] - 1
    left, top = (
        min(max(int(box[0] * columns), 0), columns - 1),
        min(max(int(box[1] * rows), 0), rows - 1),
    )
    right = min(max(int(box[2] * columns) + 1, left + 1), columns)
    bottom = min(max(int(box[3] * rows) + 1, top + 1), rows)
    total = sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left]
    return total / ((right - left) * (bottom - top))


@inlined
def _is_edge(one: Any, other: Any) -> bool:
    return abs(one - other) > NOISE + STEP * min(one, other)


@kernel
def _texture(pixels: Image, rows: int, columns: int) -> Sums:
    height, width, channels = pixels.shape
    xs = (2 * np.arange(columns) + 1) * width // (2 * columns)
    edges, above = np.zeros((rows, columns), np.bool_), np.zeros(columns, np.float32)
    for row in range(rows):
        line, before = pixels[(2 * row + 1) * height // (2 * rows)], np.float32(0)
        for column in range(columns):
            x = xs[column]
            grey = np.float32(line[x, 0]) + line[x, channels // 2] + line[x, channels - 1]
            grey *= np.float32(1 / 3)
            across, down = _is_edge(grey, before), _is_edge(grey, above[column])
            edges[row, column] = (across & (column > 0)) | (down & (row > 0))
            before = above[column] = grey
    return sums_of(edges)

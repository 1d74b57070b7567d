"""The kernels behind `cells.CellFrame`: which cells a batch of windows lacks, and their price."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.windows import Levels, Responses, Windows
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import (
    LANES,
    convert,
    element,
    load,
    repeat,
    store,
    total,
    vector,
    where,
)

SPARE_WINDOWS = 64  # off the lattice, scored at a time

# A rectangle of cells to compute: its first cell's corner in level pixels, its size in cells, and
# its place among the features, which is that cell's offset, and the pitch.
_FIELDS = ("level", "x", "y", "columns", "rows", "place", "pitch")
PATCH = np.dtype([(name, np.int64) for name in _FIELDS])
Patches = NDArray[Any]
Places = NDArray[np.int64]  # (N, 2): each window's offset and pitch


class Grid(NamedTuple):
    """One frame's cells. Kernels take its fields as a plain tuple, which numba reads faster."""

    levels: Levels
    starts: NDArray[np.int64]  # see `level_starts`
    span: tuple[int, int]
    stamps: NDArray[np.int32]
    generation: int


@kernel
def level_starts(levels: Levels, span: tuple[int, int]) -> NDArray[np.int64]:
    """The offset of each level's first cell, and after them that of the first spare one."""
    starts = np.empty(len(levels) + 1, np.int64)
    starts[0] = 0
    for number in range(len(levels)):
        columns, rows = levels[number].columns + span[0] - 1, levels[number].rows + span[1] - 1
        starts[number + 1] = starts[number] + columns * rows
    return starts


@inlined
def _locate(grid: Grid, windows: Windows, index: int) -> tuple[int, int]:
    """A window's offset and its level's pitch. The offset is -1 off the lattice."""
    level = grid.levels[windows[index, 0]]
    stride = np.uint32(level.stride)  # unsigned 32-bit division is the quick one
    x, y = np.uint32(windows[index, 1] - level.left), np.uint32(windows[index, 2] - level.top)
    column, row = np.int64(x // stride), np.int64(y // stride)
    pitch = level.columns + grid.span[0] - 1
    if column * level.stride != x or row * level.stride != y:
        return -1, pitch
    return grid.starts[windows[index, 0]] + row * pitch + column, pitch


@inlined
def _missing(grid: Grid, offset: int, pitch: int, width: int, stamp: int, mark: bool) -> int:
    """In a strip one window tall, count the cells that are neither ready nor have `stamp`.

    With `mark`, give it to them.
    """
    counts = repeat(np.int32(0))
    for column in range(0, width, LANES):
        inside = convert(vector((0, 1, 2, 3, 4, 5, 6, 7)), np.int32) < width - column
        for row in range(grid.span[1]):
            stamps = load(grid.stamps, offset + row * pitch + column, LANES)
            missing = inside & (stamps != grid.generation) & (stamps != stamp)
            counts = where(missing, counts + 1, counts)
            if mark:
                store(grid.stamps, offset + row * pitch + column, where(missing, stamp, stamps))
    return total(counts)


@inlined
def _strip(grid: Grid, windows: Windows, places: Places, start: int) -> tuple[int, int]:
    """Join the lattice windows that overlap along a row. Returns where they stop, and the width."""
    stop = start + 1
    while (
        stop < len(places)
        and windows[stop, 0] == windows[start, 0]
        and windows[stop, 2] == windows[start, 2]
        and 0 < places[stop, 0] - places[stop - 1, 0] <= grid.span[0]
        and places[stop, 0] < grid.starts[-1]
    ):
        stop += 1
    return stop, places[stop - 1, 0] - places[start, 0] + grid.span[0]


@inlined
def _wanted_run(grid: Grid, offset: int, most: int) -> int:
    length = 0
    while length < most and element(grid.stamps, offset + length) == -grid.generation:
        length += 1
    return length


@inlined
def _claim(grid: Grid, number: int, offset: int, pitch: int, widest: int, patch: Any) -> None:
    """Grow a patch of wanted cells to the right of `offset` and then down, and mark it ready."""
    level = grid.levels[number]
    row, column = divmod(offset - grid.starts[number], pitch)
    columns, rows = _wanted_run(grid, offset, min(widest, pitch - column)), 0
    start = offset
    while start < grid.starts[number + 1] and _wanted_run(grid, start, columns) == columns:
        for cell in range(start, start + columns):
            store(grid.stamps, cell, np.int32(grid.generation))
        start, rows = start + pitch, rows + 1
    x, y = level.left + column * level.stride, level.top + row * level.stride
    _describe(patch, number, x, y, (columns, rows), offset, pitch)


@inlined
def _describe(patch: Any, level: int, x: int, y: int, size: Any, offset: int, pitch: int) -> None:
    patch.level, patch.x, patch.y = level, x, y
    patch.columns, patch.rows = size
    patch.place, patch.pitch = offset, pitch


@inlined
def _place_all(grid: Grid, windows: Windows, places: Places, most_spares: int) -> tuple[int, int]:
    """Place windows until the spare cells run out. Returns how many, and how many took spares."""
    count = spares = 0
    while count < len(windows) and spares < most_spares:
        offset, pitch = _locate(grid, windows, count)
        if offset < 0:
            offset, pitch = grid.starts[-1] + spares * grid.span[0] * grid.span[1], grid.span[0]
            spares += 1
        places[count, 0], places[count, 1] = offset, pitch
        count += 1
    return count, spares


@kernel
def plan(fields: Any, windows: Windows, widest: int) -> tuple[Places, Patches, int]:
    """The places of the first windows, patches that cover their missing cells, and the count."""
    grid, places = Grid(*fields), np.empty((len(windows), 2), np.int64)
    count, spares = _place_all(grid, windows, places, SPARE_WINDOWS)
    places = places[:count]
    start = wanted = 0
    while start < count:
        stop, width = _strip(grid, windows, places, start)
        offset, pitch = places[start, 0], places[start, 1]
        if offset < grid.starts[-1]:
            wanted += _missing(grid, offset, pitch, width, -grid.generation, True)
        start = stop

    patches = np.empty(wanted + spares, PATCH)
    start = made = 0
    while start < count:
        number, offset, pitch = windows[start, 0], places[start, 0], places[start, 1]
        stop, width = _strip(grid, windows, places, start)
        if offset >= grid.starts[-1]:
            x, y = windows[start, 1], windows[start, 2]
            _describe(patches[made], number, x, y, grid.span, offset, pitch)
            made += 1
        elif _missing(grid, offset, pitch, width, grid.generation, False):
            for row_start in range(offset, offset + grid.span[1] * pitch, pitch):
                for cell in range(row_start, row_start + width):
                    if element(grid.stamps, cell) != grid.generation:
                        _claim(grid, number, cell, pitch, widest, patches[made])
                        made += 1
        start = stop
    return places, patches[:made], wanted + spares * grid.span[0] * grid.span[1]


@kernel
def price(
    fields: Any, windows: Windows, cell_cost: float, costs: Responses, part: int, parts: int
) -> None:
    """What each of one of `parts` equal runs of windows would cost if it came next."""
    grid = Grid(*fields)
    for index in range(len(windows) * part // parts, len(windows) * (part + 1) // parts):
        offset, pitch = _locate(grid, windows, index)
        cells = grid.span[0] * grid.span[1]
        if offset >= 0:
            cells = _missing(grid, offset, pitch, grid.span[0], grid.generation, False)
        costs[index] = 1 + cell_cost * cells


@kernel
def price_together(fields: Any, windows: Windows, cell_cost: float) -> NDArray[np.float32]:
    """The running cost, with each cell paid for once. The first pass marks, the second unmarks."""
    grid, places = Grid(*fields), np.empty((len(windows), 2), np.int64)
    _place_all(grid, windows, places, len(windows))
    costs = np.empty(len(windows), np.float32)
    for stamp in (-grid.generation, 0):
        start = paid = 0
        while start < len(windows):
            offset, pitch = places[start, 0], places[start, 1]
            stop, width = _strip(grid, windows, places, start)
            cells = grid.span[0] * grid.span[1]
            if offset < grid.starts[-1]:
                cells = _missing(grid, offset, pitch, width, stamp, True)
            for index in range(start, stop if stamp else start):
                reached = (places[index, 0] - offset + grid.span[0]) / width
                costs[index] = index + 1 + cell_cost * (paid + reached * cells)
            start, paid = stop, paid + cells
    return costs

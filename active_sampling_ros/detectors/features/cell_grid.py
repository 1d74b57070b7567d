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
    """One frame's atlas. Kernels take its fields as a plain tuple, which numba reads faster."""

    levels: Levels
    corners: NDArray[np.int64]  # see `lay_out`
    stamps: NDArray[np.int32]  # of the tiles, row after row
    generation: int
    pitch: int
    columns: int  # of cells in a window
    rows: int
    x_bits: int  # a tile is 1 << x_bits cells wide
    y_bits: int


class _Tiles(NamedTuple):
    """A rectangle of the atlas, measured in tiles."""

    left: int
    top: int
    right: int
    bottom: int


@inlined
def _whole_tiles(cells: int, bits: int) -> int:
    return -(-cells >> bits) << bits


@inlined
def _room(levels: Levels, number: int, span: Any, bits: Any) -> tuple[int, int]:
    """The columns and rows that a level takes, or past the levels, a spare window."""
    columns, rows = span
    if number < len(levels):
        columns, rows = columns + levels[number].columns - 1, rows + levels[number].rows - 1
    # One more tile, which is never wanted, stops a patch from growing into the next level.
    columns, rows = columns + (1 << bits[0]), rows + (1 << bits[1])
    return _whole_tiles(columns, bits[0]), _whole_tiles(rows, bits[1])


@kernel
def lay_out(
    levels: Levels, span: tuple[int, int], bits: tuple[int, int]
) -> tuple[NDArray[np.int64], int, int]:
    """The column and row of each level and then of each spare window, the pitch, and the size."""
    corners = np.empty((len(levels) + SPARE_WINDOWS, 2), np.int64)
    # Few pitches occur, so a detector can keep what it prepares for each.
    pitch = 64
    for number in range(len(corners)):
        while pitch < _room(levels, number, span, bits)[0]:
            pitch *= 2
    pitch += _whole_tiles(20, bits[0])  # spreads a window's rows over the sets of the cache
    left = top = bottom = 0
    for number in range(len(corners)):
        columns, rows = _room(levels, number, span, bits)
        if left + columns > pitch:
            left, top = 0, bottom
        corners[number, 0], corners[number, 1] = left, top
        left, bottom = left + columns, max(bottom, top + rows)
    return corners, pitch, bottom * pitch


@inlined
def _locate(grid: Grid, windows: Windows, index: int) -> tuple[int, int]:
    """The column and row of a window's first cell. The column is -1 off the lattice."""
    number = windows[index, 0]
    level = grid.levels[number]
    stride = np.uint32(level.stride)  # unsigned 32-bit division is the quick one
    x, y = np.uint32(windows[index, 1] - level.left), np.uint32(windows[index, 2] - level.top)
    column, row = np.int64(x // stride), np.int64(y // stride)
    if column * level.stride != x or row * level.stride != y:
        return -1, 0
    return grid.corners[number, 0] + column, grid.corners[number, 1] + row


@inlined
def _tiles_under(grid: Grid, first: int, last: int, row: int) -> _Tiles:
    """Those under the windows of a row, from the column `first` to the column `last`."""
    right, bottom = (last + grid.columns - 1) >> grid.x_bits, (row + grid.rows - 1) >> grid.y_bits
    return _Tiles(first >> grid.x_bits, row >> grid.y_bits, right + 1, bottom + 1)


@inlined
def _stamp_of(grid: Grid, column: int, row: int) -> int:
    return row * (grid.pitch >> grid.x_bits) + column


@inlined
def _missing(grid: Grid, tiles: _Tiles, stamp: int, mark: bool) -> int:
    """Count the cells of those `tiles` that are neither ready nor have `stamp`.

    With `mark`, give it to them.
    """
    counts = repeat(np.int32(0))
    for column in range(tiles.left, tiles.right, LANES):
        inside = convert(vector((0, 1, 2, 3, 4, 5, 6, 7)), np.int32) < tiles.right - column
        for row in range(tiles.top, tiles.bottom):
            stamps = load(grid.stamps, _stamp_of(grid, column, row), LANES)
            missing = inside & (stamps != grid.generation) & (stamps != stamp)
            counts = where(missing, counts + 1, counts)
            if mark:
                store(grid.stamps, _stamp_of(grid, column, row), where(missing, stamp, stamps))
    return total(counts) << (grid.x_bits + grid.y_bits)


@inlined
def _locate_all(grid: Grid, windows: Windows, spots: Places, most_spares: int) -> int:
    """Locate windows until `most_spares` have been off the lattice. Returns how many."""
    count = spares = 0
    while count < len(windows) and spares < most_spares:
        spots[count, 0], spots[count, 1] = _locate(grid, windows, count)
        spares += spots[count, 0] < 0
        count += 1
    return count


@inlined
def _strip(grid: Grid, spots: Places, start: int) -> tuple[int, _Tiles]:
    """Join lattice windows that overlap along a row. Returns where they stop, and their tiles."""
    stop = start + 1
    while (
        stop < len(spots)
        and spots[start, 0] >= 0
        and spots[stop, 1] == spots[start, 1]
        and 0 < spots[stop, 0] - spots[stop - 1, 0] <= grid.columns
    ):
        stop += 1
    return stop, _tiles_under(grid, spots[start, 0], spots[stop - 1, 0], spots[start, 1])


@inlined
def _wanted_run(grid: Grid, start: int, most: int) -> int:
    length = 0
    while length < most and element(grid.stamps, start + length) == -grid.generation:
        length += 1
    return length


@inlined
def _claim(grid: Grid, number: int, column: int, row: int, widest: int, patch: Any) -> None:
    """Grow a patch of wanted tiles to the right of this one and then down, and mark it ready."""
    most = max(widest >> grid.x_bits, 1)
    columns, rows = _wanted_run(grid, _stamp_of(grid, column, row), most), 0
    while _wanted_run(grid, _stamp_of(grid, column, row + rows), columns) == columns:
        start = _stamp_of(grid, column, row + rows)
        for tile in range(start, start + columns):
            store(grid.stamps, tile, np.int32(grid.generation))
        rows += 1
    level, column, row = grid.levels[number], column << grid.x_bits, row << grid.y_bits
    patch.level, patch.place, patch.pitch = number, row * grid.pitch + column, grid.pitch
    patch.x = level.left + (column - grid.corners[number, 0]) * level.stride
    patch.y = level.top + (row - grid.corners[number, 1]) * level.stride
    patch.columns, patch.rows = columns << grid.x_bits, rows << grid.y_bits


@inlined
def _claim_all(grid: Grid, number: int, tiles: _Tiles, widest: int, patches: Any, made: int) -> int:
    """Add patches for the wanted ones of `tiles`. Returns how many patches there then are."""
    for row in range(tiles.top, tiles.bottom):
        for column in range(tiles.left, tiles.right):
            if element(grid.stamps, _stamp_of(grid, column, row)) == -grid.generation:
                _claim(grid, number, column, row, widest, patches[made])
                made += 1
    return made


@inlined
def _lend_spare(grid: Grid, spare: int, windows: Windows, index: int, patch: Any) -> None:
    corner = len(grid.levels) + spare
    patch.level, patch.x, patch.y = windows[index, 0], windows[index, 1], windows[index, 2]
    patch.columns = _whole_tiles(grid.columns, grid.x_bits)
    patch.rows = _whole_tiles(grid.rows, grid.y_bits)
    patch.place = grid.corners[corner, 1] * grid.pitch + grid.corners[corner, 0]
    patch.pitch = grid.pitch


@kernel
def plan(fields: Any, windows: Windows, widest: int) -> tuple[Places, Patches, int]:
    """The places of the first windows, patches that cover their missing cells, and the count."""
    grid, spots = Grid(*fields), np.empty((len(windows), 2), np.int64)
    spots = spots[: _locate_all(grid, windows, spots, SPARE_WINDOWS)]
    lacking = np.empty(len(spots), np.int64)  # the first windows of the strips that lack tiles
    start = strips = wanted = 0
    while start < len(spots):
        stop, tiles = _strip(grid, spots, start)
        cells = _missing(grid, tiles, -grid.generation, True) if spots[start, 0] >= 0 else 0
        if cells:
            lacking[strips] = start
            strips, wanted = strips + 1, wanted + cells
        start = stop

    patches = np.empty((wanted >> (grid.x_bits + grid.y_bits)) + SPARE_WINDOWS, PATCH)
    made = spares = 0
    for start in lacking[:strips]:
        tiles = _strip(grid, spots, start)[1]
        made = _claim_all(grid, windows[start, 0], tiles, widest, patches, made)
    places = spots  # each is overwritten once it has been read
    for index in range(len(spots)):
        offset = spots[index, 1] * grid.pitch + spots[index, 0]
        if spots[index, 0] < 0:
            _lend_spare(grid, spares, windows, index, patches[made])
            offset, made, spares = patches[made].place, made + 1, spares + 1
        places[index, 0], places[index, 1] = offset, grid.pitch
    return places, patches[:made], wanted + spares * grid.columns * grid.rows


@kernel
def price(
    fields: Any, windows: Windows, cell_cost: float, costs: Responses, part: int, parts: int
) -> None:
    """What each of one of `parts` equal runs of windows would cost if it came next."""
    grid = Grid(*fields)
    for index in range(len(windows) * part // parts, len(windows) * (part + 1) // parts):
        column, row = _locate(grid, windows, index)
        cells = grid.columns * grid.rows
        if column >= 0:
            cells = _missing(grid, _tiles_under(grid, column, column, row), grid.generation, False)
        costs[index] = 1 + cell_cost * cells


@kernel
def price_together(fields: Any, windows: Windows, cell_cost: float) -> NDArray[np.float32]:
    """The running cost, with each cell paid for once. The first pass marks, the second unmarks."""
    grid, spots = Grid(*fields), np.empty((len(windows), 2), np.int64)
    _locate_all(grid, windows, spots, len(windows))
    costs = np.empty(len(windows), np.float32)
    for stamp in (-grid.generation, 0):
        start = paid = 0
        while start < len(windows):
            stop, tiles = _strip(grid, spots, start)
            cells, left = grid.columns * grid.rows, spots[start, 0] - grid.columns
            if spots[start, 0] >= 0:
                cells = _missing(grid, tiles, stamp, True)
            for index in range(start, stop if stamp else start):
                reached = (spots[index, 0] - left) / (spots[stop - 1, 0] - left)
                costs[index] = index + 1 + cell_cost * (paid + reached * cells)
            start, paid = stop, paid + cells
    return costs

"""Lazy features, for detectors whose windows are blocks of cells one stride apart.

Each level has a grid of cells, and all the grids lie in one array. A cell is computed when the
first window needs it. A window off the lattice shares nothing, and gets spare cells of its own.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from active_sampling_ros.detectors.contract import Frame
from active_sampling_ros.geometry.windows import Levels, Responses, Windows, WindowSpace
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
from active_sampling_ros.runtime.threads import Workers

SPARE_WINDOWS = 64  # off the lattice, scored at a time
SHARED_COST = 1000  # work that is worth waking another thread for, in the units of Frame.cost
SHARED_PRICES = 3000  # and windows to price, likewise

# A rectangle of cells to compute: its first cell's corner in level pixels, its size in cells, that
# cell's place among the features, and how many cells further on the next row begins.
_FIELDS = ("level", "x", "y", "columns", "rows", "place", "pitch")
PATCH = np.dtype([(name, np.int64) for name in _FIELDS])
Patches = NDArray[Any]
Places = NDArray[np.int64]  # (N, 2): each window's first cell, and its pitch


@dataclass(frozen=True)
class CellLayout:
    """How a detector's features are kept, and what they cost."""

    span: tuple[int, int]  # the columns and rows of cells in a window
    depth: int  # values in a cell
    dtype: DTypeLike
    widest: int  # the most columns of cells in a patch; at least span[0]
    cost: float  # of a cell, where scoring a window from ready cells is 1


class _Grid(NamedTuple):
    levels: Levels
    starts: NDArray[np.int64]  # each level's first cell, and after them the first spare one
    span: tuple[int, int]
    stamps: NDArray[np.int32]  # `ready` where a cell is; -ready while it is wanted
    ready: int


class CellStore:
    """Memory for features that frame after frame reuses. Stamps spare clearing it in between."""

    def __init__(self) -> None:
        self.features: NDArray[Any] = np.empty((0, 0))
        self.stamps = np.empty(0, np.int32)
        self.stamp = 0

    def renew(self, layout: CellLayout, cells: int) -> None:
        self.stamp += 1
        if len(self.stamps) < cells or self.stamp == 2**31:
            self.features = np.empty((cells, layout.depth), layout.dtype)
            self.stamps, self.stamp = np.zeros(cells, np.int32), 1


class CellFrame(Frame):
    """A frame that leaves two kernels to its detector: `fill` and `respond`.

    `idle` is the detector's list of stores. A frame borrows one for as long as it lives.
    """

    def __init__(
        self, layout: CellLayout, idle: list[CellStore], space: WindowSpace, workers: Workers
    ) -> None:
        self._idle, self._store = idle, idle.pop() if idle else CellStore()
        self.layout, self.space, self.workers = layout, space, workers
        starts = _starts(space.levels, layout.span)
        # The last few cells are slack, for vector loads that run past a window's end.
        spare = SPARE_WINDOWS * layout.span[0] * layout.span[1] + 4 * LANES
        self._store.renew(layout, int(starts[-1]) + spare)
        self.features = self._store.features
        self._grid = (space.levels, starts, layout.span, self._store.stamps, self._store.stamp)

    def __del__(self) -> None:
        self._idle.append(self._store)

    @abstractmethod
    def fill(self, patches: Patches, part: int, parts: int) -> None:
        """Compute into `self.features` the cells of patches[part::parts]."""

    @abstractmethod
    def respond(self, places: Places, responses: Responses, part: int, parts: int) -> None:
        """Score one of `parts` equal runs of windows, whose cells are ready."""

    def score(self, windows: Windows) -> Responses:
        responses = np.empty(len(windows), np.float32)
        for start, places in self.prepare(windows):
            worthwhile = len(places) > SHARED_COST
            self.workers.share(self.respond, places, responses[start:], worthwhile=worthwhile)
        return responses

    def prepare(self, windows: Windows) -> Any:
        """Compute the cells of `windows`, yielding each run's start and places once it is ready."""
        windows, start = self.space.checked(windows), 0
        while start < len(windows):
            places, patches, cells = _plan(self._grid, windows[start:], self.layout.widest)
            if cells:
                worthwhile = cells * self.layout.cost > SHARED_COST
                self.workers.share(self.fill, patches, worthwhile=worthwhile)
            yield start, places
            start += len(places)

    def cost(self, windows: Windows) -> NDArray[np.float32]:
        windows, costs = self.space.checked(windows), np.empty(len(windows), np.float32)
        question = (self._grid, windows, self.layout.cost, costs)
        self.workers.share(_price, *question, worthwhile=len(windows) > SHARED_PRICES)
        return costs

    def running_cost(self, windows: Windows) -> NDArray[np.float32]:
        return _price_together(self._grid, self.space.checked(windows), self.layout.cost)


@kernel
def _starts(levels: Levels, span: tuple[int, int]) -> NDArray[np.int64]:
    starts = np.empty(len(levels) + 1, np.int64)
    starts[0] = 0
    for number in range(len(levels)):
        columns, rows = levels[number].columns + span[0] - 1, levels[number].rows + span[1] - 1
        starts[number + 1] = starts[number] + columns * rows
    return starts


@inlined
def _locate(grid: _Grid, windows: Windows, index: int) -> tuple[int, int]:
    """A window's first cell and its level's pitch. The cell is -1 off the lattice."""
    level = grid.levels[windows[index, 0]]
    stride = np.uint32(level.stride)  # unsigned 32-bit division is the quick one
    x, y = np.uint32(windows[index, 1] - level.left), np.uint32(windows[index, 2] - level.top)
    column, row = np.int64(x // stride), np.int64(y // stride)
    pitch = level.columns + grid.span[0] - 1
    if column * level.stride != x or row * level.stride != y:
        return -1, pitch
    return grid.starts[windows[index, 0]] + row * pitch + column, pitch


@inlined
def _missing(grid: _Grid, place: int, pitch: int, width: int, stamp: int, mark: bool) -> int:
    """In a strip one window tall, count the cells that are neither ready nor have `stamp`.

    With `mark`, give it to them.
    """
    counts = repeat(np.int32(0))
    for column in range(0, width, LANES):
        inside = convert(vector((0, 1, 2, 3, 4, 5, 6, 7)), np.int32) < width - column
        for row in range(grid.span[1]):
            stamps = load(grid.stamps, place + row * pitch + column, LANES)
            missing = inside & (stamps != grid.ready) & (stamps != stamp)
            counts = where(missing, counts + 1, counts)
            if mark:
                store(grid.stamps, place + row * pitch + column, where(missing, stamp, stamps))
    return total(counts)


@inlined
def _strip(grid: _Grid, windows: Windows, places: Places, start: int) -> tuple[int, int]:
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
def _wanted_run(grid: _Grid, place: int, most: int) -> int:
    length = 0
    while length < most and element(grid.stamps, place + length) == -grid.ready:
        length += 1
    return length


@inlined
def _claim(grid: _Grid, number: int, place: int, pitch: int, widest: int, patch: Any) -> None:
    """Grow a patch of wanted cells to the right of `place` and then down, and mark it ready."""
    level = grid.levels[number]
    row, column = divmod(place - grid.starts[number], pitch)
    columns, rows = _wanted_run(grid, place, min(widest, pitch - column)), 0
    start = place
    while start < grid.starts[number + 1] and _wanted_run(grid, start, columns) == columns:
        for cell in range(start, start + columns):
            store(grid.stamps, cell, np.int32(grid.ready))
        start, rows = start + pitch, rows + 1
    x, y = level.left + column * level.stride, level.top + row * level.stride
    _describe(patch, number, x, y, (columns, rows), place, pitch)


@inlined
def _describe(patch: Any, level: int, x: int, y: int, size: Any, place: int, pitch: int) -> None:
    patch.level, patch.x, patch.y = level, x, y
    patch.columns, patch.rows = size
    patch.place, patch.pitch = place, pitch


@inlined
def _place_all(grid: _Grid, windows: Windows, places: Places, most_spares: int) -> tuple[int, int]:
    """Place windows until the spare cells run out. Returns how many, and how many took spares."""
    count = spares = 0
    while count < len(windows) and spares < most_spares:
        place, pitch = _locate(grid, windows, count)
        if place < 0:
            place, pitch = grid.starts[-1] + spares * grid.span[0] * grid.span[1], grid.span[0]
            spares += 1
        places[count, 0], places[count, 1] = place, pitch
        count += 1
    return count, spares


@kernel
def _plan(fields: Any, windows: Windows, widest: int) -> tuple[Places, Patches, int]:
    """The places of the first windows, patches that cover their missing cells, and the count."""
    grid, places = _Grid(*fields), np.empty((len(windows), 2), np.int64)
    count, spares = _place_all(grid, windows, places, SPARE_WINDOWS)
    places = places[:count]
    start = wanted = 0
    while start < count:
        stop, width = _strip(grid, windows, places, start)
        if places[start, 0] < grid.starts[-1]:
            wanted += _missing(grid, places[start, 0], places[start, 1], width, -grid.ready, True)
        start = stop

    patches = np.empty(wanted + spares, PATCH)
    start = made = 0
    while start < count:
        number, place, pitch = windows[start, 0], places[start, 0], places[start, 1]
        stop, width = _strip(grid, windows, places, start)
        if place >= grid.starts[-1]:
            x, y = windows[start, 1], windows[start, 2]
            _describe(patches[made], number, x, y, grid.span, place, pitch)
            made += 1
        elif _missing(grid, place, pitch, width, grid.ready, False):
            for row_start in range(place, place + grid.span[1] * pitch, pitch):
                for cell in range(row_start, row_start + width):
                    if element(grid.stamps, cell) != grid.ready:
                        _claim(grid, number, cell, pitch, widest, patches[made])
                        made += 1
        start = stop
    return places, patches[:made], wanted + spares * grid.span[0] * grid.span[1]


@kernel
def _price(
    fields: Any, windows: Windows, cell_cost: float, costs: Responses, part: int, parts: int
) -> None:
    grid = _Grid(*fields)
    for index in range(len(windows) * part // parts, len(windows) * (part + 1) // parts):
        place, pitch = _locate(grid, windows, index)
        cells = grid.span[0] * grid.span[1]
        if place >= 0:
            cells = _missing(grid, place, pitch, grid.span[0], grid.ready, False)
        costs[index] = 1 + cell_cost * cells


@kernel
def _price_together(fields: Any, windows: Windows, cell_cost: float) -> NDArray[np.float32]:
    """The running cost, with each cell paid for once. The first pass marks, the second unmarks."""
    grid, places = _Grid(*fields), np.empty((len(windows), 2), np.int64)
    _place_all(grid, windows, places, len(windows))
    costs = np.empty(len(windows), np.float32)
    for stamp in (-grid.ready, 0):
        start = paid = 0
        while start < len(windows):
            place, pitch = places[start, 0], places[start, 1]
            stop, width = _strip(grid, windows, places, start)
            cells = grid.span[0] * grid.span[1]
            if place < grid.starts[-1]:
                cells = _missing(grid, place, pitch, width, stamp, True)
            for index in range(start, stop if stamp else start):
                reached = (places[index, 0] - place + grid.span[0]) / width
                costs[index] = index + 1 + cell_cost * (paid + reached * cells)
            start, paid = stop, paid + cells
    return costs

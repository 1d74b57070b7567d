"""Lazy features, for detectors whose windows are blocks of cells one stride apart.

Each level has a grid of cells, and the grids lie on shelves in one *atlas*. A cell's *offset* is
its index there, and the cell below it is one *pitch* further on. Cells are computed by the *tile*,
when the first window needs one. A window off the lattice shares nothing, and gets spare tiles.

Frames are numbered by a *generation*, and a tile is ready if its *stamp* is the current one, so
nothing is cleared between frames. Here generation 7 scores a window of 3x2 tiles that overlaps an
earlier one. The tiles that it lacks are stamped -7, joined into patches, and computed:

    7  7  7  6  0        7  7  7  6  0        7  7  7  6  0
    7 [7  7  6] 6   ->   7 [7  7 -7] 6   ->   7 [7  7  7] 6
    2 [2  6  6] 6        2[-7 -7 -7] 6        2 [7  7  7] 6
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from active_sampling_ros.detectors.contract import Frame
from active_sampling_ros.detectors.features.cell_grid import (
    Patches,
    Places,
    lay_out,
    plan,
    price,
    price_together,
)
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace, no_windows
from active_sampling_ros.runtime.simd import LANES
from active_sampling_ros.runtime.threads import Workers

__all__ = ["CellFrame", "CellLayout", "CellStore", "Patches", "Places"]

SHARED_COST = 1000  # work that is worth waking another thread for, in the units of Frame.cost
SHARED_PRICES = 3000  # and windows to price, likewise


@dataclass(frozen=True)
class CellLayout:
    """How a detector's features are kept, and what they cost."""

    span: tuple[int, int]  # the columns and rows of cells in a window
    depth: int  # values in a cell
    dtype: DTypeLike
    widest: int  # the most columns of cells in a patch of the lattice; a spare one is a window wide
    cost: float  # of a cell, where scoring a window from ready cells is 1
    tile_bits: tuple[int, int] = (0, 0)  # a tile's columns and rows of cells are 2 to these powers


class CellStore:
    """Memory for features that frame after frame reuses. Stamps spare clearing it in between."""

    def __init__(self) -> None:
        self.features: NDArray[Any] = np.empty((0, 0))
        self.stamps = np.empty(0, np.int32)
        self.generation = 0

    def renew(self, layout: CellLayout, cells: int) -> None:
        self.generation += 1
        if len(self.features) < cells or self.generation == 2**31:
            self.features = np.empty((cells, layout.depth), layout.dtype)
            tiles = cells >> sum(layout.tile_bits)
            self.stamps, self.generation = np.zeros(tiles + LANES, np.int32), 1


class CellFrame(Frame):
    """A frame that leaves two kernels to its detector: `fill` and `respond`.

    `idle` is the detector's list of stores. A frame borrows one for as long as it lives.
    """

    shared_windows = SHARED_COST  # a batch that is worth scoring on several threads

    def __init__(
        self, layout: CellLayout, idle: list[CellStore], space: WindowSpace, workers: Workers
    ) -> None:
        self._idle, self._store = idle, idle.pop() if idle else CellStore()
        self.layout, self.space, self.workers = layout, space, workers
        corners, self.pitch, cells = lay_out(space.levels, layout.span, layout.tile_bits)
        # The last few cells are slack, for vector loads that run past a window's end.
        self._store.renew(layout, cells + 4 * LANES)
        self.features = self._store.features
        self.run = no_windows()  # those that `prepare` last gave the places of
        stamps, generation = self._store.stamps, self._store.generation
        shape = (self.pitch, *layout.span, *layout.tile_bits)
        self._grid = (space.levels, corners, stamps, generation, *shape)

    def __del__(self) -> None:
        self._idle.append(self._store)

    @abstractmethod
    def fill(self, patches: Patches, part: int, parts: int) -> None:
        """Compute into `self.features` the cells of patches[part::parts]."""

    @abstractmethod
    def respond(self, places: Places, responses: Responses, part: int, parts: int) -> None:
        """Score one of `parts` equal shares of `self.run`, whose cells are ready."""

    def score(self, windows: Windows) -> Responses:
        responses = np.empty(len(windows), np.float32)
        for start, places in self.prepare(windows):
            worthwhile = len(places) > self.shared_windows
            self.workers.share(self.respond, places, responses[start:], worthwhile=worthwhile)
        return responses

    def prepare(self, windows: Windows) -> Any:
        """Compute the cells of `windows`, yielding each run's start and places once it is ready."""
        windows, start = self.space.checked(windows), 0
        while start < len(windows):
            places, patches, cells = plan(self._grid, windows[start:], self.layout.widest)
            if cells:
                worthwhile = cells * self.layout.cost > SHARED_COST
                if worthwhile and self.workers.count > 1:  # the largest first, for even shares
                    patches = patches.take(np.argsort(-patches["columns"] * patches["rows"]))
                self.workers.share(self.fill, patches, worthwhile=worthwhile)
            self.run = windows[start : start + len(places)]
            yield start, places
            start += len(places)

    def cost(self, windows: Windows) -> NDArray[np.float32]:
        windows, costs = self.space.checked(windows), np.empty(len(windows), np.float32)
        question = (self._grid, windows, self.layout.cost, costs)
        self.workers.share(price, *question, worthwhile=len(windows) > SHARED_PRICES)
        return costs

    def running_cost(self, windows: Windows) -> NDArray[np.float32]:
        return price_together(self._grid, self.space.checked(windows), self.layout.cost)

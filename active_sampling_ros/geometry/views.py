"""Where a network can look.

A network sees a *view*: a rectangle of the resized frame, in whole blocks of 32x32 pixels. Each
block is a window (level, x, y), where the level is the resized frame's longer side. A view's last
blocks may be padding. Its edges that lie inside the frame are *seams*.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.boxes import Box, Boxes, box_at
from active_sampling_ros.geometry.images import MAX_PIXELS
from active_sampling_ros.geometry.windows import Geometry, Windows, WindowSpace
from active_sampling_ros.runtime.jit import inlined, kernel

BLOCK = 32
MAX_RUN_SIDE, MAX_RUN = 128, 8192  # blocks: 4K fits, and a run's memory grows with its area
TILE = (64, 64)  # of a frame that is larger still
RUN_COST = 4  # what a run takes besides its blocks, in blocks
SEAM = 3.0  # pixels of the input: a box that comes this near a seam may be cut
# An object's size is the side of a square of its area, in the input's pixels. A small YOLO begins
# to find objects at the first size, and gains little from the second on.
FAINT, CLEAR = 12.0, 64.0
FOUND_HEIGHT, CLEAR_HEIGHT = 32, 96  # of a person, likewise

BLOCKS = Geometry((BLOCK, BLOCK), (0, 0, BLOCK, BLOCK), stride=BLOCK)

# A row for each view: its box in image pixels, without end where there is no seam, and its scale.
Extents = NDArray[np.float64]
SCALE = 4


class View(NamedTuple):
    """What one run of a network sees."""

    level: int
    x: int
    y: int
    columns: int
    rows: int

    @classmethod
    def of(cls, windows: Windows) -> View:
        (level, left, top), (_, right, bottom) = windows[0].tolist(), windows[-1].tolist()
        return cls(level, left, top, (right - left) // BLOCK + 1, (bottom - top) // BLOCK + 1)

    @property
    def blocks(self) -> int:
        return self.columns * self.rows

    def windows(self) -> Windows:
        """Its blocks, row by row."""
        windows = np.empty((self.rows, self.columns, 3), np.int32)
        windows[..., 0] = self.level
        windows[..., 1] = self.x + BLOCK * np.arange(self.columns)
        windows[..., 2] = self.y + BLOCK * np.arange(self.rows)[:, None]
        return windows.reshape(-1, 3)


class RunLimits(NamedTuple):
    """The views that a network accepts."""

    fixed: tuple[int, int] | None = None  # the only columns and rows
    least: int = 1  # blocks


class BlockSpace(WindowSpace):
    """The views of a frame's region. `size` is N_sw: the blocks that cover its finest level."""

    def __init__(
        self,
        limits: RunLimits,
        width: int,
        height: int,
        min_height: float = 0.0,
        max_height: float = 0.0,
        region: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0),
    ) -> None:
        self.geometry, self.width, self.height, self.region = BLOCKS, width, height, region
        self.limits, self.heights = limits, (min_height, max_height or math.inf)
        self.longer_side = max(width, height)
        self.area: Box = (
            region[0] * width,
            region[1] * height,
            region[2] * width,
            region[3] * height,
        )
        smallest_scale = min(min_height / FOUND_HEIGHT or 1.0, max(min_height / CLEAR_HEIGHT, 1.0))
        if width * height > MAX_PIXELS * smallest_scale**2:
            raise self._too_large(smallest_scale)
        self.finest = max(round(self.longer_side / smallest_scale), 1)
        columns, rows = self.span(self.finest)
        across, down = limits.fixed or (1, 1)
        covering = (-(-columns // across) * across, -(-rows // down) * down)
        self.size = math.prod(self.padded(*covering))

    def scale(self, level: Any) -> Any:
        """Image pixels for each of a level's."""
        return self.longer_side / level

    def bounds(self, level: int) -> tuple[int, int, int, int]:
        """The region on a level: left, top, right and bottom."""
        left, top, right, bottom = (edge / self.scale(level) for edge in self.area)
        x, y = int(left), int(top)
        return x, y, max(math.ceil(right - 1e-6), x + 1), max(math.ceil(bottom - 1e-6), y + 1)

    def span(self, level: int) -> tuple[int, int]:
        """The columns and rows of blocks that cover the region on a level."""
        left, top, right, bottom = self.bounds(level)
        return -((left - right) // BLOCK), -((top - bottom) // BLOCK)

    def padded(self, columns: int, rows: int) -> tuple[int, int]:
        """The least shape that holds this one, and is large enough for the network."""
        least = self.limits.least
        if columns * rows >= least:
            return columns, rows
        shapes = ((max(columns, -(-least // x)), x) for x in range(rows, -(-least // columns) + 1))
        return min(shapes, key=lambda shape: (math.prod(shape), max(shape)))

    def whole(self, most: int, finest: int | None = None) -> View:
        """The finest view of the whole region in `most` blocks, or else the least that there is."""
        across, down = self.limits.fixed or (MAX_RUN_SIDE, MAX_RUN_SIDE)
        most = across * down if self.limits.fixed else min(max(most, self.limits.least), MAX_RUN)
        low, high = 1, min(finest or self.finest, self.finest)
        if self.limits.fixed:
            high = self.finest
        while low < high:
            level = (low + high + 1) // 2
            columns, rows = (
                self.span(level) if self.limits.fixed else self.padded(*self.span(level))
            )
            if columns <= across and rows <= down and columns * rows <= most:
                low = level
            else:
                high = level - 1
        columns, rows = self.limits.fixed or self.padded(*self.span(low))
        return View(low, *self.bounds(low)[:2], columns, rows)

    def extents(self, views: Iterable[View]) -> Extents:
        rows, area = [], self.area
        for level, x, y, columns, count in views:
            scale = self.scale(level)
            right, bottom = (x + columns * BLOCK) * scale, (y + count * BLOCK) * scale
            rows.append((
                x * scale if x else -math.inf,
                y * scale if y else -math.inf,
                min(right, area[2]) if min(right, area[2]) < self.width - 0.5 else math.inf,
                min(bottom, area[3]) if min(bottom, area[3]) < self.height - 0.5 else math.inf,
                scale,
            ))  # fmt: skip
        return np.array(rows, np.float64).reshape(-1, 5)

    def lattice(self, start: int = 0, stop: int | None = None) -> Windows:
        finest = View(self.finest, *self.bounds(self.finest)[:2], *self.span(self.finest))
        return finest.windows()[start:stop]

    def holds(self, windows: Windows) -> bool:
        return bool((windows >= (1, 0, 0)).all() and (windows[:, 0] <= self.finest).all())

    def boxes(self, windows: Windows) -> Boxes:
        """The blocks themselves, in image pixels."""
        windows = self.checked(windows)
        return np.hstack([windows[:, 1:], windows[:, 1:] + BLOCK]) * self.scale(windows[:, :1])

    def nearest(self, boxes: Boxes) -> Windows:
        """None: a network is not asked about one block."""
        return np.empty((0, 3), np.int32)


def check_count(limits: RunLimits, budget: float) -> None:
    """Raise InputError if `budget` is a count that no run fits in."""
    if 1 < budget < limits.least:
        raise InputError(
            f"a budget of {budget:g} is too small for one run of this model; the least that works"
            f" is {limits.least}, in blocks of {BLOCK}x{BLOCK} px"
        )


@inlined
def size_of(box: Box) -> float:
    return math.sqrt(max((box[2] - box[0]) * (box[3] - box[1]), 1e-9))


@inlined
def clarity(size: float) -> float:
    """How well a network sees an object of this size in its input, from 0 to 1."""
    share = min(max(math.log(size / FAINT) / math.log(CLEAR / FAINT), 0.0), 1.0)
    return share * share * (3 - 2 * share)


@inlined
def is_whole(box: Box, extents: Extents, view: int) -> bool:
    """Whether a box lies in a view, clear of its seams."""
    left, top, right, bottom = box_at(extents, view)
    gap = SEAM * extents[view, SCALE]
    return (
        left + gap < box[0]
        and top + gap < box[1]
        and box[2] < right - gap
        and box[3] < bottom - gap
    )


@kernel
def visibility(boxes: Boxes, extents: Extents, margin: float) -> NDArray[np.float64]:
    """Each box's best `clarity` among the views that hold all of it, or -1 if none does.

    They must also hold a `margin` around it, as a share of its sides.
    """
    best = np.full(len(boxes), -1.0)
    for row in range(len(boxes)):
        left, top, right, bottom = box = box_at(boxes, row)
        x, y = margin * (right - left), margin * (bottom - top)
        for view in range(len(extents)):
            if is_whole((left - x, top - y, right + x, bottom + y), extents, view):
                best[row] = max(best[row], clarity(size_of(box) / extents[view, SCALE]))
    return best

"""Windows, and the space of all those that a frame offers.

A window is (level, x, y): its top left corner, in whole pixels of its level. It may reach into
the level's border, so x and y can be negative. Arrays of windows are (N, 3) int32.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError, require_number, require_numbers
from active_sampling_ros.geometry.images import MAX_PIXELS
from active_sampling_ros.runtime.jit import inlined, kernel

Windows = NDArray[np.int32]
Responses = NDArray[np.float32]
Levels = NDArray[Any]

MAX_PYRAMID_PIXELS = 12 * MAX_PIXELS
MAX_WINDOWS = 32_000_000

LEVEL = np.dtype(
    [
        ("width", np.int64),  # of the resized frame, without its border
        ("height", np.int64),
        ("x_scale", np.float64),  # image pixels for each of the level's
        ("y_scale", np.float64),
        ("left", np.int64),  # the lattice's first window
        ("top", np.int64),
        ("columns", np.int64),
        ("rows", np.int64),
        ("stride", np.int64),
        ("first", np.int64),  # how many lattice windows the levels before this one hold
    ]
)


@dataclass(frozen=True)
class Geometry:
    """The shape of a detector's search. Lengths are in a level's pixels."""

    window: tuple[int, int]  # width, height
    box: tuple[float, float, float, float]  # the object inside the window: xmin, ymin, xmax, ymax
    stride: int = 8
    scale_step: float = 1.1  # from one level to the next
    border: int = 0  # how far a window may reach outside its level
    min_scale: float = 1.0  # by how much the first level shrinks the frame, by default
    max_scale: float | None = None  # and the last; None goes on while a window fits
    # How much further than the border a window may reach past the frame's left, top, right and
    # bottom, for a detector that knows objects which the frame cuts.
    overhang: tuple[int, int, int, int] = (0, 0, 0, 0)

    def __post_init__(self) -> None:
        require_numbers("window", self.window, 2, 1, 1024, whole=True)
        require_numbers("box", self.box, 4, -1024, 2048)
        require_number("stride", self.stride, 1, 1024, whole=True)
        require_number("scale_step", self.scale_step, 1.01, 4)
        require_number("border", self.border, 0, max(self.window), whole=True)
        require_number("min_scale", self.min_scale, 1 / 64, 4096)
        if self.max_scale is not None:
            require_number("max_scale", self.max_scale, self.min_scale, 65535)
        require_numbers("overhang", self.overhang, 4, 0, max(self.window), whole=True)
        if any(reach % self.stride for reach in self.overhang):
            raise InputError(f"overhang must be in whole strides, not {self.overhang}")
        if min(self.box[2] - self.box[0], self.box_height) < 1:
            raise InputError(f"box must be at least one pixel wide and tall, not {self.box}")
        object.__setattr__(self, "window", tuple(int(side) for side in self.window))
        object.__setattr__(self, "box", tuple(float(edge) for edge in self.box))
        object.__setattr__(self, "overhang", tuple(int(reach) for reach in self.overhang))

    @property
    def box_height(self) -> float:
        return self.box[3] - self.box[1]

    def scale_range(self, min_height: float, max_height: float) -> tuple[float, float]:
        """The scales that find objects of these heights, where 0 means the detector's own."""
        smallest = min_height / self.box_height or self.min_scale
        largest = max_height / self.box_height or max(self.max_scale or math.inf, smallest)
        if largest < smallest:
            raise InputError(
                f"max_height ({max_height:g}) is below the {smallest * self.box_height:g} px at"
                " which this detector starts; set min_height too"
            )
        return smallest, largest


class WindowSpace:
    """The levels of a frame, and on each the lattice of windows that a full scan scores.

    `levels` is an array of LEVEL records, largest first. `size` is N_sw, and may be 0.
    """

    def __init__(
        self,
        geometry: Geometry,
        width: int,
        height: int,
        min_height: float = 0.0,
        max_height: float = 0.0,
        region: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0),
    ) -> None:
        self.geometry, self.width, self.height, self.region = geometry, width, height, region
        smallest, largest = geometry.scale_range(min_height, max_height)
        if width * height > MAX_PIXELS * smallest**2:
            raise self._too_large(smallest)
        largest = min(largest, float(max(width, height)))
        count = math.floor(math.log(largest / smallest, geometry.scale_step) + 1e-9) + 1
        scales = smallest * geometry.scale_step ** np.arange(max(count, 0), dtype=np.float64)
        levels = np.empty(len(scales), LEVEL)
        shape = (*geometry.window, int(geometry.stride), int(geometry.border), geometry.overhang)
        count, self.size, pixels = _lay_out(levels, scales, width, height, shape, region)
        if self.size > MAX_WINDOWS or pixels > MAX_PYRAMID_PIXELS:
            raise self._too_large(smallest)
        self.levels: Levels = levels[:count]

    def lattice(self, start: int = 0, stop: int | None = None) -> Windows:
        """The full scan's windows from `start` to `stop`: level by level, row by row."""
        stop = self.size if stop is None else min(stop, self.size)
        start = min(max(start, 0), max(stop, 0))
        return _lattice(self.levels, start, max(stop, start))

    def holds(self, windows: Windows) -> bool:
        """Whether all `windows` lie within their levels' lattices, on or between their points."""
        return _holds_all(self.levels, windows)

    def boxes(self, windows: Windows) -> NDArray[np.float64]:
        """The objects' own boxes in `windows`: (N, 4) xmin, ymin, xmax, ymax in image pixels."""
        return _boxes(self.levels, self.checked(windows), self.geometry.box)

    def centres(self, windows: Windows) -> NDArray[np.float64]:
        """The centres of those boxes: (N, 2) x, y in image pixels."""
        boxes = self.boxes(windows)
        return (boxes[:, :2] + boxes[:, 2:]) / 2

    def nearest(self, boxes: NDArray[np.float64]) -> Windows:
        """The lattice windows that best frame `boxes`. The space must not be empty."""
        boxes = np.ascontiguousarray(boxes, np.float64).reshape(-1, 4)
        if not self.size or not np.isfinite(boxes).all():
            raise InputError("only finite boxes, in a space with windows, have nearest windows")
        return _nearest(self.levels, boxes, self.geometry.box)

    def checked(self, windows: Windows) -> Windows:
        """Return `windows` as kernels take them, or raise InputError."""
        windows = np.ascontiguousarray(windows, np.int32)
        if windows.ndim != 2 or windows.shape[1] != 3 or not self.holds(windows):
            raise InputError("windows must be (N, 3) rows of level, x, y inside the window space")
        return windows

    def _too_large(self, scale: float) -> InputError:
        return InputError(
            f"searching a {self.width}x{self.height} frame for objects"
            f" {scale * self.geometry.box_height:g} px tall is past the limit of"
            f" {MAX_PIXELS // 10**6} megapixels a level, {MAX_PYRAMID_PIXELS // 10**6} in all, and"
            f" {MAX_WINDOWS // 10**6} million windows; raise min_height"
        )


@dataclass(frozen=True, eq=False)
class Trace:
    """Every window that the detector scored, in order."""

    space: WindowSpace
    windows: Windows  # (N, 3) level, x, y; `space.boxes` puts them in image pixels
    responses: Responses
    budget: float = math.inf  # how many it was allowed
    known: NDArray[np.float64] | None = None  # on video: the boxes where sure objects should be


def no_windows() -> Windows:
    return np.empty((0, 3), np.int32)


@inlined
def holds(level: Any, x: int, y: int) -> bool:
    """Whether the window at x, y lies within a level's lattice."""
    return (
        0 <= x - level.left <= (level.columns - 1) * level.stride
        and 0 <= y - level.top <= (level.rows - 1) * level.stride
    )


@inlined
def put(windows: Windows, index: int, level: int, x: int, y: int) -> None:
    windows[index, 0] = level
    windows[index, 1] = x
    windows[index, 2] = y


@inlined
def nearest_point(position: float, origin: int, count: int, stride: int) -> int:
    """Along one axis of a lattice, the number of the point nearest to `position`."""
    return int(min(max((position - origin) / stride + 0.5, 0.0), count - 1.0))


@inlined
def nearest_level(levels: Levels, scale: float) -> int:
    number = 0
    while number + 1 < len(levels) and (
        scale * scale > levels[number].y_scale * levels[number + 1].y_scale
    ):
        number += 1
    return number


@inlined
def _axis(size: int, shares: Any, window: int, stride: int, border: int, overhang: Any) -> Any:
    """The first position and the number of the windows between two shares of a level's side."""
    low, high = shares
    # A region keeps the whole frame's lattice, so it changes no window's response.
    skipped = int(low * size / stride + 0.5)
    room = int(high * size + 0.5) + 2 * border - window
    count = room // stride + 1 - skipped
    before, after = overhang[0] // stride * (low == 0), overhang[1] // stride * (high == 1)
    # Where a window needs more than the longer overhang to fit, too little of it is in view.
    fits = count + max(before, after) > 0
    return (skipped - before) * stride - border, (count + before + after) * fits


@kernel
def _lay_out(
    levels: Levels, scales: NDArray[np.float64], width: int, height: int, shape: Any, region: Any
) -> tuple[int, int, int]:
    """Fill in `levels` while a window fits. Returns the numbers of levels, windows and pixels."""
    window_width, window_height, stride, border, overhang = shape
    count = size = pixels = 0
    for scale in scales:
        level = levels[count]
        level.width, level.height = int(np.rint(width / scale)), int(np.rint(height / scale))
        left, columns = _axis(level.width, region[::2], window_width, stride, border, overhang[::2])
        top, rows = _axis(level.height, region[1::2], window_height, stride, border, overhang[1::2])
        if columns < 1 or rows < 1 or level.width < 1 or level.height < 1:
            break
        level.x_scale, level.y_scale = width / level.width, height / level.height
        level.left, level.top, level.columns, level.rows = left, top, columns, rows
        level.stride, level.first = stride, size
        count += 1
        size += columns * rows
        pixels += (level.width + 2 * border) * (level.height + 2 * border)
    return count, size, pixels


@kernel
def _lattice(levels: Levels, start: int, stop: int) -> Windows:
    windows = np.empty((stop - start, 3), np.int32)
    for number in range(len(levels)):
        level = levels[number]
        begin = max(start - level.first, 0)
        row, column = divmod(begin, level.columns)
        for index in range(begin, min(stop - level.first, level.columns * level.rows)):
            x, y = level.left + column * level.stride, level.top + row * level.stride
            put(windows, level.first + index - start, number, x, y)
            column += 1
            if column == level.columns:
                row, column = row + 1, 0
    return windows


@kernel
def _holds_all(levels: Levels, windows: Windows) -> bool:
    for index in range(len(windows)):
        number = windows[index, 0]
        if not 0 <= number < len(levels):
            return False
        if not holds(levels[number], windows[index, 1], windows[index, 2]):
            return False
    return True


@kernel
def _boxes(levels: Levels, windows: Windows, box: Any) -> NDArray[np.float64]:
    boxes = np.empty((len(windows), 4))
    for index in range(len(windows)):
        level = levels[windows[index, 0]]
        for corner in (0, 2):
            boxes[index, corner] = (windows[index, 1] + box[corner]) * level.x_scale
            boxes[index, corner + 1] = (windows[index, 2] + box[corner + 1]) * level.y_scale
    return boxes


@kernel
def _nearest(levels: Levels, boxes: NDArray[np.float64], box: Any) -> Windows:
    windows = np.empty((len(boxes), 3), np.int32)
    for index in range(len(boxes)):
        number = nearest_level(levels, (boxes[index, 3] - boxes[index, 1]) / (box[3] - box[1]))
        level = levels[number]
        x = ((boxes[index, 0] + boxes[index, 2]) / level.x_scale - box[0] - box[2]) / 2
        y = ((boxes[index, 1] + boxes[index, 3]) / level.y_scale - box[1] - box[3]) / 2
        column = nearest_point(x, level.left, level.columns, level.stride)
        row = nearest_point(y, level.top, level.rows, level.stride)
        put(
            windows,
            index,
            number,
            level.left + column * level.stride,
            level.top + row * level.stride,
        )
    return windows

"""The windows scored in one frame, hashed by place so that a window's neighbours are quick to find.

Its memory follows the number of observations, not the size of the window space.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.windows import Levels, Responses, Windows, WindowSpace, put
from active_sampling_ros.runtime.jit import inlined, kernel

X, Y, LEVEL, RESPONSE = range(4)  # the columns of `points`; X and Y are a centre, in image pixels
BAND, PER_X, PER_Y = range(3)  # and of `buckets`

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]


class Table(NamedTuple):
    """Observations as kernels see them. A bucket holds those of one box, twice `reach` a side."""

    levels: Levels
    centre: tuple[float, float]  # of the object, inside a window
    widths: tuple[float, float, float]
    reach: float  # in those widths
    buckets: Floats  # for each level: its band, and the buckets in an image pixel across and down
    windows: Windows
    points: Floats  # a row for each window
    heads: Indices  # each bucket's newest observation, or -1
    links: Indices  # each observation's next older one in its bucket


class Observations:
    """A window is first admitted, which makes sure that it is new, and then given its response."""

    def __init__(
        self, space: WindowSpace, widths: tuple[float, float, float], reach: float, room: int
    ) -> None:
        """`room` is how many to expect. It grows past that, by hashing them all again."""
        xmin, ymin, xmax, ymax = space.geometry.box
        self._fixed = (space.levels, ((xmin + xmax) / 2, (ymin + ymax) / 2), widths, float(reach))
        self._buckets = _bucket_sizes(space.levels, widths, float(reach))
        self.count = self._admitted = 0
        self.windows = np.empty((0, 3), np.int32)
        self.points = np.empty((0, 4), np.float32)
        self.fields: Any = ()  # of a Table: numba reads a plain tuple much faster
        self._grow(room)

    @property
    def responses(self) -> Responses:
        return self.points[: self.count, RESPONSE]

    def admit(self, windows: Windows, limit: int) -> tuple[Windows, int]:
        """The first `limit` new ones among `windows`, and how many of `windows` that used up."""
        limit = min(limit, len(windows))
        if self._admitted + limit > len(self.windows):
            self._grow(self._admitted + limit)
        start = self._admitted
        self._admitted, used = _admit(self.fields, start, windows, limit)
        return self.windows[start : self._admitted], used

    def record(self, responses: Responses) -> None:
        """Give the first of the admitted windows their responses, and forget the others."""
        start, self.count = self.count, self.count + len(responses)
        self.points[start : self.count, RESPONSE] = responses
        if self.count < self._admitted:
            _forget(self.fields, self.count, self._admitted)
            self._admitted = self.count

    def _grow(self, needed: int) -> None:
        capacity = 1 << max(needed, 1023).bit_length()
        windows, points = self.windows[: self._admitted], self.points[: self._admitted]
        self.windows = np.empty((capacity, 3), np.int32)
        self.points = np.empty((capacity, 4), np.float32)
        lists = (np.full(capacity, -1, np.int32), np.empty(capacity, np.int32))
        self.fields = (*self._fixed, self._buckets, self.windows, self.points, *lists)
        if len(windows):
            _admit(self.fields, 0, windows, len(windows))
            self.points[: len(points)] = points


@inlined
def centre_of(table: Table, number: int, x: int, y: int) -> tuple[float, float]:
    level = table.levels[number]
    return (x + table.centre[0]) * level.x_scale, (y + table.centre[1]) * level.y_scale


@inlined
def band_depth(widths: tuple[float, float, float], reach: float) -> int:
    """How many levels a bucket spans."""
    return int(reach * widths[2]) + 1


@kernel
def _bucket_sizes(levels: Levels, widths: tuple[float, float, float], reach: float) -> Floats:
    buckets, depth = np.empty((len(levels), 3), np.float32), band_depth(widths, reach)
    for number in range(len(levels)):
        buckets[number, BAND] = band = number // depth
        middle = levels[min((2 * band + 1) * depth // 2, len(levels) - 1)]
        buckets[number, PER_X] = 1 / (2 * reach * widths[0] * middle.x_scale)
        buckets[number, PER_Y] = 1 / (2 * reach * widths[1] * middle.y_scale)
    return buckets


@inlined
def bucket(table: Table, band: int, column: int, row: int) -> int:
    return (band * 7919 + row * 421 + column) & (len(table.heads) - 1)


@inlined
def _bucket_of(table: Table, number: int, x: float, y: float) -> int:
    column, row = x * table.buckets[number, PER_X], y * table.buckets[number, PER_Y]
    return bucket(table, int(table.buckets[number, BAND]), math.floor(column), math.floor(row))


@inlined
def _is_in(table: Table, home: int, number: int, x: int, y: int) -> bool:
    index, windows = table.heads[home], table.windows
    while index >= 0:
        if windows[index, 1] == x and windows[index, 2] == y and windows[index, 0] == number:
            return True
        index = table.links[index]
    return False


@inlined
def is_known(table: Table, number: int, x: int, y: int) -> bool:
    """Whether this window has been admitted."""
    return _is_in(table, _bucket_of(table, number, *centre_of(table, number, x, y)), number, x, y)


@kernel
def _admit(fields: Any, count: int, windows: Windows, limit: int) -> tuple[int, int]:
    table = Table(*fields)
    used, most = 0, count + limit
    while used < len(windows) and count < most:
        number, x, y = windows[used, 0], windows[used, 1], windows[used, 2]
        used += 1
        centre_x, centre_y = centre_of(table, number, x, y)
        home = _bucket_of(table, number, centre_x, centre_y)
        if not _is_in(table, home, number, x, y):
            put(table.windows, count, number, x, y)
            table.points[count, X], table.points[count, Y] = centre_x, centre_y
            table.points[count, LEVEL] = number
            table.links[count], table.heads[home] = table.heads[home], count
            count += 1
    return count, used


@kernel
def _forget(fields: Any, start: int, stop: int) -> None:
    table = Table(*fields)
    for index in range(stop - 1, start - 1, -1):
        number, x, y = table.windows[index, 0], table.windows[index, 1], table.windows[index, 2]
        table.heads[_bucket_of(table, number, *centre_of(table, number, x, y))] = table.links[index]

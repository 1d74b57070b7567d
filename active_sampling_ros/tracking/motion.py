"""How the camera moved between two frames, and what else changed, from their thumbnails."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import inlined, kernel

COLUMNS, ROWS = 64, 48  # of a thumbnail, whatever the frame's size
REACH = 4  # the largest shift is the width over this, and the height over twice this
NOISE = 4.0  # in grey levels
CONTRAST = 0.1  # an edge of this share of the brightness counts half as much as the strongest
STRONGEST = 127  # edges are bytes, whose products the compiler sums in vectors
LEAST_AGREEMENT = 0.2  # of the edges, under a shift that is to be believed
LEAST_SIMILARITY = 0.7  # of the grey levels, which speak for a view that has few edges
FEW_EDGES = 0.01  # a background is blank if its edges have less than this share of full energy
RELIT = 1.3  # a frame's brightness changes by more than this only with the light or the exposure
UNSEEN = 32.0  # the difference, in grey levels, of what has just come into view

Plane = NDArray[np.float32]
Edges = NDArray[np.int8]  # (rows, columns, 2) slopes, with a blank margin as wide as a shift


class Thumbnail(NamedTuple):
    """All that is kept of a frame."""

    grey: Plane
    brightness: float
    edges: Edges
    coarse_edges: Edges  # at half the size

    @classmethod
    def of(cls, image: Image) -> Thumbnail:
        """`image` is (H, W, channels)."""
        return cls(*_describe(_shrink(image)))

    def lit_as(self, other: Thumbnail) -> Thumbnail:
        """This view with the histogram of `other`, so that the same parts are burnt out."""
        own, others = np.sort(self.grey, axis=None), np.sort(other.grey, axis=None)
        return Thumbnail(*_describe(np.interp(self.grey, own, others).astype(np.float32)))


class Motion(NamedTuple):
    """What happened between two frames. Lengths are shares of the frame's width and height."""

    shift: tuple[float, float]  # of the background
    difference: Plane  # in grey levels, once the shift and the exposure are taken out
    is_same_view: bool
    is_cut: bool  # the background is gone. A blank or covered one cannot tell, and is neither.
    is_relit: bool

    @classmethod
    def between(cls, first: Thumbnail, second: Thumbnail, objects: Boxes) -> Motion:
        """`objects` are the boxes in the first frame that may move by themselves."""
        exposure = second.brightness / first.brightness
        if exposure > RELIT:
            first = first.lit_as(second)
        elif exposure < 1 / RELIT:
            second = second.lit_as(first)
        x, y, agreement, has_edges = _find_shift(*first[2:], *second[2:], objects)
        similarity, difference = _compare(first.grey, second.grey, x, y)
        is_same_view = agreement >= LEAST_AGREEMENT or similarity >= LEAST_SIMILARITY
        is_cut = not is_same_view and has_edges
        is_relit = not 1 / RELIT <= exposure <= RELIT
        return cls((x / COLUMNS, y / ROWS), difference, is_same_view, is_cut, is_relit)


@kernel
def _shrink(image: Image) -> Plane:
    """Average four green pixels for each cell, so that a large frame costs no more."""
    height, width, channels = image.shape
    grey, green = np.empty((ROWS, COLUMNS), np.float32), channels // 2
    for row in range(ROWS):
        upper = image[(4 * row + 1) * height // (4 * ROWS)]
        lower = image[(4 * row + 3) * height // (4 * ROWS)]
        for column in range(COLUMNS):
            left = (4 * column + 1) * width // (4 * COLUMNS)
            right = (4 * column + 3) * width // (4 * COLUMNS)
            total = np.int32(upper[left, green]) + np.int32(upper[right, green])
            total += np.int32(lower[left, green]) + np.int32(lower[right, green])
            grey[row, column] = total / 4
    return grey


@inlined
def _saturated(slope: float, knee: float) -> np.int8:
    """Noise counts for little, and no bright object outvotes the background."""
    return np.int8(np.float32(STRONGEST) * slope * abs(slope) / (slope * slope + knee * knee))


@kernel
def _edges(grey: Plane) -> Edges:
    """Slopes as shares of the brightness, which the exposure hardly changes."""
    rows, columns = grey.shape
    edges = np.zeros((rows, columns + columns // REACH + 2, 2), np.int8)
    for row in range(1, rows - 1):
        for column in range(columns - 2):
            left, right = grey[row, column], grey[row, column + 2]
            above, below = grey[row - 1, column + 1], grey[row + 1, column + 1]
            knee = np.float32(CONTRAST / 4) * (left + right + above + below) + np.float32(NOISE)
            edges[row, column + 1, 0] = _saturated(right - left, knee)
            edges[row, column + 1, 1] = _saturated(below - above, knee)
    return edges


@kernel
def _describe(grey: Plane) -> tuple[Plane, float, Edges, Edges]:
    half = np.empty((ROWS // 2, COLUMNS // 2), np.float32)
    for row in range(ROWS // 2):
        upper, lower = grey[2 * row], grey[2 * row + 1]
        for column in range(COLUMNS // 2):
            left, right = 2 * column, 2 * column + 1
            half[row, column] = (upper[left] + upper[right] + lower[left] + lower[right]) / 4
    return grey, half.mean() + NOISE, _edges(grey), _edges(half)


@inlined
def _cells(low: float, high: float, count: int) -> tuple[int, int]:
    """The range of cells whose slopes an object may touch, limbs and shadow included."""
    margin = 1 + 0.1 * (high - low) * count
    return max(int(low * count - margin), 0), max(int(high * count + margin) + 1, 0)


@kernel
def _without(edges: Edges, objects: Boxes) -> Edges:
    background = edges.copy()
    rows = len(edges)
    columns = rows * COLUMNS // ROWS
    for box in objects:
        left, right = _cells(box[0], box[2], columns)
        top, bottom = _cells(box[1], box[3], rows)
        background[top:bottom, left:right] = 0
    return background


@kernel
def _correlation(first: Edges, second: Edges, x: int, y: int) -> float:
    """With `first` moved by x and y cells. The margin keeps one row from meeting the next."""
    offset = 2 * (y * first.shape[1] + x)
    moved = first.reshape(-1)[max(-offset, 0) : first.size - max(offset, 0)]
    fixed = second.reshape(-1)[max(offset, 0) :]
    total = np.int32(0)
    for index in range(len(moved)):
        total = np.int32(total + np.int32(moved[index]) * np.int32(fixed[index]))
    return total / (first.size * STRONGEST**2)


@kernel
def _energy(edges: Edges) -> float:
    return _correlation(edges, edges, 0, 0)


@kernel
def _best_shift(
    first: Edges, second: Edges, around: tuple[int, int], reach: tuple[int, int]
) -> tuple[int, int]:
    best, best_value = around, 0.0
    for y in range(around[1] - reach[1], around[1] + reach[1] + 1):
        for x in range(around[0] - reach[0], around[0] + reach[0] + 1):
            # A fence or a corridor fits many shifts, and then the least is the likeliest.
            value = _correlation(first, second, x, y) * (1 - 0.01 * (abs(x) + abs(y)))
            if value > best_value:
                best, best_value = (x, y), value
    return best


@kernel
def _refined(first: Edges, second: Edges, x: int, y: int, axis: int, least: float) -> float:
    """One axis of a shift, to a fraction of a cell.

    It is 0 unless the peak stands out by `least`, since a shaded wall or a stripe fits any shift.
    """
    across, down = 1 - axis, axis
    far_before, before, peak, after, far_after = [
        _correlation(first, second, x + step * across, y + step * down)
        for step in (-4, -1, 0, 1, 4)
    ]
    if peak - (far_before + far_after) / 2 < least:
        return 0.0
    vertex = (after - before) / max(2 * (2 * peak - before - after), 1e-9)  # of a parabola
    return (x, y)[axis] + min(max(vertex, -0.5), 0.5)


@kernel
def _find_shift(
    edges: Edges, coarse: Edges, next_edges: Edges, next_coarse: Edges, objects: Boxes
) -> tuple[float, float, float, bool]:
    """The background's shift in cells, how well its edges agree, and whether it has enough."""
    background = _without(coarse, objects)
    # Somebody who fills the frame changes all of it, and that is no cut.
    has_edges = _energy(background) > FEW_EDGES + _energy(coarse) / 3
    reach = (COLUMNS // (2 * REACH), ROWS // (4 * REACH))
    x, y = _best_shift(background, next_coarse, (0, 0), reach)
    background = _without(edges, objects)
    x, y = _best_shift(background, next_edges, (2 * x, 2 * y), (1, 1))
    # The next frame's background is not known yet, but has about the same share of its edges.
    energy, whole, next_whole = _energy(background), _energy(edges), _energy(next_edges)
    perfect = (energy + FEW_EDGES) * np.sqrt((next_whole + FEW_EDGES) / (whole + FEW_EDGES))
    agreement = _correlation(background, next_edges, x, y) / perfect
    if agreement < LEAST_AGREEMENT:
        return 0.0, 0.0, agreement, has_edges
    # On a blank wall, a few edges that move with an object, such as its shadow, are no background.
    least = LEAST_AGREEMENT / 2 * perfect + FEW_EDGES
    across = _refined(background, next_edges, x, y, 0, least)
    return across, _refined(background, next_edges, x, y, 1, least), agreement, has_edges


@inlined
def _move(grey: Plane, x: float, y: float, moved: Plane) -> tuple[int, int, int, int]:
    """Shift `grey` by x and y cells. Returns the part of `moved` that it covers."""
    left, top = max(round(x), 0), max(round(y), 0)
    right, bottom = COLUMNS + min(round(x), 0), ROWS + min(round(y), 0)
    whole_x, whole_y = int(np.ceil(x)), int(np.ceil(y))
    across, down = np.float32(whole_x - x), np.float32(whole_y - y)
    for row in range(top, bottom):
        upper, lower = grey[max(row - whole_y, 0)], grey[min(row - whole_y + 1, ROWS - 1)]
        for column in range(left, right):
            first, second = max(column - whole_x, 0), min(column - whole_x + 1, COLUMNS - 1)
            above = upper[first] + across * (upper[second] - upper[first])
            below = lower[first] + across * (lower[second] - lower[first])
            moved[row, column] = above + down * (below - above)
    return left, top, right, bottom


@inlined
def _gain(old: Plane, new: Plane, part: tuple[int, int, int, int]) -> float:
    """The slight change of exposure, from the cells that nothing else has changed."""
    left, top, right, bottom = part
    old_sum = new_sum = NOISE
    for row in range(top, bottom, 2):
        for column in range(left, right, 2):
            before, after = old[row, column], new[row, column]
            if before < RELIT * after and after < RELIT * before:
                old_sum, new_sum = old_sum + before, new_sum + after
    return new_sum / old_sum


@inlined
def _similarity(old: Plane, new: Plane, part: tuple[int, int, int, int]) -> float:
    """The correlation of the grey levels, with a floor that makes two blank frames alike."""
    left, top, right, bottom = part
    old_sum = new_sum = old_squares = new_squares = products = 0.0
    for row in range(top, bottom):
        for column in range(left, right):
            before, after = old[row, column], new[row, column]
            old_sum, old_squares = old_sum + before, old_squares + before * before
            new_sum, new_squares = new_sum + after, new_squares + after * after
            products += before * after
    count = (right - left) * (bottom - top)
    floor = count * NOISE**2
    old_spread, new_spread = old_squares - old_sum**2 / count, new_squares - new_sum**2 / count
    shared = products - old_sum * new_sum / count
    return (shared + floor) / np.sqrt((old_spread + floor) * (new_spread + floor))


@kernel
def _compare(first: Plane, second: Plane, x: float, y: float) -> tuple[float, Plane]:
    """The similarity and the difference of two thumbnails, once the first is shifted."""
    moved = np.empty((ROWS, COLUMNS), np.float32)
    left, top, right, bottom = part = _move(first, x, y, moved)
    gain = np.float32(_gain(moved, second, part))
    difference = np.full((ROWS, COLUMNS), UNSEEN, np.float32)
    for row in range(top, bottom):
        for column in range(left, right):
            expected = min(gain * moved[row, column], np.float32(255))
            difference[row, column] = abs(second[row, column] - expected)
    return _similarity(moved, second, part), difference

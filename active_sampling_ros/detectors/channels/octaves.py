"""The frame, smoothed and halved again and again, so that no level is resized by more than two.

Bilinear resizing from further away would alias, and give near objects edges that far ones lack.
An octave has a grey *plane*, and if the frame has colour, a blue, a green and a red one that are a
quarter as wide: colour is read once for each cell.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.features.pyramid import flat_pixels
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.windows import Levels
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.shuffles import dealt
from active_sampling_ros.runtime.simd import convert, element, load, store
from active_sampling_ros.runtime.threads import Workers

SHARED_PIXELS = 500_000  # a frame that is worth waking another thread for

# A plane's first pixel, the step to the row below, and whether any level is resized from it.
_FIELDS = ("start", "pitch", "width", "height", "is_read")
PLANE = np.dtype([(name, np.int64) for name in _FIELDS])

Bytes = NDArray[np.uint8]

_RUN = 32  # pixels at a time
_SLACK = 2 * _RUN  # after each row, so that the last run of a row needs no care


class Octaves(NamedTuple):
    """Kernels take its fields as a plain tuple, which numba reads faster."""

    pixels: Bytes
    planes: NDArray[Any]  # (octaves, 1 or 4) of PLANE
    of_level: NDArray[np.int64]


def make_octaves(image: Image, levels: Levels, workers: Workers) -> Octaves:
    """The octaves that `levels` are resized from."""
    (height, width), (pixels, channels) = image.shape[:2], flat_pixels(image)
    planes, of_level, size = _lay_out(levels, width, height, 1 if channels == 1 else 4)
    sharp, smooth = np.empty((2, size), np.uint8)
    worthwhile = width * height > SHARED_PIXELS
    workers.share(_split, pixels, planes, sharp, worthwhile=worthwhile)
    workers.share(_halve_and_smooth, planes, sharp, smooth, worthwhile=worthwhile)
    return Octaves(smooth, planes, of_level)


@kernel
def _lay_out(levels: Levels, width: int, height: int, count: int) -> tuple[Any, Any, int]:
    """The planes, `count` to an octave, each level's octave, and the bytes that all need."""
    of_level, octaves, is_read = np.empty(len(levels), np.int64), 1, 0  # a bit for each octave
    for number in range(len(levels)):
        octave = 0
        # Rounding a level's size moves its scale a little, which must not change its octave.
        while max(levels[number].y_scale * 1.02, levels[number].x_scale) >= 2 << octave:
            octave += 1
        of_level[number], octaves = octave, max(octaves, octave + 1)
        is_read |= 1 << octave
    planes, size = np.empty((octaves, count), PLANE), _SLACK
    for octave in range(len(planes)):
        for colour in range(count):
            plane, halvings = planes[octave, colour], octave + (2 if colour else 0)
            plane.width, plane.height = max(width >> halvings, 1), max(height >> halvings, 1)
            plane.start, plane.pitch = size, plane.width // _RUN * _RUN + _SLACK
            plane.is_read = (is_read >> octave) & 1
            size += plane.pitch * plane.height
    return planes, of_level, size + _SLACK


@inlined
def _wide(pixels: Bytes, at: int) -> Any:
    return convert(load(pixels, at, _RUN), np.uint16)


@inlined
def _reflect_ends(pixels: Bytes, plane: Any, row: int) -> None:
    """Put a pixel before a row and one after it, for smoothing."""
    first, inward = plane.start + row * plane.pitch, min(plane.width - 1, 1)
    store(pixels, first - 1, element(pixels, first + inward))
    store(pixels, first + plane.width, element(pixels, first + plane.width - 1 - inward))


@kernel
def _split(frame: Image, planes: Any, sharp: Bytes, part: int, parts: int) -> None:
    """Make one of `parts` bands of the first octave, before it is smoothed."""
    grey, count = planes[0, 0], planes.shape[1]
    fours = (grey.height + 3) // 4
    colours = np.zeros((3, 4, grey.pitch), np.uint8)  # of four rows
    for four in range(fours * part // parts, fours * (part + 1) // parts):
        for step in range(4):
            row = min(4 * four + step, grey.height - 1)
            if count == 1:
                _copy_row(frame, row, sharp, grey)
            else:
                _deal_row(frame, row, colours, step)
                _grey_row(colours, step, sharp, grey, row)
            _reflect_ends(sharp, grey, row)
        for colour in range(1, count):
            if four < planes[0, colour].height:
                _quarter_row(colours, colour - 1, sharp, planes[0, colour], four)
                _reflect_ends(sharp, planes[0, colour], four)


@inlined
def _copy_row(frame: Image, row: int, sharp: Bytes, grey: Any) -> None:
    source, target = row * grey.width, grey.start + row * grey.pitch
    for column in range(frame.shape[1]):
        store(sharp, target + column, element(frame, source + column))


@inlined
def _deal_row(frame: Image, row: int, colours: Bytes, step: int) -> None:
    """Part a row's blue, green and red."""
    width, pitch = frame.shape[1] // 3, colours.shape[2]
    if width < _RUN:
        for colour in range(3):
            for column in range(max(width, 4)):
                colours[colour, step, column] = frame[row, 3 * min(column, width - 1) + colour]
        return
    for start in range(0, width, _RUN):
        column = min(start, width - _RUN)
        blue, green, red = dealt(load(frame, 3 * (row * width + column), 96), 3)
        store(colours, step * pitch + column, blue)
        store(colours, (4 + step) * pitch + column, green)
        store(colours, (8 + step) * pitch + column, red)


@inlined
def _grey_row(colours: Bytes, step: int, sharp: Bytes, grey: Any, row: int) -> None:
    pitch, target = colours.shape[2], grey.start + row * grey.pitch
    for column in range(0, grey.width, _RUN):
        at = step * pitch + column
        luma = _wide(colours, at) * 29 + _wide(colours, at + 4 * pitch) * 150
        luma += _wide(colours, at + 8 * pitch) * 77
        store(sharp, target + column, convert((luma + 128) >> 8, np.uint8))


@inlined
def _pair_sums(values: Any) -> Any:
    even, odd = dealt(values, 2)
    return even + odd


@inlined
def _quarter_row(colours: Bytes, colour: int, sharp: Bytes, plane: Any, row: int) -> None:
    """The mean of each 4x4 pixels."""
    pitch, target = colours.shape[2], plane.start + row * plane.pitch
    for column in range(0, plane.width, _RUN // 4):
        at = 4 * (colour * pitch + column)
        sums = _wide(colours, at) + _wide(colours, at + pitch)
        sums += _wide(colours, at + 2 * pitch) + _wide(colours, at + 3 * pitch)
        store(sharp, target + column, convert((_pair_sums(_pair_sums(sums)) + 8) >> 4, np.uint8))


@kernel
def _halve_and_smooth(planes: Any, sharp: Bytes, smooth: Bytes, part: int, parts: int) -> None:
    """The first part smooths the first grey plane, and the last does as much work on the rest."""
    sums = np.zeros(planes[0, 0].pitch, np.uint16)
    if part == 0:
        _smooth(sharp, planes[0, 0], sums, smooth)
    if part == parts - 1:
        for colour in range(planes.shape[1]):
            for octave in range(len(planes)):
                if octave:
                    _halve(sharp, planes[octave - 1, colour], planes[octave, colour])
                if octave or colour:
                    _smooth(sharp, planes[octave, colour], sums, smooth)


@inlined
def _halve(sharp: Bytes, large: Any, small: Any) -> None:
    """The mean of each 2x2 pixels. An odd last row or column is dropped, to keep the grid exact."""
    below = large.pitch if large.height > 1 else 0
    for row in range(small.height):
        source, target = large.start + 2 * row * large.pitch, small.start + row * small.pitch
        for column in range(0, small.width, _RUN // 2):
            sums = _wide(sharp, source + 2 * column) + _wide(sharp, source + below + 2 * column)
            store(sharp, target + column, convert((_pair_sums(sums) + 2) >> 2, np.uint8))
        _reflect_ends(sharp, small, row)


@inlined
def _smooth(sharp: Bytes, plane: Any, sums: NDArray[np.uint16], smooth: Bytes) -> None:
    """By [1, 2, 1] down and then across, if any level reads the plane."""
    width, height, pitch = plane.width, plane.height, plane.pitch
    for row in range(height if plane.is_read else 0):
        here, inward = plane.start + row * pitch, pitch if height > 1 else 0
        above = here - pitch if row else here + inward
        below = here + pitch if row < height - 1 else here - inward
        for column in range(-1, width + 1, _RUN):
            outer = _wide(sharp, above + column) + _wide(sharp, below + column)
            store(sums, column + 1, outer + _wide(sharp, here + column) * 2)
        for column in range(0, width, _RUN):
            outer = load(sums, column, _RUN) + load(sums, column + 2, _RUN)
            means = (outer + load(sums, column + 1, _RUN) * 2 + 8) >> 4
            store(smooth, here + column, convert(means, np.uint8))

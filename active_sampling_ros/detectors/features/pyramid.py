"""Rows of any patch of any level, resized straight from the frame. No level is ever stored.

The resizing is bilinear, on cv2.resize's grid. Beyond its edges a level is reflected, without
repeating the edge.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import (
    LANES,
    convert,
    element,
    load,
    load_word,
    prefetch,
    store,
    vector,
)

BYTES = 32  # blended at a time


class Resizer(NamedTuple):
    """A frame, and one thread's working memory for resizing patches of it."""

    pixels: Image  # (height, width * channels)
    channels: int
    blended: NDArray[np.uint8]  # two rows of the frame, blended
    offsets: NDArray[np.int32]  # for each of the patch's columns: its left source pixel's byte
    shares: NDArray[np.float32]  # and the share of its right one


def flat_pixels(image: Image) -> tuple[Image, int]:
    """A grey or BGR image as `make_resizer` takes it. One layout serves both with one kernel."""
    pixels = np.ascontiguousarray(image).reshape(len(image), -1)
    pixels.flags.writeable = False
    return pixels, pixels.shape[1] // image.shape[1]


@kernel
def make_resizer(pixels: Image, channels: int, widest: int) -> Resizer:
    """A resizer for patches of up to `widest` columns."""
    blended = np.empty(pixels.shape[1] + 8, np.uint8)  # a pixel is read as part of 8 bytes
    return Resizer(
        pixels, channels, blended, np.empty(widest, np.int32), np.empty(widest, np.float32)
    )


@inlined
def source_of(position: int, size: int, scale: float, source_size: int) -> tuple[int, float]:
    """The source pixel before a level's `position`, and the share of the one after it."""
    if not 0 <= position < size:
        position = abs(position) % max(2 * size - 2, 1)
        position = min(position, 2 * size - 2 - position)
    exact = min(max((position + 0.5) * scale - 0.5, 0.0), source_size - 1.0)
    return int(exact), exact - int(exact)


@inlined
def aim(resizer: Resizer, level: Any, left: int, columns: int) -> tuple[int, int]:
    """Prepare for a patch of `columns`, a multiple of LANES. Returns its span of a row's bytes."""
    channels, row_bytes = resizer.channels, resizer.pixels.shape[1]
    width = row_bytes // channels
    first, last = row_bytes, 0
    for column in range(columns):
        pixel, share = source_of(left + column, level.width, level.x_scale, width)
        resizer.offsets[column], resizer.shares[column] = pixel * channels, share
        first, last = min(first, pixel * channels), max(last, pixel * channels)
    return first, min(last + 2 * channels, row_bytes)


@inlined
def blend_rows(resizer: Resizer, level: Any, y: int, span: tuple[int, int]) -> None:
    """Make the level's row `y` the one that `colour_at` and `grey_at` read, within `aim`'s span."""
    pixels, blended = resizer.pixels, resizer.blended
    height, row_bytes = pixels.shape
    row, share = source_of(y, level.height, level.y_scale, height)
    next_row = min(row + 1, height - 1)
    weight = int(share * 256 + 0.5)
    if row_bytes < BYTES:
        for byte in range(row_bytes):
            mixed = pixels[row, byte] * (256 - weight) + pixels[next_row, byte] * weight
            blended[byte] = (mixed + 128) >> 8
        return
    # The processor foresees nothing in such short runs, which are rows apart.
    ahead = source_of(y + 3, level.height, level.y_scale, height)[0] * row_bytes
    for start in range(span[0], span[1], BYTES):
        prefetch(pixels, ahead + start)
        prefetch(pixels, ahead + row_bytes + start)
        byte = min(start, row_bytes - BYTES)
        upper = convert(load(pixels, row * row_bytes + byte, BYTES), np.uint16)
        lower = convert(load(pixels, next_row * row_bytes + byte, BYTES), np.uint16)
        mixed = upper * (256 - weight) + lower * weight
        store(blended, byte, convert((mixed + 128) >> 8, np.uint8))


@inlined
def _word(resizer: Resizer, column: int) -> int:
    """The eight bytes that begin with a column's left source pixel."""
    return load_word(resizer.blended, element(resizer.offsets, column))


@inlined
def _words(resizer: Resizer, at: int) -> Any:
    return vector((
        _word(resizer, at), _word(resizer, at + 1), _word(resizer, at + 2),
        _word(resizer, at + 3), _word(resizer, at + 4), _word(resizer, at + 5),
        _word(resizer, at + 6), _word(resizer, at + 7),
    ))  # fmt: skip


@inlined
def _between(left: Any, right: Any, share: Any) -> Any:
    """Blend the low bytes of two vectors."""
    start = convert(left & 255, np.float32)
    return start + (convert(right & 255, np.float32) - start) * share


@inlined
def grey_at(resizer: Resizer, column: int) -> Any:
    """LANES pixels of a grey patch's current row, as float32 from 0 to 255."""
    low = convert(_words(resizer, column), np.int32)
    return _between(low, low >> 8, load(resizer.shares, column, LANES))


@inlined
def colour_at(resizer: Resizer, column: int) -> Any:
    """The same for a colour patch: blue, green and red."""
    words, share = _words(resizer, column), load(resizer.shares, column, LANES)
    low, high = convert(words, np.int32), convert(words >> 32, np.int32)
    return (
        _between(low, low >> 24, share),
        _between(low >> 8, high, share),
        _between(low >> 16, high >> 8, share),
    )

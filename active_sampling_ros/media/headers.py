"""The size that a compressed picture claims, read before a decoder allocates that much.

OpenCV has no call for this, and its own limit is a gigapixel.
"""

from __future__ import annotations

import re
import struct

from active_sampling_ros.errors import InputError

# Like libjpeg, these skip stray bytes between segments, and the markers that have no length.
_JPEG_SEGMENT = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_JPEG_END = re.compile(rb"\xff\xd9")
_JPEG_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_MOST_SEGMENTS = 1024
_JPEG_PIXELS_PER_BYTE = 8 * 64  # even a blank 8x8 block takes a bit

_PNG_SIGNATURE_BYTES = 8
_PNG_CHUNK_FRAMING = 12  # its length, its kind and its checksum
_PNG_MOST_CHUNKS = 2**17  # twice what libpng writes for the largest frame

_TIFF_WIDTHS, _TIFF_HEIGHTS = (256, 322), (257, 323)  # the tags of the picture's, and of a tile's
_TIFF_INTEGERS = {3: "H", 4: "I"}


def claimed_size(data: memoryview) -> tuple[int, int]:
    """The width and height of a JPEG, PNG or TIFF, or InputError."""
    try:
        if data[:3] == b"\xff\xd8\xff":
            return _jpeg_size(data)
        if data[:16] == b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR":
            return _png_size(data)
        if data[:4] in (b"II*\0", b"MM\0*"):
            return _tiff_size(data)
    except struct.error:
        raise InputError("the compressed frame is cut short in its header") from None
    raise InputError("the compressed frame is not a JPEG, PNG or TIFF")


def _png_size(data: memoryview) -> tuple[int, int]:
    """Each chunk must be there too: OpenCV allocates whatever length one claims."""
    position = _PNG_SIGNATURE_BYTES
    for _ in range(_PNG_MOST_CHUNKS):
        if position + _PNG_CHUNK_FRAMING > len(data):
            break
        length, kind = struct.unpack_from(">I4s", data, position)
        position += length + _PNG_CHUNK_FRAMING
        if kind == b"IEND" and position <= len(data):
            return struct.unpack_from(">II", data, 16)
    raise InputError("the PNG frame is cut short, or the length of a chunk is corrupt")


def _jpeg_size(data: memoryview) -> tuple[int, int]:
    position = 2
    for _ in range(_JPEG_MOST_SEGMENTS):
        if not (segment := _JPEG_SEGMENT.search(data, position)):
            break
        marker, length = struct.unpack_from(">xBH", data, segment.start())
        if marker in _JPEG_FRAME_HEADERS:
            height, width = struct.unpack_from(">3xHH", data, segment.end())
            _check_jpeg_is_whole(data[segment.end() :], width, height)
            return width, height
        position = segment.end() + length
    raise InputError("the JPEG frame states no size")


def _check_jpeg_is_whole(body: memoryview, width: int, height: int) -> None:
    """libjpeg would fill what is missing with grey."""
    if width * height > len(body) * _JPEG_PIXELS_PER_BYTE:
        raise InputError(
            f"the JPEG frame claims {width}x{height} pixels, too large for its {len(body)} bytes"
        )
    if not _JPEG_END.search(body):
        raise InputError("the JPEG frame is cut short")


def _tiff_size(data: memoryview) -> tuple[int, int]:
    order = "<" if data[:2] == b"II" else ">"
    (directory,) = struct.unpack_from(order + "I", data, 4)
    (count,) = struct.unpack_from(order + "H", data, directory)
    sides = dict.fromkeys(_TIFF_WIDTHS + _TIFF_HEIGHTS, 0)
    for entry in range(directory + 2, directory + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(order + "HH", data, entry)
        if tag in sides:
            if kind not in _TIFF_INTEGERS:
                raise InputError("the TIFF frame's size is corrupt")
            (side,) = struct.unpack_from(order + _TIFF_INTEGERS[kind], data, entry + 8)
            sides[tag] = max(sides[tag], side)
    return max(sides[tag] for tag in _TIFF_WIDTHS), max(sides[tag] for tag in _TIFF_HEIGHTS)

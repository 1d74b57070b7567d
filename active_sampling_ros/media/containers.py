"""What OpenCV does not tell of an MP4, Matroska or AVI file: its orientation, and its damage.

OpenCV never reports mirroring, and the sign of its angle depends on its version. PyAV would do
both, but has no rosdep key. All three formats are trees of elements that state their length.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"pnot", b"uuid")
_MP4_PARENTS = (b"moov", b"trak", b"mdia")
# Matroska's IDs.
_EBML, _SEGMENT, _CLUSTER = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_TRACKS, _TRACK, _VIDEO, _PROJECTION = b"\x16\x54\xae\x6b", b"\xae", b"\xe0", b"\x76\x70"
_YAW, _ROLL = b"\x76\x73", b"\x76\x75"
_MATROSKA_PARENTS = (_SEGMENT, _CLUSTER, _TRACKS, _TRACK, _VIDEO, _PROJECTION)
_HEAD_BYTES = 128  # hold every field that is read here


class Presentation(NamedTuple):
    """How a player shows the first video track."""

    matrix: np.ndarray = np.eye(2)  # a stored pixel (x, y) is shown at (x, y) @ matrix
    is_trimmed: bool = False  # whether some stored frames are not meant to be shown


class _Element(NamedTuple):
    kind: bytes
    header_bytes: int
    body_bytes: int  # 0 for a parent of unknown length
    is_parent: bool


class _BrokenError(Exception):
    """The elements do not fit together."""


def presentation(path: Path) -> Presentation:
    """That of another format, or of a damaged header, is the plain one."""
    reader = _reader_for(path)
    with suppress(_BrokenError, struct.error, KeyError, ValueError, ZeroDivisionError):
        if reader is _mp4_box:
            return _mp4_presentation(path)
        if reader is _matroska_element:
            return _matroska_presentation(path)
    return Presentation()


def counts_frames(path: Path) -> bool:
    """Whether the format is one that stores each frame as one packet."""
    return _reader_for(path) is not None


def damage(path: Path) -> str | None:
    """What is wrong with the file's structure, if its format tells."""
    size = path.stat().st_size
    try:
        if any(end > size for _, _, end in _walk(path)):
            return "the file is cut short"
    except _BrokenError as error:
        return f"the file is damaged at byte {error}"
    return None


def _mp4_presentation(path: Path) -> Presentation:
    boxes = {}
    for kind, body, _ in _walk(path):
        boxes[kind] = body
        if kind == b"hdlr" and body[8:12] == b"vide":
            break
    # Version 1 of a header has 64-bit times.
    movie, track, media = (boxes[kind] for kind in (b"mvhd", b"tkhd", b"mdhd"))
    movie_rate, *movie_matrix = struct.unpack_from(
        ">20xI24x5i" if movie[0] else ">12xI20x5i", movie
    )
    shown, *track_matrix = struct.unpack_from(">28xQ16x5i" if track[0] else ">20xI16x5i", track)
    media_rate, stored = struct.unpack_from(">20xIQ" if media[0] else ">12xII", media)
    first, second = (np.array([m[:2], m[3:]], float) for m in (track_matrix, movie_matrix))
    return Presentation(first @ second, (shown + 1) / movie_rate < stored / media_rate)


def _matroska_presentation(path: Path) -> Presentation:
    angles = {_YAW: 0.0, _ROLL: 0.0}
    with closing(_walk(path)) as elements:
        for kind, body, _ in elements:
            if kind == _CLUSTER:
                break
            if kind in angles and body:
                (angles[kind],) = struct.unpack(">d" if len(body) == 8 else ">f", body)
    # The picture is mirrored by half a turn of yaw, and then rolled anticlockwise.
    mirror = np.diag([-1 if abs(angles[_YAW]) == 180 else 1, 1])
    cos, sin = (turn(math.radians(angles[_ROLL])) for turn in (math.cos, math.sin))
    return Presentation(mirror @ [[cos, -sin], [sin, cos]])


def _walk(path: Path) -> Generator[tuple[bytes, bytes, int], None, None]:
    """Each element's kind, the start of its body and where it ends. Parents come first."""
    reader, position = _reader_for(path), 0
    with path.open("rb", buffering=0) as file:
        while reader and (head := file.read(_HEAD_BYTES)):
            try:
                kind, header_bytes, body_bytes, is_parent = reader(head)
            except (struct.error, ValueError):
                raise _BrokenError(position) from None
            end = position + header_bytes + body_bytes
            yield kind, head[header_bytes:][:body_bytes], end
            position = file.seek(position + header_bytes if is_parent else min(end, 2**40))


def _reader_for(path: Path) -> Callable[[bytes], _Element] | None:
    with path.open("rb") as file:
        head = file.read(8)
    if head[4:] in _MP4_FIRST_BOXES:
        return _mp4_box
    return {b"RIFF": _riff_chunk, _EBML: _matroska_element}.get(head[:4])


def _mp4_box(head: bytes) -> _Element:
    (length, kind), header_bytes = struct.unpack_from(">I4s", head), 8
    if length == 1:
        (length,), header_bytes = struct.unpack_from(">8xQ", head), 16
    if length < header_bytes:
        raise ValueError(length)
    return _Element(kind, header_bytes, length - header_bytes, kind in _MP4_PARENTS)


def _riff_chunk(head: bytes) -> _Element:
    kind, length = struct.unpack_from("<4sI", head)
    if not kind.decode("ascii").isprintable():
        raise ValueError(kind)
    if kind in (b"RIFF", b"LIST"):
        return _Element(kind, 12, 0 if length == 2**32 - 1 else length - 4, True)
    return _Element(kind, 8, length + length % 2, False)


def _matroska_element(head: bytes) -> _Element:
    kind = _variable_integer(head)
    coded = _variable_integer(head[len(kind) :])
    unknown = 2 ** (7 * len(coded)) - 1
    length = int.from_bytes(coded, "big") & unknown
    return _Element(kind, len(kind) + len(coded), length % unknown, kind in _MATROSKA_PARENTS)


def _variable_integer(data: bytes) -> bytes:
    """EBML's: the leading zero bits say how many more bytes there are."""
    if not any(data[:1]):
        raise ValueError(data[:1])
    return data[: 9 - data[0].bit_length()]

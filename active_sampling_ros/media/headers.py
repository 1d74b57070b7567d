"""The size that a compressed picture claims, read before a decoder allocates that much.

OpenCV has no call for this, and its own limit is a gigapixel. Pillow reads the header.
"""

from __future__ import annotations

import io
import struct
import warnings
from collections.abc import Sequence

from PIL import Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import MAX_PIXELS

MESSAGE_FORMATS = ("JPEG", "PNG", "TIFF")  # what image_transport sends
FILE_FORMATS = (*MESSAGE_FORMATS, "WEBP", "BMP", "PPM", "JPEG2000", "AVIF", "GIF", "SUN")

_MOST_READS = 2**14
_JPEG_END = b"\xff\xd9"
_JPEG_PIXELS_PER_BYTE = 8 * 64  # even a blank 8x8 block takes a bit
_PNG_SIGNATURE_BYTES, _PNG_CHECKSUM_BYTES = 8, 4
_PNG_MOST_CHUNKS = 2**17  # twice what libpng writes for the largest frame

# Many cameras write faulty EXIF, which Pillow remarks on and nothing here reads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Jpeg|Tiff)ImagePlugin")


class _Header(io.BytesIO):
    """Gives up after many reads: Pillow would take seconds to skip garbage byte by byte."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > _MOST_READS:
            raise OSError("the header does not end")
        return super().read(size)


def claimed_size(
    data: bytes | memoryview, formats: Sequence[str] = MESSAGE_FORMATS
) -> tuple[int, int]:
    """The width and height of a picture in one of Pillow's `formats`, or InputError."""
    data = bytes(data)
    name = _format_of(data, formats)
    try:
        if reader := {"JPEG": _jpeg_size, "PNG": _png_size, "TIFF": _tiff_size}.get(name):
            return reader(data)
        # `Image.open` would apply a limit of its own, and not say what the size is.
        return Image.OPEN[name][0](_Header(data), "").size
    except InputError:
        raise
    except Image.DecompressionBombError as error:  # some of its plugins check for themselves
        limit = f"{MAX_PIXELS // 10**6} megapixels"
        raise InputError(f"the {name} frame is far past the limit of {limit}") from error
    except Exception as error:  # Pillow's parsers let almost any kind through
        raise InputError(f"the {name} header is cut short or corrupt ({error})") from error


def _format_of(data: bytes, formats: Sequence[str]) -> str:
    for name in formats:
        if name not in Image.OPEN:
            Image.init()  # the rarer formats' plugins
        accepts = Image.OPEN[name][1] if name in Image.OPEN else None
        if accepts and accepts(data[:16]) is True:
            return name
    raise InputError(f"not an image: it is not a {', '.join(formats[:-1])} or {formats[-1]}")


def _png_size(data: bytes) -> tuple[int, int]:
    """Each chunk must be there too: OpenCV allocates whatever length one claims."""
    stream = io.BytesIO(data)
    stream.seek(_PNG_SIGNATURE_BYTES)
    chunks = PngImagePlugin.PngStream(stream)
    for _ in range(_PNG_MOST_CHUNKS):
        try:
            kind, start, length = chunks.read()
        except (SyntaxError, struct.error):
            break
        if start + length + _PNG_CHECKSUM_BYTES > len(data):
            break
        if kind == b"IEND":
            return chunks.im_size
        if kind == b"IHDR" and not any(chunks.im_size):
            chunks.call(kind, start, length)
        stream.seek(start + length + _PNG_CHECKSUM_BYTES)
    raise InputError("the PNG frame is cut short, or the length of a chunk is corrupt")


def _jpeg_size(data: bytes) -> tuple[int, int]:
    """The picture must be whole too: libjpeg would fill what is missing with grey."""
    header = _Header(data)
    width, height = JpegImagePlugin.JpegImageFile(header).size
    if width * height > (body := len(data) - header.tell()) * _JPEG_PIXELS_PER_BYTE:
        raise InputError(
            f"the JPEG frame claims {width}x{height} pixels, too large for its {body} bytes"
        )
    if data.rfind(_JPEG_END, header.tell()) < 0:
        raise InputError("the JPEG frame is cut short")
    return width, height


def _tiff_size(data: bytes) -> tuple[int, int]:
    """From its tags, since Pillow opens fewer kinds than OpenCV. A tile is allocated whole."""
    header, is_big = _Header(data), b"+" in data[2:4]
    tags = TiffImagePlugin.ImageFileDirectory_v2(header.read(16 if is_big else 8))
    header.seek(tags.next)
    tags.load(header)
    return (
        int(max(tags[TiffImagePlugin.IMAGEWIDTH], tags.get(TiffImagePlugin.TILEWIDTH, 0))),
        int(max(tags[TiffImagePlugin.IMAGELENGTH], tags.get(TiffImagePlugin.TILELENGTH, 0))),
    )

"""From the fields of ROS image messages to uint8 BGR or grey arrays, with no ROS needed.

Messages are duck-typed, so that rclpy's and a bag reader's both fit. The `check_` functions read
no pixels: they refuse a malformed frame in microseconds, whatever size it claims.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image, check_size
from active_sampling_ros.media.headers import claimed_size


class Layout(NamedTuple):
    """How an encoding stores its pixels, and the `cv2.cvtColor` code that makes BGR of them."""

    channels: int
    sample_bytes: int
    to_bgr: int | None = None
    block: tuple[int, int] = (1, 1)  # the columns and rows of pixels that share their colour
    colour_plane: float = 0.0  # its size beside the brightness plane's, where it follows that

    @property
    def pixel_bytes(self) -> int:
        return self.channels * self.sample_bytes


# Name: channels, conversion. Each comes in 8 and 16 bits.
_FAMILIES = {
    "mono{}": (1, None),
    "{}uc1": (1, None),
    "bgr{}": (3, None),
    "{}uc3": (3, None),
    "rgb{}": (3, cv2.COLOR_RGB2BGR),
    "bgra{}": (4, cv2.COLOR_BGRA2BGR),
    "{}uc4": (4, cv2.COLOR_BGRA2BGR),
    "rgba{}": (4, cv2.COLOR_RGBA2BGR),
    # ROS names a mosaic by its first two rows; OpenCV by the second row, from the second column.
    "bayer_rggb{}": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr{}": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg{}": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg{}": (1, cv2.COLOR_BayerGB2BGR),
}
LAYOUTS = {
    **{
        family.format(bits): Layout(channels, bits // 8, to_bgr)
        for family, (channels, to_bgr) in _FAMILIES.items()
        for bits in (8, 16)
    },
    **dict.fromkeys(("uyvy", "yuv422"), Layout(2, 1, cv2.COLOR_YUV2BGR_UYVY, (2, 1))),
    **dict.fromkeys(("yuyv", "yuy2", "yuv422_yuy2"), Layout(2, 1, cv2.COLOR_YUV2BGR_YUY2, (2, 1))),
    "nv12": Layout(1, 1, cv2.COLOR_YUV2BGR_NV12, (2, 2), colour_plane=0.5),
    "nv21": Layout(1, 1, cv2.COLOR_YUV2BGR_NV21, (2, 2), colour_plane=0.5),
    "nv24": Layout(1, 1, colour_plane=2.0),
}
# What to ask cv_bridge for. Its releases each misread some of the rest, or padding, or byte order.
_BRIDGED = dict.fromkeys(("mono8", "bgr8"), "passthrough") | dict.fromkeys(
    ("rgb8", "rgba8", "bgra8"), "bgr8"
)
# ITU-R BT.601 with brightness from 16 to 235, as in OpenCV's conversions of the other YUV layouts.
_YUV_GAINS = np.array([[1.164, 2.018, 0.0], [1.164, -0.391, -0.813], [1.164, 0.0, 1.596]])
_YUV_TO_BGR = np.column_stack([_YUV_GAINS, -_YUV_GAINS @ (16, 128, 128)])
_ROW_ALIGNMENTS = (16, 32, 64, 128)  # what hardware rounds a buffer's height up to
_JPEG_START = re.compile(rb"\xff\xd8\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xfe](..)", re.DOTALL)


class Scaler:
    """Reduces uint16 samples to uint8. Use one for each stream, and a new one for a still.

    No message says which values a sensor uses: 10 bits, all 16, or a thermal camera's narrow band.
    So a window is fitted to the bulk of the samples. It stays while the frames suit it, and then
    glides to the next, because a flicker would look like motion everywhere.
    """

    SAMPLES = 10_000  # about as many are looked at
    REACH = 2.0  # how far the window may pass the middle 90% of them, in widths of that
    MARGIN = 0.1  # of a window: the room left at each end, and the clipping that is borne
    NARROWEST = 64  # window, so that mere noise is not stretched from black to white
    GLIDE = 0.05  # the share of the way to a new window that each frame goes

    def __init__(self) -> None:
        self._window: np.ndarray | None = None  # the values that become 0 and 255
        self._goal = np.array([0.0, 65535.0])

    def __call__(self, samples: np.ndarray) -> Image:
        """Scale (H, W) or (H, W, C) samples. uint8 ones are returned as they are."""
        if samples.dtype == np.uint8:
            return samples
        if bulk := self._bulk(samples):
            self._follow(*bulk)
        black, white = self._goal if self._window is None else self._window
        gain = 255 / (white - black)
        rows = samples.reshape(len(samples), -1)
        scaled = cv2.addWeighted(rows, gain, rows, 0, -gain * black, dtype=cv2.CV_8U)
        return np.asarray(scaled, np.uint8).reshape(samples.shape)

    def _bulk(self, samples: np.ndarray) -> tuple[float, float] | None:
        """The range of the picture, without hot pixels, lamps, blank borders and alpha."""
        stride = int((samples.size / self.SAMPLES) ** 0.5) | 1  # odd, to meet all of a mosaic
        few = np.atleast_3d(samples)[::stride, ::stride, :3]
        few = few[(few > 0) & (few < 65535)]
        if not len(few):
            return None
        lowest, low, high, highest = np.percentile(few, (0.5, 5, 95, 99.5))
        reach = self.REACH * (high - low)
        return max(lowest, low - reach), min(highest, high + reach)

    def _follow(self, low: float, high: float) -> None:
        if self._window is None or not _suits(self._window, low, high, clipped=1.5, filled=1 / 8):
            self._window = self._goal = self._fitted(low, high)  # another scene altogether
        elif not _suits(self._goal, low, high, clipped=self.MARGIN, filled=1 / 4):
            self._goal = self._fitted(low, high)
        self._window = self._window + self.GLIDE * (self._goal - self._window)

    def _fitted(self, low: float, high: float) -> np.ndarray:
        """A sensor's whole range if the picture fills a good part of one, or else its own band."""
        bits = max(int(0.98 * high).bit_length(), 8)  # 1024 is still a 10-bit sensor's white
        if bits == 8 or high - low >= 0.4 * 2**bits:
            return np.array([0.0, 2**bits - 1])
        half = max((0.5 + self.MARGIN) * (high - low), self.NARROWEST / 2)
        return (low + high) / 2 + np.array([-half, half])


def _suits(window: np.ndarray, low: float, high: float, clipped: float, filled: float) -> bool:
    """Whether a range overhangs a window by at most, and fills at least, these shares of it."""
    black, white = window
    width = white - black
    overhang = max(black - low, high - white)
    shown = min(high, white) - max(low, black)
    is_filled = max(shown, Scaler.NARROWEST) >= filled * width
    return bool(shown >= 0 and overhang <= clipped * width and is_filled)


def check_raw(message: Any) -> Layout | None:
    """The layout of a sensor_msgs/Image, or InputError if its fields disagree.

    None means that it holds a JPEG, as usb_cam's `raw_mjpeg` frames do under the name `yuv422`.
    """
    if _is_jpeg(message.data):
        check_size(*claimed_size(memoryview(message.data)))
        return None
    width, height = int(message.width), int(message.height)
    check_size(width, height)
    layout = LAYOUTS.get(message.encoding.lower())
    if layout is None:
        raise InputError(
            f"the encoding {message.encoding[:40]!r} is not supported: send mono, RGB, BGR or Bayer"
            " in 8 or 16 bits, UYVY, YUYV, NV12, NV21 or NV24"
        )
    frame, step = f"a {width}x{height} {message.encoding} frame", _step(message, layout)
    if width % layout.block[0] or height % layout.block[1]:
        raise InputError(f"{frame} has an odd size, which its encoding does not allow")
    if step < width * layout.pixel_bytes:
        raise InputError(f"{frame} needs a step of {width * layout.pixel_bytes}, but has {step}")
    # Much more than the picture is no padding, but the sign of a wrong encoding or size.
    row = step * (1 + layout.colour_plane)
    if not 0 <= len(message.data) - height * row < min(height, _ROW_ALIGNMENTS[-1]) * row:
        raise InputError(
            f"{frame} with step {step} needs {height * row:.0f} bytes of data,"
            f" but has {len(message.data)}"
        )
    return layout


def decode_raw(message: Any, scaler: Scaler | None = None, bridge: Any = None) -> Image:
    """The picture in a sensor_msgs/Image. It may share memory with the message.

    A CvBridge, where there is one, reads and converts the usual 8-bit frames.
    """
    layout, scaler = check_raw(message), scaler or Scaler()
    if layout is None:
        return _decoded(message.data, "jpeg", scaler)
    if layout.colour_plane:
        return _from_planes(message, layout)
    plain = message.step == message.width * layout.pixel_bytes and not message.is_bigendian
    if bridge is not None and message.encoding in _BRIDGED and plain and message.width > 1:
        return bridge.imgmsg_to_cv2(message, _BRIDGED[message.encoding])
    return _converted(_plain_samples(message, layout), layout, scaler)


def check_compressed(message: Any) -> None:
    """Raise InputError unless a sensor_msgs/CompressedImage claims a picture of a usable size."""
    if not len(message.data):
        raise InputError("the compressed frame is empty")
    if "compresseddepth" in message.format.lower():
        raise InputError("the frame is a compressed depth map, not a picture")
    check_size(*claimed_size(memoryview(message.data)))


def decode_compressed(message: Any, scaler: Scaler | None = None) -> Image:
    """The picture in a sensor_msgs/CompressedImage: JPEG, PNG or TIFF."""
    check_compressed(message)
    return _decoded(message.data, message.format, scaler or Scaler())


def _is_jpeg(data: Any) -> bool:
    """A pixel may look like a JPEG's signature, so the first segment must lead to a second."""
    if not (start := _JPEG_START.match(bytes(data[:6]))):
        return False
    second = 4 + int.from_bytes(start[1], "big")
    return second + 1 < len(data) and data[second] == 0xFF and 0xC0 <= data[second + 1] < 0xFF


def _decoded(data: Any, description: str, scaler: Scaler) -> Image:
    try:
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        samples = None
    if samples is None:
        raise InputError("the compressed frame's data is corrupt")
    channels = 1 if samples.ndim == 2 else samples.shape[2]
    if samples.dtype not in (np.uint8, np.uint16) or channels == 2:
        raise InputError(f"a compressed frame of {channels} x {samples.dtype} is not supported")
    return _converted(samples, _compressed_layout(description, channels), scaler)


def _step(message: Any, layout: Layout) -> int:
    """The bytes in a row of the first plane. Some drivers state all planes' bytes over `height`."""
    step = int(message.step)
    if len(message.data) == step * int(message.height):
        shared = step / (1 + layout.colour_plane)
        if shared >= message.width and shared.is_integer():
            return int(shared)
    return step


def _plain_samples(message: Any, layout: Layout) -> np.ndarray:
    """The samples without padding and in this machine's byte order, copied only if need be."""
    stored = np.dtype(f"{'>' if message.is_bigendian else '<'}u{layout.sample_bytes}")
    shape = (message.height, message.width, layout.channels)
    strides = (message.step, layout.pixel_bytes, layout.sample_bytes)
    samples = np.ndarray(shape, stored, message.data, strides=strides)
    return np.require(samples, np.dtype(f"u{layout.sample_bytes}"), ["CONTIGUOUS", "ALIGNED"])


def _from_planes(message: Any, layout: Layout) -> Image:
    """NV12, NV21 and NV24: a plane of brightness, and then one of colour pairs."""
    width, height, step = int(message.width), int(message.height), _step(message, layout)
    data = np.frombuffer(message.data, np.uint8)
    # A buffer of just an aligned height has spare rows after each plane, and not only at the end.
    rows = len(data) / (step * (1 + layout.colour_plane))
    if rows not in [height + -height % alignment for alignment in _ROW_ALIGNMENTS]:
        rows = height
    across, down = layout.block
    brightness = np.ndarray((height, width), np.uint8, data, strides=(step, 1))
    shape, strides = (height // down, width // across, 2), (2 * step // across, 2, 1)
    colour = np.ndarray(shape, np.uint8, data, int(rows) * step, strides)
    if layout.to_bgr is None:
        return np.asarray(cv2.transform(np.dstack([brightness, colour]), _YUV_TO_BGR), np.uint8)
    planes = np.vstack([brightness, colour.reshape(-1, width)])
    return np.asarray(cv2.cvtColor(planes, layout.to_bgr), np.uint8)


def _compressed_layout(description: str, channels: int) -> Layout:
    """What the decoded channels hold.

    image_transport writes "rgb8; jpeg compressed bgr8", and leaves the last word out if it did not
    convert the camera's encoding. Other publishers write "jpeg", and mean what OpenCV does.
    """
    words = description.lower().replace(";", " ").split()
    named = [LAYOUTS[word] for word in words if word in LAYOUTS]
    if named and named[-1].channels == channels and named[-1].block == (1, 1):
        return named[-1]
    return LAYOUTS[f"8uc{channels}"]


def _converted(samples: np.ndarray, layout: Layout, scaler: Scaler) -> Image:
    pixels = scaler(samples.reshape(samples.shape[:2]) if layout.channels == 1 else samples)
    if layout.to_bgr is None:
        return pixels
    if pixels.shape == (1, 1, 3):  # OpenCV 4.5 fails on a single RGB pixel
        return pixels[:, :, ::-1].copy()
    return np.asarray(cv2.cvtColor(pixels, layout.to_bgr), np.uint8)

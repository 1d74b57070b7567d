"""From the fields of ROS image messages to uint8 BGR or grey arrays, with no ROS needed.

Messages are duck-typed, so that rclpy's and a bag reader's both fit. The `check_` functions read
no pixels: they refuse a malformed frame in microseconds, whatever size it claims.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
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

    @property
    def pixel_bytes(self) -> int:
        return self.channels * self.sample_bytes

    def stored_rows(self, height: int) -> int:
        """NV12 and NV21 keep their colour in half as many rows again, below the brightness."""
        return height * 3 // 2 if self.block == (2, 2) else height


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
    "nv12": Layout(1, 1, cv2.COLOR_YUV2BGR_NV12, (2, 2)),
    "nv21": Layout(1, 1, cv2.COLOR_YUV2BGR_NV21, (2, 2)),
}
_PLAIN_FAMILIES = {1: "mono{}", 2: "{}UC2", 3: "bgr{}", 4: "bgra{}"}
_SENSOR_BITS = (8, 10, 12, 14, 16)


class PlainImage(NamedTuple):
    """An image message that every cv_bridge reads rightly: unpadded, in this machine's byte order,
    and under an encoding that says only how its samples are stored."""

    height: int
    width: int
    step: int
    encoding: str
    data: Any
    is_bigendian: bool = sys.byteorder == "big"


def check_raw(message: Any) -> Layout:
    """The layout of a sensor_msgs/Image, or InputError if its fields disagree."""
    width, height, step = int(message.width), int(message.height), int(message.step)
    check_size(width, height)
    layout = LAYOUTS.get(message.encoding.lower())
    if layout is None:
        raise InputError(
            f"the encoding {message.encoding[:40]!r} is not supported: send mono, RGB, BGR or Bayer"
            " in 8 or 16 bits, UYVY, YUYV, NV12 or NV21"
        )
    frame = f"a {width}x{height} {message.encoding} frame"
    if width % layout.block[0] or height % layout.block[1]:
        raise InputError(f"{frame} has an odd size, which its encoding does not allow")
    if step < width * layout.pixel_bytes:
        raise InputError(f"{frame} needs a step of {width * layout.pixel_bytes}, but has {step}")
    if len(message.data) != (needed := step * layout.stored_rows(height)):
        raise InputError(
            f"{frame} with step {step} needs {needed} bytes of data, but has {len(message.data)}"
        )
    return layout


def decode_raw(message: Any, to_array: Callable[[PlainImage], np.ndarray] | None = None) -> Image:
    """The picture in a sensor_msgs/Image. It may share memory with the message.

    `to_array` is cv_bridge's `imgmsg_to_cv2`, where there is one.
    """
    layout = check_raw(message)
    samples = _plain_samples(message, layout)
    if to_array is not None:
        encoding = _PLAIN_FAMILIES[layout.channels].format(8 * layout.sample_bytes)
        rows, width = samples.shape[:2]
        samples = to_array(
            PlainImage(rows, width, width * layout.pixel_bytes, encoding, samples.data.cast("B"))
        )
    return _converted(samples, layout)


def check_compressed(message: Any) -> None:
    """Raise InputError unless a sensor_msgs/CompressedImage claims a picture of a usable size."""
    if not len(message.data):
        raise InputError("the compressed frame is empty")
    if "compresseddepth" in message.format.lower():
        raise InputError("the frame is a compressed depth map, not a picture")
    check_size(*claimed_size(memoryview(message.data)))


def decode_compressed(message: Any) -> Image:
    """The picture in a sensor_msgs/CompressedImage: JPEG, PNG or TIFF."""
    check_compressed(message)
    try:
        samples = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        samples = None
    if samples is None:
        raise InputError("the compressed frame's data is corrupt")
    channels = 1 if samples.ndim == 2 else samples.shape[2]
    if samples.dtype not in (np.uint8, np.uint16) or channels == 2:
        raise InputError(f"a compressed frame of {channels} x {samples.dtype} is not supported")
    return _converted(samples, _compressed_layout(message.format, channels))


def to_eight_bits(samples: np.ndarray) -> Image:
    """Reduce uint16 samples to uint8, taking the sensor for the shallowest that could give them.

    No message says whether a sensor fills 10, 12 or all 16 bits, and the top byte of the first two
    is nearly black. A fourth channel is alpha, which says nothing about the sensor.
    """
    if samples.dtype == np.uint8:
        return samples
    colours = samples[:, :, :3] if samples.ndim == 3 else samples
    used = int(colours.max()).bit_length()
    bits = next(bits for bits in _SENSOR_BITS if bits >= used)
    return np.right_shift(
        samples, bits - 8, out=np.empty(samples.shape, np.uint8), casting="unsafe"
    )


def _plain_samples(message: Any, layout: Layout) -> np.ndarray:
    """The samples without padding and in this machine's byte order, copied only if need be."""
    stored = np.dtype(f"{'>' if message.is_bigendian else '<'}u{layout.sample_bytes}")
    shape = (layout.stored_rows(message.height), message.width, layout.channels)
    strides = (message.step, layout.pixel_bytes, layout.sample_bytes)
    samples = np.ndarray(shape, stored, message.data, strides=strides)
    return np.require(samples, np.dtype(f"u{layout.sample_bytes}"), ["CONTIGUOUS", "ALIGNED"])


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


def _converted(samples: np.ndarray, layout: Layout) -> Image:
    pixels = to_eight_bits(samples.reshape(samples.shape[:2]) if layout.channels == 1 else samples)
    if layout.to_bgr is None:
        return pixels
    if pixels.shape == (1, 1, 3):  # OpenCV 4.5 fails on a single RGB pixel
        return pixels[:, :, ::-1].copy()
    return np.asarray(cv2.cvtColor(pixels, layout.to_bgr), np.uint8)

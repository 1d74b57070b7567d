"""A frame, as detectors and their kernels take it."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError

Image = NDArray[np.uint8]

MAX_PIXELS = 64_000_000  # of a frame, and of its largest level


def checked_image(image: Any) -> Image:
    """Return `image` as detectors take it, contiguous and read-only, or raise InputError."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a NumPy array, not {type(image).__name__}")
    if image.dtype != np.uint8:
        raise InputError(f"an image must be uint8, not {image.dtype}")
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[:, :, 0]
    if image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise InputError(f"an image must be (H, W, 3) BGR or (H, W) grey, not shape {image.shape}")
    if not image.size:
        raise InputError(f"the image is empty: its shape is {image.shape}")
    check_size(image.shape[1], image.shape[0])
    # One array type for every caller means that each kernel is compiled once.
    view = np.ascontiguousarray(image).view()
    view.flags.writeable = False
    return view


def check_size(width: int, height: int) -> None:
    """Raise InputError if a frame of this size is empty, or past the limit."""
    if width <= 0 or height <= 0:
        raise InputError(f"the frame is empty: its size is {width}x{height}")
    if width * height > MAX_PIXELS:
        raise InputError(
            f"a {width}x{height} frame is past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def halved(image: Image) -> Image:
    """The mean of each 2x2 pixels. An odd last row or column is dropped, to keep the grid exact."""
    height, width = max(image.shape[0] // 2, 1), max(image.shape[1] // 2, 1)
    even = image[: 2 * height, : 2 * width]
    return np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))


def with_channels(image: Image) -> Image:
    """A grey or BGR image as (H, W, channels), so that one kernel serves both."""
    return image.reshape(*image.shape[:2], -1)

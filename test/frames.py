"""Frames in every encoding, packed with NumPy alone, so that the decoder does not judge itself."""

from array import array

import numpy as np

MOSAICS = ("rggb", "bggr", "gbrg", "grbg")
GREY = ("mono8", "8UC1", "mono16", "16UC1")
ORDERED = tuple(f"{order}{bits}" for order in ("bgr", "rgb", "bgra", "rgba") for bits in (8, 16))
UNNAMED = ("8UC3", "8UC4", "16UC3", "16UC4")
YUV = ("uyvy", "yuv422", "yuyv", "yuy2", "yuv422_yuy2", "nv12", "nv21", "nv24")
BAYER = tuple(f"bayer_{mosaic}{bits}" for mosaic in MOSAICS for bits in (8, 16))
ENCODINGS = GREY + ORDERED + UNNAMED + YUV + BAYER


def raw_fields(bgr, encoding="bgr8", padding=0, big_endian=False, sensor_bits=16):
    """The fields of a sensor_msgs/Image of `bgr`."""
    samples = _samples(bgr, encoding)
    if "16" in encoding:
        wide = np.rint(samples * ((2**sensor_bits - 1) / 255))
        if samples.shape[2:] == (4,):
            wide[:, :, 3] = 65535
        samples = wide.astype(">u2" if big_endian else "<u2")
    rows = np.frombuffer(samples.tobytes(), np.uint8).reshape(len(samples), -1)
    if encoding == "nv24":  # a row of colour is twice as long, padding and all
        brightness, colour = rows[: len(bgr)], rows[len(bgr) :].reshape(len(bgr), -1)
        colour = _padded(colour, 2 * padding).reshape(2 * len(bgr), -1)
        rows = np.vstack([_padded(brightness, padding), colour])
    else:
        rows = _padded(rows, padding)
    return {
        "height": bgr.shape[0],
        "width": bgr.shape[1],
        "encoding": encoding,
        "is_bigendian": int(big_endian),
        "step": rows.shape[1],
        "data": array("B", rows.tobytes()),
    }


def grey_of(bgr):
    return np.rint(bgr @ [0.114, 0.587, 0.299]).astype(np.uint8)


def _padded(rows, padding):
    return np.pad(rows, ((0, 0), (0, padding)), constant_values=255)


def _samples(bgr, encoding):
    if encoding in GREY:
        return grey_of(bgr)
    if encoding in YUV:
        return _yuv(bgr, encoding)
    if encoding in BAYER:
        mosaic = np.empty(bgr.shape[:2], np.uint8)
        for (y, x), colour in zip(np.ndindex(2, 2), encoding[6:10], strict=True):
            mosaic[y::2, x::2] = bgr[y::2, x::2, "bgr".index(colour)]
        return mosaic
    order = "bgra"[: int(encoding[-1])] if encoding in UNNAMED else encoding.rstrip("816")
    bgra = np.dstack([bgr, np.full(bgr.shape[:2], 255, np.uint8)])
    return bgra[:, :, ["bgra".index(colour) for colour in order]]


def _yuv(bgr, encoding):
    """ITU-R BT.601, with brightness from 16 to 235."""
    weights = [[24.966, 128.553, 65.481], [112, -74.203, -37.797], [-18.214, -93.786, 112]]
    planes = np.rint(bgr / 255 @ np.transpose(weights) + (16, 128, 128)).astype(np.uint8)
    y, u, v = planes.transpose(2, 0, 1)
    if encoding == "nv24":
        return np.vstack([y, np.dstack((u, v)).reshape(-1, y.shape[1])])
    if encoding.startswith("nv"):
        pairs = np.dstack((u, v) if encoding == "nv12" else (v, u))[::2, ::2]
        return np.vstack([y, pairs.reshape(len(pairs), -1)])
    colour = np.dstack((u, v))[:, ::2].reshape(y.shape)
    return np.dstack((colour, y) if encoding in ("uyvy", "yuv422") else (y, colour))

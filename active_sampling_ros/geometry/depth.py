"""Which of the depths in a box is the object's own.

The background and whatever stands in front both go on outside the box, and the object does not.
So the object is the depth with the most samples near the box's middle, and the fewest around it.
"""

from __future__ import annotations

import numpy as np

from active_sampling_ros.geometry.camera import Depth, Floats

THICKNESS = 0.2  # metres either side of a depth that are the same surface
NOISE = 0.03  # and this share of the depth more
REACH = 0.6  # how far an arm or a knee may be in front of the body, in metres
FURTHEST = 1e4  # metres. Beyond it, as at the top of uint16, a sensor means "no reading".
FEWEST = 5  # samples that make a surface
OUTSIDE = 0.7  # the share of its votes that a surface loses if it goes on all around the box
IMPLAUSIBLE = 0.4  # the share that it keeps if it would give the object an absurd size

# Samples lie on a grid, in shares of the box. A ring of them lies outside it.
_Y, _X = (np.mgrid[-3:27, -3:19].reshape(2, -1) + 0.5) / [[24], [16]]
_IS_INSIDE = np.maximum(abs(_X - 0.5), abs(_Y - 0.5)) < 0.5
_IS_OUTSIDE = np.maximum(abs(_X - 0.5), abs(_Y - 0.5)) > 0.55  # a box may be a little too tight
# Tables and knees are low, so the middle is taken a little high.
_CENTRALITY = _IS_INSIDE * np.exp(-(((_X - 0.5) / 0.4) ** 2) - ((_Y - 0.4) / 0.5) ** 2)
_CENTRALITY /= _CENTRALITY.sum()


def surface_depths(depth: Depth, box: Floats, by_size: float) -> tuple[float, float]:
    """The depth of the object in `box` and of its nearest part, in metres, or NaNs.

    `by_size` is the depth at which it would have its usual size, or NaN.
    """
    metres, is_in_frame = _samples(depth, box)
    is_valid = (
        is_in_frame & (metres > 0) & (metres < (FURTHEST if depth.dtype.kind == "f" else 65.53))
    )
    order = np.flatnonzero(is_valid & _IS_INSIDE)
    if len(order) < FEWEST:
        return np.nan, np.nan
    order = order[metres[order].argsort()]
    inside, weights = metres[order], np.concatenate([[0], _CENTRALITY[order].cumsum()])
    outside = np.sort(metres[is_valid & _IS_OUTSIDE])

    # Each sample inside is a candidate, with the range of samples that share its surface.
    limits = inside + np.outer((-1, 1), THICKNESS + NOISE * inside)
    (first, last), around = inside.searchsorted(limits), np.diff(outside.searchsorted(limits).T)
    votes, share = weights[last] - weights[first], (last - first) / len(inside)
    goes_on = np.minimum(around[:, 0] / max(len(outside), 1) / share, 1)
    is_too_far = inside > 1.5 * by_size
    plausibility = np.where(is_too_far | (inside < 0.4 * by_size), IMPLAUSIBLE, 1)
    best = (votes * (1 - OUTSIDE * goes_on) * plausibility).argmax()

    # Black cloth, or an object too near for the sensor, is a hole with the background around it.
    count, has_holes = last[best] - first[best], weights[-1] < 0.7
    is_at_rim = votes[best] < 0.8 * count / _IS_INSIDE.sum()
    if count < FEWEST or (has_holes and (is_at_rim or is_too_far[best])):
        return np.nan, np.nan
    body = inside[weights[1:].searchsorted(weights[first[best]] + votes[best] / 2)]
    nearest = inside.searchsorted(body - REACH) + FEWEST // 2  # a stray sample is no part
    return float(body), float(min(inside[min(nearest, len(inside) - 1)], body))


def _samples(depth: Depth, box: Floats) -> tuple[Floats, np.ndarray]:
    """The depths on a box's grid in metres, and which of them lie in the frame."""
    (height, width), (left, top, right, bottom) = depth.shape, box
    x, y = left + _X * (right - left), top + _Y * (bottom - top)
    values = depth[y.astype(int).clip(0, height - 1), x.astype(int).clip(0, width - 1)]
    unit = 1.0 if depth.dtype.kind == "f" else 0.001
    return values.astype(float) * unit, (x >= 0) & (x < width) & (y >= 0) & (y < height)

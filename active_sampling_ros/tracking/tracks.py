"""What is known of each object: a Kalman filter for its box, its looks, and how sure it is.

Lengths are in the object's own size, so the same constants hold near and far, at any resolution.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Box, Boxes, box_at, is_cut
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.tracking.appearance import LENGTH, Appearance

MAX_AGE = 3.0  # seconds for which the surest object keeps its identity unseen
MEMORY = 1.0  # seconds in which an object's past scores and looks fade to 1/e
CONFIRMATION = 0.5  # seconds of sure sightings that make a track trusted
SPEED = 0.7  # the deviation of a new object's, in sizes a second: 1.2 m/s for a person
AGILITY = 0.2  # the deviation by which that speed changes in a second
ERRORS = (0.04, 0.055, 0.12, 0.055)  # of a sure box's x, y, width and height, in its longer side
WEAKNESS = 3.5  # how many times their variance is added as the score falls to 0
PARALLAX = 0.25  # the share of the background's shift by which an object's may differ
SWERVE = 3.0  # a box further than this many deviations from its track has changed course
MOST_SMOOTHING = 0.05  # how far smoothing may move a box, in its longer side
MOST_RISE = 4.0  # how many times its own score an object's past may lend it

X, Y, WIDTH, HEIGHT = range(4)
Shape = tuple[float, float, float, float]  # a box as its centre and size, or a change of those

# Each of x, y, width and height has a filter of its own, with a constant speed.
_FILTER = ("mean", "speed", "variance", "covariance", "speed_variance")
TRACK = np.dtype(
    [
        *((name, np.float64, (4,)) for name in _FILTER),
        ("identity", np.int64),
        ("category", np.int64),  # its class
        ("unseen", np.float64),  # seconds
        ("score", np.float64),  # its best, fading towards its latest
        ("trust", np.float64),  # from 0 to 1, as sure sightings add up
        ("appearance", np.float32, (LENGTH,)),
        ("appearance_weight", np.float64),  # the fading sum of the scores that went into that
    ],
    align=True,
)
Track = Any
Tracks = NDArray[Any]


def no_tracks() -> Tracks:
    return np.empty(0, TRACK)


@inlined
def shape_of(box: Box) -> Shape:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]


@inlined
def box_of(shape: Any) -> Box:
    x, y, half_width, half_height = shape[X], shape[Y], shape[WIDTH] / 2, shape[HEIGHT] / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


@inlined
def size_of(shape: Any) -> float:
    return max(shape[WIDTH], shape[HEIGHT], 1.0)


@inlined
def box_variance(shape: Shape, score: float, axis: int) -> float:
    return (ERRORS[axis] * size_of(shape)) ** 2 * (1 + WEAKNESS * (1 - score))


@inlined
def _mobility(shape: Any, axis: int) -> float:
    """The size that speeds along an axis go by. What stands upright moves mostly sideways."""
    shorter = max(min(shape[WIDTH], shape[HEIGHT]), 1.0)
    return size_of(shape) if axis == X else shorter if axis == Y else shorter / 2


@inlined
def _visible(box: Box, frame: tuple[float, float]) -> Box:
    return max(box[0], 0.0), max(box[1], 0.0), min(box[2], frame[0]), min(box[3], frame[1])


@inlined
def innovation(track: Track, box: Box, frame: tuple[float, float]) -> Shape:
    """How `box` differs from the track's. Only what is inside the frame can be compared."""
    expected = box_of(track.mean)
    inside = _visible(expected, frame)
    if inside[0] < inside[2] and inside[1] < inside[3]:
        expected, box = inside, _visible(box, frame)
    new, old = shape_of(box), shape_of(expected)
    return new[X] - old[X], new[Y] - old[Y], new[WIDTH] - old[WIDTH], new[HEIGHT] - old[HEIGHT]


@inlined
def _extrapolate(track: Track, axis: int, seconds: float) -> None:
    noise = (AGILITY * _mobility(track.mean, axis)) ** 2 * seconds
    spread = track.speed_variance[axis] * seconds
    track.mean[axis] += track.speed[axis] * seconds
    track.variance[axis] += (2 * track.covariance[axis] + spread + noise * seconds / 3) * seconds
    track.covariance[axis] += spread + noise * seconds / 2
    track.speed_variance[axis] += noise


@kernel
def predicted(tracks: Tracks, seconds: float, shift: tuple[float, float]) -> Tracks:
    """The tracks that outlive `seconds`, in which the background moved by `shift` pixels."""
    alive, count = np.empty_like(tracks), 0
    for index in range(len(tracks)):
        alive[count] = tracks[index]
        track = alive[count]
        max_age = MAX_AGE * max(track.trust, track.score)
        if track.unseen > max_age or track.unseen + seconds > MAX_AGE:
            continue
        count += 1
        track.unseen += seconds
        for axis in range(4):
            _extrapolate(track, axis, seconds)
        for axis in range(2):
            track.mean[axis] += shift[axis]
            track.variance[axis] += (PARALLAX * shift[axis]) ** 2
            track.mean[WIDTH + axis] = max(track.mean[WIDTH + axis], 1.0)
    return alive[:count]


@inlined
def begin(track: Track, box: Box, score: float) -> None:
    """Fill in a track of zeros from an object's first box."""
    shape = shape_of(box)
    for axis in range(4):
        track.mean[axis] = shape[axis]
        track.variance[axis] = box_variance(shape, score, axis)
        track.speed_variance[axis] = (SPEED * _mobility(shape, axis)) ** 2
    track.score = score


@inlined
def correct(track: Track, box: Box, score: float, frame: tuple[float, float]) -> None:
    """The Kalman update."""
    shape, errors = shape_of(box), innovation(track, box, frame)
    for axis in range(4):
        error, noise = errors[axis], box_variance(shape, score, axis)
        variance = max(track.variance[axis], (error / SWERVE) ** 2 - noise)
        kept, gain = noise / (variance + noise), track.covariance[axis] / (variance + noise)
        track.mean[axis] = shape[axis] - kept * error
        track.speed[axis] += gain * error
        track.speed_variance[axis] -= gain * track.covariance[axis]
        track.variance[axis] = kept * variance
        track.covariance[axis] *= kept


@inlined
def remember(track: Track, score: float, appearance: Appearance, seconds: float) -> None:
    """Note a sighting, in a frame that came `seconds` after the last."""
    fading = np.exp(-track.unseen / MEMORY)
    track.unseen = 0.0
    track.score = score + fading * max(track.score - score, 0.0)
    track.trust = 1 - (1 - track.trust) * np.exp(-(score**2) * seconds / CONFIRMATION)
    track.appearance_weight = fading * track.appearance_weight + score + 1e-9
    share, known = np.float32((score + 1e-9) / track.appearance_weight), track.appearance
    for slot in range(LENGTH):
        known[slot] += share * (appearance[slot] - known[slot])


@inlined
def smooth(track: Track, boxes: Boxes, row: int, frame: tuple[float, float]) -> None:
    """Move a box's edges to its track's, but not far, and not those that the frame cuts."""
    box, steady = box_at(boxes, row), box_of(track.mean)
    most = MOST_SMOOTHING * size_of(shape_of(box))
    for edge in range(4):
        step = min(max(steady[edge] - box[edge], -most), most)
        if abs(step) > 1e-6 and not is_cut(box, edge, frame):  # a still box stays exact
            boxes[row, edge] += step

"""Measuring a trained detector: its response pattern, and the calibration of its scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from active_sampling_ros.detectors.contract import Calibration, Detector, Frame, check_traits
from active_sampling_ros.detectors.guard import GuardedFrame
from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.geometry.boxes import suppress
from active_sampling_ros.geometry.images import Image, checked_image
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Geometry, Responses, Windows, WindowSpace
from active_sampling_ros.runtime.threads import Workers

Floats = NDArray[np.float64]

CLIMBERS = 8  # in each image
MOST_STEPS = 24  # of one climb
PROBES = 6  # at most, in each of the six directions from a peak
SLOPE_PRIOR = 0.05  # how firmly a calibration's slope is drawn to one per standard deviation


def fit_pattern(
    detector: Detector, images: Iterable[Image], *, most_images: int = 64, survey: int = 4096
) -> ResponsePattern:
    """Fit the pattern of equation 5 to the peaks that `detector` finds. It needs no labels.

    In each of the first `most_images` it scores `survey` random windows, climbs from the best to
    their peaks, and probes around those: at most `survey` + 3000 windows an image, however large.
    The same images give the same pattern. With no peak above tau, it raises InputError.
    """
    check_traits(detector)
    require_number("most_images", most_images, 1, whole=True)
    require_number("survey", survey, 16, whole=True)
    random = np.random.default_rng(0)
    surveyed, probes = [], []
    for image in map(checked_image, islice(images, most_images)):
        space = WindowSpace(detector.geometry, image.shape[1], image.shape[0])
        if not space.size:
            continue
        frame = GuardedFrame(detector, image, space, Workers(1))
        numbers = np.sort(random.choice(space.size, min(survey, space.size), replace=False))
        windows = np.concatenate([space.lattice(number, number + 1) for number in numbers])
        surveyed.append(frame.score(windows))
        starts = _best_apart(detector, space, windows, surveyed[-1])
        if (hints := frame.prior()) is not None:
            starts = np.concatenate([starts, space.nearest(space.boxes(hints[:CLIMBERS]))])
        summits = np.array([_climb(frame, space, start) for start in starts])
        peaks = _best_apart(detector, space, summits, frame.score(summits))
        for peak, height in zip(peaks, frame.score(peaks), strict=True):
            if height > detector.tau:
                probes.append(_probe(frame, space, peak, height))
    if not probes:
        raise InputError(
            f"no response rose above tau ({detector.tau:g}) in the {len(surveyed)} images that hold"
            " a window; fit the pattern on images that show the object"
        )
    return _fit(detector, np.concatenate(surveyed).astype(np.float64), np.concatenate(probes))


def _best_apart(
    detector: Detector, space: WindowSpace, windows: Windows, responses: Responses
) -> Windows:
    """The best few windows that show different things."""
    windows = windows[np.argsort(-responses, kind="stable")[: 32 * CLIMBERS]]
    return windows[suppress(space.boxes(windows), float(detector.overlap))[:CLIMBERS]]


def _moved(space: WindowSpace, window: Windows, moves: Floats) -> Windows:
    """The lattice windows nearest to `window` after each move of columns, rows and levels."""
    box, level = space.boxes(window[None])[0], space.levels[window[0]]
    step = space.geometry.stride * np.array([level["x_scale"], level["y_scale"]])
    centres = (box[:2] + box[2:]) / 2 + moves[:, :2] * step
    reach = (box[2:] - box[:2]) / 2 * space.geometry.scale_step ** moves[:, 2:]
    return space.nearest(np.hstack([centres - reach, centres + reach]))


def _climb(frame: Frame, space: WindowSpace, window: Windows) -> Windows:
    """Step to the best of the six neighbours until none is better."""
    moves = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    for _ in range(MOST_STEPS):
        around = _moved(space, window, moves)
        if not (best := int(frame.score(around).argmax())):
            break
        window = around[best]
    return window


def _probe_moves(geometry: Geometry) -> Floats:
    """Moves along each axis, out to half the object's side, and to half again its size."""
    sides = np.subtract(geometry.box[2:], geometry.box[:2])
    reaches = (*(sides / 2 / geometry.stride), math.log(1.5, geometry.scale_step))
    moves = np.vstack(
        [
            np.outer(np.geomspace(1, max(reach, 2), PROBES).round(), axis)
            for reach, axis in zip(reaches, np.eye(3), strict=True)
        ]
    )
    return np.vstack([moves, -moves])


def _probe(frame: Frame, space: WindowSpace, peak: Windows, height: float) -> Floats:
    """Rows of x, y and level offsets from a peak, the response there, and the peak's height."""
    windows = np.unique(_moved(space, peak, _probe_moves(space.geometry)), axis=0)
    windows = windows[(windows != peak).any(1)]
    level = space.levels[peak[0]]
    shifts = space.centres(windows) - space.centres(peak[None])
    shifts /= (level["x_scale"], level["y_scale"])
    responses = frame.score(windows) if len(windows) else np.empty(0)
    heights = np.full(len(windows), height)
    return np.column_stack([shifts, windows[:, 0] - peak[0], responses, heights])


def _fit(detector: Detector, surveyed: Floats, probes: Floats) -> ResponsePattern:
    """Least squares, one parameter at a time. An axis that no probe moved along keeps its guess."""
    quiet = surveyed[surveyed <= max(detector.tau, np.median(surveyed))]
    background = float(quiet.mean())
    # The weaker peaks are mostly false, and narrower than an object's.
    strong = probes[probes[:, 4] >= np.median(probes[:, 4])] if len(probes) else probes
    offsets, (rises, heights) = strong[:, :3].T, strong[:, 3:].T - background
    # As in `ResponsePattern.guessed`, a flat background must not make every peak a surprise.
    deviation = max(float(quiet.std()), float(heights.max(initial=0.0)) / 50, 1e-12)
    usual = ResponsePattern.usual_widths(detector.geometry)
    pattern = ResponsePattern(background, deviation, usual)

    def error(candidate: ResponsePattern) -> float:
        return float(np.square(rises - heights * candidate.fade(*offsets)).sum())

    for factor in np.geomspace(2, 1.01, 24):
        for axis in range(4):
            values = np.array([*pattern.widths, pattern.roughness])
            tried = np.tile(values, (3, 1))
            tried[1:, axis] *= (factor, 1 / factor)
            tried = tried.clip((0.05, 0.05, 0.05, 0.02), (4096, 4096, 4096, 0.9)).tolist()
            candidates = (replace(pattern, widths=row[:3], roughness=row[3]) for row in tried)
            pattern = min(candidates, key=error)
    return pattern


def fit_calibration(responses: ArrayLike, is_object: ArrayLike) -> Calibration:
    """Fit the probability that a peak is an object to peaks' responses, and whether each was one.

    It is Platt's logistic regression (1999), whose softened targets keep the curve finite when the
    classes are separable, tiny or one is absent. The slope is always positive. Where a truth is
    in doubt, `is_object` may hold its probability.
    """
    values, right = np.asarray(responses, np.float64), np.asarray(is_object, np.float64)
    if values.ndim != 1 or values.shape != right.shape or not np.isfinite(values).all():
        raise InputError("a calibration needs finite responses, and one truth for each")
    if not ((right >= 0) & (right <= 1)).all():
        raise InputError("each truth must be true, false, or a probability")
    if not len(values):
        raise InputError("there are no peaks to calibrate on")
    centre, spread = float(values.mean()), float(values.std())
    if spread <= 1e-9 * max(abs(centre), 1.0):
        spread = 1.0
    values = (values - centre) / spread
    targets = right * (1 - 1 / (right.sum() + 2)) + (1 - right) / ((1 - right).sum() + 2)

    def offset_for(slope: float) -> float:
        reach = slope * float(np.abs(values).max()) + 30
        return _root(lambda offset: excess(slope, offset).sum(), -reach, reach)

    def excess(slope: float, offset: float) -> Floats:
        return Calibration()(slope * values + offset) - targets

    def gradient(slope: float) -> float:
        return float(excess(slope, offset_for(slope)) @ values) + SLOPE_PRIOR * math.log(slope)

    slope = _root(gradient, 0.1, 100.0)
    return Calibration(slope / spread, centre - offset_for(slope) * spread / slope)


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising function crosses zero, or the end that is nearest to it. Bisection."""
    for _ in range(32):
        middle = (low + high) / 2
        low, high = (low, middle) if rising(middle) > 0 else (middle, high)
    return (low + high) / 2

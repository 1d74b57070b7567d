"""The posterior over where the peaks are, which stands in for equations 3 to 7.

Responses are taken for a Gaussian process whose covariance is the response pattern. Given a peak,
it then expects just what equation 5 does. Given any nearby observations, it gives each unscored
window a mean and a deviation, and so the probability of equation 2: that the window's response is
above both tau and its neighbours'. Unlike the paper's energy, this lets a good response make its
neighbours likelier than an untouched window.

Nearly all of that probability lies around the local maxima of the responses so far, the *leads*,
so that is where it is evaluated.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace, holds, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import LANES, load, store
from active_sampling_ros.samplers.active.observations import (
    REACH,
    Floats,
    Indices,
    Observations,
    Table,
    band_depth,
    bucket,
    bucket_sides,
    centre_of,
    is_known,
)

EVIDENCE = 16  # the nearest observations, which a prediction rests on
LEVEL_STEPS = 4  # candidates lie on this many levels above a lead, and as many below
NEIGHBOURHOOD = 1.0  # delta of equation 2, in the pattern's widths
GOAL = 0.5  # a peak is worth finding from this many deviations above tau
STEEPNESS = 2.2  # of the logistic curve from a window's advantage to its probability
TRUST = 2.0  # in the pattern's deviation, as a number of observations

_OWN_CANDIDATES = 2 * 3 * 3
_POINTS = 72  # columns for the evidence and the candidates, in whole vectors
assert _POINTS - LANES < EVIDENCE + _OWN_CANDIDATES + 8 * LEVEL_STEPS <= _POINTS
_X, _Y, _LEVEL, _RISE, _DISTANCE, _MEAN, _VARIANCE = range(7)


class Belief(NamedTuple):
    """What is believed of a detector's responses before any is seen."""

    background: float
    deviation: float
    roughness: float
    tau: float

    @classmethod
    def of(cls, pattern: ResponsePattern, tau: float) -> Belief:
        return cls(*map(float, (pattern.background, pattern.deviation, pattern.roughness, tau)))


class _Local(NamedTuple):
    """One neighbourhood. Places are in widths from its centre, and responses in deviations."""

    points: Floats  # a column for each observation or candidate; the rows are _X to _VARIANCE
    factors: Floats  # (EVIDENCE, _POINTS): the covariance's Cholesky factor
    windows: Windows  # of the candidates


def peak_probability(
    space: WindowSpace,
    pattern: ResponsePattern | None,
    tau: float,
    scored: Windows,
    responses: Responses,
    windows: Windows,
) -> Floats:
    """The posterior of each of `windows` being a peak, given the `responses` of those `scored`."""
    scored, first = np.unique(space.checked(scored), axis=0, return_index=True)
    responses = np.asarray(responses, np.float32)[first]
    pattern = pattern or ResponsePattern.guessed(space.geometry, tau, responses)
    seen = Observations(space, pattern.widths, len(scored))
    seen.admit(scored, len(scored))
    seen.record(responses)
    return _probabilities(seen.fields, tuple(Belief.of(pattern, tau)), space.checked(windows))


@kernel
def _new_local() -> _Local:
    return _Local(
        np.zeros((7, _POINTS), np.float32),
        np.zeros((EVIDENCE, _POINTS), np.float32),
        np.empty((_POINTS, 3), np.int32),
    )


@inlined
def _origin(table: Table, number: int, x: int, y: int) -> Any:
    """A neighbourhood's centre, and the factors that turn offsets from it into widths."""
    level, (centre_x, centre_y) = table.levels[number], centre_of(table, number, x, y)
    x_unit, y_unit = table.widths[0] * level.x_scale, table.widths[1] * level.y_scale
    return centre_x, centre_y, float(number), 1 / x_unit, 1 / y_unit, 1 / table.widths[2]


@inlined
def _offset(origin: Any, x: float, y: float, number: float) -> tuple[float, float, float]:
    return (
        (x - origin[0]) * origin[3],
        (y - origin[1]) * origin[4],
        (number - origin[2]) * origin[5],
    )


@inlined
def _keep_nearest(points: Floats, count: int, place: Any, distance: float, rise: float) -> int:
    """Add an observation to the evidence. Once that is full, it displaces the furthest."""
    slot = count
    if count == EVIDENCE:
        slot = 0
        for other in range(1, EVIDENCE):
            slot = other if points[_DISTANCE, other] > points[_DISTANCE, slot] else slot
        if points[_DISTANCE, slot] <= distance:
            return count
    points[_X, slot], points[_Y, slot], points[_LEVEL, slot] = place
    points[_RISE, slot], points[_DISTANCE, slot] = rise, distance
    return min(count + 1, EVIDENCE)


@inlined
def _gather(table: Table, belief: Belief, origin: Any, ceiling: float, points: Floats) -> Any:
    """Collect the evidence around `origin`. Returns its size and the best neighbouring response.

    It gives up as soon as that response is above `ceiling`.
    """
    count, best = 0, -np.inf
    depth, number = band_depth(table), int(origin[2])
    for turn in range(3):
        band = (
            number // depth + (turn + 1) % 3 - 1
        )  # its own first, where a better one is likeliest
        if not 0 <= band * depth < len(table.levels):
            continue
        width, height = bucket_sides(table, band)
        x, x_reach = origin[0] / width, REACH / (origin[3] * width)
        y, y_reach = origin[1] / height, REACH / (origin[4] * height)
        for row in range(math.floor(y - y_reach), math.floor(y + y_reach) + 1):
            for column in range(math.floor(x - x_reach), math.floor(x + x_reach) + 1):
                index = table.heads[bucket(table, band, column, row)]
                while index >= 0:
                    seen = load(table.points, 4 * index, 4)
                    place = _offset(origin, seen[0], seen[1], seen[2])
                    distance = place[0] ** 2 + place[1] ** 2 + place[2] ** 2
                    if distance < NEIGHBOURHOOD**2:
                        best = max(best, seen[3])
                        if best > ceiling:
                            return count, best
                    if distance < REACH**2:
                        rise = (seen[3] - belief.background) / belief.deviation
                        count = _keep_nearest(points, count, place, distance, rise)
                    index = table.links[index]
    return count, best


@inlined
def _condition(local: _Local, belief: Belief, evidence: int, stop: int) -> float:
    """Predict the points up to `stop` from the first `evidence`, one observation at a time.

    Returns a factor for the variances: where responses are more surprising, so are predictions.
    """
    points, factors = local.points, local.factors
    for point in range(stop):
        points[_MEAN, point], points[_VARIANCE, point] = 0, 1
    energy = 0.0
    for seen in range(evidence):
        weight = np.float32(1) / np.sqrt(points[_VARIANCE, seen])
        surprise = (points[_RISE, seen] - points[_MEAN, seen]) * weight
        energy += surprise * surprise
        for at in range(seen // LANES * LANES, stop, LANES):
            x = load(points, _X * _POINTS + at, LANES) - points[_X, seen]
            y = load(points, _Y * _POINTS + at, LANES) - points[_Y, seen]
            level = load(points, _LEVEL * _POINTS + at, LANES) - points[_LEVEL, seen]
            covariance = (1 - belief.roughness) / (1 + x * x + y * y + level * level)
            for earlier in range(seen):
                covariance -= load(factors, earlier * _POINTS + at, LANES) * factors[earlier, seen]
            factor = covariance * weight
            store(factors, seen * _POINTS + at, factor)
            mean, variance = _MEAN * _POINTS + at, _VARIANCE * _POINTS + at
            store(points, mean, load(points, mean, LANES) + factor * surprise)
            store(points, variance, load(points, variance, LANES) - factor * factor)
    return (TRUST + energy) / (TRUST + evidence)


@inlined
def _advantage(local: _Local, belief: Belief, point: int, best: float, spread: float) -> float:
    """By how many of its own deviations a point is expected to pass both the goal and `best`."""
    target = max(belief.tau + GOAL * belief.deviation, best)
    excess = local.points[_MEAN, point] - (target - belief.background) / belief.deviation
    return excess / math.sqrt(spread * max(local.points[_VARIANCE, point], 1e-6))


@inlined
def _probability(advantage: float) -> float:
    """A logistic curve, not a normal one: objects are far likelier than a normal tail allows."""
    return 1 / (1 + math.exp(-STEEPNESS * advantage))


@inlined
def _add_square(
    table: Table, local: _Local, origin: Any, count: int, number: int, step: int, side: int
) -> int:
    """Add as candidates the `side` by `side` windows, `step` apart, around `origin` on a level."""
    level = table.levels[number]
    x = (origin[0] / level.x_scale - table.centre[0] - level.left) / step
    y = (origin[1] / level.y_scale - table.centre[1] - level.top) / step
    left, top = math.floor(x + 1 - side / 2), math.floor(y + 1 - side / 2)
    for row in range(top, top + side):
        for column in range(left, left + side):
            window_x, window_y = level.left + column * step, level.top + row * step
            if holds(level, window_x, window_y):
                centre_x, centre_y = centre_of(table, number, window_x, window_y)
                place = _offset(origin, centre_x, centre_y, float(number))
                local.points[_X, count], local.points[_Y, count] = place[0], place[1]
                local.points[_LEVEL, count] = place[2]
                put(local.windows, count, number, window_x, window_y)
                count += 1
    return count


@inlined
def _add_candidates(table: Table, local: _Local, origin: Any, count: int, polish: bool) -> int:
    """The lattice windows around a lead, on its level and others. `polish` adds some between."""
    own = int(origin[2])
    stride = table.levels[own].stride
    for step in range(1 + polish):
        count = _add_square(table, local, origin, count, own, stride >> step, 3)
    level_step = max(table.widths[2] / LEVEL_STEPS, 1.0)
    for away in range(-LEVEL_STEPS, LEVEL_STEPS + 1):
        number = own + int(away * level_step)
        if 0 < abs(away) <= 1 + table.widths[2] and 0 <= number < len(table.levels):
            count = _add_square(table, local, origin, count, number, stride, 2)
    return count


@kernel
def shortlist(
    fields: Any, numbers: Any, leads: Indices, least: float, part: int, parts: int
) -> tuple[Windows, Floats, Indices]:
    """Unscored windows with a probability above `least`, that, and the lead that each is near.

    A lead offers any on its own level, and the likeliest on each other. One with a better
    neighbour offers none: by equation 2 it is no peak, and that neighbour leads instead.
    """
    table, belief, local = Table(*fields), Belief(*numbers), _new_local()
    leads = leads[len(leads) * part // parts : len(leads) * (part + 1) // parts]
    room = len(leads) * (_OWN_CANDIDATES + 2 * LEVEL_STEPS)
    windows, probabilities = np.empty((room, 3), np.int32), np.empty(room, np.float32)
    owners, count = np.empty(room, np.int32), 0
    least_advantage = math.log(least / (1 - least)) / STEEPNESS
    for lead in leads:
        own, response = table.windows[lead, 0], table.points[lead, 3]
        origin = _origin(table, own, table.windows[lead, 1], table.windows[lead, 2])
        evidence, best = _gather(table, belief, origin, response, local.points)
        if best > response:
            continue
        polish = response > belief.tau and table.levels[own].stride > 1
        stop = _add_candidates(table, local, origin, evidence, polish)
        spread = _condition(local, belief, evidence, stop)
        last_number, last_advantage = own, 0.0
        for point in range(evidence, stop):
            number, x, y = local.windows[point, 0], local.windows[point, 1], local.windows[point, 2]
            advantage = _advantage(local, belief, point, best, spread)
            is_rival = number == last_number != own
            to_beat = last_advantage if is_rival else least_advantage
            if advantage > to_beat and not is_known(table, number, x, y):
                count -= is_rival
                put(windows, count, number, x, y)
                probabilities[count], owners[count] = _probability(advantage), lead
                count, last_number, last_advantage = count + 1, number, advantage
    return windows[:count], probabilities[:count], owners[:count]


@kernel
def _probabilities(fields: Any, numbers: Any, windows: Windows) -> Floats:
    table, belief, local = Table(*fields), Belief(*numbers), _new_local()
    probabilities = np.empty(len(windows), np.float32)
    for index in range(len(windows)):
        origin = _origin(table, windows[index, 0], windows[index, 1], windows[index, 2])
        evidence, best = _gather(table, belief, origin, np.inf, local.points)
        for axis in (_X, _Y, _LEVEL):
            local.points[axis, evidence] = 0
        spread = _condition(local, belief, evidence, evidence + 1)
        probabilities[index] = _probability(_advantage(local, belief, evidence, best, spread))
    return probabilities

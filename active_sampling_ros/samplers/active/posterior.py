"""The posterior over where the peaks are, which stands in for equations 3 to 7.

Responses are standardised, r = (response - background) / deviation, and taken for a Gaussian
process. Between windows that lie d widths apart, its covariance is the response pattern:

    k(d) = (1 - roughness) / (1 + d²),    and 1 between a window and itself

Equation 5 has a Gaussian there, exp(-d²). Measured responses fall off far more slowly than that.
Given n nearby observations r with covariance K, and their covariances k with a window w:

    mean(w)     = kᵀ K⁻¹ r
    variance(w) = s · (1 - kᵀ K⁻¹ k),    s = (prior_strength + rᵀ K⁻¹ r) / (prior_strength + n)
    z(w)        = (mean(w) - target) / √variance(w)
    P(w)        = 1 / (1 + exp(-steepness · z(w)))

The target is the higher of the goal and the best neighbour's response, so P is the probability of
equation 2: that w is a peak. Unlike the paper's energy, this lets a good response make its
neighbours likelier than an untouched window. Nearly all of P lies around the local maxima so far,
the *seeds*, so that is where it is evaluated.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from active_sampling_ros.geometry.pattern import ResponsePattern, falloff
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace, holds, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import LANES, load, store
from active_sampling_ros.samplers.active.observations import (
    LEVEL,
    PER_X,
    PER_Y,
    RESPONSE,
    Floats,
    Indices,
    Observations,
    Table,
    X,
    Y,
    band_depth,
    bucket,
    centre_of,
    is_known,
)
from active_sampling_ros.samplers.active.tuning import MAX_EVIDENCE, MAX_LEVEL_STEPS, Tuning

_OWN_CANDIDATES = 2 * 3 * 3
_POINTS = 72  # columns for the evidence and the candidates, in whole vectors
assert _POINTS - LANES < MAX_EVIDENCE + _OWN_CANDIDATES + 8 * MAX_LEVEL_STEPS <= _POINTS
_X, _Y, _LEVEL, _STANDARDISED, _DISTANCE, _MEAN, _VARIANCE = range(7)

_covariance = inlined(falloff)


class GaussianProcess(NamedTuple):
    """What is assumed of a detector's responses. The last five are those of `Tuning`."""

    background: float
    deviation: float
    roughness: float
    tau: float
    goal: float  # as a response
    neighbourhood: float
    steepness: float
    prior_strength: float
    evidence: int
    level_steps: int

    @classmethod
    def of(cls, pattern: ResponsePattern, tau: float, tuning: Tuning) -> GaussianProcess:
        background, deviation = float(pattern.background), float(pattern.deviation)
        return cls(
            *(background, deviation, float(pattern.roughness), float(tau)),
            goal=float(tau) + tuning.goal * deviation,
            neighbourhood=float(tuning.neighbourhood),
            steepness=float(tuning.steepness),
            prior_strength=float(tuning.prior_strength),
            evidence=tuning.evidence,
            level_steps=tuning.level_steps,
        )


class _Origin(NamedTuple):
    """A neighbourhood's centre, and the factors that turn offsets from it into widths."""

    x: float  # in image pixels
    y: float
    level: float
    per_x: float
    per_y: float
    per_level: float


class _Local(NamedTuple):
    """One neighbourhood. Offsets are in widths from its origin."""

    points: Floats  # a column for each observation or candidate; the rows are _X to _VARIANCE
    factors: Floats  # (MAX_EVIDENCE, _POINTS): the covariance's Cholesky factor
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
    process = GaussianProcess.of(pattern, tau, tuning := Tuning())
    seen = Observations(space, pattern.widths, tuning.reach, len(scored))
    seen.admit(scored, len(scored))
    seen.record(responses)
    return _probabilities(seen.fields, tuple(process), space.checked(windows))


@kernel
def _new_local() -> _Local:
    return _Local(
        np.zeros((7, _POINTS), np.float32),
        np.zeros((MAX_EVIDENCE, _POINTS), np.float32),
        np.empty((_POINTS, 3), np.int32),
    )


@inlined
def _origin(table: Table, number: int, x: int, y: int) -> _Origin:
    level, (centre_x, centre_y) = table.levels[number], centre_of(table, number, x, y)
    x_unit, y_unit = table.widths[0] * level.x_scale, table.widths[1] * level.y_scale
    return _Origin(centre_x, centre_y, float(number), 1 / x_unit, 1 / y_unit, 1 / table.widths[2])


@inlined
def _offset(origin: _Origin, x: float, y: float, number: float) -> tuple[float, float, float]:
    return (
        (x - origin.x) * origin.per_x,
        (y - origin.y) * origin.per_y,
        (number - origin.level) * origin.per_level,
    )


@inlined
def _keep_nearest(
    points: Floats, count: int, most: int, offset: Any, distance: float, value: float
) -> int:
    """Add an observation to the evidence. Once that is full, it displaces the furthest."""
    slot = count
    if count == most:
        slot = 0
        for other in range(1, most):
            slot = other if points[_DISTANCE, other] > points[_DISTANCE, slot] else slot
        if points[_DISTANCE, slot] <= distance:
            return count
    points[_X, slot], points[_Y, slot], points[_LEVEL, slot] = offset
    points[_STANDARDISED, slot], points[_DISTANCE, slot] = value, distance
    return min(count + 1, most)


@inlined
def _gather(
    table: Table, process: GaussianProcess, origin: _Origin, ceiling: float, points: Floats
) -> Any:
    """Collect the evidence around `origin`. Returns its size and the best neighbouring response.

    It gives up as soon as that response is above `ceiling`.
    """
    count, best = 0, -np.inf
    depth, number = band_depth(table.widths, table.reach), int(origin.level)
    for turn in range(3):
        band = number // depth + (turn + 1) % 3 - 1  # a better one is likeliest in its own
        if not 0 <= band * depth < len(table.levels):
            continue
        per_x, per_y = table.buckets[band * depth, PER_X], table.buckets[band * depth, PER_Y]
        x, x_reach = origin.x * per_x, table.reach * per_x / origin.per_x
        y, y_reach = origin.y * per_y, table.reach * per_y / origin.per_y
        for row in range(math.floor(y - y_reach), math.floor(y + y_reach) + 1):
            for column in range(math.floor(x - x_reach), math.floor(x + x_reach) + 1):
                index = table.heads[bucket(table, band, column, row)]
                while index >= 0:
                    seen = load(table.points, 4 * index, 4)
                    offset = _offset(origin, seen[X], seen[Y], seen[LEVEL])
                    distance = offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2
                    if distance < process.neighbourhood**2:
                        best = max(best, seen[RESPONSE])
                        if best > ceiling:
                            return count, best
                    if distance < table.reach**2:
                        value = (seen[RESPONSE] - process.background) / process.deviation
                        count = _keep_nearest(
                            points, count, process.evidence, offset, distance, value
                        )
                    index = table.links[index]
    return count, best


@inlined
def _condition(local: _Local, process: GaussianProcess, evidence: int, stop: int) -> float:
    """Predict the points up to `stop` from the first `evidence`, one observation at a time.

    Returns a factor for the variances: s in the equations above.
    """
    points, factors = local.points, local.factors
    for point in range(stop):
        points[_MEAN, point], points[_VARIANCE, point] = 0, 1
    energy = 0.0
    for seen in range(evidence):
        weight = np.float32(1) / np.sqrt(points[_VARIANCE, seen])
        innovation = (points[_STANDARDISED, seen] - points[_MEAN, seen]) * weight
        energy += innovation * innovation
        for at in range(seen // LANES * LANES, stop, LANES):
            x = load(points, _X * _POINTS + at, LANES) - points[_X, seen]
            y = load(points, _Y * _POINTS + at, LANES) - points[_Y, seen]
            level = load(points, _LEVEL * _POINTS + at, LANES) - points[_LEVEL, seen]
            covariance = _covariance(x, y, level, process.roughness)
            for earlier in range(seen):
                covariance -= load(factors, earlier * _POINTS + at, LANES) * factors[earlier, seen]
            factor = covariance * weight
            store(factors, seen * _POINTS + at, factor)
            mean, variance = _MEAN * _POINTS + at, _VARIANCE * _POINTS + at
            store(points, mean, load(points, mean, LANES) + factor * innovation)
            store(points, variance, load(points, variance, LANES) - factor * factor)
    return (process.prior_strength + energy) / (process.prior_strength + evidence)


@inlined
def _z_score(
    local: _Local, process: GaussianProcess, point: int, best: float, spread: float
) -> float:
    """By how many of its own deviations a point is expected to pass both the goal and `best`."""
    target = max(process.goal, best)
    excess = local.points[_MEAN, point] - (target - process.background) / process.deviation
    return excess / math.sqrt(spread * max(local.points[_VARIANCE, point], 1e-6))


@inlined
def _probability(process: GaussianProcess, z_score: float) -> float:
    """A logistic curve, not a normal one: objects are far likelier than a normal tail allows."""
    return 1 / (1 + math.exp(-process.steepness * z_score))


@inlined
def _add_square(
    table: Table, local: _Local, origin: _Origin, count: int, number: int, step: int, side: int
) -> int:
    """Add as candidates the `side` by `side` windows, `step` apart, around `origin` on a level."""
    level = table.levels[number]
    x = (origin.x / level.x_scale - table.centre[0] - level.left) / step
    y = (origin.y / level.y_scale - table.centre[1] - level.top) / step
    left, top = math.floor(x + 1 - side / 2), math.floor(y + 1 - side / 2)
    for row in range(top, top + side):
        for column in range(left, left + side):
            window_x, window_y = level.left + column * step, level.top + row * step
            if holds(level, window_x, window_y):
                centre_x, centre_y = centre_of(table, number, window_x, window_y)
                offset = _offset(origin, centre_x, centre_y, float(number))
                local.points[_X, count], local.points[_Y, count] = offset[0], offset[1]
                local.points[_LEVEL, count] = offset[2]
                put(local.windows, count, number, window_x, window_y)
                count += 1
    return count


@inlined
def _add_candidates(
    table: Table,
    process: GaussianProcess,
    local: _Local,
    origin: _Origin,
    count: int,
    between: bool,
) -> int:
    """The lattice windows around a seed, on its level and others. `between` adds half strides."""
    own = int(origin.level)
    stride = table.levels[own].stride
    for halvings in range(1 + between):
        count = _add_square(table, local, origin, count, own, stride >> halvings, 3)
    level_step = max(table.widths[2] / process.level_steps, 1.0)
    for away in range(-process.level_steps, process.level_steps + 1):
        number = own + int(away * level_step)
        if 0 < abs(away) <= 1 + table.widths[2] and 0 <= number < len(table.levels):
            count = _add_square(table, local, origin, count, number, stride, 2)
    return count


@kernel
def shortlist(
    fields: Any, numbers: Any, seeds: Indices, least: float, halves: bool, part: int, parts: int
) -> tuple[Windows, Floats, Indices]:
    """Unscored windows with a probability above `least`, that, and the seed that each is near.

    A seed offers any on its own level, and the likeliest on each other. One with a better
    neighbour offers none: by equation 2 it is no peak, and that neighbour is the seed instead.
    With `halves`, one that is above tau also offers half strides.
    """
    table, process, local = Table(*fields), GaussianProcess(*numbers), _new_local()
    seeds = seeds[len(seeds) * part // parts : len(seeds) * (part + 1) // parts]
    room = len(seeds) * (_OWN_CANDIDATES + 2 * process.level_steps)
    windows, probabilities = np.empty((room, 3), np.int32), np.empty(room, np.float32)
    owners, count = np.empty(room, np.int32), 0
    least_z_score = math.log(least / (1 - least)) / process.steepness
    for seed in seeds:
        own, response = table.windows[seed, 0], table.points[seed, RESPONSE]
        origin = _origin(table, own, table.windows[seed, 1], table.windows[seed, 2])
        evidence, best = _gather(table, process, origin, response, local.points)
        if best > response:
            continue
        between = halves and response > process.tau and table.levels[own].stride > 1
        stop = _add_candidates(table, process, local, origin, evidence, between)
        spread = _condition(local, process, evidence, stop)
        last_number, last_z_score = own, 0.0
        for point in range(evidence, stop):
            number, x, y = local.windows[point, 0], local.windows[point, 1], local.windows[point, 2]
            z_score = _z_score(local, process, point, best, spread)
            is_rival = number == last_number != own
            to_beat = last_z_score if is_rival else least_z_score
            if z_score > to_beat and not is_known(table, number, x, y):
                count -= is_rival
                put(windows, count, number, x, y)
                probabilities[count], owners[count] = _probability(process, z_score), seed
                count, last_number, last_z_score = count + 1, number, z_score
    return windows[:count], probabilities[:count], owners[:count]


@kernel
def _probabilities(fields: Any, numbers: Any, windows: Windows) -> Floats:
    table, process, local = Table(*fields), GaussianProcess(*numbers), _new_local()
    probabilities = np.empty(len(windows), np.float32)
    for index in range(len(windows)):
        origin = _origin(table, windows[index, 0], windows[index, 1], windows[index, 2])
        evidence, best = _gather(table, process, origin, np.inf, local.points)
        for axis in (_X, _Y, _LEVEL):
            local.points[axis, evidence] = 0
        spread = _condition(local, process, evidence, evidence + 1)
        probabilities[index] = _probability(
            process, _z_score(local, process, evidence, best, spread)
        )
    return probabilities

"""Multi-stage particle windows, reconstructed after Gualdi, Prati and Cucchiara (2012).

The first stage is spread evenly. Each later one is drawn from Gaussians about the windows scored so
far, weighted by their responses, and the Gaussians narrow from stage to stage. Only the last stage
leaves the lattice, where windows share their features. docs/paper.md says how it was tuned.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Levels, Responses, Windows, holds, no_windows, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.base import PlannedSampler, Search


class Stage(NamedTuple):
    """One round of draws about the windows before it."""

    until: float  # the share of the budget that is spent when it ends
    spread: float  # the Gaussians' σ in x and y, in the pattern's widths
    level_spread: float
    sharpness: float  # λ: a window's weight is R^λ, where R is a sigmoid of its response


FIRST_SHARE = 0.4
LAYER_GAP = 1.8  # between the first stage's levels at most, in the pattern's widths
LAYER_DENSITY = 0.5  # of a level's windows. A first stage that needs more takes more levels.
SCALE_POWER = 1.5  # 0 would favour no window, and 2 no pixel of the image
LATTICE_STAGES = (
    Stage(0.64, 0.90, 0.50, 1.0),
    Stage(0.80, 0.68, 0.38, 1.0),
    Stage(0.90, 0.51, 0.28, 1.0),
    Stage(0.97, 0.38, 0.21, 1.0),
)
REFINEMENT = Stage(1.0, 0.25, 0.15, 2.0)
REFINEMENT_PER_POSITIVE = 2  # so a frame with nothing above tau pays for no window off the lattice
SIGMOID_SLOPE, SIGMOID_MIDDLE = 1.8, 0.5  # of R, in the background's deviations above tau
NARROWEST = 0.35  # σ, in steps. Less would seldom draw anything but the window itself.
TRIES, WIDENING = 16, 1.05  # a draw that is not new is made again, a little wider
GOLDEN = (math.sqrt(5) - 1) / 2

Taken = NDArray[np.int64]  # a hash set of windows, never more than half full; 0 is a free slot


class MspwSampler(PlannedSampler):
    """Coarse to fine, at random. It scores no window twice."""

    def start(self, search: Search) -> None:
        super().start(search)
        self._windows = np.empty((search.budget, 3), np.int32)
        self._responses = np.empty(search.budget, np.float32)
        self._count = 0
        self._taken = np.zeros(1 << (2 * search.budget).bit_length(), np.int64)
        self._random = np.random.default_rng(search.seed)
        self._stages = filter(len, self._plan(search))

    def next_stage(self) -> Windows:
        return next(self._stages, no_windows())

    def observe(self, windows: Windows, responses: Responses) -> None:
        super().observe(windows, responses)
        start, self._count = self._count, self._count + len(windows)
        self._windows[start : self._count] = windows
        self._responses[start : self._count] = responses

    def _plan(self, search: Search) -> Iterator[Windows]:
        """The stages, each made only once all of the one before is observed."""
        geometry = search.space.geometry
        yield self._first_stage(math.ceil(FIRST_SHARE * search.budget))
        pattern = search.pattern or ResponsePattern.guessed(
            geometry, search.tau, self._responses[: self._count].astype(np.float64)
        )
        for stage in LATTICE_STAGES:
            yield self._later_stage(stage, pattern, geometry.stride, search.budget)
        positives = int(np.count_nonzero(self._responses[: self._count] > search.tau))
        yield self._later_stage(REFINEMENT, pattern, 1, REFINEMENT_PER_POSITIVE * positives)

    def _first_stage(self, count: int) -> Windows:
        """Windows on a few evenly spaced levels, the smallest first, as a deadline may strike."""
        space, widths = self.search.space, self.search.widths
        gap = max(min(LAYER_GAP * widths[2], LAYER_DENSITY * space.size / count), 1.0)
        layers = max(round(len(space.levels) / gap), 1)
        numbers = (2 * np.arange(layers, 0, -1) - 1) * len(space.levels) // (2 * layers)
        levels = space.levels[numbers]
        sizes = levels["columns"] * levels["rows"]
        weights = sizes * levels["y_scale"] ** SCALE_POWER
        quotas = np.empty(layers, np.int64)
        for layer in range(layers):
            quotas[layer] = min(round(count * weights[layer] / weights[layer:].sum()), sizes[layer])
            count -= int(quotas[layer])
        shifts = self._random.random((layers, 2))
        return _spread_evenly(space.levels, numbers, quotas, shifts, self._taken)

    def _later_stage(self, stage: Stage, pattern: ResponsePattern, step: int, most: int) -> Windows:
        """At most `most` windows, `step` pixels apart or more, about those scored so far."""
        search = self.search
        count = min(math.ceil(stage.until * search.budget) - self._count, most)
        if count <= 0:
            return no_windows()
        rise = (self._responses[: self._count].astype(np.float64) - search.tau) / pattern.deviation
        log_sigmoid = -np.logaddexp(0.0, SIGMOID_SLOPE * (SIGMOID_MIDDLE - rise))
        running = np.exp(stage.sharpness * (log_sigmoid - log_sigmoid.max())).cumsum()
        sigma = np.multiply(pattern.widths, (stage.spread, stage.spread, stage.level_spread))
        sigma = np.maximum(sigma, NARROWEST * np.array([step, step, 1]))
        box = np.reshape(search.space.geometry.box, (2, 2))
        mixture = (self._windows, running, sigma, box.mean(0))
        seed = int(self._random.integers(2**32))
        return _draw(search.space.levels, mixture, int(step), count, seed, self._taken)


@inlined
def _take(taken: Taken, level: int, x: int, y: int) -> bool:
    """Add a window to the set. Returns whether it is new."""
    key, mask = ((level + 1) << 52) + (y << 26) + x, len(taken) - 1
    slot = ((key ^ (key >> 29)) * 0x5851F42D4C957F2D >> 32) & mask
    while taken[slot] != 0 and taken[slot] != key:
        slot = (slot + 1) & mask
    new = taken[slot] == 0
    taken[slot] = key
    return new


@kernel
def _spread_evenly(levels: Levels, numbers: Any, quotas: Any, shifts: Any, taken: Taken) -> Windows:
    """A randomly shifted Fibonacci lattice on each level: uniform, without the gaps of chance."""
    windows = np.empty((quotas.sum(), 3), np.int32)
    count = 0
    for layer, number in enumerate(numbers):
        level = levels[number]
        for point in range(quotas[layer]):
            row = min(int((point + shifts[layer, 0]) / quotas[layer] * level.rows), level.rows - 1)
            column = int((point * GOLDEN + shifts[layer, 1]) % 1 * level.columns)
            x, y = level.left + column * level.stride, level.top + row * level.stride
            if _take(taken, number, x, y):
                put(windows, count, number, x, y)
                count += 1
    return windows[:count]


@inlined
def _near(levels: Levels, mixture: Any, parent: int, reach: float, step: int) -> Any:
    """One draw from a particle's Gaussian, which is about its object's centre on every level."""
    particles, _, sigma, centre = mixture
    number = round(particles[parent, 0] + reach * sigma[2] * np.random.standard_normal())
    number = min(max(number, 0), len(levels) - 1)
    home, level = levels[particles[parent, 0]], levels[number]
    x = (particles[parent, 1] + centre[0]) * home.x_scale / level.x_scale - centre[0]
    y = (particles[parent, 2] + centre[1]) * home.y_scale / level.y_scale - centre[1]
    column = round((x + reach * sigma[0] * np.random.standard_normal() - level.left) / step)
    row = round((y + reach * sigma[1] * np.random.standard_normal() - level.top) / step)
    return number, level.left + column * step, level.top + row * step


@kernel
def _draw(levels: Levels, mixture: Any, step: int, wanted: int, seed: int, taken: Taken) -> Windows:
    """New windows from a mixture: particles, their running weight, σ and the object's centre."""
    np.random.seed(seed)
    running = mixture[1]
    bounds = running[:-1]
    windows = np.empty((wanted, 3), np.int32)
    count = 0
    for _ in range(wanted):
        for attempt in range(TRIES):
            parent = np.searchsorted(bounds, np.random.random() * running[-1])
            number, x, y = _near(levels, mixture, parent, WIDENING**attempt, step)
            if holds(levels[number], x, y) and _take(taken, number, x, y):
                put(windows, count, number, x, y)
                count += 1
                break
    return windows[:count]

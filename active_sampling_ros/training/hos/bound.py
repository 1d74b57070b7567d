"""The two-part loss, and the θ, α and s that minimise a bound on it.

Each location's loss ℓ is convex, so ℓ(H + αf) ≤ (1 − f) ℓ(H) + f ℓ(H + α), with equality at α = 0
and wherever f is 0 or 1. Lowering that bound therefore lowers the loss. For a given θ, the hits
depend on α alone and the misses on s alone.

Confidences are (rings, locations): the best prediction in each ring around each location.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.hypotheses import MAX_STEP
from active_sampling_ros.detectors.hos.predictions import Floats
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.threads import Workers

LOSSES = ("smooth", "kink")
ANY_PEAK = -1e8  # a θ below every confidence
GRID = 64  # the sweep over θ tries this many values of α and of s

_SPACING = MAX_STEP / GRID
_BINS = 2 * GRID + 2
_GROWTH = np.exp(_SPACING * (GRID + 1 - np.arange(_BINS)))  # e^step that brings a bin above 0
_TINY = 1e-30


class Weights(NamedTuple):
    """What some locations add to the loss: the objects, or the background."""

    master: Floats  # H
    counts: Floats  # how much each location counts; for the background, this includes b
    masses: Floats  # counts · e^∓H
    bins: NDArray[np.uint8]  # of H, where the kink matters, and otherwise the top one

    @classmethod
    def of_objects(cls, master: Floats, counts: Floats) -> Weights:
        return cls(master, counts, counts * np.exp(-master), np.zeros(len(master), np.uint8))

    @classmethod
    def of_background(cls, master: Floats, counts: Floats, loss: str) -> Weights:
        if loss == "kink":
            bins = (np.ceil(master / _SPACING) + GRID).clip(0, _BINS - 1).astype(np.uint8)
        else:
            bins = np.full(len(master), _BINS - 1, np.uint8)
        return cls(master, counts, counts * np.exp(np.minimum(master, 40)), bins)


def total_loss(objects: Weights, background: Weights, loss: str) -> float:
    """Equations 5 and 6. The smooth loss has e^H in place of max(0, e^H − 1)."""
    rest = background.masses
    if loss == "kink":
        rest = np.maximum(rest - background.counts, 0)
    return float(objects.masses.sum(dtype=np.float64) + rest.sum(dtype=np.float64))


def objectness(confidences: Floats, heights: Floats, theta: float) -> Floats:
    """f of equation 2: the largest C among the predictions of at least θ."""
    found = (confidences[0] >= theta) * heights[0]
    for ring in range(1, len(heights)):
        np.maximum(found, (confidences[ring] >= theta) * heights[ring], out=found)
    return found


def best_thetas(
    objects: tuple[Floats, Weights],
    background: tuple[Floats, Weights],
    heights: Floats,
    most: int,
    workers: Workers,
) -> tuple[Floats, NDArray[np.float64]]:
    """For each candidate, the best θ and by how much it changes the bound.

    The confidences are (candidates, rings, locations). Only the confidence of a prediction that
    reaches an object can be the best θ; of those, `most` are tried.
    """
    reaching = objects[0].reshape(len(objects[0]), -1)
    thetas = np.sort(np.maximum(reaching[:, :: math.ceil(reaching.shape[1] / most)], ANY_PEAK))
    changes = np.empty(thetas.shape)
    several = len(thetas) > 1
    workers.share(_sweep, *objects, *background, heights, thetas, changes, worthwhile=several)
    return thetas[np.arange(len(thetas)), changes.argmin(1)], changes.min(1)


def best_steps(
    objects: tuple[Floats, Weights], background: tuple[Floats, Weights], loss: str
) -> tuple[float, float]:
    """The α and s that minimise the bound exactly, given the objectness f at each location."""
    (on_objects, wanted), (elsewhere, unwanted) = objects, background
    hit_objects = (on_objects * wanted.masses).sum(dtype=np.float64) + _TINY
    missed_objects = wanted.masses[on_objects == 0].sum(dtype=np.float64) + _TINY
    hits, misses = elsewhere * unwanted.masses, (elsewhere == 0) * unwanted.masses
    if loss == "smooth":
        alpha = 0.5 * math.log(hit_objects / (hits.sum(dtype=np.float64) + _TINY))
        shift = 0.5 * math.log((misses.sum(dtype=np.float64) + _TINY) / missed_objects)
    else:
        alpha = _kinked_step(hit_objects, hits, unwanted.master, -MAX_STEP)
        shift = -_kinked_step(missed_objects, misses, unwanted.master, 0.0)
    return min(max(alpha, 0.0), MAX_STEP), min(max(shift, 0.0), MAX_STEP)


def _kinked_step(object_mass: Any, masses: Floats, master: Floats, lowest: float) -> float:
    """The best step for H, under which the background starts to count from the highest down."""
    counted = np.flatnonzero((masses > 0) & (master > lowest))
    counted = counted[np.argsort(-master[counted])]
    balance = 0.5 * np.log(object_mass / masses[counted].cumsum(dtype=np.float64))
    return float(np.maximum(balance, -master[counted]).min(initial=MAX_STEP))


@inlined
def _rank(thetas: Floats, confidence: float) -> int:
    """How many of the rising `thetas` a confidence reaches."""
    low, length = 0, len(thetas)
    while length > 1:
        half = length >> 1
        low += half if thetas[np.uint64(low + half)] <= confidence else 0
        length -= half
    return low + (thetas[np.uint64(low)] <= confidence)


@inlined
def _add(tally: Any, rank: int, kind: int, weights: Weights, at: int, share: float) -> None:
    tally[np.uint64(rank), kind, weights.bins[at], 0] += share * weights.masses[at]
    tally[np.uint64(rank), kind, weights.bins[at], 1] += share * weights.counts[at]


@inlined
def _tally(
    confidences: Floats, weights: Weights, heights: Floats, thetas: Floats, tally: Any
) -> None:
    """Bin what each step down in θ adds to the hits (kind 0), and takes from the misses (1)."""
    for at in range(confidences.shape[1]):
        reached = 0
        for ring in range(len(heights)):
            if reached < len(thetas) and confidences[ring, at] >= thetas[np.uint64(reached)]:
                if reached:  # at the lower thetas, a nearer prediction sets f
                    _add(tally, reached, 0, weights, at, -heights[ring])
                reached = _rank(thetas, confidences[ring, at])
                _add(tally, reached, 0, weights, at, heights[ring])
        _add(tally, reached, 1, weights, at, 1.0)


@inlined
def _best_change(object_mass: float, binned: Any, direction: int) -> float:
    """The most that a step of H in this direction changes these locations' loss by."""
    mass = count = unmoved = 0.0
    best = np.inf
    for place in range(_BINS - 1, 0, -1):
        mass, count = mass + binned[place, 0], count + binned[place, 1]
        loss = object_mass / _GROWTH[place] + mass * _GROWTH[place] - count
        if (GRID + 1 - place) * direction >= 0:
            best = min(best, loss)
        if place == GRID + 1:
            unmoved = loss
    return best - unmoved


@kernel
def _sweep(
    on_objects: Floats,
    objects: Weights,
    elsewhere: Floats,
    background: Weights,
    heights: Floats,
    thetas: Floats,
    changes: NDArray[np.float64],
    part: int,
    parts: int,
) -> None:
    """Lower θ step by step, and note the best change in the bound at each."""
    steps = thetas.shape[1]
    for candidate in range(part, len(thetas), parts):
        wanted, unwanted = np.zeros((steps + 1, 2, 1, 2)), np.zeros((steps + 1, 2, _BINS, 2))
        _tally(on_objects[candidate], objects, heights, thetas[candidate], wanted)
        _tally(elsewhere[candidate], background, heights, thetas[candidate], unwanted)
        for tally in (wanted, unwanted):
            _accumulate(tally.reshape(steps + 1, 2, -1))
        for step in range(steps):
            hits = _best_change(wanted[step + 1, 0, 0, 0], unwanted[step + 1, 0], 1)
            misses = _best_change(wanted[step, 1, 0, 0], unwanted[step, 1], -1)
            changes[candidate, step] = hits + misses


@inlined
def _accumulate(tally: Any) -> None:
    """Sum the hits from the highest θ down, and the misses from the lowest up."""
    last = len(tally) - 1
    for rank in range(last):
        for cell in range(tally.shape[2]):
            tally[last - rank - 1, 0, cell] += tally[last - rank, 0, cell]
            tally[rank + 1, 1, cell] += tally[rank, 1, cell]

"""The rounds of boosting: draw many weak hypotheses, add the best, and reweight."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from active_sampling_ros.detectors.hos.features import Feature, FeatureTable
from active_sampling_ros.detectors.hos.filters import Filter
from active_sampling_ros.detectors.hos.hypotheses import MasterHypothesis, Rings, WeakHypothesis
from active_sampling_ros.detectors.hos.planes import WIDE
from active_sampling_ros.detectors.hos.predictions import Floats
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.hos.atlas import Locations, gathered
from active_sampling_ros.training.hos.bound import (
    Weights,
    best_steps,
    best_thetas,
    objectness,
    total_loss,
)
from active_sampling_ros.training.hos.grammar import HaarGrammar
from active_sampling_ros.training.hos.mining import PRIOR_ROUNDS, Examples, resampled

MAX_FILTERS = 8  # in a model. Each is computed over the whole frame, whatever the sampler.
FILTERS_ON_TRIAL = 6  # at a time
FILTER_ROUNDS = 48  # after these, a model takes no more filters
ROUNDS_PER_FILTER = 8  # a slow intake lets many filters be tried
FILTER_COST = 5  # in rectangles, for each nanosecond a pixel; the first feature to use it pays
STEERED_COST = 0.4  # about this share of a steered feature's orientations occur in a patch
OPENING_ROUNDS = 12  # the prior rests on these most, so they are searched harder
ROUNDS_PER_SAMPLE = 5
SAMPLED_OBJECTS, SAMPLED_BACKGROUND = 768, 1536
SHRINKAGE = 0.6
BASE_COST = 10  # of a weak hypothesis apart from its feature, in rectangles
# Candidates are ranked by their gain over a power of their cost. The prior's run everywhere.
COST_EXPONENT, PRIOR_COST_EXPONENT = 0.45, 0.6
PARENTS, RUNNERS_UP = 3, 24


@dataclass(frozen=True)
class Recipe:
    """Which variant is boosted, and how hard."""

    loss: str
    kernel: str
    radius: float
    candidates: int  # in each of a round's three generations


class Sample(NamedTuple):
    """Locations drawn in proportion to their loss, which stand in for all while screening."""

    locations: Locations
    chosen: np.ndarray
    counts: Floats


class Booster:
    """The master hypothesis so far, and its value at the examples that it is learning from."""

    def __init__(
        self, grammar: HaarGrammar, recipe: Recipe, random: np.random.Generator, workers: Workers
    ) -> None:
        self._grammar, self._recipe, self._random, self._workers = grammar, recipe, random, workers
        self._rings = Rings.of(recipe.kernel, recipe.radius)
        self._filters: tuple[Filter, ...] = ()  # of the examples' planes
        self._used: list[int] = []  # which of those the hypotheses use
        self._hypotheses: list[WeakHypothesis] = []
        self._runners_up: list[Feature] = []
        self._samples: list[Sample] = []
        self._rounds = 0

    @property
    def loss(self) -> float:
        return total_loss(*self._weights, self._recipe.loss)

    @property
    def master(self) -> MasterHypothesis:
        """The hypotheses so far, with only the filters that they use."""
        filters = tuple(self._filters[slot] for slot in self._used)
        hypotheses = tuple(self._hypotheses)
        return MasterHypothesis(filters, hypotheses, self._recipe.kernel, self._recipe.radius)

    def next_filters(self) -> tuple[Filter, ...]:
        """The filters that the next examples should have: the model's, then any on trial."""
        filters, grammar = self.master.filters, self._grammar
        if not filters or (self._rounds < FILTER_ROUNDS and len(filters) < MAX_FILTERS):
            drawn = [grammar.filter() for _ in range(FILTERS_ON_TRIAL)]
            filters = tuple(dict.fromkeys((*filters, *grammar.sources, *drawn)))
        return filters

    def learn_from(
        self, filters: tuple[Filter, ...], objects: Examples, background: Examples
    ) -> None:
        """Go on with new examples, whose planes are those of `next_filters`."""
        if filters != self._filters:
            self._filters, self._used = filters, list(range(len(self._used)))
            self._runners_up.clear()
        self._locations = objects.locations, background.locations
        masters, counts = [objects.master, background.master], [objects.counts, background.counts]
        self._weights = self._weigh(masters, counts)
        self._samples.clear()

    def boost(self) -> None:
        """One round. It adds nothing if no candidate lowers the loss."""
        opening = self._rounds < OPENING_ROUNDS
        if not self._samples or not self._rounds % (2 if opening else ROUNDS_PER_SAMPLE):
            self._samples.clear()  # before the new ones take their memory
            sizes = (SAMPLED_OBJECTS, SAMPLED_BACKGROUND)
            self._samples += map(self._sample, self._locations, self._weights, sizes)
        self._add(self._search(self._recipe.candidates * (2 if opening else 1)))
        self._rounds += 1

    def _room(self) -> int:
        """How many more filters the model may take now."""
        return min(4 + self._rounds // ROUNDS_PER_FILTER, MAX_FILTERS) - len(self._used)

    def _sample(self, locations: Locations, weights: Weights, size: int) -> Sample:
        chosen, factors = resampled(weights.masses, size, self._random)
        # With neighbours alike, a vector needs few of a steered feature's orientations.
        order = np.argsort(locations.take(chosen).axes(), kind="stable")
        filler = (0, -len(chosen) % WIDE)
        counts = np.pad((factors * weights.counts[chosen])[order], filler)
        chosen = np.pad(chosen[order], filler, "edge")
        return Sample(gathered([locations.take(chosen)], self._rings, WIDE), chosen, counts)

    def _search(self, count: int) -> Feature:
        """The best of `count` fresh candidates, and two generations of their variations."""
        grammar = self._grammar
        slots = range(len(self._filters)) if self._room() > 0 else self._used
        masters = [w.master[x.chosen] for w, x in zip(self._weights, self._samples, strict=True)]
        weights = self._weigh(masters, [sample.counts for sample in self._samples])
        locations = [sample.locations for sample in self._samples]
        changes: dict[Feature, float] = {}
        thetas: dict[Feature, float] = {}
        drawn = self._runners_up + [grammar.feature(slots) for _ in range(count)]
        for generation in range(3):
            if generation:
                ranked = sorted(changes, key=changes.__getitem__)
                # Only a single term can become a gate, so the best of those breed too.
                parents = ranked[:PARENTS] + [x for x in ranked if len(x.terms) == 1][:PARENTS]
                drawn = [
                    grammar.variation(x, thetas[x], slots) for x in islice(cycle(parents), count)
                ]
            drawn = [x for x in dict.fromkeys(drawn) if x not in changes and self._allows(x)]
            if drawn:
                _, best_theta, found = self._fit(drawn, locations, weights, 32)
                thetas.update(zip(drawn, best_theta.tolist(), strict=True))
                worth = found / np.array([self._cost(x) for x in drawn])
                changes.update(zip(drawn, worth.tolist(), strict=True))
        best, *others = sorted(changes, key=changes.__getitem__)
        self._runners_up = others[: 3 * RUNNERS_UP : 3]
        return best

    def _new_filters(self, feature: Feature) -> set[int]:
        return {term.filter for term in feature.terms}.difference(self._used)

    def _allows(self, feature: Feature) -> bool:
        return len(self._new_filters(feature)) <= self._room()

    def _cost(self, feature: Feature) -> float:
        filters = FILTER_COST * sum(self._filters[x].cost for x in self._new_filters(feature))
        if self._rounds < PRIOR_ROUNDS:  # whose vectors hold nearly every axis, steered or not
            return float((BASE_COST + feature.rectangles + filters) ** PRIOR_COST_EXPONENT)
        sums = feature.rectangles * (STEERED_COST if feature.steered else 1)
        return float((BASE_COST + sums + filters) ** COST_EXPONENT)

    def _fit(
        self,
        features: list[Feature],
        locations: Sequence[Locations],
        weights: tuple[Weights, Weights],
        thetas: int,
    ) -> tuple[list[Floats], Floats, np.ndarray]:
        """The confidences at `locations`, and each feature's θ and change in the bound."""
        table = FeatureTable.of(features)
        found = [each.confidences(table, self._rings, self._workers) for each in locations]
        objects, background = zip(found, weights, strict=True)
        return found, *best_thetas(objects, background, self._rings.heights, thetas, self._workers)

    def _add(self, feature: Feature) -> None:
        """Fit `feature` again on every location, so that the loss itself cannot rise."""
        confidences, (theta,), _ = self._fit([feature], self._locations, self._weights, 256)
        hits = [objectness(each[0], self._rings.heights, theta) for each in confidences]
        objects, background = zip(hits, self._weights, strict=True)
        steps = best_steps(objects, background, self._recipe.loss)
        alpha, shift = (np.float32(SHRINKAGE * step) for step in steps)
        if not alpha and not shift:
            return
        masters = [w.master + (alpha * f - shift * (f == 0)) for f, w in (objects, background)]
        self._weights = self._weigh(masters, [each.counts for each in self._weights])
        self._used = list(dict.fromkeys(self._used + [term.filter for term in feature.terms]))
        terms = tuple(x._replace(filter=self._used.index(x.filter)) for x in feature.terms)
        renumbered = replace(feature, terms=terms)
        self._hypotheses.append(WeakHypothesis(renumbered, *map(float, (theta, alpha, shift))))

    def _weigh(self, masters: list[Floats], counts: list[Floats]) -> tuple[Weights, Weights]:
        objects = Weights.of_objects(masters[0], counts[0])
        return objects, Weights.of_background(masters[1], counts[1], self._recipe.loss)

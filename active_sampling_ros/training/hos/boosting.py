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
from active_sampling_ros.detectors.hos.objectness import WIDE, Floats
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.hos.atlas import Atlas, Locations
from active_sampling_ros.training.hos.bound import (
    Weights,
    best_steps,
    best_thetas,
    objectness,
    total_loss,
)
from active_sampling_ros.training.hos.grammar import GREY, HaarGrammar

MAX_FILTERS = 12  # in a model. Each is computed over the whole frame, whatever the sampler.
SLOTS = MAX_FILTERS + 4  # the spare ones hold filters on trial
ROUNDS_PER_FILTER = 5  # a slow intake lets many filters be tried
OPENING_ROUNDS = 12  # the prior rests on these most, so they are searched harder
ROUNDS_PER_SAMPLE = 5
SAMPLED_OBJECTS, SAMPLED_BACKGROUND = 768, 1536
SHRINKAGE = 0.6
BASE_COST = 10  # of a weak hypothesis apart from its feature, in rectangles
COST_EXPONENT = 0.45  # candidates are ranked by their gain over this power of their cost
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
    """The master hypothesis so far, and its value at every training location.

    `clear` says which of the scenes' locations are background; the rest count as neither.
    """

    def __init__(
        self,
        objects: Atlas,
        scenes: Atlas,
        clear: np.ndarray,
        grammar: HaarGrammar,
        recipe: Recipe,
        random: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._atlases, self._grammar, self._recipe = (objects, scenes), grammar, recipe
        self._random, self._workers = random, workers
        self._rings = Rings.of(recipe.kernel, recipe.radius)
        self._filters: dict[int, Filter] = {}  # by slot
        self._used: list[int] = []
        self._hypotheses: list[WeakHypothesis] = []
        self._runners_up: list[Feature] = []
        self._samples: list[Sample] = []
        self._rounds = 0
        self._fill({0: GREY})
        # The trade-off b makes the background weigh as much as the objects, which together weigh 1.
        counts = [np.ones(len(objects.locations.corners), np.float32), clear.astype(np.float32)]
        counts = [each / max(float(each.sum()), 1.0) for each in counts]
        self._weights = self._weigh([np.zeros_like(each) for each in counts], counts)

    @property
    def loss(self) -> float:
        return total_loss(*self._weights, self._recipe.loss)

    @property
    def master(self) -> MasterHypothesis:
        """The hypotheses so far, with only the filters that they use."""
        filters = tuple(self._filters[slot] for slot in self._used)
        hypotheses = tuple(self._hypotheses)
        return MasterHypothesis(filters, hypotheses, self._recipe.kernel, self._recipe.radius)

    def boost(self) -> None:
        """One round. It adds nothing if no candidate lowers the loss."""
        opening = self._rounds < OPENING_ROUNDS
        if not self._rounds % (2 if opening else ROUNDS_PER_SAMPLE):
            self._try_new_filters()
            self._samples.clear()  # before the new ones take their memory
            sizes = (SAMPLED_OBJECTS, SAMPLED_BACKGROUND)
            self._samples += map(self._sample, self._atlases, self._weights, sizes)
        self._add(self._search(self._recipe.candidates * (3 if opening else 1)))
        self._rounds += 1

    def _room(self) -> int:
        """How many more filters the model may take now."""
        return min(4 + self._rounds // ROUNDS_PER_FILTER, MAX_FILTERS) - len(self._used)

    def _try_new_filters(self) -> None:
        if self._grammar.has_filters and self._room() > 0:
            spare = [slot for slot in range(1, SLOTS) if slot not in self._used]
            self._random.shuffle(spare)
            count = len(spare) if not self._rounds else SLOTS - MAX_FILTERS
            self._fill({slot: self._grammar.filter() for slot in spare[:count]})

    def _fill(self, filters: dict[int, Filter]) -> None:
        def work(part: int, parts: int) -> None:
            for slot, node in list(filters.items())[part::parts]:
                for atlas in self._atlases:
                    atlas.fill(slot, node)

        self._workers.share(work)
        self._filters |= filters

    def _sample(self, atlas: Atlas, weights: Weights, size: int) -> Sample:
        """Systematic resampling. A location drawn k times counts for k shares of the whole mass."""
        running = weights.masses.cumsum(dtype=np.float64)
        share = running[-1] / size
        draws = np.searchsorted(running, (np.arange(size) + self._random.random()) * share)
        chosen, times = np.unique(draws.clip(0, len(running) - 1), return_counts=True)
        counts = times * share * weights.counts[chosen] / np.maximum(weights.masses[chosen], 1e-37)
        filler = (0, -len(chosen) % WIDE)
        chosen, counts = np.pad(chosen, filler, "edge"), np.pad(counts, filler).astype(np.float32)
        return Sample(atlas.locations.sample(chosen, self._rings, self._workers), chosen, counts)

    def _search(self, count: int) -> Feature:
        """The best of `count` fresh candidates, and two generations of their variations."""
        grammar, slots = self._grammar, sorted(self._filters) if self._room() > 0 else self._used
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
                worth = (
                    found / (BASE_COST + np.array([x.rectangles for x in drawn])) ** COST_EXPONENT
                )
                changes.update(zip(drawn, worth.tolist(), strict=True))
        best, *others = sorted(changes, key=changes.__getitem__)
        self._runners_up = others[: 3 * RUNNERS_UP : 3]
        return best

    def _allows(self, feature: Feature) -> bool:
        return len({term.filter for term in feature.terms} - set(self._used)) <= self._room()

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
        everywhere = [atlas.locations for atlas in self._atlases]
        confidences, (theta,), _ = self._fit([feature], everywhere, self._weights, 256)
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

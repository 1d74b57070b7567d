"""One run of Hit-or-Shift boosting, for objects of a known size: from tiles to models."""

from __future__ import annotations

import math
from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from active_sampling_ros.detectors.hos.hypotheses import MasterHypothesis, Rings
from active_sampling_ros.detectors.hos.objectness import Floats, margin
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation import ByDistance
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.training import Job
from active_sampling_ros.training.hos.atlas import Atlas
from active_sampling_ros.training.hos.boosting import (
    MAX_FILTERS,
    SLOTS,
    Booster,
    Recipe,
)
from active_sampling_ros.training.hos.grammar import HaarGrammar, RichGrammar
from active_sampling_ros.training.hos.options import HosOptions
from active_sampling_ros.training.hos.sizes import Sizes
from active_sampling_ros.training.hos.tiles import Cutter, Tile, background_of
from active_sampling_ros.training.hos.validation import Validation

# At an effort of 1.
OBJECT_TILES, SCENE_TILES, VALIDATION_TILES, CANDIDATES = 4000, 320, 160, 150

TILE_SIDE = 92
ODD_SIZES = 0.04  # this share of the labels, at each end of their sizes, is not learned from
FILTER_MARGIN = 2  # keeps most of what a filter sees of the next tile away from the features
ROUNDS_PER_CHECK = 10
ROUNDS_PER_REPORT = 50
MATCH_RADII = (2.0, 10.0)  # the least and the most, in working pixels
OVERLAPS = (0.35, 0.25, 0.45, 0.6)
NOISE_IN_AP = 0.005  # a later round is kept unless it is this much worse than the best

TAU_PRECISION, TAU_FALSE_PER_TILE = 0.4, 2.0
PRIOR_ROUNDS = 40
PRIOR_PRECISION = 0.5
PRIOR_MISSES = 0.015  # the share of the worthwhile objects that the prior may miss
PRIOR_MARGIN = 4.0  # in standard errors: a few held-out objects do not show the faintest


class Learner:
    """Cuts its tiles on creation. With `shown`, it shows its progress."""

    def __init__(
        self, job: Job[HosOptions], sizes: Sizes, effort: float, shown: bool = True
    ) -> None:
        self._job, self._sizes, self._shown = job, sizes, shown
        options = job.options
        self._scale = sizes.working_scale(options.working_size)
        self._geometry = sizes.geometry(self._scale)
        job.check_searchable(self._geometry, job.validation)
        self._box = tuple(np.subtract(self._geometry.box[2:], self._geometry.box[:2]))
        match_radius = float(np.clip(matching_radius(job) * self._scale, *MATCH_RADII))
        kernel, (kernel_radius, clear_radius) = options.kernel, _radii(options, match_radius)
        border = margin(Rings.of(kernel, kernel_radius)) + FILTER_MARGIN
        cutter = Cutter(sizes, self._scale, options.rotate, border, job.random)

        def amount(at_full_effort: int) -> int:
            return max(round(at_full_effort * effort), at_full_effort // 20)

        objects, scenes = self._cut(cutter, job.training, amount(OBJECT_TILES), amount(SCENE_TILES))
        _, held_out = self._cut(cutter, job.validation, 0, amount(VALIDATION_TILES))
        radii = (clear_radius * cutter.relative_sizes(x.source).clip(1) for x in scenes)
        clear = np.ravel(
            [background_of(x, TILE_SIDE, r) for x, r in zip(scenes, radii, strict=True)]
        )
        if not clear.any():
            raise InputError("the labels leave no background to learn from")
        atlases = [Atlas([x.pixels for x in tiles], border, SLOTS) for tiles in (objects, scenes)]
        candidates = max(round(CANDIDATES * effort**0.75), 8)
        recipe = Recipe(options.loss, kernel, kernel_radius, candidates)
        grammar = self._grammar(atlases[1])
        self.booster = Booster(
            atlases[0], atlases[1], clear, grammar, recipe, job.random, job.workers
        )
        self._validation = Validation(held_out, border, MAX_FILTERS, match_radius, job.workers)

    def models(self, rounds: int) -> Iterator[Model]:
        """Boost, and yield each model that validates as well as any before it."""
        ap = best_ap = 0.0
        checked = 0
        responses: Any = 0.0
        for done in self._steps(range(1, rounds + 1), "Boosting"):
            self.booster.boost()
            master = self.booster.master
            count = len(master.hypotheses)
            if count > checked and (done % ROUNDS_PER_CHECK == 0 or done in (1, rounds)):
                total = responses + self._validation.responses(master, checked, count)
                checked, responses = count, total
                ap = self._validation.accuracy(total, self._box, OVERLAPS[0]).ap
                best_ap = max(best_ap, ap)
                if ap >= best_ap - NOISE_IN_AP:
                    yield self._model(master, total)
            if self._shown:
                self._report(done, ap)

    def _report(self, done: int, ap: float) -> None:
        progress, loss = self._job.progress, self.booster.loss
        progress.show(loss=loss)
        if done == 1 or done % ROUNDS_PER_REPORT == 0:
            progress.say(f"Round {done}: loss {loss:.4f}, AP {ap:.3f} on distorted held-out tiles")

    def _steps(self, items: Any, stage: str) -> Iterator[Any]:
        return self._job.progress.steps(items, stage, self._shown)

    def _cut(
        self, cutter: Cutter, images: Any, objects: int, scenes: int
    ) -> tuple[list[Tile], list[Tile]]:
        """Share the tiles evenly among labels and images, and read each image at most once."""
        random = self._job.random
        # The smallest and largest boxes are often cut off or of something else, and boosting
        # would spend its rounds on them.
        sizes = [np.where(x.ignore, np.nan, cutter.relative_sizes(x)) for x in images]
        low, high = _without_extremes(np.concatenate(sizes))
        wanted = [np.flatnonzero((low <= size) & (size <= high)) for size in sizes]
        turns = _even_shares(objects, sum(map(len, wanted)), random)
        repeats = np.split(turns, np.cumsum([len(labels) for labels in wanted])[:-1])
        # However many images are empty, half of the tiles come from those with objects.
        tiles = _even_shares(scenes // 2, len(wanted), random)
        occupied = np.flatnonzero([len(labels) for labels in wanted])
        tiles[occupied] += _even_shares(scenes - scenes // 2, len(occupied), random)
        on_objects, of_scenes = [], []
        for index in self._steps(range(len(wanted)), "Cutting tiles"):
            labels = np.repeat(wanted[index], repeats[index])
            if len(labels) or tiles[index]:
                cut = cutter.cut(images.images[index], labels, tiles[index], TILE_SIDE)
                on_objects += cut[0]
                of_scenes += cut[1]
        return on_objects, of_scenes

    def _grammar(self, scenes: Atlas) -> HaarGrammar:
        options, random = self._job.options, Random(int(self._job.random.integers(2**32)))
        if options.grammar == "haar":
            return HaarGrammar(random)
        colour = bool((scenes.canvas[..., 0] != scenes.canvas[..., 2]).any())
        return RichGrammar(random, options.rotate, colour)

    def _model(self, master: MasterHypothesis, responses: Floats) -> Model:
        validation = self._validation
        accuracies = {each: validation.accuracy(responses, self._box, each) for each in OVERLAPS}
        overlap = max(OVERLAPS, key=lambda each: accuracies[each].ap)
        tau = _response_at(accuracies[overlap], TAU_PRECISION, TAU_FALSE_PER_TILE)
        # Objects that rank among the false peaks add little, and the prior may pass them over.
        worthwhile = _response_at(accuracies[overlap], PRIOR_PRECISION, 0.0)
        rounds = min(PRIOR_ROUNDS, math.ceil(len(master.hypotheses) / 2))
        heights = validation.priors_of_found(master, rounds, responses, worthwhile)
        threshold = -1e9
        if len(heights):
            labels = sum(len(image.labels) for image in self._job.validation)
            doubt = PRIOR_MARGIN * heights.std() / math.sqrt(labels)
            threshold = float(np.quantile(heights, PRIOR_MISSES) - doubt)
        details = master.to_json() | {"prior_rounds": rounds, "prior_threshold": threshold}
        return Model("hos", self._job.label, self._geometry, tau, overlap, details=details)


def _radii(options: HosOptions, match_radius: float) -> tuple[float, float]:
    """The kernel's radius, and the one from which the background begins."""
    flat = min(max(0.4 * match_radius, 2.0), 3.0)
    # Two bumps' overlap is down to a half at 0.4 of its radius, so it gets a larger one.
    kernel = options.kernel_radius or (flat if options.kernel == "cylindrical" else 1.7 * flat)
    return max(kernel, 1.0), options.clear_radius or max(0.7 * match_radius, 2.0)


def _response_at(accuracy: Accuracy, precision: float, false_per_tile: float) -> float:
    """The highest response from which on peaks are this imprecise, and this many are false."""
    beyond = (accuracy.envelope <= precision) & (accuracy.fppi >= false_per_tile)
    return float(accuracy.thresholds[beyond.argmax() if beyond.any() else -1])


def matching_radius(job: Job) -> float:
    """How near to a label a detection must be, in the images' pixels."""
    assert isinstance(job.rule, ByDistance), "a trainer that needs no boxes is judged by distance"
    return job.rule.radius


def _without_extremes(sizes: np.ndarray) -> tuple[float, float]:
    """The range of `sizes` less the odd ones at each end. NaNs do not count."""
    ordered = np.sort(sizes[~np.isnan(sizes)])
    odd = int(ODD_SIZES * len(ordered))
    return ordered[odd], ordered[-1 - odd]


def _even_shares(total: int, among: int, random: np.random.Generator) -> np.ndarray:
    return total // among + (random.permutation(among) < total % among)

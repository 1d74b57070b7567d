"""One run of Hit-or-Shift boosting, for objects of a known size: from images to models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from random import Random

import numpy as np

from active_sampling_ros.detectors.hos.features import REACH
from active_sampling_ros.detectors.hos.hypotheses import Rings
from active_sampling_ros.detectors.hos.objectness import margin
from active_sampling_ros.detectors.hos.structure import WINDOW
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.evaluation import ByDistance
from active_sampling_ros.training import Job
from active_sampling_ros.training.hos.boosting import Booster, Recipe
from active_sampling_ros.training.hos.grammar import HaarGrammar, RichGrammar
from active_sampling_ros.training.hos.mining import Amounts, Miner
from active_sampling_ros.training.hos.options import HosOptions
from active_sampling_ros.training.hos.sizes import SCALE_STEP, Plan
from active_sampling_ros.training.hos.tiles import Cutter, Order
from active_sampling_ros.training.hos.validation import Validation

# At an effort of 1.
AMOUNTS = Amounts(objects=4000, tiles=500, background=10000)
VIEWS, CANDIDATES = 60, 120

VIEW_ATTEMPTS = 20
TILE_SIDE, VIEW_SIDE = 148, 256
SHORTEST_STAGE, LONGEST_STAGE = 6, 40  # in rounds; between those, half of the rounds so far
ROUNDS_PER_CHECK = 80  # or sooner, once the rounds have doubled
MATCH_RADII = (2.0, 10.0)  # the least and the most, in working pixels
# Two bumps' overlap is down to a half at 0.4 of its radius, so it gets a larger one.
KERNEL_RADII = {"cylindrical": 2.0, "quadratic": 3.4}
NOISE_IN_AP = 0.02  # a later stage is kept unless it is this much worse than the best


class Learner:
    """Boosts in stages, each with fresh examples. With `shown`, it shows its progress."""

    def __init__(self, job: Job[HosOptions], plan: Plan, effort: float, shown: bool = True) -> None:
        self._job, self._shown = job, shown
        options, (sizes, scale, _) = job.options, plan
        match_radius = float(np.clip(matching_radius(job) * scale, *MATCH_RADII))
        kernel_radius, clear_radius = _radii(options, match_radius)
        rings = Rings.of(options.kernel, kernel_radius)
        # The border is even, as the prior's steps are, and hides the next tile from the filters.
        border = 2 * (max(margin(rings), REACH + rings.reach + WINDOW // 2) // 2)
        cutter = Cutter(job, sizes, scale, TILE_SIDE, border)

        def amount(at_full_effort: int, power: float = 1.0) -> int:
            return round(at_full_effort * max(effort**power, 0.04))

        viewer = replace(cutter, scale=scale * SCALE_STEP, core=VIEW_SIDE, margin=0)
        for _ in range(VIEW_ATTEMPTS):  # a few views of large photographs may miss every object
            _, views = viewer.cut(job.validation, Order(scenes=amount(VIEWS, 0.5)))
            self._validation = Validation(job, views, plan, match_radius * SCALE_STEP)
            if self._validation.has_objects:
                break
        power = 0.5 if effort > 1 else 1.0  # what is kept takes memory, so it grows slowly
        objects, background = amount(AMOUNTS.objects, power), amount(AMOUNTS.background, power)
        amounts = Amounts(objects, amount(AMOUNTS.tiles), background)
        grammar = self._grammar()
        self._miner = Miner(cutter, amounts, rings, clear_radius, grammar.steers)
        recipe = Recipe(options.loss, options.kernel, kernel_radius, amount(CANDIDATES, 0.6))
        self._booster = Booster(grammar, recipe, job.random, job.workers)

    def models(self, rounds: int) -> Iterator[Model]:
        """Boost, and yield each stage's model if it validates as well as any before it."""
        booster, progress = self._booster, self._job.progress
        best_ap, stage_end, checked = 0.0, 0, 0
        for done in progress.steps(range(rounds), "Boosting", self._shown):
            if done == stage_end:
                filters = booster.next_filters()
                booster.learn_from(filters, *self._miner.examples(filters, booster.master))
                stage_end += min(max(done // 2, SHORTEST_STAGE), LONGEST_STAGE)
            booster.boost()
            is_due = done + 1 == stage_end >= min(2 * checked, checked + ROUNDS_PER_CHECK)
            if (is_due or done + 1 == rounds) and booster.master.hypotheses:
                checked = done + 1
                model, ap = self._validation.finished(booster.master)
                best_ap = max(best_ap, ap)
                if model and ap >= best_ap - NOISE_IN_AP:
                    yield model
                if self._shown:
                    progress.say(f"Round {done + 1}: AP {ap:.3f} on hard views of held-out images")
            if self._shown:
                progress.show(loss=booster.loss)

    def _grammar(self) -> HaarGrammar:
        job = self._job
        random = Random(int(job.random.integers(2**32)))
        if job.options.grammar == "haar":
            return HaarGrammar(random)
        colour = any(len(job.shapes[image.path]) == 3 for image in job.training)
        return RichGrammar(random, job.options.rotate, colour)


def _radii(options: HosOptions, match_radius: float) -> tuple[float, float]:
    """The kernel's radius, and the one from which the background begins."""
    kernel = options.kernel_radius or KERNEL_RADII[options.kernel]
    return max(kernel, 1.0), options.clear_radius or max(0.7 * match_radius, 2.0)


def matching_radius(job: Job) -> float:
    """How near to a label a detection must be, in the images' pixels."""
    assert isinstance(job.rule, ByDistance), "a trainer that needs no boxes is judged by distance"
    return job.rule.radius

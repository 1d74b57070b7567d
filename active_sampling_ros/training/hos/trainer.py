"""The trainer of `hos`: find out how large the objects are, and boost."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from active_sampling_ros.detectors.hos.detector import HosDetector
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.evaluation import ByDistance, LabelledSet, score
from active_sampling_ros.training import Job, Trainer
from active_sampling_ros.training.finishing import peaks_in
from active_sampling_ros.training.hos.learner import MATCH_RADII, Learner, matching_radius
from active_sampling_ros.training.hos.options import ROUNDS, HosOptions
from active_sampling_ros.training.hos.pieces import searchable
from active_sampling_ros.training.hos.sizes import Plan, Sizes

TRIAL_STEP = 1.5  # from one size on trial to the next
TRIAL_EFFORT, TRIAL_ROUNDS = 0.3, 50
TRIAL_IMAGES = 60
TRIAL_RADII = (0.7, 1.0, 2.0)  # of the matching radius, so that precision counts too
HOPELESS = 0.5  # once a trial falls below this share of the best, larger sizes are not tried


class HosTrainer(Trainer[HosOptions]):
    options = HosOptions
    needs_boxes = False
    calibrates = True

    def models(self) -> Iterator[Model]:
        job, options = self.job, self.job.options
        if not job.training.points_only:
            sizes = Sizes.of_boxes(job.training, options.rotate, options.object_size)
        elif options.object_size:
            sizes = Sizes.all_of(options.object_size)
        else:
            sizes = yield from self._try_sizes()
        plan = _plan_for(job, sizes)
        job.progress.say(
            f"Objects are about {sizes.usual:.0f} px long. Working at scale {plan.scale:.2f}."
        )
        if path := job.too_large(plan.geometry, [*job.training, *job.validation]):
            job.progress.say(f"The model will search a photograph like {path} only in pieces.")
        yield from Learner(job, plan, options.effort).models(options.rounds or ROUNDS)

    def held_out(self, model: Model) -> LabelledSet:
        return searchable(self.job, self.job.validation, model.geometry)

    def _try_sizes(self) -> Generator[Model, None, Sizes]:
        """Points have no size, so train briefly at several, and return the one that does best.

        They run from the working size, at which images are used as they are, to half an image,
        or until the locations would lie too far apart for the matching radius.
        """
        job, least = self.job, self.job.options.working_size
        brief = replace(job, training=_few(job.training), validation=_few(job.validation))
        most = min(brief.validation.images[0].read().shape[:2]) / 2
        coarsest = least * matching_radius(job) / MATCH_RADII[0]
        count = max(int(math.log(most / least, TRIAL_STEP)), 0) + 1
        best_ap, best = 0.0, Sizes.all_of(least)
        for step in job.progress.steps(range(count), "Trying sizes"):
            sizes = Sizes.all_of(least * TRIAL_STEP**step)
            if best_ap and sizes.usual > coarsest:
                break
            ap, model = _trial(brief, sizes)
            job.progress.say(f"As objects of {sizes.usual:.0f} px: AP {ap:.3f}")
            if model and ap > best_ap:
                best_ap, best = ap, sizes
                yield model
            elif ap < HOPELESS * best_ap:
                break
        return best


def _plan_for(job: Job[HosOptions], sizes: Sizes) -> Plan:
    """The best plan under which a pipeline accepts images like these, if there is one."""
    plans, images = list(sizes.plans(job.options.working_size)), [*job.training, *job.validation]
    return next((plan for plan in plans if not job.too_large(plan.geometry, images)), plans[0])


def _trial(job: Job[HosOptions], sizes: Sizes) -> tuple[float, Model | None]:
    """A briefly trained model, and its mean AP within several radii."""
    options, plan = job.options, _plan_for(job, sizes)
    learner = Learner(job, plan, TRIAL_EFFORT * min(options.effort, 1), shown=False)
    models = list(learner.models(min(TRIAL_ROUNDS, options.rounds or ROUNDS)))
    if not models:
        return 0.0, None
    images = searchable(job, job.validation, plan.geometry)
    found = peaks_in(images, HosDetector(models[-1]), threads=options.threads)
    rules = [ByDistance(matching_radius(job) * share) for share in TRIAL_RADII]
    return float(np.mean([score(images, found, rule).ap for rule in rules])), models[-1]


def _few(labelled: LabelledSet) -> LabelledSet:
    """Some of the images that hold objects."""
    occupied = np.flatnonzero([not image.ignore.all() for image in labelled])
    return labelled.subset(occupied[:: -(-len(occupied) // TRIAL_IMAGES)])

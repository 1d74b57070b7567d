"""From labelled images to a model file, for any detector."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from active_sampling_ros.detectors.discovery import detector_class
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation import LabelledSet, matching_rule
from active_sampling_ros.evaluation.matching import Rule
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.finishing import finish
from active_sampling_ros.training.options import Options
from active_sampling_ros.training.preparation import check_labels, checked_output, split
from active_sampling_ros.training.progress import Progress, Stopped
from active_sampling_ros.training.trainer import Job, Trainer, trainer_of


@dataclass(frozen=True)
class Trained:
    """The model that was saved, and how it did on the held-out images."""

    model: Model
    accuracy: Accuracy
    rule: Rule
    stopped: bool  # by Ctrl-C, before the last round


def train(
    labelled: LabelledSet,
    detector: str,
    out: str | Path,
    *,
    label: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Trained:
    """Train the plugin called `detector` on the class `label`, and save its model as `out`.

    The other keywords are the fields of `Options`, and the trainer's own. Whatever can be wrong
    with the input raises InputError before training starts. Ctrl-C saves the best model so far,
    or raises KeyboardInterrupt if there is none yet.
    """
    plugin = detector_class(detector)
    trainer = trainer_of(plugin, detector)
    chosen = check_options(detector, options)
    out = checked_output(out)
    labelled = labelled.select(label)
    check_labels(labelled, detector, trainer.needs_boxes)
    job = _prepare(labelled, trainer, chosen, Progress(quiet))

    with job.progress.catching_ctrl_c():
        model, validation, stopped = _best_model(trainer, job)
        job.progress.end_training()
        model = replace(model, credit=chosen.credit)
        model, accuracy = finish(
            plugin, model, replace(job, validation=validation), trainer.calibrates
        )
        if not accuracy.ap and (not stopped or out.exists()):
            raise InputError("the model finds none of the held-out objects, so it was not saved")
        model.save(out)
    return Trained(model, accuracy, job.rule, stopped)


def check_options(detector: str, options: dict[str, Any]) -> Options:
    """These options as the detector's trainer takes them, or InputError."""
    trainer = trainer_of(detector_class(detector), detector)
    names = [declaration.name for declaration in trainer.options.declarations()]
    for name in options:
        if name not in names:
            raise InputError(f"{detector} has no option {name!r}; it has {', '.join(names)}")
    return trainer.options(**options)


def _prepare(
    labelled: LabelledSet, trainer: type[Trainer], options: Options, progress: Progress
) -> Job:
    training, validation = split(labelled, options)
    shapes = {x.path: x.read().shape for x in progress.steps(labelled, "Checking images")}
    progress.say(f"Training on {len(training)} images, with {len(validation)} held out.")
    return Job(
        label=labelled.classes[0],
        training=training,
        validation=validation,
        rule=matching_rule(labelled, points=not trainer.needs_boxes, radius=options.radius or None),
        options=options,
        random=np.random.default_rng(options.seed),
        workers=Workers(options.threads),
        progress=progress,
        shapes=shapes,
    )


def _best_model(trainer: type[Trainer], job: Job) -> tuple[Model, LabelledSet, bool]:
    """The last model that the trainer yields, its held-out images, and whether Ctrl-C came."""
    best, stopped = None, False
    try:
        for model in (learner := trainer(job)).models():
            best = model
    except Stopped:
        if best is None:
            job.progress.say("Stopped before there was a model. Nothing was written.")
            raise KeyboardInterrupt from None
        job.progress.say("Stopped. Keeping the best model so far; Ctrl-C again abandons it.")
        stopped = True
    if best is None:
        raise InputError("training found nothing that tells the objects from the background")
    return best, learner.held_out(best), stopped

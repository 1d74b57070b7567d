"""What happens after training: the response pattern, the calibration and the validation."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from active_sampling_ros.detectors.contract import Calibration, Detector
from active_sampling_ros.detectors.fitting import fit_calibration, fit_pattern
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation import Detections, score
from active_sampling_ros.evaluation.labels import LabelledImage
from active_sampling_ros.evaluation.matching import IGNORED, match
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.training.trainer import Job

PATTERN_IMAGES = 24
FLAT = 1e-4  # a calibration's slope


def finish(plugin: Any, model: Model, job: Job, is_calibrated: bool) -> tuple[Model, Accuracy]:
    """Complete `model` on the held-out images, searched as a robot would search them."""
    with_objects = [image for image in job.validation if image.labels]
    spread = with_objects[:: -(-len(with_objects) // PATTERN_IMAGES)]
    images = (image.read() for image in job.progress.steps(spread, "Fitting the pattern"))
    with suppress(InputError):  # with no peak to fit, samplers fall back on a default pattern
        model = replace(model, pattern=fit_pattern(plugin(model), images))

    steps = job.progress.steps(job.validation, "Calibrating")
    found = peaks_in(steps, plugin(model), threads=job.options.threads)
    pairs = zip(found, job.validation, strict=True)
    outcomes = np.concatenate([match(*peaks, truth, job.rule) for peaks, truth in pairs])
    counted = outcomes != IGNORED
    if counted.any() and not is_calibrated:
        responses = np.concatenate([peaks.scores for peaks in found])[counted]
        model = replace(model, calibration=fit_calibration(responses, outcomes[counted] >= 0))
    calibrated = [Detections(boxes, model.calibration(responses)) for boxes, responses in found]
    return model, score(job.validation, calibrated, job.rule)


def peaks_in(
    images: Iterable[LabelledImage], detector: Detector, **settings: Any
) -> list[Detections]:
    """Every peak above tau in each image, with its raw response for a score."""
    # A curve this flat never rounds to 0 or 1, so its scores can be turned back into responses.
    detector = copy(detector)
    detector.calibration = Calibration(slope=FLAT)
    pipeline = Pipeline(detector, threshold=0, **settings)
    results = (pipeline.detect(image.read()) for image in images)
    return [Detections(x.boxes, np.log(x.scores / (1 - x.scores)) / FLAT) for x in results]

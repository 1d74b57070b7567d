"""Finishing a master hypothesis on hard views of the held-out images: thresholds and calibration.

Held-out frames are often of the scene that was trained on, and as they are, they would promise
scores that no other scene gives. So they are turned, resized and relit, as in training.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.fitting import fit_calibration
from active_sampling_ros.detectors.hos.detector import HosDetector
from active_sampling_ros.detectors.hos.hypotheses import MasterHypothesis
from active_sampling_ros.detectors.hos.predictions import Floats
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.evaluation import ByDistance, Detections, LabelledSet, score
from active_sampling_ros.evaluation.labels import Label, LabelledImage, centres
from active_sampling_ros.evaluation.matching import IGNORED, match
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.geometry.boxes import Boxes, suppress
from active_sampling_ros.geometry.images import checked_image
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training import Job
from active_sampling_ros.training.hos.mining import PRIOR_ROUNDS
from active_sampling_ros.training.hos.sizes import SCALE_STEP, Plan
from active_sampling_ros.training.hos.tiles import Tile, side_by_side

OVERLAPS = {0.35: 0.0, 0.25: 0.02, 0.45: 0.01, 0.6: 0.02}  # and the AP by which each must win
TAU_PRECISION, TAU_FALSE_PER_VIEW = 0.4, 4.0
PRIOR_PRECISION = 0.5
PRIOR_MISSES = 0.015  # the share of the worthwhile objects that the prior may miss
PRIOR_MARGIN = 4.0  # in standard errors: a few held-out objects do not show the faintest
SCREEN_ROUNDS = 68
SCALE_AGREEMENT = 2
UNFAMILIAR = 0.3  # in log odds: a new scene's objects score lower even than these views'

_AROUND = np.array([(0, x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)], np.int32)


class Peaks(NamedTuple):
    """The best window around each proposal of a view, best first."""

    boxes: Boxes
    responses: Floats
    priors: Floats  # the proposals' heights

    def take(self, chosen: NDArray) -> Peaks:
        return Peaks(*(each[chosen] for each in self))


class Validation:
    """Views in which objects are one level larger than the working size, as `radius` is too."""

    def __init__(self, job: Job, views: Sequence[Tile], plan: Plan, radius: float) -> None:
        self._job, self._views, self._geometry = job, views, plan.geometry
        # Labels of many sizes mean a camera that looks aslant, whose frames have no one scale.
        alike = plan.sizes.largest / plan.sizes.smallest < SCALE_STEP**2
        self._agreement = SCALE_AGREEMENT if alike else 0
        self._rule = ByDistance(radius)
        self._truth = LabelledSet([_labels_of(view, radius) for view in views], True)

    @property
    def has_objects(self) -> bool:
        return not all(view.ignore.all() for view in self._truth)

    def finished(self, master: MasterHypothesis) -> tuple[Model | None, float]:
        """The whole model but for its response pattern, and its AP. None if it finds nothing."""
        details, rounds = master.to_json(), len(master.hypotheses)
        details |= {"prior_rounds": min(PRIOR_ROUNDS, rounds), "prior_threshold": -1e9}
        details["scale_agreement"] = self._agreement
        if rounds > PRIOR_ROUNDS:
            details |= {"screen_rounds": min(SCREEN_ROUNDS, rounds), "screen_threshold": -1e9}
        three_levels = replace(self._geometry, min_scale=1.0, max_scale=SCALE_STEP**2)
        detector = HosDetector(Model("hos", self._job.label, three_levels, 0, 0, details=details))
        every = side_by_side(self._job, _peaks, [(detector, view) for view in self._views])

        kept = {x: [each.take(suppress(each.boxes, x)) for each in every] for x in OVERLAPS}
        accuracies = {x: self._accuracy(kept[x]) for x in OVERLAPS}
        overlap = max(OVERLAPS, key=lambda x: accuracies[x].ap - OVERLAPS[x])
        if not accuracies[overlap].ap:
            return None, 0.0
        accuracy, pairs = accuracies[overlap], zip(kept[overlap], self._truth, strict=True)
        outcomes = np.concatenate([match(x[0], x[1], truth, self._rule) for x, truth in pairs])
        _, responses, priors = map(np.concatenate, zip(*kept[overlap], strict=True))
        tau = _response_at(accuracy, TAU_PRECISION, TAU_FALSE_PER_VIEW)
        counted = (outcomes != IGNORED) & (responses >= tau)
        calibration = fit_calibration(responses[counted], outcomes[counted] >= 0)
        midpoint = calibration.midpoint - UNFAMILIAR / calibration.slope
        # Objects that rank among the false peaks add little, and the prior may pass them over.
        worthwhile = (outcomes >= 0) & (responses >= _response_at(accuracy, PRIOR_PRECISION, 0.0))
        last = "screen_threshold" if rounds > PRIOR_ROUNDS else "prior_threshold"
        details[last] = self._prior_threshold(priors[worthwhile])
        model = replace(detector.model, geometry=self._geometry, tau=tau, overlap=overlap)
        return replace(
            model, calibration=replace(calibration, midpoint=midpoint), details=details
        ), accuracy.ap

    def _accuracy(self, peaks: Sequence[Peaks]) -> Accuracy:
        return score(self._truth, [Detections(*each[:2]) for each in peaks], self._rule)

    def _prior_threshold(self, heights: Floats) -> float:
        if not len(heights):
            return -1e9
        labels = sum(len(image.labels) for image in self._job.validation)
        doubt = PRIOR_MARGIN * heights.std() / np.sqrt(labels)
        return float(np.quantile(heights, PRIOR_MISSES) - doubt)


def _peaks(detector: HosDetector, view: Tile, _: np.random.Generator) -> Peaks:
    space = WindowSpace(detector.geometry, view.core, view.core)
    frame = detector.open(checked_image(view.pixels), space, Workers())
    proposals, priors = frame.proposals()
    around = proposals[:, None] + _AROUND
    last = space.levels["columns"][proposals[:, 0], None, None] - 1
    around[..., 1:] = around[..., 1:].clip(0, last)
    responses = frame.score(around.reshape(-1, 3)).reshape(around.shape[:2])
    boxes = space.boxes(around[np.arange(len(around)), responses.argmax(1)])
    peaks = Peaks(boxes, responses.max(1), priors).take(view.shows(*centres(boxes).T))
    return peaks.take(np.argsort(-peaks.responses, kind="stable"))


def _response_at(accuracy: Accuracy, precision: float, false_per_view: float) -> float:
    """The highest response from which on peaks are this imprecise, and this many are false."""
    beyond = (accuracy.envelope <= precision) & (accuracy.fppi >= false_per_view)
    return float(accuracy.thresholds[beyond.argmax() if beyond.any() else -1])


def _labels_of(view: Tile, radius: float) -> LabelledImage:
    """The labels around a view. Those that its edge cuts are neither right nor wrong to find."""
    points = view.points
    outside = np.abs(points - view.core / 2).max(1) - view.core / 2
    labels = [
        Label("object", (x, y, x, y), ignore=bool(ignore or beyond > -radius))
        for (x, y), ignore, beyond in zip(points, view.source.ignore, outside, strict=True)
        if beyond < radius
    ]
    return LabelledImage(Path(), tuple(labels))

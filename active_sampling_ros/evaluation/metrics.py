"""Detection rate, miss rate and average precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.labels import LabelledSet, same_class
from active_sampling_ros.evaluation.matching import IGNORED, Rule, match, matching_rule

MISS_RATE_SAMPLES = np.logspace(-2, 0, 9)


class HasBoxes(Protocol):
    """What is scored of one image's result. `Found` has it, and `labels` for the boxes too."""

    @property
    def boxes(self) -> np.ndarray: ...

    @property
    def scores(self) -> np.ndarray: ...


class Detections(NamedTuple):
    """(N, 4) boxes of one class, and their (N,) scores."""

    boxes: np.ndarray
    scores: np.ndarray


class ClassDetections(NamedTuple):
    """The same from a detector of many classes, with each box's label and all that it knows."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: Sequence[str]
    known_labels: Sequence[str]


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The counts at each distinct score, from the highest down, and the figures that follow."""

    thresholds: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray
    images: int
    objects: int

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / self.objects

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / (self.true_positives + self.false_positives)

    @property
    def fppi(self) -> np.ndarray:
        """False positives per image."""
        return self.false_positives / self.images

    @property
    def dr(self) -> float:
        """The detection rate: recall at one false positive per image."""
        return self.recall_at(1.0)

    @property
    def mr(self) -> float:
        """The log-average miss rate, over 0.01 to 1 false positives per image."""
        misses = [1 - self.recall_at(rate) for rate in MISS_RATE_SAMPLES]
        return float(np.exp(np.log(np.maximum(misses, 1e-10)).mean()))

    @property
    def ap(self) -> float:
        """Average precision: the area under the precision envelope."""
        return float(self.envelope @ np.diff(self.recall, prepend=0.0))

    @property
    def envelope(self) -> np.ndarray:
        """The best precision at each recall or a higher one."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    def recall_at(self, fppi: float) -> float:
        """Recall at the last point of the curve with at most `fppi` false positives per image."""
        return float(self.recall[self.fppi <= fppi * (1 + 1e-12)].max(initial=0.0))

    def at_threshold(self, threshold: float) -> tuple[float, float]:
        """Recall and false positives per image, of the detections that score at least this."""
        kept = self.thresholds >= threshold
        return float(self.recall[kept].max(initial=0.0)), float(self.fppi[kept].max(initial=0.0))

    def figures(self, threshold: float) -> dict[str, float]:
        """The figures under their names in the tool's JSON."""
        recall, fppi = self.at_threshold(threshold)
        curves = {"dr": self.dr, "mr": self.mr, "ap": self.ap}
        return {**curves, "recall_at_threshold": recall, "fppi_at_threshold": fppi}


def score(labelled: LabelledSet, found: Sequence[HasBoxes], rule: Rule | None = None) -> Accuracy:
    """Score one result for each image, against one class of labels.

    Of a detector with many classes, only that class's boxes count. The default `rule` is
    `matching_rule(labelled)`.
    """
    if len(found) != len(labelled):
        raise InputError(f"{len(found)} results for {len(labelled)} images")
    objects = count_objects(labelled)
    rule = rule or matching_rule(labelled)
    found = _of_class(labelled.classes[0], found)
    outcomes = np.concatenate(
        [match(f.boxes, f.scores, truth, rule) for f, truth in zip(found, labelled, strict=True)]
    )
    counted = outcomes != IGNORED
    scores = np.concatenate([np.asarray(f.scores, np.float64) for f in found])[counted]
    right = outcomes[counted] >= 0
    # Equal scores are one point of the curve, or the order of the images would change it.
    negated, step = np.unique(-scores, return_inverse=True)
    return Accuracy(
        thresholds=-negated,
        true_positives=np.bincount(step[right], minlength=len(negated)).cumsum(),
        false_positives=np.bincount(step[~right], minlength=len(negated)).cumsum(),
        images=len(labelled),
        objects=objects,
    )


def known_labels(found: Sequence[HasBoxes]) -> Sequence[str]:
    """The classes of the detector that gave these results, as far as they tell."""
    stated = getattr(found[0], "known_labels", ()) if found else ()
    return stated or sorted({label for each in found for label in _labels(each)})


def _labels(found: HasBoxes) -> Sequence[str]:
    return getattr(found, "labels", ())


def _of_class(name: str, found: Sequence[HasBoxes]) -> Sequence[HasBoxes]:
    """The boxes that claim to be a `name`. Those of a one-class detector do, whatever it says."""
    if len(known := known_labels(found)) <= 1:
        return found
    if not (own := same_class(name, known)):
        raise InputError(
            f"the labels are of {name!r}, which is not one of the detector's classes"
            f" ({', '.join(known)}); give them its name with `renamed`"
        )
    rows = [[row for row, label in enumerate(_labels(each)) if label == own] for each in found]
    return [
        Detections(np.asarray(each.boxes)[kept], np.asarray(each.scores)[kept])
        for each, kept in zip(found, rows, strict=True)
    ]


def count_objects(labelled: LabelledSet) -> int:
    """How many objects there are to find. With none, no rate is defined."""
    if len(labelled.classes) > 1:
        raise InputError(f"select one class to score: {', '.join(labelled.classes)}")
    objects = sum(not label.ignore for image in labelled for label in image.labels)
    if not objects:
        raise InputError("the labels hold no objects to find, so there is nothing to score")
    return objects

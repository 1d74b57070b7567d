"""Scoring a detector that has many classes. A box matches only labels of its own class."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.labels import LabelledSet, same_class
from active_sampling_ros.evaluation.matching import Rule, matching_rule
from active_sampling_ros.evaluation.metrics import Accuracy, HasBoxes, known_labels, score


def sole_label(detector: Detector) -> str:
    """What a detector of one class finds. One of many classes says nothing about the labels."""
    first, *others = detector.known_labels()
    return "" if others else first


def labels_to_score(
    labelled: LabelledSet,
    known: Sequence[str],
    targets: Sequence[str] = (),
    label: str | None = None,
) -> LabelledSet:
    """The labels that a detector of the `known` classes is judged by, when it reports `targets`.

    Those are the class `label`, or else each class that both have. If that leaves one class
    and one target, they are taken for the same whatever their names.
    """
    if len(known) == 1:
        return labelled.select(label, prefer=known[0])
    if label is not None:
        labelled = labelled.select(label)
    shared = {same_class(name, labelled.classes) for name in targets or known}
    if names := [name for name in labelled.classes if name in shared]:
        return labelled.only(names)
    if not labelled.classes:
        return labelled
    first, *others = labelled.classes
    if len(targets) == 1 and not others and not same_class(first, known):
        return labelled.select().renamed(same_class(targets[0], known) or targets[0])
    raise InputError(
        f"no class of the labels ({', '.join(labelled.classes)}) is among the detector's"
        f" {'targets' if targets else 'classes'} ({', '.join(targets or known)}); to score one"
        " as another, name them with --label and --targets"
    )


def score_classes(
    labelled: LabelledSet, found: Sequence[HasBoxes], rule: Rule | None = None
) -> dict[str, Accuracy]:
    """The accuracy for each class that has objects to find, all under one `rule`."""
    names = sorted({label.name for image in labelled for label in image.labels if not label.ignore})
    if not names:
        raise InputError("the labels hold no objects to find, so there is nothing to score")
    if len(names) > 1 and len(known_labels(found)) <= 1:
        raise InputError(f"these boxes are of one class; select one to score: {', '.join(names)}")
    rule = rule or matching_rule(labelled)
    return {name: score(labelled.only([name]), found, rule) for name in names}


def mean_ap(accuracies: Mapping[str, Accuracy]) -> float:
    """The mean of the classes' average precisions, however many objects each has."""
    return float(np.mean([accuracy.ap for accuracy in accuracies.values()]))


def pooled(accuracies: Collection[Accuracy]) -> Accuracy:
    """Several classes as one curve, on which each object counts the same."""
    negated, step = np.unique(
        -np.concatenate([each.thresholds for each in accuracies]), return_inverse=True
    )

    def summed(counts: list[np.ndarray]) -> np.ndarray:
        rises = np.concatenate([np.diff(each, prepend=0) for each in counts])
        return np.bincount(step, rises, len(negated)).astype(np.int64).cumsum()

    return Accuracy(
        thresholds=-negated,
        true_positives=summed([each.true_positives for each in accuracies]),
        false_positives=summed([each.false_positives for each in accuracies]),
        images=max(each.images for each in accuracies),
        objects=sum(each.objects for each in accuracies),
    )

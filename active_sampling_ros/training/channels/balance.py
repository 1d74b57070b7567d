"""Putting the responses of a model's classifiers on one scale.

One calibration turns all of them into scores. So each classifier of cut objects gets the gain at
which it is as likely right as wrong at the same response as that of whole objects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.classifiers import Classifier
from active_sampling_ros.detectors.fitting import fit_calibration
from active_sampling_ros.geometry.windows import Responses
from active_sampling_ros.training.channels.boosting import find_leaves

FEWEST = 20  # objects, and false alarms, to fit a curve to
LEAST_RESPONSE = 1.0  # a ratio of lower ones is mostly noise


def balanced(
    classifiers: Sequence[Classifier], objects: NDArray, false_alarms: Sequence[Responses]
) -> list[Classifier]:
    """`objects` are rows of held-out features. A classifier with too few alarms stays as it is."""
    examples = np.ascontiguousarray(objects.T)
    evens = [
        _even_odds(_responses(classifier, examples), alarms)
        for classifier, alarms in zip(classifiers, false_alarms, strict=True)
    ]
    return [
        replace(each, margin_gain=each.margin_gain * evens[0] / even) if even and evens[0] else each
        for each, even in zip(classifiers, evens, strict=True)
    ]


def _responses(classifier: Classifier, examples: NDArray) -> Responses:
    """As if no stage but the last dropped anything."""
    trees = zip(classifier.questions, classifier.leaves, strict=True)
    sums = sum(leaves[find_leaves(examples, questions)] for questions, leaves in trees)
    return (sums - classifier.floors[-1]) * classifier.margin_gain


def _even_odds(objects: Responses, alarms: Responses) -> float | None:
    """The response that is as common among the objects as among the false alarms."""
    objects = objects[objects > 0]
    if min(len(objects), len(alarms)) < FEWEST:
        return None
    responses = np.concatenate([objects, alarms])
    curve = fit_calibration(responses, np.arange(len(responses)) < len(objects))
    return max(curve.midpoint, LEAST_RESPONSE)

"""Scoring a detector of many classes."""

from pathlib import Path

import numpy as np
import pytest

from active_sampling_ros import InputError
from active_sampling_ros.evaluation import (
    ClassDetections,
    LabelledImage,
    LabelledSet,
    labels_to_score,
    mean_ap,
    score,
    score_classes,
)
from active_sampling_ros.evaluation.classes import pooled
from active_sampling_ros.evaluation.labels import Label

KNOWN = ("person", "car", "traffic light")
HERE, THERE = (0, 0, 100, 100), (200, 0, 300, 100)


def truth(*pairs):
    return LabelledSet([LabelledImage(Path("a"), tuple(Label(*pair) for pair in pairs))])


def found(*rows, known=KNOWN):
    names, boxes, scores = zip(*rows, strict=True)
    return [ClassDetections(np.array(boxes, float), np.array(scores), names, known)]


def test_only_a_classs_own_boxes_count():
    people = truth(("Pedestrian", HERE))
    assert score(people, found(("car", THERE, 0.9), ("person", HERE, 0.5))).ap == 1
    assert score(people, found(("car", HERE, 0.9))).ap == 0
    assert score(people, found(("car", HERE, 0.9), known=["car"])).ap == 1
    with pytest.raises(InputError, match="'0', which is not one of the detector's"):
        score(truth(("0", HERE)), found(("car", HERE, 0.9)))


def test_each_class_its_mean_and_one_curve_for_all():
    labelled = truth(("person", HERE), ("person", THERE), ("car", HERE))
    narrow = (230, 0, 270, 100)  # right only if people's widths were standardised
    results = found(("person", HERE, 0.9), ("person", narrow, 0.8), ("car", HERE, 0.8))
    accuracies = score_classes(labelled, results)
    assert {name: each.ap for name, each in accuracies.items()} == {"car": 1, "person": 0.5}
    assert mean_ap(accuracies) == 0.75
    together = pooled(accuracies.values())
    assert together.true_positives.tolist() == [1, 2]
    assert together.at_threshold(0.8) == (2 / 3, 1)
    with pytest.raises(InputError, match="select one"):
        score_classes(labelled, found(("car", HERE, 1), known=["car"]))


def test_which_classes_are_scored():
    labelled = truth(("Person", HERE), ("traffic_light", HERE), ("sheep", HERE))

    def chosen(*arguments):
        return labels_to_score(labelled, *arguments).classes

    assert chosen(KNOWN) == ["Person", "traffic_light"]
    assert chosen(KNOWN, ["person", "car"]) == chosen(KNOWN, [], "person") == ["Person"]
    assert chosen(["person"]) == ["Person"]
    assert chosen(KNOWN, ["CAR"], "sheep") == ["car"]
    for targets, label in [(["car"], None), ([], "sheep"), (["car"], "person")]:
        with pytest.raises(InputError, match="no class of the labels"):
            chosen(KNOWN, targets, label)

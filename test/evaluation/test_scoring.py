"""Matching and metrics, against worked examples and against pycocotools."""

from pathlib import Path

import numpy as np
import pytest

from active_sampling_ros import InputError
from active_sampling_ros.evaluation import (
    ByDistance,
    ByOverlap,
    Detections,
    LabelledImage,
    LabelledSet,
    matching_rule,
    score,
)
from active_sampling_ros.evaluation.labels import Label
from active_sampling_ros.evaluation.matching import FALSE_POSITIVE, IGNORED, match

HERE, THERE, NOWHERE = (0, 0, 40, 100), (200, 0, 240, 100), (900, 0, 940, 100)


def image(*boxes, name="person", **flags):
    return LabelledImage(Path("image"), tuple(Label(name, box, **flags) for box in boxes))


def found(*pairs):
    boxes = np.array([box for box, _ in pairs], float).reshape(-1, 4)
    return Detections(boxes, np.array([value for _, value in pairs], float))


def test_a_worked_example():
    truth = LabelledSet([image(HERE, THERE), image(HERE, THERE)])
    first = found((HERE, 0.9), (HERE, 0.8), (THERE, 0.7))
    second = found((NOWHERE, 0.6), (NOWHERE, 0.5), (HERE, 0.4))
    accuracy = score(truth, [first, second])
    assert accuracy.dr == 0.5
    assert accuracy.mr == pytest.approx((0.75**7 * 0.5**2) ** (1 / 9))
    assert accuracy.ap == pytest.approx((1 + 2 / 3 + 1 / 2) / 4)
    assert accuracy.at_threshold(0.7) == (0.5, 0.5)


def test_finding_nothing_scores_nothing():
    accuracy = score(LabelledSet([image(HERE)]), [found()])
    assert (accuracy.dr, accuracy.mr, accuracy.ap) == (0, 1, 0)


def test_equal_scores_do_not_depend_on_the_order_of_the_images():
    pairs = [(image(HERE), found((HERE, 1))), (image(), found((HERE, 1)))]
    for order in (pairs, pairs[::-1]):
        truth, results = zip(*order, strict=True)
        assert score(LabelledSet(truth), results).ap == 0.5


def test_an_ignored_label_absorbs_only_what_matches_nothing_else():
    truth = LabelledImage(Path("a"), (Label("x", HERE, ignore=True), Label("x", (4, 0, 44, 100))))
    outcome = match(*found((HERE, 0.2), (HERE, 0.9), (HERE, 0.1), (THERE, 1)), truth, ByOverlap())
    assert outcome.tolist() == [IGNORED, 1, IGNORED, FALSE_POSITIVE]


def test_widths_are_standardised_for_people_only():
    wide, narrow = (0, 0, 100, 100), [found(((30, 0, 70, 100), 1))]
    assert score(LabelledSet([image(wide, name="Pedestrian")]), narrow).ap == 1
    assert score(LabelledSet([image(wide, name="car")]), narrow).ap == 0
    numbered = LabelledSet([image(wide, name="0")])
    assert matching_rule(numbered, detector_label="person") == ByOverlap(0.5, 0.41)
    assert matching_rule(numbered, detector_label="person", aspect=0) == ByOverlap(0.5, 0)


def test_a_centre_takes_the_nearest_free_point_within_the_radius():
    truth = image((10, 10, 10, 10), (14, 10, 14, 10))
    boxes = [(x - 20, -10, x + 20, 30) for x in (13, 15.1, 15, 10)]
    outcome = match(np.array(boxes), np.array([4, 3, 2, 1]), truth, ByDistance(5))
    assert outcome.tolist() == [1, FALSE_POSITIVE, 0, FALSE_POSITIVE]


def test_the_default_radius_follows_the_objects():
    assert matching_rule(LabelledSet([image((0, 0, 37, 18))]), points=True) == ByDistance(15)


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(InputError, match="no objects"):
        score(LabelledSet([image(HERE, ignore=True)]), [found()])
    with pytest.raises(InputError, match="select one class"):
        score(LabelledSet([image(HERE), image(HERE, name="car")]), [found(), found()])
    with pytest.raises(InputError, match="radius"):
        ByDistance(float("nan"))


def random_scene(rng):
    corners = rng.uniform(0, 200, (rng.integers(0, 9), 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 80, corners.shape)])
    crowds = rng.random(len(boxes)) < 0.15
    labels = [Label("car", tuple(b), ignore=c, crowd=c) for b, c in zip(boxes, crowds, strict=True)]
    guesses = np.vstack([boxes, boxes, [(50, 50, 90, 90)]])
    guesses = guesses + rng.uniform(-9.9, 9.9, guesses.shape)
    guesses = guesses[rng.random(len(guesses)) < 0.7]
    return LabelledImage(Path("a"), tuple(labels)), Detections(guesses, rng.random(len(guesses)))


def as_coco(scenes):
    """The labels and the detections, as pycocotools holds them."""
    from pycocotools.coco import COCO

    def record(index, box, **more):
        size = np.subtract(box[2:], box[:2])
        return {"image_id": index, "category_id": 1, "bbox": [*box[:2], *size], **more}

    labels, guesses = [], []
    for index, (truth, result) in enumerate(scenes):
        for label in truth.labels:
            labels.append(record(index, label.box, iscrowd=label.crowd, area=1, id=len(labels) + 1))
        guesses += [record(index, box, score=value) for box, value in zip(*result, strict=True)]
    coco = COCO()
    images = [{"id": index} for index in range(len(scenes))]
    coco.dataset = {"info": {}, "images": images, "categories": [{"id": 1}], "annotations": labels}
    coco.createIndex()
    return coco, coco.loadRes(guesses)


@pytest.mark.parametrize(("seed", "iou"), [(0, 0.5), (1, 0.5), (2, 0.3), (3, 0.7)])
def test_average_precision_agrees_with_pycocotools(seed, iou):
    from pycocotools.cocoeval import COCOeval

    rng = np.random.default_rng(seed)
    scenes = [random_scene(rng) for _ in range(40)]
    truth, results = zip(*scenes, strict=True)
    accuracy = score(LabelledSet(truth), results, ByOverlap(iou))

    peer = COCOeval(*as_coco(scenes), "bbox")
    peer.params.iouThrs = np.array([iou])
    # COCO samples the envelope. One sample inside each step of recall gives its exact area.
    peer.params.recThrs = (np.arange(accuracy.objects) + 0.5) / accuracy.objects
    peer.evaluate()
    peer.accumulate()
    assert 0.02 < accuracy.ap < 0.95
    assert accuracy.ap == pytest.approx(peer.eval["precision"][0, :, 0, 0, -1].mean(), abs=1e-9)

"""`channels`' verifier: its integer network against a plain one, and what it makes of boxes."""

from dataclasses import replace

import numpy as np
import pytest
from layers import plain_outputs

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.detectors.channels import ChannelsDetector, verifier
from active_sampling_ros.detectors.channels.close_ups import Framing, close_ups
from active_sampling_ros.detectors.channels.features import mirrored_features
from active_sampling_ros.detectors.channels.network import (
    Layer,
    Network,
    pack_layers,
    unpack_layers,
)
from active_sampling_ros.detectors.channels.octaves import make_octaves
from active_sampling_ros.geometry.boxes import ious
from active_sampling_ros.geometry.windows import Trace, WindowSpace
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.classifier.examples import features_of


@pytest.fixture(scope="module")
def detector():
    return ChannelsDetector()


@pytest.mark.parametrize("seed", range(12))
def test_the_integer_network_equals_a_plain_one(seed):
    random, layers, depth = np.random.default_rng(seed), [], 16
    for width in [*random.integers(1, 70, seed % 4), 5]:
        shape = (*random.integers(1, 4, 2), depth, width)
        weights = random.normal(0, 2 / np.sqrt(np.prod(shape[:3])), shape)
        layers.append(Layer(weights, random.normal(size=width), int(random.integers(1, 4))))
        depth = width
    network = Network(layers)
    cells = random.integers(0, 256, (9, *network.span[::-1], 16), np.uint8)
    outputs = network(cells, Workers())
    np.testing.assert_allclose(outputs, plain_outputs(layers, cells / 256), atol=0.05)
    np.testing.assert_array_equal(network(cells, Workers(2)), outputs)


@pytest.mark.parametrize("weight", [0.01, 1.0, 30.0, -30.0])
def test_the_largest_sums_do_not_overflow(weight):
    shapes = [(3, 3, 16, 256), (3, 3, 256, 5)]
    layers = [
        Layer(np.full(x, y), np.zeros(x[3]), 1) for x, y in zip(shapes, (9, weight), strict=True)
    ]
    cells = np.full((1, 5, 5, 16), 255, np.uint8)
    expected = plain_outputs(layers, cells / 256).clip(-128, 128)
    np.testing.assert_allclose(Network(layers)(cells, Workers()), expected, atol=0.01)


def seen(framing, image, boxes, mirror=False):
    levels = framing.levels(WindowSpace(framing.geometry, *image.shape[1::-1]))
    octaves = tuple(make_octaves(image, levels, Workers()))
    return close_ups(framing, octaves, levels, np.array(boxes, float), Workers(), mirror)


def test_without_zoom_a_close_up_is_its_window_and_zero_outside_the_frame(detector, clip):
    space, span = WindowSpace(detector.geometry, 640, 480), detector.layout.span
    windows, framing = space.lattice()[::97], Framing(detector.geometry, 1.0, span)
    cells, boxes, _ = seen(framing, clip[20], space.boxes(windows))
    np.testing.assert_allclose(boxes, space.boxes(windows))
    levels = space.levels[windows[:, 0]]
    x, y = (windows[:, 1 + axis, None] + 4 * np.arange(span[axis]) + 2 for axis in (0, 1))
    across, down = (
        (x >= 0) & (x < levels["width"][:, None]),
        (y >= 0) & (y < levels["height"][:, None]),
    )
    is_inside = down[:, :, None, None] & across[:, None, :, None]
    expected = features_of(detector.open(clip[20], space, Workers()), windows).reshape(cells.shape)
    assert 0.5 < is_inside.mean() < 1
    np.testing.assert_array_equal(cells, expected * is_inside)
    mirrored = seen(framing, clip[20], boxes, mirror=True).cells.reshape(len(cells), -1)
    np.testing.assert_array_equal(mirrored[:, mirrored_features(span)].ravel(), cells.ravel())


@pytest.mark.parametrize("shape", [(60, 50), (70, 700, 3), (300, 61, 3)])
def test_a_box_may_lie_anywhere(detector, shape):
    random = np.random.default_rng(0)
    corners = random.normal(0, 1, (200, 2)) * random.choice([30, 300, 30000], (200, 1))
    boxes = np.hstack([corners, corners + random.exponential(100, (200, 2))])
    cells, expected, _ = seen(
        detector.verifier.framing, random.integers(0, 256, shape, np.uint8), boxes
    )
    is_far = np.abs(corners).max(axis=1) > 5000
    assert np.isfinite(expected).all() and cells[~is_far].any() and not cells[is_far].any()


def test_a_window_beside_a_person_gives_the_persons_box(detector, clip):
    people = Pipeline(detector, sampler="sliding").detect(clip[20]).boxes
    space = WindowSpace(detector.geometry, 640, 480)
    frame, before, after = detector.open(clip[20], space, Workers()), [], []
    for shift in [(1, 0, 1, 0), (-1, 0, -1, 0), (0, 1, 0, 1), (0, -1, 0, -1), (0, -1, 0, 1)]:
        windows = space.nearest(people + 0.08 * np.outer(people[:, 3] - people[:, 1], shift))
        objects = frame.own_boxes(Trace(space, windows, np.full(len(windows), 5, np.float32)))
        before += ious(people, space.boxes(windows)).max(axis=1).tolist()
        after += ious(people, objects.boxes).max(axis=1).tolist()
    assert np.mean(before) < 0.72 and np.mean(after) > 0.82


def test_it_rejects_what_the_cascades_alone_would_report(detector, clip):
    image = np.ascontiguousarray(np.rot90(clip[20]))
    found = Pipeline(detector, sampler="sliding").detect(image)
    assert len(verifier.proposals(found.trace, detector.tau)[0]) > 5 and not len(found.boxes)


def test_a_small_budget_buys_fewer_looks_at_the_same_people(detector, clip, monkeypatch):
    trace, looks, call = Pipeline(detector).detect(clip[20]).trace, [], Network.__call__

    def counted(network, cells, *arguments, **keywords):
        looks[-1] += len(cells)
        return call(network, cells, *arguments, **keywords)

    monkeypatch.setattr(Network, "__call__", counted)
    frame, people = detector.open(clip[20], trace.space, Workers()), []
    for budget in (trace.budget, trace.budget / 4):
        looks.append(0)
        objects = frame.own_boxes(replace(trace, budget=budget))
        people.append(objects.boxes[objects.scores > 0.5])
    assert looks[1] < 0.7 * looks[0] and len(people[0]) == len(people[1]) == 3
    assert ious(*people).max(axis=1).min() > 0.7


def test_known_people_are_kept_while_the_cascades_miss_them_but_not_once_gone(clip):
    pipeline = Pipeline(ChannelsDetector(), track=True)
    first = pipeline.detect(clip[20])
    pipeline.detector.reaches[:] = 10**6  # no cascade judges any window
    later = pipeline.detect(clip[20])
    assert later.trace.responses.max() < 0 and set(later.ids) == set(first.ids) != set()
    empty = np.median(clip[::4], axis=0).astype(np.uint8)
    assert len(pipeline.detect(empty).boxes) < len(first.boxes) - 1


def test_batches_and_threads_change_nothing(detector, clip, monkeypatch):
    crowd = np.tile(clip[20], (2, 2, 1))
    expected = Pipeline(detector, threshold=0).detect(crowd)
    monkeypatch.setattr(verifier, "BATCH", 9)
    found = Pipeline(detector, threshold=0, threads=2).detect(crowd)
    assert len(found.boxes) > 9
    np.testing.assert_array_equal(found.boxes, expected.boxes)
    np.testing.assert_array_equal(found.scores, expected.scores)


def test_a_wild_network_turns_no_box_inside_out_or_flat(detector, clip):
    *layers, last = unpack_layers(detector.model)
    last = last._replace(biases=last.biases + np.float32([0, 12, 25, -12, -25]))
    wild = replace(detector.model, arrays=detector.model.arrays | pack_layers([*layers, last]))
    pipeline = Pipeline(ChannelsDetector(wild), threshold=0, sampler="sliding")
    boxes = np.vstack([pipeline.detect(clip[20][:height]).boxes for height in (480, 290, 180)])
    assert len(boxes) and (boxes[:, 2:] > boxes[:, :2]).all()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("strides", lambda x: x * 0, "all positive"),
        ("strides", lambda x: x[:-1], "'weights_.' is float32"),
        ("strides", lambda x: np.append(x, x[:1]), "is missing"),
        ("strides", lambda x: x * 1000, "cells a side"),
        ("weights_0", lambda x: x[:0], "some weights"),
        ("weights_0", lambda x: x[:, :, 1:], "'weights_0' is float32"),
        ("weights_1", lambda x: x * np.float32(1e9), "too large"),
        ("biases_1", lambda x: x + np.float32(1e9), "too large"),
        ("biases_1", lambda x: x * np.float32("nan"), "NaN"),
    ],
)
def test_an_unsafe_network_is_refused(detector, name, change, message):
    arrays = detector.model.arrays
    with pytest.raises(InputError, match=message):
        ChannelsDetector(replace(detector.model, arrays=arrays | {name: change(arrays[name])}))


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 1, 16, 256), (256, 256, 256, 1), (1, 1, 1, 5)],
        [(1, 1, 16, 1), (40, 40, 1, 1), (40, 40, 1, 5)],
    ],
)
def test_a_network_of_too_much_memory_or_work_is_refused(shapes):
    with pytest.raises(InputError, match="a layer has at most"):
        Network([Layer(np.zeros(shape, np.float32), np.zeros(shape[3]), 1) for shape in shapes])


@pytest.mark.parametrize("limits", [{"max_height": 110}, {"min_height": 160}])
def test_corrected_boxes_keep_to_the_heights_that_are_set(clip, limits):
    pipeline = Pipeline(**limits)
    boxes = np.vstack([pipeline.detect(image).boxes for image in clip[::4]])
    heights = boxes[:, 3] - boxes[:, 1]
    assert len(heights) and heights.max() < 1.1 * limits.get("max_height", np.inf)
    assert heights.min() > 0.9 * limits.get("min_height", 0)


@pytest.mark.parametrize(
    "details", [{"zoom": 0}, {"zoom": "2"}, {"cascade_weight": -1}, {"cascade_midpoint": None}]
)
def test_bad_details_are_refused(detector, details):
    with pytest.raises(InputError, match=next(iter(details))):
        ChannelsDetector(replace(detector.model, details=detector.model.details | details))

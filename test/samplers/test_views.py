"""The search of a network: its budget, its seams, its deadline, and following on video."""

import cv2
import numpy as np
import pytest
from networks import NAMES, assert_finds, network, rectangles

from active_sampling_ros import DetectorError, InputError, Pipeline
from active_sampling_ros.detectors import BoxDetector
from active_sampling_ros.geometry.boxes import ious
from active_sampling_ros.geometry.views import BlockSpace, RunLimits, View, visibility
from active_sampling_ros.runtime import deadline
from active_sampling_ros.samplers.views import demands


class Blobs(BoxDetector):
    """A user's own network. It finds red and blue rectangles that are at least 12 px a side."""

    labels = NAMES

    def __init__(self, input_size=None):
        self.input_size, self.sizes, self.now = input_size, [], 0.0

    def predict(self, picture):
        self.sizes.append(picture.shape[1::-1])
        self.now += 1e-4 * (4 + picture.shape[0] * picture.shape[1] / 1024)
        rows = []
        for number, channel in enumerate((2, 0)):
            mask = cv2.subtract(picture[..., channel], picture[..., 1]) > 127
            for x, y, w, h, _ in cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]:
                if min(w, h) >= 12:
                    rows.append((x, y, x + w, y + h, min(0.1 + min(w, h) / 40, 0.95), number))
        rows = np.array(rows).reshape(-1, 6)
        return rows[:, :4], rows[:, 4], rows[:, 5]


def scattered(random, size, smallest):
    """Rectangles of many sizes that keep clear of each other."""
    objects = []
    for _ in range(12):
        sides = smallest * 2 ** random.uniform(0, 2.5) * random.uniform(1, 1.6, 2)
        corner = random.uniform(0, np.maximum(size - sides, 0))
        box = np.round(np.r_[corner, np.minimum(corner + sides, size)])
        if not ious(box + np.array([-30, -30, 30, 30]), [other for _, other in objects]).any():
            objects.append((NAMES[random.integers(2)], box))
    return objects


@pytest.mark.parametrize("sampler", ["active", "sliding"])
@pytest.mark.parametrize("input_size", [None, (320, 320), (416, 256)])
def test_no_box_is_cut_at_a_seam_or_reported_twice(sampler, input_size):
    random, pipeline = np.random.default_rng(0), Pipeline(Blobs(input_size), sampler=sampler)
    for size in [(640, 480), (640, 640), (1280, 720), (500, 900)] * 4:
        objects = scattered(random, size, max(size) / 16)
        assert_finds(pipeline.detect(rectangles(objects, size)), objects)


def test_a_closer_look_goes_to_what_is_small_and_finds_its_smaller_neighbours():
    objects = [("red", (1400, 300, 1476, 376)), ("blue", (1484, 320, 1524, 360))]
    found = Pipeline(blobs := Blobs()).detect(rectangles(objects, (1920, 1080)))
    assert_finds(found, objects)
    assert len(blobs.sizes) > 1 and found.windows < found.trace.space.size / 8
    Pipeline(blobs := Blobs()).detect(rectangles([("red", (300, 200, 800, 900))], (1920, 1080)))
    assert len(blobs.sizes) == 1


@pytest.mark.parametrize("sampler", ["active", "sliding"])
@pytest.mark.parametrize("input_size", [None, (160, 96)])
def test_the_budget_caps_the_blocks_that_the_network_is_given(sampler, input_size):
    random = np.random.default_rng(1)
    pipeline = Pipeline(blobs := Blobs(input_size), sampler=sampler, track=True)
    for budget in [0, 15, 16, 47, 200, 0.001, 0.3, 1]:
        size = tuple(random.integers(40, 900, 2))
        pipeline.update(budget=budget)
        image = rectangles(scattered(random, size, 20), size)
        for _ in range(4):
            blobs.sizes.clear()
            found = pipeline.detect(image)
            assert sum(w * h for w, h in blobs.sizes) == 1024 * found.windows
            assert found.windows <= found.budget <= (budget if budget > 1 else np.inf)
            assert set(blobs.sizes) <= {input_size} or not input_size


def test_a_full_scan_is_the_frame_at_its_own_size_or_the_runs_that_cover_it():
    image = rectangles([], (650, 480))
    for settings in ({"sampler": "sliding"}, {"budget": 1.0}):
        assert Pipeline(blobs := Blobs(), **settings).detect(image).windows == 21 * 15
        assert blobs.sizes == [(672, 480)]
    assert Pipeline(Blobs((320, 320)), budget=1.0).detect(image).budget == 3 * 2 * 100
    assert Pipeline(Blobs((320, 320)), budget=0.01).detect(image).windows == 100


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": 99}, "the least that works is 100"),
        ({"sampler": "mspw"}, "use active or sliding"),
        ({"targets": ["green"]}, "'green', but this model finds red, blue"),
    ],
)
def test_what_a_network_cannot_do_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline(Blobs((320, 320)), **settings)
    with pytest.raises(InputError, match=cause):
        Pipeline(Blobs((320, 320))).update(**settings)


def test_targets_heights_and_the_region_choose_among_the_objects():
    objects = [("red", (40, 40, 140, 240)), ("blue", (400, 300, 480, 380))]
    pipeline, image = Pipeline(Blobs(), track=True), rectangles(objects)
    for change, wanted in [
        ({"targets": ["Blue"]}, objects[1:]),
        ({"targets": []}, objects),
        ({"min_height": 100}, objects[:1]),
        ({"min_height": 0, "max_height": 100}, objects[1:]),
        ({"max_height": 0, "region": (0.5, 0.5, 1, 1)}, objects[1:]),
    ]:
        pipeline.update(**change)
        for _ in range(8):
            assert_finds(pipeline.detect(image), wanted)


def test_a_box_that_stops_just_short_of_the_frames_edge_is_truncated():
    objects = [("red", (100, 60, 200, 472)), ("blue", (400, 60, 500, 440))]
    found = Pipeline(Blobs()).detect(rectangles(objects))
    assert dict(zip(found.labels, found.truncated, strict=True)) == {"red": True, "blue": False}


def test_boxes_of_different_classes_do_not_suppress_each_other():
    blobs = Blobs()
    blobs.predict = lambda _: ([(9, 9, 60, 60)] * 3, [0.9, 0.8, 0.7], [0, 1, 0])
    assert Pipeline(blobs, sampler="sliding").detect(rectangles([])).labels == ["red", "blue"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (([(0, 0, 9, np.nan)], [0.5], [0]), "NaN"),
        (([(0, 0, 9, 9)], [1.5], [0]), "from 0 to 1"),
        (([(0, 0, 9, 9)], [0.5], [2]), "2 labels"),
        (([(0, 0, 9)], [0.5], [0]), "shapes"),
        (None, "TypeError"),
    ],
)
def test_a_faulty_network_is_named(answer, cause):
    blobs = Blobs()
    blobs.predict = lambda _: answer
    with pytest.raises(DetectorError, match=f"Blobs.*{cause}"):
        Pipeline(blobs).detect(rectangles([]))


def walkers(time):
    return [
        ("red", np.array([60, 100, 130, 280]) + np.array([1, 0.2, 1, 0.2]) * 90 * time),
        ("blue", np.array([520, 370, 600, 440]) - np.array([1, 0, 1, 0]) * 120 * time),
    ]


@pytest.mark.parametrize("rate", [7, 30])
def test_objects_are_followed_between_looks_and_confirmed_twice_a_second(rate):
    pipeline, unseen, windows, ids = Pipeline(Blobs(), track=True), np.zeros(2), [], set()
    for time in np.arange(0, 3, 1 / rate):
        found = pipeline.detect(rectangles(objects := walkers(time)), time=time)
        assert_finds(found, objects)
        hits = found.trace.space.centres(found.trace.windows[found.trace.responses > 0])
        for row, (_, box) in enumerate(objects):
            is_seen = (np.abs(hits - (box[:2] + box[2:]) / 2).max(axis=1) < 110).any()
            unseen[row] = 0 if is_seen else unseen[row] + 1 / rate
        assert unseen.max() <= 0.5
        windows.append(found.windows)
        ids.update(found.ids)
    assert len(ids) == 2 and np.mean(windows[1:]) < 300 / 4 and max(windows[1:]) < 300 / 3


@pytest.mark.parametrize("frame", range(8, 14))
def test_what_vanishes_is_dropped_at_once_and_what_appears_is_found_soon(frame):
    pipeline, newcomer = Pipeline(Blobs(), track=True), ("red", (500, 40, 560, 160))
    for number in range(frame + 7):
        objects = walkers(number / 30) if number < frame else [walkers(number / 30)[1], newcomer]
        found = pipeline.detect(rectangles(objects), time=number / 30)
        assert number < frame or not ious(walkers(number / 30)[0][1], found.boxes).any()
    assert_finds(found, objects)


def test_with_a_budget_of_one_every_box_is_the_networks_own():
    blobs = Blobs()
    pipeline, image = Pipeline(blobs, track=True, budget=1.0, threshold=0), rectangles(walkers(0))
    assert len(pipeline.detect(image).boxes) == 2
    blobs.predict = lambda _: ([], [], [])
    assert not len(pipeline.detect(image).boxes)


@pytest.mark.parametrize("settings", [{}, {"budget": 1.0}, {"sampler": "sliding"}])
def test_a_deadline_shrinks_the_views(monkeypatch, settings):
    blobs = Blobs()
    monkeypatch.setattr(deadline, "perf_counter", lambda: blobs.now)
    pipeline = Pipeline(blobs, deadline_ms=6, track=True, **settings)
    for number in range(20):
        began = blobs.now
        found = pipeline.detect(rectangles(walkers(number / 30)), time=number / 30)
        assert blobs.now - began <= 0.006 + 1e-9 and (found.cut_short or number)
        assert_finds(found, walkers(number / 30))
    pipeline.update(deadline_ms=0.001)
    pipeline.reset()
    assert 0 < pipeline.detect(rectangles([])).windows <= 4


@pytest.mark.parametrize("seed", range(5))
def test_the_best_view_is_worth_as_much_as_any_that_is_tried_one_by_one(seed):
    random, space = np.random.default_rng(seed), BlockSpace(RunLimits((4, 4), 16), 256, 128)
    corners = random.uniform((5, 5), (200, 80), (12, 2))
    boxes = np.hstack([corners, corners + random.uniform(15, 40, (12, 2))])
    weights = random.random(12)

    def worth(view):
        return weights @ visibility(boxes, space.extents([view]), 0.0).clip(0)

    finder = demands.ViewFinder(space, 96, 2.0)
    best = finder.best(demands.demands_for(boxes, weights, 0), demands.Price(0, np.inf, 0, 16, 16))
    others = [View(128, 0, 0, 4, 4), *(View(256, x, 0, 4, 4) for x in range(0, 129, 4))]
    assert worth(best) >= 0.85 * max(map(worth, others))


def test_a_real_network_follows_a_video_too(tmp_path):
    pipeline = Pipeline(model=network(tmp_path / "best.onnx", "end_to_end"), track=True)
    for time in np.arange(0, 1, 0.1):
        assert_finds(pipeline.detect(rectangles(walkers(time))), walkers(time), least_iou=0.6)


@pytest.mark.parametrize("input_size", [(320, 320), (640, 640), None])
@pytest.mark.parametrize("size", [(640, 480), (128, 96)])
def test_a_model_that_takes_only_large_pictures_keeps_seeing(input_size, size):
    blobs = Blobs(input_size)
    blobs.least_blocks = 16
    for budget in (0, blobs.run_limits().least):
        pipeline = Pipeline(blobs, track=True, budget=budget)
        objects = [("red", np.array([0.2, 0.2, 0.6, 0.8]) * (size * 2))]
        for number in range(40):
            assert_finds(pipeline.detect(rectangles(objects, size), time=number / 25), objects)
    assert min(width * height for width, height in blobs.sizes) >= 16 * 1024


def test_one_stall_under_a_deadline_blinds_nothing(monkeypatch):
    blobs = Blobs()
    monkeypatch.setattr(deadline, "perf_counter", lambda: blobs.now)
    pipeline, predict = Pipeline(blobs, deadline_ms=10, track=True), blobs.predict

    def stall(picture):
        blobs.now, blobs.predict = blobs.now + 1, predict
        return predict(picture)

    blobs.predict = stall
    for time in np.arange(0, 1.5, 1 / 30):
        assert_finds(pipeline.detect(rectangles(walkers(time)), time=time), walkers(time))


def test_what_comes_too_slowly_to_be_a_change_is_still_found():
    pipeline, objects = Pipeline(Blobs(), track=True), [("red", (300, 100, 360, 250))]
    for number in range(120):  # it is red enough to find from about frame 60 on
        share = min(number / 110, 1)
        image = cv2.addWeighted(rectangles([]), 1 - share, rectangles(objects), share, 0)
        found = pipeline.detect(image, time=number / 30)
        assert number < 100 or found.labels == ["red"]


@pytest.mark.parametrize("speed", [8, 40, 60])
def test_an_object_that_enters_at_any_speed_is_reported_once_in_every_frame(speed):
    pipeline, counts = Pipeline(Blobs(), track=True), []
    for number, left in enumerate(range(-64 - 4 * speed, 570, speed)):
        image = rectangles([("red", (left, 150, left + 64, 278))])
        counts.append(len(pipeline.detect(image, time=number / 30).boxes))
    first = counts.index(1)
    assert first <= 4 + 24 // speed + 6 and set(counts[first:]) == {1}


def test_a_least_height_loses_nothing_that_is_taller_and_a_regions_edge_cuts_no_box():
    objects = [("red", (100, 100, 140, 220)), ("blue", (200, 300, 260, 430))]
    assert_finds(Pipeline(Blobs(), min_height=110).detect(rectangles(objects)), objects)
    part = Pipeline(Blobs(), region=(0, 0, 0.36, 1), sampler="sliding")
    assert_finds(part.detect(rectangles(objects)), objects[:1])

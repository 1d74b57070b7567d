import subprocess
import sys

import numpy as np
import pytest
from spots import SAMPLERS, SpotFrame, Spots, centres_of, finds, scene

from active_sampling_ros import DetectorError, InputError, Pipeline
from active_sampling_ros.geometry.boxes import suppress

CENTRES = [(30, 40), (120, 90), (200, 150), (215, 25)]


def same(first, second):
    return np.array_equal(first.boxes, second.boxes) and np.array_equal(first.scores, second.scores)


def test_finds_each_person_once(clip):
    found = Pipeline().detect(clip[20])
    assert found.labels == ["person"] * 3
    assert np.all(np.diff(found.scores) <= 0) and found.scores.min() >= 0.5
    width, height = (found.boxes[:, 2:] - found.boxes[:, :2]).T
    assert width / height == pytest.approx(0.38, abs=0.07)
    assert not found.cut_short and found.windows <= found.trace.space.size / 7


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("stated", [True, False])
def test_a_plain_numpy_plugin_works_under_every_sampler(sampler, stated):
    detector = Spots()
    detector.pattern = detector.pattern if stated else None
    found = Pipeline(detector, sampler=sampler, budget=0.25).detect(scene(CENTRES))
    assert found.labels == ["spot"] * len(CENTRES)
    assert all(finds(found, centre) for centre in CENTRES)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("detector", ["hog", Spots()], ids=["hog", "spots"])
def test_the_budget_is_a_hard_cap_on_any_frame(sampler, detector):
    random = np.random.default_rng(1)
    pipeline = Pipeline(detector, sampler=sampler, track=True)
    for budget in [2, 2, 2.9, 3, 7, 50, 333, 0.001, 0.05]:
        pipeline.update(budget=budget)
        image = scene(CENTRES, size=random.integers(1, 420, 2))
        for _ in range(3):
            found = pipeline.detect(image)
            size = found.trace.space.size
            assert (
                min(size, 1) <= found.windows <= (budget if budget > 1 else max(budget * size, 1))
            )
            assert found.windows == len(found.trace.windows) == len(found.trace.responses)
            assert found.trace.space.holds(found.trace.windows)


def test_a_frame_smaller_than_the_window_is_empty():
    found = Pipeline("hog", track=True).detect(np.zeros((40, 20, 3), np.uint8))
    assert found.boxes.shape == (0, 4) and found.windows == 0 and found.labels == []


def test_any_layout_of_an_image_gives_the_same_result(clip):
    pipeline, image = Pipeline(), clip[20]
    frozen = image.copy()
    frozen.flags.writeable = False
    layouts = [frozen, np.asfortranarray(image), np.repeat(image[::-1], 2, axis=1)[::-1, ::2]]
    assert all(same(pipeline.detect(layout), pipeline.detect(image)) for layout in layouts)
    assert same(pipeline.detect(image[:, :, 1]), pipeline.detect(image[:, :, 1:2]))
    assert image.flags.writeable


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "NumPy array"),
        (np.zeros((9, 9), np.float32), "uint8"),
        (np.zeros((9, 9, 4), np.uint8), "shape"),
        (np.zeros(9, np.uint8), "shape"),
        (np.zeros((0, 9), np.uint8), "empty"),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), "64 megapixels"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause(image, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline().detect(image)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": -1}, "budget must be from"),
        ({"budget": float("nan")}, "finite"),
        ({"budget": True}, "number"),
        ({"threads": 1.5}, "whole number"),
        ({"sampler": "best"}, "active, paper, mspw, sliding"),
        ({"detector": "yolo"}, "detector"),
        ({"region": (0.5, 0, 0.5, 1)}, "xmin < xmax"),
        ({"region": (0, 0, 1)}, "4 numbers"),
        ({"min_height": 200, "max_height": 100}, "exceed"),
        ({"max_height": 50}, "set min_height too"),
        ({"bugdet": 5}, "no setting 'bugdet'"),
    ],
)
def test_a_bad_setting_is_refused_and_the_old_ones_stay(settings, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline(**settings)
    pipeline = Pipeline(seed=3)
    with pytest.raises(InputError, match=cause):
        pipeline.update(seed=4, **settings)
    assert pipeline.settings == Pipeline(seed=3).settings


def test_too_much_enlarging_is_refused():
    with pytest.raises(InputError, match="raise min_height"):
        Pipeline(min_height=2).detect(np.zeros((1080, 1920), np.uint8))


def test_the_threshold_only_filters(clip):
    image = np.vstack([clip[20], clip[20][::-1]])  # people upside down get weak boxes
    everything, few = (Pipeline(threshold=t).detect(image) for t in (0, 0.9))
    assert np.array_equal(everything.trace.windows, few.trace.windows)
    assert np.array_equal(everything.boxes[everything.scores >= 0.9], few.boxes)
    assert len(everything.boxes) > len(few.boxes) > 0


def test_heights_limit_the_search_and_can_enlarge_the_frame(clip):
    trace = Pipeline(min_height=120, max_height=200).detect(clip[20]).trace
    heights = np.diff(trace.space.boxes(trace.windows)[:, 1::2])
    assert 119.5 < heights.min() < 132 and 160 < heights.max() < 201
    half = clip[20][::2, ::2]
    assert len(Pipeline(min_height=45).detect(half).boxes) >= 3 > len(Pipeline().detect(half).boxes)


@pytest.mark.parametrize("levels", range(1, 12))
def test_the_largest_sizes_are_explored_however_many_levels_there_are(levels):
    noise = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    trace = Pipeline(min_height=100, max_height=101 * 2 ** ((levels - 1) / 8)).detect(noise).trace
    assert len(trace.space.levels) == levels and trace.windows[:, 0].max() >= levels - 4


def test_a_region_keeps_the_responses_of_the_whole_frame(clip):
    whole = Pipeline(sampler="sliding").detect(clip[20])
    person = whole.boxes[centres_of(whole)[:, 0].argmin()]
    region = (person + np.array([-12, -12, 12, 12])) / (640, 480, 640, 480)
    part = Pipeline(sampler="sliding", region=region).detect(clip[20])
    assert np.array_equal(part.boxes, [person]) and part.windows < whole.windows / 20


@pytest.mark.parametrize("sampler", ["active", "mspw", "sliding"])
def test_threads_and_history_change_nothing(clip, sampler):
    used = Pipeline(sampler=sampler, threshold=0, threads=3)
    used.detect(clip[60][:300])
    fresh = Pipeline(sampler=sampler, threshold=0).detect(clip[20])
    assert np.array_equal(used.detect(clip[20]).trace.windows, fresh.trace.windows)
    assert same(used.detect(clip[20]), fresh)


@pytest.mark.parametrize(
    ("method", "answer", "cause"),
    [
        ("score", lambda self, windows: 1 / 0, "ZeroDivisionError"),
        ("score", lambda self, windows: np.full(len(windows), np.nan), "NaN"),
        ("score", lambda self, windows: np.zeros((len(windows), 2)), "shape"),
        ("score", lambda self, windows: None, "shape"),
        ("cost", lambda self, windows: np.zeros(len(windows)), "between"),
        ("prior", lambda self: [(0, 9999, 0)], "inside the window space"),
    ],
)
def test_a_faulty_plugin_is_named_and_the_next_frame_works(monkeypatch, method, answer, cause):
    pipeline = Pipeline(Spots(), track=True)
    with monkeypatch.context() as patch:
        patch.setattr(SpotFrame, method, answer)
        with pytest.raises(DetectorError, match=f"Spots.*{cause}"):
            pipeline.detect(scene(CENTRES))
    assert len(pipeline.detect(scene(CENTRES)).boxes) == len(CENTRES)


@pytest.mark.parametrize("seed", range(5))
def test_suppression_equals_the_plain_rule(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 300, (200, 2))
    boxes = np.hstack([corners, corners + random.uniform(5, 120, (200, 2))])
    areas, kept = (boxes[:, 2:] - boxes[:, :2]).prod(1), []
    for row, box in enumerate(boxes):
        sides = np.minimum(box[2:], boxes[kept, 2:]) - np.maximum(box[:2], boxes[kept, :2])
        if np.all(sides.clip(0).prod(1) <= 0.65 * np.minimum(areas[row], areas[kept])):
            kept.append(row)
    assert suppress(boxes, 0.65).tolist() == kept


def test_the_pipeline_needs_no_ros_and_no_hog_descriptor_and_changes_no_setting():
    program = """
import os, sys, cv2, numpy
sys.modules["rclpy"] = None
vars(cv2).pop("HOGDescriptor", None)
before = cv2.getNumThreads(), dict(os.environ)
from active_sampling_ros import Pipeline
assert Pipeline(threads=2).detect(numpy.zeros((200, 200), "uint8")).windows
assert before == (cv2.getNumThreads(), dict(os.environ))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_frames_own_boxes_are_checked(monkeypatch):
    monkeypatch.setattr(SpotFrame, "own_boxes", lambda *_: ([(0, 0, 9, 9)], [7.0], [0]))
    with pytest.raises(DetectorError, match=r"Spots.*from 0 to 1"):
        Pipeline(Spots()).detect(scene(CENTRES))

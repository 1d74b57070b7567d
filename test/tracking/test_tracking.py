"""Identities, through the whole pipeline."""

import cv2
import numpy as np
import pytest
from spots import SAMPLERS, Spots, centres_of, finds, scene

from active_sampling_ros import Pipeline
from active_sampling_ros.geometry.boxes import ious


def identity_at(found, centre, within=6):
    assert finds(found, centre, within)
    return found.ids[np.linalg.norm(centres_of(found) - centre, axis=1).argmin()]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_identities_last_through_motion_and_brief_misses(sampler):
    pipeline, identities = Pipeline(Spots(), sampler=sampler, budget=0.25, track=True), set()
    for step in range(20):
        walker, stander = (30 + 5 * step, 60), (200, 140)
        hidden = 10 <= step < 13
        found = pipeline.detect(scene([stander] if hidden else [walker, stander], seed=step))
        assert len(found.boxes) == 2 - hidden  # no coasting
        if not hidden:
            identities.add((identity_at(found, walker), identity_at(found, stander)))
    assert len(identities) == 1 and len(set(*identities)) == 2


@pytest.mark.parametrize(
    ("pause", "is_kept"), [(0.03, True), (1.5, True), (4, False), (1e9, False)]
)
def test_no_identity_outlives_a_long_pause(pause, is_kept):
    pipeline, image, start = Pipeline(Spots(), track=True), scene([(90, 60)]), 1.7e9
    for step in range(10):
        before = pipeline.detect(image, time=start + step / 10)
    after = pipeline.detect(image, time=start + 0.9 + pause)
    assert (identity_at(before, (90, 60)) == identity_at(after, (90, 60))) == is_kept


def hidden(image, box):
    left, top, right, bottom = (box + np.array([-12, -12, 12, 12])).clip(0).astype(int)
    return cv2.rectangle(image.copy(), (left, top), (right, bottom), (110, 110, 110), -1)


MISHAPS = {
    "hidden for a second": lambda image, box: [hidden(image, box)] * 30,
    "a black frame": lambda image, _: [image * 0],
    "a hand over the lens": lambda image, _: [image[::-1], image * 0, image * 0 + 255],
    "four times the exposure": lambda image, _: [cv2.convertScaleAbs(image, alpha=4)] * 3,
    "a quarter of the exposure": lambda image, _: [image // 4] * 3,
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_an_identity_lasts_through(clip, mishap):
    pipeline, image, clock = Pipeline(track=True), clip[20], iter(np.arange(99) / 30)
    for _ in range(8):
        before = pipeline.detect(image, time=next(clock))
    box, identity = before.boxes[0], before.ids[0]
    for spoilt in MISHAPS[mishap](image, box):
        found = pipeline.detect(spoilt, time=next(clock))
        assert set(found.ids[ious(box, found.boxes)[0] > 0.5]) <= {identity}
        assert "exposure" in mishap or identity not in found.ids
    after = [pipeline.detect(image, time=next(clock)) for _ in range(3)][-1]
    assert identity_at(after, centres_of(before)[0], within=12) == identity


def test_identities_last_through_a_sudden_turn(clip):
    pipeline, lefts = Pipeline(track=True), (0, 0, 0, 46, 92, 138, 92, 46, 46)
    person, identities = np.array([358, 142]), set()  # in the whole frame
    for left in lefts:
        found = pipeline.detect(clip[20][:, left : left + 500])
        identities.add(identity_at(found, person - (left, 0), within=15))
    assert len(identities) == 1


def test_people_are_kept_by_a_moving_camera_for_fewer_windows(clip):
    tracking, still = Pipeline(track=True, threshold=0.3), Pipeline(threshold=0.7)
    hits, windows = [], np.zeros(2)
    for step, image in enumerate(clip[10:40]):
        view = image[:, 4 * step : 4 * step + 512]
        found, reference = tracking.detect(view), still.detect(view)
        hits += [finds(found, centre, within=25) for centre in centres_of(reference)]
        windows += found.windows, reference.windows
        assert (np.diff(found.scores) <= 0).all() and len(set(found.ids)) == len(found.ids)
    assert len(hits) > 40 and np.mean(hits) >= 0.9
    assert windows[0] < 0.7 * windows[1]


def test_the_threshold_steers_nothing(clip):
    every, best = Pipeline(track=True, threshold=0), Pipeline(track=True, threshold=0.9)
    for image in clip[15:22]:
        many, few = every.detect(image), best.detect(image)
        assert np.array_equal(many.trace.windows, few.trace.windows)
        assert np.array_equal(many.ids[many.scores >= 0.9], few.ids)


@pytest.mark.parametrize("seed", range(8))
def test_a_newcomer_is_found_within_five_frames(seed):
    pipeline, known = Pipeline(Spots(), track=True), [(40, 40), (200, 150)]
    size = (640, 480)
    for _ in range(3 + seed):
        pipeline.detect(scene(known, size))
    newcomer = np.random.default_rng(seed).uniform((260, 20), (620, 460))
    assert any(finds(pipeline.detect(scene([*known, newcomer], size)), newcomer) for _ in range(5))


@pytest.mark.parametrize("event", ["reset", "cut", "size", "setting"])
def test_a_fresh_start_is_searched_as_a_still(clip, event):
    pipeline = Pipeline(track=True)
    for image in clip[18:20]:
        before = pipeline.detect(image)
    image = {"cut": clip[20][::-1], "size": clip[20][:400]}.get(event, clip[20])
    if event == "reset":
        pipeline.reset()
    if event == "setting":
        pipeline.update(max_height=400)
    found = pipeline.detect(image)
    still = Pipeline(max_height=pipeline.settings.max_height).detect(image)
    assert np.array_equal(found.trace.windows, still.trace.windows)
    if event == "setting":
        assert set(before.ids) <= set(found.ids)
    elif event != "reset":
        assert not set(before.ids) & set(found.ids)

import numpy as np
import pytest
from spots import SAMPLERS, Spots, centres_of, finds, scene

from active_sampling_ros import Pipeline


def identity_at(found, centre):
    assert finds(found, centre)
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


def test_people_are_kept_by_a_moving_camera_for_fewer_windows(clip):
    tracking, still = Pipeline(track=True, threshold=0.3), Pipeline(threshold=0.7)
    hits, windows = [], np.zeros(2)
    for step, image in enumerate(clip[10:40]):
        view = image[:, 4 * step : 4 * step + 512]
        found, reference = tracking.detect(view), still.detect(view)
        hits += [finds(found, centre, within=25) for centre in centres_of(reference)]
        windows += found.windows, reference.windows
    assert len(hits) > 40 and np.mean(hits) >= 0.9
    assert windows[0] < 0.7 * windows[1]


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
        pipeline.update(threshold=0.4)
    found = pipeline.detect(image)
    assert np.array_equal(found.trace.windows, Pipeline().detect(image).trace.windows)
    if event == "setting":
        assert set(before.ids) <= set(found.ids)
    elif event != "reset":
        assert not set(before.ids) & set(found.ids)


def test_a_flat_or_dark_video_is_no_cut():
    pipeline = Pipeline(track=True)
    frames = np.random.default_rng(0).integers(5, 8, (4, 480, 640), np.uint8)
    windows = [pipeline.detect(image).windows for image in frames]
    assert sum(windows[1:]) < 1.5 * windows[0]

from itertools import pairwise

import numpy as np
import pytest
from spots import SpotFrame, Spots, centres_of, finds, scene

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.samplers.active import ActiveSampler, Tuning, posterior


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def as_set(windows):
    return set(map(tuple, windows.tolist()))


def test_active_finds_what_the_full_scan_finds(clip):
    active, sliding = Pipeline(threshold=0.3), Pipeline(sampler="sliding", threshold=0.7)
    hits = [
        finds(found, centre, within=25)
        for image in clip[::5]
        for found in [active.detect(image)]
        for centre in centres_of(sliding.detect(image))
    ]
    assert len(hits) > 30 and np.mean(hits) >= 0.95


@pytest.mark.parametrize("budget", [0, 0.01, 0.3, 0.9, 1])
def test_active_scores_no_window_twice(clip, budget):
    pipeline = Pipeline(budget=budget, track=True)
    for image in clip[20:23]:
        found = pipeline.detect(image)
        assert len(as_set(found.trace.windows)) == found.windows


@pytest.mark.parametrize("sampler", ["active", "sliding"])
@pytest.mark.parametrize("detector", ["hog", Spots()], ids=["hog", "spots"])
@pytest.mark.parametrize("size", [(333, 250), (70, 400), (700, 130), (24, 16)])
def test_a_budget_of_one_is_the_full_scan(sampler, detector, size):
    trace = Pipeline(detector, sampler=sampler, budget=1).detect(scene([], size)).trace
    assert as_set(trace.windows) == as_set(trace.space.lattice())


def test_a_larger_budget_is_used(clip):
    used = [Pipeline(budget=budget).detect(clip[20]).windows for budget in (200, 800, 2000, 8000)]
    assert all(more > 1.8 * fewer for fewer, more in pairwise(used))


@pytest.mark.parametrize("sampler", ["active", "sliding"])
@pytest.mark.parametrize("budget", [300, 1000, 5000])
def test_a_small_budget_still_covers_the_frame(sampler, budget):
    found = Pipeline(sampler=sampler, budget=budget).detect(noise((480, 640)))
    space, windows = found.trace.space, found.trace.windows
    counts = np.histogram2d(*space.centres(windows).T, bins=3, range=[[0, 640], [0, 480]])[0]
    assert counts.min() > 0 and found.windows > budget / 4
    assert (
        np.diff(np.unique(np.r_[0, windows[:, 0], len(space.levels)])).max()
        <= len(space.levels) / 2
    )


def test_the_posterior_is_the_gaussian_processs():
    pattern, tau = ResponsePattern(-3, 0.5, (8, 6, 1), 0.1), 0.0
    space = WindowSpace(Spots.geometry, 100, 100)
    random = np.random.default_rng(0)
    scored = np.array([(0, 40 + x, 40 + y) for x in (-6, 0, 6) for y in (-6, 3, 6)], np.int32)
    responses = random.uniform(-2, 0.2, len(scored))
    asked = np.array([(0, 41, 40)], np.int32)

    def covariance(first, second):
        return pattern.fade(*(first[:, None] - second)[:, :, [1, 2, 0]].transpose(2, 0, 1))

    inverse = np.linalg.inv(covariance(scored, scored) + pattern.roughness * np.eye(len(scored)))
    rises, near = (responses + 3) / 0.5, covariance(asked, scored)[0]
    spread = (Tuning.prior_strength + rises @ inverse @ rises) / (
        Tuning.prior_strength + len(scored)
    )
    deviation = np.sqrt(spread * (1 - near @ inverse @ near))
    z_score = (near @ inverse @ rises - (tau + 3) / 0.5 - Tuning.goal) / deviation
    expected = 1 / (1 + np.exp(-Tuning.steepness * z_score))
    actual = posterior.peak_probability(space, pattern, tau, scored, responses, asked)
    assert actual[0] == pytest.approx(expected, rel=1e-3)


def test_a_good_response_draws_the_posterior_and_a_poor_one_repels_it():
    space = WindowSpace(Spots.geometry, 200, 100)
    scored, asked = [(0, 30, 30), (0, 90, 30)], [(0, 33, 30), (0, 150, 30), (0, 93, 30)]
    good, untouched, poor = posterior.peak_probability(
        space, Spots.pattern, 0, scored, [-0.3, -3], asked
    )
    assert good > untouched > poor


def test_active_prefers_cheap_windows(monkeypatch):
    def followed_on(dear_side):
        monkeypatch.setattr(SpotFrame, "cost", lambda _, w: np.where(dear_side(w[:, 1]), 1e4, 1))
        windows = Pipeline(Spots()).detect(scene([(120, 90)])).trace.windows
        return np.sum(np.abs(windows[:, 1:] - (110, 80)).max(axis=1) < 15)

    assert followed_on(lambda x: x > 60) < followed_on(lambda x: x < 60)


def test_a_prior_replaces_the_lattice(monkeypatch):
    monkeypatch.setattr(SpotFrame, "prior", lambda self: np.array([(0, 105, 75)]))
    found = Pipeline(Spots()).detect(scene([(120, 90)]))
    assert finds(found, (120, 90), within=3) and found.windows < 60


def test_an_experiment_can_vary_the_constants(clip):
    def windows(**constants):
        pipeline = Pipeline("hog")
        pipeline.sampler = ActiveSampler(Tuning(**constants))
        return pipeline.detect(clip[20]).trace.windows

    assert len(windows(acquisition_threshold=0.3)) < len(windows())
    assert not np.array_equal(windows(evidence=4, level_steps=2), windows())
    with pytest.raises(InputError, match="evidence"):
        Tuning(evidence=17)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: {"budget": 2400 + 40 * (frame % 5)},
        lambda frame: {"threshold": frame / 100},
        lambda frame: {"deadline_ms": 600_000 + frame},
    ],
    ids=["budget", "threshold", "deadline"],
)
def test_a_setting_that_changes_on_every_frame_keeps_the_search_state(change):
    pipeline, image = Pipeline("hog", track=True), noise((480, 640))
    still, scored, counts = pipeline.detect(image), set(), []
    for frame in range(30):
        pipeline.update(**change(frame))
        found = pipeline.detect(image)
        counts.append(found.windows)
        scored |= as_set(found.trace.windows)
    assert np.mean(counts) < 0.5 * still.windows
    assert len(scored) > 2.5 * still.windows  # it goes on to new windows, and never starts again

"""The deadline's pacing, on a clock that only the detector moves."""

from dataclasses import replace

import numpy as np
import pytest
from spots import SAMPLERS, SpotFrame, Spots, finds, scene

from active_sampling_ros import Pipeline
from active_sampling_ros.runtime import deadline


@pytest.fixture
def clock(monkeypatch):
    clock = {"now": 0.0, "each": 0.002}
    score = SpotFrame.score

    def slow_score(frame, windows):
        clock["now"] += clock["each"] * len(windows)
        return score(frame, windows)

    monkeypatch.setattr(SpotFrame, "score", slow_score)
    monkeypatch.setattr(deadline, "perf_counter", lambda: clock["now"])
    return clock


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("milliseconds", [5, 21, 200])
def test_a_slow_plugin_is_on_time_and_uses_its_time(clock, sampler, milliseconds):
    pipeline = Pipeline(Spots(), sampler=sampler, deadline_ms=milliseconds, budget=0.5, track=True)
    for _ in range(3):
        began = clock["now"]
        found = pipeline.detect(scene([(100, 100)]))
        assert found.cut_short
        assert milliseconds - 2.01 <= 1000 * (clock["now"] - began) <= milliseconds + 1e-6


def test_time_is_kept_for_correcting_boxes_from_the_first_frame(clock, monkeypatch):
    def correct(*_):
        clock["now"] += 0.02

    monkeypatch.setattr(SpotFrame, "own_boxes", correct)
    monkeypatch.setattr(Spots, "regresses_boxes", True)
    pipeline, took = Pipeline(Spots(), sampler="sliding", deadline_ms=100), []
    for _ in range(3):
        began = clock["now"]
        pipeline.detect(scene([]))
        took.append(clock["now"] - began)
    assert max(took) < 0.1001 and took[-1] > 0.097


def test_even_an_impossible_deadline_scores_a_window(clock):
    assert Pipeline(Spots(), deadline_ms=0.01).detect(scene([])).windows == 1


@pytest.mark.parametrize("sampler", ["active", "mspw", "sliding"])
def test_a_generous_deadline_changes_nothing(clip, sampler):
    timed = Pipeline(sampler=sampler, deadline_ms=600_000).detect(clip[20])
    assert not timed.cut_short
    assert np.array_equal(
        timed.trace.windows, Pipeline(sampler=sampler).detect(clip[20]).trace.windows
    )


def test_a_tight_deadline_favours_large_objects_and_reaches_every_size(clock):
    detector = Spots()
    detector.geometry = replace(detector.geometry, scale_step=1.5, max_scale=4.0)
    pipeline, image = Pipeline(detector, deadline_ms=40, budget=0.2, track=True), scene([])
    traces = [pipeline.detect(image).trace for _ in range(150)]
    levels = traces[0].space.levels
    scored = np.bincount(np.concatenate([trace.windows[:, 0] for trace in traces]))
    density = scored / (levels["columns"] * levels["rows"])
    assert density.all() and density[-2:].mean() > 2 * density[:2].mean()


def test_a_tight_deadline_covers_a_video_in_turn(clock):
    """Known objects could take all the time, and must not."""
    centres = [(x, y) for x in (30, 120, 210) for y in (30, 150)]
    pipeline, image = Pipeline(Spots(), deadline_ms=40, track=True), scene(centres)
    results = [pipeline.detect(image) for _ in range(120)]
    assert all(any(finds(found, centre) for found in results) for centre in centres)
    assert np.mean([len(found.boxes) for found in results[-20:]]) > 4

"""Multi-stage particle windows: its promises, and that it finds what the full scan finds."""

import tracemalloc

import numpy as np
import pytest

from active_sampling_ros import Pipeline
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.geometry.windows import Geometry, WindowSpace
from active_sampling_ros.samplers.base import Search
from active_sampling_ros.samplers.mspw import MspwSampler


def search(space, budget, respond, *, tau=0.0, seed=0, prefix=None, sampler=None):
    sampler = sampler or MspwSampler()
    sampler.start(Search(space, budget, tau, None, None, None, None, seed))
    scored = []
    while len(windows := sampler.propose(10**9)[:prefix]):
        sampler.observe(windows, respond(windows).astype(np.float32))
        scored.append(windows)
    return np.concatenate(scored)


def hill(space, centre, unit=1.0):
    def respond(windows):
        squares = np.square(space.centres(windows) - centre).sum(1)
        return unit * (4 / (1 + squares / 36) - 3)

    return respond


def one_level(width=400, height=300):
    return WindowSpace(Geometry((30, 30), (0, 0, 30, 30), stride=3, max_scale=1.0), width, height)


@pytest.mark.parametrize("case", range(60))
def test_windows_are_distinct_inside_the_space_and_within_the_budget(case):
    random = np.random.default_rng(case)
    window = tuple(random.integers(2, 24, 2).tolist())
    stride, step = int(random.integers(1, 9)), random.uniform(1.03, 2)
    geometry = Geometry(window, (0, 0, *window), stride, step, border=int(random.integers(3)))
    space = WindowSpace(geometry, *(random.integers(0, [60, 60]) + window).tolist())
    unit = random.choice([0, 1, 1e29])
    for budget in {min(count, space.size) for count in (1, 2, 3, 50, 10**9)}:
        windows = search(space, budget, lambda w: unit * random.uniform(-1, 1, len(w)), seed=case)
        assert 1 <= len(np.unique(windows, axis=0)) == len(windows) <= budget
        assert space.holds(windows)


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_it_always_matches_the_lattice_and_mostly_beats_it_in_any_unit(unit):
    space, centre = one_level(), (205, 124)
    nearest = np.linalg.norm(space.centres(space.lattice()) - centre, axis=1).min()
    misses = []
    for seed in range(20):
        windows = search(space, space.size // 7, hill(space, centre, unit), seed=seed)
        misses.append(np.linalg.norm(space.centres(windows) - centre, axis=1).min())
    assert max(misses) <= nearest
    assert np.median(misses) < nearest


def test_only_the_seed_decides_and_not_what_came_before_or_how_proposals_are_cut():
    space, used = one_level(), MspwSampler()
    respond = hill(space, (100, 100))
    expected = search(space, 500, respond, seed=5)
    assert search(space, 500, respond, seed=6, sampler=used).tolist() != expected.tolist()
    assert search(space, 500, respond, seed=5, sampler=used, prefix=7).tolist() == expected.tolist()


def test_memory_follows_the_budget_and_not_the_frame():
    small, vast = one_level(), one_level(8000, 8000)
    search(small, 100, hill(small, (100, 100)))
    tracemalloc.start()
    search(vast, 100, hill(vast, (100, 100)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


def test_it_finds_the_people_of_the_full_scan_with_a_seventh_of_its_windows():
    full, sampled = Pipeline(sampler="sliding"), Pipeline(sampler="mspw")
    distances = []
    for image in read_clip()[::10]:
        people, found = full.detect(image), sampled.detect(image)
        assert found.windows <= people.windows / 7
        distances += [abs(found.boxes - box).max(1).min(initial=999) for box in people.boxes]
    assert len(distances) >= 16
    assert np.mean(np.array(distances) < 20) >= 0.85

"""The `paper` sampler against a plain reading of Algorithm 1."""

import numpy as np
import pytest

from active_sampling_ros import InputError
from active_sampling_ros.geometry.windows import Geometry, WindowSpace
from active_sampling_ros.samplers import paper
from active_sampling_ros.samplers.base import Search

GEOMETRY = Geometry((8, 8), (0, 0, 8, 8), stride=1, scale_step=1.15, border=1)


def started(space, seed=0):
    sampler = paper.PaperSampler()
    sampler.start(Search(space, space.size, 0.0, None, None, None, None, seed))
    return sampler


def candidates(space):
    """Rows of level, image x and image y, and the window that each rounds to."""
    points, windows = [], []
    for number, level in enumerate(space.levels):
        scale = np.array([level["x_scale"], level["y_scale"]])
        low = np.array([level["left"], level["top"]])
        high = low + np.array([level["columns"], level["rows"]]) - 1
        first, last = (np.rint((end + 4) * scale).astype(int) for end in (low, high))
        for y in range(first[1], last[1] + 1):
            for x in range(first[0], last[0] + 1):
                points.append((number, x, y))
                windows.append((number, *np.rint((x, y) / scale - 4).clip(low, high)))
    return np.array(points), np.array(windows, int)


def last_point(sampler):
    level, column, row = sampler._candidate
    return (level, *(sampler._state[0][level]["origin"] + (column, row)))


def test_draws_follow_the_posterior_of_equation_3():
    space = WindowSpace(GEOMETRY, 41, 30)
    sampler, (points, windows) = started(space), candidates(space)
    energies = np.zeros((2, len(points)))
    for response in np.random.default_rng(0).integers(-20, 40, 14) / 20:
        window = sampler.propose(1)
        level, x, y = (points - last_point(sampler)).T
        inside = (abs(x) <= 10) & (abs(y) <= 15) & (abs(level) <= 2)
        first = 1.2 * np.exp(-(x**2 / 10 + y**2 / 20 + level**2 / 5))
        second = 2.2 * np.exp(-(x**2 / 25 + y**2 / 35 + level**2 / 5))
        energies += inside * (response - np.array([first, second])) ** 2
        energies[:, (windows == window).all(1)] = np.inf
        sampler.observe(window, np.float32([response]))
    chances = np.exp(-energies.min(0))
    chances /= chances.sum()

    numbers = {tuple(point): number for number, point in enumerate(points)}
    draws, counts = 20_000, np.zeros(len(points))
    for _ in range(draws):
        window = sampler.propose(1)
        number = numbers[last_point(sampler)]
        assert (window == windows[number]).all()
        counts[number] += 1
    assert not counts[chances == 0].any()
    assert chances.max() > 5 * np.median(chances), "a flat posterior would prove nothing"
    for group in np.array_split(np.argsort(chances), 12):
        expected = draws * chances[group].sum()
        assert counts[group].sum() == pytest.approx(expected, abs=4 * expected**0.5 + expected / 20)


@pytest.mark.parametrize("responses", [(-3.4,), (0.0,), (-1e29, 1e29)])
def test_it_scores_every_window_once_and_stops_however_high_the_energy(responses):
    space = WindowSpace(GEOMETRY, 24, 19)
    sampler, seen = started(space), []
    while len(window := sampler.propose(1)):
        sampler.observe(window, np.float32([responses[len(seen) % len(responses)]]))
        seen.append(tuple(window[0]))
        assert len(seen) <= space.size
    assert sorted(seen) == sorted(map(tuple, space.lattice()))


def test_the_seed_alone_decides_the_draws():
    def run(seed):
        sampler, seen = started(WindowSpace(GEOMETRY, 60, 50), seed), []
        for _ in range(30):
            seen.append(sampler.propose(1))
            sampler.observe(seen[-1], np.float32([-1]))
        return np.concatenate(seen).tolist()

    assert run(1) != run(2**32 - 1)
    assert run(1) == run(1)


def test_a_frame_past_the_limit_is_refused_by_name():
    space = WindowSpace(Geometry((64, 128), (0, 0, 64, 128), scale_step=1.05), 3840, 2160)
    with pytest.raises(InputError, match=r"3840x2160.*min_height"):
        started(space)

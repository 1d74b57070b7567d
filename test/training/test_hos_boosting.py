"""The learner's guarantees: the loss never rises, and θ, α and s minimise the bound."""

from itertools import product
from random import Random

import cv2
import numpy as np
import pytest

from active_sampling_ros.detectors.hos.features import FeatureTable
from active_sampling_ros.detectors.hos.hypotheses import KERNELS, MAX_STEP, Rings
from active_sampling_ros.detectors.hos.objectness import margin, respond
from active_sampling_ros.detectors.hos.planes import WIDE
from active_sampling_ros.detectors.hos.predictions import NO_PEAK, corners_in
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.hos import bound
from active_sampling_ros.training.hos.atlas import Locations, atlas, gathered
from active_sampling_ros.training.hos.boosting import Booster, Recipe
from active_sampling_ros.training.hos.grammar import GRAMMARS, HaarGrammar, RichGrammar
from active_sampling_ros.training.hos.mining import Examples, resampled

RADIUS = 3.0
STEPS = np.linspace(0, MAX_STEP, 1001)


def background_loss(master, loss):
    return np.exp(master) if loss == "smooth" else np.maximum(np.exp(master) - 1, 0)


def brute_force(confidences, masters, b, heights, loss, theta):
    """The bound at every α with s = 0, and at every s with α = 0."""
    by_alpha = by_shift = 0.0
    losses = (lambda h: np.exp(-h), lambda h: b * background_loss(h, loss))
    for reached, master, ell in zip(confidences, masters, losses, strict=True):
        f = ((reached >= theta) * heights[:, None]).max(0)
        by_alpha += ((1 - f) * ell(master) + f * ell(master + STEPS[:, None])).sum(1)
        by_shift += ell(master - STEPS[:, None] * (f == 0)).sum(1)
    return by_alpha - by_alpha[0], by_shift - by_shift[0]


@pytest.mark.parametrize(("loss", "kernel", "seed"), list(product(bound.LOSSES, KERNELS, range(5))))
def test_theta_alpha_and_shift_agree_with_brute_force(loss, kernel, seed):
    random, heights, b = np.random.default_rng(seed), Rings.of(kernel, 2.2).heights, 0.15
    confidences, masters = [], []
    for count, mean, density in ((12, 1.0, 0.9), (90, 0.0, 0.5)):
        values = random.normal(mean, 1, (len(heights), count))
        present = random.random(values.shape) < density / len(heights) ** 0.5
        confidences.append(np.where(present, values, NO_PEAK).astype(np.float32))
        masters.append(random.normal(0, 0.8, count).astype(np.float32))
    weights = (
        bound.Weights.of_objects(masters[0], np.ones(12, np.float32)),
        bound.Weights.of_background(masters[1], np.full(90, b, np.float32), loss),
    )

    sides = [(each[None], weight) for each, weight in zip(confidences, weights, strict=True)]
    (theta,), (change,) = bound.best_thetas(*sides, heights, 256, Workers())
    hits = [bound.objectness(each, heights, theta) for each in confidences]
    alpha, shift = bound.best_steps(*zip(hits, weights, strict=True), loss)

    every_theta = np.unique(np.hstack(confidences))[1:]
    curves = [brute_force(confidences, masters, b, heights, loss, each) for each in every_theta]
    least = min(by_alpha.min() + by_shift.min() for by_alpha, by_shift in curves)
    by_alpha, by_shift = brute_force(confidences, masters, b, heights, loss, theta)
    assert least < -0.05
    assert by_alpha.min() + by_shift.min() == pytest.approx(least, abs=0.005)
    assert change == pytest.approx(least, abs=0.02)
    assert alpha == pytest.approx(STEPS[by_alpha.argmin()], abs=0.003)
    assert shift == pytest.approx(STEPS[by_shift.argmin()], abs=0.003)


def faint_spots(border, filters):
    """The locations of 48 spots, and all 800 of two tiles without one."""
    random = np.random.default_rng(0)

    def locations(count, core, spot):
        tiles = random.normal(100, 25, (count, *(core + 2 * border,) * 2))
        tiles = [cv2.circle(tile, (border, border), 2, 100 + spot, -1) for tile in tiles]
        planes, corners, _ = atlas([x.clip(0, 255).astype(np.uint8) for x in tiles], filters, True)
        inside = np.argwhere(np.ones((core, core)))[:, ::-1] + border
        return Locations(planes, (corners[:, None] + inside).reshape(-1, 2))

    return locations(48, 1, 20), locations(2, 20, 0)


def examples_of(locations):
    count = len(locations.places)
    return Examples(locations, np.zeros(count, np.float32), np.full(count, 1 / count, np.float32))


@pytest.mark.parametrize(
    ("loss", "kernel", "grammar"), list(product(bound.LOSSES, KERNELS, GRAMMARS))
)
def test_the_loss_never_rises_and_is_the_models_own(loss, kernel, grammar):
    border = margin(Rings.of(kernel, RADIUS))
    drawn = RichGrammar(Random(0), True, False) if grammar == "rich" else HaarGrammar(Random(0))
    booster = Booster(drawn, Recipe(loss, kernel, RADIUS, 3), np.random.default_rng(0), Workers())
    filters = booster.next_filters()
    booster.learn_from(filters, *map(examples_of, faint_spots(border, filters)))
    losses = [booster.loss]
    for _ in range(15):
        booster.boost()
        losses.append(booster.loss)
    assert np.diff(losses).max() <= 1e-7
    assert losses[-1] < 0.8 * losses[0]

    table, (objects, scenes) = booster.master.table(), faint_spots(border, booster.master.filters)
    on_objects, elsewhere = objects.master(table), scenes.master(table)
    expected = np.exp(-on_objects).mean() + background_loss(elsewhere, loss).mean()
    assert losses[-1] == pytest.approx(expected, rel=1e-4)

    responses, (x, y) = np.zeros(scenes.planes.shape[1:], np.float32), scenes.places[0]
    corners = corners_in(scenes.planes, table.features, 1)
    respond(scenes.planes, table, corners, np.int32([[x, y, 20, 20]]), responses, 0, 1)
    smoothed = cv2.blur(elsewhere[:400].reshape(20, 20), (3, 3))[2:-2, 2:-2]
    assert responses[y + 2 : y + 18, x + 2 : x + 18] == pytest.approx(smoothed, abs=1e-4)


@pytest.mark.parametrize("step", [1, WIDE])
@pytest.mark.parametrize("radius", [1.0, 3.0, 6.0])
def test_a_copy_has_the_confidences_of_its_locations(step, radius):
    rings, grammar = Rings.of("quadratic", radius), RichGrammar(Random(0), True, False)
    _, scenes = faint_spots(margin(rings) + 2, [grammar.filter()])
    table = FeatureTable.of([grammar.feature([0]) for _ in range(30)])
    chosen = np.random.default_rng(0).integers(0, 800, 48)
    copy = gathered([scenes.take(chosen[:20]), scenes.take(chosen[20:])], rings, step)
    assert np.array_equal(
        copy.confidences(table, rings, Workers(2)),
        scenes.take(chosen).confidences(table, rings, Workers()),
    )


def test_resampling_keeps_the_heaviest_and_stands_in_for_all():
    random = np.random.default_rng(0)
    masses = np.exp(random.normal(0, 3, 500)).astype(np.float32)
    stood_for = np.zeros(500)
    for _ in range(400):
        chosen, factors = resampled(masses, 50, random)
        assert len(chosen) == 50 and masses.argmax() in chosen
        assert masses[chosen] @ factors == pytest.approx(masses.sum(), rel=1e-4)
        stood_for[chosen] += factors / 400
    assert stood_for[masses > np.median(masses)].mean() == pytest.approx(1, abs=0.05)
    assert resampled(masses[:9], 50, random)[1].tolist() == [1] * 9

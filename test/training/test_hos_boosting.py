"""The learner's guarantees: the loss never rises, and θ, α and s minimise the bound."""

from itertools import product
from random import Random

import cv2
import numpy as np
import pytest

from active_sampling_ros.detectors.hos.features import FeatureTable
from active_sampling_ros.detectors.hos.hypotheses import KERNELS, MAX_STEP, Rings
from active_sampling_ros.detectors.hos.objectness import NO_PEAK, margin, respond
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.hos import bound
from active_sampling_ros.training.hos.atlas import Atlas
from active_sampling_ros.training.hos.boosting import SLOTS, Booster, Recipe
from active_sampling_ros.training.hos.grammar import GRAMMARS, HaarGrammar, RichGrammar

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


def atlases_of_faint_spots(border):
    random = np.random.default_rng(0)

    def tile(core, spot):
        pixels = random.normal(100, 25, (core + 2 * border,) * 2)
        cv2.circle(pixels, (border, border), 2, 100 + spot, -1)
        return cv2.cvtColor(pixels.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)

    objects, scenes = [tile(1, 20) for _ in range(48)], [tile(20, 0) for _ in range(2)]
    return Atlas(objects, border, SLOTS), Atlas(scenes, border, SLOTS)


def master_at(master, atlas):
    """The master hypothesis at an atlas's locations, worked out afresh from the model."""
    table = master.table()
    for slot, node in enumerate(master.filters):
        atlas.fill(slot, node)
    confidences = atlas.locations.confidences(table.features, table.rings, Workers())
    total = 0.0
    for reached, (_, theta, alpha, shift) in zip(confidences, master.hypotheses, strict=True):
        f = ((reached >= theta) * table.rings.heights[:, None]).max(0)
        total += np.where(f > 0, alpha * f, -shift)
    return total


@pytest.mark.parametrize(
    ("loss", "kernel", "grammar"), list(product(bound.LOSSES, KERNELS, GRAMMARS))
)
def test_the_loss_never_rises_and_is_the_models_own(loss, kernel, grammar):
    objects, scenes = atlases_of_faint_spots(margin(Rings.of(kernel, RADIUS)))
    drawn = RichGrammar(Random(0), False, False) if grammar == "rich" else HaarGrammar(Random(0))
    recipe, random = Recipe(loss, kernel, RADIUS, 3), np.random.default_rng(0)
    booster = Booster(objects, scenes, np.ones(800, bool), drawn, recipe, random, Workers())
    losses = [booster.loss]
    for _ in range(15):
        booster.boost()
        losses.append(booster.loss)
    assert np.diff(losses).max() <= 1e-7
    assert losses[-1] < 0.8 * losses[0]

    on_objects, elsewhere = (master_at(booster.master, atlas) for atlas in (objects, scenes))
    expected = np.exp(-on_objects).mean() + background_loss(elsewhere, loss).mean()
    assert losses[-1] == pytest.approx(expected, rel=1e-4)

    planes, ((x, y), _), side, _ = scenes.locations
    responses, patch = np.zeros(planes.shape[1:], np.float32), np.int32([[x, y, side, side]])
    respond(planes, booster.master.table(), patch, responses, 0, 1)
    smoothed = cv2.blur(elsewhere[:400].reshape(20, 20), (3, 3))[2:-2, 2:-2]
    assert responses[y + 2 : y + 18, x + 2 : x + 18] == pytest.approx(smoothed, abs=1e-4)


def test_a_sample_has_the_confidences_of_its_locations():
    rings, grammar = Rings.of("quadratic", RADIUS), RichGrammar(Random(0), True, False)
    _, scenes = atlases_of_faint_spots(margin(rings))
    scenes.fill(0, grammar.filter())
    table = FeatureTable.of([grammar.feature([0]) for _ in range(30)])
    chosen = np.random.default_rng(0).integers(0, 800, 48)
    sampled = scenes.locations.sample(chosen, rings, Workers(2)).confidences(
        table, rings, Workers(2)
    )
    assert np.array_equal(
        sampled, scenes.locations.confidences(table, rings, Workers())[..., chosen]
    )

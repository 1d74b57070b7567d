"""The shipped model of `hos`, and the one of the first release, on drawn frames."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.hos import HosDetector
from active_sampling_ros.detectors.hos.scale import MOST_DOUBT, objects_at_one_scale
from active_sampling_ros.geometry.windows import Trace, WindowSpace

RELEASED = Path(__file__).with_name("released") / "hos_cars.npz"
PLACES = np.array([(70, 60), (200, 80), (320, 70), (110, 210), (290, 220)])


def drawn_cars(places, length=35, paints=(60, 60)):
    """Cars with windscreens and shadows, on asphalt."""
    road = np.random.default_rng(0).normal(135, 3, (300, 400, 1)).repeat(3, 2).astype(np.uint8)
    for number, (x, y) in enumerate(places):
        degrees, paint = 50 * number, paints[number % 2]
        along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        parts = [
            (0, 1.06, 0.5, 70),
            (0, 1, 0.42, paint),
            (0.2, 0.14, 0.36, 35),
            (-0.3, 0.1, 0.34, 35),
        ]
        for forward, long, wide, shade in parts:
            centre = tuple(np.array([x, y]) + along * forward * length)
            corners = cv2.boxPoints((centre, (long * length, wide * length), degrees))
            cv2.fillConvexPoly(road, corners.round().astype(np.int32), (shade,) * 3)
    return cv2.GaussianBlur(road, (5, 5), 1.0)


@pytest.mark.parametrize(
    ("length", "settings"),
    [
        (35, {"sampler": "active"}),
        (35, {"sampler": "sliding"}),
        (35, {"sampler": "mspw"}),
        (35, {"sampler": "paper"}),
        (24, {}),
        (48, {}),
        (70, {"min_height": 50, "max_height": 100}),
    ],
)
def test_the_shipped_model_finds_drawn_cars(length, settings):
    found = Pipeline("hos", threshold=0, **settings).detect(drawn_cars(PLACES, length))
    centres = (found.boxes[:5, :2] + found.boxes[:5, 2:]) / 2
    assert found.labels[0] == "car"
    assert np.linalg.norm(centres - PLACES[:, None], axis=-1).min(1).max() < 0.4 * length


def test_an_object_below_the_screens_threshold_is_still_found():
    model, image = HosDetector().model, drawn_cars(PLACES)
    strict = replace(model, details=model.details | {"screen_threshold": 1e6})
    usual, found = (
        Pipeline(HosDetector(each), threshold=0.1).detect(image) for each in (model, strict)
    )
    assert len(found.boxes) == len(usual.boxes) > 0


@pytest.mark.parametrize("square", [0, 5, 12, 20, 33])
def test_noise_and_checkerboards_hold_no_cars_and_take_few_windows(square):
    rows, columns = np.ogrid[:360, :480]
    image = np.random.default_rng(0).integers(0, 256, (360, 480, 3), np.uint8)
    if square:
        image = 255 * np.uint8((rows // square + columns // square) % 2)
    found = Pipeline("hos").detect(image)
    assert not len(found.boxes)
    assert found.windows < 0.005 * found.trace.space.size


def test_a_peak_on_a_level_of_its_own_loses_some_trust():
    detector = HosDetector()
    space = WindowSpace(detector.geometry, 900, 300)
    windows = np.array([(1, 30 * number, 20) for number in range(10)] + [(0, 50, 150)], np.int32)
    slope, midpoint = detector.calibration.slope, detector.calibration.midpoint
    trace = Trace(space, windows, np.full(11, midpoint + 5 / slope, np.float32))
    scores = objects_at_one_scale(detector, trace, 2).scores
    assert np.log(scores / (1 - scores)) == pytest.approx([5] * 10 + [5 - MOST_DOUBT], abs=1e-3)


def test_the_first_releases_model_finds_what_it_found_then():
    pipeline = Pipeline(model=RELEASED, sampler="sliding", threshold=0.1)
    found = pipeline.detect(drawn_cars(PLACES, paints=(235, 60)))
    corners = [[48.7, 42.0], [305.1, 47.1], [277.8, 204.9], [84.6, 198.0], [183.8, 64.3]]
    assert found.boxes[:, :2] == pytest.approx(np.array(corners), abs=0.1)
    assert found.scores == pytest.approx([0.934, 0.874, 0.695, 0.388, 0.202], abs=0.01)

"""Fitting recovers a pattern and a calibration that are known."""

import numpy as np
import pytest

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.detectors import Calibration, Detector, Frame, Geometry, ResponsePattern
from active_sampling_ros.detectors.fitting import fit_calibration, fit_pattern

TRUTH = ResponsePattern(background=40.0, deviation=0.5, widths=(3.0, 5.0, 1.5), roughness=0.2)


class Hill(Detector, Frame):
    """One peak in each image that is not black, shaped exactly by TRUTH."""

    tau = 70.0

    def __init__(self, max_scale=None):
        self.geometry = Geometry((24, 24), (0, 0, 24, 24), stride=2, max_scale=max_scale)
        self.scored = 0

    def open(self, image, space, workers):
        self.space, self.height = space, 60.0 * image.any()
        self.peak = space.nearest([(100, 80, 135, 115)])
        return self

    def score(self, windows):
        self.scored += len(windows)
        scale = self.space.levels["x_scale"][self.peak[0, 0]]
        x, y = (self.space.centres(windows) - self.space.centres(self.peak)).T / scale
        share = TRUTH.fade(x, y, windows[:, 0] - self.peak[0, 0])
        share[(windows == self.peak).all(1)] = 1
        return TRUTH.background + self.height * share


def images(count, value=1, size=(240, 320)):
    return (np.full(size, value, np.uint8) for _ in range(count))


@pytest.mark.parametrize("max_scale", [None, 1.0])
def test_the_pattern_is_recovered(max_scale):
    detector = Hill(max_scale)
    pattern = fit_pattern(detector, images(2), survey=1000)
    assert pattern.background == pytest.approx(TRUTH.background, abs=0.5)
    assert pattern.widths[:2] == pytest.approx(TRUTH.widths[:2], rel=0.1)
    assert pattern.roughness == pytest.approx(TRUTH.roughness, abs=0.05)
    level_width = ResponsePattern.usual_widths(detector.geometry)[2] if max_scale else 1.5
    assert pattern.widths[2] == pytest.approx(level_width, rel=0.1)


def test_the_work_is_bounded_whatever_the_images():
    detector = Hill()
    fit_pattern(detector, images(10**9, size=(1500, 2000)), most_images=2, survey=500)
    assert detector.scored <= 2 * 3500


@pytest.mark.parametrize("given", [images(0), images(2, value=0), images(2, size=(5, 5))])
def test_images_without_a_peak_are_refused(given):
    with pytest.raises(InputError, match="no response rose above tau"):
        fit_pattern(Hill(), given, survey=100)


def test_the_shipped_pattern_describes_other_people_too():
    detector = Pipeline(sampler="sliding").detector
    pattern = fit_pattern(detector, read_clip()[::20])
    assert pattern.widths == pytest.approx(detector.pattern.widths, rel=0.45)
    assert pattern.background == pytest.approx(detector.pattern.background, abs=0.7)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
def test_the_calibration_is_recovered_in_any_unit(unit):
    random = np.random.default_rng(0)
    responses = random.normal(size=4000)
    fitted = fit_calibration(responses * unit, random.random(4000) < Calibration(3, 0.6)(responses))
    assert fitted.slope * unit == pytest.approx(3, rel=0.1)
    assert fitted.midpoint / unit == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(
    "responses, truths",
    [
        ([1], [1]),
        ([1], [0]),
        ([1, 2], [0, 1]),
        ([3, 3, 3], [1, 1, 1]),
        ([1, 2, 3], [1, 1, 1]),
        ([1, 2, 3], [0, 0, 0]),
        (range(100), [0] * 80 + [1] * 20),
    ],
)
def test_tiny_and_separable_samples_fall_on_their_own_side(responses, truths):
    scores = fit_calibration(responses, truths)(responses)
    assert (scores > 0.5).tolist() == [bool(truth) for truth in truths]


def test_scores_rise_even_where_the_sample_says_otherwise():
    assert np.diff(fit_calibration([1, 2, 3, 4], [1, 1, 0, 0])([1, 4])) > 0


@pytest.mark.parametrize(
    "responses, truths", [([], []), ([1, 2], [1]), ([np.nan], [1]), ([1], [-1])]
)
def test_a_bad_sample_is_refused(responses, truths):
    with pytest.raises(InputError):
        fit_calibration(responses, truths)

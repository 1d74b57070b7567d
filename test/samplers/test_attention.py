"""The priors of `active`: they save windows, and starve nothing."""

import cv2
import numba
import numpy as np
import pytest
from spots import Spots, finds, scene

from active_sampling_ros import Pipeline
from active_sampling_ros.geometry.camera import Lens, Mount
from active_sampling_ros.geometry.maps import mean_under, sums_of
from active_sampling_ros.samplers.active import Tuning
from active_sampling_ros.samplers.active.ground import Ground, deviations_from

_mean_under = numba.njit(lambda sums, box: mean_under(sums, box))
_deviations = numba.njit(lambda line, y, height: deviations_from(line, y, height) ** 0.5)


def test_the_mean_under_a_box_is_that_of_the_cells_that_it_touches():
    random = np.random.default_rng(0)
    cells = random.random((12, 20)) < 0.4
    for _ in range(50):
        (left, right), (top, bottom) = np.sort(random.uniform(-0.2, 1.2, (2, 2)))
        x, y = np.clip([left * 20, right * 20], 0, 19), np.clip([top * 12, bottom * 12], 0, 11)
        touched = cells[int(y[0]) : int(y[1]) + 1, int(x[0]) : int(x[1]) + 1]
        assert _mean_under(sums_of(cells), (left, top, right, bottom)) == pytest.approx(
            touched.mean()
        )


@pytest.mark.parametrize("detector", ["channels", "hog"])
@pytest.mark.parametrize("exposure", [1, 0.2])
def test_blank_parts_cost_few_windows_and_hide_nobody(clip, detector, exposure):
    frame = (clip[20] * exposure).astype(np.uint8)
    walled = cv2.copyMakeBorder(frame, 0, 480, 0, 640, cv2.BORDER_CONSTANT, value=(90, 90, 90))
    pipeline = Pipeline(detector)
    found = pipeline.detect(walled)
    pipeline.detector.needs_texture = False
    plain = pipeline.detect(walled)
    assert found.windows < 0.35 * plain.windows and len(found.boxes) == len(plain.boxes) >= 2


def test_only_what_changes_is_explored_often():
    pipeline, centres = Pipeline(Spots(), track=True), []
    for number in range(60):
        image = scene([], (640, 480))
        image[:160, :200] += np.uint8(number % 2 * 30)
        trace = pipeline.detect(image, time=number / 30).trace
        centres.extend(trace.space.centres(trace.windows) if number else [])
    x, y = np.transpose(centres)
    assert np.sum((x < 200) & (y < 160)) > 3 * np.sum((x > 440) & (y > 320)) > 0


@pytest.mark.parametrize("rate", [7, 30])
@pytest.mark.parametrize("frame", range(10, 16))
def test_what_appears_unnoticed_is_found_within_a_second(rate, frame):
    """The map of change reads the green plane, and these spots are blue."""
    pipeline, centre = Pipeline(Spots(), track=True), (100 + 37 * frame % 400, 29 * frame)
    before, after = scene([], (640, 480)), scene([centre], (640, 480))
    for number in range(frame + rate + 1):
        image = np.dstack([before if number < frame else after, before, before])
        found = pipeline.detect(image, time=number / rate)
    assert finds(found, centre)


def standing(mount, lens, distances):
    """The boxes of people of 1.75 m, who stand this far ahead."""
    pitch, rows = np.radians(mount.pitch), []
    for below in (mount.height - 1.75, mount.height):
        angles = np.arctan2(below, distances) - pitch
        rows.append(lens.matrix[1, 2] + lens.matrix[1, 1] * np.tan(angles))
    return np.column_stack([0 * rows[0], rows[0], 0 * rows[0] + 40, rows[1]])


@pytest.mark.parametrize("mount", [Mount(0.3, -10), Mount(1.0), Mount(4.0, 20)])
@pytest.mark.parametrize("is_told", [True, False])
def test_the_ground_admits_people_at_any_distance_and_none_in_the_air(mount, is_told):
    lens, ground = Lens.of([[500, 0, 320], [0, 500, 240], [0, 0, 1]], None), Ground(Tuning())
    for _ in range(0 if is_told else 60):
        ground.learn(standing(mount, lens, np.array([4.0, 9.0])), 480, 0.1)
    line = ground.line(mount if is_told else Mount(), lens, 640, 480)
    for _, top, _, bottom in standing(mount, lens, np.array([5.0, 7.0, 12.0])) / 480:
        middle, height = (top + bottom) / 2, bottom - top
        assert _deviations(line, middle, height) < 1
        assert _deviations(line, middle - 1.6 * height - 0.1, height) > Tuning.ground_band

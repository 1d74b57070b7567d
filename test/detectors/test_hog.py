from dataclasses import replace

import cv2
import numba
import numpy as np
import pytest

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.detectors import Geometry
from active_sampling_ros.detectors.features.pyramid import (
    aim,
    blend_rows,
    colour_at,
    flat_pixels,
    make_resizer,
)
from active_sampling_ros.detectors.hog import HogDetector
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.runtime.simd import store
from active_sampling_ros.runtime.threads import Workers

needs_opencv_4 = pytest.mark.skipif(
    not hasattr(cv2, "HOGDescriptor"), reason="OpenCV 5 has no HOGDescriptor to compare with"
)


def open_frame(image, detector=None, threads=1, **limits):
    detector = detector or HogDetector()
    space = WindowSpace(detector.geometry, image.shape[1], image.shape[0], **limits)
    return detector.open(image, space, Workers(threads)), space


def opencv_responses(level, stride=8):
    peer = cv2.HOGDescriptor()
    peer.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
    corners, responses = peer.detect(level, -100, (stride, stride), (16, 16))
    order = np.lexsort(corners.T)
    return corners[order], responses.ravel()[order]


@needs_opencv_4
@pytest.mark.parametrize("grey", [False, True])
def test_responses_are_opencvs(clip, grey):
    image = clip[20][:475, :637, 1].copy() if grey else clip[20][:475, :637].copy()
    frame, space = open_frame(image, max_height=96)
    corners, expected = opencv_responses(image)
    assert np.array_equal(space.lattice()[:, 1:], corners)
    assert np.abs(frame.score(space.lattice()) - expected).max() < 0.02


@needs_opencv_4
def test_windows_off_the_lattice_are_opencvs_too(clip):
    image = clip[20][100:300, 200:360].copy()
    frame, _ = open_frame(image, max_height=96)
    corners, expected = opencv_responses(image, stride=2)
    windows = np.column_stack([np.zeros(len(corners), int), corners])
    assert np.abs(frame.score(windows) - expected).max() < 0.02


@numba.njit
def resized_patch(pixels, level, left, top, columns, rows):
    resizer, patch = make_resizer(pixels, 3, columns), np.empty((3, rows, columns), np.float32)
    span = aim(resizer, level, left, columns)
    for row in range(rows):
        blend_rows(resizer, level, top + row, span)
        for column in range(0, columns, 8):
            for channel, values in enumerate(colour_at(resizer, column)):
                store(patch, (channel * rows + row) * columns + column, values)
    return patch


@pytest.mark.parametrize("height", [60, 96, 130, 400])
def test_a_level_is_opencvs_resized_frame_with_a_reflected_border(clip, height):
    level = open_frame(clip[20], min_height=height)[1].levels[0]
    resized = cv2.resize(clip[20], (level["width"], level["height"]))
    bordered = cv2.copyMakeBorder(resized, 16, 16, 16, 16, cv2.BORDER_REFLECT_101)
    rows, columns = len(bordered), bordered.shape[1] // 8 * 8
    patch = resized_patch(flat_pixels(clip[20])[0], level, -16, -16, columns, rows)
    assert np.abs(patch.transpose(1, 2, 0) - bordered[:, :columns]).max() < 2


@pytest.mark.parametrize("seed", range(6))
def test_lazy_features_equal_dense_ones_in_any_order(seed):
    random = np.random.default_rng(seed)
    shape = (random.integers(96, 300), random.integers(32, 400), 3)
    image = random.integers(0, 256, shape[: 2 + seed % 2], np.uint8)
    detector = HogDetector()
    dense, space = open_frame(image, detector)
    windows = space.lattice()
    expected = dense.score(windows)
    open_frame(255 - image, detector)[0].score(windows)  # leaves other features in a store
    lazy, _ = open_frame(image, detector, threads=1 + seed % 3)
    for size in (1, 3, 40, 40, 1000):
        some = random.integers(0, len(windows), size)
        lazy.running_cost(windows[random.integers(0, len(windows), size)])
        assert np.array_equal(lazy.score(windows[some]), expected[some])


def test_cost_falls_as_features_become_ready(clip):
    frame, _ = open_frame(clip[20])
    here, beside, between = np.array([[(2, 80, 80)], [(2, 88, 80)], [(2, 84, 80)]], np.int32)
    cold = frame.cost(here)[0]
    together = frame.running_cost(np.concatenate([here, beside]))
    frame.score(here)
    assert frame.cost(here) == 1
    assert frame.cost(beside) == pytest.approx(1 + (cold - 1) / 7)
    assert frame.cost(between) == cold
    assert together == pytest.approx([cold, cold + frame.cost(beside)[0]])


@pytest.mark.parametrize("window", [(16, 16), (200, 24)])
def test_other_window_sizes_are_a_dot_product_with_their_blocks(window):
    random = np.random.default_rng(0)
    columns, rows = window[0] // 8 - 1, window[1] // 8 - 1
    weights = random.normal(size=(rows, columns, 36)).astype(np.float32)
    arrays = {"weights": weights, "bias": np.array(1, np.float32)}
    model = replace(HogDetector().model, geometry=Geometry(window, (0, 0, *window)), arrays=arrays)
    frame, _ = open_frame(random.integers(0, 256, (40, 220), np.uint8), HogDetector(model))
    for window in np.array([[(0, 8, 8)], [(0, 3, 5)]], np.int32):
        _, ((place, pitch),) = next(frame.prepare(window))
        blocks = (
            frame.features[place + pitch * np.arange(rows)[:, None] + np.arange(columns)] / 4096
        )
        assert np.linalg.norm(blocks, axis=2) == pytest.approx(1, abs=0.01)
        assert frame.score(window)[0] == pytest.approx((blocks * weights).sum() + 1, abs=0.01)


@pytest.mark.parametrize("window", [(-1, 0, 0), (99, 0, 0), (0, -17, 0), (0, 0, 10**6)])
def test_windows_outside_the_space_never_reach_a_kernel(clip, window):
    with pytest.raises(InputError, match="inside the window space"):
        open_frame(clip[0])[0].score(np.array([window]))


@pytest.mark.parametrize("shape", [(1, 1), (2, 9, 3), (30, 5)])
def test_tiny_frames_can_be_enlarged(shape):
    found = Pipeline("hog", sampler="sliding", min_height=1, max_height=2).detect(
        np.full(shape, 9, np.uint8)
    )
    assert found.windows > 0
    assert np.ptp(found.trace.responses) == 0

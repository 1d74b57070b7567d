"""The `channels` detector: its kernels against plain NumPy, and its people model on the clip."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.channels.classifiers import QUESTIONS, STAGE, TREE_DEPTH
from active_sampling_ros.detectors.channels.octaves import make_octaves
from active_sampling_ros.geometry.images import halved
from active_sampling_ros.geometry.windows import LEVEL, WindowSpace
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.classifier.examples import features_of

VERSION_1 = Path(__file__).with_name("data") / "channels_version_1.npz"


@pytest.fixture(scope="module")
def detector():
    return ChannelsDetector()


@pytest.fixture(scope="module")
def clip():
    return read_clip()[16:24]


@pytest.fixture(scope="module")
def people(clip):
    return clip[4]


def opened(detector, image, scale=None, threads=1, **changes):
    heights = [scale * detector.geometry.box_height] * 2 if scale else []
    space = WindowSpace(
        replace(detector.geometry, **changes), image.shape[1], image.shape[0], *heights
    )
    return detector.open(image, space, Workers(threads))


def smoothed(planes):
    return cv2.sepFilter2D(planes, -1, np.array([1, 2, 1]) / 4, np.array([1, 2, 1]) / 4)


def plain_cells(image):
    """The features of an image at its own size, with each pixel's angle taken the usual way."""
    height, width = image.shape[:2]
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3), 0)
    root = np.sqrt(grey + 4.0)
    dy, dx = (2 * slope for slope in np.gradient(root))
    step = np.pi / 6
    away = (np.arctan2(dy, dx)[..., None] - step * np.arange(6)) % np.pi - np.pi / 2
    bins = np.hypot(dx, dy)[..., None] * 2 * np.sin(np.maximum(step - np.abs(away), 0))
    pixels = np.dstack([bins, bins.sum(axis=2), root])
    own = pixels.reshape(height // 4, 4, width // 4, 4, 8).sum(axis=(1, 3))
    smooth = smoothed(own)
    strength = smooth[..., 6:7] + 6
    colour = smoothed(image.reshape(height // 4, 4, width // 4, 4, 3).mean(axis=(1, 3)))
    blue, green, red = np.moveaxis(colour, 2, 0)
    chroma = np.dstack([red - green, blue - (red + green) / 2])
    cells = [
        255 * np.sqrt(own[..., :7] / strength / 2),
        np.sqrt(250 * own[..., 7:]),
        255 * np.sqrt(smooth[..., :6] / strength),
        128 + 640 * chroma / (colour.sum(axis=2, keepdims=True) + 96),
    ]
    return np.dstack(cells).clip(0, 255)


def plain_response(model, features):
    questions, leaves, floors = (model.arrays[name] for name in ("questions", "leaves", "floors"))
    values, trees = features.astype(int), np.arange(len(leaves))
    at = np.zeros(len(leaves), int)
    for _ in range(TREE_DEPTH):
        one, other, flip, threshold = questions[trees, at].T
        second = np.where(flip, 255 - values[other], values[other])
        at = 2 * at + 1 + (values[one] + second > threshold)
    margins = np.r_[1, leaves[trees, at - QUESTIONS].cumsum()[STAGE - 1 :: STAGE] - floors]
    if margins.min() >= 0:
        return margins[-1] * model.arrays["margin_gain"]
    end = np.argmax(margins < 0)
    longest = max(len(array) for name, array in model.arrays.items() if name.startswith("floors"))
    return np.log(np.interp(0, margins[[end, end - 1]], [end, end - 1]) / longest)


def test_features_equal_a_plain_implementation(detector, people):
    columns, rows = detector.layout.span
    expected = plain_cells(people)
    for x, y in [(8, 8), (248, 140), (560, 336)]:
        features = features_of(opened(detector, people, 1), np.array([[0, x, y]], np.int32))
        wanted = expected[y // 4 : y // 4 + rows, x // 4 : x // 4 + columns]
        features = features.reshape(wanted.shape) + 0.5  # bytes are rounded down
        assert np.abs(features - wanted).mean() < 1.1
        # A square root magnifies the rounding of a nearly empty bin, so compare what is under it.
        assert np.abs(features**2 - wanted**2)[..., :14].max() < 0.03 * 255**2
        assert np.abs(features - wanted)[..., 14:].max() < 6  # the octaves' colours are bytes


@pytest.mark.parametrize(
    "shape", [(1, 1, 3), (3, 2), (9, 31, 3), (70, 33, 3), (130, 255), (67, 259, 3)]
)
def test_octaves_equal_opencvs(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    levels = np.zeros(3, LEVEL)
    levels["x_scale"] = levels["y_scale"] = (1.9, 2, 7)
    pixels, planes, of_level = make_octaves(image, levels, Workers())
    assert of_level.tolist() == [0, 1, 2]
    expected = [image]
    if image.ndim == 3:
        expected = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), *cv2.split(halved(halved(image)))]
    for octave in planes:
        for (start, pitch, width, height, _), wanted in zip(octave, expected, strict=True):
            plane = pixels[start : start + pitch * height].reshape(height, pitch)[:, :width]
            np.testing.assert_allclose(
                plane.astype(int), cv2.GaussianBlur(wanted, (3, 3), 0), atol=1
            )
        expected = [halved(each) for each in expected]


@pytest.mark.parametrize("scale", [0.6, 1.3, 1.95, 3.1])
def test_a_level_is_its_resized_octave_with_a_reflected_border(detector, people, scale):
    grey = np.ascontiguousarray(people[..., 1])
    frame = opened(detector, grey, scale, overhang=(0, 0, 0, 0))
    octave = cv2.GaussianBlur(halved(grey) if scale > 2 else grey, (3, 3), 0)
    level = cv2.resize(octave.astype(np.float32), frame.space.levels[["width", "height"]][0].item())
    columns, rows = detector.layout.span
    roots = np.sqrt(np.pad(level, 16, "reflect") + 4)
    for window in frame.space.lattice()[[0, frame.space.size // 2, -1]]:
        brightness = features_of(frame, window[None]).reshape(rows, columns, 16)[..., 7]
        pixels = roots[window[2] + 16 :, window[1] + 16 :][: 4 * rows, : 4 * columns]
        sums = pixels.reshape(rows, 4, columns, 4).sum((1, 3))
        np.testing.assert_allclose(brightness + 0.5, np.sqrt(250 * sums), atol=1)


def test_two_threads_give_a_large_frame_the_same_responses(detector, people):
    image = np.tile(people, (2, 2, 1))
    one, two = (opened(detector, image, 1.5, threads) for threads in (1, 2))
    windows = one.space.lattice()[::5]
    np.testing.assert_array_equal(one.score(windows), two.score(windows))


def test_a_near_object_has_the_features_of_a_far_one(detector, people):
    """Fine texture must not alias into edges when a level shrinks the frame a lot."""
    far = people[100:340, 200:400]
    near = cv2.resize(far, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC).astype(int)
    near[:, ::2] += 25
    near[:, 1::2] -= 25
    window = np.array([[0, 32, 16]], np.int32)
    small = features_of(opened(detector, np.ascontiguousarray(far), 1.5), window)
    large = features_of(opened(detector, near.clip(0, 255).astype(np.uint8), 9), window)
    assert np.abs(small.astype(int) - large).mean() < 6


def test_responses_equal_a_plain_cascade(detector, people):
    frame = opened(detector, people, overhang=(0, 0, 0, 0))
    windows = frame.space.lattice()
    responses = frame.score(windows)
    ranks = np.geomspace(1, len(windows), 80).astype(int) - 1
    chosen = np.argsort(-responses)[ranks]
    expected = [plain_response(detector.model, row) for row in features_of(frame, windows[chosen])]
    assert min(expected) < -4 and max(expected) > 1
    np.testing.assert_allclose(responses[chosen], expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_a_response_depends_on_nothing_scored_before(detector, people, seed):
    random = np.random.default_rng(seed)
    height, width = random.integers((100, 36), (330, 420))
    image = np.ascontiguousarray(people[100 : 100 + height, 200 : 200 + width])
    image = image[..., 1].copy() if seed % 3 == 0 else image
    frame = opened(detector, image)
    windows = frame.space.lattice()
    between = np.clip(windows[::40] + np.int32([0, 1, 2]), windows[::40], None)
    between = between[[frame.space.holds(window[None]) for window in between]]
    windows = np.concatenate([windows, between])
    expected = frame.score(windows)
    lazy = opened(detector, image, threads=1 + seed % 2)
    for batch in np.split(random.permutation(len(windows)), [1, 3, 20, 200]):
        np.testing.assert_array_equal(lazy.score(windows[batch]), expected[batch])


def test_grey_is_the_same_in_one_channel_or_three(detector, people):
    grey = cv2.cvtColor(people, cv2.COLOR_BGR2GRAY)
    one, three = opened(detector, grey), opened(detector, np.dstack([grey] * 3))
    np.testing.assert_array_equal(one.score(one.space.lattice()), three.score(one.space.lattice()))


def test_rejected_windows_respond_more_beside_a_person(detector, people):
    frame = opened(detector, people)
    windows = frame.space.lattice()
    responses = frame.score(windows)
    beside = frame.score(windows[responses.argmax()] + np.int32([[0, 8, 0], [0, -8, 0]]))
    assert len(np.unique(responses[responses < 0])) > len(responses) / 4
    assert beside.mean() > np.quantile(responses, 0.8)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3), (7, 5, 3), (3, 700, 3), (101, 33)])
def test_tiny_frames_can_be_enlarged(detector, shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    found = Pipeline(detector, min_height=shape[0] / 2, budget=500).detect(noise)
    assert np.isfinite(found.trace.responses).all()
    assert found.windows > 0


def assert_finds(found, expected):
    for box in expected:
        assert np.abs(found.boxes - box).max(axis=1).min() < 0.2 * (box[3] - box[1])


@pytest.fixture(scope="module")
def seen_by_hog(people):
    boxes = Pipeline("hog", sampler="sliding", threshold=0).detect(people).boxes[:3]
    assert len(boxes) == 3
    return boxes


@pytest.mark.parametrize("sampler", ["active", "paper", "mspw", "sliding"])
def test_every_sampler_finds_the_people(people, seen_by_hog, sampler):
    found = Pipeline("channels", sampler=sampler).detect(people)
    assert_finds(found, seen_by_hog)
    assert found.labels == ["person"] * len(found.boxes)
    assert len(found.boxes) <= 4


@pytest.mark.parametrize("camera", ["grey", "dim", "blurred"])
def test_other_cameras_show_the_same_people(people, seen_by_hog, camera):
    image = {
        "grey": cv2.cvtColor(people, cv2.COLOR_BGR2GRAY),
        "dim": people // 3,
        "blurred": cv2.blur(people, (5, 1)),
    }[camera]
    assert_finds(Pipeline("channels").detect(image), seen_by_hog)


def test_no_people_are_found_where_there_are_none(people):
    noise = np.random.default_rng(0).integers(0, 256, people.shape, np.uint8)
    sideways = np.rot90(people)
    for image in (noise, np.zeros_like(people), np.full_like(people, 255), sideways):
        assert not len(Pipeline("channels", sampler="sliding").detect(image).boxes)


def test_tracking_keeps_the_people_and_a_deadline_cuts_short(clip, seen_by_hog):
    pipeline = Pipeline("channels", track=True)
    results = [pipeline.detect(image) for image in clip[:5]]
    assert_finds(results[-1], seen_by_hog)
    assert len(set.intersection(*(set(found.ids) for found in results))) >= 3
    hurried = Pipeline("channels", sampler="sliding", deadline_ms=0.5).detect(clip[0])
    assert hurried.cut_short and hurried.windows < hurried.budget


def test_a_model_of_the_first_release_finds_whom_it_found(people):
    """Features are rounded differently, so a neighbouring window may be the peak."""
    found = Pipeline(model=VERSION_1, sampler="sliding").detect(people)
    order = np.argsort(found.boxes[:, 0])
    corners = [(154.8, 247.0), (311.9, 430.7), (330.7, 205.1)]
    np.testing.assert_allclose(found.boxes[order, ::3], corners, atol=6)
    np.testing.assert_allclose(found.scores[order], [0.99994, 0.99981, 0.99982], atol=2e-4)


def with_question(model, column, value):
    questions = model.arrays["questions"].copy()
    questions[-1, -1, column] = value
    return {"questions": questions}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: with_question(model, 0, 16 * 16 * 32), "outside the window"),
        (lambda model: with_question(model, 1, -1), "outside the window"),
        (lambda model: with_question(model, 2, 256), "past"),
        (lambda model: {"floors": model.arrays["floors"][:-1]}, "'questions' is int32"),
        (lambda model: {"floors": model.arrays["floors"][:0]}, "not 0"),
        (lambda model: {"leaves": model.arrays["leaves"] * np.float32(1e30)}, "within 1e6"),
        (lambda model: {"cuts": model.arrays["cuts"] + np.int32(1)}, "hides"),
        (lambda model: {"cuts": model.arrays["cuts"] + np.int32(16)}, "must leave"),
        (lambda model: {"cuts": np.tile(model.arrays["cuts"], (2, 1))}, "missing"),
        (lambda model: {"margin_gain": np.array(0, np.float32)}, "positive"),
    ],
)
def test_an_unsafe_model_is_refused(detector, change, message):
    model = detector.model
    with pytest.raises(InputError, match=message):
        ChannelsDetector(replace(model, arrays=model.arrays | change(model)))


def test_a_window_that_is_not_whole_cells_is_refused(detector):
    for geometry in ({"stride": 2}, {"window": (66, 128)}):
        with pytest.raises(InputError, match="stride of 4"):
            ChannelsDetector(
                replace(detector.model, geometry=replace(detector.geometry, **geometry))
            )


def test_a_robot_imports_no_training():
    code = (
        "import sys, active_sampling_ros as ros; ros.Pipeline('channels'); ros.Pipeline('hog');"
        "print([name for name in sys.modules if name.endswith(('training', 'boosting'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"

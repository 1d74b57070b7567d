"""Training `hog` and `channels`, on drawn signs among clutter."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from cropping import cropped, is_found_cut
from layers import plain_outputs
from threadpoolctl import threadpool_limits

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.channels.network import Layer
from active_sampling_ros.evaluation import ByOverlap, score
from active_sampling_ros.evaluation.labels import Label, LabelledImage, LabelledSet
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training import Options, augmentation, train
from active_sampling_ros.training.channels import descent, trainer
from active_sampling_ros.training.channels.boosting import Booster
from active_sampling_ros.training.classifier import Grain, background, examples
from active_sampling_ros.training.classifier.shape import choose_geometry
from active_sampling_ros.training.trainer import Job

GRAIN = Grain(stride=4, scale_step=1.1, sides=(32, 62))
QUICK = {"effort": 0.05, "rounds": 4, "quiet": True}


def draw_signs(folder, count, seed, turned=False, stretch=1):
    """Pictures of strokes and blobs, each with a light board that bears a dark T."""
    random, images = np.random.default_rng(seed), []
    for number in range(count):
        image = cv2.resize(random.integers(20, 150, (9, 12, 3), np.uint8), (160, 120))
        for _ in range(8):
            ends = random.integers(0, 160, (2, 2)).tolist()
            cv2.line(image, *ends, random.integers(0, 256, 3).tolist(), int(random.integers(1, 6)))
        size, centre = random.uniform(40, 52), random.uniform((35, 35), (125, 85))
        angle = random.uniform(0, 2 * np.pi) if turned else 0
        turn = size * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        turn = turn * (1, stretch ** random.uniform(-1, 1) if stretch > 1 else 1)
        parts = [(0.5, -0.3, 0.3, 220), (0.35, -0.2, -0.08, 30), (0.07, -0.2, 0.22, 30)]
        for reach, top, bottom, shade in parts:
            corners = [(-reach, top), (reach, top), (reach, bottom), (-reach, bottom)]
            cv2.fillPoly(image, [np.int32(corners @ turn + centre)], (shade,) * 3)
        half = np.array([0.5, 0.3]) @ np.abs(turn)
        cv2.imwrite(str(path := folder / f"{seed}_{number}.png"), image)
        images.append(LabelledImage(path, (Label("sign", (*(centre - half), *(centre + half))),)))
    return LabelledSet(images)


@pytest.mark.parametrize(
    ("detector", "rotate"), [("hog", False), ("channels", False), ("channels", True)]
)
def test_a_trained_model_finds_unseen_objects(tmp_path, detector, rotate):
    signs, out = draw_signs(tmp_path, 20, 0, rotate), tmp_path / "signs.npz"
    options = QUICK | {"effort": 0.15} | ({"cut": False} if rotate else {})
    model = train(signs, detector, out, rotate=rotate, **options).model
    assert model.label == "sign" and model.pattern is not None
    pipeline, unseen = (
        Pipeline(detector, model=out, threshold=0),
        draw_signs(tmp_path, 20, 1, rotate),
    )
    accuracy = score(unseen, [pipeline.detect(image.read()) for image in unseen])
    recall, false_per_image = accuracy.at_threshold(0.5)
    assert accuracy.ap > 0.85 and recall >= 0.7 and false_per_image <= 0.25
    if (detector, rotate) == ("channels", False):
        pipeline.update(threshold=0.5)
        for shares in [(0, 0, 0, 0.3), (0, 0.25, 0, 0), (0.35, 0, 0, 0), (0, 0, 0.35, 0)]:
            shots = (cropped(image.read(), image.boxes[0], shares) for image in unseen)
            assert (
                np.mean([is_found_cut(pipeline.detect(image), box) for image, box in shots]) > 0.6
            )


def test_a_verifier_learns_the_objects_and_their_own_shapes(tmp_path):
    signs, unseen = (draw_signs(tmp_path, 30, seed, stretch=1.4) for seed in (0, 1))
    options = QUICK | {"effort": 0.1, "cut": False, "verify": True}
    train(signs, "channels", out := tmp_path / "signs.npz", **options)
    pipeline = Pipeline(model=out, threshold=0)
    found = [pipeline.detect(image.read()) for image in unseen]
    assert score(unseen, found).ap > 0.85
    boxes = np.array(
        [(x.boxes[0], y.boxes[0]) for x, y in zip(found, unseen, strict=True) if len(x.boxes)]
    )
    aspects = (boxes[..., 2] - boxes[..., 0]) / (boxes[..., 3] - boxes[..., 1])
    assert np.corrcoef(aspects.T)[0, 1] > 0.6


def test_proposing_cascades_keep_objects_whatever_their_shapes(tmp_path):
    """Half the boxes are wide and half are tall, and the held-out ones are neither."""
    signs = draw_signs(tmp_path, 11, 0).images
    for number, (width, height) in enumerate([(50, 16), (16, 50)] * 5 + [(40, 40)]):
        corner = signs[number].points[0] - (width / 2, height / 2)
        label = Label("sign", (*corner, *(corner + np.array([width, height]))))
        signs[number] = LabelledImage(signs[number].path, (label,))
    shapes = {image.path: (120, 160) for image in signs}
    job = Job("sign", LabelledSet(signs[:10]), LabelledSet(signs[10:]), *[None] * 5, shapes)
    narrowed = trainer._of_usual_shape(job)
    assert sum(not image.ignore.any() for image in narrowed.training) == 5
    assert narrowed.validation is job.validation


def test_the_verifiers_gradients_equal_finite_differences():
    random = np.random.default_rng(0)
    layers = descent.untrained((11, 15), random)
    targets = random.random((4, 5), np.float32)
    targets[0, 1:] = np.nan
    batch = descent.Examples(random.integers(0, 256, (4, 15, 11, 16), np.uint8), targets)

    def loss(layers):
        values = (batch.cells / 256 - descent.INPUT_MEAN) * descent.INPUT_GAIN
        outputs = plain_outputs(layers, values)
        errors = np.abs(outputs - targets)[1:, 1:]
        huber = np.where(errors < 0.5, errors**2, errors - 0.25).sum()
        return (
            np.sum(np.logaddexp(0, outputs[:, 0]) - targets[:, 0] * outputs[:, 0])
            + descent.BOX_WEIGHT * huber
        )

    for number, slopes in enumerate(descent.gradients(layers, batch)):
        step, (weights, biases, stride) = random.normal(0, 1e-7, slopes.shape), layers[number]
        moved = Layer(weights + step[:-1].reshape(weights.shape), biases + step[-1], stride)
        change = loss([*layers[:number], moved, *layers[number + 1 :]]) - loss(layers)
        assert change == pytest.approx(np.sum(slopes * step), rel=0.02)


@pytest.mark.parametrize("detector", ["hog", "channels"])
def test_crops_of_objects_alone_are_said_to_lack_background(tmp_path, detector):
    crops = [LabelledImage(tmp_path / f"{n}.png", (Label("x", (0, 0, 48, 48)),)) for n in range(10)]
    for crop in crops:
        cv2.imwrite(str(crop.path), np.zeros((48, 48), np.uint8))
    with pytest.raises(InputError, match="no background to learn from"):
        train(LabelledSet(crops), detector, tmp_path / "x.npz", **QUICK)


@pytest.mark.parametrize(
    ("detector", "own"),
    [("hog", {}), ("channels", {}), ("channels", {"verify": True, "effort": 0.01})],
)
def test_the_seed_decides_the_model_and_threads_do_not(tmp_path, detector, own):
    signs, files = draw_signs(tmp_path, 10, 0), []
    for threads, seed in [(1, 0), (3, 0), (1, 1)]:
        out = tmp_path / f"{threads}{seed}.npz"
        with threadpool_limits(threads):  # as the tool does
            train(signs, detector, out, threads=threads, seed=seed, **QUICK | own | {"rounds": 2})
        files.append(out.read_bytes())
    assert files[0] == files[1] != files[2]


def geometry_for(sizes, **options):
    labels = tuple(Label("thing", (50, 50, 50 + width, 50 + height)) for width, height in sizes)
    training = LabelledSet([LabelledImage("unread.png", labels)])
    shapes = {"unread.png": (9999, 9999)}
    job = SimpleNamespace(
        training=training, options=Options(**options), rule=ByOverlap(), shapes=shapes
    )
    return choose_geometry(job, GRAIN)[0]


@pytest.mark.parametrize("seed", range(30))
def test_the_window_has_the_objects_shape_and_reaches_their_sizes(seed):
    random = np.random.default_rng(seed)
    aspect, length = np.exp(random.uniform((-2, 2.5), (2, 7)))
    sizes = np.outer(length * random.uniform(1, 2, 50), np.array([aspect, 1]) / max(aspect, 1))
    geometry = geometry_for(sizes)
    xmin, ymin, xmax, ymax = geometry.box
    assert (xmax - xmin) / (ymax - ymin) == pytest.approx(aspect)
    assert 0 < xmin < xmax < geometry.window[0] and 0 < ymin < ymax < geometry.window[1]
    assert 32**2 - 1 < (xmax - xmin) * (ymax - ymin) < 63**2
    heights = sizes[:, 1] / geometry.box_height
    assert np.mean(heights >= geometry.min_scale) > 0.9 and heights.max() < geometry.max_scale


def test_sizes_and_turning_change_the_search():
    assert geometry_for([(20, 50), (200, 500)]).max_scale is None
    width, height = geometry_for([(60, 20)], rotate=True).window
    assert width == height > 60
    usual, larger = (geometry_for([(100, 200)], object_size=size) for size in (0, 400))
    assert larger.min_scale == pytest.approx(2 * usual.min_scale)
    assert geometry_for([(40, 100)] * 5 + [(9999, 20)] * 6) == geometry_for([(40, 100)] * 5)
    with pytest.raises(InputError, match="too small"):
        geometry_for([(3, 4)] * 20)


@pytest.mark.parametrize("seed", range(10))
def test_a_view_shows_each_point_where_its_pose_says(seed, monkeypatch):
    monkeypatch.setattr(augmentation, "_relit", lambda image, *_: image)
    random = np.random.default_rng(seed)
    image = cv2.circle(np.zeros((900, 900), np.uint8), (470, 430), 20, 255, -1)
    pose = augmentation.random_pose(random, rotate=True) * 2 ** random.uniform(-3, 0.5)
    view = augmentation.Scene(image).view(np.array([450.0, 450.0]), pose, (160, 150), random)
    moments = cv2.moments(view)
    seen = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    np.testing.assert_allclose(seen, pose @ (20.5, -19.5) + (80, 75), atol=0.1)


@pytest.fixture
def mined(tmp_path, monkeypatch):
    """How many sure people the shipped model would take for background, in upright views."""
    detector, people = ChannelsDetector(), cv2.resize(read_clip()[20], None, fx=1.3, fy=1.3)
    cv2.imwrite(str(tmp_path / "people.png"), people)
    boxes = Pipeline(detector, sampler="sliding").detect(people).boxes
    cutter = examples.Examples(detector, detector.geometry.box_height, False, augmentation.USUAL)
    monkeypatch.setattr(background, "QUARTER_TURNS", (1, 0, 0, 0))

    def count(labelled=False, ignore=False, doubt=np.inf):
        labels = tuple(Label("person", tuple(box), ignore=ignore) for box in boxes if labelled)
        image, sure = LabelledImage(tmp_path / "people.png", labels), detector.sure_response()
        randoms = map(np.random.default_rng, range(3))
        views = (background.Background(cutter, image, doubt, each) for each in randoms)
        scans = ((view, background.Scan(view.frame.space.lattice())) for view in views)
        return sum(len(view.mine(scan, 999, sure + 1).fair) for view, scan in scans)

    return count


def test_objects_are_never_negatives_even_without_labels(mined):
    assert mined() > 10
    assert mined(labelled=True) == mined(labelled=True, ignore=True) == mined(doubt=1.0) == 0


def test_boosting_finds_a_difference_that_no_single_feature_shows():
    random = np.random.default_rng(0)
    table = random.integers(0, 256, (2 * 16, 2000), np.uint8)
    positive = np.arange(2000) < 1000
    table[3] = random.integers(20, 236, 2000)
    table[16 + 3] = table[3] + np.where(positive, 12, -12)
    booster = Booster(table, 1000, (2, 1), random, Workers())
    questions, leaves = booster.grow_stage(300)
    assert ((booster.sums > 0) == positive).all()
    again = Booster(table, 1000, (2, 1), random, Workers())
    again.replay(questions, leaves)
    np.testing.assert_array_equal(again.sums, booster.sums)

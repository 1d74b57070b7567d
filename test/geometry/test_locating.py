"""Positions, against scenes that OpenCV projects."""

import cv2
import numpy as np
import pytest

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.geometry.camera import Lens, Mount
from active_sampling_ros.geometry.locating import locate

FRAME = (640, 480)
K = np.array([[500, 0, 330], [0, 510, 235], [0, 0, 1.0]])
BARREL, FISHEYE = [-0.3, 0.09, 0.002, -0.001, 0], [0.05, -0.01, 0.003, 0]
PINHOLE, UNKNOWN = Lens.of(K, None), Mount()


def seen(right, ahead, mount, lens=PINHOLE, height=1.75, width=0.55):
    """The box of an upright spindle on the ground, and its centre in the optical frame."""
    up, around = np.mgrid[-1:1:41j, 0 : 2 * np.pi : 36j].reshape(2, -1)
    radius, middle = width / 2 * np.sqrt(1 - up**2), [right, mount.height - height / 2, ahead]
    body = np.column_stack([radius * np.cos(around), up * height / 2, radius * np.sin(around)])
    pitch, roll = np.radians(mount[1:])
    turn = cv2.Rodrigues(np.array([0, 0, -roll]))[0] @ cv2.Rodrigues(np.array([pitch, 0, 0]))[0]
    project = cv2.fisheye.projectPoints if lens.is_fisheye else cv2.projectPoints
    points, zero = (body + middle) @ turn.T, np.zeros(3)
    pixels = project(points[None], zero, zero, K, lens.distortion)[0].reshape(-1, 2)
    return np.hstack([pixels.min(axis=0), pixels.max(axis=0)]).clip(0, FRAME * 2), turn @ middle


def located(box, label="person", lens=PINHOLE, mount=UNKNOWN, depth=None):
    return locate(np.array([box], float), [label], FRAME, lens, mount, depth)


def off_by(result, truth):
    return np.linalg.norm(result.positions[0] - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("lens", [PINHOLE, Lens.of(K, BARREL), Lens.of(K, FISHEYE, True)])
@pytest.mark.parametrize(
    ("mount", "right", "ahead"),
    [
        (Mount(1.0), -2.5, 5),
        (Mount(0.4, -10), 2, 4),
        (Mount(7, 17, 3), 9, 20),
        (Mount(3, 30, -15), -2, 5),
        (Mount(1.2, 5, 90), 1, 4),
        (Mount(1.2, 5, 180), 2, 6),
    ],
)
def test_the_ground_places_anything_and_size_a_person(lens, mount, right, ahead):
    box, truth = seen(right, ahead, mount, lens, height=1.2)
    result = located(box, "bin", lens, mount)
    assert result.sources == ["ground"] and off_by(result, truth) < 0.03
    box, truth = seen(right, ahead, mount, lens)
    result = located(box, "Person", lens, mount._replace(height=0))
    assert result.sources == ["size"] and off_by(result, truth) < 0.13


@pytest.mark.parametrize("right", [0, 3, 20])
def test_a_camera_that_looks_straight_down_places_flat_things(right):
    box, truth = seen(right, 0, mount := Mount(60, 90), height=1.5, width=4)
    assert off_by(located(box, "car", mount=mount), truth) < 0.07


@pytest.mark.parametrize(
    ("box", "mount"),
    [
        ((300, 200, 340, 300), UNKNOWN),
        ((300, 100, 340, 200), Mount(1.0)),  # above the horizon
        ((300, 200, 340, 238), Mount(1.0)),  # just below it
        ((300, 300, 400, 480), Mount(1.0)),  # its foot is out of view
        ((300, 300, 300, 300), UNKNOWN),
    ],
)
def test_without_a_source_there_is_no_position(box, mount):
    result = located(box, "chair", mount=mount, depth=np.zeros(FRAME[::-1], np.uint16))
    assert result.sources == [""]
    assert all(np.isnan(x).all() for x in (result.positions, result.sizes, result.near_sides))


@pytest.mark.parametrize("is_mount_known", [False, True])
@pytest.mark.parametrize("camera_height", [0.3, 1.0, 1.6])
def test_a_cut_person_never_seems_much_further(camera_height, is_mount_known):
    for ahead in np.arange(0.6, 4.5, 0.1):
        box, truth = seen(0, ahead, mount := Mount(camera_height))
        result = located(box, mount=mount if is_mount_known else UNKNOWN)
        assert 0.7 < result.positions[0, 2] / truth[2] < 1.3


def test_feet_behind_a_desk_are_not_taken_for_the_ground():
    box, truth = seen(0, 4, mount := Mount(1.0))
    box[3] -= 0.4 * (box[3] - box[1])
    result = located(box, mount=mount)
    assert result.sources == ["size"] and result.positions[0, 2] < 2 * truth[2]


def room(wall=5.0):
    """A person 3 m away with an arm stretched forward, and their box."""
    depth = np.random.default_rng(0).normal(wall, 0.02, FRAME[::-1]).astype(np.float32)
    cv2.ellipse(depth, (300, 240), (35, 145), 0, 0, 360, 3.0, -1)
    depth[170:195, 290:335] = 2.6
    return depth, (245, 95, 355, 385)


SPOILERS = {
    "nothing": (np.s_[:0], 0),
    "a pole in front": (np.s_[:, 288:312], 1.0),
    "a table in front": (np.s_[250:], 2.0),
    "a passer-by": (np.s_[40:460, 305:420], 2.0),
    "a hole in the chest": (np.s_[130:260, 265:335], 0),
    "most rows missing": (np.random.default_rng(1).random(480) < 0.7, np.nan),
    "the sky behind": (room()[0] > 4, np.inf),
}


@pytest.mark.parametrize("label", ["person", "statue"])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_depth_is_the_objects_own(spoiler, label):
    (depth, box), (where, value) = room(), SPOILERS[spoiler]
    depth[where] = value
    millimetres = (1000 * np.nan_to_num(depth, posinf=0)).astype(np.uint16)
    for image in (depth, millimetres):
        result = located(box, label, mount=Mount(1.0), depth=image)
        assert result.sources == ["depth"]
        assert result.positions[0] == pytest.approx([-0.18, 0.03, 3.0], abs=0.02)
    if spoiler == "nothing":
        assert result.near_sides[0] == pytest.approx(2.6)
        assert result.sizes[0, :2] == pytest.approx([0.66, 1.7], abs=0.02)


@pytest.mark.parametrize("wall", [4.0, 9.0])
def test_somebody_whom_the_sensor_cannot_see_is_not_placed_at_the_wall(wall):
    depth, box = room(wall)
    depth[depth < 3.5] = 0
    result = located(box, depth=depth)
    assert result.sources == ["size"] and result.positions[0, 2] == pytest.approx(3, rel=0.1)


def test_the_covariance_reflects_the_source_and_lies_along_the_ray():
    depth, box = room()
    results = located(box, depth=depth), located(box), located((245, 190, 355, 480))
    spreads = [np.linalg.eigh(result.covariances[0]) for result in results]
    assert 0 < spreads[0][0][0] < spreads[0][0][2] < spreads[1][0][2] < spreads[2][0][2]
    position = results[1].positions[0]
    assert abs(spreads[1][1][:, 2] @ position) == pytest.approx(np.linalg.norm(position))


def test_the_pipeline_uses_the_best_source_that_it_is_given(clip):
    pipeline, image = Pipeline(), clip[20]
    found = pipeline.detect(image, depth=np.ones(image.shape[:2], np.float32))
    assert found.positions.shape == (len(found.boxes), 3) and np.isnan(found.positions).all()
    assert set(pipeline.detect(image, camera_matrix=K.tolist()).position_sources) == {"size"}
    pipeline.update(camera_height_m=4, camera_pitch_deg=25)
    assert "ground" in pipeline.detect(image, camera_matrix=K, distortion=BARREL).position_sources
    found = pipeline.detect(image, camera_matrix=K, depth=np.full((480, 640, 1), 6500, ">u2"))
    assert len(found.boxes) and found.positions[:, 2] == pytest.approx(6.5)
    assert pipeline.detect(image * 0, camera_matrix=K).positions.shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"camera_matrix": np.zeros((3, 3))}, "fx and fy"),
        ({"camera_matrix": K.T}, r"\[0, 0, 1\]"),
        ({"camera_matrix": np.eye(3, 4)}, "3x3"),
        ({"camera_matrix": K * np.nan}, "finite"),
        ({"camera_matrix": "K"}, "numbers"),
        ({"distortion": [0.1, 0.2]}, "distortion must be"),
        ({"depth": np.zeros((30, 40), np.uint16)}, "40x30.*not registered"),
        ({"depth": np.zeros((60, 80), np.uint8)}, "uint16 millimetres"),
        ({"depth": [[1.0]]}, "NumPy"),
    ],
)
def test_a_bad_camera_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Pipeline().detect(np.zeros((60, 80), np.uint8), **{"camera_matrix": K, **arguments})

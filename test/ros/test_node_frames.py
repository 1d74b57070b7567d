"""What one running node makes of frames and parameters."""

import re
from array import array
from dataclasses import asdict

import cv2
import numpy as np
import pytest
import yaml
from frames import ENCODINGS
from rig import CONFIG
from samples import boxes_of, image, names_of, plain, scores_of
from sensor_msgs.msg import CompressedImage, Image

from active_sampling_ros import Pipeline, Settings
from active_sampling_ros.drawing import annotate
from active_sampling_ros.media.encodings import decode_compressed, decode_raw
from active_sampling_ros.ros.options import OPTIONS, PARAMETERS
from active_sampling_ros.ros.parameters import live_values
from active_sampling_ros.ros.searcher import FrameClock

DEFAULTS = CONFIG / "active_sampling.yaml"


@pytest.fixture(scope="module")
def running(rig):
    node = rig.start(arguments=["--params-file", str(DEFAULTS)])
    return node, node.connect(node.camera(), plain())


@pytest.fixture
def node(running):
    node = running[0]
    assert node.set(**live_values(Settings()) | {"targets": ""}, max_rate=0).successful
    yield node
    assert "Traceback" not in node.log


@pytest.fixture
def camera(running):
    return running[1]


def assert_sees(answer, picture, people):
    """The answer is exactly that for `picture`, which is `people` but for colour and detail."""
    greys = [cv2.cvtColor(x, cv2.COLOR_BGR2GRAY) if x.ndim == 3 else x for x in (picture, people)]
    assert cv2.absdiff(*greys).mean() < 4
    expected = Pipeline().detect(picture).boxes
    assert len(expected)
    np.testing.assert_allclose(boxes_of(answer), expected, atol=1e-3)


def test_the_answer_is_the_pipelines_under_the_images_header(node, camera, people):
    frame = image(people)
    frame.header.stamp.sec, frame.header.stamp.nanosec = 12, 34
    answer, found = node.ask(camera, frame), Pipeline().detect(people)
    assert len(found.boxes)
    np.testing.assert_allclose(boxes_of(answer), found.boxes, atol=1e-3)
    np.testing.assert_allclose(scores_of(answer), found.scores)
    assert answer.header == frame.header
    for detection in answer.detections:
        assert detection.header == frame.header
        assert detection.results[0].hypothesis.class_id == "person"
        assert detection.id == ""


def test_identities_last_while_tracking(node, camera, people):
    node.set(track=True)
    first, second = (node.ask(camera, image(np.roll(people, shift, 1))) for shift in (0, 3))
    identities = [detection.id for detection in first.detections]
    assert "" not in identities
    assert len(set(identities)) == len(identities)
    followed = [detection.id for detection in second.detections].index(identities[0])
    assert np.abs(boxes_of(second)[followed] - boxes_of(first)[0]).max() < 20


def test_each_frame_gets_one_answer_whatever_its_stamp_and_size(node, camera):
    node.set(track=True)
    node.ask(camera, plain())
    before, sent = len(node.answers), []
    for seconds, side in [(0, 1), (0, 200), (2**31 - 1, 63), (5, 300), (5, 300), (-3, 8)]:
        frame = plain(width=side, height=side)
        frame.header.stamp.sec = seconds
        assert not node.ask(camera, frame).detections
        sent.append(frame.header)
    assert [answer.header for answer in node.answers[before:]] == sent


def test_every_encoding_finds_the_same_people(node, camera, people):
    for encoding in ENCODINGS:
        frame = image(people, encoding, padding=3, big_endian=True, sensor_bits=12)
        assert_sees(node.ask(camera, frame), decode_raw(frame), people)


def test_a_jpeg_that_calls_itself_yuv422_finds_the_same_people(node, camera, people):
    frame = image(people, "yuv422")
    jpeg = cv2.imencode(".jpg", people)[1].tobytes()
    frame.data[: len(jpeg)] = array("B", jpeg)
    assert_sees(node.ask(camera, frame), decode_raw(frame), people)


def test_identities_outlast_a_flickering_maximum_and_a_controller(node, camera, people):
    node.set(track=True)
    frame, identities = image(people, "mono16", sensor_bits=10), []
    for brightest in (1023, 1024) * 4:
        np.frombuffer(frame.data, np.uint16)[:9] = brightest
        assert node.set(budget=2000 + brightest, deadline_ms=brightest).successful
        identities.append({detection.id for detection in node.ask(camera, frame).detections})
    assert set.intersection(*identities)
    assert node.log.count("budget is 302") < 8


def test_time_follows_the_stamps_unless_they_are_zero_or_do_not_advance():
    clock = FrameClock()
    frames = [(5, 0.0), (7, 0.1), (0, 0.4), (9, 0.5), (9, 0.7), (3, 0.8), (4, 9.0)]
    times = [clock.time_of(stamp * 10**9, arrival) for stamp, arrival in frames]
    np.testing.assert_allclose(np.diff(times), [2, 0.3, 0.1, 0.2, 0.1, 1])


def test_bad_frames_are_dropped_with_few_lines_that_name_each_cause(node, camera):
    short, depth, huge = plain(name="bad"), plain(name="bad"), plain(name="bad")
    short.data, depth.encoding, huge.width = array("B", b"x"), "32FC1", 2**32 - 1
    for _ in range(25):
        for frame in (short, depth, huge, Image()):
            camera.publish(frame)
        node.ask(camera, plain())
    assert not {"bad", ""} & set(names_of(node.answers[-25:]))
    for cause in ("bytes of data, but has 1", "'32FC1'", "64 megapixels", "is empty"):
        assert 1 <= node.log.count(cause) < 8
    status = node.status(lambda status: status.figures["bad_frames"] == "100")
    assert int(status.figures["dropped_frames"]) >= 100


def test_settings_that_would_exhaust_memory_cost_only_the_frame(node, camera, people):
    result = node.set(min_height=12)
    assert result.successful, result.reason
    camera.publish(image(np.zeros((2160, 3840, 3), np.uint8), "mono8"))
    node.wait_for_log("Dropped a frame: searching")
    assert node.usage("VmHWM") < 1e6
    node.set(min_height=0)
    assert node.ask(camera, image(people)).detections


@pytest.mark.parametrize(
    "change",
    [
        {"budget": 300},
        {"budget": 0.02, "sampler": "mspw", "seed": 7},
        {"threshold": 0},
        {"min_height": 150, "max_height": 170.5},
        {"region": [0.5, 0.0, 1.0, 1.0]},
        {"region": [0, 0, 1, 1], "threads": 2},
    ],
)
def test_a_setting_applies_from_the_next_frame(node, camera, people, change):
    assert node.set(**change).successful
    expected = Pipeline(**change).detect(people).boxes
    np.testing.assert_allclose(boxes_of(node.ask(camera, image(people))), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"budget": -1}, "budget must be from 0"),
        ({"budget": -1.0}, "budget out of range"),
        ({"budget": float("nan")}, "budget"),
        ({"budget": "lots"}, "budget must be a number"),
        ({"budget": None}, "budget must be a number"),
        ({"threshold": True}, "threshold must be a number"),
        ({"sampler": "random"}, "one of active, paper, mspw, sliding"),
        ({"region": [0.0, 1.0]}, "region must be 4 numbers"),
        ({"region": [0.9, 0.0, 0.1, 1.0]}, "xmin < xmax"),
        ({"min_height": 300, "max_height": 200}, "must not exceed"),
        ({"budget": 5, "max_rate": -1}, "max_rate must be from 0"),
        ({"targets": ["person", "yeti"]}, "targets has 'yeti', but this model finds person"),
        ({"targets": None}, "targets must be"),
        ({"detector": "nonesuch"}, "there is no detector 'nonesuch'"),
        ({"model": "/no/such.npz", "budget": 9}, "/no/such.npz"),
        ({"threads": 0}, "threads out of range"),
        ({"image_transport": "theora"}, "one of raw, compressed"),
        ({"autostart": False}, "read-only"),
    ],
)
def test_a_bad_value_is_refused_and_the_old_one_stays(node, camera, change, reason):
    before = {name: node.get(name) for name in change}
    result = node.set(**change)
    assert not result.successful
    assert reason in result.reason
    assert {name: node.get(name) for name in change} == before
    node.ask(camera, plain())


def test_parameters_have_descriptions_and_ranges(node):
    described = node.call("describe_parameters", names=list(PARAMETERS)).descriptors
    for declaration, descriptor in zip(PARAMETERS.values(), described, strict=True):
        assert descriptor.description == declaration.help
        if declaration.kind in (int, float):
            (limits,) = [*descriptor.integer_range, *descriptor.floating_point_range]
            assert (limits.from_value, limits.to_value) == declaration.range


def test_the_parameter_file_holds_every_default():
    stated = yaml.safe_load(re.sub("# (?=sampler:)", "", DEFAULTS.read_text()))
    stated = stated["/**"]["ros__parameters"]
    defaults = asdict(Settings(track=True)) | {option.name: option.default for option in OPTIONS}
    assert {name: PARAMETERS[name].checked(value) for name, value in stated.items()} == defaults


def test_diagnostics_give_the_windows_and_the_frames_age(rig, node, camera, people):
    node.set(budget=777, sampler="mspw")
    frame = image(people)
    frame.header.stamp.sec = rig.node.get_clock().now().to_msg().sec - 1000

    def describes_this_frame(status):
        node.ask(camera, frame)
        figures = status.figures
        return figures["budget"] == "777" and figures["frame_age_ms"].startswith("100")

    node.ask(camera, frame)
    figures = node.status(describes_this_frame).figures
    assert 0 < int(figures["windows"]) <= 777
    assert 0 < float(figures["search_ms"]) <= float(figures["latency_ms"])
    assert float(figures["rate_hz"]) > 0


def test_the_debug_image_is_the_frame_lightly_drawn_on(rig, node, camera, people):
    pictures = rig.listen(Image, f"{node.name}/debug_image")
    frame = image(people, "rgb8")
    node.wait_for(lambda: pictures.heard or not node.ask(camera, frame), "a debug image")
    node.ask(camera, frame)
    node.wait_for(lambda: pictures.heard[-1].header == frame.header, "the frame's debug image")
    rig.node.destroy_subscription(pictures)
    picture = pictures.heard[-1]
    assert picture.encoding == "bgr8"
    pixels = np.frombuffer(picture.data, np.uint8).reshape(picture.height, picture.width, 3)
    assert 0.5 < np.mean(pixels == people) < 0.999


def test_the_debug_image_comes_compressed_too(rig, node, camera, people):
    pictures = rig.listen(CompressedImage, f"{node.name}/debug_image/compressed")
    node.wait_for(lambda: pictures.heard or not node.ask(camera, image(people)), "a debug image")
    rig.node.destroy_subscription(pictures)
    expected = annotate(people, Pipeline().detect(people), windows=True, ids=False)
    picture = decode_compressed(pictures.heard[-1]).astype(int)
    # JPEG blurs the colours of fine dots, so it is judged by what it is nearest to.
    drawn, bare, swapped = (
        np.abs(picture - x).mean() for x in (expected, people, expected[..., ::-1])
    )
    assert drawn < min(bare, swapped)


def test_the_debug_image_shows_no_identities_without_track(rig, node, camera, people):
    assert node.set(track=False).successful
    pictures = rig.listen(Image, f"{node.name}/debug_image")
    frame = image(people, "rgb8")
    node.wait_for(lambda: pictures.heard or not node.ask(camera, frame), "a debug image")
    rig.node.destroy_subscription(pictures)
    expected = annotate(people, Pipeline().detect(people), windows=True, ids=False)
    np.testing.assert_array_equal(
        np.frombuffer(pictures.heard[-1].data, np.uint8), expected.ravel()
    )

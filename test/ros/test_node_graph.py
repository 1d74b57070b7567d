"""Publishers of every kind, names, and time."""

import os
import subprocess
import sys
from array import array
from pathlib import Path

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import ReliabilityPolicy
from rig import camera_process
from rosgraph_msgs.msg import Clock
from samples import boxes_of, image, plain
from sensor_msgs.msg import CameraInfo, CompressedImage

from active_sampling_ros import Pipeline

ROOT = Path(__file__).parents[2]
RELIABLE, BEST_EFFORT = ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT


@pytest.fixture(scope="module")
def running(rig):
    return rig.start()


@pytest.fixture
def node(running):
    """A node with its defaults, and no camera."""
    running.wait_for_log("Listening")
    running.answers.clear()
    yield running
    running.unplug_cameras()
    assert "Traceback" not in running.log


def subscribed_as(rig, topic):
    return [
        info.qos_profile.reliability for info in rig.node.get_subscriptions_info_by_topic(topic)
    ]


def test_the_subscription_follows_cameras_as_they_come_and_go(rig, node):
    for offers in ([BEST_EFFORT], [RELIABLE], [RELIABLE, BEST_EFFORT], [RELIABLE]):
        cameras = [node.camera(reliable=offer == RELIABLE) for offer in offers]
        topic, wanted = cameras[0].topic_name, offers[-1:]
        node.wait_for(lambda t=topic, w=wanted: subscribed_as(rig, t) == w, f"matching {offers}")
        for camera in cameras:
            node.connect(camera, plain())
            node.ask(camera, plain())
        node.unplug_cameras()
    assert "incompatible" not in node.log


def test_a_silence_is_explained(rig, node):
    elsewhere = node.camera("front/image")
    node.wait_for_log(f"Waiting for frames on {node.namespace}/image_raw: it has no publisher")
    status = node.status(lambda status: elsewhere.topic_name in status.message)
    assert status.level == DiagnosticStatus.ERROR

    wrong_type = node.camera(message_type=CompressedImage)
    node.status(lambda status: "publishes sensor_msgs/msg/CompressedImage" in status.message)
    rig.node.destroy_publisher(wrong_type)

    camera = node.camera()
    node.status(lambda status: f"/{rig.node.get_name()} publishes reliable" in status.message)
    node.connect(camera, plain())
    node.status(lambda status: node.ask(camera, plain()) and status.level == DiagnosticStatus.OK)


def test_the_calibration_is_checked_even_while_nobody_wants_positions(node):
    camera, info = node.connect(node.camera(), plain()), node.camera("camera_info", CameraInfo)
    for width, state in [(32, "ok"), (64, "64x32")]:

        def says_so(status, width=width, state=state):
            info.publish(CameraInfo(width=width, height=32, k=np.eye(3).ravel()))
            return node.ask(camera, plain()) and state in status.figures["camera_info"]

        node.status(says_so)


def test_qos_overrides_win(rig, start):
    topic = f"/overridden_{os.getpid()}"
    overrides = {
        f"qos_overrides.{topic}.subscription.reliability": "reliable",
        f"qos_overrides.{topic}.subscription.depth": 2,
        f"qos_overrides.{topic}_out.publisher.reliability": "best_effort",
    }
    remaps = ["-r", f"image_raw:={topic}", "-r", f"detections:={topic}_out"]
    node = start(arguments=remaps, **overrides)
    node.camera(topic, reliable=False)
    node.wait_for_log("publishes best_effort, but qos_overrides asks for reliable")
    assert set(subscribed_as(rig, topic)) == {RELIABLE}
    (publisher,) = rig.node.get_publishers_info_by_topic(f"{topic}_out")
    assert publisher.qos_profile.reliability == BEST_EFFORT


def test_two_cameras_with_a_node_each_one_of_them_compressed(start, people):
    raw = start(track=False)
    remap = ["-r", "image_raw:=rear/image"]
    packed = start(arguments=remap, image_transport="compressed", track=False)
    mirrored = people[:, ::-1]

    def png(picture):
        data = array("B", cv2.imencode(".png", picture)[1].tobytes())
        return CompressedImage(format="rgb8; png compressed bgr8", data=data)

    front = raw.connect(raw.camera(), plain())
    rear = packed.connect(packed.camera("rear/image/compressed", CompressedImage), png(people[:8]))
    rear.publish(CompressedImage(format="jpeg", data=array("B", b"no picture")))
    for answer, picture in [
        (raw.ask(front, image(people)), people),
        (packed.ask(rear, png(mirrored)), mirrored),
    ]:
        np.testing.assert_allclose(boxes_of(answer), Pipeline().detect(picture).boxes, atol=1e-3)
    assert "Dropped a frame: " in packed.log
    assert "not a JPEG" in packed.log
    assert raw.answers[-1].header != packed.answers[-1].header


def test_simulated_time_may_stand_still_and_jump_back(rig, start, people):
    node = start(use_sim_time=True, max_rate=50)
    node.status()
    clock, camera = node.camera("/clock", Clock), node.connect(node.camera(), plain())
    frame, tick = image(people), Clock()
    for seconds in (5000, 10):
        frame.header.stamp.sec, tick.clock.sec = seconds, seconds + 2

        def aged_by_that_clock(status):
            clock.publish(tick)
            assert node.ask(camera, frame).detections
            return status.figures.get("frame_age_ms") == "2000.00"

        node.status(aged_by_that_clock)


def test_the_example_prints_what_is_found(node, people):
    camera = node.connect(node.camera(), plain())
    script = ROOT / "examples" / "print_detections.py"
    command = [sys.executable, script, "--ros-args", "-r", f"__ns:={node.namespace}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as example:
        os.set_blocking(example.stdout.fileno(), False)
        printed = bytearray()

        def has_printed():
            node.ask(camera, image(people))
            printed.extend(example.stdout.read() or b"")
            return b"  person " in printed

        try:
            node.wait_for(has_printed, "the example's output")
        finally:
            example.terminate()
        assert example.wait(60) == 0


def test_a_camera_that_crashed_does_not_keep_it_best_effort(rig, node):
    """It comes last, since DDS goes on listing that camera."""
    topic = f"{node.namespace}/image_raw"
    with camera_process(topic, 32, 32) as crashing:
        node.wait_for(lambda: len(node.answers) > 15, "the first camera's frames")
        assert BEST_EFFORT in subscribed_as(rig, topic)
        crashing.kill()
    rig.spin(0.5)
    node.camera(reliable=True)
    node.wait_for(lambda: subscribed_as(rig, topic) == [RELIABLE], "a reliable subscription")
    assert rig.node.count_publishers(topic) == 2, "DDS itself had not yet noticed"

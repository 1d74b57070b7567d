"""Positions over real DDS, in a room that the tests make."""

import itertools
import os
import subprocess
import sys
from array import array
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile
from samples import boxes_of, image, plain
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, RegionOfInterest
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.ros.feeds import depth_of, lens_of

ROOT = Path(__file__).parents[2]
K = np.array([[600, 0, 320], [0, 610, 240], [0, 0, 1.0]])
TOPICS = {"detections_3d": Detection3DArray, "markers": MarkerArray, "points": PointCloud2}
_seconds = itertools.count(100)


def calibration(matrix=K, **fields):
    fields = {"width": 640, "height": 480, "distortion_model": "plumb_bob", **fields}
    return CameraInfo(k=np.ravel(matrix).astype(float), **fields)


def depth_message(metres, stamp=None, kind="<u2", padding=0):
    samples = (metres * (1 if "f" in kind else 1000)).astype(kind)
    rows = np.pad(samples.view(np.uint8), ((0, 0), (0, padding)))
    message = Image(height=metres.shape[0], width=metres.shape[1], step=rows.shape[1])
    message.encoding, message.is_bigendian = "32FC1" if "f" in kind else "16UC1", int(">" in kind)
    message.data, message.header.stamp = array("B", rows.tobytes()), stamp or Time()
    return message


class Room:
    """A node, its RGB-D camera and its subscribers. People stand before a wall."""

    def __init__(self, rig, people):
        self.rig, self.people, self.boxes = rig, people, Pipeline().detect(people).boxes
        self.node = node = rig.start(arguments=["-r", "image_raw:=rgb/image_raw"])
        self.camera = node.connect(node.camera("rgb/image_raw"), plain())
        self.heard = {}
        for name, kind in TOPICS.items():
            parent = node.namespace if name == "detections_3d" else node.name
            self.heard[name] = rig.listen(kind, f"{parent}/{name}").heard
        node.wait_for(lambda: self.show(people * 0) and all(self.heard.values()), "the outputs")
        self.without_calibration = self.look()
        self.first_status = node.status(lambda status: status.level == DiagnosticStatus.WARN)

        self.info = node.camera("rgb/camera_info", CameraInfo)
        self.depth = node.camera("depth")
        node.wait_for(
            lambda: self.calibrate() or self.sources(self.look(6.0)) == {"depth"}, "depth"
        )

    def calibrate(self, **fields):
        self.info.publish(calibration(**fields))
        self.rig.spin(0.05)

    def depths(self, metres):
        depth = np.full(self.people.shape[:2], metres + 3, np.float32)
        for left, top, right, bottom in self.boxes:
            centre = ((left + right) / 2, (top + bottom) / 2)
            cv2.ellipse(depth, (centre, (0.7 * (right - left), bottom - top), 0), metres, -1)
        return depth

    def show(self, picture, stamp=None):
        frame = image(picture)
        frame.header.stamp = stamp or Time(sec=next(_seconds))
        return self.node.ask(self.camera, frame)

    def look(self, metres=None, picture=None):
        """Each topic's answer to one frame."""
        stamp = Time(sec=next(_seconds))
        if metres:
            self.depth.publish(depth_message(self.depths(metres), stamp))
            self.rig.spin(0.05)
        return self.outputs(self.show(self.people if picture is None else picture, stamp))

    def outputs(self, answer):
        def answering(name):
            pairs = ((x, x.markers[0] if name == "markers" else x) for x in self.heard[name])
            return next((x for x, stamped in pairs if stamped.header == answer.header), None)

        self.node.wait_for(lambda: answering("markers") and answering("detections_3d"), "3-D")
        if len(answering("detections_3d").detections) == len(answer.detections):
            self.node.wait_for(lambda: answering("points"), "a cloud")
        self.rig.spin(0.05)
        return {"detections": answer, **{name: answering(name) for name in TOPICS}}

    @staticmethod
    def sources(outputs):
        return {x.text.split("(")[1][:-1] for x in outputs["markers"].markers if x.text}


def centres_of(outputs):
    centres = (x.bbox.center.position for x in outputs["detections_3d"].detections)
    return np.array([(centre.x, centre.y, centre.z) for centre in centres])


@pytest.fixture(scope="module")
def room(rig, people):
    return Room(rig, people)


def test_without_a_calibration_nothing_is_placed_and_nothing_says_clear(room):
    outputs, status = room.without_calibration, room.first_status
    assert outputs["detections"].detections and not outputs["detections_3d"].detections
    assert outputs["points"] is None
    assert "/rgb/camera_info is missing: it has no publisher" in status.message
    assert status.figures["position_source"] == "none" and "missing" in status.figures["depth"]


def test_depth_gives_boxes_markers_and_points(room):
    outputs = room.look(5.0)
    flat, solid = outputs["detections"].detections, outputs["detections_3d"].detections
    assert len(flat) >= 3 and [x.id for x in solid] == [x.id for x in flat]
    boxes, centres = boxes_of(outputs["detections"]), centres_of(outputs)
    assert centres[:, 2] == pytest.approx(5)
    assert (centres @ K.T)[:, :2] / 5 == pytest.approx((boxes[:, :2] + boxes[:, 2:]) / 2)
    for detection, original in zip(solid, flat, strict=True):
        (result,) = detection.results
        assert result.hypothesis == original.results[0].hypothesis
        assert result.pose.pose == detection.bbox.center and detection.header == original.header
        assert detection.bbox.size.y == pytest.approx(original.bbox.size_y * 5 / 610)
        assert np.linalg.eigvalsh(result.pose.covariance.reshape(6, 6)).min() > 0

    clearing, *markers = outputs["markers"].markers
    assert clearing.action == Marker.DELETEALL and all(x.lifetime.sec for x in markers)
    assert len({(x.ns, x.id) for x in markers}) == 2 * len(solid)
    assert [x.pose for x in markers if x.type == Marker.CUBE] == [x.bbox.center for x in solid]

    cloud = outputs["points"]
    points = np.frombuffer(cloud.data, "<f4").reshape(cloud.width, len(cloud.fields))
    assert (points[:, 2] <= 5).all() and (points[:, 2] > 4.4).all()
    assert (np.linalg.norm(points - centres[:, None], axis=2).min(axis=1) < 0.1).all()
    status = room.node.status(lambda status: status.figures["position_source"] == "depth")
    assert status.figures["camera_info"] == status.figures["depth"] == "ok"


def test_an_empty_room_is_clear(room):
    outputs = room.look(5.0, room.people * 0)
    assert outputs["points"].width == 0 and not outputs["detections_3d"].detections
    assert [marker.action for marker in outputs["markers"].markers] == [Marker.DELETEALL]


def test_depth_is_paired_by_its_stamp(room):
    second = next(_seconds)
    for milliseconds, metres in ((467, 4.0), (503, 5.0), (533, 6.0)):
        stamp = Time(sec=second, nanosec=milliseconds * 10**6)
        room.depth.publish(depth_message(room.depths(metres), stamp))
    room.rig.spin(0.1)
    answer = room.show(room.people, Time(sec=second, nanosec=500 * 10**6))
    assert centres_of(room.outputs(answer))[:, 2] == pytest.approx(5)


def test_depth_that_comes_after_the_detections_is_still_used(room):
    def is_used():
        room.look(4.0)
        late = depth_message(room.depths(5.0), Time(sec=next(_seconds)))
        answer = room.show(room.people, late.header.stamp)
        room.depth.publish(late)
        return np.allclose(centres_of(room.outputs(answer))[:, 2], 5)

    assert any(is_used() for _ in range(5))  # a busy machine may hold it up for too long


def test_without_depth_the_ground_or_the_size_is_used(room):
    measured, guessed = room.look(6.0), room.look()
    assert room.sources(guessed) == {"size"}
    variances = (
        x["detections_3d"].detections[0].results[0].pose.covariance[14] for x in (measured, guessed)
    )
    assert next(variances) < next(variances)
    assert room.node.set(camera_height_m=4.0, camera_pitch_deg=35.0).successful
    assert room.sources(room.look()) == {"ground"}
    status = room.node.status(lambda status: status.figures["position_source"] == "ground")
    assert "depth is" in status.figures["depth"]
    assert room.node.set(camera_height_m=0.0, camera_pitch_deg=0.0).successful


def test_wrongly_sized_depth_or_calibration_is_named(room):
    stamp = Time(sec=next(_seconds))
    room.depth.publish(depth_message(room.depths(5.0)[:240, :320], stamp))
    room.rig.spin(0.05)
    assert room.sources(room.outputs(room.show(room.people, stamp))) == {"size"}
    room.calibrate(width=1280, height=720)
    stamp = Time(sec=next(_seconds))
    room.depth.publish(depth_message(room.depths(5.0)[:240, :320], stamp))
    room.rig.spin(0.05)
    assert room.outputs(room.show(room.people, stamp))["points"] is None
    status = room.node.status(lambda status: "1280x720" in status.message)
    assert status.level == DiagnosticStatus.WARN and "320x240" in status.figures["depth"]
    room.calibrate()


def test_the_example_follows_somebody(room):
    script = ROOT / "examples" / "follow_person.py"
    command = [sys.executable, script, "--ros-args", "-r", f"__ns:={room.node.namespace}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as example:
        os.set_blocking(example.stdout.fileno(), False)
        try:
            printed = room.node.wait_for(lambda: room.look(5.0) and example.stdout.read(), "a line")
        finally:
            example.terminate()
        assert example.wait(60) == 0
    x = min(centres_of(room.look(5.0))[:, 0], key=abs)
    metres, bearing = printed.decode().split(":")[1].split("°")[0].split("m, bearing")
    assert float(metres) == pytest.approx(np.hypot(x, 5), abs=0.03)
    assert float(bearing) == pytest.approx(-np.degrees(np.arctan2(x, 5)), abs=1.5)


def test_a_rectified_topic_takes_p_from_a_latched_remapped_calibration(rig, start, people):
    node = start(arguments=["-r", "image_raw:=rgb/image_rect_color", "-r", "camera_info:=lens"])
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    info = rig.node.create_publisher(CameraInfo, f"{node.namespace}/lens", latched)
    info.publish(calibration(2 * K, d=[0.5] * 5, p=np.pad(K, ((0, 0), (0, 1))).ravel()))
    heard = rig.listen(Detection3DArray, f"{node.namespace}/detections_3d").heard
    camera = node.connect(node.camera("rgb/image_rect_color"), plain())
    node.set(track=False)
    node.wait_for(lambda: node.ask(camera, image(people)) and heard and heard[-1].detections, "3-D")
    expected = Pipeline().detect(people, camera_matrix=K).positions
    assert centres_of({"detections_3d": heard[-1]}) == pytest.approx(expected)


def test_binning_and_a_region_leave_a_ray_where_it_was():
    roi = RegionOfInterest(x_offset=100, y_offset=40, width=400, height=300)
    whole = lens_of(calibration(d=[-0.2, 0.05, 0, 0, 0]), (640, 480), rectified=False)
    info = calibration(d=[-0.2, 0.05, 0, 0, 0], roi=roi, binning_x=2, binning_y=4)
    rays = lens_of(info, (200, 75), rectified=False).rays(np.array([[30.0, 10.0]]))
    assert rays == pytest.approx(whole.rays(np.array([[160.0, 80.0]])), abs=1e-4)
    assert lens_of(
        calibration(distortion_model="equidistant", d=[0.0] * 5), (640, 480), False
    ).is_fisheye


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        (CameraInfo(), "uncalibrated"),
        (calibration(K * np.nan), "finite"),
        (calibration(distortion_model="omni", d=[1.0]), "'omni' is not supported"),
        (calibration(d=[1.0]), "distortion must be"),
    ],
)
def test_a_bad_calibration_is_named(info, cause):
    with pytest.raises(InputError, match=cause):
        lens_of(info, (640, 480), rectified=False)


@pytest.mark.parametrize("kind", ["<u2", ">u2", "<f4", ">f4"])
def test_depth_is_read_in_each_layout_and_refused_when_short(kind):
    metres = np.arange(12.0).reshape(3, 4)
    message = depth_message(metres, kind=kind, padding=3)
    assert np.array_equal(depth_of(message, (4, 3)), metres * (1 if "f" in kind else 1000))
    message.data = message.data[:-4]
    with pytest.raises(InputError, match="no 4x3 depth image"):
        depth_of(message, (4, 3))


def test_the_layouts_name_topics_that_the_node_has(room):
    displays = yaml.safe_load((ROOT / "config/active_sampling.rviz").read_text())
    monitor = yaml.safe_load((ROOT / "config/collision_monitor.yaml").read_text())
    topics = [x["Topic"]["Value"] for x in displays["Visualization Manager"]["Displays"][1:]]
    topics.append("/" + monitor["collision_monitor"]["ros__parameters"]["people"]["topic"])
    assert all(room.rig.node.count_publishers(room.node.namespace + topic) for topic in topics)

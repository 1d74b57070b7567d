"""The node over DDS, with the camera in another process. SOAK_SECONDS shortens the soak."""

import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
from common import in_new_process, section
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import Header

from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.ros.messages import image_message

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test" / "ros"))
from rig import LARGE_FRAMES, Rig  # noqa: E402

SIZES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)]
# Size, rate, whether it is reliable, and whether it loads the profile for large frames.
CAMERAS = [
    ((640, 480), 30, True, False),
    ((640, 480), 30, False, False),
    ((1280, 720), 15, True, False),
    ((1280, 720), 15, False, False),
    ((1920, 1080), 15, False, True),
]


class Stream:
    """A camera that plays the clip back and forth into a new node, and times each answer."""

    def __init__(self, rig, size, reliable, **parameters):
        self.rig, self.node = rig, rig.start(**parameters)
        pictures = read_clip()[: 80 if size[0] <= 1280 else 20]
        frames = [image_message(cv2.resize(picture, size), Header()) for picture in pictures]
        self.frames = frames + frames[-2:0:-1]
        self.camera = self.node.camera(reliable=reliable, depth=5)
        self.node.connect(self.camera, self.frames[0])
        self.rig.spin(0.5)
        self.node.detections.callback = self._note_answer
        self.restart()

    def restart(self):
        self.sent, self.milliseconds, self.answered = 0, [], set()
        self._began = time.monotonic(), self._cpu_seconds()

    def publish(self):
        frame = self.frames[self.sent % len(self.frames)]
        frame.header.frame_id = str(self.sent)
        frame.header.stamp = self.rig.node.get_clock().now().to_msg()
        self.sent += 1
        self.camera.publish(frame)

    def play(self, rate, seconds, between=lambda: None):
        began = time.monotonic()
        for count in range(1, round(rate * seconds) + 1):
            self.publish()
            between()
            self.rig.spin(began + count / rate - time.monotonic())
            if time.monotonic() > began + seconds + 1:
                break
        return time.monotonic() - began

    def one_at_a_time(self, count):
        for _ in range(count):
            self.publish()
            give_up = time.monotonic() + 5
            self.rig.wait_for(
                lambda end=give_up: str(self.sent - 1) in self.answered or time.monotonic() > end,
                "an answer",
            )

    def megabytes(self, field="VmRSS"):
        return round(self.node.usage(field) * 1024 / 1e6)

    def ages(self, *percentiles):
        ages = np.percentile(self.milliseconds or [np.nan], percentiles)
        return ", ".join(f"{age:.1f}" for age in ages)

    def share_of_a_core(self):
        began, used = self._began
        return f"{(self._cpu_seconds() - used) / (time.monotonic() - began):.1%}"

    def share_answered(self):
        self.rig.spin(0.5)
        return f"{len(self.answered) / self.sent:.1%}"

    def _cpu_seconds(self):
        fields = Path(f"/proc/{self.node.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _note_answer(self, answer):
        stamp = answer.header.stamp
        self.milliseconds.append((time.time_ns() - stamp.sec * 10**9 - stamp.nanosec) / 1e6)
        self.answered.add(answer.header.frame_id)


@contextmanager
def streaming(size=(640, 480), reliable=True, profile=False, **parameters):
    os.environ.update(LARGE_FRAMES if profile else {})
    with tempfile.TemporaryDirectory() as folder, closing(Rig(folder)) as rig:
        for name in LARGE_FRAMES:  # only the camera loads it
            os.environ.pop(name, None)
        yield Stream(rig, size, reliable, **parameters)


@section("The node")
def cameras(_):
    """The shipped clip, for 10 s, over Fast DDS with a `net.core.rmem_max` of 4 MB. The node has
    its defaults. Ages run from publishing a frame to receiving its detections.
    """
    yield "Camera", "Answered", "Age: median, p95, ms", "Share of a core"
    for camera in CAMERAS:
        yield in_new_process(one_camera, *camera)[0]  # a process reads its profile only once


def one_camera(size, rate, reliable, profile):
    kind = ("reliable" if reliable else "best effort") + ", with the profile" * profile
    with streaming(size, reliable, profile) as stream:
        stream.play(rate, 10)
        busy, name = stream.share_of_a_core(), f"{size[0]}×{size[1]}, {rate} Hz, {kind}"
        return name, stream.share_answered(), stream.ages(50, 95), busy


@section("The node, by frame size")
def sizes(_):
    """40 frames of the clip in `bgr8`, sent one at a time by a reliable camera."""
    yield "Frame", "Age: median, p95, ms", "Search, ms", "Peak MB"
    for size in SIZES:
        with streaming(size) as stream:
            stream.one_at_a_time(40)
            search = float(stream.node.status().figures["search_ms"])
            name = "×".join(map(str, size))
            yield name, stream.ages(50, 95), f"{search:.1f}", stream.megabytes("VmHWM")


@section("The node, over time and under abuse")
def soak(_):
    """No DDS profile is loaded. Overload is 1080p with `track` off, offered twice as fast as it is
    searched. The camera, DDS and the search then want more than two cores, and the oldest results
    are those whose search waited for one. A cycle is deactivate, clean up, configure and activate.
    """
    yield "What", "Measured"
    yield from steady(float(os.environ.get("SOAK_SECONDS", 600)))
    yield from overload()
    yield from cycles()
    yield from malformed()


def steady(seconds):
    with streaming(reliable=False) as stream:
        stream.play(30, seconds / 10)
        early = stream.megabytes()
        stream.play(30, seconds * 9 / 10)
        yield (
            f"Answered, of 640×480 best effort at 30 Hz for {seconds:g} s",
            stream.share_answered(),
        )
        yield "Age: median, p95, worst, ms", stream.ages(50, 95, 100)
        yield "MB early, and at the end", f"{early}, {stream.megabytes()}"


def overload():
    with streaming((1920, 1080), track=False) as stream:
        stream.one_at_a_time(30)
        rate = 2000 / float(stream.node.status().figures["search_ms"])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other_process:
            # That process's start and end would stall this one, which stamps the ages.
            calling = other_process.submit(time_parameter_calls, stream.node.name, 27)
            stream.play(rate, 6)
            stream.restart()
            elapsed = stream.play(rate, 20)
            rates = f"{stream.sent / elapsed:.0f}, {len(stream.milliseconds) / elapsed:.0f}"
            ages = stream.ages(50, 95, 100)
            while not calling.done():
                stream.play(rate, 1)
        yield "Overload: offered, answered, Hz", rates
        yield "Age: median, p95, worst, ms", ages
        yield "The slowest parameter call, ms", f"{max(calling.result()):.0f}"


def time_parameter_calls(name, seconds):
    """Set a parameter ten times a second, and return each call's milliseconds.

    Like `ros2 param set`, it runs in a process that is not busy sending frames.
    """
    with tempfile.TemporaryDirectory() as folder, closing(Rig(folder, os.getppid())) as rig:
        client = rig.node.create_client(SetParameters, f"{name}/set_parameters")
        rig.wait_for(client.service_is_ready, "the node's parameters")
        rig.spin(1)
        change = Parameter("max_rate", value=0).to_parameter_msg()
        milliseconds, end = [], time.monotonic() + seconds
        while (began := time.monotonic()) < end:
            rig.wait_for(
                client.call_async(SetParameters.Request(parameters=[change])).done, "a reply"
            )
            milliseconds.append(1000 * (time.monotonic() - began))
            rig.spin(0.1)
        return milliseconds


def cycles():
    with streaming() as stream:
        node, refused, usage = stream.node, 0, []
        stream.rig.node.create_timer(1 / 30, stream.publish)
        for _ in range(100):
            steps = ("deactivate", "cleanup", "configure", "activate")
            refused += sum(not node.change(step) for step in steps)
            stream.answered.clear()
            node.wait_for(lambda: len(stream.answered) >= 2, "answers")
            usage.append(f"{node.usage('Threads')}, {stream.megabytes()}")
        yield "Errors in 100 cycles", refused + node.log.count("[ERROR]")
        yield "Threads and MB after 10 cycles, and after 100", f"{usage[9]}; {usage[99]}"


def malformed():
    faults = [
        ("data", array("B", bytes(1000))),
        ("encoding", "32FC1"),
        ("step", 7),
        ("width", 0),
        ("height", 2**31),
    ]
    bad = [image_message(np.zeros((48, 64, 3), np.uint8), Header(frame_id="bad")) for _ in faults]
    for frame, (field, value) in zip(bad, faults, strict=True):
        setattr(frame, field, value)
    endless = itertools.cycle(bad)

    with streaming() as stream:

        def publish_four():
            for frame in itertools.islice(endless, 4):
                stream.camera.publish(frame)

        stream.play(30, 250 / 30, publish_four)
        yield "Answered, of 250 good frames among 1,000 malformed", stream.share_answered()

"""Time the node over DDS, with the camera in another process. Run it on a quiet machine.

./run python benchmarks/soak.py                  ten minutes at 30 Hz, overload, cycles, bad frames
./run python benchmarks/soak.py --seconds 30     the same, with a shorter first part
./run python benchmarks/soak.py --parts sizes    latency and memory from 320x240 to 4K
"""

import argparse
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import Header

from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.ros.messages import image_message

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test" / "ros"))
from rig import LARGE_FRAMES, Rig  # noqa: E402

SIZES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)]


class Stream:
    """A camera that plays the clip back and forth into a new node, and times each answer."""

    def __init__(self, rig, options, size=(640, 480), grey=False, **parameters):
        self.rig, self.node = rig, rig.start(**parameters)
        pictures = read_clip()[: 80 if size[0] <= 1920 else 20]
        pictures = (cv2.cvtColor(p, cv2.COLOR_BGR2GRAY) if grey else p for p in pictures)
        frames = [image_message(cv2.resize(picture, size), Header()) for picture in pictures]
        self.frames = frames + frames[-2:0:-1]
        self.camera = self.node.camera(reliable=not options.best_effort, depth=10)
        self.node.connect(self.camera, self.frames[0])
        self.rig.spin(1)
        self.node.detections.callback = self._note_answer
        self.restart()

    def restart(self):
        self.sent, self.milliseconds, self.answered = 0, [], set()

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
        return self.node.usage(field) * 1024 / 1e6

    def percentiles(self):
        p50, p95, worst = np.percentile(self.milliseconds or [np.nan], [50, 95, 100])
        return f"median {p50:.1f} ms, p95 {p95:.1f} ms, worst {worst:.1f} ms"

    def share_answered(self):
        self.rig.spin(1)
        return f"{len(self.answered)} of {self.sent} ({len(self.answered) / self.sent:.2%})"

    def _note_answer(self, answer):
        stamp = answer.header.stamp
        self.milliseconds.append((time.time_ns() - stamp.sec * 10**9 - stamp.nanosec) / 1e6)
        self.answered.add(answer.header.frame_id)


def show(what, value):
    print(f"  {what:<46}{value}", flush=True)


def cpu_seconds(node):
    fields = Path(f"/proc/{node.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def steady(rig, options):
    print(f"640x480 at 30 Hz for {options.seconds:g} s")
    stream = Stream(rig, options)
    settling, cpu = min(60, options.seconds / 2), cpu_seconds(stream.node)
    stream.play(30, settling)
    settled = stream.megabytes()
    stream.play(30, options.seconds - settling)
    show(
        "the node's share of one core", f"{(cpu_seconds(stream.node) - cpu) / options.seconds:.0%}"
    )
    show("frames answered", stream.share_answered())
    show("from publishing to receiving", stream.percentiles())
    show(
        "resident memory",
        f"{settled:.1f} MB at {settling:g} s, {stream.megabytes():.1f} MB at the end,"
        f" peak {stream.megabytes('VmHWM'):.1f} MB",
    )


def overload(rig, options):
    print("1920x1080 with track off, offered twice as fast as it is searched")
    stream = Stream(rig, options, (1920, 1080), track=False)
    stream.one_at_a_time(30)
    figures = stream.node.status().figures
    transport = np.median(stream.milliseconds) - float(figures["latency_ms"])
    rate = 2000 / float(figures["search_ms"])

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other_process:
        # That process's start and end would stall this one, which stamps the ages.
        calling = other_process.submit(time_parameter_calls, stream.node.name, 27)
        stream.play(rate, 6)
        stream.restart()
        elapsed = stream.play(rate, 10)
        halfway, memory = len(stream.milliseconds), stream.megabytes()
        elapsed += stream.play(rate, 10)
        ages, offered = stream.milliseconds[:], stream.sent
        while not calling.done():
            stream.play(rate, 1)
    calls = calling.result()
    show("offered, answered", f"{offered / elapsed:.1f} Hz, {len(ages) / elapsed:.1f} Hz")
    search = float(stream.node.status().figures["search_ms"])
    show("median search, transport", f"{search:.1f} ms, {transport:.1f} ms")
    show("three searches plus transport", f"{3 * search + transport:.1f} ms")
    show("age of the results", stream.percentiles())
    show(
        "median age and memory, early and late",
        f"{np.median(ages[:halfway]):.1f} ms and {memory:.1f} MB,"
        f" {np.median(ages[halfway:]):.1f} ms and {stream.megabytes():.1f} MB",
    )
    show(f"slowest of {len(calls)} parameter calls", f"{max(calls):.1f} ms")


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


def cycles(rig, options):
    print("100 cycles of deactivate, clean up, configure and activate, with frames at 30 Hz")
    stream = Stream(rig, options)
    node, refused, usage = stream.node, 0, []
    timer = rig.node.create_timer(1 / 30, stream.publish)
    for _ in range(100):
        steps = ("deactivate", "cleanup", "configure", "activate")
        refused += sum(not node.change(step) for step in steps)
        stream.answered.clear()
        node.wait_for(lambda: len(stream.answered) >= 2, "answers")
        usage.append(f"{node.usage('Threads')} threads and {stream.megabytes():.1f} MB")
    rig.node.destroy_timer(timer)
    show("refused transitions, errors logged", f"{refused}, {node.log.count('[ERROR]')}")
    for number in (1, 10, 50, 100):
        show(f"after cycle {number}", usage[number - 1])


def malformed(rig, options):
    print("1,000 malformed frames, four after each good one at 30 Hz")
    stream = Stream(rig, options)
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

    def publish_four():
        for frame in itertools.islice(endless, 4):
            stream.camera.publish(frame)

    stream.play(30, 250 / 30, publish_four)
    show("good frames answered", stream.share_answered())
    counted = stream.node.status().figures["bad_frames"]
    show("bad frames counted, answered", f"{counted}, {'some' if 'bad' in stream.answered else 0}")
    lines = stream.node.log.count("Dropped a frame")
    show("lines logged, state, exit code", f"{lines}, {stream.node.state()}, {stream.node.stop()}")


def sizes(rig, options):
    print("From publishing to receiving, over 60 frames sent one at a time")
    for (width, height), grey in itertools.product(SIZES, (True, False)):
        stream = Stream(rig, options, (width, height), grey)
        stream.one_at_a_time(60)
        search = float(stream.node.status().figures["search_ms"])
        show(
            f"{width}x{height} {'mono8' if grey else 'bgr8'}, {len(stream.answered)} answered",
            f"{stream.percentiles()}; search {search:.1f} ms; {stream.megabytes('VmHWM'):.0f} MB",
        )
        rig.remotes.pop().close()


def main():
    parts = {part.__name__: part for part in (steady, overload, cycles, malformed, sizes)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts)[:-1])
    parser.add_argument("--seconds", type=float, default=600, help="how long `steady` lasts")
    parser.add_argument("--best-effort", action="store_true", help="the camera's reliability")
    parser.add_argument("--profile", action="store_true", help="load the Fast DDS profile")
    options = parser.parse_args()
    if options.profile:
        os.environ.update(LARGE_FRAMES)
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder, closing(Rig(folder)) as rig:
            parts[name](rig, options)


if __name__ == "__main__":
    main()

"""`./run demo`: the real node in a process of its own, fed and heard over DDS."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import rclpy
from ament_index_python import get_package_prefix
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2D, Detection2DArray

from active_sampling_ros.demo.show import DemoError, Sighting, exit_code_of, make_parser, show
from active_sampling_ros.media.encodings import decode_raw
from active_sampling_ros.ros.clip_player import Player

PACKAGE = "active_sampling_ros"
DOMAINS = range(1, 102)  # their ports are clear of Linux's ephemeral ones
START_SECONDS = 600.0  # the first start compiles the kernels, perhaps on a small board
ANSWER_SECONDS = 60.0
RESEND_SECONDS = 0.25


class NodeFinder:
    """Plays the camera to the node, and listens to it."""

    def __init__(self, node_process: subprocess.Popen[bytes]) -> None:
        self._process = node_process
        self._player = player = Player()
        self._latest: dict[type, Any] = {}
        self._topics = {Detection2DArray: "/detections", Image: "/active_sampling/debug_image"}
        for kind, topic in self._topics.items():
            player.create_subscription(kind, topic, self._receive, 10)
        service = "/active_sampling/set_parameters"
        self._parameters: Any = player.create_client(SetParameters, service)

    def connect(self, frame: np.ndarray) -> None:
        """Wait until both topics answer. Whatever is sent before DDS has matched them is lost."""
        self._wait("start", self._player.images.get_subscription_count, START_SECONDS)
        resend = self._player.create_timer(RESEND_SECONDS, lambda: self._player.play(frame))
        self._wait("answer", lambda: len(self._latest) == len(self._topics))
        self._player.destroy_timer(resend)

    def set_budget(self, windows: int) -> None:
        budget = Parameter("budget", value=windows).to_parameter_msg()
        self._wait("offer its parameters", self._parameters.service_is_ready)
        reply = self._parameters.call_async(SetParameters.Request(parameters=[budget]))
        self._wait("take the budget", reply.done)
        (result,) = reply.result().results
        if not result.successful:
            raise DemoError(f"the node refused the budget: {result.reason}")

    def search(self, frame: np.ndarray) -> tuple[list[Sighting], np.ndarray]:
        header = self._player.play(frame)
        self._wait("answer", lambda: all(x.header == header for x in self._latest.values()))
        detections = self._latest[Detection2DArray].detections
        return [_sighting(detection) for detection in detections], decode_raw(self._latest[Image])

    def _receive(self, message: Any) -> None:
        self._latest[type(message)] = message

    def _wait(self, what: str, done: Callable[[], Any], seconds: float = ANSWER_SECONDS) -> None:
        give_up_at = monotonic() + seconds
        while not done():
            if self._process.poll() is not None:
                raise DemoError(f"the node ended with code {self._process.returncode}")
            if monotonic() > give_up_at:
                raise DemoError(f"the node did not {what} within {seconds:.0f} s")
            rclpy.spin_once(self._player, timeout_sec=0.1)


def _sighting(detection: Detection2D) -> Sighting:
    best, centre = detection.results[0].hypothesis, detection.bbox.center.position
    return Sighting(best.class_id, detection.id, best.score, centre.x, centre.y)


def isolate(domain: int | None) -> int:
    """Keep this process and its children to one machine and domain, and return the domain.

    The clip's people must not turn up on the `/detections` of a robot that is running.
    """
    if domain is None:
        unused = [other for other in DOMAINS if str(other) != os.environ.get("ROS_DOMAIN_ID")]
        domain = unused[os.getpid() % len(unused)]
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS"):
        os.environ.pop(name, None)
    os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    return domain


def main() -> None:
    parser = make_parser()
    parser.add_argument(
        "--domain",
        type=int,
        choices=range(233),
        metavar="ID",
        help="the ROS domain, to watch from another terminal (default: one of the demo's own)",
    )
    options = parser.parse_args()
    print(f"Starting active_sampling_node in ROS domain {isolate(options.domain)}.", flush=True)
    executable = Path(get_package_prefix(PACKAGE), "lib", PACKAGE, "active_sampling_node")
    command = [str(executable)]
    if options.model:  # quoted, since ROS reads it as YAML
        command += ["--ros-args", "-p", f"model:={json.dumps(options.model, ensure_ascii=False)}"]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command))
        stack.callback(process.terminate)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        finder = NodeFinder(process)
        finder.connect(np.zeros((480, 640, 3), np.uint8))
        print("Playing the clip on /image_raw. This is what arrives on /detections.")
        show(finder, options)


if __name__ == "__main__":
    sys.exit(exit_code_of(main))

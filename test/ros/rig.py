"""Node processes, and one ROS node of our own that plays their camera, subscriber and manager.

The tests and the soak benchmark share it. Traffic stays on this machine, in its own domain.
"""

import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import (
    DescribeParameters,
    GetParameters,
    SetParameters,
    SetParametersAtomically,
)
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

PATIENCE = 180  # seconds; the first start compiles the kernels, perhaps on a busy machine
CONFIG = Path(__file__).resolve().parents[2] / "config"
LARGE_FRAMES = dict.fromkeys(
    ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"),
    str(CONFIG / "fastdds_large_frames.xml"),
)
SERVICES = {
    "change_state": ChangeState,
    "describe_parameters": DescribeParameters,
    "get_parameters": GetParameters,
    "get_state": GetState,
    "set_parameters": SetParameters,
    "set_parameters_atomically": SetParametersAtomically,
}
_numbers = itertools.count(1)


@contextmanager
def camera_process(topic, width, height, rate=30, environment=()):
    """A best-effort camera with DDS's default settings, in a process of its own."""
    script = Path(__file__).with_name("driver.py")
    command = [sys.executable, script, topic, *map(str, (width, height, rate))]
    with subprocess.Popen(command, env=os.environ | dict(environment)) as process:
        try:
            yield process
        finally:
            process.terminate()


class Rig:
    def __init__(self, folder, owner=None):
        """The domain follows from the process `owner`, which is this one by default."""
        self.folder = Path(folder)
        self._environment = dict(os.environ)
        os.environ.update(
            ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
            ROS_DOMAIN_ID=str(40 + (owner or os.getpid()) % 20),
            ROS_LOG_DIR=str(folder),
        )
        os.environ.pop("ROS_STATIC_PEERS", None)
        if os.environ.get("ROS_DISTRO") == "humble":
            os.environ["ROS_LOCALHOST_ONLY"] = "1"
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = rclpy.create_node(f"rig_{os.getpid()}", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.remotes = []

    def start(self, *arguments, **options):
        self.remotes.append(Remote(self, *arguments, **options))
        return self.remotes[-1]

    def spin(self, seconds):
        end = time.monotonic() + seconds
        self._executor.spin_once(0)
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(left)

    def wait_for(self, condition, what, patience=PATIENCE):
        """Spin until `condition()` is true, and return its value."""
        end = time.monotonic() + patience
        while not (value := condition()):
            if time.monotonic() > end:
                raise TimeoutError(f"waited {patience} s for {what}")
            self._executor.spin_once(0.05)
        return value

    def listen(self, message_type, topic, qos=100):
        """A subscription whose `heard` list grows with each message."""
        heard = []
        subscription = self.node.create_subscription(message_type, topic, heard.append, qos)
        subscription.heard = heard
        return subscription

    def close(self):
        for remote in self.remotes:
            remote.close()
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)
        os.environ.clear()
        os.environ.update(self._environment)


class Remote:
    """A node in a process and a namespace of its own."""

    def __init__(
        self, rig, entry="active_sampling", arguments=(), environment=(), prelude="", **parameters
    ):
        """`prelude` is Python that the process runs first."""
        self._rig = rig
        self.namespace = f"/robot_{os.getpid()}_{next(_numbers)}"
        self.name = f"{self.namespace}/{entry}"
        code = (
            f"{prelude}\nimport sys, active_sampling_ros.ros.main as main; sys.exit(main.{entry}())"
        )
        command = [sys.executable, "-c", code, "--ros-args", "-r", f"__ns:={self.namespace}"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={value}"]
        self._log = rig.folder / f"{self.namespace[1:]}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *arguments], stdout=log, stderr=log, env=os.environ | dict(environment)
            )
        # Made now, so that the node knows each before its first request: else the reply is lost.
        self._clients = {
            service: rig.node.create_client(service_type, f"{self.name}/{service}")
            for service, service_type in SERVICES.items()
        }
        self._cameras = []
        self.detections = rig.listen(Detection2DArray, f"{self.namespace}/detections")
        self._statuses = rig.listen(DiagnosticArray, "/diagnostics")
        self.answers = self.detections.heard

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, condition, what, patience=PATIENCE):
        """As the rig's, but it gives up when the process ends, and shows the node's log."""

        def while_running():
            code = self.process.poll()
            value = condition()
            assert value or code is None, f"the node exited with {code} before {what}\n{self.log}"
            return value

        try:
            return self._rig.wait_for(while_running, what, patience)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log}") from None

    def wait_for_log(self, text, times=1):
        self.wait_for(lambda: self.log.count(text) >= times, f"the line {text!r}")

    def status(self, wanted=lambda status: True):
        """The next diagnostic status that is `wanted`, with its values in the dict `figures`."""
        self._rig.spin(0.05)
        self._statuses.heard.clear()

        def matching():
            ours = (s for array in self._statuses.heard for s in array.status)
            ours = (Status(s) for s in ours if s.name.startswith(self.name[1:]))
            return next(filter(wanted, ours), None)

        return self.wait_for(matching, "a status")

    def call(self, service, **fields):
        future = self.request(service, **fields)
        self.wait_for(future.done, f"an answer from {service}")
        return future.result()

    def request(self, service, **fields):
        client = self._clients[service]
        self.wait_for(client.service_is_ready, service)
        return client.call_async(client.srv_type.Request(**fields))

    def state(self):
        return self.call("get_state").current_state.label

    def change(self, transition):
        """Ask for a transition by its label or its number, and say whether it succeeded."""
        which = {"label" if isinstance(transition, str) else "id": transition}
        return self.call("change_state", transition=Transition(**which)).success

    def set(self, **values):
        """Set parameters, all or none. The result has `successful` and `reason`."""
        changes = [
            Parameter(name, value=value).to_parameter_msg() for name, value in values.items()
        ]
        return self.call("set_parameters_atomically", parameters=changes).result

    def get(self, name):
        (value,) = self.call("get_parameters", names=[name]).values
        return parameter_value_to_python(value)

    def camera(self, topic="image_raw", message_type=Image, reliable=True, depth=100):
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        topic = topic if topic.startswith("/") else f"{self.namespace}/{topic}"
        qos = QoSProfile(depth=depth, reliability=reliability)
        self._cameras.append(self._rig.node.create_publisher(message_type, topic, qos))
        return self._cameras[-1]

    def connect(self, camera, frame):
        """Offer `frame` until it is answered: DDS loses what is sent before both ends have met."""
        self.wait_for(camera.get_subscription_count, "the node to subscribe")
        before, end = len(self.answers), time.monotonic() + PATIENCE
        while len(self.answers) == before:
            assert time.monotonic() < end, f"no frame was answered\n{self.log}"
            camera.publish(frame)
            self._rig.spin(0.1)
        return camera

    def ask(self, camera, frame):
        """Publish `frame` once, under a `frame_id` of its own, and return its answer."""
        frame.header.frame_id = name = f"frame_{next(_numbers)}"
        camera.publish(frame)
        self.wait_for(lambda: self.answers and self.answers[-1].header.frame_id == name, name)
        return self.answers[-1]

    def usage(self, field):
        """A number from the process's status file, such as VmRSS in kB, or Threads."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))

    def stop(self, signal_number=signal.SIGINT):
        """Send Ctrl-C, and return the exit code."""
        self.process.send_signal(signal_number)
        return self.process.wait(PATIENCE)

    def unplug_cameras(self):
        while self._cameras:
            self._rig.node.destroy_publisher(self._cameras.pop())

    def close(self):
        try:
            self.stop()
        finally:
            self.process.kill()
        node = self._rig.node
        for client in self._clients.values():
            node.destroy_client(client)
        self.unplug_cameras()
        node.destroy_subscription(self.detections)
        node.destroy_subscription(self._statuses)


class Status:
    def __init__(self, status):
        self.level, self.message = status.level, status.message
        self.figures = {pair.key: pair.value for pair in status.values}

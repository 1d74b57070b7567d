"""The launch files, under launch_testing: which nodes start, with what parameters and topics."""

import shutil
import tempfile
import unittest
from array import array
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import pytest

# Not `launch`: this package's launch/ folder would pass for it.
pytest.importorskip(
    "launch_testing", reason="launch_testing is not installed: it comes with ROS, and has no wheel"
)

import launch_testing.actions
import launch_testing.asserts
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rig import Rig
from samples import image
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.ros.arguments import DECLARED, WIRING

LAUNCH_FILES = Path(get_package_share_directory("active_sampling_ros"), "launch")
MODEL = str(files("active_sampling_ros") / "models" / "hog_people.npz")
NAV2 = (("params_file", "nav2_params.yaml"), ("use_sim_time", "false"), ("namespace", "nav"))
PATIENCE = 300  # seconds: three nodes may be compiling at once


class Case(NamedTuple):
    launch_file: str
    includes: list  # the arguments of each
    parameter_file: str
    camera: str  # the topic that the test feeds; empty where the launch file has a camera
    nodes: dict  # name: the topic that it answers on, and its parameters
    parent: tuple = ()  # the including file's own arguments, each with its value


CASES = {
    "defaults": Case(
        "active_sampling.launch.py",
        [{}],
        "",
        "/image_raw",
        {"/active_sampling": ("/detections", {"budget": 0, "model": "", "use_sim_time": False})},
    ),
    "unset arguments leave the file alone": Case(
        "active_sampling.launch.py",
        [{"namespace": "left", "image_topic": "rectified"}],
        f"/**: {{ros__parameters: {{budget: 2500, model: '{MODEL}', use_sim_time: true}}}}",
        "/left/rectified",
        {
            "/left/active_sampling": (
                "/left/detections",
                {"budget": 2500, "model": MODEL, "use_sim_time": True},
            )
        },
    ),
    "arguments override the file": Case(
        "compare.launch.py",
        [
            {
                "namespace": "/rover",
                "image_topic": "/camera/image",
                "budget": "0.25",
                "detector": "hog",
                "model": MODEL,
                "use_sim_time": "False",
            }
        ],
        # Integers, by name before the wildcard, by name after it, and by the wildcard alone.
        """
        /rover/mspw: {ros__parameters: {budget: 1, detector: absent}}
        /**: {ros__parameters: {budget: 2, model: absent, use_sim_time: true, sampler: paper}}
        /rover/sliding_window: {ros__parameters: {budget: 3, detector: absent}}
        """,
        "/camera/image",
        {
            f"/rover/{name}": (
                f"/rover/{name}/detections",
                {"sampler": sampler, "budget": 0.25, "model": MODEL, "use_sim_time": False},
            )
            for name, sampler in [
                ("active_sampling", "active"),
                ("mspw", "mspw"),
                ("sliding_window", "sliding"),
            ]
        },
    ),
    "two includes under a robot's own arguments": Case(
        "active_sampling.launch.py",
        [
            {"namespace": "cars", "detector": "hos", "threshold": "0.9", "max_rate": "2"}
            | {"image_transport": "compressed", "region": "[0, 0.5, 1, 1]", "targets": "car"},
            {"namespace": "people", "image_topic": "/front"},
        ],
        "",
        "/front",
        {
            "/cars/active_sampling": (
                "",
                {"detector": "hos", "threshold": 0.9, "max_rate": 2, "use_sim_time": True}
                | {"image_transport": "compressed", "region": [0, 0.5, 1, 1], "targets": "car"},
            ),
            "/people/active_sampling": (
                "/people/detections",
                {"detector": "channels", "threshold": 0.4, "max_rate": 0, "use_sim_time": True}
                | {"model": "", "autostart": True},
            ),
        },
        (
            ("model", "standard"),
            ("use_sim_time", "true"),
            ("autostart", "false"),
            ("threshold", "0.4"),
        ),
    ),
    "a network, in the namespace that its parent pushes": Case(
        "active_sampling.launch.py",
        [{"model": "best.onnx", "targets": "person,dog", "active_sampling_autostart": "false"}],
        "",
        "",
        {
            "/rover/active_sampling": (
                "",
                {"model": "best.onnx", "targets": "person,dog", "autostart": False},
            )
        },
        (("namespace", "rover"),),
    ),
    "demo": Case(
        "demo.launch.py",
        [{"namespace": "show", "image_topic": "clip", "budget": "2000"}],
        "",
        "",
        {"/show/active_sampling": ("/show/detections", {"budget": 2000})},
    ),
}


def includes(launch_file, *argument_sets):
    source = PythonLaunchDescriptionSource(str(LAUNCH_FILES / launch_file))
    return [IncludeLaunchDescription(source, launch_arguments=x.items()) for x in argument_sets]


def declared(defaults):
    return [DeclareLaunchArgument(name, default_value=value) for name, value in defaults]


@pytest.mark.launch_test
@launch_testing.parametrize("title", list(CASES))
def generate_test_description(title):
    case, rigs, left = CASES[title], [], {}

    def note_what_is_left(context):
        left.update(context.launch_configurations)

    # A description is also generated just to be checked, so the rig waits for the launch.
    def start(context):
        rigs.append(Rig(tempfile.mkdtemp(prefix="launch test ")))
        file = {}
        if case.parameter_file:
            file["params_file"] = str(rigs[0].folder / "parameters.yaml")
            Path(file["params_file"]).write_text(case.parameter_file)
        return includes(case.launch_file, *(arguments | file for arguments in case.includes))

    pushes = [PushRosNamespace(value) for name, value in case.parent if name == "namespace"]
    actions = [*declared(case.parent), *pushes, OpaqueFunction(function=start)]
    actions += [*declared(NAV2), OpaqueFunction(function=note_what_is_left)]
    actions.append(launch_testing.actions.ReadyToTest())
    return LaunchDescription(actions), {"case": case, "rigs": rigs, "left": left}


class TestRunning(unittest.TestCase):
    def test_each_node_has_its_parameters(self, case, rigs):
        (rig,) = rigs
        for name, (_, expected) in case.nodes.items():
            client = rig.node.create_client(GetParameters, f"{name}/get_parameters")
            rig.wait_for(client.service_is_ready, name, PATIENCE)
            reply = client.call_async(GetParameters.Request(names=list(expected)))
            rig.wait_for(reply.done, f"the parameters of {name}", PATIENCE)
            values = map(parameter_value_to_python, reply.result().values)
            values = [list(x) if isinstance(x, array) else x for x in values]
            assert dict(zip(expected, values, strict=True)) == expected

    def test_a_later_include_sees_its_own_defaults_and_the_parents(self, case, left):
        ours = {name: left[name] for name in left.keys() & {*DECLARED, *WIRING, "autostart"}}
        assert ours == dict(NAV2 + case.parent)

    def test_every_argument_is_shown(self, case):
        (include,) = includes(case.launch_file, {})
        shown = {argument.name for argument in LaunchDescription([include]).get_launch_arguments()}
        assert shown == {*DECLARED, *WIRING}

    def test_each_node_finds_people(self, case, rigs):
        (rig,) = rigs
        if case.camera:
            camera = rig.node.create_publisher(Image, case.camera, 1)
            frame = image(read_clip()[20])
            rig.node.create_timer(0.3, lambda: camera.publish(frame))
        for topic in filter(None, (topic for topic, _ in case.nodes.values())):
            heard = rig.listen(Detection2DArray, topic).heard
            rig.wait_for(lambda heard=heard: any(x.detections for x in heard), topic, PATIENCE)


@launch_testing.post_shutdown_test()
class TestEnded(unittest.TestCase):
    def test_every_process_exits_with_zero(self, proc_info, rigs):
        (rig,) = rigs
        rig.close()
        shutil.rmtree(rig.folder)
        launch_testing.asserts.assertExitCodes(proc_info)

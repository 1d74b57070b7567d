"""What the launch files make of their arguments. It needs no launch."""

import subprocess
import sys

import pytest
import yaml

from active_sampling_ros import InputError
from active_sampling_ros.detectors import discovery
from active_sampling_ros.ros import arguments
from active_sampling_ros.ros.arguments import DECLARED, parameter_file, read_arguments
from active_sampling_ros.ros.options import PARAMETERS


def passed(**given):
    return read_arguments(given, passed=given)


def test_every_parameter_is_an_argument_and_none_is_set_by_default():
    assert not passed(**dict.fromkeys(DECLARED, "")).parameters
    assert {entry.name for entry in DECLARED.values()} == {*PARAMETERS, "use_sim_time"}
    for name, entry in DECLARED.items():
        if entry.default not in ("", ()):
            (value,) = passed(**{name: str(entry.default)}).parameters.values()
            assert entry.checked(value) == entry.default


def test_it_loads_without_numba_and_knows_what_discovery_does():
    code = (
        f"import sys; sys.modules['numba'] = sys.modules['cv2'] = None; import {arguments.__name__}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert set(arguments.BUILT_IN) == set(discovery.BUILT_IN)
    for name in discovery.DOWNLOADS:
        assert passed(model=name).parameters == {"model": name}


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max_rate", "2", 2.0),
        ("track", "False", False),
        ("region", "[0, 0.5, 1, 1]", [0, 0.5, 1, 1]),
        ("region", "0 0.5 1 1", [0, 0.5, 1, 1]),
        ("targets", "person, traffic light", "person,traffic light"),
        ("targets", "['person', \"7\"]", "person,7"),
        ("targets", "[]", ""),
        *(("model", x, x) for x in ("sheep.npz", "best.ONNX", "best.pt", "/no/such", "yolov8n")),
    ],
)
def test_values(name, text, value):
    for names in ([name], []):
        assert read_arguments({name: text}, names).parameters == {name: value}


@pytest.mark.parametrize(
    ("name", "text"), [("threshold", "high"), ("threads", "0"), ("region", "eu")]
)
def test_a_bad_value_is_an_error_unless_it_is_the_parents(name, text):
    with pytest.raises(InputError, match=name):
        passed(**{name: text})
    request = read_arguments({name: text}, passed=[])
    assert not request.parameters
    assert f"{name}:={text}" in request.remarks[0]


@pytest.mark.parametrize("model", ["standard", "waffle_pi", "v1.5", "/opt/robot.urdf.xacro"])
def test_a_robots_model_is_passed_over(model):
    for request in (passed(model=model), read_arguments({"model": model, "detector": "ball"}, [])):
        assert "model" not in request.parameters
        assert f"model:={model}" in request.remarks[0]


@pytest.mark.parametrize(
    ("namespace", "pushed", "is_passed", "added"),
    [
        ("rover", "/rover", False, ""),
        ("rover", "/fleet/rover/front", False, ""),
        ("rover", "/rover2", False, "rover"),
        ("rover", "/rover", True, "rover"),
        ("/rover", "/rover/front", False, "/rover"),
    ],
)
def test_a_parents_namespace_applies_once(namespace, pushed, is_passed, added):
    visible = {"namespace": namespace, "ros_namespace": pushed}
    assert read_arguments(visible, ["namespace"] * is_passed).wiring["namespace"] == added


def test_a_plugin_gets_any_model_that_is_passed(tmp_path):
    (tmp_path / "mine.yaml").write_text("/**: {ros__parameters: {detector: ball}}")
    for plugin in ({"detector": "ball"}, {"params_file": str(tmp_path / "mine.yaml")}):
        assert passed(model="small", **plugin).parameters["model"] == "small"


def test_near_misses_are_named():
    request = passed(autostart="false", treshold="0.9", world="depot")
    assert not request.parameters
    assert [remark.split()[-1] for remark in request.remarks] == [
        "active_sampling_autostart",
        "threshold",
    ]


def test_a_file_loses_only_what_arguments_override(tmp_path):
    (tmp_path / "mine.yaml").write_text("a: {b: {ros__parameters: {budget: 1, seed: 2}}}")
    copy = parameter_file(str(tmp_path / "mine.yaml"), ["budget"])
    assert yaml.safe_load(copy.read_text()) == {"a": {"b": {"ros__parameters": {"seed": 2}}}}
    copy.unlink()
    with pytest.raises(InputError, match="is not a file"):
        parameter_file(str(tmp_path / "absent.yaml"), [])

"""From launch arguments, which are all text and partly other people's, to the node's parameters.

It imports neither ROS nor numba: `ros2 launch` may run in a Python that has no numba.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import yaml

from active_sampling_ros.declarations import Declaration
from active_sampling_ros.errors import InputError
from active_sampling_ros.ros.options import PARAMETERS

PREFIX = "active_sampling_"
PREFIXED = ("autostart",)  # Nav2's launch files have one of their own
# Each argument that is a parameter. One that is unset or empty does not override the file.
DECLARED = {
    **{PREFIX + name if name in PREFIXED else name: entry for name, entry in PARAMETERS.items()},
    "use_sim_time": Declaration("use_sim_time", bool, False, "Whether to follow /clock."),
}
# The others, with their defaults.
WIRING = {
    "image_topic": ("image_raw", "The camera's topic, without /compressed."),
    "depth_topic": ("depth", "A depth image that is registered to the camera's."),
    "namespace": ("", "The namespace of the nodes, and of relative topics."),
    "params_file": ("", "A parameter file, such as a copy of config/active_sampling.yaml."),
}
BUILT_IN = ("channels", "hog", "hos", "onnx")  # as in detectors/discovery.py, which imports numba
ROBOT_DESCRIPTIONS = (".sdf", ".urdf", ".xacro", ".xml")


@dataclass
class Request:
    """What one include asks for."""

    wiring: dict[str, str]
    parameters: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)  # on what was passed over


def read_arguments(visible: Mapping[str, str], passed: Collection[str]) -> Request:
    """The request in a launch's `visible` configurations, or InputError.

    Those that were not `passed` by the include are a parent's, and may mean something else there.
    """
    request = Request({name: visible.get(name) or default for name, (default, _) in WIRING.items()})
    # A parent such as TurtleBot 4's pushes its own `namespace`, which must not then apply twice.
    pushed, namespace = visible.get("ros_namespace", ""), request.wiring["namespace"]
    if "namespace" not in passed and f"/{namespace.rstrip('/')}/" in f"{pushed}/":
        request.wiring["namespace"] = ""
    for name, declaration in DECLARED.items():
        if not (text := visible.get(name)):
            continue
        try:
            request.parameters[declaration.name] = _typed(declaration, text)
        except InputError as error:
            if name in passed:
                raise
            request.remarks.append(f"Passing over the parent's {name}:={text}, as {error}")
    if (model := request.parameters.get("model")) and not _is_ours(model, request, passed):
        del request.parameters["model"]
        request.remarks.append(f"Passing over model:={model}, which is no detector's model")
    known = [*DECLARED, *WIRING]
    for name in sorted(set(passed).difference(known)):
        for meant in get_close_matches(PREFIX + name if name in PREFIXED else name, known, 1, 0.8):
            request.remarks.append(f"Passing over {name}:={visible[name]}; ours is called {meant}")
    return request


def parameter_file(argument: str, overridden: Collection[str]) -> Path:
    """The user's file, or a copy without the parameters that arguments override.

    Listing the arguments last is not enough. ROS keeps the file's value if that is an integer and
    the argument is a real, or if the file addresses the node both by its name and by `/**`.
    """
    document = _read(argument)
    if not overridden or document is None:
        return Path(argument).expanduser()
    for section in _sections(document):
        section.value = [entry for entry in section.value if entry[0].value not in overridden]
    with NamedTemporaryFile("wb", prefix="launch_params_", delete=False) as copy:
        yaml.serialize(document, copy, encoding="utf-8")
    return Path(copy.name)


def _typed(declaration: Declaration, text: str) -> Any:
    """The checked value, as a parameter file can hold it."""
    value: Any = os.path.expanduser(text)  # a shell leaves the ~ in `model:=~/best.onnx`
    words = [word.strip(" '\"") for word in text.strip("[]() ").split(",")]
    with suppress(KeyError, ValueError):  # the check names what is wrong with the text
        if declaration.kind is bool:
            value = {"true": True, "false": False, "1": True, "0": False}[text.lower()]
        elif declaration.kind is tuple:
            value = [float(number) for word in words for number in word.split()]
        else:
            value = words if declaration.kind is list else declaration.kind(value)
    value = declaration.checked(value)
    if declaration.kind is list:
        return ",".join(value)  # ROS cannot tell the type of an empty list
    return list(value) if declaration.kind is tuple else value


def _is_ours(model: str, request: Request, passed: Collection[str]) -> bool:
    """Elsewhere `model` is a robot's variant, such as `standard`, or its description."""
    path = Path(model)
    if "model" in passed and not set(_detectors(request)).issubset(BUILT_IN):
        return True  # a plugin may make anything of it
    if path.suffix.lower() in ROBOT_DESCRIPTIONS:
        return False
    is_path = "/" in model or path.suffix[1:2].isalpha() or path.is_file()
    return is_path or "yolo" in model.lower()  # a network's name that is misspelt stays an error


def _detectors(request: Request) -> list[str]:
    if "detector" in request.parameters:
        return [request.parameters["detector"]]
    file = request.wiring["params_file"]
    entries = (entry for section in _sections(file and _read(file)) for entry in section.value)
    return [str(value.value) for key, value in entries if key.value == "detector"]


def _read(argument: str) -> yaml.Node | None:
    path = Path(argument).expanduser()
    if not path.is_file():  # launch_ros would only warn, and the node would run on its defaults
        raise InputError(f"params_file {path} is not a file")
    with path.open("rb") as file:
        return yaml.compose(file)  # unlike loading, this leaves each value as it was written


def _sections(document: object) -> Iterator[yaml.MappingNode]:
    """Each `ros__parameters` of a parameter file."""
    if isinstance(document, yaml.MappingNode):
        for key, inner in document.value:
            if key.value == "ros__parameters" and isinstance(inner, yaml.MappingNode):
                yield inner
            else:
                yield from _sections(inner)

"""The one action behind all three launch files."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from traceback import walk_stack
from typing import Any

from launch.action import Action
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_context import LaunchContext
from launch.logging import get_logger
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from active_sampling_ros.ros.arguments import (
    DECLARED,
    WIRING,
    Request,
    parameter_file,
    read_arguments,
)

PACKAGE = "active_sampling_ros"
NODE_NAMES = {"active": "active_sampling", "mspw": "mspw", "sliding": "sliding_window"}
OUTPUTS = ("detections", "detections_3d")


class DetectionNodes(Action):
    """Starts the node, or one for each `compared` sampler, and leaves the launch as it found it.

    Launch has one table of configurations for a parent and all that it includes. A declared
    default, or an argument passed to one include, would stay there for the next, and for Nav2.
    So the arguments are only described, never declared, and those that were passed are taken back.
    """

    def __init__(self, compared: Sequence[str] = (), with_clip: bool = False) -> None:
        super().__init__()
        self._compared, self._with_clip = compared, with_clip
        self._hidden: dict[str, str | None] = {}  # the parent's values of what was passed

    def describe_sub_entities(self) -> list[DeclareLaunchArgument]:
        """For `--show-args`. An include also asks, just before it sets its arguments."""
        self._hidden = _about_to_be_set()
        described = WIRING | {name: ("", entry.help) for name, entry in DECLARED.items()}
        return [
            DeclareLaunchArgument(name, default_value=default, description=description)
            for name, (default, description) in described.items()
        ]

    def execute(self, context: LaunchContext) -> list[Node]:
        configurations = context.launch_configurations
        request = read_arguments(configurations, passed=self._hidden)
        for name in self._hidden.keys() & {*DECLARED, *WIRING}:
            del configurations[name]
            if self._hidden[name] is not None:
                configurations[name] = self._hidden[name]
        for remark in request.remarks:
            get_logger(PACKAGE).warning(remark)
        nodes = [_detector(request, sampler) for sampler in self._compared or [""]]
        return [*nodes, _node("clip_player", request)] if self._with_clip else nodes


def _about_to_be_set() -> dict[str, str | None]:
    """The names that the calling include passes, each with the value that it is about to replace.

    Launch tells an included file neither, so they are read from the include's own call.
    """
    for frame, _ in walk_stack(sys._getframe()):
        include, context = frame.f_locals.get("self"), frame.f_locals.get("context")
        if isinstance(include, IncludeLaunchDescription) and isinstance(context, LaunchContext):
            names = (
                perform_substitutions(context, normalize_to_list_of_substitutions(name))
                for name, _ in include.launch_arguments
            )
            return {name: context.launch_configurations.get(name) for name in names}
    return {}


def _detector(request: Request, compared_sampler: str) -> Node:
    name = NODE_NAMES[compared_sampler or "active"]
    values, remappings = dict(request.parameters), [("depth", request.wiring["depth_topic"])]
    if compared_sampler:
        values["sampler"] = compared_sampler
        remappings += [(topic, f"{name}/{topic}") for topic in OUTPUTS]
    file = request.wiring["params_file"]
    files = [parameter_file(file, values)] if file else []
    # launch_ros would read text as YAML, and make a number of a label such as `7`.
    texts = {key: ParameterValue(x, value_type=str) for key, x in values.items() if type(x) is str}
    return _node(
        f"{name}_node", request, remappings, name=name, parameters=[*files, values | texts]
    )


def _node(
    executable: str, request: Request, remappings: Sequence[tuple[str, str]] = (), **options: Any
) -> Node:
    return Node(
        package=PACKAGE,
        executable=executable,
        namespace=request.wiring["namespace"],
        remappings=[("image_raw", request.wiring["image_topic"]), *remappings],
        output="screen",
        **options,
    )

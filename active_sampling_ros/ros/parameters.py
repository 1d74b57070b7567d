"""ROS parameters, generated from the declarations of the settings."""

from __future__ import annotations

from array import array
from dataclasses import asdict
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from active_sampling_ros.declarations import Declaration
from active_sampling_ros.errors import InputError
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.ros.camera import TRANSPORTS
from active_sampling_ros.settings import DECLARATIONS, Settings

# What only a node has.
OPTIONS = (
    Declaration("autostart", bool, True, "Configure and activate without a manager.", live=False),
    Declaration(
        "image_transport",
        str,
        "raw",
        "Whether to take image_raw or image_raw/compressed.",
        choices=tuple(TRANSPORTS),
        live=False,
    ),
    Declaration("max_rate", float, 0.0, "The most frames searched a second. 0 is off.", (0, 1e4)),
)
_DECLARED = {declaration.name: declaration for declaration in DECLARATIONS + OPTIONS}
_APPLIES_AT = {"autostart": "start", "image_transport": "activation"}


class Parameters:
    """The node's current, valid choices.

    `settings` and `options` are replaced whole, so another thread may read them at any time.
    """

    def __init__(self, node: Node, sampler: str) -> None:
        self._logger = node.get_logger()
        self.pipeline: Pipeline | None = None  # once there is one, its detector has a say
        self.settings = Settings(sampler=sampler, track=True)
        self.options: dict[str, Any] = {option.name: option.default for option in OPTIONS}
        self._accept(
            [
                node.declare_parameter(name, _listed(default), describe(_DECLARED[name]))
                for name, default in (asdict(self.settings) | self.options).items()
            ]
        )
        # Humble has no callback for after a change, so this one both checks and applies.
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        ours = [parameter for parameter in parameters if parameter.name in _DECLARED]
        try:
            self._accept(ours)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for parameter in ours:
            self._logger.info(
                f"{parameter.name} is {_listed(parameter.value)!r}"
                f" from the next {_applies_at(_DECLARED[parameter.name])}"
            )
        return SetParametersResult(successful=True)

    def _accept(self, parameters: list[Parameter]) -> None:
        """Take all of `parameters`, or raise InputError and take none."""
        values = {p.name: _DECLARED[p.name].checked(_listed(p.value)) for p in parameters}
        options = {name: values.pop(name, old) for name, old in self.options.items()}
        settings = self.settings.changed(**values)
        if self.pipeline is not None:
            self.pipeline.check(**live_values(settings))
        if values:
            self.settings = settings
        self.options = options


def live_values(settings: Settings) -> dict[str, Any]:
    """The settings that a loaded pipeline can take."""
    return {entry.name: getattr(settings, entry.name) for entry in DECLARATIONS if entry.live}


def describe(declaration: Declaration) -> ParameterDescriptor:
    """What `ros2 param describe` shows."""
    descriptor = ParameterDescriptor(
        description=declaration.help,
        read_only=declaration.name == "autostart",
        # Strict typing would refuse `budget:=2000` and `threshold:=1` for being integers.
        dynamic_typing=declaration.kind in (float, tuple, list),
    )
    constraints = []
    if declaration.choices:
        constraints.append(f"One of {', '.join(declaration.choices)}.")
    if declaration.range is not None:
        low, high = declaration.range
        if declaration.kind is int:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
        elif declaration.kind is float:
            limits = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [limits]
        else:
            constraints.append(f"{len(declaration.default)} numbers from {low} to {high}.")
    constraints.append(f"Applies from the next {_applies_at(declaration)}.")
    descriptor.additional_constraints = " ".join(constraints)
    return descriptor


def _applies_at(declaration: Declaration) -> str:
    return "frame" if declaration.live else _APPLIES_AT.get(declaration.name, "configure")


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, (tuple, array)) else value

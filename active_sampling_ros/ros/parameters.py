"""ROS parameters, generated from their declarations, and the pipeline that follows them."""

from __future__ import annotations

from array import array
from dataclasses import asdict
from time import monotonic
from typing import Any, NamedTuple

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from active_sampling_ros.declarations import Declaration
from active_sampling_ros.detectors.discovery import detector_class, detector_for
from active_sampling_ros.errors import InputError
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.ros.loading import load
from active_sampling_ros.ros.options import OPTIONS, PARAMETERS
from active_sampling_ros.settings import DECLARATIONS, Settings

LOADING = frozenset({"detector", "model", "sampler"})  # a change of these may take a while
QUIET_SECONDS = 1.0  # between two lines on one parameter, which a controller may set on every frame
_APPLIES_AT = {"autostart": "start", "image_transport": "activation"}


class Choice(NamedTuple):
    """Valid settings, and a warm pipeline that can take them, once the node is configured."""

    settings: Settings
    pipeline: Pipeline | None = None


class Parameters:
    """The node's current, valid choices.

    `choice` and `options` are replaced whole, so another thread may read them at any time.
    """

    def __init__(self, node: Node, sampler: str) -> None:
        self._node, self._logger = node, node.get_logger()
        self._logged_at: dict[str, float] = {}
        defaults = asdict(Settings(sampler=sampler, track=True))
        defaults |= {option.name: option.default for option in OPTIONS}
        values = {name: self._declare(name, default) for name, default in defaults.items()}
        self.options: dict[str, Any] = {option.name: values.pop(option.name) for option in OPTIONS}
        self.choice = Choice(Settings(**values))
        self._asked_for = self.choice.settings.detector  # which a model may override for a while
        self._warm_samplers: set[str] = set()
        self.loads = 0  # how many pipelines have been loaded, each of which leaves garbage
        # Humble has no callback for after a change, so this one both checks and applies.
        node.add_on_set_parameters_callback(self._on_set)

    def load(self) -> None:
        """Load the pipeline that the parameters describe, or raise InputError."""
        self.choice = self._loaded(self.choice.settings.changed(detector=self._asked_for))
        self.show_detector()

    def unload(self) -> None:
        self.choice = Choice(self.choice.settings)

    def show_detector(self) -> None:
        """Make `detector` name the one that runs, which a model file may have chosen."""
        running, asked_for = self.choice.settings.detector, self._asked_for
        if self._node.get_parameter("detector").value != running:
            self._node.set_parameters([Parameter("detector", value=running)])
            self._asked_for = asked_for

    def _declare(self, name: str, default: Any) -> Any:
        """Its checked value at the start."""
        declaration = PARAMETERS[name]
        # ROS cannot tell the type of an empty list.
        default = ",".join(default) if declaration.kind is list else _listed(default)
        value = self._node.declare_parameter(name, default, describe(declaration)).value
        # A file's `[]` arrives as no value at all. Later, that would undeclare the parameter.
        return _checked(name, [] if declaration.kind is list and value is None else value)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        # A new subscription declares its QoS, perhaps while another thread is here for a model.
        if not (ours := [parameter for parameter in parameters if parameter.name in PARAMETERS]):
            return SetParametersResult(successful=True)
        try:
            values = {x.name: _checked(x.name, x.value) for x in ours}
            if changes := {name: x for name, x in values.items() if name not in self.options}:
                self.choice = self._changed(changes)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._asked_for = values.get("detector", self._asked_for)
        self.options = {name: values.get(name, old) for name, old in self.options.items()}
        for name, value in values.items():
            if name in LOADING or monotonic() > self._logged_at.get(name, 0) + QUIET_SECONDS:
                self._logged_at[name] = monotonic()
                when = _applies_at(PARAMETERS[name])
                self._logger.info(f"{name} is {_listed(value)!r} from the next {when}")
        return SetParametersResult(successful=True)

    def _changed(self, changes: dict[str, Any]) -> Choice:
        """The choice with all of `changes`, or InputError. The present one is left as it is."""
        old, pipeline = self.choice
        new = old.changed(**changes)
        if new.detector != old.detector:
            detector_class(new.detector)
            if pipeline is not None or "model" not in changes:
                _require_in_charge(new.detector, new.model)
        if pipeline is None:
            return Choice(new)
        # A file is read again even under the same name, since it may have been trained again.
        if (new.detector, new.model) != (old.detector, old.model) or changes.get("model"):
            return self._loaded(new.changed(detector=changes.get("detector", self._asked_for)))
        pipeline.check(**live_values(new))
        if new.sampler not in self._warm_samplers:
            load(new)  # a spare, for its kernels: the detector in use is not to be shared
            self._warm_samplers.add(new.sampler)
            self.loads += 1
        return Choice(new, pipeline)

    def _loaded(self, settings: Settings) -> Choice:
        what = settings.model or settings.detector
        self._logger.info(f"Loading {what}; the first time also compiles its kernels")
        pipeline = load(settings)
        self._warm_samplers = {settings.sampler}
        self.loads += 1
        return Choice(pipeline.settings, pipeline)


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
    if declaration.kind is list:
        constraints.append("A list of names, or names with commas between them.")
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


def _require_in_charge(name: str, model: str) -> None:
    if (chosen := detector_for(name, model)) != name:
        raise InputError(
            f"the model {model} is for {chosen}, and would override {name}: set model to a file"
            f" for {name}, which is enough, or first set it to '' for the one that {name} ships"
        )


def _checked(name: str, value: Any) -> Any:
    return PARAMETERS[name].checked(_listed(value))


def _applies_at(declaration: Declaration) -> str:
    return "frame" if declaration.live else _APPLIES_AT[declaration.name]


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, (tuple, array)) else value

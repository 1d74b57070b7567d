"""Finding detector plugins. The built-in ones register like any other."""

from __future__ import annotations

import shlex
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.detectors.onnx.download import DOWNLOADS
from active_sampling_ros.errors import DetectorError, InputError

GROUP = "active_sampling_ros.detectors"
BUILT_IN = ("channels", "hog", "hos", "onnx")


@cache
def installed() -> dict[str, EntryPoint]:
    """The registered detectors by name. None of them is imported."""
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def detector_class(name: str) -> type[Detector]:
    """Import the plugin called `name`."""
    if name not in installed():
        installed.cache_clear()  # it may have been installed since this process started
    if name not in installed():
        names = ", ".join(sorted(installed())) or "none; is this package installed?"
        raise InputError(f"there is no detector {name!r}; the installed ones are: {names}")
    try:
        plugin = installed()[name].load()
    except (Exception, SystemExit) as error:  # some libraries exit when they find no hardware
        raise DetectorError(f"detector {name!r} cannot be imported: {error!r}") from error
    if not (isinstance(plugin, type) and issubclass(plugin, Detector)):
        raise DetectorError(f"detector {name!r} is {plugin!r}, not a subclass of Detector")
    return plugin


def detector_for(name: str, model: str = "") -> str:
    """The plugin that runs `model`. A file that says what it is for overrides a built-in `name`."""
    if not model or name not in BUILT_IN:
        return name
    if Path(model).suffix.lower() in (".pt", ".pth"):
        raise InputError(
            f"model {model} is PyTorch's, which can run code and is not read. Export it first:"
            f" `yolo export model={shlex.quote(model)} format=onnx dynamic=True`"
        )
    if model in DOWNLOADS or Path(model).suffix.lower() == ".onnx":
        return "onnx"
    return (
        name
        if name == "onnx" and Path(model).suffix.lower() != ".npz"
        else Model.load(model).detector
    )


def load_detector(name: str, model: str = "") -> Detector:
    """Start the plugin called `name` with a model file, or with its own."""
    name = detector_for(name, model)
    plugin = detector_class(name)
    try:
        return plugin(model) if model else plugin()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise DetectorError(f"detector {name!r} failed to start: {error!r}") from error

"""An ONNX file as a function of pictures, at any size that its graph allows."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.extras import require

MAX_BYTES = 2**30
_FLOATS = {1: np.float32, 10: np.float16}  # by ONNX's numbers for them
_FATAL = 4  # the runtime's log level: every fault also comes as an exception


class Graph:
    """A network whose input's sides are free. Its graph may still refuse all but `stated_size`."""

    def __init__(self, path: Path) -> None:
        self._runtime = require("onnxruntime", "networks", "An ONNX model")
        model = _read(path)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        picture = _only_input(model.graph)
        self._input, self._dtype = picture.name, _FLOATS[picture.type.tensor_type.elem_type]
        batch, _, height, width = picture.type.tensor_type.shape.dim
        self.stated_size = (max(width.dim_value, 0), max(height.dim_value, 0))  # 0 where it is free
        batch.dim_value, height.dim_param, width.dim_param = 1, "free_height", "free_width"
        # Stated shapes would be trusted, and folded into constants.
        del model.graph.value_info[:]
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
        if any(picture.name in node.input for node in model.graph.node if node.op_type == "Slice"):
            from active_sampling_ros.detectors.onnx.stem import fold_focus  # it imports the extra

            fold_focus(model, picture.name)
        self._bytes = model.SerializeToString()
        self._owner = (0, 0)
        self.use_threads(1)

    def use_threads(self, count: int) -> None:
        """Start a session, unless the last one will do. A forked child lacks its threads."""
        if (owner := (count, os.getpid() if count > 1 else 0)) == self._owner:
            return
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = count, _FATAL
        options.enable_mem_pattern = False  # it would keep a plan for every size that it has seen
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between frames
        try:
            session = self._runtime.InferenceSession(self._bytes, options, ["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors share no base class
            raise InputError(f"onnxruntime cannot load it: {error}") from error
        self._session, self._owner = session, owner
        self._outputs = [session.get_outputs()[0].name]

    def run(self, picture: Image, is_rgb: bool) -> NDArray:
        """The first output, for a BGR picture."""
        planes = picture.transpose(2, 0, 1)[None]
        if is_rgb:
            planes = np.multiply(planes[:, ::-1], np.float32(1 / 255), dtype=np.float32, order="C")
        tensor = np.ascontiguousarray(planes, self._dtype)
        return np.asarray(self._session.run(self._outputs, {self._input: tensor})[0])


def _read(path: Path) -> Any:
    onnx = require("onnx", "networks", "An ONNX model")
    if not path.is_file():
        raise InputError("there is no such file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is past the limit of {MAX_BYTES // 2**20} MB")
    try:
        model = onnx.load(str(path), format="protobuf")
    except Exception as error:  # protobuf's, onnx's own, or the file system's
        raise InputError(f"it is damaged, or not an ONNX file: {error}") from error
    if not model.graph.output:
        raise InputError("it is damaged, or not an ONNX file: it holds no graph")
    return model


def _only_input(graph: Any) -> Any:
    weights = {weight.name for weight in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]
    if len(inputs) != 1:
        raise InputError(f"it has {len(inputs)} inputs, and a YOLO has one: the picture")
    tensor = inputs[0].type.tensor_type
    shape = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
    if len(shape) != 4 or shape[0] not in (1, None) or shape[1] not in (3, None):
        raise InputError(f"its input has the shape {shape}, and must be (1, 3, height, width)")
    if tensor.elem_type not in _FLOATS:
        raise InputError("its input must be float32 or float16")
    return inputs[0]

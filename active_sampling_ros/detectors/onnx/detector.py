"""The `onnx` plugin. It learns what a file is by running it on blank pictures."""

from __future__ import annotations

import logging
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.networks import PADDING, BoxDetector
from active_sampling_ros.detectors.onnx.download import DOWNLOADS, cached
from active_sampling_ros.detectors.onnx.graph import Graph
from active_sampling_ros.detectors.onnx.layouts import Answer, Size, layout_of
from active_sampling_ros.detectors.onnx.names import names_in_metadata, names_without_metadata
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.views import BLOCK
from active_sampling_ros.runtime.extras import require

USUAL_SIDE = 640  # for a graph whose sides are free, but not in steps of 32
MAX_SIDE = 4096
# Columns and rows of blocks, which a graph of free size must take. Both are odd, and unequal.
TRIALS = ((7, 5), (5, 9))
# A graph that keeps its 300 best anchors cannot run on fewer than that.
SMALL_TRIALS = ((1, 1), (4, 4), (7, 5))


class OnnxDetector(BoxDetector):
    """YOLOX, or an Ultralytics YOLO. It ships no model."""

    def __init__(self, model: str = "") -> None:
        if not model:
            raise InputError(
                f"the detector onnx needs a model: a .onnx file, or {', '.join(DOWNLOADS)}"
            )
        require("onnxruntime", "networks", "An ONNX model")  # before anything is downloaded
        path = cached(model) if model in DOWNLOADS else Path(model).expanduser()
        try:
            self._load(path)
        except (InputError, OSError) as error:
            raise InputError(f"model {path}: {error}") from error
        if self.input_size:
            _advise(path.resolve(), self.input_size)

    def predict(self, picture: Image) -> Answer:
        output = self._graph.run(picture, self._layout.is_rgb)
        return self._layout.decode(output[0], (picture.shape[1], picture.shape[0]))

    def use_threads(self, count: int) -> None:
        self._graph.use_threads(count)

    def _load(self, path: Path) -> None:
        self._graph = graph = Graph(path)
        size, output, grows = self._find_sizes()
        names = names_in_metadata(graph.metadata)
        self._layout = layout_of(output, size, graph.metadata, len(names), grows)
        self.labels = names or names_without_metadata(path, self._layout.classes)
        if bad := [name for name in self.labels if not name.isprintable()]:
            raise InputError(f"a class name must be printable text, not {bad[0]!r}")
        self.label = self.labels[0]

    def _find_sizes(self) -> tuple[Size, NDArray, bool]:
        """Set the sizes that the graph takes. Returns one, its output, and whether that grows."""
        sizes = [(columns * BLOCK, rows * BLOCK) for columns, rows in TRIALS]
        first, second = (self._trial(size) for size in sizes)
        if first is not None and second is not None and _follows_size(first, second):
            self.least_blocks = next(
                columns * rows
                for columns, rows in SMALL_TRIALS
                if self._trial((columns * BLOCK, rows * BLOCK)) is not None
            )
            return sizes[0], first, first.shape != second.shape
        width, height = (side or USUAL_SIDE for side in self._graph.stated_size)
        if width % BLOCK or height % BLOCK or max(width, height) > MAX_SIDE:
            raise InputError(
                f"its input is fixed at {width}x{height}; export it with sides in steps of {BLOCK},"
                f" up to {MAX_SIDE}"
            )
        self.input_size = (width, height)
        try:
            return self.input_size, self._blank_run(self.input_size), False
        except Exception as error:
            raise InputError(f"onnxruntime cannot run it: {error}") from error

    def _trial(self, size: Size) -> NDArray | None:
        try:
            return self._blank_run(size)
        except Exception:  # the runtime's errors share no base class
            return None

    def _blank_run(self, size: Size) -> NDArray:
        return self._graph.run(np.full((size[1], size[0], 3), PADDING, np.uint8), is_rgb=True)


def _follows_size(first: NDArray, second: NDArray) -> bool:
    """Whether the outputs of the two trials have anchors in step with their areas, or have none."""
    (columns, rows), (other_columns, other_rows) = TRIALS
    is_end_to_end = first.shape == second.shape and first.shape[-1:] == (6,)
    return is_end_to_end or first.size * other_columns * other_rows == second.size * columns * rows


@cache
def _advise(path: Path, size: Size) -> None:
    logging.getLogger(__name__).warning(
        "%s runs only at %dx%d px, so every look costs that much. A model of free size is faster:"
        " `yolo export model=best.pt format=onnx dynamic=True`",
        *(path, *size),
    )

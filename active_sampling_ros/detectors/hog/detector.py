"""The `hog` plugin: a linear SVM over lazily computed blocks."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.cells import CellFrame, CellLayout, CellStore, Patches, Places
from active_sampling_ros.detectors.features.pyramid import flat_pixels
from active_sampling_ros.detectors.hog.features import (
    CELL,
    DEPTH,
    UNIT,
    WIDEST,
    Blocks,
    fill_blocks,
)
from active_sampling_ros.detectors.model_file import Model, StoredDetector
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.windows import Responses, WindowSpace
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.simd import load, pair_products, repeat, total
from active_sampling_ros.runtime.threads import Workers

BLOCK_COST = 2.0  # measured, in windows scored from ready blocks
_PRODUCTS = 16  # of int16, in one vector


class HogDetector(StoredDetector):
    """Its model holds `weights`, float32 (block rows, block columns, 36), and a scalar `bias`."""

    name = "hog"
    needs_texture = True
    shipped_model = "hog_people.npz"
    trainer = "active_sampling_ros.training.hog.trainer:HogTrainer"

    def unpack(self, model: Model) -> None:
        width, height = self.geometry.window
        if self.geometry.stride != CELL or width % CELL or height % CELL or min(width, height) < 16:
            raise InputError("hog needs a stride of 8, and a window of 16 px or more in steps of 8")
        columns, rows = width // CELL - 1, height // CELL - 1
        self.layout = CellLayout((columns, rows), DEPTH, np.int16, WIDEST, BLOCK_COST)
        weights = model.array("weights", np.float32, (rows, columns, DEPTH))
        self.weights, self.weight_step = _quantised(weights)
        self.bias = float(model.array("bias", np.float32, ()))
        self.idle_stores: list[CellStore] = []

    def open(self, image: Image, space: WindowSpace, workers: Workers) -> HogFrame:
        return HogFrame(self, image, space, workers)


class HogFrame(CellFrame):
    """A frame whose cells are HOG's blocks."""

    def __init__(
        self, detector: HogDetector, image: Image, space: WindowSpace, workers: Workers
    ) -> None:
        super().__init__(detector.layout, detector.idle_stores, space, workers)
        self._detector, self._pixels = detector, flat_pixels(image)

    def fill(self, patches: Patches, part: int, parts: int) -> None:
        fill_blocks(*self._pixels, self.space.levels, patches, self.features, part, parts)

    def respond(self, places: Places, responses: Responses, part: int, parts: int) -> None:
        svm = (self._detector.weights, self._detector.weight_step / UNIT, self._detector.bias)
        _dot_products(self.features, places, *svm, responses, part, parts)


def _quantised(weights: NDArray[np.float32]) -> tuple[NDArray[np.int16], float]:
    """The weights in int16, each row of blocks padded to whole vectors, and the value of a step."""
    exact = weights.astype(np.float64)
    # No block's norm exceeds 1, which bounds any window's sum. Half of int32 is left for rounding.
    largest_sum = np.linalg.norm(exact, axis=2).sum() * UNIT
    step = float(max(np.abs(exact).max() / 32767, largest_sum / 2**30, 1e-30))
    rows = np.rint(exact.reshape(len(exact), -1) / step).astype(np.int16)
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % (2 * _PRODUCTS)))), step


@kernel
def _dot_products(
    blocks: Blocks,
    places: Places,
    weights: NDArray[np.int16],
    scale: float,
    bias: float,
    responses: Responses,
    part: int,
    parts: int,
) -> None:
    rows, length = weights.shape
    for index in range(len(places) * part // parts, len(places) * (part + 1) // parts):
        even = odd = repeat(np.int32(0))
        for row in range(rows):
            start = (places[index, 0] + row * places[index, 1]) * DEPTH
            for at in range(0, length, 2 * _PRODUCTS):
                here, weight = start + at, row * length + at
                even += pair_products(
                    load(blocks, here, _PRODUCTS), load(weights, weight, _PRODUCTS)
                )
                here, weight = here + _PRODUCTS, weight + _PRODUCTS
                odd += pair_products(
                    load(blocks, here, _PRODUCTS), load(weights, weight, _PRODUCTS)
                )
        responses[index] = total(even + odd) * scale + bias

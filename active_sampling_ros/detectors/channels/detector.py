"""The `channels` plugin: a soft cascade over lazily computed cells."""

from __future__ import annotations

import numpy as np

from active_sampling_ros.detectors.cells import CellFrame, CellLayout, CellStore, Patches, Places
from active_sampling_ros.detectors.channels.cascade import run_cascade, unpack_cascade
from active_sampling_ros.detectors.channels.features import CELL, DEPTH, WIDEST, fill_cells
from active_sampling_ros.detectors.channels.octaves import make_octaves
from active_sampling_ros.detectors.model_file import Model, StoredDetector
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.windows import Responses, WindowSpace
from active_sampling_ros.runtime.threads import Workers

CELL_COST = 0.25  # measured, in background windows scored from ready cells


class ChannelsDetector(StoredDetector):
    """Its model holds `questions`, `leaves`, `floors` and `margin_gain`: see docs/plugins.md."""

    name = "channels"
    shipped_model = "channels_people.npz"
    trainer = "active_sampling_ros.training.channels.trainer:ChannelsTrainer"

    def unpack(self, model: Model) -> None:
        width, height = self.geometry.window
        if self.geometry.stride != CELL or width % CELL or height % CELL:
            raise InputError("channels needs a stride of 4, and a window in steps of 4 px")
        span = (width // CELL, height // CELL)
        self.layout = CellLayout(span, DEPTH, np.uint8, max(WIDEST, span[0]), CELL_COST)
        self.cascade = unpack_cascade(model, span)
        self.idle_stores: list[CellStore] = []

    def open(self, image: Image, space: WindowSpace, workers: Workers) -> ChannelsFrame:
        return ChannelsFrame(self, image, space, workers)


class ChannelsFrame(CellFrame):
    """A frame whose cells are aggregated channels."""

    def __init__(
        self, detector: ChannelsDetector, image: Image, space: WindowSpace, workers: Workers
    ) -> None:
        super().__init__(detector.layout, detector.idle_stores, space, workers)
        # numba takes plain tuples much faster than named ones.
        self._octaves = tuple(make_octaves(image, space.levels))
        self._cascade = tuple(detector.cascade)

    def fill(self, patches: Patches, part: int, parts: int) -> None:
        fill_cells(self._octaves, self.space.levels, patches, self.features, part, parts)

    def respond(self, places: Places, responses: Responses, part: int, parts: int) -> None:
        run_cascade(self.features, places, self._cascade, responses, part, parts)

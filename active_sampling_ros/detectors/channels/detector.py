"""The `channels` plugin: soft cascades over lazily computed cells, and perhaps a verifier."""

from __future__ import annotations

from typing import Any

import numpy as np

from active_sampling_ros.detectors.cells import CellFrame, CellLayout, CellStore, Patches, Places
from active_sampling_ros.detectors.channels.cascade import at_pitch, join_cascades, run_cascades
from active_sampling_ros.detectors.channels.classifiers import (
    unpack_classifiers,
    with_mirror_images,
)
from active_sampling_ros.detectors.channels.cuts import SLACK, reaches_of
from active_sampling_ros.detectors.channels.features import (
    CELL,
    DEPTH,
    TILE_BITS,
    WIDEST,
    fill_cells,
)
from active_sampling_ros.detectors.channels.octaves import make_octaves
from active_sampling_ros.detectors.channels.verifier import Verifier
from active_sampling_ros.detectors.model_file import Model, StoredDetector
from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.windows import Responses, Trace, WindowSpace
from active_sampling_ros.runtime.threads import Workers

CELL_COST = 0.15  # measured, in background windows scored from ready cells


class ChannelsDetector(StoredDetector):
    """docs/detectors.md describes the arrays of its model."""

    name = "channels"
    needs_texture = True
    shipped_model = "channels_people.npz"
    trainer = "active_sampling_ros.training.channels.trainer:ChannelsTrainer"

    def unpack(self, model: Model) -> None:
        width, height = self.geometry.window
        if self.geometry.stride != CELL or width % CELL or height % CELL:
            raise InputError("channels needs a stride of 4, and a window in steps of 4 px")
        span = (width // CELL, height // CELL)
        self.layout = CellLayout(span, DEPTH, np.uint8, WIDEST, CELL_COST, (TILE_BITS, TILE_BITS))
        self.idle_stores: list[CellStore] = []

        self.verifier = Verifier(model) if "strides" in model.arrays else None
        self.regresses_boxes = self.verifier is not None
        # With a verifier, the model's calibration is of its responses, and not the windows'.
        self._sure = self.verifier.cascade_midpoint if self.verifier else self.calibration.midpoint

        prior = {name: model.details.get(name, 0.0) for name in ("near_scale", "far_penalty")}
        for name, value in prior.items():
            require_number(name, value, 0, 65535)
        self.classifiers = with_mirror_images(unpack_classifiers(model, span), span)
        self._joined = join_cascades(self.classifiers, *map(float, (*prior.values(), self._sure)))
        self._cascades: dict[int, tuple[Any, ...]] = {}
        self.reaches = reaches_of([each.cut for each in self.classifiers], self.geometry)

    def sure_response(self) -> float:
        return self._sure

    def cascades(self, pitch: int) -> tuple[Any, ...]:
        """The fields of Cascades. numba takes plain tuples much faster than named ones."""
        if pitch not in self._cascades:
            self._cascades[pitch] = tuple(at_pitch(self._joined, self.layout.span, pitch))
        return self._cascades[pitch]

    def open(self, image: Image, space: WindowSpace, workers: Workers) -> ChannelsFrame:
        return ChannelsFrame(self, image, space, workers)


class ChannelsFrame(CellFrame):
    """A frame whose cells are aggregated channels."""

    shared_windows = 64  # a small batch is mostly near objects, where windows pass many stages

    def __init__(
        self, detector: ChannelsDetector, image: Image, space: WindowSpace, workers: Workers
    ) -> None:
        super().__init__(detector.layout, detector.idle_stores, space, workers)
        self._cascades = detector.cascades(self.pitch)
        self._verifier, self._calibration = detector.verifier, detector.calibration
        self._levels = self._verifier.framing.levels(space) if self._verifier else space.levels
        self._octaves = tuple(make_octaves(image, self._levels, workers))
        self.reaches = detector.reaches  # training changes these, to pretend that there are edges

    def fill(self, patches: Patches, part: int, parts: int) -> None:
        margin = max(int(self.space.geometry.border), SLACK)
        fill_cells(self._octaves, self.space.levels, margin, patches, self.features, part, parts)

    def respond(self, places: Places, responses: Responses, part: int, parts: int) -> None:
        run = (self.reaches, self.space.levels, self.run, self.features, places)
        run_cascades(self._cascades, *run, responses, part, parts)

    def own_boxes(self, trace: Trace) -> Objects | None:
        if not self._verifier:
            return None
        boxes, responses = self._verifier(self._octaves, self._levels, trace, self.workers)
        return Objects(boxes, self._calibration(responses), np.zeros(len(boxes), np.int64))

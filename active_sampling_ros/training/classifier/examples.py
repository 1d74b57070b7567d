"""Examples for a window classifier.

Each is a picture that goes through the detector's own frame, so a classifier learns from exactly
the features that a robot computes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.cells import CellFrame
from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.evaluation.labels import centres
from active_sampling_ros.geometry.images import Image, checked_image
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.augmentation import Augmentation, Scene, random_pose
from active_sampling_ros.training.classifier.shape import STEP, lengths

SHARPEST = 3.0  # the most picture pixels for each of a positive window's
BATCH = 16384
EVERY_CELL = (slice(None), slice(None))

_ONE_THREAD = Workers()


@dataclass(frozen=True)
class Examples:
    """Makes examples for one detector, whose frames are CellFrames."""

    detector: Detector
    object_length: float  # in the window
    rotate: bool
    augmentation: Augmentation

    def positive(
        self, scene: Scene, box: NDArray, looseness: float, random: np.random.Generator
    ) -> tuple[NDArray, float]:
        """The features of one object, `looseness` times as far off as a lattice leaves it.

        With them come the picture's pixels for each of the window's.
        """
        geometry = self.detector.geometry
        x, y, levels = random.uniform(-0.5, 0.5, 3) * looseness
        scale = lengths(box[None])[0] / self.object_length * geometry.scale_step**levels
        # The object is shown from any distance between its own and the furthest searched, but
        # mostly from afar, where blur and noise matter and most of the background is.
        furthest = min(geometry.min_scale, max(0.8 * geometry.min_scale, 1.0), SHARPEST)
        nearest = min(max(scale, furthest), SHARPEST)
        zoom = furthest * (nearest / furthest) ** (random.random() ** 2)
        width, height = (math.ceil((side + 2 * STEP) * zoom) for side in geometry.window)
        space = WindowSpace(geometry, width, height, *[zoom * geometry.box_height] * 2)
        window = np.array([[0, STEP, STEP]], np.int32)
        off_centre = space.centres(window)[0] - (width / 2, height / 2)
        off_centre += np.array([x, y]) * geometry.stride * zoom
        pose = random_pose(random, self.rotate, self.augmentation) * zoom / scale
        centre = centres(box[None])[0] - np.linalg.solve(pose, off_centre)
        picture = scene.view(centre, pose, (width, height), random)
        return features_of(self.open(picture, space), window)[0], zoom

    def open(self, picture: Image, space: WindowSpace) -> CellFrame:
        frame = self.detector.open(checked_image(picture), space, _ONE_THREAD)
        assert isinstance(frame, CellFrame)
        return frame


def features_of(
    frame: CellFrame, windows: Windows, cells: tuple[slice, slice] = EVERY_CELL
) -> NDArray:
    """One row for each window: the values of these rows and columns of its cells."""
    rows, columns = (
        np.arange(frame.layout.span[1])[cells[0]],
        np.arange(frame.layout.span[0])[cells[1]],
    )
    shape = (len(rows), len(columns), frame.layout.depth)
    features = np.empty((len(windows), *shape), frame.layout.dtype)
    for start, places in frame.prepare(windows):
        offsets = (places[:, :1] + places[:, 1:] * rows)[:, :, None] + columns
        features[start : start + len(places)] = frame.features.take(offsets, axis=0)
    return features.reshape(len(windows), math.prod(shape))


def responses_of(frame: CellFrame, windows: Windows) -> Responses:
    """In batches, whose features are still in cache when they are scored."""
    return np.concatenate(
        [frame.score(x) for x in np.split(windows, range(BATCH, len(windows), BATCH))]
    )

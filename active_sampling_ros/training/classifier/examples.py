"""Positive and negative examples from one labelled image.

Each is a picture that goes through the detector's own frame, so a classifier learns from exactly
the features that a robot computes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.cells import CellFrame
from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.evaluation.labels import LabelledImage, centres
from active_sampling_ros.geometry.boxes import Boxes, areas, ious, shared_areas, suppress
from active_sampling_ros.geometry.images import Image, checked_image
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.augmentation import Scene, random_pose
from active_sampling_ros.training.classifier.shape import STEP, lengths

SHARPEST = 3.0  # the most picture pixels for each of a positive window's
SMALLEST_ZOOM = 0.7  # of a view that is searched for negatives
UPSIDE_DOWN_SHARE = 0.35
NEAR_MISS = 0.3  # the most intersection over union that a negative has with an object
INSIDE = 0.5  # the most of a negative's area that lies in a box that is ignored or in doubt
NEAR_COPY = 0.9  # a hard negative shares no more of its area with a harder one
MOST_DOUBTS, MOST_CANDIDATES = 2000, 4000  # the strongest windows of a view that are looked at
BATCH = 16384

_ONE_THREAD = Workers()

Indices = NDArray[np.intp]


class Mined(NamedTuple):
    """The features of background windows that a detector lets through."""

    fair: NDArray  # drawn at random
    hard: NDArray  # those with the strongest responses
    responses: Responses  # of the hard ones


@dataclass(frozen=True)
class Examples:
    """Cuts examples for one detector, whose frames are CellFrames."""

    detector: Detector
    object_length: float  # in the window
    rotate: bool

    def positive(
        self, scene: Scene, box: NDArray, looseness: float, random: np.random.Generator
    ) -> NDArray:
        """The features of one object, `looseness` times as far off as a lattice leaves it."""
        geometry = self.detector.geometry
        x, y, levels = random.uniform(-0.5, 0.5, 3) * looseness
        scale = lengths(box[None])[0] / self.object_length * geometry.scale_step**levels
        # The object is shown from any distance between its own and the furthest searched.
        furthest = min(geometry.min_scale, 1.0)
        nearest = min(max(scale, furthest), SHARPEST)
        zoom = furthest * (nearest / furthest) ** random.random()
        width, height = (math.ceil((side + 2 * STEP) * zoom) for side in geometry.window)
        space = WindowSpace(geometry, width, height, *[zoom * geometry.box_height] * 2)
        window = np.array([[0, STEP, STEP]], np.int32)
        off_centre = space.centres(window)[0] - (width / 2, height / 2)
        off_centre += np.array([x, y]) * geometry.stride * zoom
        pose = random_pose(random, self.rotate) * zoom / scale
        centre = centres(box[None])[0] - np.linalg.solve(pose, off_centre)
        picture = scene.view(centre, pose, (width, height), random)
        return features_of(self.open(picture, space), window)

    def negatives(
        self,
        image: LabelledImage,
        most: int,
        above: float | None,
        doubt: float,
        random: np.random.Generator,
    ) -> Mined:
        """Up to `most` of each kind from one view. With `above` None, nothing is scored.

        People who label miss some objects. So whatever responds above `doubt` is left alone, except
        in a view that is upside down, where an upright object cannot be.
        """
        pixels = image.read()
        size = np.array(pixels.shape[1::-1])
        zoom = random.uniform(SMALLEST_ZOOM, 1)
        pose = random_pose(random, self.rotate) * zoom
        if not self.rotate and random.random() < UPSIDE_DOWN_SHARE:
            pose, doubt = -pose, math.inf
        width, height = np.ceil(size * zoom).astype(int).tolist()
        space = WindowSpace(self.detector.geometry, width, height)
        frame = self.open(Scene(pixels).view(size / 2, pose, (width, height), random), space)

        def in_image(windows: Windows) -> Boxes:
            boxes = space.boxes(windows)
            middles = (centres(boxes) - (width / 2, height / 2)) @ np.linalg.inv(pose).T + size / 2
            return _around(middles, (boxes[:, 2:] - boxes[:, :2]) / (2 * zoom))

        windows = space.lattice()
        responses = np.zeros(len(windows), np.float32) if above is None else scan(frame)
        objects, avoided = self._with_framed(image.boxes[~image.ignore]), image.boxes[image.ignore]
        if above is not None:
            best = top_k(responses, MOST_DOUBTS)
            suspects = in_image(windows[best[responses[best] > doubt]])
            avoided = np.vstack([avoided, suspects[suppress(suspects, self.detector.overlap)]])

        def background(indices: Indices) -> Indices:
            boxes = in_image(windows[indices])
            # Beyond the image's edge lie reflections of its objects, which have no labels.
            inside = ((centres(boxes) > 0) & (centres(boxes) < size)).all(axis=1)
            return indices[inside & ~_touch(boxes, objects) & ~_lie_in(boxes, avoided)]

        passed = np.flatnonzero(responses > (-math.inf if above is None else above))
        fair = background(random.choice(passed, min(len(passed), 4 * most), replace=False))[:most]
        hard = fair[:0]
        if above is not None:
            hard = background(passed[top_k(responses[passed], MOST_CANDIDATES)])
            hard = hard[suppress(space.boxes(windows[hard]), NEAR_COPY)[:most]]
        return Mined(
            features_of(frame, windows[fair]), features_of(frame, windows[hard]), responses[hard]
        )

    def _with_framed(self, boxes: Boxes) -> Boxes:
        """Objects' boxes, and those that the detector should give them, whose shape may differ."""
        box = np.array(self.detector.geometry.box)
        halves = np.outer(lengths(boxes) / self.object_length, (box[2:] - box[:2]) / 2)
        return np.vstack([boxes, _around(centres(boxes), halves)])

    def open(self, picture: Image, space: WindowSpace) -> CellFrame:
        frame = self.detector.open(checked_image(picture), space, _ONE_THREAD)
        assert isinstance(frame, CellFrame)
        return frame


def features_of(frame: CellFrame, windows: Windows) -> NDArray:
    """One row for each window: its cells' values, row by row."""
    columns, rows = frame.layout.span
    features = np.empty((len(windows), rows, columns, frame.layout.depth), frame.layout.dtype)
    for start, places in frame.prepare(windows):
        row_starts = places[:, :1] + places[:, 1:] * np.arange(rows)
        cells = row_starts[:, :, None] + np.arange(columns)
        features[start : start + len(places)] = frame.features.take(cells, axis=0)
    return features.reshape(len(windows), rows * columns * frame.layout.depth)


def scan(frame: CellFrame) -> Responses:
    """The response of every window of the lattice."""
    responses = np.empty(frame.space.size, np.float32)
    for start in range(0, len(responses), BATCH):
        responses[start : start + BATCH] = frame.score(frame.space.lattice(start, start + BATCH))
    return responses


def _touch(boxes: Boxes, objects: Boxes) -> Any:
    """Which boxes are too near a hit on one of `objects` to be background."""
    return (ious(boxes, objects) > NEAR_MISS).any(axis=1)


def _lie_in(boxes: Boxes, others: Boxes) -> Any:
    return (shared_areas(boxes, others) > INSIDE * areas(boxes)[:, None]).any(axis=1)


def _around(middles: NDArray, halves: NDArray) -> Boxes:
    return np.hstack([middles - halves, middles + halves])

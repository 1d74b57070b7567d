"""Negative examples: the windows of one view of a labelled image that show no object."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.evaluation.labels import LabelledImage, centres
from active_sampling_ros.geometry.boxes import Boxes, areas, shared_areas, suppress
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.training.augmentation import Scene, random_pose
from active_sampling_ros.training.classifier.examples import Examples, features_of, responses_of
from active_sampling_ros.training.classifier.shape import lengths

SMALLEST_ZOOM = 0.7
QUARTER_TURNS = (0.6, 0.05, 0.3, 0.05)  # the share of the views with none, one, two and three
NEAR_MISS = 0.3  # the most intersection over union that a negative has with an object
INSIDE = 0.5  # the most of a negative's area that lies in a box that is ignored or in doubt
NEAR_COPY = 0.9  # a hard negative shares no more of its area with a harder one
MOST_CANDIDATES = 2000  # the strongest windows of a scan that are looked at
FAR = 1e9  # pixels to a side of the frame that cuts nothing

Indices = NDArray[np.intp]


class Scan(NamedTuple):
    """The windows on which to try one classifier."""

    windows: Windows
    cut: tuple[int, int, int, int] = (0, 0, 0, 0)  # cells that it does not see, on each side
    share: float = 1.0  # of the negatives asked for, that it needs


class Mined(NamedTuple):
    """The features of background windows that a classifier lets through."""

    fair: NDArray  # drawn at random
    hard: NDArray  # those with the strongest responses
    responses: Responses  # of the hard ones


class Background:
    """One view. Its boxes are in the view's pixels.

    People who label miss some objects. So whatever responds above `doubt` is left alone, except in
    a view that is turned, where an upright object cannot be.
    """

    def __init__(
        self, examples: Examples, image: LabelledImage, doubt: float, random: np.random.Generator
    ) -> None:
        pixels, self._random = image.read(), random
        self._geometry, self._overlap = examples.detector.geometry, examples.detector.overlap
        turns = 0 if examples.rotate else int(random.choice(4, p=QUARTER_TURNS))
        axes = slice(None, None, -1 if turns % 2 else 1)
        self._doubt = math.inf if turns else doubt
        zoom = random.uniform(SMALLEST_ZOOM, 1)
        pose = random_pose(random, examples.rotate, examples.augmentation) * zoom
        self._pose = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), turns) @ pose
        self._image_half = np.array(pixels.shape[1::-1]) / 2
        width, height = np.ceil(2 * self._image_half * zoom).astype(int)[axes].tolist()
        self._middle = np.array([width, height]) / 2
        scene = Scene(pixels, examples.augmentation)
        picture = scene.view(self._image_half, self._pose, (width, height), random)
        self.frame = examples.open(picture, WindowSpace(self._geometry, width, height))

        middles = (image.points - self._image_half) @ self._pose.T + self._middle
        boxes = _around(middles, (image.boxes[:, 2:] - image.boxes[:, :2])[:, axes] * zoom)
        # The boxes that the detector should give the objects may have another shape.
        shape = np.subtract(self._geometry.box[2:], self._geometry.box[:2])
        framed = _around(middles, np.outer(lengths(boxes) / examples.object_length, shape))
        self._objects = np.vstack([boxes, framed[~image.ignore]])
        self._avoided = boxes[image.ignore]

    def mine(self, scan: Scan, most: int, above: float | None) -> Mined:
        """Up to `most` of each kind. With `above` None, nothing is scored, and none is hard."""
        responses = np.zeros(len(scan.windows), np.float32)
        passed, hard = np.arange(len(responses)), np.empty(0, np.intp)
        if above is not None:
            responses = self._score(scan)
            passed = np.flatnonzero(responses > above)
            hard = self._strongest_background(scan, responses, passed)
            hard = hard[suppress(self._boxes(scan, hard)[0], NEAR_COPY)[:most]]
        drawn = self._random.choice(passed, min(len(passed), 4 * most), replace=False)
        fair = self._background(scan, drawn)[:most]
        left, top, right, bottom = scan.cut
        cells = (slice(top, -bottom or None), slice(left, -right or None))
        features = (features_of(self.frame, scan.windows[kind], cells) for kind in (fair, hard))
        return Mined(next(features), next(features), responses[hard])

    def false_alarms(self, scan: Scan) -> Responses:
        """The positive responses of the background."""
        responses = self._score(scan)
        return responses[self._strongest_background(scan, responses, np.flatnonzero(responses > 0))]

    def _score(self, scan: Scan) -> Responses:
        """The responses. What they put in doubt is avoided from now on."""
        responses = responses_of(self.frame, scan.windows)
        suspects = np.flatnonzero(responses > self._doubt)
        if len(suspects):
            boxes = self._boxes(scan, suspects[top_k(responses[suspects], MOST_CANDIDATES)])[0]
            self._avoided = np.vstack([self._avoided, boxes[suppress(boxes, self._overlap)]])
        return responses

    def _boxes(self, scan: Scan, indices: Indices) -> tuple[Boxes, Boxes]:
        """What the windows' boxes would be if the frame cut them, and those frames."""
        windows, space, cut = scan.windows[indices], self.frame.space, np.array(scan.cut)
        edges = (0, 0, *self._geometry.window) + cut * self._geometry.stride * (1, 1, -1, -1)
        edges = np.where(cut > 0, edges, (-FAR, -FAR, FAR, FAR))
        scales = space.levels["y_scale"][windows[:, :1]]
        boxes, frames = space.boxes(windows), (windows[:, [1, 2, 1, 2]] + edges) * scales
        return boxes.clip(frames[:, [0, 1, 0, 1]], frames[:, [2, 3, 2, 3]]), frames

    def _strongest_background(self, scan: Scan, responses: Responses, among: Indices) -> Indices:
        return self._background(scan, among[top_k(responses[among], MOST_CANDIDATES)])

    def _background(self, scan: Scan, indices: Indices) -> Indices:
        boxes, frames = self._boxes(scan, indices)
        # Beyond the image's edge lie reflections of its objects, which have no labels.
        in_image = (centres(boxes) - self._middle) @ np.linalg.inv(self._pose).T
        inside = (np.abs(in_image) < self._image_half).all(axis=1)
        area, shared = areas(boxes)[:, None], shared_areas(boxes, self._objects)
        hits = shared > NEAR_MISS * (area + shared_areas(frames, self._objects) - shared)
        avoided = shared_areas(boxes, self._avoided) > INSIDE * area
        return indices[inside & ~hits.any(axis=1) & ~avoided.any(axis=1)]


def _around(middles: NDArray, sides: NDArray) -> Boxes:
    return np.hstack([middles - sides / 2, middles + sides / 2])

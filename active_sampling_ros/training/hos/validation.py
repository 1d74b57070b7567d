"""Following the master hypothesis on held-out tiles, to choose its rounds and its thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from active_sampling_ros.detectors.hos.hypotheses import MasterHypothesis
from active_sampling_ros.detectors.hos.objectness import NO_PEAK, Floats, respond
from active_sampling_ros.detectors.hos.prior import (
    PEAK_SQUARE,
    prior_map,
    prior_table,
)
from active_sampling_ros.evaluation import ByDistance, Detections, LabelledSet, score
from active_sampling_ros.evaluation.labels import Label, LabelledImage
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.geometry.boxes import suppress
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.hos.atlas import Atlas
from active_sampling_ros.training.hos.tiles import Tile, in_view, moved

SCORED = 1500  # only this many of a tile's best locations may become boxes


class Validation:
    """Held-out tiles, varied as the training ones are. Lengths are in working pixels."""

    def __init__(
        self, tiles: Sequence[Tile], margin: int, slots: int, radius: float, workers: Workers
    ) -> None:
        self._atlas = Atlas([tile.pixels for tile in tiles], margin, slots)
        self._rule, self._workers = ByDistance(radius), workers
        _, corners, core, _ = self._atlas.locations
        self._patches = np.column_stack([corners, np.full_like(corners, core)]).astype(np.int32)
        self._searched = [in_view(tile, core) for tile in tiles]
        self._truth = LabelledSet([_labels_of(tile, core, radius) for tile in tiles], True)
        self._filled = 0

    def responses(self, master: MasterHypothesis, start: int, stop: int) -> Floats:
        """(tiles, rows, columns): what the rounds from `start` to `stop` add to the response."""
        for slot in range(self._filled, len(master.filters)):
            self._atlas.fill(slot, master.filters[slot])
            self._filled += 1
        planes, out = self._atlas.locations.planes, np.empty(self._atlas.canvas.shape[:2], "f4")
        self._workers.share(respond, planes, master.table(start, stop), self._patches, out)
        return np.stack([out[y : y + h, x : x + w] for x, y, w, h in self._patches])

    def accuracy(self, responses: Floats, box: tuple[float, float], overlap: float) -> Accuracy:
        """How well the peaks of `responses` find the objects, as boxes of this size."""
        found = []
        for tile, searched in zip(responses, self._searched, strict=True):
            values = np.where(searched, tile, NO_PEAK).ravel()
            best = top_k(values, SCORED)
            best = best[values[best] > NO_PEAK / 2]
            centres = np.column_stack(np.divmod(best, tile.shape[1])[::-1]) + 0.5
            boxes = np.tile(centres, 2) + np.concatenate([np.negative(box), box]) / 2
            kept = suppress(boxes, overlap)
            found.append(Detections(boxes[kept], values[best][kept]))
        return score(self._truth, found, self._rule)

    def priors_of_found(
        self, master: MasterHypothesis, rounds: int, responses: Floats, lowest: float
    ) -> Floats:
        """The prior's height at each object that has a response of at least `lowest` beside it."""
        planes, corners, core, _ = self._atlas.locations
        prior = prior_map(planes, prior_table(master, rounds), self._patches, self._workers)
        highest, heights = cv2.dilate(prior, PEAK_SQUARE), []
        for tile, truth, (left, top) in zip(responses, self._truth, corners, strict=True):
            x, y = truth.points[~truth.ignore].clip(0, core - 1).astype(int).T
            found = cv2.dilate(tile, PEAK_SQUARE)[y, x] >= lowest
            heights.append(highest[(top + y) // 2, (left + x) // 2][found])
        return np.concatenate(heights)


def _labels_of(tile: Tile, core: int, radius: float) -> LabelledImage:
    """The labels around a tile. Those just outside it are neither right nor wrong to find."""
    points = moved(tile.source.points, tile.warp)
    outside = np.abs(points - core / 2).max(1) - core / 2
    labels = [
        Label("object", (x, y, x, y), ignore=bool(ignore or beyond > 0))
        for (x, y), ignore, beyond in zip(points, tile.source.ignore, outside, strict=True)
        if beyond < radius
    ]
    return LabelledImage(Path(), tuple(labels))

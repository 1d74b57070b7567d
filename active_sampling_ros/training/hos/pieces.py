"""Held-out photographs that are too large to search whole, as pieces."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from active_sampling_ros.evaluation.labels import LabelledImage, LabelledSet
from active_sampling_ros.geometry.windows import Geometry
from active_sampling_ros.media.encodings import Scaler
from active_sampling_ros.training import Job

PIECE_SIDE = 1400  # at most, in locations of the first level
MOST_PIECES = 40

Bounds = tuple[int, int, int, int]


@dataclass(frozen=True)
class Piece(LabelledImage):
    """A part of an image, with the labels in its own coordinates."""

    bounds: Bounds = (0, 0, 0, 0)

    @classmethod
    def of(cls, image: LabelledImage, bounds: Bounds) -> Piece:
        """An object that a cut runs through is neither right nor wrong to find."""
        corner, size = np.array(bounds[:2] * 2), np.subtract(bounds[2:], bounds[:2])
        boxes = image.boxes - corner
        touching = (boxes[:, 2:] >= 0).all(1) & (boxes[:, :2] < size).all(1)
        whole = (boxes[:, :2] >= 0).all(1) & (boxes[:, 2:] <= size).all(1)
        labels = [
            replace(label, box=tuple(box), ignore=label.ignore or not inside)
            for label, box, shown, inside in zip(image.labels, boxes, touching, whole, strict=True)
            if shown
        ]
        return cls(image.path, tuple(labels), bounds=bounds)

    def read(self, scaler: Scaler | None = None) -> np.ndarray:
        left, top, right, bottom = self.bounds
        return LabelledImage(self.path).read(scaler)[top:bottom, left:right].copy()


def searchable(job: Job, images: LabelledSet, geometry: Geometry) -> LabelledSet:
    """The small `images` as they are, and an even spread of the large ones' pieces."""
    side = PIECE_SIDE * geometry.min_scale
    small, pieces = [], []
    for image in images:
        height, width = job.shapes[image.path][:2]
        if width * height <= side**2:
            small.append(image)
            continue
        for (left, right), (top, bottom) in product(_cuts(width, side), _cuts(height, side)):
            pieces.append(Piece.of(image, (left, top, right, bottom)))
    occupied = [piece for piece in pieces if not piece.ignore.all()]
    empty = [piece for piece in pieces if piece.ignore.all()]
    step = max(math.ceil(len(pieces) / MOST_PIECES), 1)
    return replace(images, images=[*small, *occupied[::step], *empty[::step]])


def _cuts(length: int, most: float) -> list[tuple[int, int]]:
    edges = np.linspace(0, length, math.ceil(length / most) + 1).astype(int).tolist()
    return list(pairwise(edges))

"""Cutting a fixed number of varied tiles from the images, which bounds memory and time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.evaluation.labels import LabelledImage
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.training.augmentation import Augmentation, Scene, random_pose
from active_sampling_ros.training.hos.sizes import SCALE_STEP, Sizes

TOLERANCE = 1.6  # objects are shown from at most this many times smaller to as many larger
NEAR_OBJECTS = 0.4  # the share of scene tiles that are sure to hold an object
# A mirrored left eye is a right one.
VIEWS = Augmentation(mirror=False, tilt=math.radians(6), colour_cast=0.03, grey_share=0.15)


class Tile(NamedTuple):
    """A core of locations with a margin, and the labels in the core's coordinates."""

    pixels: Image
    warp: NDArray[np.float64]  # from the image to the core
    source: LabelledImage
    source_size: tuple[int, int]


@dataclass(frozen=True)
class Cutter:
    """Cuts tiles at the working scale, each with its own size, angle and lighting."""

    sizes: Sizes
    scale: float  # working pixels for each of an image's
    rotate: bool
    margin: int
    random: np.random.Generator

    def cut(
        self, item: LabelledImage, objects: NDArray[np.intp], scenes: int, core: int
    ) -> tuple[list[Tile], list[Tile]]:
        """A one-pixel tile on each of these labels, and this many tiles of the scene."""
        image = item.read()
        scene, size = Scene(image, VIEWS), (image.shape[1], image.shape[0])

        def tile(centre: Any, zoom: float, side: int) -> Tile:
            pose = random_pose(self.random, self.rotate, VIEWS) * zoom
            centre = centre + np.linalg.solve(pose, self.random.uniform(-0.5, 0.5, 2))
            pixels = scene.view(centre, pose, (side + 2 * self.margin,) * 2, self.random)
            return Tile(pixels, np.column_stack([pose, side / 2 - pose @ centre]), item, size)

        on_objects = [tile(item.points[label], self._zoom(item, label), 1) for label in objects]
        places = self._places(item, image, scenes, core)
        return on_objects, [tile(centre, zoom, core) for centre, zoom in places]

    def relative_sizes(self, item: LabelledImage) -> NDArray[np.float64]:
        """Each label's size over the usual one. Points count as usual."""
        sides = (item.boxes[:, 2:] - item.boxes[:, :2]).max(1)
        return np.where(sides > 0, sides / self.sizes.usual, 1.0)

    def _zoom(self, item: LabelledImage, label: int) -> float:
        """An object far from the usual size belongs to another level, and is shown as there."""
        usual, smallest, largest = self.sizes.usual, self.sizes.smallest, self.sizes.largest
        size = self.relative_sizes(item)[label] if item.labels else 1.0
        size = min(max(size, smallest / usual), largest / usual)
        level = size if abs(math.log(size)) > math.log(SCALE_STEP) else 1.0
        return self.scale / level * TOLERANCE ** self.random.triangular(-1, 0, 1)

    def _places(self, item: LabelledImage, image: Image, count: int, core: int) -> Iterator[Any]:
        size = np.array(image.shape[1::-1])
        wanted = np.flatnonzero(~item.ignore)
        for _ in range(count):
            label = self.random.choice(wanted) if len(wanted) else 0
            zoom = self._zoom(item, label)
            half = np.minimum(core / zoom, size) / 2
            if len(wanted) and self.random.random() < NEAR_OBJECTS:
                centre = item.points[label] + half * self.random.uniform(-0.65, 0.65, 2)
            else:
                centre = self.random.uniform(0, size)
            yield centre.clip(half, size - half), zoom


def moved(points: NDArray[np.float64], warp: NDArray[np.float64]) -> NDArray[np.float64]:
    return points @ warp[:, :2].T + warp[:, 2]


def in_view(tile: Tile, core: int) -> NDArray[np.bool_]:
    """Which locations of a tile are inside the image, and outside its ignored boxes."""
    (a, b, c), (d, e, f) = np.asarray(cv2.invertAffineTransform(tile.warp))
    columns, rows = np.arange(core) + 0.5, np.arange(core)[:, None] + 0.5
    x, y = a * columns + b * rows + c, d * columns + e * rows + f

    def within(xmin: float, ymin: float, xmax: float, ymax: float) -> Any:
        return (xmin <= x) & (x < xmax) & (ymin <= y) & (y < ymax)

    visible = within(0, 0, *tile.source_size)
    for box in tile.source.boxes[tile.source.ignore]:
        visible &= ~within(*box)
    return visible


def background_of(tile: Tile, core: int, radii: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which locations of a tile are in view, and beyond each label's radius."""
    columns, rows = np.arange(core) + 0.5, np.arange(core)[:, None] + 0.5
    clear, points = in_view(tile, core), moved(tile.source.points, tile.warp)
    near = np.abs(points - core / 2).max(1) < core / 2 + radii
    for (x, y), radius in zip(points[near], radii[near], strict=True):
        clear &= (columns - x) ** 2 + (rows - y) ** 2 > radius**2
    return clear

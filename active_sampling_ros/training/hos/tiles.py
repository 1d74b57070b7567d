"""Cutting a fixed number of varied tiles from the images, which bounds memory and time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.frame import halved
from active_sampling_ros.evaluation.labels import LabelledImage
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.training.hos.sizes import SCALE_STEP, Sizes

TOLERANCE = 1.6  # objects are shown from at most this many times smaller to as many larger
TILT = math.radians(10)  # of objects that are upright
NEAR_OBJECTS = 0.4  # the share of scene tiles that are sure to hold an object
GREYED = 0.15  # the share of tiles that lose their colour, for grey cameras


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
        halves = [item.read()]
        on_objects = [
            self._tile(item, halves, item.points[label], self._zoom(item, label), 1)
            for label in objects
        ]
        places = self._places(item, halves[0], scenes, core)
        return on_objects, [self._tile(item, halves, centre, zoom, core) for centre, zoom in places]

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

    def _tile(
        self, item: LabelledImage, halves: list[Image], centre: Any, zoom: float, core: int
    ) -> Tile:
        random, size = self.random, halves[0].shape[1::-1]
        angle = random.uniform(-1, 1) * (math.pi if self.rotate else TILT)
        mirror = random.choice((-1, 1)) if self.rotate else 1
        cosine, sine = zoom * math.cos(angle), zoom * math.sin(angle)
        linear = np.array([[cosine * mirror, -sine], [sine * mirror, cosine]])
        shift = core / 2 + random.uniform(-0.5, 0.5, 2) - linear @ centre

        # The same halving as the detector's, so that tiles are as sharp as its levels.
        depth = max(math.floor(-math.log2(zoom)), 0)
        while len(halves) <= depth:
            halves.append(halved(halves[-1]))
        stretched = linear * np.divide(size, halves[depth].shape[1::-1])
        to_indices = np.column_stack([stretched, shift + self.margin + stretched.sum(1) / 2 - 0.5])
        sides = (core + 2 * self.margin,) * 2
        pixels = cv2.warpAffine(halves[depth], to_indices, sides, borderMode=cv2.BORDER_REFLECT)
        return Tile(self._relit(pixels), np.column_stack([linear, shift]), item, size)

    def _relit(self, pixels: Any) -> Image:
        random = self.random
        if pixels.ndim == 3 and random.random() < GREYED:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        if pixels.ndim == 2:
            pixels, tint = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR), np.ones(3)
        else:
            tint = np.exp(random.normal(0, 0.02, 3))
        gamma, gain = np.exp(random.uniform((-0.25, -0.4), (0.3, 0.15)))
        curve = 255 * gain * np.linspace(0, 1, 256) ** gamma + random.uniform(-12, 12)
        table = (curve[:, None, None] * tint).round().clip(0, 255).astype(np.uint8)
        return np.asarray(cv2.LUT(pixels, table))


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

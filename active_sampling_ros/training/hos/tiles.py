"""Cutting a fixed number of varied tiles from the images, which bounds memory and time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.evaluation.labels import LabelledImage, LabelledSet
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.training import Job
from active_sampling_ros.training.augmentation import Augmentation, Scene, random_pose
from active_sampling_ros.training.hos.sizes import Sizes
from active_sampling_ros.training.hos.textures import littered, made_up

TOLERANCE = 1.3  # objects are shown from at most this many times smaller to as many larger
JITTER = 0.5  # and this far from their tile's middle, in its pixels
NEAR_OBJECTS = 0.3  # the share of scene tiles that are sure to hold an object
STRANGE_ZOOM = 2.5  # a strange tile is at most this many times nearer or further
INVERTED = 0.3  # the share of strange tiles that are negatives of the photograph
LITTERED = 0.4  # the share of tiles with strokes over them, so that no object needs clear ground
ODD_SIZES = 0.04  # this share of the labels, at each end of their sizes, is not learned from
MOST_PIXELS = 200e6  # that are decoded for one lot of tiles,
FEWEST_IMAGES = 8  # unless that is fewer images than this

# A mirrored left eye is a right one.
VIEWS = Augmentation(
    mirror=False,
    tilt=math.radians(6),
    stretch=0.12,
    saturation=2.2,
    colour_cast=0.04,
    exposure=0.3,
    blur=1.0,
    grey_share=0.15,
    noisy_share=0.15,
    sharpened_share=0.4,
    recoloured_share=0.3,
)

Floats = NDArray[np.float64]


class Source(NamedTuple):
    """What tiles need of a labelled image."""

    size: tuple[int, int]
    points: Floats
    relative_sizes: Floats  # each label's over the usual one
    ignore: NDArray[np.bool_]
    ignored_boxes: Floats


class Tile(NamedTuple):
    """A core of locations with a margin."""

    pixels: Image
    core: int
    warp: Floats  # from the image to the core
    source: Source
    zoom: float  # over that of an object of the usual size

    @property
    def points(self) -> Floats:
        """The labels, in the core's coordinates."""
        return self.moved(self.source.points)

    def moved(self, points: Floats) -> Floats:
        return points @ self.warp[:, :2].T + self.warp[:, 2]

    def shows(self, x: Any, y: Any) -> NDArray[np.bool_]:
        """Which places of the core are inside the image, and outside its ignored boxes."""
        (a, b, c), (d, e, f) = np.asarray(cv2.invertAffineTransform(self.warp))
        x, y = a * x + b * y + c, d * x + e * y + f

        def within(xmin: float, ymin: float, xmax: float, ymax: float) -> Any:
            return (xmin <= x) & (x < xmax) & (ymin <= y) & (y < ymax)

        visible = within(0, 0, *self.source.size)
        for box in self.source.ignored_boxes:
            visible &= ~within(*box)
        return visible

    def background(self, steps: Any, radius: float) -> NDArray[np.bool_]:
        """Which of a grid of places it shows, and are beyond `radius` from each label."""
        clear, points = self.shows(steps, steps[:, None]), self.points
        radii = radius * (self.zoom * self.source.relative_sizes).clip(1)
        near = np.abs(points - self.core / 2).max(1) < self.core / 2 + radii
        for (x, y), reach in zip(points[near], radii[near], strict=True):
            clear &= (steps - x) ** 2 + (steps[:, None] - y) ** 2 > reach**2
        return clear


class Order(NamedTuple):
    """How many tiles of each kind to cut."""

    objects: int = 0  # of one location, on a label
    scenes: int = 0
    strange: int = 0  # scenes at a wrong scale or in wrong shades, for more kinds of background


@dataclass(frozen=True)
class Cutter:
    """Cuts tiles, each with its own size, angle and lighting."""

    job: Job
    sizes: Sizes
    scale: float  # a tile's pixels for each of an image's
    core: int  # of a scene's tile
    margin: int

    def cut(self, images: LabelledSet, order: Order) -> tuple[list[Tile], list[Tile]]:
        """The objects' tiles and the scenes', shared evenly. No image is read twice."""
        random = self.job.random
        items, wanted = self._some_of(images)
        turns = _even_shares(order.objects, sum(map(len, wanted)), random)
        repeats = np.split(turns, np.cumsum([len(labels) for labels in wanted])[:-1])
        # However many images are empty, half of the plain scenes come from those with objects.
        scenes = _even_shares(order.scenes // 2, len(items), random)
        occupied = np.flatnonzero([len(labels) for labels in wanted])
        scenes[occupied] += _even_shares(order.scenes - order.scenes // 2, len(occupied), random)
        strange = _even_shares(order.strange, len(items), random)
        shares = zip(items, wanted, repeats, scenes, strange, strict=True)
        tasks = [
            (item, np.repeat(labels, times), *counts)
            for item, labels, times, *counts in shares
            if times.any() or any(counts)
        ]
        cut = side_by_side(self.job, self._cut_one, tasks)
        return [x for each, _ in cut for x in each], [x for _, each in cut for x in each]

    def made_up(self, random: np.random.Generator) -> Tile:
        side = self.core + 2 * self.margin
        nothing = Source((side, side), *self._labels_of(LabelledImage(Path())))
        scene = Scene(made_up(side, random), VIEWS)
        return self._tile(scene, nothing, np.full(2, side / 2), 1.0, self.core, random)

    def _some_of(self, images: LabelledSet) -> tuple[list[LabelledImage], list[NDArray[np.intp]]]:
        """As many images as can be read quickly, and each one's labels that are learned from."""
        # The smallest and largest boxes are often cut off or of something else, and boosting
        # would spend its rounds on them.
        sizes = [np.where(x.ignore, np.nan, self._relative_sizes(x)) for x in images]
        low, high = _without_extremes(np.concatenate(sizes))
        wanted = [np.flatnonzero((low <= size) & (size <= high)) for size in sizes]
        order = self.job.random.permutation(len(images))
        chosen = []
        for occupied in (True, False):
            own = [index for index in order if bool(len(wanted[index])) == occupied]
            pixels = np.cumsum([math.prod(self.job.shapes[images.images[x].path][:2]) for x in own])
            chosen += own[: max(int(np.searchsorted(pixels, MOST_PIXELS / 2)), FEWEST_IMAGES)]
        return [images.images[index] for index in chosen], [wanted[index] for index in chosen]

    def _relative_sizes(self, item: LabelledImage) -> Floats:
        """Points count as usual."""
        boxes = item.boxes
        sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
        return np.where(sides > 0, sides / self.sizes.usual, 1.0)

    def _labels_of(self, item: LabelledImage) -> tuple[Any, Any, Any, Any]:
        return item.points, self._relative_sizes(item), item.ignore, item.boxes[item.ignore]

    def _cut_one(
        self,
        item: LabelledImage,
        labels: NDArray[np.intp],
        scenes: int,
        strange: int,
        random: np.random.Generator,
    ) -> tuple[list[Tile], list[Tile]]:
        image = item.read()
        scene, size = Scene(image, VIEWS), np.array(image.shape[1::-1])
        source = Source((image.shape[1], image.shape[0]), *self._labels_of(item))
        limits = np.divide((self.sizes.smallest, self.sizes.largest), self.sizes.usual)
        zooms = self.scale / source.relative_sizes.clip(*limits)  # as on the level that is nearest

        def varied(zoom: float) -> float:
            return zoom * TOLERANCE ** random.triangular(-1, 0, 1)

        on_objects, outlines = [], _outlines(item, self.sizes.usual)
        for label in labels:
            tile = self._tile(scene, source, source.points[label], varied(zooms[label]), 1, random)
            on_objects.append(self._littered(tile, outlines[label], random))
        of_scenes, wanted = [], np.flatnonzero(~source.ignore)
        for number in range(scenes + strange):
            label = random.choice(wanted) if len(wanted) else None
            zoom = varied(self.scale if label is None else zooms[label])
            if number >= scenes:
                zoom *= STRANGE_ZOOM ** random.uniform(-1, 1)
            half = np.minimum(self.core / zoom, size) / 2
            centre = random.uniform(0, size)
            if label is not None and number < scenes and random.random() < NEAR_OBJECTS:
                centre = source.points[label] + half * random.uniform(-0.65, 0.65, 2)
            tile = self._tile(
                scene, source, centre.clip(half, size - half), zoom, self.core, random
            )
            if number >= scenes and random.random() < INVERTED:
                tile = tile._replace(pixels=255 - tile.pixels)
            of_scenes.append(self._littered(tile, None, random))
        return on_objects, of_scenes

    def _littered(self, tile: Tile, spared: Floats | None, random: np.random.Generator) -> Tile:
        if not self.margin or random.random() >= LITTERED:
            return tile
        outline = None if spared is None else tile.moved(spared) + self.margin - 0.5
        return tile._replace(pixels=littered(tile.pixels, outline, random))

    def _tile(
        self,
        scene: Scene,
        source: Source,
        centre: Floats,
        zoom: float,
        core: int,
        random: np.random.Generator,
    ) -> Tile:
        pose = random_pose(random, self.job.options.rotate, VIEWS) * zoom
        centre = centre + random.uniform(-JITTER, JITTER, 2) / zoom
        pixels = scene.view(centre, pose, (core + 2 * self.margin,) * 2, random)
        warp = np.column_stack([pose, core / 2 - pose @ centre])
        return Tile(pixels, core, warp, source, zoom / self.scale)


def side_by_side(job: Job, work: Any, tasks: list[Any]) -> list[Any]:
    """`work(*task, random)` for each task. The results are the same on any number of threads."""
    seeds, results = job.random.integers(2**63, size=len(tasks)), [None] * len(tasks)

    def share(part: int, parts: int) -> None:
        for index in range(part, len(tasks), parts):
            if not part:
                job.progress.check()
            results[index] = work(*tasks[index], np.random.default_rng(seeds[index]))

    job.workers.share(share)
    return results


def _outlines(item: LabelledImage, length: float) -> Floats:
    """(labels, 4, 2): the corners of each box, or of a square of this length about a point."""
    boxes = item.boxes
    sides = boxes[:, 2:] - boxes[:, :2]
    halves = np.where(sides > 0, sides, length) / 2
    return item.points[:, None] + halves[:, None] * ((-1, -1), (1, -1), (1, 1), (-1, 1))


def _without_extremes(sizes: np.ndarray) -> tuple[float, float]:
    """The range of `sizes` less the odd ones at each end. NaNs do not count."""
    ordered = np.sort(sizes[~np.isnan(sizes)])
    odd = int(ODD_SIZES * len(ordered))
    return ordered[odd], ordered[-1 - odd]


def _even_shares(total: int, among: int, random: np.random.Generator) -> np.ndarray:
    return total // among + (random.permutation(among) < total % among)

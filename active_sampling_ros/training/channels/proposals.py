"""The verifier's examples: what the cascades propose in a new view of a labelled image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.close_ups import Framing, close_ups
from active_sampling_ros.detectors.channels.detector import ChannelsDetector
from active_sampling_ros.detectors.channels.network import OUTPUTS, Floats
from active_sampling_ros.detectors.channels.octaves import make_octaves
from active_sampling_ros.detectors.channels.verifier import proposals
from active_sampling_ros.evaluation.labels import LabelledImage, centres
from active_sampling_ros.geometry.boxes import Boxes, areas, cut_edges, ious, shared_areas
from active_sampling_ros.geometry.windows import Geometry
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.augmentation import Scene, random_pose
from active_sampling_ros.training.channels.descent import Examples
from active_sampling_ros.training.classifier.shape import lengths

# Sizes are multiples of the smallest object that is searched for.
SIZES = (0.75, 4.0)  # of a view's chosen object; mostly small, as in a camera's frames
VIEW = 5.0  # the most for a view's side
ZOOMS = (0.7, 1.6)  # of an image with no objects. No image is enlarged more.
CUT_CHANCES = (0.06, 0.22, 0.06, 0.33)  # that a view's left, top, right and bottom cut that object
MOST_CUT = (0.5, 0.5, 0.5, 0.7)  # the share of it that they may take
TURNED, TURNED_IF_EMPTY = 0.1, 0.3  # the share of the views that are upside down: new background
NEAR_MISSES, JITTER = 2, 0.07  # boxes beside each object, and how far off, in its length
WRONG, RIGHT = 0.3, 0.6  # between these IoUs with an object, a box is partly right
INSIDE = 0.5  # the most of a negative's area that lies in a box that is ignored
SLIVER = 0.28  # an object with less of itself in view is ignored

_OUTWARD = np.array([-1, -1, 1, 1])
_ONE_THREAD = Workers()


@dataclass(frozen=True)
class Proposer:
    """Whatever responds above `doubt` is too likely an unlabelled object to be a negative."""

    detector: ChannelsDetector
    framing: Framing
    rotate: bool
    doubt: float

    def examples(self, image: LabelledImage, scene: Scene, random: np.random.Generator) -> Examples:
        view = View(image, scene, self.detector.geometry, self.rotate, random)
        trace = Pipeline(self.detector).detect(view.picture).trace
        proposed, responses = proposals(trace, self.detector.tau)
        # A view that is too small for a window has no levels to show anything on.
        boxes = np.vstack([proposed, view.near_misses(random)]) if trace.space.size else proposed
        levels = self.framing.levels(trace.space)
        octaves = tuple(make_octaves(view.picture, levels, _ONE_THREAD))
        cells, boxes, units = close_ups(self.framing, octaves, levels, boxes, _ONE_THREAD, False)
        targets, is_unsure = view.targets(boxes, units), view.is_unsure(boxes)
        is_unsure[: len(responses)] |= responses > self.doubt
        kept = ~is_unsure | (targets[:, 0] > 0.5)
        return Examples(cells[kept], targets[kept])


class View:
    """A part of an image around one of its objects, which the part's edges may cut."""

    def __init__(
        self,
        image: LabelledImage,
        scene: Scene,
        geometry: Geometry,
        rotate: bool,
        random: np.random.Generator,
    ) -> None:
        shape, self._image_size = np.subtract(geometry.box[2:], geometry.box[:2]), scene.size
        self._smallest = geometry.min_scale * shape.max()
        # An object goes on beyond an edge of the image that cuts it.
        is_cut = cut_edges(image.boxes, *scene.size)
        boxes = image.boxes + is_cut * _OUTWARD * lengths(image.boxes)[:, None] / 4
        usable = boxes[~image.ignore & (lengths(boxes) * ZOOMS[1] > self._smallest)]
        self._centre, sides, zoom = self._choose_part(usable, random)
        is_turned = not rotate and random.random() < (TURNED if len(usable) else TURNED_IF_EMPTY)
        self._pose = random_pose(random, rotate, scene.augmentation) * (
            -zoom if is_turned else zoom
        )
        width, height = np.ceil(sides * zoom).astype(int).tolist()
        self.picture = scene.view(self._centre, self._pose, (width, height), random)
        self._frame = np.array([0, 0, width, height])

        middles = (centres(boxes) - self._centre) @ self._pose.T + self._frame[2:] / 2
        halves = (boxes[:, 2:] - boxes[:, :2]) * np.linalg.norm(self._pose, axis=0) / 2
        if rotate:  # a label's box does not turn with its object
            halves = np.outer(lengths(boxes) * zoom / 2, shape / shape.max())
        boxes = np.hstack([middles - halves, middles + halves])
        ignore = image.ignore | is_turned | (areas(self._visible(boxes)) < SLIVER * areas(boxes))
        self._objects, self._ignored = boxes[~ignore], self._visible(boxes[ignore])
        self._whole = boxes[~ignore & ~is_cut.any(axis=1)]

    def near_misses(self, random: np.random.Generator) -> Boxes:
        """Boxes beside the objects whose full size is known, also those that the cascades miss."""
        boxes = self._whole[lengths(self._whole) > SIZES[0] * self._smallest]
        boxes = boxes.repeat(NEAR_MISSES, axis=0)
        return boxes + random.normal(0, JITTER, boxes.shape) * lengths(boxes)[:, None]

    def targets(self, boxes: Boxes, units: NDArray[np.float64]) -> Floats:
        """What the network should say of these boxes. Offsets are in `units`."""
        overlaps = ious(self._visible(boxes), self._visible(self._objects))
        best = overlaps.max(axis=1, initial=0)
        targets = np.full((len(boxes), OUTPUTS), np.nan, np.float32)
        targets[:, 0] = ((best - WRONG) / (RIGHT - WRONG)).clip(0, 1)
        if (is_near := best > WRONG).any():
            truth = self._objects[overlaps.argmax(axis=1)]
            # Nothing shows where a cut edge is. It stays put, if it is out of view already.
            beyond = _OUTWARD * np.maximum(_OUTWARD * boxes, _OUTWARD * self._frame + units)
            truth = np.where(_OUTWARD * (truth - self._frame) > 0, beyond, truth)
            targets[is_near, 1:] = ((truth - boxes) / units)[is_near]
        return targets

    def is_unsure(self, boxes: Boxes) -> NDArray[np.bool_]:
        """Whether each is on an ignored object, or past the image, where reflections lie."""
        seen, ignored = self._visible(boxes), self._ignored
        is_inside = shared_areas(seen, ignored) > INSIDE * areas(seen)[:, None]
        in_image = (centres(seen) - self._frame[2:] / 2) @ np.linalg.inv(
            self._pose
        ).T + self._centre
        is_outside = ((in_image < 0) | (in_image > self._image_size)).any(axis=1)
        return is_outside | (is_inside | (ious(seen, ignored) > WRONG)).any(axis=1)

    def _choose_part(
        self, objects: Boxes, random: np.random.Generator
    ) -> tuple[NDArray, NDArray, float]:
        """Its centre and its sides in the image, and by how much it is enlarged."""
        size = self._image_size
        part, focus, zoom = np.array([0, 0, *size]), random.uniform(0, size), random.uniform(*ZOOMS)
        if len(objects):
            chosen = objects[random.integers(len(objects), size=1)]
            length = self._smallest * SIZES[0] * (SIZES[1] / SIZES[0]) ** (random.random() ** 1.5)
            focus, zoom = centres(chosen)[0], min(length / lengths(chosen)[0], ZOOMS[1])
            lost = np.tile(chosen[0, 2:] - chosen[0, :2], 2) * random.uniform(-0.05, MOST_CUT)
            edges = (chosen[0] - _OUTWARD * lost).clip(0, size * 2)
            part = np.where(random.random(4) < CUT_CHANCES, edges, part)
        sides = np.clip(part[2:] - part[:2], 1 / zoom, VIEW * self._smallest / zoom)
        return np.clip(focus, part[:2] + sides / 2, part[2:] - sides / 2), sides, zoom

    def _visible(self, boxes: Boxes) -> Boxes:
        return boxes.clip(0, self._frame[[2, 3, 2, 3]])

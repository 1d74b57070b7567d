"""Choosing a window, and the sizes to search, from the labelled boxes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation import LabelledSet
from active_sampling_ros.geometry.boxes import Boxes, cut_edges
from active_sampling_ros.geometry.windows import Geometry
from active_sampling_ros.training.trainer import Job

CONTEXT = 0.22  # around the object, as a share of its side
STEP = 8  # of the window's sides and border
MOST_ELONGATED = 8.0
SMALLEST_OBJECT = 8  # pixels along the longer side
LEFT_OUT = 0.03  # the share of the objects that may be smaller than the first level's
SIZE_MARGIN = 1.25  # on the largest object
ANY_SIZE = 3.0  # objects whose sizes vary by more than this may come at any size
WHOLE_SHARE = 0.3  # if more of the boxes touch an edge, the images are probably framed around them


@dataclass(frozen=True)
class Grain:
    """How finely a detector looks."""

    stride: int
    scale_step: float
    sides: tuple[int, int]  # the least and most that it gives an object, as a square of its area


def lengths(boxes: Boxes) -> NDArray[np.float64]:
    """The longer sides. They change least when a person strides or a car turns."""
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def whole_objects(images: LabelledSet, job: Job) -> list[Boxes]:
    """For each image, the boxes that show all of an object, or every box if too few do."""
    boxes, whole = [], []
    for image in images:
        own = image.boxes[~image.ignore & (image.boxes[:, 2:] > image.boxes[:, :2]).all(axis=1)]
        height, width = job.shapes[image.path][:2]
        boxes.append(own)
        whole.append(own[~cut_edges(own, width, height).any(axis=1)])
    return whole if sum(map(len, whole)) >= WHOLE_SHARE * sum(map(len, boxes)) else boxes


def object_boxes(job: Job) -> Boxes:
    """The training objects whose size and shape are known."""
    return np.concatenate(whole_objects(job.training, job))


def choose_geometry(job: Job, grain: Grain) -> tuple[Geometry, float]:
    """A window that fits the smaller objects with room around them, and their length in it."""
    boxes = object_boxes(job)
    if not len(boxes) or np.median(lengths(boxes)) < SMALLEST_OBJECT:
        raise InputError(
            f"the boxes are too small: most must be {SMALLEST_OBJECT} px long or more"
            " (hos learns from points)"
        )
    sizes = lengths(boxes)
    if job.options.object_size:
        sizes = sizes * job.options.object_size / np.median(sizes)
    smallest = max(float(np.quantile(sizes, LEFT_OUT)), SMALLEST_OBJECT)
    largest = max(float(sizes.max()), smallest)

    outline, reported = _shape(boxes, job)
    side = smallest * math.sqrt(outline.prod())
    fitted_side = float(np.clip(side, *grain.sides))
    min_scale = side / fitted_side
    length = smallest / min_scale
    window = np.rint((outline * length + 2 * CONTEXT * fitted_side) / STEP).astype(int) * STEP
    corner = (window - reported * length) / 2
    geometry = Geometry(
        window=(int(window[0]), int(window[1])),
        box=(*corner.tolist(), *(window - corner).tolist()),
        stride=grain.stride,
        scale_step=grain.scale_step,
        border=math.ceil(corner.max() / STEP) * STEP,
        min_scale=min_scale,
        max_scale=None if largest > ANY_SIZE * smallest else SIZE_MARGIN * largest / length,
    )
    return geometry, length


def _shape(boxes: Boxes, job: Job) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Widths and heights for an object of length 1: the room it takes, and the box to report."""
    sides = (boxes[:, 2:] - boxes[:, :2]) / lengths(boxes)[:, None]
    if job.options.rotate:
        return np.ones(2), np.full(2, math.sqrt(np.median(sides.prod(axis=1))))
    # The rule that matches people gives every box one shape, and so do we.
    aspect = getattr(job.rule, "aspect", 0.0) or float(np.median(sides[:, 0] / sides[:, 1]))
    aspect = min(max(aspect, 1 / MOST_ELONGATED), MOST_ELONGATED)
    outline = np.array([aspect, 1.0]) / max(aspect, 1.0)
    return outline, outline

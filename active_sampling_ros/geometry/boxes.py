"""Boxes: (N, 4) float64 rows of xmin, ymin, xmax, ymax in image pixels."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from active_sampling_ros.runtime.jit import inlined, kernel

Box = tuple[float, float, float, float]
Boxes = NDArray[np.float64]

EDGE_SLACK = 0.01  # of its side: a network ends a cut object's box about this near the frame's edge


def suppress(boxes: Boxes, overlap: float, nested: bool = False) -> NDArray[np.intp]:
    """The rows of `boxes`, given best first, that no better box removes.

    A box that stays removes those that share more than `overlap` of the smaller one's area. To
    keep `nested` boxes, it is the larger one's.
    """
    by_left = boxes[:, 0].argsort()
    return _survivors(_as_boxes(boxes), by_left, overlap, nested).nonzero()[0]


def areas(boxes: Boxes) -> NDArray[np.float64]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def shared_areas(boxes: ArrayLike, others: ArrayLike) -> NDArray[np.float64]:
    """(N, M): the area that each of `boxes` has in common with each of `others`."""
    return _shared_areas(_as_boxes(boxes), _as_boxes(others))


def ious(boxes: ArrayLike, others: ArrayLike) -> NDArray[np.float64]:
    """(N, M): that area over the area of their union."""
    boxes, others = _as_boxes(boxes), _as_boxes(others)
    shared = _shared_areas(boxes, others)
    return shared / np.maximum(areas(boxes)[:, None] + areas(others) - shared, 1e-12)


def cut_edges(boxes: Boxes, width: int, height: int) -> NDArray[np.bool_]:
    """(N, 4): whether the frame cuts each object on its left, top, right and bottom."""
    return _cut_edges(_as_boxes(boxes), (float(width), float(height)))


def _as_boxes(boxes: ArrayLike) -> Boxes:
    """A copy, which is quicker than a test of the layout and the flags that kernels need."""
    return np.array(boxes, np.float64, order="C").reshape(-1, 4)


@inlined
def intersection(box: Box, other: Box) -> float:
    """The area that two boxes share. Every overlap in the package comes from here."""
    width = min(box[2], other[2]) - max(box[0], other[0])
    height = min(box[3], other[3]) - max(box[1], other[1])
    return max(width, 0.0) * max(height, 0.0)


@inlined
def box_at(boxes: Boxes, row: int) -> Box:
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@inlined
def area(boxes: Boxes, row: int) -> float:
    return (boxes[row, 2] - boxes[row, 0]) * (boxes[row, 3] - boxes[row, 1])


@inlined
def shared_area(boxes: Boxes, row: int, others: Boxes, other: int) -> float:
    return intersection(box_at(boxes, row), box_at(others, other))


@inlined
def is_cut(box: Box, edge: int, frame: tuple[float, float]) -> bool:
    axis = edge % 2
    gap = box[edge] if edge < 2 else frame[axis] - box[edge]
    return gap < 1 + EDGE_SLACK * (box[axis + 2] - box[axis])


@kernel
def _cut_edges(boxes: Boxes, frame: tuple[float, float]) -> NDArray[np.bool_]:
    cut = np.empty((len(boxes), 4), np.bool_)
    for row in range(len(boxes)):
        for edge in range(4):
            cut[row, edge] = is_cut(box_at(boxes, row), edge, frame)
    return cut


@kernel
def _shared_areas(boxes: Boxes, others: Boxes) -> NDArray[np.float64]:
    shared = np.empty((len(boxes), len(others)))
    for row in range(len(boxes)):
        for other in range(len(others)):
            shared[row, other] = shared_area(boxes, row, others, other)
    return shared


@kernel
def _survivors(
    boxes: Boxes, by_left: NDArray[np.intp], overlap: float, nested: bool
) -> NDArray[np.bool_]:
    """Compare each survivor only with the run of `by_left` that can reach it."""
    alive = np.ones(len(boxes), np.bool_)
    place = np.empty(len(boxes), np.intp)
    widest = 0.0
    for rank in range(len(boxes)):
        place[by_left[rank]] = rank
        widest = max(widest, boxes[rank, 2] - boxes[rank, 0])
    for best in range(len(boxes)):
        if not alive[best]:
            continue
        rank = place[best]
        while rank > 0 and boxes[by_left[rank - 1], 0] > boxes[best, 0] - widest:
            rank -= 1
        while rank < len(boxes) and boxes[by_left[rank], 0] < boxes[best, 2]:
            other = by_left[rank]
            rank += 1
            if other > best and alive[other]:
                sizes = area(boxes, best), area(boxes, other)
                most = overlap * (max(sizes) if nested else min(sizes))
                alive[other] = shared_area(boxes, best, boxes, other) <= most
    return alive

"""Joining what a network has just seen with what was known: from other views, or other frames."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes, area, shared_area
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.views import Extents, visibility
from active_sampling_ros.runtime.jit import inlined, kernel

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]

SAME_IOU = 0.4  # between two sightings of one object
TWIN_IOU = 0.5  # above this, two boxes of one class are one object
PART = 0.7  # the share of a box that lies inside the object that it is a piece of
INSIDE = 0.9  # and that of one that has grown into a larger box
SMALLEST_PART = 0.125  # of the whole's area: a smaller box is another object, in front
LEEWAY = 0.08  # of its sides, by which a known box may be off: nearer a seam, a miss says nothing
LEAST_WEIGHT = 0.1  # of a sighting, however unclear
WEAKEST = 0.02  # the lowest score that is kept


class Trust(NamedTuple):
    """How a known object weighs against a new view, which has its clarity for a weight."""

    score: float
    box: float
    miss: float  # the weight of a view that does not find it, as a share of one that does
    rise: float = 1.0  # the share of `score` that holds against a higher one


class Fused(NamedTuple):
    objects: Objects
    known: Rows  # for each object: its row among the known ones, or -1
    seen: Rows  # and among those just seen
    clarity: Floats  # with which the new views show it, or -1


def fuse(known: Objects, weights: Floats, seen: Objects, extents: Extents, trust: Trust) -> Fused:
    """The objects, each once and best first. `seen` are from the views that have these extents."""
    *objects, from_known, from_seen, clear = _fuse(
        tuple(known), weights, tuple(seen), extents, tuple(trust)
    )
    fused = Objects(*objects)
    rows = distinct(fused)
    return Fused(fused.take(rows), from_known[rows], from_seen[rows], clear[rows])


def distinct(objects: Objects) -> Rows:
    """The rows, best first, that are not too weak and have no better twin of their own class."""
    return _distinct(tuple(objects), np.argsort(-objects.scores, kind="stable"))


@inlined
def _iou(boxes: Boxes, row: int, others: Boxes, other: int) -> float:
    shared = shared_area(boxes, row, others, other)
    return shared / max(area(boxes, row) + area(others, other) - shared, 1e-12)


@kernel
def _distinct(fields: Any, order: Rows) -> Rows:
    (boxes, scores, classes), kept, count = fields, np.empty_like(order), 0
    for row in order:
        is_new = scores[row] >= WEAKEST
        for better in kept[:count]:
            if not is_new:
                break
            is_new = classes[better] != classes[row] or _iou(boxes, row, boxes, better) <= TWIN_IOU
        if is_new:
            kept[count] = row
            count += 1
    return kept[:count]


@inlined
def _partner(known: Objects, partners: Rows, seen: Objects, row: int) -> int:
    """The free known object that a sighting overlaps most, with a liking for strong ones."""
    best, best_fit = -1, 0.0
    for other in range(len(known.boxes)):
        if partners[other] < 0 and known.classes[other] == seen.classes[row]:
            iou = _iou(known.boxes, other, seen.boxes, row)
            fit = iou * (1 + known.scores[other])
            if iou > SAME_IOU and fit > best_fit:
                best, best_fit = other, fit
    return best


@inlined
def _is_part(parts: Objects, part: int, wholes: Objects, whole: int, inside: float) -> bool:
    """Whether a box is a part of another of its class, which is not much weaker."""
    size = area(parts.boxes, part)
    return (
        parts.classes[part] == wholes.classes[whole]
        and wholes.scores[whole] > parts.scores[part] / 2
        and shared_area(parts.boxes, part, wholes.boxes, whole) > inside * size
        and size > SMALLEST_PART * area(wholes.boxes, whole)
    )


@kernel
def _fuse(old: Any, weights: Floats, new: Any, extents: Extents, numbers: Any) -> Any:
    known, seen, trust, first = Objects(*old), Objects(*new), Trust(*numbers), len(weights)
    boxes, scores = (
        np.concatenate((known.boxes, seen.boxes)),
        np.concatenate((known.scores, seen.scores)),
    )
    clear = np.concatenate(
        (visibility(known.boxes, extents, LEEWAY), visibility(seen.boxes, extents, 0.0))
    )
    from_known, from_seen = np.full(len(boxes), -1), np.full(len(boxes), -1)
    for row in range(len(seen.boxes)):
        other = _partner(known, from_seen, seen, row)
        if other < 0:
            from_seen[first + row] = row
            for cut in range(first):  # it may be the visible end of an object that a seam cuts
                if clear[cut] < 0 and _is_part(seen, row, known, cut, PART):
                    scores[first + row] = 0
            continue
        weight, held = max(clear[first + row], LEAST_WEIGHT), max(weights[other], LEAST_WEIGHT)
        inertia = trust.score * (trust.rise if seen.scores[row] > scores[other] else 1.0)
        share = weight / (weight + inertia * held)
        pull = weight * seen.scores[row]
        pull /= pull + trust.box * held * known.scores[other]
        for edge in range(4):
            boxes[other, edge] += pull * (seen.boxes[row, edge] - boxes[other, edge])
        scores[other] += share * (seen.scores[row] - scores[other])
        from_seen[other], clear[other], scores[first + row] = row, clear[first + row], 0.0
    for other in range(first):
        from_known[other] = other
        if from_seen[other] < 0 and clear[other] > 0:
            held = trust.score * max(weights[other], LEAST_WEIGHT)
            scores[other] *= held / (held + trust.miss * clear[other])
            for row in range(len(seen.boxes)):  # it may have grown, as more came into view
                if from_seen[first + row] >= 0 and _is_part(known, other, seen, row, INSIDE):
                    scores[other] = 0
    return (
        boxes,
        scores,
        np.concatenate((known.classes, seen.classes)),
        from_known,
        from_seen,
        clear,
    )

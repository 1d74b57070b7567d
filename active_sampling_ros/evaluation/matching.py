"""Which detections are right: boxes by overlap, and points by distance."""

import math
from dataclasses import dataclass

import numpy as np

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.labels import LabelledImage, LabelledSet, centres, folded
from active_sampling_ros.geometry.boxes import areas, ious, shared_areas
from active_sampling_ros.geometry.locating import PEOPLE

PERSON_ASPECT = 0.41
RADIUS_PER_OBJECT_LENGTH = 0.4
RADIUS_PER_IMAGE_DIAGONAL = 0.01

FALSE_POSITIVE = -1
IGNORED = -2


@dataclass(frozen=True)
class ByOverlap:
    """A detection matches a label if their intersection over union is at least `iou`.

    With an `aspect`, both first get that width for their height, so that a person's stride and
    arms do not decide the match (Dollár et al., 2012).
    """

    iou: float = 0.5
    aspect: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.iou <= 1:
            raise InputError(f"iou must be above 0 and at most 1, not {self.iou}")
        if not 0 <= self.aspect < math.inf:
            raise InputError(f"aspect must be 0 or more, not {self.aspect}")

    def __str__(self) -> str:
        widths = f", widths set to {self.aspect:g} of the height" if self.aspect else ""
        return f"boxes, IoU of at least {self.iou:g}{widths}"

    def affinity(self, boxes: np.ndarray, truth: LabelledImage) -> np.ndarray:
        """(detections, labels): higher for a better match, and -inf for none."""
        found, crowd = self._standardised(boxes), truth.crowd
        overlap = ious(found, self._standardised(truth.boxes))
        inside_crowds = shared_areas(found, truth.boxes[crowd])
        overlap[:, crowd] = inside_crowds / np.maximum(areas(found), 1e-12)[:, None]
        return np.where(overlap >= self.iou, overlap, -np.inf)

    def _standardised(self, boxes: np.ndarray) -> np.ndarray:
        if not self.aspect:
            return boxes
        middle = centres(boxes)[:, 0]
        half = self.aspect * (boxes[:, 3] - boxes[:, 1]) / 2
        return np.column_stack([middle - half, boxes[:, 1], middle + half, boxes[:, 3]])


@dataclass(frozen=True)
class ByDistance:
    """A detection matches a label if their centres are within `radius` pixels."""

    radius: float

    def __post_init__(self) -> None:
        if not 0 < self.radius < math.inf:
            raise InputError(f"radius must be above 0, not {self.radius}")

    def __str__(self) -> str:
        return f"points, within {self.radius:g} px"

    def affinity(self, boxes: np.ndarray, truth: LabelledImage) -> np.ndarray:
        """(detections, labels): higher for a better match, and -inf for none."""
        found, labels = centres(boxes)[:, None], truth.boxes[None]
        distance = np.linalg.norm(found - truth.points[None], axis=-1)
        inside = ((labels[..., :2] <= found) & (found <= labels[..., 2:])).all(-1)
        return np.where((distance <= self.radius) | (inside & truth.crowd), -distance, -np.inf)


Rule = ByOverlap | ByDistance


def matching_rule(
    labelled: LabelledSet,
    *,
    points: bool = False,
    radius: float | None = None,
    iou: float = 0.5,
    aspect: float | None = None,
    detector_label: str = "",
) -> Rule:
    """The rule that suits these labels.

    Points are matched by distance, and so are boxes given `points` or a `radius`. Otherwise it is
    overlap, with the people's `aspect` if the labels or the detector say that these are people.
    Several classes are matched alike, by their own widths.
    """
    if radius is not None:
        return ByDistance(radius)
    if points or labelled.points_only:
        return ByDistance(default_radius(labelled))
    if aspect is None:
        people = any(folded(name) in PEOPLE for name in [*labelled.classes, detector_label])
        aspect = PERSON_ASPECT if people and len(labelled.classes) <= 1 else 0.0
    return ByOverlap(iou, aspect)


def default_radius(labelled: LabelledSet) -> float:
    """In whole pixels: 0.4 of the median box's longer side, or 1% of the first image's diagonal."""
    boxes = np.concatenate([image.boxes[~image.ignore] for image in labelled])
    if labelled.points_only or not len(boxes):
        radius = RADIUS_PER_IMAGE_DIAGONAL * math.hypot(*labelled.images[0].read().shape[:2])
    else:
        radius = RADIUS_PER_OBJECT_LENGTH * float(np.median((boxes[:, 2:] - boxes[:, :2]).max(1)))
    return float(max(round(radius), 1))


def match(boxes: np.ndarray, scores: np.ndarray, truth: LabelledImage, rule: Rule) -> np.ndarray:
    """For each detection, the index of its label, FALSE_POSITIVE or IGNORED.

    In falling score, each detection takes the best label that is still free.
    """
    affinity = rule.affinity(np.asarray(boxes, np.float64).reshape(-1, 4), truth)
    ignore = truth.ignore
    outcome = np.where(np.isfinite(affinity[:, ignore]).any(1), IGNORED, FALSE_POSITIVE)
    affinity[:, ignore] = -np.inf
    order = np.argsort(-np.asarray(scores, np.float64), kind="stable")
    for detection in order[np.isfinite(affinity).any(1)[order]]:
        best = affinity[detection].argmax()
        if np.isfinite(affinity[detection, best]):
            outcome[detection] = best
            affinity[:, best] = -np.inf
    return outcome

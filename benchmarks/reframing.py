"""Photographs of whole people, cropped as a camera would see them from nearer."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation import LabelledSet
from active_sampling_ros.geometry.boxes import ious

# The shares of a person that the left, top, right and bottom edges cut off.
CUTS = {
    "feet": (0, 0, 0, 0.1),
    "knees": (0, 0, 0, 0.3),
    "waist": (0, 0, 0, 0.5),
    "head": (0, 0.2, 0, 0),
    "both": (0, 0.15, 0, 0.25),
    "side": (0.4, 0, 0, 0),
}
FRAME = np.array([640, 480])
FOCAL_LENGTH = 457  # pixels: 70° across
STATURE = 1.7  # metres


class Shot(NamedTuple):
    image: np.ndarray
    box: np.ndarray  # of one person; it may reach past the image

    def is_found_by(self, pipeline: Pipeline) -> bool:
        visible = self.box.clip(0, self.image.shape[1::-1] * 2)
        return bool((ious(pipeline.detect(self.image).boxes, visible) >= 0.5).any())


def portraits(labelled: LabelledSet) -> Iterator[Shot]:
    """Each person who is at least 250 px tall, and overlaps nobody."""
    for item in labelled:
        boxes = item.boxes
        alone = (ious(boxes, boxes) > 0.05).sum(axis=1) == 1
        for box in boxes[alone & ~item.ignore & (boxes[:, 3] - boxes[:, 1] >= 250)]:
            yield Shot(item.read(), box)


def cropped(shot: Shot, shares: tuple[float, float, float, float]) -> Shot:
    """The photograph without those shares of its person, and what lies beyond them."""
    image, box = shot
    edges = box + np.tile(box[2:] - box[:2], 2) * shares * (1, 1, -1, -1)
    left, top, right, bottom = np.where(shares, edges, (0, 0, *image.shape[1::-1])).astype(int)
    return Shot(image[top:bottom, left:right], box - (left, top, left, top))


def from_distance(shot: Shot, metres: float, camera_height: float) -> Shot:
    """What a level camera would frame. Where the photograph ends, its last pixels are repeated."""
    image, box = shot
    pixels_a_metre = FOCAL_LENGTH / metres
    zoom = STATURE * pixels_a_metre / (box[3] - box[1])
    if zoom < 1:
        image = cv2.GaussianBlur(image, (0, 0), 0.5 * np.sqrt(zoom**-2 - 1))
    feet = np.array([(box[0] + box[2]) / 2, box[3]])
    shift = FRAME / 2 + (0, camera_height * pixels_a_metre) - zoom * feet
    warp = np.column_stack([zoom * np.eye(2), shift])
    frame = cv2.warpAffine(image, warp, FRAME.tolist(), borderMode=cv2.BORDER_REPLICATE)
    return Shot(frame, zoom * box + np.tile(shift, 2))

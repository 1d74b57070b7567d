"""Carrying objects from one frame into the next: where to expect them, and who they are."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes, area, shared_area
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.windows import Windows, WindowSpace
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.base import Carryover

FADING = 0.8  # of a missed object's score, each frame
FAINTEST = 0.01  # an object whose score is below this is left for the exploration to find
PATIENCE = 10  # frames for which a missed object keeps its identity
MIN_IOU = 0.3  # between where an object was expected and a box that is taken for it
INERTIA = 0.7  # the share of its velocity that an object keeps after each sighting
THUMBNAIL = (32, 24)
NOISE = 3.0  # in grey levels: a thumbnail with less contrast than this shows nothing
JOLT = 0.8  # a frame that is less like the last than this is searched as a still
CUT = 0.5  # and one less like it than this shows other objects

# A track is a row of floats. Its first four are the box where the object is expected.
X_SPEED, Y_SPEED, IDENTITY, MISSES, SCORE = range(4, 9)
Tracks = NDArray[np.float64]

_AROUND = np.array([[(x, y, x, y)] for y in (0, -1, 1) for x in (0, -1, 1)])


class Tracker:
    """Follows the boxes of one camera. Each frame calls `advance`, and then `identify`."""

    def __init__(self) -> None:
        self._tracks: Tracks = np.empty((0, SCORE + 1))
        self._next_identity = 0
        self._space: WindowSpace | None = None
        self._thumbnail = np.empty((0, 0), np.float32)

    def advance(self, image: Image, space: WindowSpace, elapsed: float) -> Carryover | None:
        """Move on to `image`. None means that it must be searched as a still."""
        last_space, last_thumbnail = self._space, self._thumbnail
        self._space, self._thumbnail = space, _thumbnail(image)
        same_size = last_space and (last_space.width, last_space.height) == (
            space.width,
            space.height,
        )
        likeness = _likeness(last_thumbnail, self._thumbnail) if same_size else 0.0
        if likeness < CUT:
            self._tracks = self._tracks[:0]
        self._tracks[:, :4] += self._tracks[:, [X_SPEED, Y_SPEED, X_SPEED, Y_SPEED]]
        if likeness < JOLT or space is not last_space or not space.size:
            return None
        # One grey level is added to every difference, so that noise does not pass for change.
        change = cv2.absdiff(last_thumbnail, self._thumbnail) + np.float32(1)
        return Carryover(self._expected(space), change / change.mean())

    def _expected(self, space: WindowSpace) -> Windows:
        """Each object's window, and then the eight around it, which share most of its features."""
        boxes = self._tracks[self._tracks[:, SCORE] > FAINTEST, :4]
        stride = (boxes[:, 3:] - boxes[:, 1:2]) * (
            space.geometry.stride / space.geometry.box_height
        )
        return space.nearest(boxes + stride * _AROUND)

    def identify(self, objects: Objects) -> tuple[Objects, NDArray[np.int64]]:
        """Give each of this frame's boxes, best first, an identity."""
        self._tracks, self._next_identity = _follow(
            self._tracks, objects.boxes, objects.scores, self._next_identity
        )
        return objects, self._tracks[: len(objects.boxes), IDENTITY].astype(np.int64)


def _thumbnail(image: Image) -> Any:
    width, height = THUMBNAIL
    samples = cv2.resize(image, (4 * width, 4 * height), interpolation=cv2.INTER_NEAREST)
    green = samples if samples.ndim == 2 else cv2.extractChannel(samples, 1)
    return cv2.resize(green, THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)


def _likeness(first: Any, second: Any) -> float:
    """1 for pictures that differ only in brightness, and about 0 for unrelated ones."""
    difference, *each = (
        cv2.meanStdDev(picture)[1].item() ** 2 for picture in (first - second, first, second)
    )
    return float(1 - difference / (sum(each) + 2 * NOISE**2))


@inlined
def _best_match(tracks: Tracks, taken: NDArray[np.bool_], boxes: Boxes, box: int) -> int:
    best, best_iou = -1, MIN_IOU
    for track in range(len(tracks)):
        shared = shared_area(boxes, box, tracks, track)
        iou = shared / (area(boxes, box) + area(tracks, track) - shared)
        if iou > best_iou and not taken[track]:
            best, best_iou = track, iou
    return best


@kernel
def _follow(
    tracks: Tracks, boxes: Boxes, scores: NDArray[np.float64], next_identity: int
) -> tuple[Tracks, int]:
    """The tracks after this frame: one for each box, in order, and then the missed ones."""
    after = np.zeros((len(boxes) + len(tracks), tracks.shape[1]))
    taken = np.zeros(len(tracks), np.bool_)
    for box in range(len(boxes)):
        for edge in range(4):
            after[box, edge] = boxes[box, edge]
        after[box, SCORE] = scores[box]
        track = _best_match(tracks, taken, boxes, box)
        if track < 0:
            after[box, IDENTITY] = next_identity
            next_identity += 1
            continue
        taken[track] = True
        after[box, IDENTITY] = tracks[track, IDENTITY]
        for axis in range(2):
            error = (
                boxes[box, axis]
                + boxes[box, axis + 2]
                - tracks[track, axis]
                - tracks[track, axis + 2]
            )
            gain = (1 - INERTIA) / (1 + tracks[track, MISSES])
            after[box, X_SPEED + axis] = tracks[track, X_SPEED + axis] + gain * error / 2
    count = len(boxes)
    for track in range(len(tracks)):
        if not taken[track] and tracks[track, MISSES] < PATIENCE:
            for column in range(tracks.shape[1]):
                after[count, column] = tracks[track, column]
            after[count, MISSES] += 1
            after[count, SCORE] *= FADING
            count += 1
    return after[:count], next_identity

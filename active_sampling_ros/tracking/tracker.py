"""Carrying objects from one frame into the next: where to expect them, and who they are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes, box_at
from active_sampling_ros.geometry.images import Image, with_channels
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.samplers.base import Carryover
from active_sampling_ros.tracking.appearance import Appearance, appearances
from active_sampling_ros.tracking.association import Floats, Indices, associate
from active_sampling_ros.tracking.motion import Motion, Thumbnail
from active_sampling_ros.tracking.prior import expected_windows, sure_boxes
from active_sampling_ros.tracking.tracks import (
    MAX_AGE,
    MOST_RISE,
    TRACK,
    Tracks,
    begin,
    box_of,
    correct,
    no_tracks,
    predicted,
    remember,
    smooth,
)

FOREGROUND = 0.3  # an object with this score is left out when the camera's motion is measured


class Scene(NamedTuple):
    """A frame, and the objects that were known in it."""

    thumbnail: Thumbnail
    tracks: Tracks
    time: float


class Tracker:
    """Follows the boxes of one camera. Each frame calls `advance`, and then `identify`."""

    def __init__(self) -> None:
        self._scene: Scene | None = None
        self._before_cut: Scene | None = None  # it returns after a black frame, or a passing hand
        self._space: WindowSpace | None = None
        self._size = (0.0, 0.0)
        self._elapsed = 0.0
        self._next_identity = 0

    def advance(self, image: Image, space: WindowSpace, elapsed: float) -> Carryover | None:
        """Move on by `elapsed` seconds, to `image`. None means that it is searched as a still."""
        last, last_space, last_size = self._scene, self._space, self._size
        self._space, self._size = space, (float(space.width), float(space.height))
        self._elapsed = min(elapsed, MAX_AGE)
        thumbnail = Thumbnail.of(with_channels(image))
        if last is None or self._size != last_size or elapsed > MAX_AGE:
            self._scene, self._before_cut = Scene(thumbnail, no_tracks(), 0.0), None
            return None

        time = last.time + elapsed
        motion, tracks = self._carry(last, thumbnail, time)
        follows_on = motion.is_same_view and not motion.is_relit
        if not follows_on:
            tracks = self._after_jump(last, Scene(thumbnail, tracks, time), motion.is_cut)
        self._scene = Scene(thumbnail, tracks, time)
        if not follows_on or space is not last_space or not space.size:
            return None
        expected, known = expected_windows(tracks, space), sure_boxes(tracks, self._size)
        return Carryover(expected, motion.difference, self._pixels(motion), known)

    def identify(
        self, image: Image, objects: Objects, steady: bool = True
    ) -> tuple[Objects, Indices]:
        """This frame's objects, best first, and who they are. Their past may `steady` them."""
        assert self._scene is not None
        thumbnail, tracks, time = self._scene
        boxes, scores = np.array(objects.boxes, float, order="C"), np.array(objects.scores, float)
        classes, looks = objects.classes.astype(np.int64), appearances(with_channels(image), boxes)
        by_x = (boxes[:, 0] + boxes[:, 2]).argsort()
        owners, is_hidden = associate(tracks, boxes, scores, classes, looks, self._size, by_x)
        frame = (self._size, self._elapsed, self._next_identity)
        tracks, identities, self._next_identity = _update(
            tracks, owners, is_hidden, boxes, scores, classes, looks, *frame
        )
        self._scene = Scene(thumbnail, tracks, time)
        if not steady:
            return objects, identities
        order = (-scores).argsort(kind="stable")
        return Objects(boxes, scores, classes).take(order), identities[order]

    def _carry(self, scene: Scene, thumbnail: Thumbnail, time: float) -> tuple[Motion, Tracks]:
        """How the view has changed since `scene`, and where its objects should be now."""
        motion = Motion.between(scene.thumbnail, thumbnail, _foreground(scene.tracks, self._size))
        tracks = predicted(scene.tracks, time - scene.time, self._pixels(motion))
        if motion.is_relit:
            tracks["appearance_weight"] = 0
        return motion, tracks

    def _after_jump(self, last: Scene, scene: Scene, is_cut: bool) -> Tracks:
        """The tracks for a scene unlike the last. A cut sets them aside until the view returns."""
        earlier = self._before_cut
        if earlier is not None and scene.time - earlier.time > MAX_AGE:
            earlier = self._before_cut = None
        if earlier is not None:
            motion, tracks = self._carry(earlier, scene.thumbnail, scene.time)
            if motion.is_same_view:
                self._before_cut = None
                return tracks
        if not is_cut:
            return scene.tracks
        if earlier is None or last.tracks["trust"].sum() > earlier.tracks["trust"].sum():
            self._before_cut = last
        return no_tracks()

    def _pixels(self, motion: Motion) -> tuple[float, float]:
        return motion.shift[0] * self._size[0], motion.shift[1] * self._size[1]


@kernel
def _foreground(tracks: Tracks, frame: tuple[float, float]) -> Boxes:
    """The boxes of the objects in sight, in shares of the frame."""
    boxes, count = np.empty((len(tracks), 4)), 0
    for index in range(len(tracks)):
        track = tracks[index]
        if track.score > FOREGROUND and not track.unseen:
            box = box_of(track.mean)
            for edge in range(4):
                boxes[count, edge] = box[edge] / frame[edge % 2]
            count += 1
    return boxes[:count]


@kernel
def _update(
    tracks: Tracks,
    owners: Indices,
    is_hidden: NDArray[np.bool_],
    boxes: Boxes,
    scores: Floats,
    classes: Indices,
    looks: Appearance,
    frame: tuple[float, float],
    seconds: float,
    next_identity: int,
) -> tuple[Tracks, Indices, int]:
    """Steady `boxes` and `scores` in place. The new tracks are the boxes', then the unseen ones."""
    after = np.zeros(len(boxes) + len(tracks), TRACK)
    identities = np.empty(len(boxes), np.int64)
    for row in range(len(boxes)):
        track, owner = after[row], owners[row]
        if owner < 0:
            begin(track, box_at(boxes, row), scores[row])
            track.identity, track.category = next_identity, classes[row]
            next_identity += 1
        else:
            after[row] = tracks[owner]
            correct(track, box_at(boxes, row), scores[row], frame)
            smooth(track, boxes, row, frame)
        remember(track, scores[row], looks[row], seconds)
        identities[row], scores[row] = track.identity, min(track.score, MOST_RISE * scores[row])
    count = len(boxes)
    for index in range(len(tracks)):
        if is_hidden[index]:
            after[count] = tracks[index]
            count += 1
    return after[:count], identities, next_identity

"""Where the search should look first for the objects that it knows."""

from __future__ import annotations

import numpy as np

from active_sampling_ros.geometry.boxes import Boxes, is_cut
from active_sampling_ros.geometry.windows import Windows, WindowSpace
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.tracking.tracks import HEIGHT, MEMORY, Track, Tracks, X, Y, box_of

FAINTEST = 0.01  # an object whose faded score is below this is left for the exploration to find
WORTH_A_RING = 0.2  # and one above this is looked for all round, if its place is in doubt
SETTLED = 1.0  # the deviation of its place, in strides, below which it is not
WIDEST_RING = 3.0  # strides: the ring widens with that deviation, for a fast walker who is new
SURE, LATELY = 0.7, 0.25  # a score, and the seconds within which its object was last seen

_RING = np.array([(x, y) for y in (0, -1, 1) for x in (0, -1, 1)][1:], np.float64)


def expected_windows(tracks: Tracks, space: WindowSpace) -> Windows:
    """Each object's own window, and then others nearby, which share most of its features."""
    stride = space.geometry.stride / space.geometry.box_height
    return space.nearest(_expected_boxes(tracks, stride, float(space.width), float(space.height)))


@kernel
def sure_boxes(tracks: Tracks, frame: tuple[float, float]) -> Boxes:
    """Not those at the frame's sides: they are leaving, and would be held on to as slivers."""
    boxes, count = np.empty((len(tracks), 4)), 0
    for index in range(len(tracks)):
        track, box = tracks[index], box_of(tracks[index].mean)
        is_leaving = is_cut(box, 0, frame) or is_cut(box, 2, frame)
        if track.score > SURE and track.unseen < LATELY and not is_leaving:
            _put(boxes, count, track, 0.0, 0.0)
            count += 1
    return boxes[:count]


@inlined
def _put(boxes: Boxes, row: int, track: Track, x: float, y: float) -> None:
    box = box_of(track.mean)
    for edge in range(4):
        boxes[row, edge] = box[edge] + (y if edge % 2 else x)


@kernel
def _expected_boxes(tracks: Tracks, stride: float, width: float, height: float) -> Boxes:
    """`stride` is in the heights of an object."""
    boxes, count = np.empty(((len(_RING) + 1) * len(tracks), 4)), 0
    for is_first_turn in (True, False):
        for index in range(len(tracks)):
            track = tracks[index]
            left, top, right, bottom = box_of(track.mean)
            score = track.score * np.exp(-track.unseen / MEMORY)
            if score < FAINTEST or min(right, bottom, width - left, height - top) <= 0:
                continue
            step = stride * track.mean[HEIGHT]
            if is_first_turn:
                _put(boxes, count, track, 0.0, 0.0)
                count += 1
            elif score < WORTH_A_RING:
                continue
            elif max(track.variance[X], track.variance[Y]) < (SETTLED * step) ** 2:
                # One of these is its own window again, and the other the next nearest.
                _put(boxes, count, track, -step / 2, 0.0)
                _put(boxes, count + 1, track, step / 2, 0.0)
                count += 2
            else:
                across = min(max(np.sqrt(track.variance[X]), step), WIDEST_RING * step)
                for x, y in _RING:
                    _put(boxes, count, track, x * across, y * step)
                    count += 1
    return boxes[:count]

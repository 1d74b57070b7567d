"""From boxes to metres: by depth, or else the ground, or else a person's usual size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from active_sampling_ros.geometry.boxes import EDGE_SLACK, Boxes
from active_sampling_ros.geometry.camera import Depth, Floats, Lens, Mount
from active_sampling_ros.geometry.depth import surface_depths

PEOPLE = frozenset({"person", "people", "pedestrian", "human"})
PERSON_HEIGHT, PERSON_WIDTH, PERSON_THICKNESS = 1.75, 0.5, 0.35  # in metres
TALLEST = 1.5  # times the usual height. Somebody who seems taller has their feet hidden.
NEARLY_CUT = 0.04  # of its side: the box of a cut person may stop this short of the frame's edge
MOST_VISIBLE = 0.82  # the share of a cut person's height that is taken to be in view, at most
SQUAT = (0.48, 0.6)  # the widths over heights between which a box ceases to be a whole person's

# Standard deviations.
DEPTH_ERROR = (0.08, 0.005)  # in metres, and in metres for each metre squared
TILT_ERROR = np.radians(0.7)  # of the camera against the ground
BOX_ERROR = 0.03  # of a box's edge, as a share of its longer side
SIZE_ERROR, CUT_SIZE_ERROR = 0.1, 0.3  # as shares of the range
MOST_GROUND_ERROR = 0.4  # likewise. Towards the horizon, the ground says nothing.

POINT_SPACING = 0.05  # in metres: a costmap's usual cell
MOST_POINTS = (64, 20)  # across and down an object
SOURCES = ("depth", "ground", "size", "")


class Located(NamedTuple):
    """A row for each box, in metres in the optical frame. All is NaN where there is no source."""

    positions: Floats  # (N, 3) the centre of what is in view
    sources: list[str]  # one of SOURCES
    sizes: Floats  # (N, 3) along x, y and z. The last is a guess.
    errors: Floats  # the standard deviation of z
    near_sides: Floats  # the z of the nearest part

    @classmethod
    def nowhere(cls, count: int) -> Located:
        unknown = np.full((count, 8), np.nan)
        return cls(unknown[:, :3], [""] * count, unknown[:, 3:6], unknown[:, 6], unknown[:, 7])

    @property
    def covariances(self) -> Floats:
        """(N, 3, 3). An error of range moves a position along its ray, and a box's, across."""
        along = self.positions * (self.errors / self.positions[:, 2])[:, None]
        across = BOX_ERROR * self.sizes.max(axis=1)
        return along[:, :, None] * along[:, None] + across[:, None, None] ** 2 * np.eye(3)


class _View(NamedTuple):
    """Boxes as rays. Upright objects need not be upright in the picture."""

    down: Floats  # the direction of gravity
    centres: Floats  # (N, 3), with z = 1
    sides: Floats  # (N, 2) the width and height at z = 1
    downward: Floats  # (N, 2) how far a metre's fall moves a centre, at z = 1
    lengths: Floats  # the metres of fall that cross the box, at z = 1

    @classmethod
    def of(cls, boxes: Boxes, lens: Lens, down: Floats) -> _View:
        middles = np.repeat((boxes[:, None, :2] + boxes[:, None, 2:]) / 2, 4, axis=1)
        middles[:, range(4), [0, 1, 0, 1]] = boxes  # of the four edges, which distortion bends
        edges = lens.rays(middles)[:, range(4), [0, 1, 0, 1]]
        centres, sides = (edges[:, :2] + edges[:, 2:]) / 2, edges[:, 2:] - edges[:, :2]
        downward = down[:2] - centres * down[2]
        lengths = np.fmin.reduce(sides / np.abs(downward), axis=1)
        return cls(down, _at_unit_depth(centres), sides, downward, lengths)


class _Estimate(NamedTuple):
    """What one source says of each object's z. It is NaN where the source says nothing."""

    z: Floats
    errors: Floats


def locate(
    boxes: Boxes,
    labels: Sequence[str],
    frame: tuple[int, int],
    lens: Lens | None,
    mount: Mount,
    depth: Depth | None = None,
) -> Located:
    """Where the objects are, from the visible parts of their boxes in a frame (width, height)."""
    if lens is None or not len(boxes):
        return Located.nowhere(len(boxes))
    is_person = np.array([label.casefold() in PEOPLE for label in labels])
    nothing = _Estimate(*np.full((2, len(boxes)), np.nan))
    with np.errstate(all="ignore"):
        view = _View.of(boxes, lens, mount.down)
        cut_ends = _cut_ends(boxes, frame, view)
        if_whole = np.where(is_person, _by_height(view), np.nan)
        by_depth, nearest = _by_depth(depth, boxes, if_whole)
        by_ground = _by_ground(view, mount.height) if mount.height else nothing
        by_size = _by_size(view, if_whole, cut_ends, by_ground.z)
        has_no_feet = (cut_ends[1] > 0) | (by_ground.z > TALLEST * if_whole)
        by_ground = by_ground._replace(z=np.where(has_no_feet, np.nan, by_ground.z))

    estimates = np.array([by_depth, by_ground, by_size, nothing])
    is_usable = (estimates[:, 0] > 0) & (estimates[:, 0] < np.inf)
    # Far outside its calibration, a lens's model gives rays that are none.
    is_usable &= ((view.sides >= 0) & (view.sides + abs(view.centres[:, :2]) < 100)).all(axis=1)
    is_usable[-1] = True
    best = is_usable.argmax(axis=0)
    z, errors = estimates[best, :, range(len(boxes))].T

    sides = view.sides * z[:, None]
    thickness = np.minimum(sides.min(axis=1), np.where(is_person, PERSON_THICKNESS, np.inf))
    near_sides = np.where(is_usable[0], nearest, np.maximum(z - thickness / 2, z / 2))
    sources, sizes = [SOURCES[choice] for choice in best], np.column_stack([sides, thickness])
    return Located(view.centres * z[:, None], sources, sizes, errors, near_sides)


def near_side_points(located: Located, mount: Mount) -> Floats:
    """(M, 3): an upright sheet of points before each object, all of which must have positions."""
    sheets, forward = [np.empty((0, 3))], mount.forward
    for centre, size, z in zip(located.positions, located.sizes, located.near_sides, strict=True):
        counts = (size[:2] / POINT_SPACING + 2).clip(3, MOST_POINTS).astype(int)
        x, y = np.meshgrid(*(np.linspace(-0.5, 0.5, count) for count in counts))
        offsets = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]) * size
        sheets.append(centre * (z / centre[2]) + offsets - np.outer(offsets @ forward, forward))
    return np.vstack(sheets)


def _at_unit_depth(rays: Floats) -> Floats:
    return np.column_stack([rays, np.ones(len(rays))])


def _cut_ends(boxes: Boxes, frame: tuple[int, int], view: _View) -> Floats:
    """(2, N): how surely the frame cuts each object's top, and its foot, from 0 to 1."""
    rows, axes = np.arange(len(boxes)), (np.abs(view.downward) / view.sides).argmax(axis=1)
    low, high = boxes[rows, axes], boxes[rows, axes + 2]
    gaps = np.array([low, np.take(frame, axes) - high]) / (high - low)
    gaps = np.where(view.downward[rows, axes] > 0, gaps, gaps[::-1])
    return np.interp(gaps, (EDGE_SLACK, NEARLY_CUT), (1, 0))


def _by_depth(depth: Depth | None, boxes: Boxes, if_whole: Floats) -> tuple[_Estimate, Floats]:
    """The estimate, and the z of each object's nearest part."""
    z, nearest = np.full((2, len(boxes)), np.nan)
    if depth is not None:
        for row, box in enumerate(boxes):
            z[row], nearest[row] = surface_depths(depth, box, if_whole[row])
    return _Estimate(z, DEPTH_ERROR[0] + DEPTH_ERROR[1] * z**2), nearest


def _by_height(view: _View) -> Floats:
    """The z at which a box is a whole standing person's. From above, their thickness shows too."""
    slope = np.abs(view.centres @ view.down) / np.hypot(*view.downward.T)
    return (PERSON_HEIGHT + PERSON_THICKNESS * slope) / view.lengths


def _by_size(view: _View, if_whole: Floats, cut_ends: Floats, on_ground: Floats) -> _Estimate:
    """A cut person is nearer than their visible height says, and than the ground in view.

    While their box is slim they are nearly whole, and a stride widens it as much as a cut does.
    Once it is squat, or cut at both ends, only its width says how near they are.
    """
    is_upright = abs(view.down[1]) >= abs(view.down[0])
    width, height = view.sides.T if is_upright else view.sides.T[::-1]
    if_slim = np.minimum(MOST_VISIBLE * if_whole, np.fmin(on_ground, np.inf))
    if_squat = np.minimum(PERSON_WIDTH / width, if_slim)
    squatness = np.maximum(np.interp(width / height, SQUAT, (0, 1)), cut_ends.min(axis=0))
    if_cut, cut = if_slim + squatness * (if_squat - if_slim), cut_ends.max(axis=0)
    z = if_whole + cut * (if_cut - if_whole)
    return _Estimate(z, z * (SIZE_ERROR + cut * (CUT_SIZE_ERROR - SIZE_ERROR)))


def _by_ground(view: _View, height: float) -> _Estimate:
    """Each box's foot is taken to be on the ground, `height` below the camera."""
    down = view.down
    # Straight below the camera is as far down as a foot can be.
    fall = np.minimum(view.lengths / 2, 1 / max(down[2], 1e-9))
    feet = _at_unit_depth(view.centres[:, :2] + view.downward * fall[:, None])
    foot_drop, centre_drop = feet @ down, view.centres @ down
    foot_z, longer = height / foot_drop, view.sides.max(axis=1)

    def level_length(rays: Floats, drop: Floats) -> Floats:
        return np.linalg.norm(rays - drop[:, None] * down, axis=1)

    # The centre is straight above the foot, but no higher than the object is long.
    z = foot_z * level_length(feet, foot_drop) / level_length(view.centres, centre_drop)
    lowest = (height - longer * foot_z) / centre_drop
    z = np.fmax(z, np.where(centre_drop > 0, lowest, np.nan))
    share = np.hypot(TILT_ERROR, BOX_ERROR * longer) / foot_drop
    is_known = (share > 0) & (share < MOST_GROUND_ERROR)
    return _Estimate(np.where(is_known, z, np.nan), z * share)

r"""Which classifier judges a window that reaches past the frame's edge.

A classifier's *cut* is the number of cells that it does without at the window's left, top, right
and bottom. A window goes to the classifier that sees most, among those whose cells are in view.
This is the idea of Mathias et al., 2013, with the frame as the occluder, whose place is known:

    +------+
    | o    |    +------+
    |/|\   |    | o    |    +------+
    |/ \   |    |/|\   |    | o    |
  ==+------+====|======|====|======|==  the frame's bottom edge
     whole      +------+    |      |
                 knees      +------+
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.features import CELL, DEPTH
from active_sampling_ros.geometry.windows import Geometry
from active_sampling_ros.runtime.jit import inlined

Cut = tuple[int, int, int, int]
# For each classifier, the bounds on its windows: the least x and y, and the most by which x and y
# may exceed the level's width and height.
Reaches = NDArray[np.int64]

WHOLE = (0, 0, 0, 0)
SLACK = CELL  # pixels of a cut window's cells that may be out of view, and are then reflections


def cells_in_view(cut: Cut, span: tuple[int, int]) -> tuple[slice, slice]:
    """The rows and columns that a cut leaves of a window of `span` cells."""
    return slice(cut[1], span[1] - cut[3]), slice(cut[0], span[0] - cut[2])


def features_in_view(cut: Cut, span: tuple[int, int]) -> NDArray[np.intp]:
    """The indices, among the window's bytes, of those cells' bytes."""
    features = np.arange(span[1] * span[0] * DEPTH).reshape(span[1], span[0], DEPTH)
    return features[cells_in_view(cut, span)].ravel()


def overhang_for(cuts: Sequence[Cut], border: int) -> tuple[int, int, int, int]:
    """The `Geometry.overhang` that these cuts and their mirror images can use."""
    left, top, right, bottom = (_allowances(cuts, border).max(axis=0) - border).tolist()
    return max(left, right), top, max(left, right), bottom


def _allowances(cuts: Sequence[Cut], border: int) -> NDArray[np.int64]:
    """(N, 4): how many pixels of a window may be out of view on each side, for each cut."""
    lost = CELL * np.array(cuts, np.int64)
    return np.where(lost > 0, np.maximum(lost + SLACK, border), border)


def reaches_of(cuts: Sequence[Cut], geometry: Geometry) -> Reaches:
    return _allowances(cuts, int(geometry.border)) * (-1, -1, 1, 1) - (0, 0, *geometry.window)


def reaches_for_only(number: int) -> Reaches:
    """Bounds that give every window to one classifier, as if an edge cut it."""
    anywhere = np.array([-1, -1, 1, 1]) << 32
    return np.array([-anywhere] * number + [anywhere], np.int64)


@inlined
def first_in_reach(reaches: Reaches, level: Any, x: int, y: int) -> int:
    """The classifier for the window at x, y of a level, or -1 if there is none."""
    for number in range(len(reaches)):
        if (
            reaches[number, 0] <= x <= level.width + reaches[number, 2]
            and reaches[number, 1] <= y <= level.height + reaches[number, 3]
        ):
            return number
    return -1

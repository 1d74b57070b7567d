"""The prior: the first hypotheses at every second location each way, for a quarter of the work.

Its features are exact where they are computed. Their peaks and the kernel are those of the coarser
grid, so it is near the partial sum of the master hypothesis but not equal to it.
"""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.hypotheses import HypothesisTable, MasterHypothesis, Rings
from active_sampling_ros.detectors.hos.objectness import Patches, respond
from active_sampling_ros.detectors.hos.planes import Planes
from active_sampling_ros.detectors.hos.predictions import NO_PEAK, Floats, corners_in
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.runtime.threads import Workers


def prior_table(
    master: MasterHypothesis, start: int, stop: int, spread: bool = False
) -> HypothesisTable:
    """Halving leaves a small kernel one point, and narrow peaks too low, unless it is `spread`."""
    features, steps, fine = master.table(start, stop)
    rings = Rings.of(master.kernel, master.radius / 2)
    if spread and fine.reach and not rings.reach:
        rings = Rings.of("cylindrical", 1.2)  # a location and its four neighbours
    return HypothesisTable(features._replace(halved=1), steps, rings)


def prior_map(phases: Planes, table: HypothesisTable, patches: Patches, workers: Workers) -> Floats:
    """The prior at the even coordinates of these patches, and NO_PEAK outside them."""
    first, last = patches[:, :2] // 2, (patches[:, :2] + patches[:, 2:] - 1) // 2
    prior = np.full(phases.shape[1:], NO_PEAK, np.float32)
    corners = corners_in(phases, table.features, 1)
    workers.share(respond, phases, table, corners, np.hstack([first, last - first + 1]), prior)
    return prior


def local_maxima(values: Any, lowest: float, side: int) -> NDArray[np.intp]:
    """The x, y of the local maxima in squares of this side, from `lowest` up. Ties count once."""
    top = (values >= lowest) & (values == cv2.dilate(values, np.ones((side, side), np.uint8)))
    top[:, 1:] &= ~top[:, :-1]
    top[1:] &= ~top[:-1]
    y, x = np.divmod(np.flatnonzero(top), values.shape[1])
    return np.column_stack([x, y])


def high_ground(values: Floats, count: int) -> NDArray[np.intp]:
    """The x, y of up to `count` highest places, among every second one each way."""
    if count <= 0:
        return np.empty((0, 2), np.intp)
    sparse = values[::2, ::2].ravel()
    best = top_k(sparse, count)
    y, x = np.divmod(best[sparse[best] > NO_PEAK], -(-values.shape[1] // 2))
    return 2 * np.column_stack([x, y])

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
from active_sampling_ros.detectors.hos.objectness import (
    NO_PEAK,
    WIDE,
    Floats,
    Patches,
    Planes,
    respond,
)
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.runtime.threads import Workers

PEAK_SQUARE = np.ones((5, 5), np.uint8)  # a peak is the highest in this square around it


def prior_table(master: MasterHypothesis, rounds: int) -> HypothesisTable:
    features, steps, _ = master.table(0, rounds)
    rings = Rings.of(master.kernel, master.radius / 2)
    return HypothesisTable(features._replace(halved=1), steps, rings)


def prior_map(planes: Planes, table: HypothesisTable, patches: Patches, workers: Workers) -> Floats:
    """The prior at the even coordinates of these patches, and NO_PEAK outside them."""
    first, last = patches[:, :2] // 2, (patches[:, :2] + patches[:, 2:] - 1) // 2
    phases = _phases(planes)
    prior = np.full(phases.shape[1:], NO_PEAK, np.float32)
    workers.share(respond, phases, table, np.hstack([first, last - first + 1]), prior)
    return prior


def local_maxima(values: Any, lowest: float) -> NDArray[np.intp]:
    """The x, y of the local maxima from `lowest` up. Neighbours that tie count once."""
    top = (values >= lowest) & (values == cv2.dilate(values, PEAK_SQUARE))
    top[:, 1:] &= ~top[:, :-1]
    top[1:] &= ~top[:-1]
    y, x = np.divmod(np.flatnonzero(top), values.shape[1])
    return np.column_stack([x, y])


def high_ground(values: Floats, count: int) -> NDArray[np.intp]:
    """The x, y of up to `count` highest places, among every second one each way."""
    sparse = values[::2, ::2].ravel()
    best = top_k(sparse, count)
    y, x = np.divmod(best[sparse[best] > NO_PEAK], -(-values.shape[1] // 2))
    return 2 * np.column_stack([x, y])


@kernel
def _phases(planes: Planes) -> Planes:
    """Each plane as four, by even or odd row and column, so that vectors step over locations."""
    count, rows, columns = planes.shape
    phases = np.empty((4 * count, (rows + 1) // 2, columns // 2 + WIDE), np.uint16)
    for plane in range(count):
        for row in range(rows):
            source, phase = planes[plane, row], 4 * plane + 2 * (row & 1)
            even, odd = phases[phase, row >> 1], phases[phase + 1, row >> 1]
            for column in range(columns // 2):
                even[column], odd[column] = source[2 * column], source[2 * column + 1]
    return phases

"""What a search returns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.windows import Trace


@dataclass(frozen=True, eq=False)
class Found:
    """The objects in one frame, best first."""

    boxes: Boxes  # (N, 4) xmin, ymin, xmax, ymax of the objects themselves, inside the image
    scores: NDArray[np.float64]  # calibrated probabilities
    labels: list[str]
    ids: NDArray[np.int64]  # stable from frame to frame while `track` is on
    truncated: NDArray[np.bool_]  # whether the frame's edge cuts the object
    positions: NDArray[np.float64]  # (N, 3) centres in metres, in the optical frame; NaN if unknown
    position_sources: list[str]  # what each came from: depth, ground, size, or "" for nothing
    windows: int  # how many the detector scored
    budget: int  # how many it might have
    cut_short: bool  # whether the deadline ended the search
    trace: Trace = field(repr=False)
    known_labels: tuple[str, ...] = field(default=(), repr=False)  # all that the detector can name

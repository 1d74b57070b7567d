"""A window classifier's boxes: the peaks of its responses."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.geometry.boxes import Boxes, suppress
from active_sampling_ros.geometry.windows import Responses, Trace, WindowSpace


def find_peaks(detector: Detector, trace: Trace) -> tuple[Boxes, Responses]:
    """One box and response for each object, best first (equation 2).

    A box is the whole object's, and may reach past the frame.
    """
    rows = ranked_above(trace.responses, detector.tau)
    boxes = trace.space.boxes(trace.windows[rows])
    peaks = peaks_among(boxes, trace.space, detector.overlap)
    return boxes[peaks], trace.responses[rows[peaks]]


def ranked_above(responses: NDArray[np.floating], tau: float) -> NDArray[np.intp]:
    """The rows of the responses above `tau`, best first."""
    (rows,) = (responses > tau).nonzero()
    return rows[(-responses[rows]).argsort(kind="stable")]


def peaks_among(
    boxes: Boxes, space: WindowSpace, overlap: float, nested: bool = False
) -> NDArray[np.intp]:
    """As `suppress`. Where the frame may cut objects, only what is in view can overlap."""
    if any(space.geometry.overhang):
        boxes = np.minimum(np.maximum(boxes, 0), (space.width, space.height) * 2)
    return suppress(boxes, float(overlap), nested)

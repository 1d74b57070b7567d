"""A window classifier's boxes: the peaks of its responses."""

from __future__ import annotations

import numpy as np

from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.geometry.boxes import Boxes, suppress
from active_sampling_ros.geometry.windows import Responses, Trace


def find_peaks(detector: Detector, trace: Trace) -> tuple[Boxes, Responses]:
    """One box and response for each object, best first (equation 2).

    A box is the whole object's, and may reach past the frame.
    """
    positive = np.flatnonzero(trace.responses > detector.tau)
    positive = positive[np.argsort(-trace.responses[positive], kind="stable")]
    boxes = trace.space.boxes(trace.windows[positive])
    seen, space = boxes, trace.space
    if any(space.geometry.overhang):  # only what is in view can overlap
        seen = np.minimum(np.maximum(boxes, 0), (space.width, space.height) * 2)
    peaks = suppress(seen, float(detector.overlap))
    return boxes[peaks], trace.responses[positive[peaks]]

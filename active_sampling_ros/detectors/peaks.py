"""A window classifier's boxes: the peaks of its responses."""

from __future__ import annotations

import numpy as np

from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.geometry.boxes import Boxes, suppress
from active_sampling_ros.geometry.windows import Responses, Trace


def find_peaks(detector: Detector, trace: Trace) -> tuple[Boxes, Responses]:
    """One box and response for each object, best first (equation 2)."""
    positive = np.flatnonzero(trace.responses > detector.tau)
    positive = positive[np.argsort(-trace.responses[positive], kind="stable")]
    boxes = trace.space.boxes(trace.windows[positive])
    peaks = suppress(boxes, float(detector.overlap))
    return boxes[peaks], trace.responses[positive[peaks]]

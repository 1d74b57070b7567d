"""Learning a frame's scale from its objects.

Seen from above, the objects of a frame are of about one size, whatever the camera's height. False
peaks come on every level, and most on the finest. So a peak's odds are multiplied by

    (votes for its level / votes for the best level) ** agreement

Each peak votes with the square of its probability, and each level starts with one vote.
"""

from __future__ import annotations

import numpy as np

from active_sampling_ros.detectors.model_file import StoredDetector
from active_sampling_ros.geometry.boxes import suppress
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.windows import Trace
from active_sampling_ros.runtime.ranking import top_k

MOST_DOUBT = 3.0  # in log odds, so that a clear object of another size is still reported


def objects_at_one_scale(detector: StoredDetector, trace: Trace, agreement: float) -> Objects:
    """The peaks of `trace`, with less trust in those on a level that few others share."""
    positive = trace.responses > detector.tau
    windows, responses = trace.windows[positive], trace.responses[positive]
    boxes, levels, fitted = trace.space.boxes(windows), windows[:, 0], detector.model.calibration

    def peaks(heights: np.ndarray) -> np.ndarray:
        order = top_k(heights, len(heights))
        return order[suppress(boxes[order], float(detector.overlap))]

    voters = peaks(responses)
    weights = fitted(responses[voters]) ** 2
    votes = 1 + np.bincount(levels[voters], weights, len(trace.space.levels))
    doubts = np.minimum(agreement * np.log(votes.max() / votes), MOST_DOUBT)
    responses = responses - doubts[levels] / fitted.slope
    best = peaks(responses)
    scores = detector.calibration(responses[best])
    return Objects(boxes[best], scores, np.zeros(len(best), np.int64))

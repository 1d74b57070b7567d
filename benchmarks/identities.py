"""Identities, beside two other trackers.

Those are not in the environment. Add them with `./run python -m pip install trackers`.
"""

import time
from collections import defaultdict
from typing import NamedTuple
from unittest.mock import patch

import motmetrics
import numpy as np
from common import FRAME_RATES, decoded, labelled, section

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation.matching import IGNORED, match, matching_rule
from active_sampling_ros.settings import Settings
from active_sampling_ros.tracking import Tracker


class Tracked(NamedTuple):
    """What a tracker reports of one frame."""

    boxes: np.ndarray
    scores: np.ndarray
    ids: np.ndarray


class WatchedTracker(Tracker):
    """Keeps the detections that it was given, and the time that it took."""

    def __init__(self):
        super().__init__()
        self.detections, self.seconds = [], 0.0

    def advance(self, *arguments):
        return self._timed(super().advance, *arguments)

    def identify(self, image, objects, steady):
        self.detections.append(objects)
        return self._timed(super().identify, image, objects, steady)

    def _timed(self, step, *arguments):
        start = time.perf_counter()
        result = step(*arguments)
        self.seconds += time.perf_counter() - start
        return result


def ours(images, rate, settings):
    """Each frame's result, the seconds spent tracking, and the detections before tracking."""
    pipeline, tracker = Pipeline(track=True, targets=["person"], **settings), WatchedTracker()
    pipeline.warm_up()
    with patch.object(pipeline, "_tracker", tracker):
        results = [pipeline.detect(x, time=number / rate) for number, x in enumerate(images)]
    return [Tracked(x.boxes, x.scores, x.ids) for x in results], tracker.seconds, tracker.detections


def peers(rate):
    from trackers import BoTSORTTracker, ByteTrackTracker

    # Their own thresholds, 0.7 and 0.6, would leave out people whom ours reports.
    names = ("track_activation_threshold", "high_conf_det_threshold")
    options = {"frame_rate": rate, **dict.fromkeys(names, Settings.threshold)}
    byte_track, bot_sort = ByteTrackTracker(**options), BoTSORTTracker(**options)
    return {"ByteTrack": lambda boxes, _: byte_track.update(boxes), "BoT-SORT": bot_sort.update}


def theirs(update, images, detections):
    from supervision import Detections

    results, start = [], time.perf_counter()
    for image, (boxes, scores, classes) in zip(images, detections, strict=True):
        boxes = boxes.clip(0, image.shape[1::-1] * 2)
        found = update(Detections(boxes, confidence=scores, class_id=classes), image)
        found = found[found.tracker_id >= 0]
        scores = found.confidence if len(found) else np.empty(0)
        results.append(Tracked(found.xyxy, scores, found.tracker_id))
    return results, time.perf_counter() - start


def idf1_and_switches(truth, rule, results):
    accumulator, numbers = motmetrics.MOTAccumulator(auto_id=True), {}
    for item, (boxes, scores, ids) in zip(truth, results, strict=True):
        counted = match(boxes, scores, item, rule) != IGNORED
        distances = 1 - rule.affinity(boxes[counted], item).T[~item.ignore]
        people = np.array([numbers.setdefault(track, len(numbers)) for track in item.tracks])
        distances[np.isinf(distances)] = np.nan
        accumulator.update(people[~item.ignore], ids[counted], distances)
    return (
        motmetrics.metrics.create().compute(accumulator, metrics=["idf1", "num_switches"]).iloc[0]
    )


@section("Identities")
def identities(inputs):
    """Mean IDF1 and all switches over the four videos, at the default threshold. The `trackers`
    library gets the same detections, weak ones too, with its thresholds at ours. Times are the
    tracker's alone. The videos have no training split, so our constants were chosen on them.
    """
    yield "Detector", "Tracker", "IDF1, switches", "On every third frame", "ms a frame"
    figures, seconds, frames = defaultdict(list), defaultdict(float), 0
    for video, rate in FRAME_RATES.items():
        labels = labelled(inputs.data / video)
        truth, rule, every_image = list(labels), matching_rule(labels), decoded(labels)
        default = {"min_height": 50} if video == "video/pets" else {}
        for step in (1, 3):
            images = every_image[::step]
            frames += len(images)
            for name, settings in (
                ("`channels`", default),
                ("YOLOX-nano", {"model": inputs.network}),
            ):
                *own, detections = ours(images, rate / step, settings)
                runs = {x: theirs(y, images, detections) for x, y in peers(rate / step).items()}
                for tracker, (results, taken) in {"ours": own, **runs}.items():
                    figures[name, tracker].append(idf1_and_switches(truth[::step], rule, results))
                    seconds[name, tracker] += taken
    for key, rows in figures.items():
        by_step = np.reshape(rows, (len(FRAME_RATES), 2, 2)).sum(axis=0)
        cells = (f"{idf1 / len(FRAME_RATES):.3f}, {switches:.0f}" for idf1, switches in by_step)
        yield *key, *cells, f"{1000 * seconds[key] / frames:.2f}"

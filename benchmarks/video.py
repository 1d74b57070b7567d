"""The search on video: how soon newcomers are found, and deadlines."""

from collections.abc import Iterator

import cv2
import numpy as np
from common import FRAME_RATES, Inputs, Rows, decoded, delays, labelled, section, take_turns, warmed

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation import Detections, score
from active_sampling_ros.geometry.boxes import ious

WAIT = 5  # frames
LEAD_IN = 12  # frames in which the priors settle, before somebody is uncovered


def staged_delays(images: list[np.ndarray], rate: float) -> Iterator[float]:
    full, pipeline = Pipeline(sampler="sliding"), Pipeline(track=True)
    for start in range(LEAD_IN + 3, len(images) - WAIT - 1, 17):
        for box in full.detect(images[start]).boxes:
            pipeline.reset()
            left, top, right, bottom = (box + np.array([-24, -8, 24, 8])).clip(0).astype(int)
            for frame in range(start - LEAD_IN - start % 3, start):
                hidden = images[frame].copy()
                hidden[top:bottom, left:right] = cv2.blur(hidden[top:bottom, left:right], (61, 61))
                pipeline.detect(hidden, time=frame / rate)
            later = (
                pipeline.detect(images[x], time=x / rate) for x in range(start, start + WAIT + 1)
            )
            yield next((n for n, x in enumerate(later) if (ious(box, x.boxes) > 0.4).any()), np.inf)


@section("Somebody who enters")
def newcomers(inputs: Inputs) -> Rows:
    """How soon `channels` with `track` reports a person, after a full scan first does. Few people
    enter as filmed, so the *staged* entries hide each in turn behind a blur, and lift it.
    """
    yield "Entries", "How many", "Within 3 frames", "Within 5"
    filmed: list[float] = []
    staged: list[float] = []
    for name in ("video/stadtmitte", "video/sunnyday", "video/rundle"):
        images, rate = decoded(labels := labelled(inputs.data / name)), FRAME_RATES[name]
        results, _ = take_turns(images, [warmed(sampler="sliding"), warmed(track=True)], rate)
        filmed += delays(labels, *results)
        staged += staged_delays(images, rate)
    for name, frames in [("As filmed", np.array(filmed)), ("Staged", np.array(staged))]:
        yield name, len(frames), np.sum(frames <= 3), np.sum(frames <= WAIT)


@section("Deadlines")
def deadlines(inputs: Inputs) -> Rows:
    """`channels` on `sunnyday` enlarged to 1440×1080, with `track` and `budget=1.0`."""
    yield "`deadline_ms`", "Median", "p95", "Worst", "DR"
    labels = labelled(inputs.data / "video/sunnyday")
    enlarged = [cv2.resize(image, (1440, 1080)) for image in decoded(labels)]
    for milliseconds in (5, 10, 20):
        detect = warmed(track=True, budget=1.0, deadline_ms=milliseconds)
        (results,), times = take_turns(enlarged, [detect], FRAME_RATES["video/sunnyday"])
        shrunk = [Detections(found.boxes * 640 / 1440, found.scores) for found in results]
        cells = (f"{time:.1f}" for time in np.percentile(times, [50, 95, 100]))
        yield milliseconds, *cells, f"{score(labels, shrunk).dr:.3f}"

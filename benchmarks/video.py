"""Tracking: identities, how soon newcomers are found, and deadlines.

    switches    identity switches and IDF1, by motmetrics
    newcomers   how soon after a full scan tracking reports a person
    footage     how many of a full scan's boxes tracking finds in other footage
    deadlines   times and DR under a deadline, at 1440x1080

DATA holds video/stadtmitte and video/sunnyday, each with images/ and labels.csv. The demo's clip,
as it is and under a panning camera, is footage that no constant was chosen on.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import motmetrics
import numpy as np
from common import Rows, decoded, labelled

from active_sampling_ros import Found, Pipeline
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.evaluation import score
from active_sampling_ros.evaluation.labels import LabelledSet
from active_sampling_ros.evaluation.matching import match, matching_rule
from active_sampling_ros.evaluation.runs import Run
from active_sampling_ros.geometry.boxes import ious

SEQUENCES = ["video/stadtmitte", "video/sunnyday"]
WAIT = 5  # frames


def follow(images: list[np.ndarray], **settings: Any) -> list[Found]:
    pipeline = Pipeline(**settings)
    return [pipeline.detect(image) for image in images]


def identities(labels: LabelledSet, results: list[Found]) -> list[object]:
    accumulator, rule = motmetrics.MOTAccumulator(auto_id=True), matching_rule(labels)
    numbers: dict[object, int] = {}
    for item, found in zip(labels, results, strict=True):
        distances = 1 - rule.affinity(found.boxes, item).T
        people = [numbers.setdefault(track, len(numbers)) for track in item.tracks]
        kept = ~item.ignore
        distances = np.where(np.isfinite(distances), distances, np.nan)[kept]
        accumulator.update(np.array(people)[kept], found.ids, distances)
    names = ["num_unique_objects", "num_switches", "idf1"]
    people, switches, idf1 = motmetrics.metrics.create().compute(accumulator, metrics=names).iloc[0]
    return [int(people), int(switches), f"{idf1:.2f}"]


def people_in(labels: LabelledSet, results: list[Found]) -> list[set[object]]:
    """The labelled people that each frame's result reports."""
    rule = matching_rule(labels)
    return [
        {item.tracks[row] for row in match(found.boxes, found.scores, item, rule) if row >= 0}
        for item, found in zip(labels, results, strict=True)
    ]


def delays(full: list[set[object]], tracked: list[set[object]]) -> Iterator[float]:
    """For each person whom the full scan first reports after frame 0, how late tracking is."""
    for person in set().union(*full) - full[0]:
        first = next(frame for frame, people in enumerate(full) if person in people)
        later = (frame - first for frame, people in enumerate(tracked) if person in people)
        yield max(next(later, np.inf), 0)


def staged_delays(images: list[np.ndarray]) -> Iterator[float]:
    """Few people enter these sequences, so here a curtain opens on each in turn, mid-video."""
    full, pipeline = Pipeline(sampler="sliding"), Pipeline(track=True)
    for start in range(4, len(images) - WAIT - 1, 11):
        for box in full.detect(images[start]).boxes:
            pipeline.reset()
            left, top, right, bottom = (box + np.array([-16, 0, 16, 0])).clip(0).astype(int)
            for image in images[start - 1 - start % 4 : start]:
                hidden = image.copy()
                hidden[top:bottom, left:right] = cv2.blur(image[top:bottom, left:right], (61, 61))
                pipeline.detect(hidden)
            results = (pipeline.detect(image) for image in images[start : start + WAIT + 1])
            yield next((n for n, found in enumerate(results) if overlaps(box, found)), np.inf)


def overlaps(box: np.ndarray, found: Found) -> bool:
    """Whether a box found has an IoU of 0.4 with `box`, which may be a few frames old."""
    return bool((ious(box, found.boxes) > 0.4).any())


def within(frames: Iterator[float]) -> list[object]:
    values = np.array(list(frames))
    return [len(values), int(np.sum(values <= 3)), int(np.sum(values <= WAIT))]


def switches(data: Path) -> Rows:
    yield "Sequence", "Sampler", "People", "Identity switches", "IDF1"
    for name in SEQUENCES:
        labels = labelled(data / name)
        for sampler in ("sliding", "active"):
            results = follow(decoded(labels), sampler=sampler, track=True)
            yield name, f"`{sampler}`", *identities(labels, results)


def newcomers(data: Path) -> Rows:
    yield "Sequence", "Entries", "How many", "Within 3 frames", "Within 5"
    for name in SEQUENCES:
        images = decoded(labels := labelled(data / name))
        runs = (follow(images, sampler=sampler, track=True) for sampler in ("sliding", "active"))
        yield name, "as filmed", *within(delays(*(people_in(labels, run) for run in runs)))
        yield name, "staged", *within(staged_delays(images))


def footage(_: Path) -> Rows:
    yield "Footage", "The full scan's boxes", "Found as stills", "With `track`"
    clip = read_clip()
    lefts = np.abs(np.arange(len(clip)) * 8 % 256 - 128)
    panned = [image[:, left : left + 512] for image, left in zip(clip, lefts, strict=True)]
    for name, images in [("the demo's clip", clip), ("the same, panned 8 px a frame", panned)]:
        full = follow(images, sampler="sliding")
        row: list[object] = [name, sum(len(found.boxes) for found in full)]
        for track in (False, True):
            pairs = zip(full, follow(images, track=track), strict=True)
            row.append(sum(overlaps(box, found) for truth, found in pairs for box in truth.boxes))
        yield row


def deadlines(data: Path) -> Rows:
    yield "`deadline_ms`", "Median", "p95", "p99", "Worst", "DR"
    labels = labelled(data / "video/sunnyday")
    enlarged = [cv2.resize(image, (1440, 1080)) for image in decoded(labels)]
    for milliseconds in (5, 10, 20):
        pipeline = Pipeline(track=True, budget=1.0, deadline_ms=milliseconds, threshold=0)
        run = Run(pipeline.settings)
        for image in enlarged:
            run.record(pipeline, image)
        shrunk = [found._replace(boxes=found.boxes * 640 / 1440) for found in run.detections]
        times = (f"{time:.2f}" for time in np.percentile(run.milliseconds, [50, 95, 99, 100]))
        yield [milliseconds, *times, f"{score(labels, shrunk).dr:.3f}"]

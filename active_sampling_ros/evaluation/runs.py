"""Running pipelines over frames, and recording what they found and what it cost."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.evaluation.metrics import Accuracy, ClassDetections
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.settings import Settings

CHUNK_BYTES = 64 * 2**20

Timed = tuple[Image, float | None]


@dataclass(eq=False)
class Run:
    """One pipeline's results. Each list has an entry for each frame."""

    settings: Settings
    detections: list[ClassDetections] = field(default_factory=list)
    budgets: list[int] = field(default_factory=list)  # in windows
    windows: list[int] = field(default_factory=list)
    positive_windows: list[int] = field(default_factory=list)  # with a raw response above 0
    full_scan_windows: list[int] = field(default_factory=list)  # N_sw
    milliseconds: list[float] = field(default_factory=list)
    cut_short: list[bool] = field(default_factory=list)

    @property
    def share(self) -> float:
        """The windows scored, as a share of a full scan's."""
        return sum(self.windows) / max(sum(self.full_scan_windows), 1)

    @property
    def budget_share(self) -> float:
        """The windows allowed, as a share of a full scan's."""
        return sum(self.budgets) / max(sum(self.full_scan_windows), 1)

    def figures(self, accuracy: Accuracy, threshold: float) -> dict[str, Any]:
        """What the tool reports of this run. Counts and times are for one frame."""
        return {
            "sampler": self.settings.sampler,
            "budget": self.settings.budget,
            **accuracy.figures(threshold),
            "windows": float(np.mean(self.windows)),
            "share_of_full_scan": self.share,
            "positive_windows": float(np.mean(self.positive_windows)),
            "ms": float(np.mean(self.milliseconds)),
            "ms_p95": float(np.percentile(self.milliseconds, 95)),
            "cut_short": float(np.mean(self.cut_short)),
        }

    def record(self, pipeline: Pipeline, image: Image, time: float | None = None) -> None:
        """Search one more frame, timed from the decoded array to the final boxes."""
        start = perf_counter()
        found = pipeline.detect(image, time=time)
        self.milliseconds.append(1000 * (perf_counter() - start))
        self.detections.append(
            ClassDetections(found.boxes, found.scores, found.labels, found.known_labels)
        )
        self.budgets.append(found.budget)
        self.windows.append(found.windows)
        self.positive_windows.append(int(np.count_nonzero(found.trace.responses > 0)))
        self.full_scan_windows.append(found.trace.space.size)
        self.cut_short.append(found.cut_short)


def sweep(
    images: Iterable[Image],
    trials: Sequence[dict[str, Any]],
    detector: Detector,
    *,
    times: Iterable[float | None] | None = None,
    on_frame: Callable[[], Any] = lambda: None,
    **settings: Any,
) -> list[Run]:
    """Run a warm pipeline for each trial over `images`, in order, reporting every peak.

    A trial is the settings in which it differs from `settings`, such as its sampler and budget.
    `times` says when each image was taken, in seconds.
    Each image is decoded once, and the trials take turns over a few at a time, so that memory is
    bounded and a machine that slows down does so for all of them.
    """
    pipelines = [Pipeline(detector, **{**settings, **trial, "threshold": 0}) for trial in trials]
    for pipeline in pipelines:
        pipeline.warm_up()
    runs = [Run(pipeline.settings) for pipeline in pipelines]
    for chunk in _chunks(
        zip(images, itertools.repeat(None) if times is None else times, strict=False)
    ):
        for pipeline, run in zip(pipelines, runs, strict=True):
            for image, time in chunk:
                run.record(pipeline, image, time)
                on_frame()
    return runs


def _chunks(frames: Iterable[Timed]) -> Iterator[list[Timed]]:
    chunk, size = [], 0
    for image, time in frames:
        chunk.append((image, time))
        size += image.nbytes
        if size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    yield chunk

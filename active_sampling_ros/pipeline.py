"""From an image to a result: the search, then identities, then positions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from active_sampling_ros.detectors.contract import Detector, check_traits
from active_sampling_ros.detectors.discovery import detector_for, load_detector
from active_sampling_ros.errors import DetectorError, InputError, require_number
from active_sampling_ros.geometry.boxes import cut_edges
from active_sampling_ros.geometry.camera import Depth, Lens, Mount, checked_depth
from active_sampling_ros.geometry.images import Image, checked_image
from active_sampling_ros.geometry.locating import locate
from active_sampling_ros.results import Found
from active_sampling_ros.runtime.deadline import Deadline
from active_sampling_ros.samplers.base import Sampler
from active_sampling_ros.search import Searcher
from active_sampling_ros.settings import DECLARATIONS, Settings
from active_sampling_ros.tracking.tracker import Tracker

USUAL_INTERVAL = 0.1  # seconds between frames that come without a time


class Pipeline:
    """Finds objects in images. Use one for each camera, from one thread at a time.

    The keywords are the fields of `Settings`. `detector` may also be a Detector that you made.
    A bad setting, model or image raises InputError.
    """

    def __init__(self, detector: str | Detector = Settings.detector, **settings: Any) -> None:
        name = type(detector).__name__ if isinstance(detector, Detector) else detector
        self._settings = Settings().changed(detector=name, **settings)
        if not isinstance(detector, Detector):
            name = detector_for(name, self._settings.model)
            self._settings = self._settings.changed(detector=name)
            detector = load_detector(name, self._settings.model)
        elif self._settings.model:
            raise InputError("model goes with a detector's name; this detector is already loaded")
        try:
            check_traits(detector)
        except InputError as error:
            raise DetectorError(f"detector {name!r}: {error}") from error
        self.detector = detector
        self._searcher, self._tracker = Searcher(detector, self._settings), Tracker()
        self._time: float | None = None
        if self._settings.deadline_ms:
            self.warm_up()

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def sampler(self) -> Sampler:
        """The policy that the `sampler` setting names. An experiment may put its own here."""
        return self._searcher.sampler

    @sampler.setter
    def sampler(self, sampler: Sampler) -> None:
        self._searcher.sampler = sampler
        self.reset()

    def update(self, **changes: Any) -> None:
        """Change settings from the next frame on. If one is refused, all stay as they were."""
        settings = self.check(**changes)
        if settings.track != self._settings.track:
            self.reset()
        self._searcher.apply(settings)
        self._settings = settings

    def check(self, **changes: Any) -> Settings:
        """The settings that `update` would leave. It changes nothing, so any thread may ask."""
        settings = self._settings.changed(**changes)
        for name in (declaration.name for declaration in DECLARATIONS if not declaration.live):
            if getattr(settings, name) != getattr(self._settings, name):
                raise InputError(f"{name} cannot change once the detector is loaded")
        self._searcher.check(settings)
        return settings

    def reset(self) -> None:
        """Forget the frames before."""
        self._tracker = Tracker()

    def warm_up(self) -> None:
        """Compile or load the kernels now, so that the first frame is on time. It also resets."""
        geometry = self.detector.geometry
        sides = (side + 8 * geometry.stride for side in geometry.window)
        width, height = (int(side * geometry.min_scale) + 1 for side in sides)
        noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        searcher, settings = self._searcher, self._settings
        budget = 0 if searcher.runs else 24
        rehearsal = Pipeline(self.detector, sampler=settings.sampler, budget=budget, track=True)
        rehearsal._searcher.workers = searcher.workers
        for milliseconds in (3.6e6, 1e-3):  # a search that ends by itself, and one cut short
            rehearsal.update(deadline_ms=milliseconds)
            for image in (noise, noise, noise[:, :, 0]):
                rehearsal.detect(image)
        if searcher.runs:
            rehearsal.update(deadline_ms=0, budget=searcher.runs.least + 1)  # which buys a run
            for image in (noise, noise):
                rehearsal.detect(image)
            # A run cannot be cut short, so the clock must know its cost beforehand.
            rehearsal._searcher.deadline = searcher.deadline = Deadline()
            rehearsal.update(budget=0, sampler="sliding")
            rehearsal.detect(noise)
        self.reset()

    def detect(
        self,
        image: Image,
        *,
        time: float | None = None,
        camera_matrix: ArrayLike | None = None,
        distortion: ArrayLike | None = None,
        depth: Depth | None = None,
    ) -> Found:
        """Search one image: uint8, (H, W, 3) BGR or (H, W) grey, with any strides.

        `time` is when it was taken, in seconds. Only its differences count. Positions need the 3x3
        `camera_matrix`. `distortion` is OpenCV's coefficients, and `depth` is registered to the
        image, in uint16 millimetres or float32 metres.
        """
        settings = self._settings
        self._searcher.deadline.start(settings.deadline_ms)
        image = checked_image(image)
        size = (image.shape[1], image.shape[0])
        lens = None if camera_matrix is None else Lens.of(camera_matrix, distortion)
        depth = None if depth is None else checked_depth(depth, *size)
        elapsed, space = self._time_since_last(time), self._searcher.space_for(*size)

        carryover = self._tracker.advance(image, space, elapsed) if settings.track else None
        outcome = self._searcher.search(image, space, carryover, elapsed, lens)
        objects, ids = outcome.objects, np.arange(len(outcome.objects.boxes))
        if settings.track:
            objects, ids = self._tracker.identify(image, objects, steady=not outcome.is_followed)

        reported = objects.scores >= settings.threshold
        boxes, scores, classes = objects.take(reported)
        boxes = np.minimum(np.maximum(boxes, 0), size * 2)
        labels = [self._searcher.labels[number] for number in classes]
        located = locate(boxes, labels, size, lens, Mount(*settings.mount), depth)
        found = Found(
            boxes=boxes,
            scores=scores,
            labels=labels,
            ids=ids[reported],
            truncated=np.asarray(cut_edges(boxes, *size).any(axis=1)),
            positions=located.positions,
            position_sources=located.sources,
            windows=len(outcome.trace.windows),
            budget=int(outcome.trace.budget),
            cut_short=outcome.cut_short,
            trace=outcome.trace,
            known_labels=self._searcher.labels,
        )
        self._searcher.deadline.finished()
        return found

    def _time_since_last(self, time: float | None) -> float:
        """The seconds from the last frame to this one: always positive."""
        if time is not None:
            require_number("time", time)
        last, self._time = self._time, time
        if time is None or last is None or time <= last:
            return USUAL_INTERVAL
        return float(time - last)

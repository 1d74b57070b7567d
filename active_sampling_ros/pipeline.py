"""From an image to boxes: the search loop, and what surrounds it."""

from __future__ import annotations

from typing import Any

import numpy as np

from active_sampling_ros.detectors.contract import Detector, check_traits, target_mask
from active_sampling_ros.detectors.discovery import detector_for, load_detector
from active_sampling_ros.detectors.guard import GuardedFrame
from active_sampling_ros.detectors.peaks import find_peaks
from active_sampling_ros.errors import DetectorError, InputError, require_number
from active_sampling_ros.geometry.boxes import cut_edges
from active_sampling_ros.geometry.images import Image, checked_image
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.windows import Trace, WindowSpace, no_windows
from active_sampling_ros.results import Found
from active_sampling_ros.runtime.deadline import Deadline
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.samplers import make_sampler
from active_sampling_ros.samplers.base import Carryover, Search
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
        self.detector, self._labels = detector, detector.known_labels()
        self._time: float | None = None
        self._workers = Workers(self._settings.threads)
        self._tracker = Tracker()
        self._deadline = Deadline()
        self._space: WindowSpace | None = None
        self.sampler = make_sampler(self._settings.sampler)
        self._apply(self._settings)
        if self._settings.deadline_ms:
            self.warm_up()

    @property
    def settings(self) -> Settings:
        return self._settings

    def update(self, **changes: Any) -> None:
        """Change settings from the next frame on. If one is refused, all stay as they were."""
        settings = self.check(**changes)
        if settings != self._settings:
            self._apply(settings)

    def check(self, **changes: Any) -> Settings:
        """The settings that `update` would leave. It changes nothing, so any thread may ask."""
        settings = self._settings.changed(**changes)
        for name in (declaration.name for declaration in DECLARATIONS if not declaration.live):
            if getattr(settings, name) != getattr(self._settings, name):
                raise InputError(f"{name} cannot change once the detector is loaded")
        self.detector.geometry.scale_range(settings.min_height, settings.max_height)
        target_mask(self._labels, settings.targets)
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
        rehearsal = Pipeline(self.detector, sampler=self._settings.sampler, budget=24, track=True)
        for milliseconds in (3.6e6, 1e-3):  # a search that ends by itself, and one cut short
            rehearsal.update(deadline_ms=milliseconds)
            for image in (noise, noise, noise[:, :, 0]):
                rehearsal.detect(image)
        self.reset()

    def detect(self, image: Image, *, time: float | None = None) -> Found:
        """Search one image: uint8, (H, W, 3) BGR or (H, W) grey, with any strides.

        `time` is when it was taken, in seconds. Only its differences count.
        """
        settings = self._settings
        self._deadline.start(settings.deadline_ms)
        image, elapsed = checked_image(image), self._time_since_last(time)
        space = self._space_for(image)
        budget = self._budget_for(space)
        carryover = self._tracker.advance(image, space, elapsed) if settings.track else None
        self._space = None  # if the search fails, the next frame is searched as a still
        objects, trace, cut_short = self._search(image, space, budget, carryover)
        self._space = space

        ids = np.arange(len(objects.boxes))
        if settings.track:
            objects, ids = self._tracker.identify(image, objects)
        reported = objects.scores >= settings.threshold
        boxes, scores, classes = objects.take(reported)
        found = Found(
            boxes=np.minimum(np.maximum(boxes, 0), (space.width, space.height) * 2),
            scores=scores,
            labels=[self._labels[number] for number in classes],
            ids=ids[reported],
            truncated=np.asarray(cut_edges(boxes, space.width, space.height).any(axis=1)),
            windows=len(trace.windows),
            budget=budget,
            cut_short=cut_short,
            trace=trace,
            known_labels=self._labels,
        )
        self._deadline.finished()
        return found

    def _search(
        self, image: Image, space: WindowSpace, budget: int, carryover: Carryover | None
    ) -> tuple[Objects, Trace, bool]:
        """Propose, score and observe, until the sampler, the budget or the time runs out."""
        detector, sampler = self.detector, self.sampler
        scored, answers, cut_short = [no_windows()], [np.empty(0, np.float32)], False
        if budget:
            frame = GuardedFrame(detector, image, space, self._workers)
            sampler.start(
                Search(
                    space=space,
                    budget=budget,
                    tau=float(detector.tau),
                    overlap=float(detector.overlap),
                    pattern=detector.pattern,
                    cost=frame.cost,
                    prior=frame.prior,
                    workers=self._workers,
                    seed=self._settings.seed,
                    carryover=carryover,
                )
            )
        while budget and len(windows := sampler.propose(budget)):
            responses = self._deadline.score(frame, windows)
            if cut_short := not len(responses):
                break
            windows = windows[: len(responses)]
            sampler.observe(windows, responses)
            scored.append(windows)
            answers.append(responses)
            budget -= len(windows)
        self._deadline.searched()
        trace = Trace(space, np.concatenate(scored), np.concatenate(answers))
        objects = frame.own_boxes(trace) if space.size else None
        if objects is None:
            boxes, responses = find_peaks(detector, trace)
            classes = np.zeros(len(boxes), np.int64)
            objects = Objects(boxes, detector.calibration(responses), classes)
        return objects.take(self._is_target[objects.classes]), trace, cut_short

    def _time_since_last(self, time: float | None) -> float:
        """The seconds from the last frame to this one: always positive."""
        if time is not None:
            require_number("time", time)
        last, self._time = self._time, time
        if time is None or last is None or time <= last:
            return USUAL_INTERVAL
        return float(time - last)

    def _apply(self, settings: Settings) -> None:
        self.detector.geometry.scale_range(settings.min_height, settings.max_height)
        self._is_target = target_mask(self._labels, settings.targets)
        changed = {x for x, value in vars(settings).items() if value != getattr(self._settings, x)}
        if "sampler" in changed:
            self.sampler = make_sampler(settings.sampler)
        if "threads" in changed:
            self._workers = Workers(settings.threads)
        if "track" in changed:
            self.reset()
        if changed & {"sampler", "min_height", "max_height", "region", "targets"}:
            self._space = None  # so the next frame is searched as a still
        self._settings = settings

    def _space_for(self, image: Image) -> WindowSpace:
        """The last frame's space, unless the size or a setting has changed."""
        height, width = image.shape[:2]
        if self._space is None or (self._space.width, self._space.height) != (width, height):
            settings = self._settings
            limits = (settings.min_height, settings.max_height, settings.region)
            return WindowSpace(self.detector.geometry, width, height, *limits)
        return self._space

    def _budget_for(self, space: WindowSpace) -> int:
        budget = self._settings.budget
        if not budget:
            budget = self.sampler.default_budget(space)
        elif budget <= 1:
            budget *= space.size
        return min(max(int(budget), 1), space.size)

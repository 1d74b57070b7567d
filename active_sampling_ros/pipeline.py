"""From an image to boxes: the search loop, and what surrounds it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from active_sampling_ros.detectors.contract import Detector, check_traits, target_mask
from active_sampling_ros.detectors.discovery import detector_for, load_detector
from active_sampling_ros.detectors.guard import GuardedFrame
from active_sampling_ros.detectors.networks import BoxDetector
from active_sampling_ros.detectors.peaks import find_peaks
from active_sampling_ros.errors import DetectorError, InputError, require_number
from active_sampling_ros.geometry.boxes import cut_edges
from active_sampling_ros.geometry.camera import Depth, Lens, Mount, checked_depth
from active_sampling_ros.geometry.images import Image, checked_image
from active_sampling_ros.geometry.locating import locate
from active_sampling_ros.geometry.maps import texture
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.views import BlockSpace, View, check_count
from active_sampling_ros.geometry.windows import Responses, Trace, Windows, WindowSpace, no_windows
from active_sampling_ros.results import Found
from active_sampling_ros.runtime.deadline import Deadline
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.samplers import make_sampler
from active_sampling_ros.samplers.base import Carryover, Search
from active_sampling_ros.settings import DECLARATIONS, Settings
from active_sampling_ros.tracking.following import Follower
from active_sampling_ros.tracking.tracker import Tracker

USUAL_INTERVAL = 0.1  # seconds between frames that come without a time

Rounds = list[tuple[Windows, Responses]]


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
        self._runs = detector.run_limits() if isinstance(detector, BoxDetector) else None
        self._time: float | None = None
        self._workers = Workers(self._settings.threads)
        self.reset()
        self._deadline = Deadline()
        self._space: WindowSpace | None = None
        self.sampler = make_sampler(self._settings.sampler, in_views=bool(self._runs))
        self._apply(self.check())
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
        if self._runs:
            make_sampler(settings.sampler, in_views=True)
            check_count(self._runs, settings.budget)
        return settings

    def reset(self) -> None:
        """Forget the frames before."""
        self._tracker, self._follower = Tracker(), Follower()

    def warm_up(self) -> None:
        """Compile or load the kernels now, so that the first frame is on time. It also resets."""
        geometry = self.detector.geometry
        sides = (side + 8 * geometry.stride for side in geometry.window)
        width, height = (int(side * geometry.min_scale) + 1 for side in sides)
        noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        budget = 0 if self._runs else 24
        rehearsal = Pipeline(
            self.detector, sampler=self._settings.sampler, budget=budget, track=True
        )
        rehearsal._workers = self._workers
        for milliseconds in (3.6e6, 1e-3):  # a search that ends by itself, and one cut short
            rehearsal.update(deadline_ms=milliseconds)
            for image in (noise, noise, noise[:, :, 0]):
                rehearsal.detect(image)
        if self._runs:  # a run cannot be cut short, so the clock must know its cost beforehand
            rehearsal._deadline = self._deadline = Deadline()
            rehearsal.update(deadline_ms=0, sampler="sliding")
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
        self._deadline.start(settings.deadline_ms)
        image = checked_image(image)
        size = (image.shape[1], image.shape[0])
        lens = None if camera_matrix is None else Lens.of(camera_matrix, distortion)
        depth = None if depth is None else checked_depth(depth, *size)
        elapsed, space = self._time_since_last(time), self._space_for(image)
        budget = self._budget_for(space)
        carryover = self._tracker.advance(image, space, elapsed) if settings.track else None
        self._space = None  # if the search fails, the next frame is searched as a still
        objects, trace, cut_short = self._search(image, space, budget, carryover, elapsed)
        self._space = space

        ids = np.arange(len(objects.boxes))
        if settings.track:
            # The follower has already fused a network's boxes over the frames.
            objects, ids = self._tracker.identify(image, objects, not self._follows(space, budget))
        reported = objects.scores >= settings.threshold
        boxes, scores, classes = objects.take(reported)
        boxes = np.minimum(np.maximum(boxes, 0), size * 2)
        labels = [self._labels[number] for number in classes]
        located = locate(boxes, labels, size, lens, Mount(*settings.mount), depth)
        found = Found(
            boxes=boxes,
            scores=scores,
            labels=labels,
            ids=ids[reported],
            truncated=np.asarray(cut_edges(boxes, *size).any(axis=1)),
            positions=located.positions,
            position_sources=located.sources,
            windows=len(trace.windows),
            budget=budget,
            cut_short=cut_short,
            trace=trace,
            known_labels=self._labels,
        )
        self._deadline.finished()
        return found

    def _search(
        self,
        image: Image,
        space: WindowSpace,
        budget: int,
        carryover: Carryover | None,
        elapsed: float,
    ) -> tuple[Objects, Trace, bool]:
        """The targets in one frame, the windows that found them, and whether time ran out."""
        detector, settings = self.detector, self._settings
        if not space.size:
            self._deadline.searched()
            return Objects.none(), _trace(space, []), False
        frame = GuardedFrame(detector, image, space, self._workers)
        rounds: Rounds = []
        follows = self._follows(space, budget)
        search = Search(
            space=space,
            budget=budget,
            is_default_budget=not settings.budget,
            tau=float(detector.tau),
            overlap=float(detector.overlap),
            pattern=detector.pattern,
            cost=frame.cost,
            prior=frame.prior,
            objects=lambda: self._targets(frame, _trace(space, rounds)),
            affordable=self._deadline.affordable,
            workers=self._workers,
            seed=settings.seed,
            carryover=carryover,
            elapsed=elapsed,
            sure=detector.calibration.midpoint,
            texture=lambda: texture(image, space) if detector.needs_texture else None,
            is_upright=self._labels == ("person",),
            followed=self._follower.advance(image, elapsed, carryover if follows else None),
        )
        cut_short = self._loop(frame, search, rounds)
        trace = _trace(space, rounds)
        objects = self._targets(frame, trace)
        if follows and isinstance(space, BlockSpace):
            extents = space.extents(View.of(windows) for windows, _ in rounds)
            objects = self._follower.confirm(image, objects, extents)
        return objects, trace, cut_short

    def _loop(self, frame: GuardedFrame, search: Search, rounds: Rounds) -> bool:
        """Propose, score and observe, until the sampler, the budget or the time runs out.

        Returns whether it was the time.
        """
        sampler, budget, is_late = self.sampler, search.budget, False
        score = self._deadline.score_whole if self._runs else self._deadline.score
        sampler.start(search)
        while budget and len(windows := sampler.propose(budget)):
            responses = score(frame, windows)
            if is_late := not len(responses):
                break
            windows = windows[: len(responses)]
            sampler.observe(windows, responses)
            rounds.append((windows, responses))
            budget -= len(windows)
        self._deadline.searched()
        return is_late or sampler.held_back

    def _follows(self, space: WindowSpace, budget: int) -> bool:
        """Whether a network leaves parts of the frame to the follower. A full scan leaves none."""
        settings = self._settings
        is_partial = settings.sampler == "active" and (budget < space.size or not settings.budget)
        return bool(self._runs) and settings.track and is_partial

    def _targets(self, frame: GuardedFrame, trace: Trace) -> Objects:
        objects = frame.own_boxes(trace)
        if objects is None:
            boxes, responses = find_peaks(self.detector, trace)
            classes = np.zeros(len(boxes), np.int64)
            objects = Objects(boxes, self.detector.calibration(responses), classes)
        return objects.take(self._is_target[objects.classes]) if self._settings.targets else objects

    def _time_since_last(self, time: float | None) -> float:
        """The seconds from the last frame to this one: always positive."""
        if time is not None:
            require_number("time", time)
        last, self._time = self._time, time
        if time is None or last is None or time <= last:
            return USUAL_INTERVAL
        return float(time - last)

    def _apply(self, settings: Settings) -> None:
        self._is_target = target_mask(self._labels, settings.targets)
        changed = {x for x, value in vars(settings).items() if value != getattr(self._settings, x)}
        if "sampler" in changed:
            self.sampler = make_sampler(settings.sampler, in_views=bool(self._runs))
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
            if self._runs:
                return BlockSpace(self._runs, width, height, *limits)
            return WindowSpace(self.detector.geometry, width, height, *limits)
        return self._space

    def _budget_for(self, space: WindowSpace) -> int:
        budget = self._settings.budget
        if not budget:
            budget = self.sampler.default_budget(space)
        elif budget <= 1:
            budget *= space.size
        return min(max(int(budget), self._runs.least if self._runs else 1), space.size)


def _trace(space: WindowSpace, rounds: Rounds) -> Trace:
    windows, responses = zip((no_windows(), np.empty(0, np.float32)), *rounds, strict=True)
    return Trace(space, np.concatenate(windows), np.concatenate(responses))

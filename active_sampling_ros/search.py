"""The search of a frame: one loop of propose, score and observe, for every detector and sampler."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from active_sampling_ros.detectors.contract import Detector, target_mask
from active_sampling_ros.detectors.guard import GuardedFrame
from active_sampling_ros.detectors.networks import BoxDetector
from active_sampling_ros.detectors.peaks import find_peaks
from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.camera import Lens, Mount
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.maps import texture
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.views import BlockSpace, View, check_count
from active_sampling_ros.geometry.windows import Responses, Trace, Windows, WindowSpace, no_windows
from active_sampling_ros.runtime.deadline import Deadline
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.samplers import make_sampler
from active_sampling_ros.samplers.base import Carryover, Search
from active_sampling_ros.settings import Settings
from active_sampling_ros.tracking.following import Follower

Rounds = list[tuple[Windows, Responses]]

CORRECTING = 0.3  # of a first frame's time, for a detector that corrects its boxes at the end

# A change of one of these makes the next frame a still.
_RESTARTING = {"sampler", "min_height", "max_height", "region", "targets"}


class Outcome(NamedTuple):
    objects: Objects  # the targets among them
    trace: Trace
    cut_short: bool
    is_followed: bool  # whether the objects have been fused over the frames already


class Searcher:
    """One camera's detector and sampler, with the threads and the clock that they share."""

    def __init__(self, detector: Detector, settings: Settings) -> None:
        self._detector, self._settings = detector, settings
        self.labels = detector.known_labels()
        self.runs = detector.run_limits() if isinstance(detector, BoxDetector) else None
        self.check(settings)
        self.sampler = make_sampler(settings.sampler, in_views=bool(self.runs))
        self.workers = Workers(settings.threads)
        self.deadline = Deadline(CORRECTING if detector.regresses_boxes else 0.0)
        self._is_target = target_mask(self.labels, settings.targets)
        self._follower = Follower()
        self._space: WindowSpace | None = None

    def check(self, settings: Settings) -> None:
        """Raise InputError unless this detector can work under `settings`."""
        self._detector.geometry.scale_range(settings.min_height, settings.max_height)
        target_mask(self.labels, settings.targets)
        if self.runs:
            make_sampler(settings.sampler, in_views=True)
            check_count(self.runs, settings.budget)

    def apply(self, settings: Settings) -> None:
        """Take checked settings, and keep what is known of the video unless they outdate it."""
        changed = {x for x, value in vars(settings).items() if value != getattr(self._settings, x)}
        if "sampler" in changed:
            self.sampler = make_sampler(settings.sampler, in_views=bool(self.runs))
        if "threads" in changed:
            self.workers = Workers(settings.threads)
        if changed & _RESTARTING:
            self._space = None
        self._settings, self._is_target = settings, target_mask(self.labels, settings.targets)

    def space_for(self, width: int, height: int) -> WindowSpace:
        """The last frame's space, unless the size or a setting has changed."""
        if self._space is not None and (self._space.width, self._space.height) == (width, height):
            return self._space
        limits = (self._settings.min_height, self._settings.max_height, self._settings.region)
        if self.runs:
            return BlockSpace(self.runs, width, height, *limits)
        return WindowSpace(self._detector.geometry, width, height, *limits)

    def search(
        self,
        image: Image,
        space: WindowSpace,
        carryover: Carryover | None,
        elapsed: float,
        lens: Lens | None,
    ) -> Outcome:
        detector, settings, budget = self._detector, self._settings, self._budget_for(space)
        self._space = None  # if the search fails, the next frame is searched as a still
        if not space.size:
            self.deadline.searched()
            return Outcome(Objects.none(), _trace(space, [], 0), False, False)
        frame = GuardedFrame(detector, image, space, self.workers)
        rounds: Rounds = []
        # A network leaves parts of a video's frames to the follower, unless it scans them all.
        is_partial = settings.sampler == "active" and (budget < space.size or not settings.budget)
        follows = bool(self.runs) and settings.track and is_partial
        search = Search(
            space=space,
            budget=budget,
            is_default_budget=not settings.budget,
            seed=settings.seed,
            workers=self.workers,
            affordable=self.deadline.affordable,
            tau=float(detector.tau),
            sure=detector.sure_response(),
            overlap=float(detector.overlap),
            regresses_boxes=bool(detector.regresses_boxes),
            pattern=detector.pattern,
            cost=frame.cost,
            prior=frame.prior,
            objects=lambda: self._targets(frame, _trace(space, rounds, budget)),
            texture=lambda: texture(image, space) if detector.needs_texture else None,
            camera=(Mount(*settings.mount), lens) if self.labels == ("person",) else None,
            elapsed=elapsed,
            carryover=carryover,
            followed=self._follower.advance(image, elapsed, carryover if follows else None),
        )
        known = carryover.known if carryover else None
        cut_short = self._loop(frame, search, rounds)
        objects = self._targets(frame, trace := _trace(space, rounds, budget, known))
        if follows and isinstance(space, BlockSpace):
            extents = space.extents(View.of(windows) for windows, _ in rounds)
            objects = self._follower.confirm(image, objects, extents)
        self._space = space
        return Outcome(objects, trace, cut_short, follows)

    def _loop(self, frame: GuardedFrame, search: Search, rounds: Rounds) -> bool:
        """Go on until the sampler, the budget or the time runs out. True if it was the time."""
        sampler, budget, is_late = self.sampler, search.budget, False
        score = self.deadline.score_whole if self.runs else self.deadline.score
        sampler.start(search)
        while budget and len(windows := sampler.propose(budget)):
            responses = score(frame, windows)
            if is_late := not len(responses):
                break
            windows = windows[: len(responses)]
            sampler.observe(windows, responses)
            rounds.append((windows, responses))
            budget -= len(windows)
        self.deadline.searched()
        return is_late or sampler.held_back

    def _budget_for(self, space: WindowSpace) -> int:
        budget = self._settings.budget
        if not budget:
            budget = self.sampler.default_budget(space)
        elif budget <= 1:
            budget *= space.size
        return min(max(int(budget), self.runs.least if self.runs else 1), space.size)

    def _targets(self, frame: GuardedFrame, trace: Trace) -> Objects:
        objects = frame.own_boxes(trace)
        if objects is None:
            boxes, responses = find_peaks(self._detector, trace)
            objects = Objects(
                boxes, self._detector.calibration(responses), np.zeros(len(boxes), np.int64)
            )
        elif self._detector.regresses_boxes:
            objects = self._of_searched_height(objects)
        return objects.take(self._is_target[objects.classes]) if self._settings.targets else objects

    def _of_searched_height(self, objects: Objects) -> Objects:
        """A corrected box may have left the heights that the user set, by more than a level."""
        least, most = self._settings.min_height, self._settings.max_height
        if not least and not most:
            return objects
        heights, step = (
            objects.boxes[:, 3] - objects.boxes[:, 1],
            self._detector.geometry.scale_step,
        )
        return objects.take((heights * step >= least) & (heights <= (most or np.inf) * step))


def _trace(space: WindowSpace, rounds: Rounds, budget: int, known: Boxes | None = None) -> Trace:
    windows, responses = zip((no_windows(), np.empty(0, np.float32)), *rounds, strict=True)
    return Trace(space, np.concatenate(windows), np.concatenate(responses), budget, known)

"""What a sampler must do. A sampler knows no pixels."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.camera import Lens, Mount
from active_sampling_ros.geometry.maps import Sums
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace, no_windows
from active_sampling_ros.runtime.threads import Workers


@dataclass(frozen=True)
class Carryover:
    """What the frames before say about this one."""

    expected: Windows  # where their objects should be now, best first
    # A coarse map of how many grey levels the picture changed by, once the camera's own motion and
    # exposure are taken out. What has just come into view counts as changed.
    difference: NDArray[np.float32]
    shift: tuple[float, float]  # how far the camera's motion moved the background, in pixels
    known: Boxes | None = None  # where the sure ones among their objects should be

    @property
    def change(self) -> NDArray[np.float32]:
        """`difference` with a mean of 1. A grey level is added, lest noise pass for change."""
        change = self.difference + np.float32(1)
        return change * np.float32(change.size / change.sum())


class Followed(NamedTuple):
    """The objects that have been followed into this frame without the network."""

    objects: Objects
    weights: NDArray[np.float64]  # what a clear look at each is worth
    clarity: NDArray[np.float64]  # how much of that is still known, from 0 to 1
    margins: NDArray[np.float64]  # (N, 1): how far off each box may be, as a share of its sides


@dataclass(frozen=True)
class Search:
    """One frame's task. The space is never empty, and 1 <= budget <= space.size."""

    space: WindowSpace
    budget: int
    tau: float
    pattern: ResponsePattern | None
    cost: Callable[[Windows], NDArray[np.float32]]
    prior: Callable[[], Windows | None]
    workers: Workers
    seed: int
    carryover: Carryover | None = None  # None on a still, and on the first frame of a sequence
    overlap: float = 0.5  # the detector's
    is_default_budget: bool = True  # and so only a cap: one that the user has set is for spending
    elapsed: float = 0.0  # seconds since the last frame
    # For window classifiers:
    sure: float = math.inf  # the response of an object that is as likely as not
    regresses_boxes: bool = False  # the detector's
    texture: Callable[[], Sums | None] = lambda: None  # where the frame has edges, if objects do
    camera: tuple[Mount, Lens | None] | None = None  # if the objects are people, on the ground
    # For networks:
    followed: Followed | None = None
    objects: Callable[[], Objects] = Objects.none  # found so far in this frame
    affordable: Callable[[], float] = lambda: math.inf  # the cost that the time left allows

    @property
    def is_full_scan(self) -> bool:
        return self.budget == self.space.size and not self.is_default_budget

    @property
    def widths(self) -> tuple[float, float, float]:
        """The pattern's, or those assumed of a detector that states none."""
        if self.pattern is None:
            return ResponsePattern.usual_widths(self.space.geometry)
        return self.pattern.widths


class Sampler(ABC):
    """A policy for choosing windows."""

    default_share: ClassVar[float] = 1 / 7  # of N_sw
    held_back = False  # whether lack of time made it propose less in this frame

    def default_budget(self, space: WindowSpace) -> int:
        """The most windows that this sampler scores when the user sets no budget."""
        return int(self.default_share * space.size)

    @abstractmethod
    def start(self, search: Search) -> None:
        """Begin a frame."""

    @abstractmethod
    def propose(self, limit: int) -> Windows:
        """At most `limit` windows to score next, the most valuable first. None means done."""

    @abstractmethod
    def observe(self, windows: Windows, responses: Responses) -> None:
        """Learn from the last proposal. Under a deadline, only its first windows may be here."""


class PlannedSampler(Sampler):
    """A sampler that plans whole stages, and hands each out until all of it is observed."""

    def start(self, search: Search) -> None:
        self.search = search
        self._waiting = no_windows()

    @abstractmethod
    def next_stage(self) -> Windows:
        """The windows of the next stage. None means done."""

    def propose(self, limit: int) -> Windows:
        if not len(self._waiting):
            self._waiting = self.next_stage()
        return self._waiting[:limit]

    def observe(self, windows: Windows, responses: Responses) -> None:
        self._waiting = self._waiting[len(windows) :]

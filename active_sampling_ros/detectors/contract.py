"""What a detector must do, and what it may. A detector knows no sampler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Geometry, Responses, Trace, Windows, WindowSpace
from active_sampling_ros.runtime.threads import Workers


@dataclass(frozen=True)
class Calibration:
    """A logistic curve from a peak's response to the probability that it is an object."""

    slope: float = 1.0
    midpoint: float = 0.0  # the response that scores 0.5

    def __post_init__(self) -> None:
        require_number("slope", self.slope, 1e-12, 1e12)
        require_number("midpoint", self.midpoint, -1e30, 1e30)

    def __call__(self, responses: ArrayLike) -> NDArray[np.float64]:
        log_odds = self.slope * (np.asarray(responses, np.float64) - self.midpoint)
        return np.exp(-np.logaddexp(0.0, -log_odds))


class Frame(ABC):
    """One image as a detector sees it. It computes features when windows ask for them."""

    @abstractmethod
    def score(self, windows: Windows) -> Responses:
        """One finite response for each window, whatever was scored before it."""

    def cost(self, windows: Windows) -> NDArray[np.float32]:
        """What each window would cost if it came next, where 1 is one with its features ready."""
        return np.ones(len(windows), np.float32)

    def running_cost(self, windows: Windows) -> NDArray[np.float32]:
        """What the first 1, 2, ... N windows would cost together. A deadline paces itself by it."""
        return np.cumsum(self.cost(windows), dtype=np.float32)

    def prior(self) -> Windows | None:
        """Windows that a cheap look at the whole frame finds likely, likeliest first.

        A sampler may open with these in place of its lattice. None means no such look exists.
        """
        return None

    def own_boxes(self, trace: Trace) -> Objects | None:
        """The objects that the windows of `trace` have shown. None means their responses' peaks."""
        return None


class Detector(ABC):
    """A window classifier. Register it under the entry-point group `active_sampling_ros.detectors`.

    A subclass sets `geometry`, and any of the other attributes, on the class or in `__init__`.
    """

    geometry: Geometry
    label: str = "object"
    tau: float = 0.0  # only a response above this can be a peak (equation 2)
    overlap: float = 0.5  # boxes that share more of the smaller one's area are one object
    pattern: ResponsePattern | None = None
    calibration: Calibration = Calibration()
    needs_texture = False  # true if it responds only to edges, so that blank parts can be skipped
    regresses_boxes = False  # true if `own_boxes` corrects them, so that a near window will do

    def __init__(self, model: str = "") -> None:
        """Load the `model` file, or the detector's own if that is empty."""
        if model:
            raise InputError(f"{type(self).__name__} takes no model file, but was given {model}")

    def sure_response(self) -> float:
        """That of a window which is as likely as not to show an object."""
        return self.calibration.midpoint

    def known_labels(self) -> tuple[str, ...]:
        """The names of the classes that it finds."""
        return (self.label,)

    @abstractmethod
    def open(self, image: Image, space: WindowSpace, workers: Workers) -> Frame:
        """Begin a frame. `image` is C-contiguous uint8, (H, W, 3) BGR or (H, W) grey, read-only."""


def check_traits(detector: object) -> None:
    """Raise InputError unless a detector, or its model, states valid attributes."""
    kinds: dict[str, tuple[type, ...]] = {
        "geometry": (Geometry,),
        "label": (str,),
        "pattern": (ResponsePattern, type(None)),
        "calibration": (Calibration,),
    }
    for name, kind in kinds.items():
        value = getattr(detector, name, None)
        if not isinstance(value, kind):
            raise InputError(f"{name} must be a {kind[0].__name__}, not {value!r}")
    require_number("tau", getattr(detector, "tau", None), -1e30, 1e30)
    require_number("overlap", getattr(detector, "overlap", None), 0, 1)


def target_mask(labels: Sequence[str], targets: Sequence[str]) -> NDArray[np.bool_]:
    """Which of a detector's `labels` are `targets`, in any letter case. No targets means all."""
    known = [label.casefold() for label in labels]
    for target in targets:
        if target.casefold() not in known:
            raise InputError(f"targets has {target!r}, but this model finds {', '.join(labels)}")
    wanted = {target.casefold() for target in targets} or set(known)
    return np.array([label in wanted for label in known])

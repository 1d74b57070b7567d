"""The hit-or-shift hypotheses, weak and master. Equations are numbered as in Eads et al. (2010)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.features import Feature, FeatureTable
from active_sampling_ros.detectors.hos.filters import Filter
from active_sampling_ros.errors import InputError, require_number

KERNELS = ("cylindrical", "quadratic")
MAX_KERNEL_RADIUS = 6.0
KERNEL_STEPS = 8  # C is rounded to this many steps, which keeps the rings few
MAX_FILTERS = 32
MAX_ROUNDS = 4096
MAX_STEP = 2.0  # the cap on α and s


def correlation(kernel: str, distance: Any, radius: float) -> Any:
    """C of equation 1, 0 from `radius` on: a flat disc, or the overlap of two quadratic bumps."""
    t = np.minimum(np.asarray(distance, np.float64) / radius, 1.0)
    if kernel == "cylindrical":
        return (t < 1).astype(np.float64)
    arc = (1 - 6 * t**2) * np.arccos(t)
    return 2 / math.pi * (arc + t * np.sqrt(1 - t**2) * (1 + 16 * t**2 / 3 - 4 * t**4 / 3))


class Rings(NamedTuple):
    """The offsets at which C is positive, in rings of equal C from the centre outwards."""

    offsets: NDArray[np.int32]  # x, y
    levels: NDArray[np.uint8]  # each offset's C, in 255ths
    ends: NDArray[np.int32]  # the offset after each ring's last
    heights: NDArray[np.float32]  # each ring's C
    reach: int  # the largest offset

    @classmethod
    def of(cls, kernel: str, radius: float) -> Rings:
        span = np.arange(-math.ceil(radius), math.ceil(radius) + 1, dtype=np.int32)
        offsets = np.stack(np.meshgrid(span, span), -1).reshape(-1, 2)
        rounded = np.rint(KERNEL_STEPS * correlation(kernel, np.hypot(*offsets.T), radius))
        levels = np.rint(255 * rounded / KERNEL_STEPS)
        order = np.argsort(-levels, kind="stable")[: np.count_nonzero(levels > 0)]
        negated, counts = np.unique(-levels[order], return_counts=True)
        ends, heights = counts.cumsum().astype(np.int32), (-negated / 255).astype(np.float32)
        reach = int(offsets[order].max())
        return cls(offsets[order], levels[order].astype(np.uint8), ends, heights, reach)


class WeakHypothesis(NamedTuple):
    """Equation 3: α f where the feature's peaks of at least θ make f positive, and −s elsewhere."""

    feature: Feature
    theta: float
    alpha: float
    shift: float


class HypothesisTable(NamedTuple):
    """Weak hypotheses as kernels take them."""

    features: FeatureTable
    steps: NDArray[np.float32]  # θ, α, s
    rings: Rings


@dataclass(frozen=True)
class MasterHypothesis:
    """Equation 4: the sum of weak hypotheses, with the filters that they share."""

    filters: tuple[Filter, ...]
    hypotheses: tuple[WeakHypothesis, ...]
    kernel: str
    radius: float

    @property
    def steered(self) -> bool:
        return any(each.feature.steered for each in self.hypotheses)

    def table(self, start: int = 0, stop: int | None = None) -> HypothesisTable:
        """The weak hypotheses from round `start` to `stop`."""
        chosen = self.hypotheses[start:stop]
        features = FeatureTable.of([each.feature for each in chosen])
        steps = np.array([each[1:] for each in chosen], np.float32)
        return HypothesisTable(features, steps, Rings.of(self.kernel, self.radius))

    def to_json(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel,
            "radius": self.radius,
            "filters": [each.to_json() for each in self.filters],
            "hypotheses": [[each.feature.to_json(), *each[1:]] for each in self.hypotheses],
        }

    @classmethod
    def from_json(cls, tree: dict[str, Any]) -> MasterHypothesis:
        """Rebuild a master hypothesis, or raise InputError if kernels could not run it safely."""
        if tree.get("kernel") not in KERNELS:
            raise InputError(f"the kernel must be {' or '.join(KERNELS)}")
        require_number("the kernel's radius", tree.get("radius"), 1, MAX_KERNEL_RADIUS)
        filters = tuple(map(Filter.from_json, _listed(tree, "filters", MAX_FILTERS)))
        hypotheses = []
        for entry in _listed(tree, "hypotheses", MAX_ROUNDS):
            if not isinstance(entry, list) or len(entry) != len(WeakHypothesis._fields):
                raise InputError("a weak hypothesis must be a feature, theta, alpha and a shift")
            require_number("theta", entry[1], -1e9, 1e9)
            require_number("alpha", entry[2], 0, MAX_STEP)
            require_number("a shift", entry[3], 0, MAX_STEP)
            hypotheses.append(WeakHypothesis(Feature.from_json(entry[0], len(filters)), *entry[1:]))
        return cls(filters, tuple(hypotheses), tree["kernel"], tree["radius"])


def _listed(tree: dict[str, Any], name: str, most: int) -> list[Any]:
    entries = tree.get(name)
    if not isinstance(entries, list) or not 1 <= len(entries) <= most:
        raise InputError(f"{name} must be a list of 1 to {most}")
    return entries

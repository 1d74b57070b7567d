"""Feature programs: sums over rectangles of filtered images, whose peaks predict locations.

Filters are costly, so a model has few and its features share them. The sums cost little, and
can be had for a small patch alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.geometry.images import Image

REACH = 12  # how far from its location a feature may look
MAX_SIDE = 24  # of a pattern
MAX_CELL_AREA = 256  # so that a cell's sum fits in 16 bits
MAX_ORIENTATIONS = 8

JOINS = ("mean", "difference", "product", "contrast", "gated")

# The cells of each pattern: centre and size in cells, and the weight of the cell's mean.
PATTERNS: dict[str, list[tuple[float, float, int, int, float]]] = {
    "box": [(0, 0, 1, 1, 1)],
    "pair": [(-1, 0, 1, 1, 0.5), (1, 0, 1, 1, 0.5)],
    "edge_across": [(-0.5, 0, 1, 1, -1), (0.5, 0, 1, 1, 1)],
    "edge_down": [(0, -0.5, 1, 1, -1), (0, 0.5, 1, 1, 1)],
    "line_across": [(-1, 0, 1, 1, -0.5), (0, 0, 1, 1, 1), (1, 0, 1, 1, -0.5)],
    "line_down": [(0, -1, 1, 1, -0.5), (0, 0, 1, 1, 1), (0, 1, 1, 1, -0.5)],
    "checker": [(x, y, 1, 1, 2 * x * y) for x in (-0.5, 0.5) for y in (-0.5, 0.5)],
    "surround": [(0, 0, 1, 1, 1), (0, 0, 3, 3, -1)],
}

Rectangle = tuple[int, int, int, int, int, float]  # filter, left, top, width, height, weight


class Haar(NamedTuple):
    """A pattern of rectangles on one of the model's filters, x and y away from the location."""

    filter: int
    pattern: str
    width: int  # of a cell
    height: int
    x: int = 0
    y: int = 0
    sign: int = 1


@dataclass(frozen=True)
class Feature:
    """One Haar term, or two joined. With several `orientations`, the largest value over them.

    `sign` comes last. The predictions are the result's peaks, or if `dense` all its locations.
    """

    terms: tuple[Haar, ...]
    join: str = "mean"
    orientations: int = 1
    sign: int = 1
    dense: bool = False
    gate: float = 0.0  # "gated" is the first term, where the second times `sign` reaches this

    @property
    def symmetric(self) -> bool:
        """Whether the feature looks the same upside down."""
        return not any(x.x or x.y or x.pattern.startswith("edge") for x in self.terms)

    @property
    def rectangles(self) -> int:
        """How many sums it takes at each location."""
        return self.orientations * sum(len(PATTERNS[term.pattern]) for term in self.terms)

    def angles(self) -> list[float]:
        """In degrees."""
        step = (180 if self.symmetric else 360) / self.orientations
        return [orientation * step for orientation in range(self.orientations)]

    def fits(self) -> bool:
        """Whether the feature keeps to the limits on size, at every angle."""
        return all(_fits(term, angle) for angle in self.angles() for term in self.terms)

    def to_json(self) -> list[Any]:
        return [
            [list(term) for term in self.terms],
            self.join,
            self.orientations,
            self.sign,
            self.dense,
            self.gate,
        ]

    @classmethod
    def from_json(cls, tree: Any, filters: int) -> Feature:
        """Rebuild a feature of a model with this many `filters`, or raise InputError."""
        if _kinds(tree) != [list, str, int, int, bool, float] or len(tree[0]) not in (1, 2):
            raise InputError(
                "a feature must be its terms, join, orientations, sign, denseness and gate"
            )
        if any(_kinds(term) != [int, str, int, int, int, int, int] for term in tree[0]):
            raise InputError(f"a feature's term must be its {', '.join(Haar._fields)}")
        feature = cls(tuple(Haar(*term) for term in tree[0]), *tree[1:])
        require_number("a feature's orientations", feature.orientations, 1, MAX_ORIENTATIONS)
        require_number("a feature's gate", feature.gate, -1e9, 1e9)
        for term in feature.terms:
            require_number("a term's filter", term.filter, 0, filters - 1)
            for length in (term.width, term.height, abs(term.x) + 1, abs(term.y) + 1):
                require_number("a term's size or offset", length, 1, MAX_SIDE)
            if term.pattern not in PATTERNS or feature.join not in JOINS:
                raise InputError("a feature has an unknown pattern or join")
            if abs(term.sign) != 1 or abs(feature.sign) != 1:
                raise InputError("a feature's signs must be 1 or -1")
        if not feature.fits():
            raise InputError(f"a feature is larger than the limit of {MAX_SIDE}x{MAX_SIDE}")
        return feature


class FeatureTable(NamedTuple):
    """Features as kernels take them."""

    features: NDArray[np.int32]  # first orientation, the one after the last, join, sign, dense
    orientations: NDArray[np.int32]  # first rectangle, the second term's first, the end
    rectangles: NDArray[np.int32]  # filter, left, top, width, height
    weights: NDArray[np.float32]  # of the rectangles' sums
    gates: NDArray[np.float32]  # of the features
    halved: int = 0  # 1 for the prior's planes, which hold every second row and column

    @classmethod
    def of(cls, features: Sequence[Feature]) -> FeatureTable:
        rows = []
        orientations: list[tuple[int, int, int]] = []
        rectangles: list[Rectangle] = []
        for feature in features:
            first_orientation = len(orientations)
            for angle in feature.angles():
                first = len(rectangles)
                for term in feature.terms:
                    rectangles += rectangles_of(term, angle)
                second = first + len(PATTERNS[feature.terms[0].pattern])
                orientations.append((first, second, len(rectangles)))
            join = JOINS.index(feature.join)
            rows.append((first_orientation, len(orientations), join, feature.sign, feature.dense))
        cells = np.array(rectangles)
        places, weights = cells[:, :5].astype(np.int32), cells[:, 5].astype(np.float32)
        gates = np.array([feature.gate for feature in features], np.float32)
        return cls(
            np.array(rows, np.int32), np.array(orientations, np.int32), places, weights, gates
        )


def integrate(image: Image, plane: NDArray[np.uint16]) -> None:
    """Write the integral image modulo 2¹⁶, which is exact for cells of up to MAX_CELL_AREA."""
    sums = cv2.integral(image, sdepth=cv2.CV_32S)
    plane[: sums.shape[0], : sums.shape[1]] = sums


@lru_cache(maxsize=1 << 15)
def rectangles_of(term: Haar, degrees: float) -> tuple[Rectangle, ...]:
    """A term turned about the location. Its cells move, and stay upright with their area."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    rectangles = []
    for x, y, columns, rows, weight in PATTERNS[term.pattern]:
        x, y = x * term.width + term.x, y * term.height + term.y
        x, y = x * cosine - y * sine, x * sine + y * cosine
        across, down = columns * term.width, rows * term.height
        width = round(across ** (cosine**2) * down ** (sine**2))
        height = round(across ** (sine**2) * down ** (cosine**2))
        left, top = math.floor(x - width / 2 + 1.001), math.floor(y - height / 2 + 1.001)
        share = term.sign * weight / (width * height)
        rectangles.append((term.filter, left, top, width, height, share))
    return tuple(rectangles)


@lru_cache(maxsize=1 << 15)
def _fits(term: Haar, degrees: float) -> bool:
    cells = rectangles_of(term, degrees)
    left, top = min(cell[1] for cell in cells), min(cell[2] for cell in cells)
    right = max(cell[1] + cell[3] for cell in cells)
    bottom = max(cell[2] + cell[4] for cell in cells)
    return (
        max(-left, -top, right - 1, bottom - 1) <= REACH
        and max(right - left, bottom - top) <= MAX_SIDE
        and all(cell[3] * cell[4] <= MAX_CELL_AREA for cell in cells)
    )


def _kinds(tree: Any) -> list[type]:
    return [type(part) for part in tree] if isinstance(tree, list) else []

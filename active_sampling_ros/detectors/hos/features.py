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

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hos.structure import AXES
from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.runtime.jit import inlined, kernel

REACH = 12  # how far from its location a feature may look
MAX_SIDE = 24  # of a pattern
MAX_CELL_AREA = 256  # so that a cell's sum fits in 16 bits
MAX_ORIENTATIONS = 16
MAX_PIECES = 3  # into which a long cell is cut, to lie at a slant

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

    If it is `steered`, only the orientations that lie along the image's axis at a location count
    there, so that all such features see an object in one pose.

    `sign` comes last. The predictions are the result's peaks, or if `dense` all its locations.
    """

    terms: tuple[Haar, ...]
    join: str = "mean"
    orientations: int = 1
    sign: int = 1
    dense: bool = False
    gate: float = 0.0  # "gated" is the first term, where the second times `sign` reaches this
    steered: bool = False

    @property
    def symmetric(self) -> bool:
        """Whether the feature looks the same upside down."""
        return not any(x.x or x.y or x.pattern.startswith("edge") for x in self.terms)

    @property
    def angles(self) -> tuple[float, ...]:
        """In degrees."""
        return _angles(self.orientations, 180 if self.symmetric else 360)

    @property
    def rectangles(self) -> int:
        """How many sums it takes at all its orientations."""
        return sum(len(each.places) for each in self.turned_terms())

    def turned_terms(self) -> list[Turned]:
        angles = self.angles
        return [_turned(*term[1:6], angles, self.steered) for term in self.terms]

    def fits(self) -> bool:
        """Whether the feature keeps to the limits on size, at every angle."""
        return all(each.fits for each in self.turned_terms())

    def to_json(self) -> list[Any]:
        rest = (self.join, self.orientations, self.sign, self.dense, self.gate, self.steered)
        return [[list(term) for term in self.terms], *rest]

    @classmethod
    def from_json(cls, tree: Any, filters: int) -> Feature:
        """Rebuild a feature of a model with this many `filters`, or raise InputError."""
        kinds = [list, str, int, int, bool, float]  # `steered` may be left out
        if _kinds(tree) not in (kinds, [*kinds, bool]) or len(tree[0]) not in (1, 2):
            raise InputError(
                "a feature must be its terms, join, orientations, sign, dense, gate and steered"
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


class Turned(NamedTuple):
    """A term's rectangles at each of some angles."""

    places: NDArray[np.int32]  # left, top, width, height
    weights: NDArray[np.float64]  # of the rectangles' sums
    starts: NDArray[np.int32]  # each angle's first rectangle, and the end
    fits: bool


class FeatureTable(NamedTuple):
    """Features as kernels take them. Ranges are a first row, and the one after the last."""

    features: NDArray[np.int32]  # a range of orientations, join, sign, dense
    orientations: NDArray[np.int32]  # a range of rectangles for each term; the axes that bar it
    rectangles: NDArray[np.int32]  # filter, left, top, width, height
    weights: NDArray[np.float32]  # of the rectangles' sums
    gates: NDArray[np.float32]  # of the features
    halved: int = 0  # 1 for the prior's planes, which hold every second row and column

    @classmethod
    def of(cls, features: Sequence[Feature]) -> FeatureTable:
        rows, turned = [], []
        orientations = np.zeros((sum(each.orientations for each in features), 5), np.int32)
        first = count = 0
        for feature in features:
            own = orientations[first : first + feature.orientations]
            for number, term in enumerate(feature.turned_terms()):
                starts = term.starts + count
                own[:, 2 * number], own[:, 2 * number + 1] = starts[:-1], starts[1:]
                turned.append(term)
                count += len(term.places)
            if feature.steered:
                own[:, 4] = _barred(feature.angles)
            join = JOINS.index(feature.join)
            rows.append((first, first + len(own), join, feature.sign, feature.dense))
            first += len(own)
        terms = [(term.filter, term.sign) for feature in features for term in feature.terms]
        filters, signs = np.repeat(np.array(terms, np.int32), [len(x.places) for x in turned], 0).T
        rectangles = np.column_stack([filters, np.concatenate([x.places for x in turned])])
        weights = (signs * np.concatenate([x.weights for x in turned])).astype(np.float32)
        gates = np.array([feature.gate for feature in features], np.float32)
        return cls(np.array(rows, np.int32), orientations, rectangles, weights, gates)


@lru_cache
def _angles(count: int, span: int) -> tuple[float, ...]:
    return tuple(step * span / count for step in range(count))


@lru_cache
def _barred(angles: tuple[float, ...]) -> NDArray[np.int32]:
    """For each angle, a bit for each axis to which another of the angles is nearer."""
    axes = (np.arange(AXES) + 0.5) * 180 / AXES
    apart = np.abs((np.subtract.outer(angles, axes) + 90) % 180 - 90)
    return (apart > apart.min(0) + 1e-6) @ (1 << np.arange(AXES, dtype=np.int32))


@lru_cache(maxsize=1 << 14)
def _turned(
    pattern: str, width: int, height: int, x: int, y: int, angles: tuple[float, ...], cut: bool
) -> Turned:
    cells = np.array(PATTERNS[pattern], np.float64) * (width, height, width, height, 1)
    cells[:, :2] += x, y
    return Turned(*_turn(cells, np.radians(angles), MAX_PIECES if cut else 1))


@kernel
def _turn(cells: NDArray[np.float64], angles: NDArray[np.float64], most_pieces: int) -> Any:
    """Turn cells about the location. Their pieces move, and stay upright with their area."""
    places = np.empty((len(angles) * len(cells) * most_pieces, 4), np.int32)
    weights, starts = np.empty(len(places)), np.zeros(len(angles) + 1, np.int32)
    count, fits = 0, True
    for number in range(len(angles)):
        cosine, sine = math.cos(angles[number]), math.sin(angles[number])
        for cell in range(len(cells)):
            x, y, across, down, weight = cells[cell]
            pieces = int(max(across / down, down / across) + 0.25)
            pieces = min(pieces, most_pieces) if abs(cosine * sine) > 0.01 else 1
            step_x, step_y = (across / pieces, 0.0) if across > down else (0.0, down / pieces)
            across, down = step_x or across, step_y or down
            width = np.rint(across ** (cosine**2) * down ** (sine**2))
            height = np.rint(across ** (sine**2) * down ** (cosine**2))
            for piece in range(pieces):
                u, v = (
                    x + (piece - (pieces - 1) / 2) * step_x,
                    y + (piece - (pieces - 1) / 2) * step_y,
                )
                places[count, 0] = math.floor(u * cosine - v * sine - width / 2 + 1.001)
                places[count, 1] = math.floor(u * sine + v * cosine - height / 2 + 1.001)
                places[count, 2], places[count, 3] = width, height
                weights[count] = weight / (pieces * width * height)
                count += 1
        starts[number + 1] = count
        fits &= _fits(places, starts[number], count)
    return places[:count], weights[:count], starts, fits


@inlined
def _fits(places: NDArray[np.int32], start: int, stop: int) -> bool:
    for axis in range(2):
        low, high = 2 * REACH, -2 * REACH
        for row in range(start, stop):
            low = min(low, places[row, axis])
            high = max(high, places[row, axis] + places[row, axis + 2])
            if places[row, 2] * places[row, 3] > MAX_CELL_AREA:
                return False
        if max(-low, high - 1) > REACH or high - low > MAX_SIDE:
            return False
    return True


def _kinds(tree: Any) -> list[type]:
    return [type(part) for part in tree] if isinstance(tree, list) else []

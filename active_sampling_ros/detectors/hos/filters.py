"""Image filters, and the trees that compose them. Each takes and gives an 8-bit image.

A signed result is stored about 128. Staying in 8 bits keeps OpenCV on its fastest paths, and makes
the sums over rectangles exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from active_sampling_ros.detectors.hos.structure import Structure
from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.runtime.jit import kernel

MAX_DEPTH = 4
MAX_SIDE = 15

LAWS = [  # level, edge, spot, wave and ripple (Laws, 1980)
    np.array(taps, np.float32) / np.abs(taps).sum()
    for taps in (
        [1, 4, 6, 4, 1],
        [-1, -2, 0, 2, 1],
        [-1, 0, 2, 0, -1],
        [-1, 2, 0, -2, 1],
        [1, -4, 6, -4, 1],
    )
]
HAAR_CELLS = [[1], [-1, 1], [-1, 2, -1]]
MORPHOLOGY = {
    "erode": cv2.MORPH_ERODE,
    "dilate": cv2.MORPH_DILATE,
    "open": cv2.MORPH_OPEN,
    "close": cv2.MORPH_CLOSE,
    "top_hat": cv2.MORPH_TOPHAT,
    "black_hat": cv2.MORPH_BLACKHAT,
    "outline": cv2.MORPH_GRADIENT,
}


@dataclass(frozen=True)
class Filter:
    """One of OPERATIONS, applied to the results of other filters. A source has no inputs."""

    name: str
    parameters: tuple[int, ...] = ()
    inputs: tuple[Filter, ...] = ()

    @property
    def cost(self) -> float:
        """Roughly, in nanoseconds a pixel."""
        return OPERATIONS[self.name].cost + sum(each.cost for each in self.inputs)

    def to_json(self) -> list[Any]:
        return [self.name, list(self.parameters), [each.to_json() for each in self.inputs]]

    @classmethod
    def from_json(cls, tree: Any, depth: int = 0) -> Filter:
        """Rebuild a filter, or raise InputError if it is unknown, too deep or too large."""
        if depth > MAX_DEPTH:
            raise InputError(f"a filter is nested more than {MAX_DEPTH} deep")
        if not isinstance(tree, list) or [type(part) for part in tree] != [str, list, list]:
            raise InputError("a filter must be a name, its parameters and its inputs")
        name, parameters, inputs = tree
        if name not in OPERATIONS:
            raise InputError(f"there is no filter {name[:40]!r}")
        _, _, arity, ranges = OPERATIONS[name]
        if (len(inputs), len(parameters)) != (arity, len(ranges)):
            raise InputError(f"{name} takes {arity} input(s) and {len(ranges)} parameter(s)")
        for value, (low, high) in zip(parameters, ranges, strict=True):
            require_number(f"a parameter of {name}", value, low, high, whole=True)
        return cls(name, tuple(parameters), tuple(cls.from_json(x, depth + 1) for x in inputs))


GREY = Filter("grey")


class Filtered:
    """A BGR or grey image, and the filters of it so far. Equal branches are computed once."""

    def __init__(self, image: Any) -> None:
        self.image = image
        self._results: dict[Filter, Image] = {}

    @cached_property
    def structure(self) -> Structure:
        return Structure.of(self[GREY])

    def __getitem__(self, node: Filter) -> Image:
        if node not in self._results:
            inputs: list[Any] = [self[each] for each in node.inputs] or [self]
            self._results[node] = OPERATIONS[node.name].apply(*inputs, *node.parameters)
        return self._results[node]


def _grey(source: Filtered) -> Any:
    image = source.image
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def _opponent(first: int, second: int) -> Callable[[Filtered], Any]:
    """The difference of two colour channels."""

    def apply(source: Filtered) -> Any:
        image = source.image
        if image.ndim == 2:
            return np.full_like(image, 128)
        return _difference(cv2.extractChannel(image, first), cv2.extractChannel(image, second))

    return apply


def _chroma(source: Filtered) -> Any:
    image = source.image
    if image.ndim == 2:
        return np.zeros_like(image)
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red) - cv2.min(cv2.min(blue, green), red)


def _energy(image: Image, across: Any, down: Any) -> Any:
    """The size of a separable filter's response."""
    return cv2.convertScaleAbs(cv2.sepFilter2D(image, cv2.CV_32F, across, down), alpha=4)


def _laws(image: Image, across: int, down: int, both_ways: int) -> Any:
    energy = _energy(image, LAWS[across], LAWS[down])
    return cv2.max(energy, _energy(image, LAWS[down], LAWS[across])) if both_ways else energy


def _haar(image: Image, across: int, down: int, width: int, height: int) -> Any:
    def taps(cells: int, size: int) -> Any:
        weights = np.repeat(np.array(HAAR_CELLS[cells], np.float32), size)
        return weights / np.abs(weights).sum()

    return _energy(image, taps(across, width), taps(down, height))


def _laplacian_of_gaussian(image: Image, radius: int) -> Any:
    sigma = radius / 2.5
    blurred = cv2.GaussianBlur(image, (2 * radius + 1,) * 2, sigma)
    curvature = cv2.Laplacian(blurred, cv2.CV_16S, ksize=3)
    return cv2.addWeighted(curvature, sigma**2 / 2, curvature, 0, 128, dtype=cv2.CV_8U)


def _gabor(image: Image, radius: int, degrees: int, odd: int, orientations: int) -> Any:
    """The size of the strongest response among evenly spread `orientations`."""
    strongest = np.zeros_like(image)
    for orientation in range(orientations):
        angle = math.radians(degrees + 180 * orientation / orientations)
        size, phase = (2 * radius + 1,) * 2, odd * math.pi / 2
        mask = cv2.getGaborKernel(size, radius / 2, angle, 1.2 + 1.3 * radius, 0.7, phase)
        mask -= mask.mean()
        response = cv2.filter2D(image, cv2.CV_16S, mask * (4 / np.abs(mask).sum()))
        cv2.max(strongest, cv2.convertScaleAbs(response), strongest)
    return strongest


def _gradient(image: Image) -> Any:
    across, down = cv2.spatialGradient(image)
    return cv2.convertScaleAbs(_lengths(across.ravel(), down.ravel()), alpha=0.4).reshape(
        image.shape
    )


@kernel
def _lengths(across: Any, down: Any) -> Any:
    """This square root is exact on every processor, and cv2.magnitude's is not."""
    lengths = np.empty((1, len(across)), np.float32)
    for at in range(len(across)):
        x, y = np.float32(across[at]), np.float32(down[at])
        lengths[0, at] = np.sqrt(x * x + y * y)
    return lengths


def _sigmoid(image: Image, middle: int, width: int) -> Any:
    curve = 127.5 * (1 + np.tanh((np.arange(256) - middle) / width))
    return cv2.LUT(image, curve.round().astype(np.uint8))


def _percentile(image: Image, radius: int, percent: int) -> Any:
    side = 2 * radius + 1
    if percent == 50:
        return cv2.medianBlur(image, side)
    padded = cv2.copyMakeBorder(image, radius, radius, radius, radius, cv2.BORDER_REPLICATE)
    return _ranked(padded, side, round(percent / 100 * (side * side - 1)))


@kernel
def _ranked(padded: Any, side: int, rank: int) -> Image:
    """The value of this rank in each square, found bit by bit. OpenCV has only the median."""
    result = np.zeros((padded.shape[0] - side + 1, padded.shape[1] - side + 1), np.uint8)
    width = result.shape[1]
    below = np.empty(width, np.uint8)
    for y in range(len(result)):
        row = result[y]
        for place in range(8):
            bit = np.uint8(128 >> place)
            below[:] = 0
            for cell in range(side * side):
                values = padded[y + cell // side, cell % side :]
                for x in range(width):
                    below[x] += values[x] < np.uint8(row[x] | bit)
            for x in range(width):
                row[x] |= bit if below[x] <= np.uint8(rank) else np.uint8(0)
    return result


def _morphology(operation: int) -> Callable[[Image, int, int], Any]:
    def apply(image: Image, x_radius: int, y_radius: int) -> Any:
        y, x = np.ogrid[-y_radius : y_radius + 1, -x_radius : x_radius + 1]
        ellipse = np.hypot(x / (x_radius + 0.4), y / (y_radius + 0.4)) <= 1
        return cv2.morphologyEx(image, operation, ellipse.astype(np.uint8))

    return apply


def _difference(a: Any, b: Any) -> Any:
    return cv2.addWeighted(a, 1, b, -1, 128)


def _contrast(a: Image, b: Image) -> Any:
    """(a − b) / (a + b), which is 2a / (a + b) less one. The offsets keep the dark from noise."""
    return cv2.divide(
        cv2.addWeighted(a, 0.5, b, 0, 2), cv2.addWeighted(a, 0.5, b, 0.5, 4), scale=255
    )


class Operation(NamedTuple):
    apply: Callable[..., Any]  # a source takes the Filtered, and any other its inputs' results
    cost: float
    inputs: int
    ranges: tuple[tuple[int, int], ...] = ()  # of its parameters, which are whole numbers


_RADIUS = MAX_SIDE // 2
OPERATIONS = {
    "grey": Operation(_grey, 0, 0),
    "sides": Operation(lambda source: source.structure.sides, 0, 0),
    "ends": Operation(lambda source: source.structure.ends, 0, 0),
    "relief": Operation(lambda source: source.structure.relief, 0, 0),
    "red_green": Operation(_opponent(2, 1), 1, 0),
    "blue_green": Operation(_opponent(0, 1), 1, 0),
    "chroma": Operation(_chroma, 1, 0),
    "laws": Operation(_laws, 1.5, 1, ((0, 4), (0, 4), (0, 1))),
    "haar": Operation(_haar, 1, 1, ((0, 2), (0, 2), (1, MAX_SIDE // 3), (1, MAX_SIDE // 3))),
    "laplacian_of_gaussian": Operation(_laplacian_of_gaussian, 2, 1, ((1, _RADIUS),)),
    "gabor": Operation(_gabor, 15, 1, ((1, _RADIUS), (0, 179), (0, 1), (1, 8))),
    "gradient": Operation(_gradient, 1, 1),
    "sigmoid": Operation(_sigmoid, 0.5, 1, ((0, 255), (1, 255))),
    "percentile": Operation(_percentile, 6, 1, ((1, 3), (0, 100))),
    **{
        name: Operation(_morphology(code), 1, 1, ((0, _RADIUS), (0, _RADIUS)))
        for name, code in MORPHOLOGY.items()
    },
    "product": Operation(lambda a, b: cv2.multiply(a, b, scale=1 / 128), 0.3, 2),
    "mean": Operation(lambda a, b: cv2.addWeighted(a, 0.5, b, 0.5, 0), 0.3, 2),
    "difference": Operation(_difference, 0.3, 2),
    "contrast": Operation(_contrast, 1, 2),
}

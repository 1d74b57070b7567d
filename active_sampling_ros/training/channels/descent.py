"""Fitting the verifier's network by stochastic gradient descent, in NumPy.

A network this small needs only matrix products, and a deep-learning library would be a hundred
times the size of the package. Steps are Muon's (Jordan et al., 2024): momentum, with each layer's
step made orthogonal. That does without batch normalisation, in few passes over the examples.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from active_sampling_ros.detectors.channels.features import (
    BRIGHTNESS,
    CHROMA,
    DEPTH,
    Cells,
    mirrored_features,
)
from active_sampling_ros.detectors.channels.network import CEILING, ONE, OUTPUTS, Floats, Layer
from active_sampling_ros.detectors.contract import Calibration
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.threads import Workers

# Each convolution's side, stride and channels. Two dense layers follow.
CONVOLUTIONS = ((3, 2, 64), (1, 1, 32), (3, 2, 64), (3, 1, 96))
DENSE = 128

BATCH, CHUNK = 256, 32  # examples in a step, and in a pass whose arrays stay in the cache
RATE, BIAS_RATE = 0.03, 0.003  # at first; they fall to zero
MOMENTUM, DECAY = 0.9, 0.1
WARM_UP = 50  # steps
INVERTED_ONE_IN = 5
BOX_WEIGHT = 0.25  # of an error of one cell in one edge, beside the log loss
INPUT_MEAN, INPUT_GAIN = 0.35, 5.0  # descent wants inputs near mean 0 and deviation 1

_mirrored_features = cache(mirrored_features)


class Examples(NamedTuple):
    cells: Cells
    targets: Floats  # (N, OUTPUTS): how far it is an object, and its offsets, or NaN for none


def untrained(span: tuple[float, float], random: np.random.Generator) -> list[Layer]:
    """Layers that see as nearly this many columns and rows of cells as their strides allow."""
    shapes, sides, depth = [], np.array(span[::-1]), DEPTH
    for side, stride, width in CONVOLUTIONS:
        reach = np.minimum(side, sides).astype(int)
        shapes.append(((*reach, depth, width), stride))
        sides, depth = (sides - reach) / stride + 1, width
    shapes += [((*np.rint(sides).astype(int), depth, DENSE), 1), ((1, 1, DENSE, OUTPUTS), 1)]
    return [
        Layer(
            random.normal(0, math.prod(shape[:3]) ** -0.5, shape).astype(np.float32),
            np.zeros(shape[3], np.float32),
            stride,
        )
        for shape, stride in shapes
    ]


class Descent:
    """A network that learns for `total` steps, from examples that may change in between."""

    def __init__(self, span: tuple[float, float], total: int, random: np.random.Generator) -> None:
        self._layers, self._random = untrained(span, random), random
        self._momenta: list[Any] = [0.0] * len(self._layers)
        self._steps, self._total = 0, total

    @property
    def layers(self) -> list[Layer]:
        """A copy, as a model stores them: the first takes in the inputs' mean and gain."""
        (weights, biases, stride), *others = deepcopy(self._layers)
        weights *= INPUT_GAIN
        return [Layer(weights, biases - INPUT_MEAN * weights.sum(axis=(0, 1, 2)), stride), *others]

    def step(self, pool: Sequence[Examples], workers: Workers) -> None:
        """Learn from one batch. Threads share its chunks, and so change nothing."""
        sizes = np.array([len(examples.cells) for examples in pool])
        drawn = self._random.choice(len(pool), BATCH // CHUNK, p=sizes / sizes.sum())
        chunks = [_varied_draw(pool[number], self._random) for number in drawn]
        results = workers.map(partial(gradients, self._layers), chunks)
        self._steps += 1
        pace = min(self._steps / WARM_UP, 1.0) * (1 - self._steps / self._total)
        for number, (weights, biases, _) in enumerate(self._layers):
            gradient = sum(result[number] for result in results)
            self._momenta[number] = gradient + MOMENTUM * self._momenta[number]
            ahead = gradient + MOMENTUM * self._momenta[number]
            step = _orthogonal(ahead[:-1]).reshape(weights.shape)
            weights -= pace * RATE * (step + DECAY * weights)
            biases -= pace * BIAS_RATE * np.sign(ahead[-1])


def _varied_draw(examples: Examples, random: np.random.Generator) -> Examples:
    """A chunk of examples. Half are mirrored, and some get inverted brightness or colours."""
    rows = random.integers(len(examples.cells), size=CHUNK)
    cells, targets = examples.cells[rows], examples.targets[rows]
    half, order = CHUNK // 2, _mirrored_features(cells.shape[2:0:-1])
    cells[:half] = cells[:half].reshape(half, -1).take(order, axis=1).reshape(cells[:half].shape)
    targets[:half, [1, 3]] = -targets[:half, [3, 1]]
    for example in cells[::INVERTED_ONE_IN]:
        masks = np.uint8(255) * example[..., CHROMA[0]].astype(bool)  # out of view, cells stay zero
        for channel in (BRIGHTNESS, *CHROMA):
            example[..., channel] ^= masks if random.random() < 0.5 else 0
    return Examples(cells, targets)


def gradients(layers: Sequence[Layer], examples: Examples) -> list[Floats]:
    """Of the loss. A layer has a row for each of its inputs, and a last one for its biases."""
    values = examples.cells * np.float32(INPUT_GAIN / ONE) - np.float32(INPUT_GAIN * INPUT_MEAN)
    memory: list[Any] = []
    for layer in layers:
        inputs = values.clip(0, CEILING) if memory else values
        patches = _patches(inputs, layer)
        matrix = patches.reshape(-1, layer.weights[..., 0].size)
        memory.append((matrix, patches.shape, inputs == values if memory else None))
        values = matrix @ layer.weights.reshape(-1, len(layer.biases)) + layer.biases
        values = values.reshape(*patches.shape[:3], -1)

    slopes, results = _loss_slopes(values.reshape(-1, OUTPUTS), examples.targets), []
    for layer, (matrix, shape, is_linear) in zip(layers[::-1], memory[::-1], strict=True):
        slopes = slopes.reshape(len(matrix), -1)
        results.append(np.vstack([matrix.T @ slopes, slopes.sum(axis=0)]))
        if is_linear is not None:
            parts = (slopes @ layer.weights.reshape(-1, len(layer.biases)).T).reshape(shape)
            slopes = np.zeros(is_linear.shape, np.float32)
            _spread(parts, layer.stride, slopes)
            slopes *= is_linear
    return results[::-1]


def _patches(values: Floats, layer: Layer) -> Floats:
    """A view of (N, rows, columns) positions, each with the inputs that it reads."""
    windows = sliding_window_view(values, layer.weights.shape[:2], axis=(1, 2))
    return windows[:, :: layer.stride, :: layer.stride].transpose(0, 1, 2, 4, 5, 3)


@kernel
def _spread(parts: Floats, stride: int, sums: Floats) -> None:
    """Add what each patch holds to the place that `_patches` took it from."""
    count, rows, columns, height, width, depth = parts.shape
    for example, row, column, line in np.ndindex(count, rows, columns, height):
        source = parts[example, row, column, line].reshape(-1)
        target = sums[example, row * stride + line].reshape(-1)[column * stride * depth :]
        for index in range(width * depth):
            target[index] += source[index]


def _loss_slopes(outputs: Floats, targets: Floats) -> Floats:
    """Of the log loss, and of Huber's loss for the edges."""
    slopes = BOX_WEIGHT * (2 * (outputs - targets)).clip(-1, 1)
    slopes[:, 0] = Calibration()(outputs[:, 0]) - targets[:, 0]
    return np.nan_to_num(slopes)


def _orthogonal(matrix: Floats) -> Floats:
    """Nearly the closest matrix whose singular values are all 1."""
    squares, vectors = np.linalg.eigh(np.float64(matrix.T @ matrix))
    scales = (squares.clip(0) + 1e-4 * squares[-1] + 1e-30) ** -0.5
    return matrix @ np.float32(vectors * scales @ vectors.T)

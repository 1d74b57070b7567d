"""A small convolutional network over a window's cells, run in 16-bit fixed point.

Convolutions have no padding, and the last layers leave one position. A byte of a cell is an input
from 0 to 1. Every layer but the last is followed by a rectifier that is capped at CEILING, which
bounds every sum, so integers cannot overflow and all processors give the same answer.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.features import DEPTH, Cells
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.errors import InputError
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.shuffles import repeated_pair
from active_sampling_ros.runtime.simd import convert, load, maximum, minimum, pair_products, store
from active_sampling_ros.runtime.threads import Workers

CEILING = 8
ONE = 256  # an activation of 1, in fixed point
OUTPUTS = 5  # the log odds of an object, and how far each edge of its box is off, in cells
MAX_LAYERS, MAX_SPAN, MAX_WIDTH = 16, 256, 256
MAX_WEIGHTS, MAX_PRODUCTS = 2**22, 2**27  # in a layer; the products are for one object

_BLOCK = 32  # channels that are summed at a time: four registers for each of two positions
_FIELDS = "rows columns stride in_columns in_depth out_rows out_columns out_depth"
_STEP = np.dtype([(x, np.int64) for x in f"{_FIELDS} weights biases shift low high".split()])

Floats = NDArray[np.float32]
Words = NDArray[np.int16]


class Layer(NamedTuple):
    weights: Floats  # (rows, columns, channels in, channels out)
    biases: Floats
    stride: int


def pack_layers(layers: Sequence[Layer]) -> dict[str, NDArray[Any]]:
    """A model's arrays."""
    arrays: dict[str, NDArray[Any]] = {"strides": np.array([x.stride for x in layers], np.int32)}
    for number, layer in enumerate(layers):
        arrays |= {f"weights_{number}": layer.weights, f"biases_{number}": layer.biases}
    return arrays


def unpack_layers(model: Model) -> list[Layer]:
    """The layers of a model, checked to follow on from each other."""
    strides, layers, depth = model.array("strides", np.int32, (None,)).tolist(), [], DEPTH
    if not 0 < len(strides) <= MAX_LAYERS or min(strides) < 1:
        raise InputError(f"a network has from 1 to {MAX_LAYERS} strides, all positive")
    for number, stride in enumerate(strides):
        width = OUTPUTS if number == len(strides) - 1 else None
        weights = model.array(f"weights_{number}", np.float32, (None, None, depth, width))
        biases = model.array(f"biases_{number}", np.float32, (depth := weights.shape[3],))
        if not weights.size or depth > MAX_WIDTH:
            raise InputError(f"a layer has some weights, and at most {MAX_WIDTH} channels")
        layers.append(Layer(weights, biases, stride))
    if max(span_of(layers)) > MAX_SPAN:
        raise InputError(f"a network sees at most {MAX_SPAN} cells a side, not {span_of(layers)}")
    return layers


def span_of(layers: Sequence[Layer]) -> tuple[int, int]:
    """The columns and rows of cells that these layers bring down to one position."""
    columns = rows = 1
    for weights, _, stride in reversed(layers):
        columns, rows = (
            (columns - 1) * stride + weights.shape[1],
            (rows - 1) * stride + len(weights),
        )
    return columns, rows


class Network:
    """Layers, laid out for the kernel."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.span = span_of(layers)
        (columns, rows), depth = self.span, DEPTH
        steps, weights, biases = [], np.empty(0, np.int16), np.empty(0, np.int32)
        self._room = columns * rows * depth
        for layer in layers:
            (height, width), stride = layer.weights.shape[:2], layer.stride
            source = (height, width, stride, columns, depth)
            rows, columns = (rows - height) // stride + 1, (columns - width) // stride + 1
            count = height * width * depth * -(-len(layer.biases) // _BLOCK) * _BLOCK
            if count > MAX_WEIGHTS or count * rows * columns > MAX_PRODUCTS:
                raise InputError(
                    f"a layer has at most {MAX_WEIGHTS} weights, and takes {MAX_PRODUCTS} products"
                )
            own_weights, own_biases, shift = _in_fixed_point(layer, depth)
            depth = len(own_biases)
            limits = (-(2**15), 2**15 - 1) if layer is layers[-1] else (0, CEILING * ONE)
            steps.append((*source, rows, columns, depth, len(weights), len(biases), shift, *limits))
            weights, biases = np.append(weights, own_weights), np.append(biases, own_biases)
            self._room = max(self._room, columns * rows * depth)
        self._fields = (np.array(steps, _STEP), weights, biases)

    def __call__(self, cells: Cells, workers: Workers, worthwhile: bool = True) -> Floats:
        """(N, OUTPUTS), for `cells` of (N, rows, columns, DEPTH)."""
        if cells.shape[1:] != (*self.span[::-1], DEPTH):
            raise InputError(f"the network takes {self.span} cells, not an array of {cells.shape}")
        outputs = np.empty((len(cells), OUTPUTS), np.float32)
        inputs = cells.reshape(len(cells), math.prod(cells.shape[1:]))
        workers.share(_run, self._fields, self._room, inputs, outputs, worthwhile=worthwhile)
        return outputs


def _in_fixed_point(layer: Layer, depth: int) -> tuple[Words, NDArray[np.int32], int]:
    """Weights and biases with as many bits after the point as cannot overflow, and that number.

    Channels are padded to whole blocks. A block's weights are in the order in which it reads its
    inputs, two at a time.
    """
    padding = (0, -len(layer.biases) % _BLOCK)
    weights = np.pad(layer.weights, [(0, 0), (0, 0), (0, depth - layer.weights.shape[2]), padding])
    weights = weights.reshape(-1, weights.shape[3]).astype(np.float64)
    biases = np.pad(layer.biases, padding).astype(np.float64) * ONE
    worst_sum = (np.abs(weights).sum(axis=0) * CEILING * ONE + np.abs(biases)).max()
    # The spare bit is for rounding.
    room = min(2**14 / max(np.abs(weights).max(), 1e-3), 2**30 / max(worst_sum, 1.0))
    if room < 2:
        raise InputError("a layer's weights are too large for 32-bit sums")
    shift = int(math.log2(room))
    blocks = np.rint(weights * 2**shift).reshape(-1, 2, len(biases) // _BLOCK, _BLOCK)
    rounded = np.rint((biases + 0.5) * 2**shift)
    return blocks.transpose(2, 0, 3, 1).astype(np.int16), rounded.astype(np.int32), shift


@kernel
def _run(fields: Any, room: int, inputs: Cells, outputs: Floats, part: int, parts: int) -> None:
    steps, weights, biases = fields
    source, target = np.empty(room, np.int16), np.empty(room, np.int16)
    for index in range(part, len(inputs), parts):
        for at in range(0, inputs.shape[1], DEPTH):
            store(source, at, convert(load(inputs[index], at, DEPTH), np.int16))
        for number in range(len(steps)):
            _convolve(steps[number], weights, biases, source, target)
            source, target = target, source
        for output in range(OUTPUTS):
            outputs[index, output] = source[output] / ONE


@inlined
def _convolve(step: Any, weights: Words, biases: Any, source: Words, target: Words) -> None:
    """Two positions at a time, which share the loads of the weights."""
    positions, run = step.out_rows * step.out_columns, step.columns * step.in_depth
    for block in range(0, step.out_depth, _BLOCK):
        for first in range(0, positions, 2):
            second = min(first + 1, positions - 1)
            here, there = _corner(step, first), _corner(step, second)
            one = other = load(biases, step.biases + block, _BLOCK)
            at = step.weights + block * step.rows * run
            for row in range(step.rows):
                start = row * step.in_columns * step.in_depth
                for offset in range(start, start + run, 2):
                    pairs = load(weights, at, 64)
                    one += pair_products(pairs, _pair(source, here + offset))
                    other += pair_products(pairs, _pair(source, there + offset))
                    at += 2 * _BLOCK
            store(target, first * step.out_depth + block, _activated(step, one))
            store(target, second * step.out_depth + block, _activated(step, other))


@inlined
def _corner(step: Any, position: int) -> int:
    row, column = divmod(np.uint32(position), np.uint32(step.out_columns))
    return (np.int64(row) * step.in_columns + np.int64(column)) * step.stride * step.in_depth


@inlined
def _pair(source: Words, at: int) -> Any:
    return repeated_pair(load(source, at, 2), _BLOCK)


@inlined
def _activated(step: Any, sums: Any) -> Any:
    return convert(minimum(maximum(sums >> step.shift, step.low), step.high), np.int16)

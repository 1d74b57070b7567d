"""A closer look at the cascades' peaks: a small network scores each one, and corrects its box.

The cascades then need only propose, so they can be short, and search coarser levels. One network
serves whole and cut objects. What it thinks likely gets a second look, mirrored and centred on the
corrected box, and the two answers are averaged.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.close_ups import SHARED_BOXES, Framing, close_ups
from active_sampling_ros.detectors.channels.network import Network, unpack_layers
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.detectors.peaks import peaks_among, ranked_above
from active_sampling_ros.errors import require_number
from active_sampling_ros.geometry.boxes import Boxes
from active_sampling_ros.geometry.windows import Levels, Responses, Trace
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.threads import Workers

NEAR_COPY = 0.6  # the most of the larger box that a proposal shares with a better one
HOPELESS, UNLIKELY = -5.0, -2.5  # log odds below which a box is dropped, or gets no second look
LEAN, LEAN_COPY = 1 / 24, 0.45  # under this share of a full scan: fewer proposals, one look each
MOST_INWARD = 0.4  # the share of its side by which a box's edge may move in
BATCH = 256  # close-ups in memory at a time

_RANGES = {"zoom": (0.25, 8), "cascade_weight": (0, 100), "cascade_midpoint": (-1e6, 1e6)}


class Verifier:
    """A model's network, and how it is used."""

    def __init__(self, model: Model) -> None:
        details: dict[str, Any] = {name: model.details.get(name) for name in _RANGES}
        for name, value in details.items():
            require_number(name, value, *_RANGES[name])
        zoom, self._cascade_weight, self.cascade_midpoint = map(float, details.values())
        self._model = model
        self._network = Network(unpack_layers(model))
        self.framing = Framing(model.geometry, zoom, self._network.span)

    def __call__(
        self, octaves: Any, levels: Levels, trace: Trace, workers: Workers
    ) -> tuple[Boxes, Responses]:
        """One box and response for each object, best first. `levels` are the framing's."""
        model, space = self._model, trace.space
        frame = (octaves, levels, workers, (space.width, space.height))
        is_lean = trace.budget < LEAN * space.size
        boxes, from_cascades = proposals(trace, model.tau, LEAN_COPY if is_lean else NEAR_COPY)
        boxes, responses = self._look(*frame, boxes, mirror=False)
        responses += (priors := self._cascade_weight * (from_cascades - self.cascade_midpoint))
        rows = ranked_above(responses, HOPELESS)
        rows = rows[peaks_among(boxes[rows], space, model.overlap)]
        if is_lean:
            return boxes[rows], responses[rows]
        likely = rows[responses[rows] > UNLIKELY]
        again, log_odds = self._look(*frame, boxes[likely], mirror=True)
        boxes[likely] = (boxes[likely] + again) / 2
        responses[likely] = (responses[likely] + priors[likely] + log_odds) / 2
        rows = rows[ranked_above(responses[rows], HOPELESS)]
        return boxes[rows], responses[rows]

    def _look(
        self, octaves: Any, levels: Levels, workers: Workers, size: Any, boxes: Boxes, mirror: bool
    ) -> tuple[Boxes, Responses]:
        """The corrected boxes, and the network's responses to them."""
        corrected, responses = np.empty_like(boxes), np.empty(len(boxes), np.float32)
        # No boxes still make a batch, so that a warm-up which finds none loads the kernels.
        for start in range(0, len(boxes) or 1, BATCH):
            some = boxes[start : start + BATCH]
            cells, expected, units = close_ups(self.framing, octaves, levels, some, workers, mirror)
            outputs = self._network(cells, workers, worthwhile=len(some) >= SHARED_BOXES)
            _read(outputs, expected, units, mirror, size, corrected[start:], responses[start:])
        return corrected, responses


def proposals(trace: Trace, tau: float, overlap: float = NEAR_COPY) -> tuple[Boxes, Responses]:
    """The peaks. One that lies inside a better one stays: the network knows which is right.

    Known objects come last, as if they had just reached `tau`, for the cascades often lose one
    that is cut or half hidden for a frame.
    """
    rows = ranked_above(trace.responses, tau)
    boxes, responses = trace.space.boxes(trace.windows[rows]), trace.responses[rows]
    if trace.known is not None:
        boxes = np.concatenate([boxes, trace.known])
        responses = np.concatenate([responses, np.full(len(trace.known), tau, np.float32)])
    peaks = peaks_among(boxes, trace.space, overlap, nested=True)
    return boxes[peaks], responses[peaks]


@kernel
def _read(
    outputs: NDArray[np.float32],
    expected: Boxes,
    units: NDArray[np.float64],
    mirror: bool,
    size: tuple[int, int],
    boxes: Boxes,
    responses: Responses,
) -> None:
    """Turn the network's outputs into `boxes` and `responses`, in a frame of this `size`."""
    for row in range(len(outputs)):
        responses[row] = outputs[row, 0]
        for edge in range(4):
            axis, inward = edge % 2, 1 if edge < 2 else -1
            offset = -outputs[row, 3 - edge] if mirror and not axis else outputs[row, 1 + edge]
            most = MOST_INWARD * (expected[row, axis + 2] - expected[row, axis])
            moved = inward * min(inward * offset * units[row, 0], most)
            boxes[row, edge] = expected[row, edge] + moved
        if min(boxes[row, 2], boxes[row, 3], size[0] - boxes[row, 0], size[1] - boxes[row, 1]) < 1:
            responses[row] = -np.inf  # nothing of it is in view

"""Following a network's boxes by each frame's own pixels, between the network's looks at them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.boxes import EDGE_SLACK, Box, area, box_at, shared_area
from active_sampling_ros.geometry.fusion import Trust, fuse
from active_sampling_ros.geometry.images import Image, with_channels
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.views import Extents, visibility
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.samplers.base import Carryover, Followed
from active_sampling_ros.tracking.templates import (
    SIDE,
    Templates,
    find_template,
    new_scratch,
    renew_template,
)

MAX_AGE = 0.5  # seconds for which a box is followed without the network's word

# An object's state is a row of these.
X_SPEED, Y_SPEED = 0, 1  # pixels a second
AGE = 2  # seconds since the network last found it
CLARITY = 3  # of the network's best look at it, which fades as doubt grows
LAST_CLARITY = 4  # of the last look that found it
SIGHTINGS = 5
IS_LOST = 6  # its pixels no longer match, or it is too old
States = NDArray[np.float64]

_FURTHER = (
    (-0.8, 0.0),
    (0.8, 0.0),
    (0.0, -0.5),
    (0.0, 0.5),
)  # of its sides: where a lost box may be

_NOTHING = (Objects.none(), np.empty((0, IS_LOST + 1)), np.empty((0, SIDE, SIDE), np.float32))


class Following(NamedTuple):
    """The constants. *Doubt* is the rate at which an object's clarity fades, for each second."""

    most: float = 300.0  # objects, the strongest
    weakest: float = 0.05  # the lowest score that is followed
    least_similarity: float = 0.45  # below this, the pixels no longer match
    far_similarity: float = 0.75  # what it takes to find a lost object further off
    large_shift: float = (
        0.2  # of its width: after such a shift of the camera it is sought there too,
    )
    shift_margin: float = 0.05  # and taken to be there if it is this much more similar
    lost_margin: float = 0.5  # of its sides: how much more is looked at around a lost object
    velocity_seconds: float = 0.15  # over which a velocity is averaged
    renewal_seconds: float = 0.3  # and a template

    doubt: float = 1.0  # about any object
    mismatch: float = 4.0  # more, for each unit of similarity that is missing
    at_edge: float = 4.0  # more, while a side of the frame cuts it, and so its box changes
    crossing: float = 1.0  # more, for the share of it that other objects overlap
    novelty: float = 2.0  # more, when it is new; half that after a second sighting, and so on

    sure: float = 0.5  # a look at an object that scores less is worth less,
    sure_exponent: float = 1.5  # by this power
    certainty: float = 0.8  # and this much less at a score of 1
    warning: float = 0.15  # seconds before MAX_AGE, from when a look is urgent
    urgency: float = 1.0  # what such a look is worth besides

    # A coarse look scores an object lower than a clear one would. Its score is raised to the power
    # 1 - lift · (1 - clarity), which gives a threshold about the recall that whole frames have.
    lift: float = 0.25
    score_trust: float = 2.0  # these four are a `Trust`
    box_trust: float = 0.3
    miss_trust: float = 1.0
    rise_trust: float = 0.1


class Follower:
    """One camera's objects. Each frame calls `advance`, and then `confirm`."""

    def __init__(self, tuning: Following | None = None) -> None:
        self._tuning = tuning = tuning or Following()
        self._numbers = tuple(map(float, tuning))
        self._trust = Trust(
            tuning.score_trust, tuning.box_trust, tuning.miss_trust, tuning.rise_trust
        )
        self._objects, self._states, self._templates = _NOTHING
        self._elapsed = 0.0

    def advance(self, image: Image, elapsed: float, carryover: Carryover | None) -> Followed | None:
        """Find the objects in `image`. After a cut or a pause there are none to find."""
        if carryover is None or elapsed >= MAX_AGE:
            self._objects, self._states, self._templates = _NOTHING
            return None
        (boxes, scores, classes), self._elapsed = self._objects, elapsed
        self._objects = Objects(boxes := boxes.copy(), scores, classes)
        known = (boxes, scores, self._states, self._templates)
        weights, clarity = _advance(
            with_channels(image), *known, elapsed, carryover.shift, self._numbers
        )
        margins = self._tuning.lost_margin * self._states[:, IS_LOST, None]
        return Followed(self._objects, weights, clarity, margins)

    def confirm(self, image: Image, seen: Objects, extents: Extents) -> Objects:
        """This frame's objects, given those `seen` in the network's views of it."""
        haze = 1 - visibility(seen.boxes, extents, 0.0)
        seen = seen._replace(scores=seen.scores ** (1 - self._tuning.lift * haze))
        objects, *rest = fuse(
            self._objects, self._states[:, CLARITY].copy(), seen, extents, self._trust
        )
        last = (self._states, self._templates, self._elapsed)
        present, self._states, self._templates = _confirm(
            with_channels(image), (tuple(objects), *rest), *last, self._numbers
        )
        objects = objects.take(present)
        self._objects = objects.take(np.arange(len(self._states)))
        return objects


@inlined
def _doubt(boxes: Any, scores: Any, row: int, width: int, tuning: Following) -> float:
    """What an object's surroundings add to the doubt about it."""
    left, _, right, _ = box_at(boxes, row)
    slack, overlap = 1 + EDGE_SLACK * (right - left), 0.0
    for other in range(len(boxes)):
        overlap += scores[other] * shared_area(boxes, row, boxes, other) * (other != row)
    is_cut = left < slack or right > width - slack
    return tuning.at_edge * is_cut + tuning.crossing * min(overlap / area(boxes, row), 1.0)


@inlined
def _move(boxes: Any, row: int, x: float, y: float) -> None:
    for corner in (0, 2):
        boxes[row, corner] += x
        boxes[row, corner + 1] += y


@inlined
def _find(
    pixels: Image, box: Box, template: Any, scratch: Any, shift: Any, tuning: Following
) -> Any:
    """How far an object is from `box`, its similarity, and whether the camera's shift is why."""
    width, height = box[2] - box[0], box[3] - box[1]
    x, y, similarity = find_template(pixels, box, (0.0, 0.0), template, scratch)
    # A small shift shows in the object's own speed. A large one may be a passer-by's.
    if math.hypot(*shift) > tuning.large_shift * width:
        shifted = find_template(pixels, box, shift, template, scratch)
        if shifted[2] > max(similarity + tuning.shift_margin, tuning.least_similarity):
            return (*shifted, True)
    if similarity < tuning.least_similarity:
        for across, down in _FURTHER:
            far = find_template(pixels, box, (across * width, down * height), template, scratch)
            if far[2] > max(similarity + tuning.shift_margin, tuning.far_similarity):
                x, y, similarity = far
    return x, y, similarity, False


@kernel
def _advance(
    pixels: Image,
    boxes: Any,
    scores: Any,
    states: States,
    templates: Templates,
    elapsed: float,
    shift: Any,
    numbers: Any,
) -> tuple[Any, Any]:
    """Move the boxes and states on. Returns what a look at each is worth, and its clarity."""
    tuning, scratch = Following(*numbers), new_scratch()
    weights, clarity = np.empty(len(boxes)), np.empty(len(boxes))
    for row in range(len(boxes)):
        state = states[row]
        _move(boxes, row, state[X_SPEED] * elapsed, state[Y_SPEED] * elapsed)
        x, y, similarity, shifted = _find(
            pixels, box_at(boxes, row), templates[row], scratch, shift, tuning
        )
        matches = similarity >= tuning.least_similarity
        if matches:
            _move(boxes, row, x, y)
            state[X_SPEED] += (x - shifted * shift[0]) / max(tuning.velocity_seconds, elapsed)
            state[Y_SPEED] += (y - shifted * shift[1]) / max(tuning.velocity_seconds, elapsed)
        doubt = (
            tuning.doubt + tuning.mismatch * (1 - similarity) + tuning.novelty / state[SIGHTINGS]
        )
        doubt += _doubt(boxes, scores, row, pixels.shape[1], tuning)
        state[CLARITY] *= math.exp(-doubt * elapsed)
        state[AGE] += elapsed
        state[IS_LOST] = not matches or state[AGE] > MAX_AGE + 1e-6

        weights[row] = min(scores[row] / tuning.sure, 1.0) ** tuning.sure_exponent
        clarity[row] = state[CLARITY]
        if not matches or state[AGE] + max(elapsed, tuning.warning) > MAX_AGE:
            # However small it is, a look like the last one must be worth its cost.
            weights[row] *= 1 + tuning.urgency / (state[LAST_CLARITY] + 0.1)
            clarity[row] = 0
        else:
            weights[row] *= 1 - tuning.certainty * max(2 * scores[row] - 1, 0)
    return weights, clarity


@inlined
def _is_in_view(box: Any, pixels: Image) -> bool:
    return 0 < box[0] + box[2] < 2 * pixels.shape[1] and 0 < box[1] + box[3] < 2 * pixels.shape[0]


@kernel
def _confirm(
    pixels: Image,
    fused: Any,
    old_states: States,
    old_templates: Templates,
    elapsed: float,
    numbers: Any,
) -> tuple[Any, States, Templates]:
    """The rows that are present, and the states and templates of the first, which are followed."""
    (boxes, scores, _), known, seen, clarity = fused
    tuning, scratch = Following(*numbers), new_scratch()
    present, count, followed = np.empty(len(boxes), np.int64), 0, 0
    states = np.zeros((min(len(boxes), int(tuning.most)), IS_LOST + 1))
    templates = np.zeros((len(states), SIDE, SIDE), np.float32)
    for row in range(len(boxes)):
        box, old, is_seen = box_at(boxes, row), known[row], seen[row] >= 0
        if not is_seen and (old_states[old, IS_LOST] or not _is_in_view(box, pixels)):
            continue
        present[count], count = row, count + 1
        if followed == len(states) or scores[row] < tuning.weakest:
            continue
        state, template, followed = states[followed], templates[followed], followed + 1
        for column in range(len(state) if old >= 0 else 0):
            state[column] = old_states[old, column]
        state[CLARITY] = max(state[CLARITY], clarity[row])
        if is_seen:
            state[AGE], state[LAST_CLARITY] = 0, clarity[row]
            state[SIGHTINGS] += 1
            renew_template(pixels, box, template, 1.0, template, scratch)
        else:
            share = min(elapsed / tuning.renewal_seconds, 1.0)
            renew_template(pixels, box, old_templates[old], share, template, scratch)
    return present[:count], states[:followed], templates[:followed]

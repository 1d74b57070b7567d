"""Soft cascades of shallow trees (Bourdev and Brandt, 2005), and their response.

A tree's question compares the sum or the difference of two bytes of a window with a threshold.
After each stage of trees, a window whose running sum has fallen below the stage's floor is dropped.

The response is continuous. A dropped window gets the logarithm of the stages that it passed, up to
the point where its margin over the floors crossed zero, as a share of the longest cascade. So it is
negative, and rises towards an object long before any window gets through. One that gets through
has its last margin. A cut window's is then `_tempered`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.classifiers import (
    LEAVES,
    STAGE,
    TREE_DEPTH,
    Classifier,
)
from active_sampling_ros.detectors.channels.cuts import Reaches, first_in_reach
from active_sampling_ros.detectors.channels.features import DEPTH, Cells
from active_sampling_ros.detectors.features.cell_grid import Places
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.windows import Levels, Responses, Windows
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import element

FIRST_MARGIN = 1.0  # what every window is taken to start with
UNSEEN = 0.3  # the stages that a window is taken to pass if no classifier sees enough of it
CUT_SLOPE = 0.15  # of a cut window's response above the knee

_GROUP = 8  # trees that descend side by side
_TURN = 8  # windows that threads take in turn: the slow ones lie together


class Cascades(NamedTuple):
    """The trees of all of a model's classifiers, end to end, for an atlas of one pitch.

    A tree's questions are four rows of LEAVES numbers: the offsets of the two bytes, the flips and
    the thresholds. The root is question 1 here, so that q leads to 2q for no and 2q + 1 for yes.
    """

    questions: NDArray[np.int32]  # a row for each group of trees
    leaves: NDArray[np.float32]  # likewise
    floors: NDArray[np.float32]
    starts: NDArray[np.int64]  # each cascade's first stage, and then the end
    gains: NDArray[np.float32]
    longest: int
    near_scale: float  # a cut window of a smaller scale responds less,
    far_penalty: float  # by this for each factor of e: small objects are seldom cut
    knee: float  # the response that scores 0.5


def join_cascades(
    classifiers: Sequence[Classifier],
    near_scale: float,
    far_penalty: float,
    knee: float,
) -> Cascades:
    """The cascades of `classifiers`, for an atlas as wide as a window."""
    numbers = np.concatenate([each.questions for each in classifiers])
    questions = np.zeros((len(numbers), 4, LEAVES), np.int32)
    questions[..., 1:] = numbers.transpose(0, 2, 1)
    groups = (len(numbers) // _GROUP, -1)
    stages = [len(each.floors) for each in classifiers]
    return Cascades(
        questions=questions.reshape(groups),
        leaves=np.concatenate([each.leaves for each in classifiers]).reshape(groups),
        floors=np.concatenate([each.floors for each in classifiers]),
        starts=np.cumsum([0, *stages], dtype=np.int64),
        gains=np.array([each.margin_gain for each in classifiers], np.float32),
        longest=max(stages),
        near_scale=near_scale,
        far_penalty=far_penalty,
        knee=knee,
    )


def at_pitch(cascades: Cascades, span: tuple[int, int], pitch: int) -> Cascades:
    """Those cascades, for a wider atlas. A frame of a new size waits for this."""
    if span[1] * pitch * DEPTH >= 2**31:
        raise InputError("the frame is too wide for a window of this height")
    return cascades._replace(questions=_widened(cascades.questions, span[0] * DEPTH, pitch * DEPTH))


@kernel
def _widened(questions: NDArray[np.int32], narrow: int, wide: int) -> NDArray[np.int32]:
    """With each row of cells `wide` bytes after the last, where it was `narrow`."""
    moved = questions.copy()
    for tree in moved.reshape(-1, 4 * LEAVES):
        for at in range(2 * LEAVES):
            tree[at] += np.int64(np.uint32(tree[at]) // np.uint32(narrow)) * (wide - narrow)
    return moved


@kernel
def run_cascades(
    fields: Any,
    reaches: Reaches,
    levels: Levels,
    windows: Windows,
    cells: Cells,
    places: Places,
    responses: Responses,
    part: int,
    parts: int,
) -> None:
    """Score one of `parts` equal shares of the windows. `fields` are those of Cascades."""
    cascades = Cascades(*fields)
    for index in range(len(places)):
        if parts > 1 and index // _TURN % parts != part:
            continue
        level = levels[windows[index, 0]]
        number = first_in_reach(reaches, level, windows[index, 1], windows[index, 2])
        if number < 0:
            responses[index] = np.log(UNSEEN / cascades.longest)
            continue
        penalty = np.float32(0)
        if number > 0 and level.y_scale < cascades.near_scale:
            penalty = np.float32(cascades.far_penalty * np.log(cascades.near_scale / level.y_scale))
        response = _response(cascades, number, penalty, cells, places[index, 0])
        responses[index] = _tempered(response, cascades.knee) if number else response


@inlined
def _tempered(response: float, knee: float) -> float:
    """Lower a cut window's response on both sides of the knee, but not across it.

    A cut box is large and rests on little. Unless it is clearly the better, it should not suppress
    a whole object that it overlaps.
    """
    if response <= 0 or knee <= 0:
        return response
    return (
        knee * (response / knee) ** 3 if response < knee else knee + CUT_SLOPE * (response - knee)
    )


@inlined
def _response(cascades: Cascades, number: int, penalty: Any, cells: Cells, offset: int) -> float:
    """The `penalty` is paid a little at each stage, so that it also drops windows sooner."""
    first, stop, gain = cascades.starts[number], cascades.starts[number + 1], cascades.gains[number]
    toll = penalty / (gain * np.float32(stop - first))
    window, total, before = cells[offset:], np.float32(0), np.float32(FIRST_MARGIN)
    for stage in range(first, stop):
        total -= toll
        for step in range(STAGE // _GROUP):
            group = np.uint64(stage * (STAGE // _GROUP) + step)
            reached, leaves = _descend(cascades.questions[group], window), cascades.leaves[group]
            for tree in range(_GROUP):
                total += element(leaves, tree * LEAVES + reached[tree] - LEAVES)
        margin = total - element(cascades.floors, stage)
        if margin < 0:
            passed = stage - first + before / (before - margin)
            return np.log(np.float32(passed / cascades.longest))
        before = margin
    return float(before * gain)


@inlined
def _descend(trees: NDArray[np.int32], window: Cells) -> Any:
    """Take a group's trees down side by side: each question waits for its own tree's last only."""
    reached = (1, 1, 1, 1, 1, 1, 1, 1)  # a tuple stays in registers
    for _ in range(TREE_DEPTH):
        reached = (
            _following(trees, 0, reached[0], window),
            _following(trees, 1, reached[1], window),
            _following(trees, 2, reached[2], window),
            _following(trees, 3, reached[3], window),
            _following(trees, 4, reached[4], window),
            _following(trees, 5, reached[5], window),
            _following(trees, 6, reached[6], window),
            _following(trees, 7, reached[7], window),
        )
    return reached


@inlined
def _following(trees: NDArray[np.int32], tree: int, question: int, window: Cells) -> Any:
    at = tree * 4 * LEAVES + question
    one = element(window, element(trees, at))
    other = element(window, element(trees, at + LEAVES)) ^ element(trees, at + 2 * LEAVES)
    is_above = np.uint32(element(trees, at + 3 * LEAVES) - one - other) >> 31  # the sign bit
    return 2 * question + np.int64(is_above)

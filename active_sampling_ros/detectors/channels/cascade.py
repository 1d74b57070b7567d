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
    QUESTIONS,
    STAGE,
    TREE_DEPTH,
    Classifier,
)
from active_sampling_ros.detectors.channels.cuts import Reaches, first_in_reach
from active_sampling_ros.detectors.channels.features import DEPTH, Cells
from active_sampling_ros.detectors.features.cell_grid import Places
from active_sampling_ros.geometry.windows import Levels, Responses, Windows
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import LANES, convert, element, load, store

FIRST_MARGIN = 1.0  # what every window is taken to start with
UNSEEN = 0.3  # the stages that a window is taken to pass if no classifier sees enough of it
CUT_SLOPE = 0.15  # of a cut window's response above the knee

_STAGE_NUMBERS = STAGE * QUESTIONS * 4  # two offsets, a flip and a threshold for each question
_AIMED_STAGES = 16  # kept at a time


class Cascades(NamedTuple):
    """The trees of all of a model's classifiers, end to end, as kernels take them.

    Where a window's bytes lie depends on its level's pitch. A question's four numbers are
    `numbers + rows * pitch`, and the rows of its flip and its threshold are zero.
    """

    numbers: NDArray[np.int16]
    rows: NDArray[np.int16]
    leaves: NDArray[np.float32]
    floors: NDArray[np.float32]
    starts: NDArray[np.int64]  # each cascade's first stage, and then the end
    gains: NDArray[np.float32]
    longest: int
    near_scale: float  # a cut window of a smaller scale responds less,
    far_penalty: float  # by this for each factor of e: small objects are seldom cut
    knee: float  # the response that scores 0.5


class _Scratch(NamedTuple):
    aimed: NDArray[np.int32]  # the questions of a few stages, each for one pitch
    keys: NDArray[np.int64]  # which stage and pitch those are
    reached: NDArray[np.int64]  # the question that each tree of a stage has come to


def join_cascades(
    classifiers: Sequence[Classifier],
    columns: int,
    near_scale: float,
    far_penalty: float,
    knee: float,
) -> Cascades:
    """The cascades of `classifiers`, whose window is `columns` cells wide."""
    numbers = np.concatenate([each.questions for each in classifiers]).reshape(-1, 4)
    rows = np.zeros_like(numbers)
    rows[:, :2], numbers[:, :2] = np.divmod(numbers[:, :2], columns * DEPTH)
    stages = [len(each.floors) for each in classifiers]
    return Cascades(
        numbers=numbers.astype(np.int16),
        rows=rows.astype(np.int16),
        leaves=np.concatenate([each.leaves for each in classifiers]),
        floors=np.concatenate([each.floors for each in classifiers]),
        starts=np.cumsum([0, *stages], dtype=np.int64),
        gains=np.array([each.margin_gain for each in classifiers], np.float32),
        longest=max(stages),
        near_scale=near_scale,
        far_penalty=far_penalty,
        knee=knee,
    )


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
    scratch = _Scratch(
        np.empty(_AIMED_STAGES * _STAGE_NUMBERS, np.int32),
        np.zeros(_AIMED_STAGES, np.int64),
        np.empty(STAGE, np.int64),
    )
    for index in range(len(places) * part // parts, len(places) * (part + 1) // parts):
        level = levels[windows[index, 0]]
        number = first_in_reach(reaches, level, windows[index, 1], windows[index, 2])
        if number < 0:
            responses[index] = np.log(UNSEEN / cascades.longest)
            continue
        penalty = np.float32(0)
        if number > 0 and level.y_scale < cascades.near_scale:
            penalty = np.float32(cascades.far_penalty * np.log(cascades.near_scale / level.y_scale))
        start, pitch = places[index, 0] * DEPTH, places[index, 1] * DEPTH
        response = _response(cascades, number, penalty, scratch, cells, start, pitch)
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
def _response(
    cascades: Cascades,
    number: int,
    penalty: Any,
    scratch: _Scratch,
    cells: Cells,
    start: int,
    pitch: int,
) -> float:
    """The `penalty` is paid a little at each stage, so that it also drops windows sooner."""
    first, stop, gain = cascades.starts[number], cascades.starts[number + 1], cascades.gains[number]
    toll = penalty / (gain * np.float32(stop - first))
    total, before = np.float32(0), np.float32(FIRST_MARGIN)
    for stage in range(first, stop):
        _descend(scratch, _aim_stage(cascades, scratch, stage, pitch), cells, start)
        total -= toll
        for tree in range(STAGE):
            leaf = (stage * STAGE + tree) * LEAVES + scratch.reached[tree] - QUESTIONS
            total += element(cascades.leaves, leaf)
        margin = total - cascades.floors[stage]
        if margin < 0:
            passed = stage - first + before / (before - margin)
            return np.log(np.float32(passed / cascades.longest))
        before = margin
    return float(before * gain)


@inlined
def _aim_stage(cascades: Cascades, scratch: _Scratch, stage: int, pitch: int) -> int:
    """Have a stage's questions ready for this pitch. Returns where they begin."""
    slot, key = stage & (_AIMED_STAGES - 1), pitch * len(cascades.floors) + stage
    if scratch.keys[slot] != key:
        scratch.keys[slot] = key
        for at in range(0, _STAGE_NUMBERS, LANES):
            numbers = convert(load(cascades.numbers, stage * _STAGE_NUMBERS + at, LANES), np.int32)
            rows = convert(load(cascades.rows, stage * _STAGE_NUMBERS + at, LANES), np.int32)
            store(scratch.aimed, slot * _STAGE_NUMBERS + at, numbers + rows * pitch)
    return slot * _STAGE_NUMBERS


@inlined
def _descend(scratch: _Scratch, first: int, cells: Cells, start: int) -> None:
    """Take a stage's trees down side by side: each question waits for its own tree's last only."""
    reached = scratch.reached
    for tree in range(STAGE):
        reached[tree] = _following(scratch.aimed, first + 4 * QUESTIONS * tree, 0, cells, start)
    for _ in range(TREE_DEPTH - 1):
        for tree in range(STAGE):
            root = first + 4 * QUESTIONS * tree
            reached[tree] = _following(scratch.aimed, root, reached[tree], cells, start)


@inlined
def _following(aimed: NDArray[np.int32], root: int, question: int, cells: Cells, start: int) -> int:
    at = root + 4 * question
    one = element(cells, start + element(aimed, at))
    other = element(cells, start + element(aimed, at + 1)) ^ element(aimed, at + 2)
    return 2 * question + 1 + (one + other > element(aimed, at + 3))

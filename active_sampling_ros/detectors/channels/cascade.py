"""A soft cascade of shallow trees (Bourdev and Brandt, 2005), and its response.

A tree's question compares the sum or the difference of two bytes of a window with a threshold.
After each stage of trees, a window whose running sum has fallen below the stage's floor is dropped.

The response is continuous. A dropped window gets the logarithm of the share of the trees that it
passed, up to the point where its margin over the floors crossed zero. So it is negative, and rises
towards an object long before any window gets through. One that gets through has its last margin.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.features import DEPTH, Cells
from active_sampling_ros.detectors.features.cell_grid import Places
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.windows import Responses
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import LANES, convert, element, load, store

TREE_DEPTH = 3
LEAVES = 2**TREE_DEPTH
QUESTIONS = LEAVES - 1  # in a tree; question q leads to 2q + 1 for no and 2q + 2 for yes
STAGE = 16  # trees
MAX_TREES = 2**14
FIRST_MARGIN = 1.0  # what every window is taken to start with

_STAGE_NUMBERS = STAGE * QUESTIONS * 4  # two offsets, a flip and a threshold for each question
_AIMED_STAGES = 8  # kept at a time


class Cascade(NamedTuple):
    """The trees as kernels take them.

    Where a window's bytes lie depends on its level's pitch. A question's four numbers are
    `numbers + rows * pitch`, and the rows of its flip and its threshold are zero.
    """

    numbers: NDArray[np.int16]
    rows: NDArray[np.int16]
    leaves: NDArray[np.float32]
    floors: NDArray[np.float32]
    margin_gain: float


class _Scratch(NamedTuple):
    aimed: NDArray[np.int32]  # the questions of a few stages, each for one pitch
    keys: NDArray[np.int64]  # which stage and pitch those are
    reached: NDArray[np.int64]  # the question that each tree of a stage has come to


def unpack_cascade(model: Model, span: tuple[int, int]) -> Cascade:
    """Check a model's trees against a window of `span` cells."""
    floors = model.array("floors", np.float32, (None,))
    trees = len(floors) * STAGE
    if not 0 < trees <= MAX_TREES:
        raise InputError(f"a cascade has from {STAGE} to {MAX_TREES} trees, not {trees}")
    questions = model.array("questions", np.int32, (trees, QUESTIONS, 4)).reshape(-1, 4)
    leaves = model.array("leaves", np.float32, (trees, LEAVES))
    margin_gain = float(model.array("margin_gain", np.float32, ()))
    row_bytes = span[0] * DEPTH
    if (questions < 0).any() or (questions >= (row_bytes * span[1],) * 2 + (256, 511)).any():
        raise InputError("a tree asks about a feature outside the window, or of a value past 510")
    if max(np.abs(leaves).max(), np.abs(floors).max()) > 1e6 or not 0 < margin_gain <= 1e6:
        raise InputError("leaves, floors and margin_gain must be within 1e6, and the last positive")
    rows = np.zeros_like(questions)
    rows[:, :2], questions[:, :2] = np.divmod(questions[:, :2], row_bytes)
    return Cascade(questions.astype(np.int16), rows.astype(np.int16), leaves, floors, margin_gain)


@kernel
def run_cascade(
    cells: Cells, places: Places, fields: Any, responses: Responses, part: int, parts: int
) -> None:
    """Score one of `parts` equal runs of windows. `fields` are those of Cascade."""
    cascade = Cascade(*fields)
    scratch = _Scratch(
        np.empty(_AIMED_STAGES * _STAGE_NUMBERS, np.int32),
        np.zeros(_AIMED_STAGES, np.int64),
        np.empty(STAGE, np.int64),
    )
    for index in range(len(places) * part // parts, len(places) * (part + 1) // parts):
        start, pitch = places[index, 0] * DEPTH, places[index, 1] * DEPTH
        responses[index] = _response(cascade, scratch, cells, start, pitch)


@inlined
def _response(cascade: Cascade, scratch: _Scratch, cells: Cells, start: int, pitch: int) -> float:
    total, before = np.float32(0), np.float32(FIRST_MARGIN)
    for stage in range(len(cascade.floors)):
        first = _aim_stage(cascade, scratch, stage, pitch)
        _descend(scratch, first, cells, start)
        for tree in range(STAGE):
            leaf = (stage * STAGE + tree) * LEAVES + scratch.reached[tree] - QUESTIONS
            total += element(cascade.leaves, leaf)
        margin = total - cascade.floors[stage]
        if margin < 0:
            passed = stage + before / (before - margin)
            return np.log(np.float32(passed / len(cascade.floors)))
        before = margin
    return float(before * cascade.margin_gain)


@inlined
def _aim_stage(cascade: Cascade, scratch: _Scratch, stage: int, pitch: int) -> int:
    """Have a stage's questions ready for this pitch. Returns where they begin."""
    slot, key = stage & (_AIMED_STAGES - 1), pitch * MAX_TREES + stage
    if scratch.keys[slot] != key:
        scratch.keys[slot] = key
        for at in range(0, _STAGE_NUMBERS, LANES):
            numbers = convert(load(cascade.numbers, stage * _STAGE_NUMBERS + at, LANES), np.int32)
            rows = convert(load(cascade.rows, stage * _STAGE_NUMBERS + at, LANES), np.int32)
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

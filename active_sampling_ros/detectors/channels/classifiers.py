"""A `channels` model's classifiers: one for whole objects, and one for each way of being cut."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.cuts import WHOLE, Cut, features_in_view
from active_sampling_ros.detectors.channels.features import DEPTH, mirrored_features
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.errors import InputError

TREE_DEPTH = 3
LEAVES = 2**TREE_DEPTH
QUESTIONS = LEAVES - 1  # in a tree; question q leads to 2q + 1 for no and 2q + 2 for yes
STAGE = 16  # trees
MAX_TREES = 2**14
MAX_CUTS = 32

_ARRAYS = {"questions": "i4", "leaves": "f4", "floors": "f4", "margin_gain": "f4"}


@dataclass(frozen=True)
class Classifier:
    """A cascade. docs/detectors.md describes the arrays."""

    cut: Cut
    questions: NDArray[np.int32]
    leaves: NDArray[np.float32]
    floors: NDArray[np.float32]
    margin_gain: float

    def mirrored(self, span: tuple[int, int]) -> Classifier:
        """The one that answers a window's mirror image as this one answers the window."""
        questions, (left, top, right, bottom) = self.questions.copy(), self.cut
        questions[..., :2] = mirrored_features(span)[questions[..., :2]]
        return replace(self, cut=(right, top, left, bottom), questions=questions)


def pack_classifiers(classifiers: Sequence[Classifier]) -> dict[str, NDArray[Any]]:
    """A model's arrays. The first classifier is that of whole objects."""
    arrays = {"cuts": np.array([each.cut for each in classifiers[1:]], np.int32).reshape(-1, 4)}
    for number, classifier in enumerate(classifiers):
        for name, dtype in _ARRAYS.items():
            arrays[name + _suffix(number)] = np.array(getattr(classifier, name), dtype)
    return arrays


def unpack_classifiers(model: Model, span: tuple[int, int]) -> list[Classifier]:
    """The classifiers of a model, checked against a window of `span` cells."""
    cuts = model.array("cuts", np.int32, (None, 4)).tolist() if "cuts" in model.arrays else []
    if len(cuts) > MAX_CUTS:
        raise InputError(f"a model has at most {MAX_CUTS} cuts, not {len(cuts)}")
    return [
        _unpack(model, _suffix(number), tuple(cut), span)
        for number, cut in enumerate([WHOLE, *cuts])
    ]


def with_mirror_images(
    classifiers: Sequence[Classifier], span: tuple[int, int]
) -> list[Classifier]:
    """`classifiers`, and then for each that is cut at one side, its twin for the other."""
    lopsided = (each for each in classifiers if each.cut[0] != each.cut[2])
    return [*classifiers, *(each.mirrored(span) for each in lopsided)]


def _suffix(number: int) -> str:
    return f"_{number}" if number else ""


def _unpack(model: Model, suffix: str, cut: Any, span: tuple[int, int]) -> Classifier:
    floors = model.array("floors" + suffix, np.float32, (None,))
    trees = len(floors) * STAGE
    if not 0 < trees <= MAX_TREES:
        raise InputError(f"a cascade has from {STAGE} to {MAX_TREES} trees, not {trees}")
    questions = model.array("questions" + suffix, np.int32, (trees, QUESTIONS, 4))
    leaves = model.array("leaves" + suffix, np.float32, (trees, LEAVES))
    margin_gain = float(model.array("margin_gain" + suffix, np.float32, ()))
    features = span[0] * span[1] * DEPTH

    if min(cut) < 0 or cut[0] + cut[2] >= span[0] or cut[1] + cut[3] >= span[1]:
        raise InputError(
            f"the cut {cut} must leave some of the window's {span} cells, and add none"
        )
    if (questions < 0).any() or (questions >= (features, features, 256, 511)).any():
        raise InputError("a tree asks about a feature outside the window, or of a value past 510")
    if not np.isin(questions[..., :2], features_in_view(cut, span)).all():
        raise InputError(f"a tree asks about a cell that its cut, {cut}, hides")
    if max(np.abs(leaves).max(), np.abs(floors).max()) > 1e6 or not 1e-6 < margin_gain <= 1e6:
        raise InputError("leaves, floors and margin_gain must be within 1e6, and the last positive")
    return Classifier(cut, questions, leaves, floors, margin_gain)

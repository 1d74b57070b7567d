"""Training `channels`: a cascade for whole objects, and one for each way that a frame cuts them.

They learn side by side from the same views. A classifier of cut objects asks only about the cells
that its cut leaves, so any object is a positive for it, and any window can be a negative.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.declarations import option
from active_sampling_ros.detectors.cells import CellFrame
from active_sampling_ros.detectors.channels.classifiers import (
    Classifier,
    pack_classifiers,
    unpack_classifiers,
)
from active_sampling_ros.detectors.channels.cuts import WHOLE, Cut, overhang_for, reaches_for_only
from active_sampling_ros.detectors.channels.detector import ChannelsDetector, ChannelsFrame
from active_sampling_ros.detectors.channels.features import CELL
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.evaluation import LabelledSet
from active_sampling_ros.evaluation.labels import Label
from active_sampling_ros.geometry.windows import Geometry
from active_sampling_ros.training.augmentation import Augmentation
from active_sampling_ros.training.channels import verifying
from active_sampling_ros.training.channels.balance import balanced
from active_sampling_ros.training.channels.growth import Growth
from active_sampling_ros.training.classifier import Grain, WindowOptions, WindowTrainer
from active_sampling_ros.training.classifier.background import Scan
from active_sampling_ros.training.classifier.shape import lengths, object_boxes
from active_sampling_ros.training.finishing import finish
from active_sampling_ros.training.trainer import Job

# The shares of an object that are out of view at its left, top, right and bottom, from the cut that
# leaves most to the one that leaves least. The detector mirrors those that are lopsided.
CUTS = (
    (0, 0, 0, 0.15),  # a person's feet
    (0, 0.26, 0, 0),  # the head
    (0, 0, 0, 0.32),  # up to the knees
    (0.4, 0, 0, 0),  # one side
    (0, 0, 0, 0.5),  # up to the waist
    (0, 0.22, 0, 0.32),  # the head and the shins
    (0, 0.5, 0, 0),  # all but the legs
    (0.4, 0, 0, 0.32),  # in a corner
    (0, 0, 0, 0.66),  # all but the head and the chest
)

# For each round: the stages at its end, for whole objects and for cut ones, the share of a full
# search for negatives, and how much looser than the lattice its positives are placed. Loose ones
# teach the first trees to answer beside an object too, which is how a sampler finds it from afar.
ROUNDS = (
    (1, 1, 0.08, 3.0),
    (2, 2, 0.08, 2.5),
    (4, 4, 0.1, 1.7),
    (8, 8, 0.15, 1.0),
    (16, 16, 0.3, 1.0),
    (32, 28, 0.5, 1.0),
    (56, 44, 0.6, 1.0),
    (88, 60, 0.7, 1.0),
    (128, 80, 0.8, 1.0),
)
NEW_POSITIVES, NEW_NEGATIVES = 7000, 8000  # in each round, and of each kind
EDGE_ROWS = 10  # a cut is tried on as many windows of each near level as this many rows hold
NEAR_QUANTILE = 0.6  # objects of this size are as likely to be cut as any
FAR_PENALTY = 1.3
# Cascades that only propose to a verifier are shorter, and see objects smaller.
PROPOSING_ROUNDS, PROPOSING_GRAIN = 7, Grain(CELL, 2 ** (1 / 8), sides=(32, 40))
PROPOSING_LOOSENESS = 1.6  # at least: any window near an object will do
USUAL_SHAPE = 1.6  # they learn from objects whose aspect is within this factor of the median


@dataclass(frozen=True)
class ChannelsOptions(WindowOptions):
    cut: bool = option(True, "Also learn objects that the frame's edge cuts.")
    verify: bool = option(
        False, "Let a small network judge short cascades' peaks. It wants a thousand objects."
    )


class ChannelsTrainer(WindowTrainer):
    """Grows the cascades round by round, and then puts their responses on one scale."""

    plugin = ChannelsDetector
    grain = Grain(stride=CELL, scale_step=2 ** (1 / 8), sides=(32, 62))
    options = ChannelsOptions
    augmentation = Augmentation(tilt=math.radians(4), smeared_share=0.28, overexposed_share=0.15)

    def __init__(self, job: Job[ChannelsOptions]) -> None:
        self._options, self._whole_job = job.options, job
        if job.options.verify:
            self.grain, self.augmentation = PROPOSING_GRAIN, verifying.AUGMENTATION
            self.noise = 1.0  # their own AP says little of their proposals, so the last round wins
            job = job if job.options.rotate else _of_usual_shape(job)
        super().__init__(job)  # type: ignore[arg-type]
        self._span = (self.geometry.window[0] // CELL, self.geometry.window[1] // CELL)
        self._cuts = [WHOLE, *(cuts_for(self.geometry) if job.options.cut else [])]
        near_length = np.quantile(lengths(object_boxes(self.job)), NEAR_QUANTILE)
        self._near_scale = float(near_length / self.object_length)

    def models(self) -> Iterator[Model]:
        model = None
        for model in self._cascades():
            yield model
        if model and self._options.verify:
            model, _ = finish(self.plugin, model, self.job, is_calibrated=False)
            yield from verifying.with_verifier(model, self._whole_job, self.doubt)

    def held_out(self, model: Model) -> LabelledSet:
        return self._whole_job.validation

    def _cascades(self) -> Iterator[Model]:
        model = None
        for model in super().models():
            yield self._with_edges(model)
        if model and len(self._cuts) > 1:
            objects = self.positives(model, NEW_POSITIVES // 3, images=self.job.validation)
            classifiers = unpack_classifiers(model, self._span)
            classifiers = balanced(classifiers, objects.features, self.false_alarms(model))
            yield self._with_edges(replace(model, arrays=pack_classifiers(classifiers)))

    def candidates(self) -> Iterator[Model]:
        growths = [Growth(cut, self._span, self.job) for cut in self._cuts]
        model = self._model([growth.classifier for growth in growths])
        kept: list[tuple[NDArray, NDArray]] = []
        for number, (whole_stages, cut_stages, search, looseness) in enumerate(self._rounds()):
            offset = max(looseness, PROPOSING_LOOSENESS if self._options.verify else 1)
            fresh = self.positives(model, int(NEW_POSITIVES / looseness), offset)
            # Cut objects are near, so they learn from the sharper half.
            near = fresh.features[np.argsort(fresh.zooms, kind="stable")[len(fresh.zooms) // 2 :]]
            kept = [*kept[-3:], (cv2.transpose(fresh.features), cv2.transpose(near))]
            negatives = self.negatives(model, NEW_NEGATIVES, search, 0.0 if number else None)
            has_background = [len(fair) > 0 for fair, _ in negatives]
            # A classifier that has not begun would let everything through.
            if not (any if number else all)(has_background):
                break
            every, nearer = map(np.hstack, zip(*kept, strict=True))
            for growth in self.job.progress.steps(growths, "Boosting"):
                fair, hard = negatives.pop(0)
                if len(fair):
                    is_whole = growth.cut == WHOLE
                    positives, stages = (every, whole_stages) if is_whole else (nearer, cut_stages)
                    growth.grow(positives, fair, hard, stages, looseness)
            if looseness > 1:
                kept.clear()
            model = self._model([growth.classifier for growth in growths])
            yield model

    def scans(self, frame: CellFrame, random: np.random.Generator) -> Iterator[Scan]:
        assert isinstance(frame, ChannelsFrame)
        levels, windows = frame.space.levels, frame.space.lattice()
        yield Scan(windows)
        rows = EDGE_ROWS * np.minimum(levels["y_scale"] / self._near_scale, 1) ** 2
        chances = np.repeat(rows / levels["rows"], levels["rows"] * levels["columns"])
        for number, cut in enumerate(self._cuts[1:], 1):
            frame.reaches = reaches_for_only(number)
            chosen = np.flatnonzero(random.random(len(windows), np.float32) < chances)
            yield Scan(windows[chosen], cut, share=0.5)

    def _rounds(self) -> list[tuple[int, int, float, float]]:
        """The plan above, cut short or carried on to the number of rounds asked for."""
        count = self._options.rounds or (PROPOSING_ROUNDS if self._options.verify else len(ROUNDS))
        more = [(stages, stages // 2, 1.0, 1.0) for stages in range(ROUNDS[-1][0] + 32, 513, 32)]
        return [*ROUNDS, *more][:count]

    def _model(self, classifiers: Sequence[Classifier]) -> Model:
        return self.model(**pack_classifiers(classifiers))

    def _with_edges(self, model: Model) -> Model:
        """Training only pretends that there are edges. A robot's windows reach over real ones."""
        geometry = replace(self.geometry, overhang=overhang_for(self._cuts, self.geometry.border))
        details = {"near_scale": self._near_scale, "far_penalty": FAR_PENALTY}
        return replace(model, geometry=geometry, details=details)


def _of_usual_shape(job: Job[ChannelsOptions]) -> Job[ChannelsOptions]:
    """With other objects ignored, such as people who sit. The verifier still learns from those."""
    left, top, right, bottom = object_boxes(job).T
    if not len(left):
        return job
    usual = np.sort((right - left) / (bottom - top))[len(left) // 2]

    def marked(label: Label) -> Label:
        width, height = np.subtract(label.box[2:], label.box[:2])
        is_usual = width / USUAL_SHAPE < usual * height < width * USUAL_SHAPE
        return label if is_usual else replace(label, ignore=True)

    def narrowed(images: LabelledSet) -> LabelledSet:
        changed = [replace(image, labels=tuple(map(marked, image.labels))) for image in images]
        return images if all(image.ignore.all() for image in changed) else LabelledSet(changed)

    return replace(job, training=narrowed(job.training), validation=narrowed(job.validation))


def cuts_for(geometry: Geometry) -> list[Cut]:
    """CUTS in the cells of a window. On a small object, some of them come out the same."""
    box = np.array(geometry.box)
    margins, sides = np.abs(box - (0, 0, *geometry.window)), np.tile(box[2:] - box[:2], 2)
    cells = np.where(CUTS, np.rint((margins + sides * CUTS) / CELL), 0).astype(int)
    return list(dict.fromkeys(map(tuple, cells.tolist())))

"""One classifier in training: its cascade grows, each round against what still gets through it."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.classifiers import LEAVES, QUESTIONS, STAGE, Classifier
from active_sampling_ros.detectors.channels.cuts import WHOLE, Cut, features_in_view
from active_sampling_ros.training.channels.boosting import Booster
from active_sampling_ros.training.trainer import Job

MOST_NEGATIVES = 64000  # kept from round to round
TRIES = 560  # pairs for each question
EARLY_TRIES = 6  # times as many in the first stage, which every window pays for
CUT_THRIFT = 2.2  # a cut, which has fewer cells and windows, gets this many times fewer of both

FIRST_PASS_RATE = 0.15  # of the background, through the first stage
THINNING = 1.8  # and after that it falls as this power of the number of stages
LOST_POSITIVES = 0.025  # at most, below the floor of a late stage; some views hide their object
LATE_STAGE = 64  # fewer may be lost before it, where a sum says less of how it will end
LOST_LOOSE = 0.005  # times the looseness to the power of 2.5, in the first rounds
TYPICAL_RESPONSE = 4.0  # of an object


class Growth:
    """Boosts on the cells that one cut leaves, and sets each stage's floor as it goes."""

    def __init__(self, cut: Cut, span: tuple[int, int], job: Job) -> None:
        self.cut, self._job = cut, job
        self.features = features_in_view(cut, span)
        self._span = (span[0] - cut[0] - cut[2], span[1] - cut[1] - cut[3])
        self._negatives: list[NDArray] = []
        # Its questions count only the features in view.
        self._questions = np.zeros((0, QUESTIONS, 4), np.int32)
        self._leaves = np.zeros((0, LEAVES), np.float32)
        self._floors: list[float] = []
        blank = np.zeros((STAGE, QUESTIONS, 4), np.int32), np.zeros((STAGE, LEAVES), np.float32)
        self.classifier = Classifier(
            cut, self._in_window(blank[0]), blank[1], np.zeros(1, np.float32), 1.0
        )

    @property
    def stages(self) -> int:
        return len(self._floors)

    def grow(
        self, positives: NDArray, fair: NDArray, hard: NDArray, stages: int, looseness: float
    ) -> None:
        """Grow to `stages`. `positives` is (all of a window's features, N).

        `fair` is a fair draw of the background that survives so far, and `hard` its strongest.
        """
        job, count, is_whole = self._job, positives.shape[1], self.cut == WHOLE
        # While positives are loose, the aim is to drop most of the background quickly.
        new = [fair, hard] if looseness == 1 and len(hard) else [fair]
        self._negatives = [*map(cv2.transpose, new), *self._negatives]
        most = MOST_NEGATIVES * max(job.options.effort, 1) / (1 if is_whole else CUT_THRIFT)
        while sum(each.shape[1] for each in self._negatives) > most:
            self._negatives.pop()
        examples = np.hstack([positives[self.features], *self._negatives])
        booster = Booster(examples, count, self._span, job.random, job.workers)
        booster.replay(self._questions, self._leaves)
        objects, survivors = booster.sums[:count], booster.sums[count : count + len(fair)]
        begun = self.stages
        for stage in range(begun + 1, stages + 1):
            job.progress.check()
            tries = TRIES * max(EARLY_TRIES / stage, 1) * job.options.effort
            questions, leaves = booster.grow_stage(
                max(int(tries / (1 if is_whole else CUT_THRIFT)), 32)
            )
            self._questions = np.concatenate([self._questions, questions])
            self._leaves = np.concatenate([self._leaves, leaves])
            # The background sets the floors where it can. The positives' sums flatter the trees
            # that were fitted to them, so they only ever lower a floor.
            passing = (begun / stage) ** THINNING if begun else FIRST_PASS_RATE
            lost = max(
                LOST_POSITIVES * min(stage / LATE_STAGE, 1) ** 0.5, LOST_LOOSE * looseness**2.5
            )
            floor = min(np.quantile(survivors, 1 - passing), np.quantile(objects, lost))
            self._floors.append(float(floor))
        self.classifier = replace(
            self.classifier,
            questions=self._in_window(self._questions),
            leaves=self._leaves,
            floors=np.array(self._floors, np.float32),
            margin_gain=TYPICAL_RESPONSE / max(float(np.median(objects)) - self._floors[-1], 1.0),
        )

    def _in_window(self, questions: NDArray[np.int32]) -> NDArray[np.int32]:
        questions = questions.copy()
        questions[..., :2] = self.features[questions[..., :2]]
        return questions

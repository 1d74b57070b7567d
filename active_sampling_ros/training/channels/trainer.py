"""Training `channels`: one cascade that grows, each round against what still gets through it."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.channels.cascade import LEAVES, QUESTIONS, STAGE
from active_sampling_ros.detectors.channels.detector import ChannelsDetector
from active_sampling_ros.detectors.channels.features import CELL
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.training.channels.boosting import Booster, Floats, Questions
from active_sampling_ros.training.classifier import Grain, WindowTrainer

# For each round: the stages at its end, the share of a full search for negatives, and how much
# looser than the lattice its positives are placed. Loose ones teach the first trees to answer
# beside an object too, which is how a sampler finds it from afar.
ROUNDS = (
    (1, 0.2, 3.0),
    (2, 0.2, 2.5),
    (4, 0.3, 1.7),
    (8, 0.4, 1.0),
    (16, 0.6, 1.0),
    (28, 1.0, 1.0),
    (44, 1.0, 1.0),
    (64, 1.0, 1.0),
)
NEW_POSITIVES, NEW_NEGATIVES = 5000, 6000  # in each round, and of each kind
MOST_NEGATIVES = 48000
TRIES = 400  # pairs for each question
EARLY_TRIES = 8  # times as many in the first stage, which every window pays for

FIRST_PASS_RATE = 0.15  # of the background, through the first stage
THINNING = 1.8  # and after that it falls as this power of the number of stages
LOST_POSITIVES = 0.005  # at most, below any floor; more of the loose ones may go
TYPICAL_RESPONSE = 4.0  # of an object


class ChannelsTrainer(WindowTrainer):
    """Boosts on positives and surviving negatives, and sets each stage's floor as it goes."""

    plugin = ChannelsDetector
    grain = Grain(stride=CELL, scale_step=2 ** (1 / 8), sides=(32, 62))

    def candidates(self) -> Iterator[Model]:
        self._questions = np.zeros((0, QUESTIONS, 4), np.int32)
        self._leaves = np.zeros((0, LEAVES), np.float32)
        self._floors: list[float] = []
        blank = np.zeros((STAGE, QUESTIONS, 4), np.int32), np.zeros((STAGE, LEAVES), np.float32)
        model = self._model(*blank, [0.0], 1.0)
        positives: list[NDArray] = []
        negatives: list[NDArray] = []
        for number, (stages, search, looseness) in enumerate(self._rounds()):
            fresh = self.positives(model, int(NEW_POSITIVES / looseness**0.5), looseness)
            fair, hard = self.negatives(model, NEW_NEGATIVES, search, 0.0 if number else None)
            if not len(fair):
                break
            # While positives are loose, the aim is to drop most of the background quickly.
            new = [fair, hard] if looseness == 1 and len(hard) else [fair]
            positives, negatives = [*positives[-3:], fresh], [*new, *negatives]
            while sum(map(len, negatives)) > MOST_NEGATIVES * max(self.job.options.effort, 1):
                negatives.pop()
            model = self._boost(positives, negatives, stages, LOST_POSITIVES * looseness**2.5)
            if looseness > 1:
                positives.clear()
            yield model

    def _rounds(self) -> list[tuple[int, float, float]]:
        """The plan above, cut short or carried on to the number of rounds asked for."""
        count = self.job.options.rounds or len(ROUNDS)
        more = [(stages, 1.0, 1.0) for stages in range(ROUNDS[-1][0] + 32, 513, 32)]
        return [*ROUNDS, *more][:count]

    def _boost(
        self, positives: list[NDArray], negatives: list[NDArray], stages: int, lost: float
    ) -> Model:
        """Grow the cascade to `stages`. The first of `negatives` is a fair draw of survivors."""
        job, count = self.job, sum(map(len, positives))
        examples: NDArray = np.hstack([cv2.transpose(part) for part in (*positives, *negatives)])
        span = (self.geometry.window[0] // CELL, self.geometry.window[1] // CELL)
        booster = Booster(examples, count, span, job.random, job.workers)
        booster.replay(self._questions, self._leaves)
        objects, survivors = booster.sums[:count], booster.sums[count : count + len(negatives[0])]
        begun = len(self._floors)
        for stage in job.progress.steps(range(begun + 1, stages + 1), "Boosting"):
            tries = TRIES * max(EARLY_TRIES / stage, 1) * job.options.effort
            questions, leaves = booster.grow_stage(max(int(tries), 32))
            self._questions = np.concatenate([self._questions, questions])
            self._leaves = np.concatenate([self._leaves, leaves])
            # The background sets the floors where it can. The positives' sums flatter the trees
            # that were fitted to them, so they only ever lower a floor.
            passing = (begun / stage) ** THINNING if begun else FIRST_PASS_RATE
            floor = min(np.quantile(survivors, 1 - passing), np.quantile(objects, lost))
            self._floors.append(float(floor))
        margin = max(float(np.median(objects)) - self._floors[-1], 1.0)
        return self._model(self._questions, self._leaves, self._floors, TYPICAL_RESPONSE / margin)

    def _model(
        self, questions: Questions, leaves: Floats, floors: list[float], margin_gain: float
    ) -> Model:
        return self.model(
            questions=questions,
            leaves=leaves,
            floors=np.array(floors, np.float32),
            margin_gain=np.array(margin_gain, np.float32),
        )

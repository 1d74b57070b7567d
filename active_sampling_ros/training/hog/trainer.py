"""Training `hog`: a linear SVM, fitted again each round with the background that it got wrong."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.hog.detector import HogDetector
from active_sampling_ros.detectors.hog.features import CELL, DEPTH, UNIT
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.runtime.extras import require
from active_sampling_ros.training.classifier import Grain, WindowOptions, WindowTrainer
from active_sampling_ros.training.trainer import Job

SEARCHES = (0.3, 0.3, 0.6, 1.0, 1.0)  # each round's share of a full search for negatives
POSITIVES, NEW_NEGATIVES = 8000, 6000
LOOSENESS = 0.6  # one template blurs if its positives are as loose as a lattice leaves them
PENALTY = 40.0  # for violating the margin: the SVM's C times the number of positives
MARGIN = -1.0  # a negative below this costs nothing
FORGOTTEN = -1.2  # and one below this is dropped
MOST_NEGATIVES = 24000  # kept from one round to the next
ITERATIONS = 120


class HogTrainer(WindowTrainer):
    """Minimises the squared hinge loss with L-BFGS, starting from the last round's weights."""

    plugin = HogDetector
    grain = Grain(stride=CELL, scale_step=1.05, sides=(48, 62))

    def __init__(self, job: Job[WindowOptions]) -> None:
        super().__init__(job)
        self._minimize = require("scipy.optimize", "train", "Training hog").minimize
        self._limit_threads = require("threadpoolctl", "train", "Training hog").threadpool_limits
        width, height = self.geometry.window
        self._shape = (height // CELL - 1, width // CELL - 1, DEPTH)

    def candidates(self) -> Iterator[Model]:
        svm = np.zeros(np.prod(self._shape) + 1)  # the weights, and then the bias
        model = self._model(svm)
        positives = self.positives(model, POSITIVES, LOOSENESS).features
        negatives = positives[:0]
        for number in range(self.job.options.rounds or len(SEARCHES)):
            search = SEARCHES[min(number, len(SEARCHES) - 1)]
            above = MARGIN if number else None
            ((fair, hard),) = self.negatives(model, NEW_NEGATIVES, search, above)
            if not len(fair):
                break
            negatives = np.vstack([negatives, fair, hard])
            # BLAS adds in another order on more threads, which would change the model.
            with self._limit_threads(1):
                svm, responses = self._fit(svm, positives, negatives)
            hardest = np.argsort(-responses, kind="stable")[:MOST_NEGATIVES]
            negatives = negatives[hardest[responses[hardest] > FORGOTTEN]]
            model = self._model(svm)
            yield model

    def _fit(self, svm: NDArray, positives: NDArray, negatives: NDArray) -> tuple[NDArray, NDArray]:
        """The best SVM for these examples, and its responses to the negatives."""
        features = np.concatenate([positives, negatives], dtype=np.float32)
        features /= UNIT
        mean = features.mean(axis=0)
        features -= mean  # which parts the bias from the weights, and saves most of the iterations
        signs = np.repeat(np.array([1, -1], np.float32), [len(positives), len(negatives)])
        penalty = PENALTY / len(positives)

        def responses(svm: NDArray) -> NDArray:
            return features @ svm[:-1].astype(np.float32) + np.float32(svm[-1])

        def loss(svm: NDArray) -> tuple[float, NDArray]:
            self.job.progress.check()
            shortfall = np.maximum(1 - signs * responses(svm), 0)
            pull = -2 * penalty * signs * shortfall
            value = svm[:-1] @ svm[:-1] / 2 + penalty * np.square(shortfall, dtype=float).sum()
            return value, np.append(svm[:-1] + pull @ features, pull.sum())

        svm = np.append(svm[:-1], svm[-1] + mean @ svm[:-1])
        options = {"maxiter": ITERATIONS, "ftol": 1e-5}
        svm = self._minimize(loss, svm, jac=True, method="L-BFGS-B", options=options).x
        return np.append(svm[:-1], svm[-1] - mean @ svm[:-1]), responses(svm)[len(positives) :]

    def _model(self, svm: NDArray) -> Model:
        weights = svm[:-1].reshape(self._shape).astype(np.float32)
        return self.model(weights=weights, bias=np.array(svm[-1], np.float32))

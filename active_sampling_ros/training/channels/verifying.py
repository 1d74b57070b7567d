"""Giving trained cascades a verifier. Each round mines new examples, and descends further."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from active_sampling_ros.detectors.channels.close_ups import Framing
from active_sampling_ros.detectors.channels.detector import ChannelsDetector
from active_sampling_ros.detectors.channels.features import CELL
from active_sampling_ros.detectors.channels.network import Layer, Network, pack_layers
from active_sampling_ros.detectors.contract import Calibration
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.evaluation.labels import LabelledImage
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.augmentation import Augmentation, Scene
from active_sampling_ros.training.channels.descent import Descent, Examples
from active_sampling_ros.training.channels.proposals import Proposer
from active_sampling_ros.training.trainer import Job

AUGMENTATION = Augmentation(
    tilt=math.radians(5),
    exposure=0.35,
    grey_share=0.15,
    smeared_share=0.33,
    overexposed_share=0.2,
    underexposed_share=0.08,
    shaded_share=0.15,
    recoloured_share=0.1,
)
ROUNDS, KEPT_ROUNDS = 8, 4  # and those whose examples are learned from at a time
VIEWS, VIEW_RANGE = 4, (1000, 16000)  # in a round: of each image, and in all
VIEWS_A_STEP = 5
OBJECT_SIDE = 62  # pixels, of a square of the object's area, as the network sees it
CONTEXT = 2.7  # cells around the object
LOWER_TAU, LOWER_STILL = 1.0, 0.8  # than the cascades' own: to propose, and to mine examples
CASCADE_WEIGHT = 0.3
OVERLAP = 0.7  # corrected boxes of neighbours may share more than windows do
EASY, EASY_SHARE = -4.0, 0.15  # of the background with lower log odds, only this share is kept

_ONE_THREAD = Workers()


def with_verifier(cascades: Model, job: Job, doubt: float) -> Iterator[Model]:
    """The model after each round. `cascades` need their pattern and their calibration."""
    sides = np.subtract(cascades.geometry.box[2:], cascades.geometry.box[:2])
    zoom = max(OBJECT_SIDE / math.sqrt(sides.prod()), 1.0)
    columns, rows = sides * zoom / CELL + 2 * CONTEXT
    views = math.ceil(np.clip(VIEWS * len(job.training), *VIEW_RANGE) * job.options.effort)
    steps = math.ceil(views / VIEWS_A_STEP)
    descent = Descent((columns, rows), ROUNDS * steps, job.random)
    miner = ChannelsDetector(replace(cascades, tau=cascades.tau - LOWER_TAU - LOWER_STILL))
    miner.regresses_boxes = True  # so that it is searched as it will be with its verifier
    framing = Framing(cascades.geometry, zoom, Network(descent.layers).span)
    proposer = Proposer(miner, framing, job.options.rotate, doubt)
    pool: list[Examples] = []
    for _ in range(ROUNDS):
        fresh = _mine(proposer, Network(descent.layers), views, job)
        pool = [*pool[1 - KEPT_ROUNDS :], fresh]
        with threadpool_limits(1):  # BLAS rounds differently with each number of threads
            for _ in job.progress.steps(range(steps), "Teaching the verifier"):
                descent.step(pool, job.workers)
        yield _joined(cascades, descent.layers, zoom)


def _mine(proposer: Proposer, network: Network, views: int, job: Job) -> Examples:
    """Examples from new views, less most of those that `network` has already learned."""
    images = job.training.images
    weights = 1 + np.minimum([np.count_nonzero(~image.ignore) for image in images], 4) / 2
    counts = job.random.multinomial(views, weights / weights.sum())

    def mine(task: tuple[LabelledImage, int], random: np.random.Generator) -> Examples:
        scene = Scene(task[0].read(), AUGMENTATION)
        cells, targets = _stacked(
            [proposer.examples(task[0], scene, random) for _ in range(task[1])]
        )
        is_easy = (network(cells, _ONE_THREAD)[:, 0] < EASY) & (targets[:, 0] == 0)
        kept = ~is_easy | (random.random(len(cells)) < EASY_SHARE)
        return Examples(cells[kept], targets[kept])

    tasks = [(x, count) for x, count in zip(images, counts, strict=True) if count]
    return _stacked(job.map(mine, tasks, "Finding proposals"))


def _stacked(parts: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _joined(cascades: Model, layers: list[Layer], zoom: float) -> Model:
    details = {"cascade_weight": CASCADE_WEIGHT, "cascade_midpoint": cascades.calibration.midpoint}
    return replace(
        cascades,
        tau=cascades.tau - LOWER_TAU,
        overlap=OVERLAP,
        calibration=Calibration(),
        details=cascades.details | details | {"zoom": zoom},
        arrays=cascades.arrays | pack_layers(layers),
    )

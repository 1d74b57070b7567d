"""The trainer that `hog` and `channels` build on: it supplies examples and judges each round."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.declarations import option
from active_sampling_ros.detectors.cells import CellFrame
from active_sampling_ros.detectors.model_file import Model, StoredDetector
from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation import Detections, LabelledSet, score
from active_sampling_ros.evaluation.labels import LabelledImage
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.geometry.boxes import suppress
from active_sampling_ros.geometry.windows import Responses, WindowSpace
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.training.augmentation import USUAL, Augmentation, Scene
from active_sampling_ros.training.classifier.background import Background, Mined, Scan
from active_sampling_ros.training.classifier.examples import Examples, responses_of
from active_sampling_ros.training.classifier.shape import (
    LEFT_OUT,
    Grain,
    choose_geometry,
    lengths,
    whole_objects,
)
from active_sampling_ros.training.options import Options
from active_sampling_ros.training.trainer import Job, Trainer

Item = TypeVar("Item")

OVERLAP = 0.65
FULL_SEARCH = 1.5e9  # level pixels searched for negatives in a round
ALARM_SEARCH = 0.5  # the share of that made for false alarms
MOST_VIEWS = 8  # of one image in a round
MOST_VARIANTS = 40  # of one object in a round
TOO_SMALL = 0.7  # of the smallest length searched: such an object has too little detail to teach
DOUBT_PRECISION, DOUBT_RECALL = 0.6, 0.92  # see `_doubt_above`
TAU_FPPI = 4.0  # above tau in a full scan, so that a sampler's search still passes one
CLEAR_BACKGROUND = -1.0  # a response; tau, where the held-out images have too few false peaks
JUDGED_WINDOWS = 500  # twice this in each held-out image, and once more for every five objects


@dataclass(frozen=True)
class WindowOptions(Options):
    all_labelled: bool = option(
        False, "Every object is labelled or ignored, so whatever else responds is background."
    )


class Positives(NamedTuple):
    features: NDArray
    zooms: NDArray  # picture pixels for each of a window's


class WindowTrainer(Trainer[WindowOptions]):
    """A subclass fits a classifier to `positives` and `negatives`, round after round."""

    plugin: ClassVar[type[StoredDetector]]
    grain: Grain
    options = WindowOptions
    augmentation: Augmentation = USUAL
    noise = 0.01  # a later round has seen more negatives, and wins unless its AP is lower by this

    def __init__(self, job: Job[WindowOptions]) -> None:
        super().__init__(job)
        self.geometry, self.object_length = choose_geometry(job, self.grain)
        job.check_searchable(self.geometry, [*job.training, *job.validation])
        self.doubt = math.inf  # see `_doubt_above`

    @abstractmethod
    def candidates(self) -> Iterator[Model]:
        """Train, and yield the model after each round."""

    def models(self) -> Iterator[Model]:
        say, (width, height) = self.job.progress.say, self.geometry.window
        smallest = self.geometry.min_scale * self.object_length
        say(f"The window is {width}x{height}, for objects from {smallest:.0f} px long.")
        best, number = 0.0, 0
        for number, model in enumerate(self.candidates(), 1):
            accuracy = self._judge(model)
            say(f"Round {number}: held-out AP {accuracy.ap:.3f}, miss rate {accuracy.mr:.3f}.")
            self.doubt = self._doubt_above(accuracy)
            if accuracy.ap > max(best - self.noise, 0):
                best = max(best, accuracy.ap)
                low_enough = accuracy.thresholds[accuracy.fppi >= TAU_FPPI]
                tau = low_enough.max(initial=min(accuracy.thresholds[-1], CLEAR_BACKGROUND))
                yield replace(model, tau=float(tau) - 1e-3)
        if not number:
            raise InputError(
                "the images hold no background to learn from; give whole scenes that are larger"
                f" than objects of {smallest:.0f} px, or add images with no objects"
            )

    def model(self, **arrays: NDArray[Any]) -> Model:
        """A model of these arrays. Its tau is set when it is judged."""
        return Model(self.plugin.name, self.job.label, self.geometry, 0.0, OVERLAP, arrays=arrays)

    def positives(
        self, model: Model, count: int, looseness: float = 1.0, images: LabelledSet | None = None
    ) -> Positives:
        """About `count` new variants of the training objects, or those of `images`."""
        examples, images = self._examples(model), images or self.job.training
        whole = whole_objects(images, self.job)
        shortest = TOO_SMALL * np.quantile(lengths(np.concatenate(whole)), LEFT_OUT)
        objects = [
            (index, box)
            for index, boxes in enumerate(whole)
            for box in boxes[lengths(boxes) >= shortest]
        ]
        boxes_by_image: dict[int, list[NDArray]] = {}
        for number in self._cycle(len(objects), self._scaled(count), MOST_VARIANTS):
            boxes_by_image.setdefault(objects[number][0], []).append(objects[number][1])

        def show(index: int, random: np.random.Generator) -> list[tuple]:
            scene = Scene(images.images[index].read(), self.augmentation)
            return [examples.positive(scene, x, looseness, random) for x in boxes_by_image[index]]

        variants = chain(*self.job.map(show, list(boxes_by_image), "Cutting out objects"))
        return Positives(*map(np.array, zip(*variants, strict=True)))

    def scans(self, frame: CellFrame, random: np.random.Generator) -> Iterator[Scan]:
        """For each of the model's classifiers: set `frame` to it, and yield what it is tried on."""
        yield Scan(frame.space.lattice())

    def negatives(
        self, model: Model, count: int, search: float, above: float | None
    ) -> list[tuple[NDArray, NDArray]]:
        """For each classifier, background that responds `above`: a fair draw, and the hardest.

        Each is up to `count` rows of features. `search` is the share of a full search to make.
        With `above` None, any window will do, and none is hard.
        """
        views, count = self._views(self.job.training, search), self._scaled(count)

        def mine(background: Background, scan: Scan) -> tuple[Mined, int]:
            # Cluttered views may give more than their share, to make up for empty ones.
            most = math.ceil(2 * count * scan.share / len(views))
            return background.mine(scan, most, above), int(count * scan.share)

        chosen = []
        for results in self._search(model, views, mine, "Finding negatives"):
            mined, (wanted, *_) = zip(*results, strict=True)
            fair, hard, responses = map(np.concatenate, zip(*mined, strict=True))
            drawn = self.job.random.permutation(len(fair))[:wanted]
            chosen.append((fair[drawn], hard[top_k(responses, wanted)]))
        return chosen

    def false_alarms(self, model: Model) -> list[Responses]:
        """For each classifier, its positive responses to the held-out images' background."""
        views = self._views(self.job.validation, ALARM_SEARCH)
        results = self._search(model, views, Background.false_alarms, "Finding false alarms")
        return [np.concatenate(each) for each in results]

    def _views(self, images: LabelledSet, search: float) -> list[LabelledImage]:
        wanted = FULL_SEARCH * search * self.job.options.effort / self._pixels_per_image()
        views = self._cycle(len(images), max(int(wanted), 8), math.ceil(MOST_VIEWS * search))
        return [images.images[index] for index in views]

    def _search(
        self,
        model: Model,
        views: Sequence[LabelledImage],
        work: Callable[[Background, Scan], Item],
        stage: str,
    ) -> list[tuple[Item, ...]]:
        """For each classifier, what `work` makes of its scan of each view."""
        examples = self._examples(model)

        def search(image: LabelledImage, random: np.random.Generator) -> list[Item]:
            background = Background(examples, image, self.doubt, random)
            return [work(background, scan) for scan in self.scans(background.frame, random)]

        return list(zip(*self.job.map(search, views, stage), strict=True))

    def _doubt_above(self, accuracy: Accuracy) -> float:
        """The response above which a window is too likely an object to be taken for background.

        That is where most held-out peaks are labelled, but no lower than most objects respond.
        """
        # With `rotate`, no view is free of objects, to supply the hardest negatives.
        if self.job.options.rotate or self.job.options.all_labelled:
            return math.inf
        likely = accuracy.thresholds[accuracy.precision >= DOUBT_PRECISION].min(initial=math.inf)
        usual = accuracy.thresholds[accuracy.recall >= DOUBT_RECALL].max(initial=-math.inf)
        return float(max(likely, usual))

    def _judge(self, model: Model) -> Accuracy:
        """A full scan of the held-out images. Its thresholds are responses."""
        examples = self._examples(model)

        def detect(image: LabelledImage, _: np.random.Generator) -> Detections:
            pixels = image.read()
            space = WindowSpace(self.geometry, pixels.shape[1], pixels.shape[0])
            windows = space.lattice()
            responses = responses_of(examples.open(pixels, space), windows)
            best = top_k(responses, JUDGED_WINDOWS * (2 + len(image.labels) // 5))
            boxes = space.boxes(windows[best])
            peaks = suppress(boxes, OVERLAP)
            return Detections(boxes[peaks], responses[best[peaks]])

        held_out = self.job.validation
        return score(held_out, self.job.map(detect, held_out.images, "Validating"), self.job.rule)

    def _examples(self, model: Model) -> Examples:
        detector = self.plugin(replace(model, geometry=self.geometry))
        return Examples(detector, self.object_length, self.job.options.rotate, self.augmentation)

    def _pixels_per_image(self) -> float:
        """In all the levels of a training image, judging by a few."""
        images = self.job.training.images
        shapes = [self.job.shapes[x.path] for x in images[:: math.ceil(len(images) / 16)]]
        windows = [WindowSpace(self.geometry, shape[1], shape[0]).size for shape in shapes]
        return max(float(np.mean(windows)), 1.0) * self.geometry.stride**2

    def _scaled(self, count: int) -> int:
        return max(int(count * self.job.options.effort), 100)

    def _cycle(self, choices: int, count: int, most_each: int) -> NDArray[np.int64]:
        """Up to `count` numbers below `choices`, at random but each equally often."""
        return np.resize(self.job.random.permutation(choices), min(count, most_each * choices))

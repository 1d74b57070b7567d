"""What a detector's trainer is given, and what it must do."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from active_sampling_ros.detectors.contract import Detector
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation import LabelledSet
from active_sampling_ros.evaluation.labels import LabelledImage
from active_sampling_ros.evaluation.matching import Rule
from active_sampling_ros.geometry.windows import Geometry, WindowSpace
from active_sampling_ros.runtime.threads import Workers
from active_sampling_ros.training.options import Options
from active_sampling_ros.training.progress import Progress

OwnOptions = TypeVar("OwnOptions", bound=Options)
Item = TypeVar("Item")

CHUNK = 8  # items between two looks at Ctrl-C, for each thread


@dataclass(frozen=True)
class Job(Generic[OwnOptions]):
    """Checked labels of one class. Both sets hold objects, and every image can be read."""

    label: str
    training: LabelledSet
    validation: LabelledSet
    rule: Rule  # which detections count as right
    options: OwnOptions
    random: np.random.Generator
    workers: Workers
    progress: Progress
    shapes: dict[Path, tuple[int, ...]]  # of every image

    def map(
        self, work: Callable[[Item, np.random.Generator], Any], items: Sequence[Item], stage: str
    ) -> list[Any]:
        """Work on each item, with a generator of its own so that threads change nothing."""
        seeds = self.random.integers(2**63, size=len(items))
        tasks, chunk = list(zip(items, seeds, strict=True)), CHUNK * self.workers.count
        results = []
        for index in self.progress.steps(range(len(items)), stage):
            if index % chunk == 0:
                results += self.workers.map(
                    lambda task: work(task[0], np.random.default_rng(task[1])),
                    tasks[index : index + chunk],
                )
        return results

    def too_large(self, geometry: Geometry, images: Iterable[LabelledImage]) -> Path | None:
        """The first of `images` whose search with this geometry is past the limits, if any is."""
        for image in images:
            height, width = self.shapes[image.path][:2]
            try:
                WindowSpace(geometry, width, height)
            except InputError:
                return image.path
        return None

    def check_searchable(self, geometry: Geometry, images: Iterable[LabelledImage]) -> None:
        """Raise InputError now, and not after the work, if one of `images` cannot be searched."""
        if path := self.too_large(geometry, images):
            height, width = self.shapes[path][:2]
            raise InputError(
                f"{path}: at {width}x{height} it is too large to search for objects this small;"
                " cut the images into smaller ones"
            )


class Trainer(ABC, Generic[OwnOptions]):
    """Learns one kind of detector. The detector names it: `trainer = "package.module:Class"`."""

    options: ClassVar[type[Options]] = Options
    needs_boxes: ClassVar[bool] = True  # otherwise it learns points, and is judged by distance
    calibrates: ClassVar[bool] = False  # whether its models come with their calibration

    def __init__(self, job: Job[OwnOptions]) -> None:
        self.job = job

    @abstractmethod
    def models(self) -> Iterator[Model]:
        """Train, and yield the best model so far whenever that changes.

        The last one is kept, also after Ctrl-C. Its response pattern and its calibration are
        fitted afterwards, on the images of `held_out`.
        """

    def held_out(self, model: Model) -> LabelledSet:
        """The images on which `model` is finished and judged."""
        return self.job.validation


def trainer_of(plugin: type[Detector], name: str) -> type[Trainer]:
    """Import a detector's trainer. It is named by text so that a robot never imports it."""
    reference = getattr(plugin, "trainer", "")
    if not reference:
        raise InputError(f"the detector {name!r} has no trainer")
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError) as error:
        raise InputError(f"the trainer of {name!r} cannot be imported: {error}") from error

"""The `hos` plugin. Its windows are single pixels of a shrunken frame: locations."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from active_sampling_ros.detectors.hos.frame import HosFrame
from active_sampling_ros.detectors.hos.hypotheses import MasterHypothesis
from active_sampling_ros.detectors.hos.level import Stages
from active_sampling_ros.detectors.hos.prior import prior_table
from active_sampling_ros.detectors.hos.scale import objects_at_one_scale
from active_sampling_ros.detectors.model_file import Model, StoredDetector
from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Trace, WindowSpace
from active_sampling_ros.runtime.threads import Workers


class HosDetector(StoredDetector):
    """Hit-or-Shift boosting (Eads, Helmbold and Rosten, 2010), for many small objects.

    Its model's details hold the master hypothesis. The first `prior_rounds` weak hypotheses make
    the prior, whose peaks count from `prior_threshold` up. Those up to `screen_rounds`
    look again at the best peaks, and pass the ones that reach `screen_threshold`. That stage may be
    left out, and so may `scale_agreement`.
    """

    name = "hos"
    shipped_model = "hos_cars.npz"
    trainer = "active_sampling_ros.training.hos.trainer:HosTrainer"

    def unpack(self, model: Model) -> None:
        if (self.geometry.window, self.geometry.stride, self.geometry.border) != ((1, 1), 1, 0):
            raise InputError("hos needs a window of one pixel, a stride of 1 and no border")
        details = model.details
        master = self.master = MasterHypothesis.from_json(details)
        rounds, threshold = _stage(details, "prior", 1, len(master.hypotheses))
        screen, screen_threshold = None, 0.0
        if "screen_rounds" in details:
            stop, screen_threshold = _stage(details, "screen", rounds + 1, len(master.hypotheses))
            screen = prior_table(master, rounds, stop, spread=True)
            if self.pattern:
                self.pattern = _for_new_scenes(self.pattern, master.steered)
        agreement = details.get("scale_agreement", 0)
        require_number("scale_agreement", agreement, 0, 100)
        self._stages = Stages(
            filters=master.filters,
            steered=master.steered,
            master=master.table(),
            prior=prior_table(master, 0, rounds, spread=screen is not None),
            prior_threshold=threshold,
            screen=screen,
            screen_threshold=screen_threshold,
            scale_agreement=agreement,
        )

    def open(self, image: Image, space: WindowSpace, workers: Workers) -> HosFrame:
        return HosFrame(self._stages, image, space, workers, self._objects_in)

    def _objects_in(self, trace: Trace) -> Objects | None:
        agreement = self._stages.scale_agreement
        return objects_at_one_scale(self, trace, agreement) if agreement else None


def _for_new_scenes(pattern: ResponsePattern, any_angle: bool) -> ResponsePattern:
    """A fitted pattern has the direction of one scene's roads, and its clearest objects' breadth.

    A faint object shows on one level, which the sampler would then not try.
    """
    x, y, levels = pattern.widths
    if any_angle:
        x = y = math.sqrt(x * y)
    return replace(pattern, widths=(x, y, min(levels, 1.0)))


def _stage(details: dict[str, Any], name: str, fewest: int, most: int) -> tuple[int, float]:
    """The round at which a stage of the prior ends, and its threshold."""
    rounds, threshold = (details.get(f"{name}_{key}", "") for key in ("rounds", "threshold"))
    require_number(f"{name}_rounds", rounds, fewest, most, whole=True)
    require_number(f"{name}_threshold", threshold, -1e9, 1e9)
    return int(rounds), threshold

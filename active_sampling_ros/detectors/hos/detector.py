"""The `hos` plugin. Its windows are single pixels of a shrunken frame: locations."""

from __future__ import annotations

from active_sampling_ros.detectors.hos.frame import HosFrame, Stages
from active_sampling_ros.detectors.hos.hypotheses import MasterHypothesis
from active_sampling_ros.detectors.hos.prior import prior_table
from active_sampling_ros.detectors.model_file import Model, StoredDetector
from active_sampling_ros.errors import InputError, require_number
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.runtime.threads import Workers


class HosDetector(StoredDetector):
    """Hit-or-Shift boosting (Eads, Helmbold and Rosten, 2010), for many small objects.

    Its model's details hold the master hypothesis. The first `prior_rounds` weak hypotheses make
    the prior, whose peaks count from `prior_threshold` up.
    """

    name = "hos"
    shipped_model = "hos_cars.npz"
    trainer = "active_sampling_ros.training.hos.trainer:HosTrainer"

    def unpack(self, model: Model) -> None:
        if (self.geometry.window, self.geometry.stride, self.geometry.border) != ((1, 1), 1, 0):
            raise InputError("hos needs a window of one pixel, a stride of 1 and no border")
        details = model.details
        master = self.master = MasterHypothesis.from_json(details)
        rounds, threshold = details.get("prior_rounds", ""), details.get("prior_threshold", "")
        require_number("prior_rounds", rounds, 1, len(master.hypotheses), whole=True)
        require_number("prior_threshold", threshold, -1e9, 1e9)
        self._stages = Stages(
            master.filters, master.table(), prior_table(master, rounds), threshold
        )

    def open(self, image: Image, space: WindowSpace, workers: Workers) -> HosFrame:
        return HosFrame(self._stages, image, space, workers)

"""`./run demo` where there is no ROS: the same search, called from Python."""

from __future__ import annotations

import sys

import numpy as np

from active_sampling_ros.demo.show import Sighting, exit_code_of, make_parser, show
from active_sampling_ros.drawing import annotate
from active_sampling_ros.pipeline import Pipeline


class PipelineFinder:
    def __init__(self, model: str) -> None:
        self._pipeline = Pipeline(model=model, track=True)

    def set_budget(self, windows: int) -> None:
        self._pipeline.update(budget=windows)

    def search(self, frame: np.ndarray) -> tuple[list[Sighting], np.ndarray]:
        found = self._pipeline.detect(frame)
        centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
        objects = zip(found.labels, found.ids, found.scores, centres, strict=True)
        sightings = [Sighting(label, str(id_), score, *at) for label, id_, score, at in objects]
        return sightings, annotate(frame, found, windows=True)


def main() -> None:
    options = make_parser().parse_args()
    print("Running without ROS: the frames go straight to Pipeline, with no node and no DDS.")
    print("The first start also compiles the search.", flush=True)
    show(PipelineFinder(options.model), options)


if __name__ == "__main__":
    sys.exit(exit_code_of(main))

"""The figures of docs/detectors.md and docs/plugins.md. Run it on a quiet machine.

    people     hog and channels against OpenCV's scan
    plugin     what the samplers save the example plugin
    training   training time, memory and accuracy

DATA holds inria/, video/ and cars/.
"""

from itertools import product

import cv2
import numpy as np
from common import decoded, labelled, race, trained

from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.hog import HogDetector
from active_sampling_ros.evaluation import ByDistance, score
from active_sampling_ros.evaluation.runs import sweep

PEOPLE = ("inria/test", "inria/test, grey", "video/stadtmitte", "video/sunnyday")


def people(data):
    yield "Set", "Detector", "Sampler", "MR", "DR", "Recall", "False boxes", "ms", "Against OpenCV"
    for name in PEOPLE:
        truth = labelled(data / name.removesuffix(", grey"))
        images = decoded(truth)
        if name.endswith("grey"):
            images = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images]
        active = {"track": name.startswith("video")}
        trials = [
            {"detector": "hog", **active},
            {"detector": "channels", **active},
            {"detector": "channels", "sampler": "sliding"},
        ]
        runs, peer = race(images, trials)
        for run in runs:
            found, time = score(truth, run.detections), np.mean(run.milliseconds)
            recall, false_boxes = found.at_threshold(0.5)
            yield (
                *(name, f"`{run.settings.detector}`", f"`{run.settings.sampler}`"),
                *(f"{found.mr:.3f}", f"{found.dr:.3f}", f"{recall:.2f}", f"{false_boxes:.2f}"),
                *(f"{time:.1f}", f"{peer / time:.0f}×"),
            )


def training(data):
    yield "Set", "Detector", "Minutes", "GB", "MR", "AP"
    cars = ("cars", ["--label", "car", "--rotate", "--radius", "15"], ByDistance(15))
    for (name, flags, rule), kind in product(
        [("inria", [], None), cars], (HogDetector, ChannelsDetector)
    ):
        model, cost = trained(data / name / "train", kind.name, *flags)
        truth = labelled(data / name / "test").select(model.label)
        (run,) = sweep(decoded(truth), [{}], kind(model))
        found = score(truth, run.detections, rule)
        yield name, f"`{kind.name}`", *cost, f"{found.mr:.3f}", f"{found.ap:.3f}"

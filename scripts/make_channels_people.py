"""Train the shipped `channels` model on INRIA Person's training set.

    python scripts/make_channels_people.py DATA/inria/train

It is `active-sampling train` with the defaults, and then a better calibration.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors import Calibration
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.fitting import fit_calibration
from active_sampling_ros.detectors.model_file import SHIPPED
from active_sampling_ros.detectors.peaks import find_peaks
from active_sampling_ros.evaluation import LabelledSet, load_labels, matching_rule
from active_sampling_ros.evaluation.matching import match
from active_sampling_ros.training import Options, train
from active_sampling_ros.training.preparation import split

CREDIT = (
    "Trained on the training set of INRIA Person (Dalal and Triggs, 2005),"
    " which is offered for research and states no licence."
)


def calibrate(detector: ChannelsDetector, held_out: LabelledSet) -> Calibration:
    """Fit the peaks that match a label against the peaks in the same images upside down.

    Most strong peaks that match no label are people too, and would pass for mistakes.
    """
    pipeline, rule = Pipeline(detector, threshold=0), matching_rule(held_out)
    people, mistakes = [], []
    for image in held_out:
        pixels = image.read()
        boxes, responses = find_peaks(detector, pipeline.detect(pixels).trace)
        people.extend(responses[match(boxes, responses, image, rule) >= 0])
        mistakes.extend(find_peaks(detector, pipeline.detect(pixels[::-1]).trace)[1])
    responses = np.array(people + mistakes)
    return fit_calibration(responses, np.arange(len(responses)) < len(people))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with images/ and labels.csv")
    parser.add_argument("--out", default=SHIPPED / ChannelsDetector.shipped_model)
    arguments = parser.parse_args()
    labelled = load_labels(arguments.folder / "images", arguments.folder / "labels.csv")
    model = train(labelled, "channels", arguments.out, credit=CREDIT).model
    calibration = calibrate(ChannelsDetector(model), split(labelled, Options())[1])
    replace(model, calibration=calibration).save(arguments.out)
    print(calibration)


if __name__ == "__main__":
    main()

"""Make models/hog_people.npz from OpenCV 4's people weights and INRIA Person's training set.

    ./run python scripts/make_hog_people.py inria/train/images inria/train/labels.csv

The weights are only reordered. The images give the response pattern and the calibration.
"""

import argparse
from dataclasses import replace

import cv2
import numpy as np
from tqdm import tqdm

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors import Calibration, Geometry
from active_sampling_ros.detectors.fitting import fit_calibration, fit_pattern
from active_sampling_ros.detectors.hog.detector import HogDetector
from active_sampling_ros.detectors.model_file import SHIPPED, Model
from active_sampling_ros.detectors.peaks import find_peaks
from active_sampling_ros.evaluation import load_labels, matching_rule
from active_sampling_ros.evaluation.labels import LabelledSet
from active_sampling_ros.evaluation.matching import IGNORED, PERSON_ASPECT, match

CREDIT = (
    "Weights: OpenCV's default people detector (HOGDescriptor::getDefaultPeopleDetector,"
    " Apache-2.0), after Dalal and Triggs, 2005. Response pattern and calibration: fitted on the"
    " training images of INRIA Person (Dalal and Triggs, 2005)."
)
PATTERN_IMAGES = 200


def opencv_model() -> Model:
    """OpenCV's weights, with no pattern and no calibration yet."""
    vector = cv2.HOGDescriptor.getDefaultPeopleDetector().ravel().astype(np.float32)
    # OpenCV's order is block column, block row, cell, bin. Ours is row, column, bin, cell.
    weights = vector[:-1].reshape(7, 15, 4, 9).transpose(1, 0, 3, 2).reshape(15, 7, 36)
    half_width = PERSON_ASPECT * 96 / 2
    person = (32 - half_width, 16, 32 + half_width, 112)
    return Model(
        detector=HogDetector.name,
        label="person",
        geometry=Geometry((64, 128), person, stride=8, scale_step=1.05, border=16),
        tau=-0.5,
        overlap=0.65,
        credit=CREDIT,
        arrays={"weights": weights, "bias": vector[-1:].reshape(())},
    )


def judged_peaks(detector: HogDetector, labelled: LabelledSet) -> tuple[np.ndarray, np.ndarray]:
    """The responses of a full scan's peaks, and whether each matches a label."""
    pipeline, rule = Pipeline(detector, sampler="sliding"), matching_rule(labelled)
    responses, outcomes = [], []
    for image in tqdm(labelled, "Scanning", disable=None):
        boxes, heights = find_peaks(detector, pipeline.detect(pixels := image.read()).trace)
        responses.append(heights)
        outcomes.append(match(boxes.clip(0, pixels.shape[1::-1] * 2), heights, image, rule))
    outcome = np.concatenate(outcomes)
    return np.concatenate(responses)[outcome != IGNORED], outcome[outcome != IGNORED] >= 0


def calibrate(responses: np.ndarray, matched: np.ndarray) -> tuple[Calibration, float]:
    """The calibration, and the share of the people found who have a label.

    INRIA leaves people unlabelled, so even the strongest peaks fail to match at a steady rate.
    Expectation-maximisation fits that rate too, where a plain fit would take them for mistakes.
    """
    calibration, share = fit_calibration(responses, matched), 0.9
    for _ in range(100):
        chance = calibration(responses)
        is_person = np.where(matched, 1.0, (1 - share) * chance / (1 - share * chance))
        calibration, share = fit_calibration(responses, is_person), matched.sum() / is_person.sum()
    return calibration, float(share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images")
    parser.add_argument("labels")
    parser.add_argument("--out", default=SHIPPED / HogDetector.shipped_model)
    arguments = parser.parse_args()

    labelled = load_labels(arguments.images, arguments.labels).select(prefer="person")
    model = opencv_model()
    detector = HogDetector(model)
    spread = labelled.images[:: max(len(labelled) // PATTERN_IMAGES, 1)]
    pattern = fit_pattern(detector, (image.read() for image in spread), most_images=PATTERN_IMAGES)
    calibration, share = calibrate(*judged_peaks(detector, labelled))
    replace(model, pattern=pattern, calibration=calibration).save(arguments.out)
    print(f"{pattern}\n{calibration}\n{share:.0%} of the people found have a label")


if __name__ == "__main__":
    main()

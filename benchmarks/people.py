"""Whom the detectors of people find, and what training costs."""

from itertools import product

import cv2
import numpy as np
from common import decoded, labelled, section, trained
from reframing import CUTS, cropped, from_distance, portraits

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.hog import HogDetector
from active_sampling_ros.evaluation import ByDistance, ByOverlap, score
from active_sampling_ros.evaluation.runs import sweep

DETECTORS = ("channels", "hog")
METRES = (0.7, 1, 1.5, 2, 3, 5, 7)


def recall(pipeline, shots):
    return f"{np.mean([shot.is_found_by(pipeline) for shot in shots]):.2f}"


def results(detector, images):
    pipeline = Pipeline(detector, threshold=0)
    return [pipeline.detect(image) for image in images]


@section("People")
def accuracy(inputs):
    """Stills. AP takes the boxes' own widths. Recall and false boxes a frame are at the default
    threshold. The last set is the 55 photographs of `coco/test` that show nobody.
    """
    yield "Set", "Detector", "MR", "AP", "Recall", "False"
    for name in ("inria/test", "video/rundle", "coco/test"):
        truth = labelled(inputs.data / name).select("person")
        found = {each: results(each, (x.read() for x in truth)) for each in DETECTORS}
        for detector in DETECTORS:
            people, boxes = (score(truth, found[detector], rule) for rule in (None, ByOverlap()))
            rates = (f"{rate:.2f}" for rate in people.at_threshold(0.5))
            yield name, f"`{detector}`", f"{people.mr:.3f}", f"{boxes.ap:.3f}", *rates
    for detector in DETECTORS:
        empty = (
            each for each, image in zip(found[detector], truth, strict=True) if not image.labels
        )
        false_boxes = np.mean([np.count_nonzero(each.scores >= 0.5) for each in empty])
        yield "nobody", f"`{detector}`", "", "", "", f"{false_boxes:.2f}"


@section("People whom the frame cuts")
def cut(inputs):
    """Recall of `inria/test`'s lone people of 250 px or more, cropped by 10%, 30% or 50% below, 20%
    above, 15% above and 25% below, or 40% at one side.
    """
    yield "Detector", *CUTS
    shots = list(portraits(labelled(inputs.data / "inria/test")))
    for detector in DETECTORS:
        pipeline = Pipeline(detector)
        crops = ((cropped(shot, shares) for shot in shots) for shares in CUTS.values())
        yield f"`{detector}`", *(recall(pipeline, each) for each in crops)


@section("Recall against distance")
def distance(inputs):
    """The same people, reframed as a level 640×480 camera that sees 70° would show somebody of
    1.7 m. The perspective stays the photographer's, so a low camera's is not tested.
    """
    yield "Camera's height", *(f"{metres} m" for metres in METRES)
    shots, pipeline = list(portraits(labelled(inputs.data / "inria/test"))), Pipeline()
    for height in (1, 0.3):
        frames = ((from_distance(shot, metres, height) for shot in shots) for metres in METRES)
        yield f"{height} m", *(recall(pipeline, each) for each in frames)


def rolled(image, degrees):
    """The image turned about its centre, and a function that turns boxes' centres back."""
    warp = cv2.getRotationMatrix2D((image.shape[1] / 2, image.shape[0] / 2), degrees, 1)
    back = cv2.invertAffineTransform(warp)

    def restore(found):
        centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
        found.boxes[:] += np.tile(centres @ back[:, :2].T + back[:, 2] - centres, 2)
        return found

    return cv2.warpAffine(image, warp, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE), restore


@section("Bad light and motion")
def conditions(inputs):
    """DR on `sunnyday` as stills. The blur is 9 px across. Bright is 2.5 times the exposure, and
    dark an eighth. A roll also turns some people out of view.
    """
    changes = {
        "clean": lambda image: image,
        "grey": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
        "blur": lambda image: cv2.blur(image, (9, 1)),
        "bright": lambda image: cv2.convertScaleAbs(image, alpha=2.5),
        "dark": lambda image: image // 8,
    }
    yield "Detector", *changes, "10° roll", "20° roll"
    truth = labelled(inputs.data / "video/sunnyday")
    images = decoded(truth)
    for detector in DETECTORS:
        runs = [results(detector, map(change, images)) for change in changes.values()]
        for degrees in (10, 20):
            turned, (restore, *_) = zip(*(rolled(image, degrees) for image in images), strict=True)
            runs.append(list(map(restore, results(detector, turned))))
        yield f"`{detector}`", *(f"{score(truth, run).dr:.2f}" for run in runs)


@section("Training from boxes")
def training(inputs):
    """`train` with the defaults on two threads, scored on the test set. Cars get `--rotate`."""
    yield "Set", "Detector", "Minutes", "GB", "MR", "AP"
    cars = ("cars", ["--label", "car", "--rotate", "--radius", "15"], ByDistance(15))
    for (name, flags, rule), kind in product(
        [("inria", [], None), cars], (HogDetector, ChannelsDetector)
    ):
        model, cost = trained(inputs.data / name / "train", kind.name, *flags)
        truth = labelled(inputs.data / name / "test").select(model.label)
        (run,) = sweep(decoded(truth), [{}], kind(model))
        found = score(truth, run.detections, rule)
        yield name, f"`{kind.name}`", *cost, f"{found.mr:.3f}", f"{found.ap:.3f}"

"""The figures and pictures of docs/hos.md. Run `speed` and `training` on a quiet machine.

    speed      the shipped model under each sampler, and OpenCV
    heights    the shipped model on resized and grey frames
    training   time, memory and accuracy with the defaults
    variants   the eight variants on the cars, at half the effort
    faces      the five face parts, at half the effort
    master     the master hypothesis after 10 and 100 rounds

DATA holds cars/ and faces/.
"""

import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from common import decoded, labelled, race, trained

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.hos import HosDetector
from active_sampling_ros.drawing import draw_caption
from active_sampling_ros.evaluation import ByDistance, score
from active_sampling_ros.evaluation.plots import plot_precision_recall
from active_sampling_ros.evaluation.runs import sweep
from active_sampling_ros.training import train

PICTURES = Path(__file__).parents[1] / "docs/images"
CARS, FACES = ByDistance(15), ByDistance(5)
HALF_EFFORT = {"effort": 0.5, "rounds": 100}


def cars(data, part):
    return labelled(data / "cars" / part).select("car")


def accuracy(model, truth, rule):
    (run,) = sweep(decoded(truth), [{}], HosDetector(model))
    return score(truth, run.detections, rule)


def briefly_trained(truth, **options):
    with tempfile.TemporaryDirectory() as folder:
        return train(truth, "hos", f"{folder}/model.npz", **HALF_EFFORT, **options).model


def speed(data):
    yield (
        "Sampler",
        "AP",
        "Recall",
        "False boxes",
        "Windows",
        "ms",
        "Against `sliding`",
        "Against OpenCV",
    )
    truth, samplers = cars(data, "test"), ("sliding", "active", "mspw")
    runs, peer = race(decoded(truth), [{"detector": "hos", "sampler": name} for name in samplers])
    for name, run in zip(samplers, runs, strict=True):
        found, time = score(truth, run.detections, CARS), np.mean(run.milliseconds)
        rates = (f"{rate:.2f}" for rate in found.at_threshold(0.5))
        ratios = (f"{other / time:.1f}×" for other in (np.mean(runs[0].milliseconds), peer))
        yield f"`{name}`", f"{found.ap:.3f}", *rates, f"{run.share:.1%}", f"{time:.1f}", *ratios


def heights(data):
    yield "Frames", "Heights searched", "AP"
    truth = cars(data, "test")
    images = decoded(truth)
    wide = {"min_height": 17, "max_height": 80}
    for zoom, limits in [(0.7, {}), (1.0, {}), (1.4, {}), (0.5, wide), (1.0, wide), (2.0, wide)]:
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        resized = (cv2.resize(x, None, fx=zoom, fy=zoom, interpolation=method) for x in images)
        (run,) = sweep(resized, [limits], HosDetector())
        found = [each._replace(boxes=each.boxes / zoom) for each in run.detections]
        yield (
            f"× {zoom}",
            "17 to 80 px" if limits else "default",
            f"{score(truth, found, CARS).ap:.3f}",
        )
    (run,) = sweep((cv2.cvtColor(x, cv2.COLOR_BGR2GRAY) for x in images), [{}], HosDetector())
    yield "grey", "default", f"{score(truth, run.detections, CARS).ap:.3f}"


def training(data):
    yield "Label", "Minutes", "GB", "AP"
    for name, flags, rule in [
        ("cars", ["--label", "car", "--rotate"], CARS),
        ("faces", ["--label", "left_eye"], FACES),
    ]:
        model, cost = trained(data / name / "train", "hos", *flags)
        truth = labelled(data / name / "test").select(model.label)
        yield model.label, *cost, f"{accuracy(model, truth, rule).ap:.3f}"


def variants(data):
    yield "Kernel", "Loss", "Grammar", "AP"
    examples, truth = cars(data, "train"), cars(data, "test")
    for kernel in ("quadratic", "cylindrical"):
        curves = {}
        for loss, grammar in product(("kink", "smooth"), ("rich", "haar")):
            model = briefly_trained(
                examples, rotate=True, kernel=kernel, loss=loss, grammar=grammar
            )
            found = curves[f"{loss}, {grammar}"] = accuracy(model, truth, CARS)
            yield kernel, loss, grammar, f"{found.ap:.3f}"
        plot_precision_recall(curves, PICTURES / f"hos_{kernel}.png", f"Cars, {kernel} kernel")


def faces(data):
    yield "Part", "AP"
    examples, truth, curves = labelled(data / "faces/train"), labelled(data / "faces/test"), {}
    for part in examples.classes:
        model = briefly_trained(examples, label=part, object_size=45)
        curves[part] = accuracy(model, truth.select(part), FACES)
        yield part, f"{curves[part].ap:.3f}"
    plot_precision_recall(curves, PICTURES / "hos_faces.png", "Face parts, within 5 px")


def master(data):
    yield "Rounds", "Lowest H", "Highest H"
    model, image = HosDetector().model, cars(data, "test").images[0].read()
    panels = [image.copy()]
    draw_caption(panels[0], "KIT AIS, CC BY 3.0", (0, 0), (255, 255, 255))
    for rounds in (10, 100):
        first = {"hypotheses": model.details["hypotheses"][:rounds], "prior_rounds": 1}
        detector = HosDetector(replace(model, details=model.details | first))
        trace = Pipeline(detector, sampler="sliding").detect(image).trace
        _, x, y = trace.windows.T
        values = np.zeros((y.max() + 1, x.max() + 1), np.float32)
        values[y, x] = trace.responses
        shades = np.interp(values, (np.median(values), values.max()), (0, 255)).astype(np.uint8)
        panel = cv2.applyColorMap(cv2.resize(shades, image.shape[1::-1]), cv2.COLORMAP_INFERNO)
        draw_caption(panel, f"{rounds} rounds", (0, 0), (255, 255, 255))
        panels.append(panel)
        yield rounds, f"{values.min():.1f}", f"{values.max():.1f}"
    cv2.imwrite(str(PICTURES / "hos_master.jpg"), np.hstack(panels), [cv2.IMWRITE_JPEG_QUALITY, 70])

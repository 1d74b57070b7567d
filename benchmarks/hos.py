"""Hit-or-Shift's figures, and the pictures of docs/hos.md.

`training`, `variants` and `faces` train models, and take minutes.
"""

import shutil
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from common import DOCS, decoded, labelled, race, section, trained

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.hos import HosDetector
from active_sampling_ros.drawing import draw_caption
from active_sampling_ros.evaluation import ByDistance, Detections, score
from active_sampling_ros.evaluation.plots import plot_precision_recall
from active_sampling_ros.training import train

PICTURES = DOCS / "images"
CARS, FACES = ByDistance(15), ByDistance(5)
BRIEFLY = {"effort": 0.3, "rounds": 90, "threads": 1, "quiet": True}


def cars(inputs, name):
    return labelled(inputs.data / name).select("car")


def zoomed(image, zoom):
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=method)


def accuracy(model, truth, rule, zoom=1.0):
    pipeline = Pipeline(HosDetector(model), threshold=0)
    found = (pipeline.detect(zoomed(item.read(), zoom)) for item in truth)
    return score(truth, [Detections(each.boxes / zoom, each.scores) for each in found], rule)


def briefly_trained(truth, **options):
    with tempfile.TemporaryDirectory() as folder:
        return train(truth, "hos", f"{folder}/model.npz", **BRIEFLY, **options).model


@section("Aerial cars")
def shipped(inputs):
    """The shipped `hos` model, scored as points within 15 px. Recall and false boxes a frame are at
    the default threshold. `drone` is of another country and camera.
    """
    yield "Frames", "AP", "Recall", "False"
    for name, zoom in [("cars/test", 1), ("cars/test", 0.7), ("cars/test", 1.4), ("drone", 1)]:
        found = accuracy("", cars(inputs, name), CARS, zoom)
        rates = (f"{rate:.2f}" for rate in found.at_threshold(0.5))
        yield f"`{name}` ×{zoom}", f"{found.ap:.3f}", *rates


@section("Aerial cars: speed")
def speed(inputs):
    """On `cars/test`, at 684×547."""
    yield "Search", "AP", "ms", "Against OpenCV"
    truth, samplers = cars(inputs, "cars/test"), ("sliding", "active")
    runs, peer = race(decoded(truth), [{"detector": "hos", "sampler": name} for name in samplers])
    for name, run in zip(samplers, runs, strict=True):
        ap, mean = score(truth, run.detections, CARS).ap, np.mean(run.milliseconds)
        yield f"`{name}`", f"{ap:.3f}", f"{mean:.0f}", f"{peer / mean:.1f}×"


@section("Frames without cars")
def no_cars(inputs):
    """Cars reported in each frame. Made-up frames are 1080p, and the checkerboards' squares 4 to
    64 px. Time is for a pixel, over that on `cars/test`.
    """
    yield "Frames", "Cars", "Time"
    pipeline = Pipeline("hos")
    pipeline.warm_up()

    def measured(images):
        began = time.perf_counter()
        count = np.mean([len(pipeline.detect(image).boxes) for image in images])
        return count, (time.perf_counter() - began) / sum(x.shape[0] * x.shape[1] for x in images)

    _, usual = measured(decoded(cars(inputs, "cars/test")))
    photographs = [x.read() for x in labelled(inputs.data / "coco/test") if "car" not in x.names]
    noise = np.random.default_rng(0).integers(0, 256, (3, 1080, 1920, 3), np.uint8)
    rows, columns = np.ogrid[:1080, :1920]
    boards = [255 * np.uint8((rows // x + columns // x) % 2) for x in (4, 8, 12, 16, 24, 32, 64)]
    for name, images in [("`coco/test`", photographs), ("noise", noise), ("checkerboards", boards)]:
        count, seconds = measured(images)
        yield name, f"{count:.2f}", f"{seconds / usual:.1f}×"


@section("Training hos")
def training(inputs):
    """The defaults on two cores, with `--rotate` for cars. The model of `drone` at twice its size
    is tested on `cars/test`, enlarged until its cars are a sixth smaller.
    """
    yield "Trained on", "Minutes", "GB", "AP"
    data, flags = inputs.data, ["--label", "car", "--rotate"]
    model, cost = trained(data / "cars/train", "hos", *flags)
    yield "`cars/train`", *cost, f"{accuracy(model, cars(inputs, 'cars/test'), CARS).ap:.3f}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "images").mkdir()
        (folder / "labels").mkdir()
        for path in (data / "drone/labels").iterdir():
            shutil.copy(path, folder / "labels")
        shutil.copy(data / "drone/classes.txt", folder)
        for path in (data / "drone/images").iterdir():
            cv2.imwrite(str(folder / "images" / path.name), zoomed(cv2.imread(str(path)), 2))
        model, cost = trained(folder, "hos", *flags)
    yield "`drone` ×2", *cost, f"{accuracy(model, cars(inputs, 'cars/test'), CARS, 1.8).ap:.3f}"
    model, cost = trained(data / "faces/train", "hos", "--label", "left_eye")
    truth = labelled(data / "faces/test").select("left_eye")
    yield "left eyes", *cost, f"{accuracy(model, truth, FACES).ap:.3f}"


@section("The eight variants of hos")
def variants(inputs):
    """AP on `cars/test`, after 90 rounds at an effort of 0.3, with one seed."""
    yield "Kernel", "Loss", "Rich", "Haar"
    examples, truth = cars(inputs, "cars/train"), cars(inputs, "cars/test")
    for kernel in ("quadratic", "cylindrical"):
        curves = {}
        for loss, grammar in product(("kink", "smooth"), ("rich", "haar")):
            options = {"kernel": kernel, "loss": loss, "grammar": grammar}
            model = briefly_trained(examples, rotate=True, **options)
            curves[f"{loss}, {grammar}"] = accuracy(model, truth, CARS)
            if grammar == "haar":
                yield kernel, loss, *(f"{each.ap:.3f}" for each in list(curves.values())[-2:])
        plot_precision_recall(curves, PICTURES / f"hos_{kernel}.png", f"Cars, {kernel} kernel")


@section("Face parts")
def faces(inputs):
    """AP within 5 px, trained as briefly, with `--object-size 45`. The faces are BioID's, and a
    person may be in both its sets.
    """
    examples, truth = labelled(inputs.data / "faces/train"), labelled(inputs.data / "faces/test")
    yield examples.classes
    curves = {}
    for part in examples.classes:
        model = briefly_trained(examples, label=part, object_size=45)
        curves[part] = accuracy(model, truth.select(part), FACES)
    plot_precision_recall(curves, PICTURES / "hos_faces.png", "Face parts, within 5 px")
    yield [f"{each.ap:.3f}" for each in curves.values()]


@section("The master hypothesis")
def master(inputs):
    """Its range in [the picture](hos.md)."""
    yield "Rounds", "Lowest", "Highest"
    model, image = HosDetector().model, cars(inputs, "cars/test").images[0].read()
    panels = [image.copy()]
    draw_caption(panels[0], "KIT AIS, CC BY 3.0", (0, 0), (255, 255, 255))
    for rounds in (10, 100):
        first = {"hypotheses": model.details["hypotheses"][:rounds]}
        first |= {"prior_rounds": 1, "screen_rounds": 2}
        detector = HosDetector(replace(model, details=model.details | first))
        trace = Pipeline(detector, sampler="sliding").detect(image).trace
        middle = trace.windows[:, 0] == 1
        _, x, y = trace.windows[middle].T
        values = np.zeros((y.max() + 1, x.max() + 1), np.float32)
        values[y, x] = trace.responses[middle]
        shades = np.interp(values, (np.median(values), values.max()), (0, 255)).astype(np.uint8)
        panel = cv2.applyColorMap(cv2.resize(shades, image.shape[1::-1]), cv2.COLORMAP_INFERNO)
        draw_caption(panel, f"{rounds} rounds", (0, 0), (255, 255, 255))
        panels.append(panel)
        yield rounds, f"{values.min():.1f}", f"{values.max():.1f}"
    cv2.imwrite(str(PICTURES / "hos_master.jpg"), np.hstack(panels), [cv2.IMWRITE_JPEG_QUALITY, 70])

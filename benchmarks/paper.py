"""The active sampling paper's experiments, and what the posterior and refinement each give."""

from functools import cache
from pathlib import Path

import numpy as np
from climbing import ClimbingSampler
from common import DOCS, Inputs, Rows, decoded, labelled, section, take_turns

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.hog import HogDetector
from active_sampling_ros.detectors.peaks import find_peaks
from active_sampling_ros.evaluation import Accuracy, Detections, LabelledSet, score
from active_sampling_ros.evaluation.plots import plot_against_budget, plot_det
from active_sampling_ros.geometry.windows import Trace
from active_sampling_ros.runtime.threads import Workers

PARTS = (50, 20, 7, 6, 5, 4, 3, 2)  # a budget is one of so many parts of N_sw
# Table I as published, from 1/7 to 1/2: the detection rates, and the positive windows.
PUBLISHED = {
    "Published, MS-PW": ((0.624, 0.650, 0.652, 0.667, 0.691, 0.708), (10, 11, 12, 14, 18, 24)),
    "Published, active": ((0.716, 0.718, 0.721, 0.725, 0.726, 0.728), (18, 24, 31, 42, 58, 75)),
}
FAR = 1.5  # times the smallest height searched

hog = cache(HogDetector)


@cache
def every_third(data: Path) -> tuple[LabelledSet, list[np.ndarray]]:
    labels = labelled(data / "inria/test")
    labels = labels.subset(range(0, len(labels), 3))
    return labels, decoded(labels)


@cache
def traces(data: Path, sampler: str, parts: int) -> list[Trace]:
    if sampler == "paper" and parts != PARTS[-1]:  # it never looks at its budget
        return [only(x, slice(x.space.size // parts)) for x in traces(data, sampler, PARTS[-1])]
    pipeline = Pipeline(hog(), sampler=sampler, budget=1 / parts)
    return [pipeline.detect(image).trace for image in every_third(data)[1]]


def only(trace: Trace, rows: np.ndarray | slice) -> Trace:
    return Trace(trace.space, trace.windows[rows], trace.responses[rows])


def accuracy_of(data: Path, searches: list[Trace]) -> Accuracy:
    found = []
    for trace in searches:
        boxes, responses = find_peaks(hog(), trace)
        found.append(
            Detections(boxes.clip(0, (trace.space.width, trace.space.height) * 2), responses)
        )
    return score(every_third(data)[0], found)


@section("The paper's Table I")
def table(inputs: Inputs) -> Rows:
    """`hog` on every third image of `inria/test`, where one person is 0.005. A cell is DR and, in
    brackets, the windows an image above the threshold that gives it. There is one seed, and seeds
    differ by up to 0.03. It takes eight minutes, and also draws [figures 6 and 7](paper.md).
    """
    yield "Budget", *(f"1/{parts}" for parts in PARTS)
    for name, columns in PUBLISHED.items():
        yield name, "", "", *(f"{dr:.3f}&nbsp;({hits})" for dr, hits in zip(*columns, strict=True))
    data, accuracies = inputs.data, {}
    for sampler in ("sliding", "mspw", "paper", "active"):
        cells = []
        for parts in PARTS:
            searches = traces(data, sampler, parts)
            accuracy = accuracies[sampler, parts] = accuracy_of(data, searches)
            threshold = accuracy.thresholds[accuracy.fppi <= 1].min(initial=np.inf)
            hits = np.mean([np.sum(trace.responses >= threshold) for trace in searches])
            cells.append(f"{accuracy.dr:.3f}&nbsp;({hits:.0f})")
        yield f"`{sampler}`", *cells

    full = accuracy_of(data, traces(data, "sliding", 1))
    series = {
        sampler: ([1 / parts for parts in PARTS], [accuracies[sampler, x].ap for x in PARTS])
        for sampler, _ in accuracies
    }
    plot_against_budget(
        series | {"full scan": ([1.0], [full.ap])}, DOCS / "images/paper_figure_6.png"
    )
    shown = (("sliding", 7), ("mspw", 7), ("mspw", 3), ("paper", 7), ("active", 7))
    curves = {f"{sampler} at 1/{parts}": accuracies[sampler, parts] for sampler, parts in shown}
    plot_det({"full scan": full} | curves, DOCS / "images/paper_figure_7.png")


def polished(image: np.ndarray, trace: Trace) -> Trace:
    """With every window within 4 px and a level of each peak scored too."""
    space, boxes = trace.space, find_peaks(hog(), trace)[0]
    moves = np.array([(0, x, y) for x in range(-4, 5) for y in range(-4, 5)], np.int32)
    halves, centres = (boxes[:, 2:] - boxes[:, :2]) / 2, (boxes[:, :2] + boxes[:, 2:]) / 2
    sized = [np.hstack([centres - halves * x, centres + halves * x]) for x in (1 / 1.05, 1, 1.05)]
    windows = (space.nearest(np.vstack(sized))[:, None] + moves).reshape(-1, 3)
    windows = windows[[space.holds(window[None]) for window in windows]]
    responses = hog().open(image, space, Workers()).score(windows)
    return Trace(space, np.vstack([trace.windows, windows]), np.append(trace.responses, responses))


def on_lattice(image: np.ndarray, trace: Trace) -> Trace:
    windows = np.unique(trace.space.nearest(trace.space.boxes(trace.windows)), axis=0)
    return Trace(trace.space, windows, hog().open(image, trace.space, Workers()).score(windows))


def without_far(_: np.ndarray, trace: Trace) -> Trace:
    return only(trace, trace.space.levels["y_scale"][trace.windows[:, 0]] >= FAR)


@section("Why `paper` finds more")
def refinement(inputs: Inputs) -> Rows:
    """DR of the same searches at 1/7. *Polished* adds every window within 4 px and a level of
    each peak. *On the lattice* moves each window to its nearest point. *Near only* leaves out
    people under 144 px, whom INRIA often leaves unlabelled.
    """
    yield "Sampler", "As it is", "Polished", "On the lattice", "Near only"
    data, images = inputs.data, every_third(inputs.data)[1]
    for sampler in ("active", "paper"):
        searches = traces(data, sampler, 7)
        changed = (list(map(x, images, searches)) for x in (polished, on_lattice, without_far))
        yield f"`{sampler}`", *(f"{accuracy_of(data, x).dr:.3f}" for x in (searches, *changed))


@section("The posterior against hill climbing")
def climbing(inputs: Inputs) -> Rows:
    """`inria/test`. Both have the same exploration, seeds, half strides and cap. Climbing scores
    all the neighbours of the highest seeds first, in place of the windows that the posterior values
    most. Each cell is MR, windows and milliseconds.
    """
    yield "Detector", "Budget", "Posterior", "Climbing"
    images = decoded(labels := labelled(inputs.data / "inria/test"))
    for detector in ("channels", "hog"):
        for budget in (1 / 50, 0):
            pipelines = [Pipeline(detector, threshold=0, budget=budget) for _ in range(2)]
            pipelines[1].sampler = ClimbingSampler()
            for pipeline in pipelines:
                pipeline.detect(images[0])
            results, times = take_turns(images, [pipeline.detect for pipeline in pipelines])
            cells = (
                f"{score(labels, found).mr:.3f}, {np.mean([x.windows for x in found]):.0f},"
                f" {ms:.1f}"
                for found, ms in zip(results, times.mean(axis=1), strict=True)
            )
            yield f"`{detector}`", "1/50" if budget else "default", *cells

"""The headline: accuracy and time against OpenCV's HOG scan, one thread each, in one run.

    headline    DR, MR and time on stills and on video
    plot        accuracy against time over budgets, into docs/images
    responses   how far `hog`'s responses are from OpenCV's
    breakdown   where a frame's time goes

DATA holds inria/test, video/stadtmitte and video/sunnyday, each with images/ and labels.csv.
"""

import cProfile
import pstats
from pathlib import Path

import numpy as np
from common import Rows, decoded, labelled, opencv_hog, race

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation import score
from active_sampling_ros.evaluation.plots import plot_against_time

PLOT = Path(__file__).parents[1] / "docs/images/accuracy_against_time.png"
SLIDING = {"sampler": "sliding"}
SETS = {
    "inria/test": [{}, SLIDING],
    "video/stadtmitte": [{"track": True}, {}, SLIDING],
    "video/sunnyday": [{"track": True}, {}, SLIDING],
}
CURVES = {
    ("active", "channels"): [200, 100, 50, 12, 3],
    ("active", "hog"): [200, 100, 50, 12, 7, 3],
    ("mspw", "hog"): [100, 50, 30, 14, 7],
    ("sliding", "hog"): [50, 14, 7, 3, 1],
}
STEPS = {
    "Features": ["fill"],
    "Dot products": ["respond"],
    "Choosing windows": ["propose", "observe", "start"],
    "Tracking": ["advance", "identify"],
}


def headline(data: Path) -> Rows:
    yield "Set", "Search", "DR", "MR", "Windows", "ms", "OpenCV, ms", "Faster by"
    for name, trials in SETS.items():
        labels = labelled(data / name)
        runs, peer = race(decoded(labels), trials)
        for run in runs:
            time, accuracy = np.mean(run.milliseconds), score(labels, run.detections)
            search = f"`{run.settings.sampler}`" + ", `track`" * run.settings.track
            figures = [f"{accuracy.dr:.3f}", f"{accuracy.mr:.3f}", f"{run.share:.1%}"]
            yield name, search, *figures, f"{time:.2f}", f"{peer:.0f}", f"{peer / time:.1f}×"


def plot(data: Path) -> Rows:
    yield "Search", "Budget", "DR", "ms"
    labels, series, defaults = labelled(data / "inria/test"), {}, {}
    points = [(*curve, parts) for curve, budgets in CURVES.items() for parts in budgets]
    trials = [{"sampler": s, "detector": d, "budget": 1 / parts} for s, d, parts in points]
    runs, peer = race(decoded(labels), trials)
    for (sampler, detector, parts), run in zip(points, runs, strict=True):
        time, rate = np.mean(run.milliseconds), score(labels, run.detections).dr
        times, rates = series.setdefault(f"{sampler}, {detector}", ([], []))
        times.append(time)
        rates.append(rate)
        if (sampler, detector, parts) == ("active", "hog", 12):
            defaults["the default"] = (time, rate)
        yield f"{sampler}, {detector}", f"1/{parts}", f"{rate:.3f}", f"{time:.2f}"
    # OpenCV's own grouping gives no comparable scores, so its time gets the full scan's DR.
    series["full scan by OpenCV"] = ([peer], series["sliding, hog"][1][-1:])
    measure = "Detection rate at one false positive per image"
    plot_against_time(series, PLOT, measure, "INRIA Person, one thread", defaults)


def responses(data: Path) -> Rows:
    """Over every window of the frames at their own size."""
    yield "Set", "Largest difference from OpenCV"
    peer, pipeline, largest = opencv_hog(), Pipeline(sampler="sliding", max_height=96), 0.0
    for image in decoded(labelled(data / "inria/test")):
        trace = pipeline.detect(image).trace
        corners, theirs = peer.detect(image, -100, (8, 8), (16, 16))
        ours = trace.responses[np.lexsort(trace.windows[:, 1:].T)]
        largest = max(largest, np.abs(ours - theirs.ravel()[np.lexsort(corners.T)]).max())
    yield "inria/test", f"{largest:.4f}"


def breakdown(data: Path) -> Rows:
    """Under cProfile, which slows the Python between kernels and so overstates it a little."""
    yield "Search", *STEPS, "The rest"
    searches = [("inria/test", {}), ("video/sunnyday", {"track": True}), ("inria/test", SLIDING)]
    for name, settings in searches:
        pipeline, images = Pipeline(**settings), decoded(labelled(data / name))
        pipeline.warm_up()
        with cProfile.Profile(builtins=False) as profile:
            for image in images:
                pipeline.detect(image)
        report = pstats.Stats(profile)
        seconds = [
            sum(spent[3] for (_, _, function), spent in report.stats.items() if function in step)
            for step in STEPS.values()
        ]
        seconds.append(report.total_tt - sum(seconds))
        search = f"{name}, `{pipeline.settings.sampler}`" + ", `track`" * pipeline.settings.track
        yield search, *(f"{each / report.total_tt:.0%}" for each in seconds)

"""The headline: accuracy and time against OpenCV's HOG scan, one thread each, in one run."""

import numpy as np
from common import (
    DOCS,
    FRAME_RATES,
    Inputs,
    Rows,
    decoded,
    labelled,
    opencv_hog,
    opencv_scan,
    section,
    take_turns,
    warmed,
)
from networks import network, whole_frame

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation import score
from active_sampling_ros.evaluation.plots import plot_against_time

VIDEOS = ("video/stadtmitte", "video/sunnyday", "video/rundle")
SPARSE = 4  # OpenCV's time on a video hardly varies, so it takes only one frame in so many


@section("Against OpenCV")
def headline(inputs: Inputs) -> Rows:
    """Default settings, with `threshold=0`, and `track` on video. The peer is OpenCV's
    `HOGDescriptor.detectMultiScale` with `winStride=(8, 8)`, `padding=(16, 16)` and `scale=1.05`;
    on video it takes every fourth frame. *Scan* is how much faster our `sliding` is than that, and
    *search* how much faster `active` is again. OpenCV's responses on a full scan give DR 0.756,
    0.760 and 0.704 on the first three sets, and MR 0.426, 0.336 and 0.442. `rundle` is 1080p.
    """
    yield "Set", "Detector", "DR", "MR", "ms", "Faster by", "Scan × search"
    for name in ("inria/test", *VIDEOS):
        images, is_video = decoded(labels := labelled(inputs.data / name)), name in VIDEOS
        detectors = ["channels", "hog"][: 1 if "rundle" in name else 2]
        contenders = [
            warmed(detector, sampler=sampler, track=is_video and sampler == "active")
            for detector in detectors
            for sampler in ("active", "sliding")
        ]
        every = SPARSE if is_video else 1
        results, times = take_turns(
            images, [*contenders, opencv_scan(every)], FRAME_RATES.get(name, 10)
        )
        peer = times[-1, ::every].mean()
        for number, detector in enumerate(detectors):
            accuracy = score(labels, results[2 * number])
            ms, scan = times[2 * number : 2 * number + 2].mean(axis=1)
            yield (
                *(name.removeprefix("video/"), f"`{detector}`", f"{accuracy.dr:.3f}"),
                *(
                    f"{accuracy.mr:.3f}",
                    f"{ms:.1f}",
                    f"{peer / ms:.0f}×",
                    f"{peer / scan:.1f}×{scan / ms:.1f}",
                ),
            )


@section("Accuracy against time")
def plot(inputs: Inputs) -> Rows:
    """The README's plot: mean AP for people, and the geometric mean of the times, over
    `stadtmitte`, `sunnyday` and `rundle`. A point is AP/ms, from the least budget or size up. Whole
    frames are 160, 224, 320, 416 and 640 px long.
    """
    model = inputs.network
    people = {"targets": ["person"], "track": True}
    curves = {
        "channels, searched": [warmed(track=True, budget=x) for x in (1 / 100, 1 / 48, 0, 1 / 4)],
        "channels, full scan": [warmed(sampler="sliding")],
        "hog, searched": [warmed("hog", track=True, budget=x) for x in (1 / 48, 0)],
        "YOLOX-nano, searched": [warmed(network(model), budget=x, **people) for x in (24, 0, 120)],
        "YOLOX-nano, whole": [whole_frame(model, x) for x in (160, 224, 320, 416, 640)],
        "OpenCV's HOG scan": [warmed("hog", sampler="sliding")],
    }
    contenders = [detect for curve in curves.values() for detect in curve]
    aps, logs = np.zeros((2, len(contenders)))
    for name in VIDEOS:
        images = decoded(labels := labelled(inputs.data / name))
        results, times = take_turns(images, [*contenders, opencv_scan(16)], FRAME_RATES[name])
        # OpenCV's own grouping gives no comparable scores, so its time gets our full scan's AP.
        times[-2] = times[-1, ::16].mean()
        aps += [score(labels, found).ap / len(VIDEOS) for found in results[:-1]]
        logs += np.log(times[:-1].mean(axis=1)) / len(VIDEOS)

    yield "Search", "Points"
    points, series = iter(zip(np.exp(logs), aps, strict=True)), {}
    for name, curve in curves.items():
        times, values = series[name] = tuple(zip(*(next(points) for _ in curve), strict=True))
        yield name, ", ".join(f"{ap:.2f}/{ms:.1f}" for ms, ap in zip(times, values, strict=True))
    default = tuple(axis[2] for axis in series["channels, searched"])
    path, title = DOCS / "images/accuracy_against_time.png", "People in three videos, one thread"
    plot_against_time(series, path, "Average precision", title, {"the default": default})


@section("A smaller budget")
def budgets(inputs: Inputs) -> Rows:
    """`channels` with a quarter of the default budget, beside the default."""
    yield "Set", "Share of the time", "MR"
    for name in ("inria/test", "video/sunnyday"):
        images = decoded(labels := labelled(inputs.data / name))
        contenders = [warmed(track=name in VIDEOS, budget=x) for x in (0, 1 / 48)]
        results, times = take_turns(images, contenders, FRAME_RATES.get(name, 10))
        default, quarter = (score(labels, found).mr for found in results)
        yield name, f"{times[1].sum() / times[0].sum():.0%}", f"{quarter:.3f}, from {default:.3f}"


@section("`hog`'s responses")
def responses(inputs: Inputs) -> Rows:
    """Over every window of the images at their own size."""
    yield "Set", "Largest difference from OpenCV"
    peer, pipeline, largest = opencv_hog(), Pipeline("hog", sampler="sliding", max_height=96), 0.0
    for image in decoded(labelled(inputs.data / "inria/test")):
        trace = pipeline.detect(image).trace
        corners, theirs = peer.detect(image, -100, (8, 8), (16, 16))
        ours = trace.responses[np.lexsort(trace.windows[:, 1:].T)]
        largest = max(largest, np.abs(ours - theirs.ravel()[np.lexsort(corners.T)]).max())
    yield "inria/test", f"{largest:.4f}"

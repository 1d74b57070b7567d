"""YOLOX-nano under the search, beside the same network on every whole frame."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from common import FRAME_RATES, Inputs, Rows, decoded, delays, labelled, section, take_turns, warmed

from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.detectors.networks import PADDING
from active_sampling_ros.detectors.onnx import OnnxDetector
from active_sampling_ros.evaluation import (
    ByOverlap,
    ClassDetections,
    labels_to_score,
    mean_ap,
    score,
    score_classes,
)
from active_sampling_ros.evaluation.labels import LabelledSet
from active_sampling_ros.geometry.boxes import ious
from active_sampling_ros.geometry.fusion import distinct
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.media.images import list_images, read_image

PEER_SIDE = 640
SIDES = (256, 320, 416, 512, PEER_SIDE)
ROOM_MEN = 2

network = cache(OnnxDetector)


def whole_frame(model: str, side: int) -> Callable[..., ClassDetections]:
    """The peer: the frame at this longer side, padded only to whole blocks."""
    detector = network(model)

    def detect(image: np.ndarray, **_: Any) -> ClassDetections:
        height, width = image.shape[:2]
        scale = side / max(height, width)
        small = cv2.resize(image, (round(width * scale), round(height * scale)))
        below, beside = -small.shape[0] % 32, -small.shape[1] % 32
        small = cv2.copyMakeBorder(small, 0, below, 0, beside, 0, value=(PADDING,) * 3)
        boxes, scores, classes = detector.predict(small)
        boxes = np.clip(boxes / scale, 0, (width, height) * 2).astype(float)
        found = Objects(boxes, scores.astype(float), classes)
        boxes, scores, classes = found.take(distinct(found))
        labels = detector.known_labels()
        return ClassDetections(boxes, scores, [labels[number] for number in classes], labels)

    detect(np.zeros((64, 64, 3), np.uint8))
    return detect


def searched(model: str, **settings: Any) -> Callable[..., Any]:
    return warmed(network(model), **{"targets": ["person"], **settings})


def people_ap(labels: LabelledSet, results: list) -> float:
    return score(labels.select("person"), results, ByOverlap()).ap


@section("A network on video")
def videos(inputs: Inputs) -> Rows:
    """YOLOX-nano with `targets=["person"]` and `track`. The peer runs it on every whole frame at
    640 px, without square padding. The *best size* is the fastest of 256, 320, 416, 512 and 640 px
    that reaches our AP, or else the most accurate. A person is *in time* if we report them within
    0.2 s or two frames of the peer. The constants for video were chosen on these four.
    """
    yield "Video", "AP", "Peer's", "ms", "p95", "Against the peer", "the best size", "In time"
    ratios = []
    for name, rate in FRAME_RATES.items():
        labels = labelled(inputs.data / name)
        ours = searched(inputs.network, track=True)
        contenders = [ours, *(whole_frame(inputs.network, side) for side in SIDES)]
        results, times = take_turns(decoded(labels), contenders, rate)
        (ap, *aps), (ms, *others) = [people_ap(labels, x) for x in results], times.mean(axis=1)
        best = next((n for n, each in enumerate(aps) if each >= ap), int(np.argmax(aps)))
        ratios.append((others[-1] / ms, others[best] / ms))
        late = np.array(list(delays(labels, results[-1], results[0], ByOverlap())))
        yield (
            *(name.removeprefix("video/"), f"{ap:.3f}", f"{aps[-1]:.3f}", f"{ms:.1f}"),
            *(f"{np.percentile(times[0], 95):.1f}", f"{ratios[-1][0]:.1f}×"),
            f"{ratios[-1][1]:.1f}× ({SIDES[best]})",
            f"{np.sum(late <= max(0.2 * rate, 2))}/{len(late)}",
        )
    means = np.exp(np.log(ratios).mean(axis=0))
    yield "Geometric mean", "", "", "", "", *(f"{mean:.1f}×" for mean in means), ""


@section("A network on stills")
def stills(inputs: Inputs) -> Rows:
    """The same without `track`, with constants chosen on `coco/train`. For `streets`, the peer's
    time is that of SAHI's 19 runs at 416 px, whose AP is reported as 0.77.
    """
    yield "Set", "AP", "Peer's", "ms", "Faster by"
    peer, known = whole_frame(inputs.network, PEER_SIDE), network(inputs.network).known_labels()
    labels = labelled(inputs.data / "coco/test")
    contenders = [peer, searched(inputs.network), searched(inputs.network, targets=[])]
    (theirs, people, everything), times = take_turns(decoded(labels), contenders)
    shared = labels_to_score(labels, known, ())
    for name, measure, results, ms in [
        ("people", partial(people_ap, labels), people, times[1].mean()),
        (
            "all classes",
            lambda x: mean_ap(score_classes(shared, x, ByOverlap())),
            everything,
            times[2].mean(),
        ),
    ]:
        figures = (f"{measure(results):.3f}", f"{measure(theirs):.3f}", f"{ms:.1f}")
        yield f"coco/test, {name}", *figures, f"{times[0].mean() / ms:.1f}×"

    tile = whole_frame(inputs.network, 416)

    def nineteen_runs(image: np.ndarray, **_: Any) -> None:
        for _ in range(19):
            tile(image[:416, :416])

    labels = labelled(inputs.data / "streets")
    (found, _), times = take_turns(decoded(labels), [searched(inputs.network), nineteen_runs])
    ms, sliced = times.mean(axis=1)
    yield "streets", f"{people_ap(labels, found):.3f}", "", f"{ms:.1f}", f"{sliced / ms:.1f}×"


def empty_scene(count: int) -> list[np.ndarray]:
    """The background of the demo's clip, with a camera's noise."""
    background, random = np.median(read_clip(), axis=0), np.random.default_rng(0)
    noisy = (background + random.normal(0, 2, background.shape) for _ in range(count))
    return [image.clip(0, 255).astype(np.uint8) for image in noisy]


@section("A network in other cases")
def cases(inputs: Inputs) -> Rows:
    """With `track`. The empty scene is the background of the demo's clip, with noise."""
    yield "Case", "Result"
    model, images = inputs.network, empty_scene(120)
    for rate in (10, 30):
        contenders = [searched(model, track=True), whole_frame(model, PEER_SIDE)]
        ms, peer = take_turns(images, contenders, rate)[1].mean(axis=1)
        yield f"An empty scene at {rate} Hz", f"{ms:.1f} ms, {peer / ms:.0f}× the peer"

    room = [read_image(path) for path in list_images(inputs.data / "room/images")]
    (results,), _ = take_turns(room, [searched(model, track=True, threshold=0.5)])
    both = sum(len(x.boxes) >= ROOM_MEN and ious(x.boxes[0], x.boxes[1]) < 0.3 for x in results)
    yield "room, frames with both men", f"{np.sum(both)} of {len(room)}"

    labels = labelled(inputs.data / "video/rundle")
    timed = searched(model, track=True, deadline_ms=10)
    (results,), times = take_turns(decoded(labels), [timed], FRAME_RATES["video/rundle"])
    ap, p95 = people_ap(labels, results), np.percentile(times, 95)
    yield "rundle, `deadline_ms=10`", f"AP {ap:.3f}, p95 {p95:.1f} ms"

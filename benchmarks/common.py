"""What the benchmarks share: labelled sets, and a race against OpenCV's scan."""

import gc
import itertools
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from active_sampling_ros import Pipeline
from active_sampling_ros.cli.main import main as tool
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.evaluation import load_labels
from active_sampling_ros.evaluation.labels import LabelledSet
from active_sampling_ros.evaluation.matching import Rule, match, matching_rule
from active_sampling_ros.evaluation.runs import Run
from active_sampling_ros.runtime.threads import limit_library_threads

DOCS = Path(__file__).parents[1] / "docs"
FRAME_RATES = {"video/stadtmitte": 25, "video/sunnyday": 14, "video/pets": 7, "video/rundle": 30}
TURN = 16  # frames that each contender takes in a row, so that all see the same machine
Rows = Iterable[Sequence[object]]  # the first is the table's head


class Inputs(NamedTuple):
    data: Path  # the folder of labelled sets
    network: str  # the `model` of YOLOX-nano


Measure = Callable[[Inputs], Rows]


class Section(NamedTuple):
    name: str
    title: str
    measure: Measure


SECTIONS: list[Section] = []


def section(title: str) -> Callable[[Measure], Measure]:
    """Make a function's table a section of the page of figures. Its docstring is the method."""

    def add(measure: Measure) -> Measure:
        SECTIONS.append(Section(f"{measure.__module__}.{measure.__name__}", title, measure))
        return measure

    return add


def labels_of(folder: Path) -> Path:
    return folder / "labels" if (folder / "labels").is_dir() else folder / "labels.csv"


def labelled(folder: Path) -> LabelledSet:
    """A folder with images/, and labels.csv or labels/."""
    return load_labels(folder / "images", labels_of(folder))


def decoded(labels: LabelledSet) -> list[np.ndarray]:
    return [item.read() for item in labels]


def opencv_hog() -> "cv2.HOGDescriptor":
    peer = cv2.HOGDescriptor()
    peer.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
    return peer


def opencv_scan(every: int = 1) -> Callable[..., Any]:
    """A contender that scans one frame in `every`."""
    peer, frames = opencv_hog(), itertools.count()
    scan = partial(peer.detectMultiScale, winStride=(8, 8), padding=(16, 16), scale=1.05)
    scan(np.zeros((160, 160, 3), np.uint8))
    return lambda image, **_: next(frames) % every or scan(image)


def warmed(*detector: Any, **settings: Any) -> Callable[..., Any]:
    """A contender that is a pipeline. Unless told otherwise, it reports every peak."""
    pipeline = Pipeline(*detector, **{"threshold": 0, **settings})
    pipeline.warm_up()
    return pipeline.detect


def take_turns(
    images: list[np.ndarray], contenders: list[Callable[..., Any]], rate: float = 10
) -> tuple[list[list[Any]], np.ndarray]:
    """What each contender makes of each image and its `time`, and its milliseconds."""
    results: list[list[Any]] = [[] for _ in contenders]
    milliseconds = np.empty((len(contenders), len(images)))
    for start in range(0, len(images), TURN):
        gc.freeze()  # or one contender would pay for a collection of everybody's results
        for number, detect in enumerate(contenders):
            for frame in range(start, min(start + TURN, len(images))):
                began = time.perf_counter()
                results[number].append(detect(images[frame], time=frame / rate))
                milliseconds[number, frame] = 1000 * (time.perf_counter() - began)
    return results, milliseconds


def race(images: list[np.ndarray], trials: list[dict[str, Any]]) -> tuple[list[Run], float]:
    """Each trial's run, and OpenCV's mean milliseconds."""
    pipelines = [Pipeline(threshold=0, **trial) for trial in trials]
    for pipeline in pipelines:
        pipeline.warm_up()
    runs = [Run(pipeline.settings) for pipeline in pipelines]
    contenders = [partial(run.record, each) for run, each in zip(runs, pipelines, strict=True)]
    return runs, float(take_turns(images, [*contenders, opencv_scan()])[1][-1].mean())


def delays(
    labels: LabelledSet, peer: list, ours: list, rule: Rule | None = None
) -> Iterator[float]:
    """For each person whom the peer first reports after frame 0, how many frames later we do."""

    def people(results: list) -> list[set[object]]:
        reported = []
        for item, found in zip(labels, results, strict=True):
            sure = (found.scores >= 0.5) & (np.array(found.labels, str) == "person")
            rows = match(found.boxes[sure], found.scores[sure], item, rule or matching_rule(labels))
            reported.append({item.tracks[row] for row in rows if row >= 0})
        return reported

    theirs, own = people(peer), people(ours)
    for person in set().union(*theirs) - theirs[0]:
        first = next(frame for frame, seen in enumerate(theirs) if person in seen)
        yield next(
            (max(frame - first, 0) for frame, seen in enumerate(own) if person in seen), np.inf
        )


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """What `work` returns, and the peak resident megabytes of a process that does nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_with_peak_memory, work, *arguments).result()


def _with_peak_memory(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    limit_library_threads(1)
    result = work(*arguments)
    kibibytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return result, int(kibibytes) * 1024 / 1e6


def seconds_in_tool(*arguments: object, output: Any = None) -> float:
    start = time.perf_counter()
    with redirect_stdout(output or sys.stderr):
        if tool([*map(str, arguments)]):
            raise RuntimeError(f"active-sampling failed with {arguments}")
    return time.perf_counter() - start


def trained(folder: Path, detector: str, *flags: str) -> tuple[Model, list[str]]:
    """The model that `train` makes on two threads, and the minutes and gigabytes that it took."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "model.npz")
        data = [folder / "images", "--labels", labels_of(folder), "--out", out]
        command = ["train", *data, "--detector", detector, "--threads", 2, *flags]
        seconds, megabytes = in_new_process(seconds_in_tool, *command)
        return Model.load(out), [f"{seconds / 60:.1f}", f"{megabytes / 1000:.1f}"]

"""Training a fast detector on a network's labels."""

import io
import tempfile
from pathlib import Path

import numpy as np
from common import decoded, labelled, seconds_in_tool, section

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation import score
from active_sampling_ros.evaluation.runs import Run

FPS, TRAINING_FRAMES, TEST_FRAMES = 7, 140, 60


@section("Training on a network's labels")
def pets(inputs):
    """[The recipe](tool.md#a-fast-detector-with-no-labelling) on `video/pets`. YOLOX-nano labels
    the first 140 frames. The last 60 are scored against the set's own labels, with `track`. The
    scene is the same, and so are some of the people.
    """
    yield "Detector", "AP", "MR", "ms", "Minutes to make"
    whole = labelled(inputs.data / "video/pets")
    truth = whole.subset(range(len(whole) - TEST_FRAMES, len(whole)))
    with tempfile.TemporaryDirectory() as scratch:
        labels, model = Path(scratch, "set"), Path(scratch, "people.npz")
        seconds = seconds_in_tool(
            *("detect", inputs.data / "video/pets/images", "--frames", TRAINING_FRAMES),
            *("--model", inputs.network, "--targets", "person", "--sampler", "sliding"),
            *("--save-labels", labels, "--format", "yolo"),
            output=io.StringIO(),
        )
        seconds += seconds_in_tool("train", labels, "--out", model, "--threads", 2)
        network = {"model": inputs.network, "targets": ["person"]}
        trials = {
            "YOLOX-nano, whole frames": ({**network, "sampler": "sliding"}, ""),
            "YOLOX-nano, searched": (network, ""),
            "`channels`, as shipped": ({"min_height": 50}, ""),
            "`channels`, trained": ({"model": str(model)}, f"{seconds / 60:.1f}"),
        }
        images = decoded(truth)
        for name, (settings, minutes) in trials.items():
            pipeline = Pipeline(threshold=0, track=True, **settings)
            pipeline.warm_up()
            run = Run(pipeline.settings)
            for index, image in enumerate(images):
                run.record(pipeline, image, index / FPS)
            accuracy, time = score(truth, run.detections), np.mean(run.milliseconds)
            yield name, f"{accuracy.ap:.3f}", f"{accuracy.mr:.3f}", f"{time:.1f}", minutes

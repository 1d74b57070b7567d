"""What the samplers save a plugin."""

import runpy
from copy import copy
from pathlib import Path

import cv2
import numpy as np
from common import section

from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.detectors.fitting import fit_pattern
from active_sampling_ros.evaluation import score
from active_sampling_ros.evaluation.labels import Label, LabelledImage, LabelledSet
from active_sampling_ros.evaluation.runs import sweep

EXAMPLE = Path(__file__).parents[1] / "examples/ball_detector/ball_detector.py"


def frames_with_balls(count, seed):
    """Frames of the shipped clip at 320x240, each with two balls drawn on it."""
    random, images, truth = np.random.default_rng(seed), [], []
    for frame in read_clip()[:: 80 // count][:count]:
        image, labels = cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA), []
        for left in (0, 160):
            side = int(24 * 3 ** random.random())
            x, y = random.integers((left + 12, 12), (left + 148 - side, 228 - side)).tolist()
            centre = (x + side // 2, y + side // 2)
            cv2.circle(image, centre, side // 2, (20, 120, 240), -1)
            labels.append(Label("ball", (x, y, x + side, y + side)))
        images.append(image)
        truth.append(LabelledImage(Path(), tuple(labels)))
    return images, LabelledSet(truth)


@section("The example plugin")
def plugin(_):
    """20 frames of the shipped clip at 320×240, with two balls drawn on each. All settings are the
    defaults. The last row has a pattern from `fit-pattern`.
    """
    yield "Sampler", "Pattern", "Recall", "False boxes", "Windows", "ms"
    plain = runpy.run_path(str(EXAMPLE))["BallDetector"]()
    fitted = copy(plain)
    fitted.pattern = fit_pattern(plain, frames_with_balls(4, seed=1)[0])
    images, truth = frames_with_balls(20, seed=0)
    samplers = [{"sampler": name} for name in ("sliding", "mspw", "paper", "active")]
    for name, detector, trials in [("default", plain, samplers), ("fitted", fitted, samplers[-1:])]:
        for run in sweep(images, trials, detector):
            rates = score(truth, run.detections).at_threshold(0.5)
            yield (
                *(f"`{run.settings.sampler}`", name, *(f"{rate:.2f}" for rate in rates)),
                *(f"{run.share:.1%}", f"{np.mean(run.milliseconds):.0f}"),
            )

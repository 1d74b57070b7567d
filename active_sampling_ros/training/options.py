"""The options of training, each declared once. Keywords and flags come from here."""

from __future__ import annotations

import os
from dataclasses import dataclass

from active_sampling_ros.declarations import Declared, option


@dataclass(frozen=True)
class Options(Declared):
    """What every detector's training takes. A trainer with more options subclasses this."""

    rotate: bool = option(False, "The objects are seen at any angle, as from above.")
    object_size: float = option(
        0.0,
        "The usual length of an object's longer side, in pixels. 0 takes it from the labels.",
        range=(0, 65535),
    )
    rounds: int = option(0, "The most rounds. 0 is the detector's own.", range=(0, 4096))
    effort: float = option(
        1.0, "Scales how much is sampled and searched, and so the time.", range=(0.01, 4)
    )
    validation_share: float = option(
        0.2, "The share of the images that is held out.", range=(0.01, 0.9)
    )
    hold_out: str = option(
        "", "Hold out the images whose paths end like this instead, such as 'site2/*'."
    )
    radius: float = option(
        0.0,
        "Validate by distance: a detection within this many pixels of a label is right."
        " 0 chooses the rule as evaluate does.",
        range=(0, 65535),
    )
    credit: str = option("", "Where the images came from, and on what terms. The model keeps it.")
    threads: int = option(
        min(os.cpu_count() or 1, 8), "How many threads train. The model is the same.", range=(1, 64)
    )
    seed: int = option(0, "The same seed gives the same model.", range=(0, 2**32 - 1))

"""Every setting, declared once. Keywords, command-line flags and ROS parameters come from here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from active_sampling_ros.declarations import Declared, option
from active_sampling_ros.errors import InputError


@dataclass(frozen=True)
class Settings(Declared):
    """A complete, valid choice of settings."""

    detector: str = option(
        "channels", "The detector plugin: channels, hog, hos, onnx or your own.", live=False
    )
    model: str = option(
        "",
        "A .npz or .onnx file, which chooses its own detector, or yolox-nano, which is downloaded"
        " once. Empty means the one that the plugin ships.",
        live=False,
    )
    sampler: str = option(
        "active", "How windows are chosen.", choices=("active", "paper", "mspw", "sliding")
    )
    budget: float = option(
        0.0,
        "The most windows scored in a frame: a count above 1, a share of a full scan up to 1,"
        " or 0 for the sampler's own default.",
        range=(0, 1e9),
    )
    deadline_ms: float = option(
        0.0, "Stop searching after this long and report what was found. 0 is off.", range=(0, 3.6e6)
    )
    threshold: float = option(0.5, "The lowest score reported, a probability.", range=(0, 1))
    targets: tuple[str, ...] = option((), "The labels to report. Empty is all.", kind=list)
    min_height: float = option(
        0.0,
        "The smallest object height searched, in pixels. 0 is the detector's own;"
        " less than that enlarges the frame.",
        range=(0, 65535),
    )
    max_height: float = option(
        0.0,
        "The largest object height searched, in pixels. 0 is the detector's own.",
        range=(0, 65535),
    )
    region: tuple[float, float, float, float] = option(
        (0.0, 0.0, 1.0, 1.0),
        "The part of the frame searched: xmin, ymin, xmax, ymax as shares of it.",
        range=(0, 1),
    )
    track: bool = option(
        False, "Carry what was learned in one frame into the next, and keep identities."
    )
    camera_height_m: float = option(
        0.0, "The camera's height above level ground, for positions. 0 is unknown.", range=(0, 1e4)
    )
    camera_pitch_deg: float = option(0.0, "How far the camera looks down.", range=(-90, 90))
    camera_roll_deg: float = option(
        0.0, "How far the camera's right side is turned down.", range=(-180, 180)
    )
    threads: int = option(1, "How many threads search a frame.", range=(1, 64))
    seed: int = option(0, "Seeds the samplers that draw at random.", range=(0, 2**32 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.max_height < self.min_height:
            raise InputError(
                f"min_height ({self.min_height:g}) must not exceed max_height ({self.max_height:g})"
            )
        xmin, ymin, xmax, ymax = self.region
        if xmin >= xmax or ymin >= ymax:
            raise InputError(f"region must have xmin < xmax and ymin < ymax, not {self.region}")

    @property
    def mount(self) -> tuple[float, float, float]:
        return self.camera_height_m, self.camera_pitch_deg, self.camera_roll_deg

    def changed(self, **changes: Any) -> Settings:
        """Return these settings with `changes`, or raise InputError."""
        names = [declaration.name for declaration in DECLARATIONS]
        for name in changes:
            if name not in names:
                raise InputError(f"there is no setting {name!r}; there are {', '.join(names)}")
        return replace(self, **changes)


DECLARATIONS = tuple(Settings.declarations())

"""Every parameter of the node. Launch files read this too, so it imports neither ROS nor numba."""

from __future__ import annotations

from dataclasses import replace

from active_sampling_ros.declarations import Declaration
from active_sampling_ros.settings import DECLARATIONS

# What only a node has.
OPTIONS = (
    Declaration("autostart", bool, True, "Configure and activate without a manager.", live=False),
    Declaration(
        "image_transport",
        str,
        "raw",
        "Whether to take image_raw or image_raw/compressed.",
        choices=("raw", "compressed"),
        live=False,
    ),
    Declaration("max_rate", float, 0.0, "The most frames searched a second. 0 is off.", (0, 1e4)),
)
# A node changes the settings that a Pipeline cannot, by loading another.
PARAMETERS = {
    **{setting.name: replace(setting, live=True) for setting in DECLARATIONS},
    **{option.name: option for option in OPTIONS},
}

"""The options that only Hit-or-Shift has. Radii are in working pixels."""

from dataclasses import dataclass

from active_sampling_ros.detectors.hos.hypotheses import KERNELS, MAX_KERNEL_RADIUS
from active_sampling_ros.training import Options, option
from active_sampling_ros.training.hos.bound import LOSSES
from active_sampling_ros.training.hos.grammar import GRAMMARS

ROUNDS = 300


@dataclass(frozen=True)
class HosOptions(Options):
    loss: str = option("smooth", "The loss on the background.", choices=LOSSES)
    kernel: str = option("cylindrical", "The correlation kernel.", choices=KERNELS)
    grammar: str = option("rich", "Where weak hypotheses come from.", choices=GRAMMARS)
    working_size: float = option(
        20.0, "Images are resized so that objects are this long.", range=(4, 64)
    )
    kernel_radius: float = option(
        0.0,
        "How far a prediction is felt. 0 is the kernel's own.",
        range=(0, MAX_KERNEL_RADIUS),
    )
    clear_radius: float = option(
        0.0,
        "How far from a label the background begins. 0 follows the matching radius.",
        range=(0, 64),
    )

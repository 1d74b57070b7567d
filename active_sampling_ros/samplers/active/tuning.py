"""The constants of `active`, as one record. To try others:

pipeline.sampler = ActiveSampler(Tuning(acquisition_threshold=0.02))
"""

from __future__ import annotations

from dataclasses import dataclass

from active_sampling_ros.errors import require_number

MAX_EVIDENCE, MAX_LEVEL_STEPS = 16, 4  # what the posterior's kernels have room for


@dataclass(frozen=True)
class Tuning:
    """The defaults were chosen on INRIA Person's training images, and those for video on two clips.

    None is particular to a detector. Lengths are in the *widths* of its response pattern, and
    responses in the pattern's *deviations*. Costs are shares of a *cold* window's, one with none of
    its features ready. The *budget ratio* is the budget over the default one.
    """

    # The budget
    default_share: float = 1 / 12  # of a full scan
    least_budget: int = 150  # the default on a small frame
    exploration_share: float = 0.8  # of the budget, at most
    exploration_exponent: float = 0.3  # of the budget ratio, by which that share falls
    video_share: float = 1 / 3  # of a still's exploration, in a frame that follows on
    level_frames: float = 18.0  # or more, so that every level has a turn in this many frames
    lean_ratio: float = 0.0  # below this budget ratio, that share grows, as time falls no further
    round_share: float = 1 / 4  # of what is left: the seeds that turn out best need the rest

    # The coarse grid
    grid_spacing: float = 0.9  # the side of a square of the checkerboard
    level_spacing: float = 1.1  # between the levels that it lies on
    still_density: float = 1.0  # a still, which gets no second chance, has this many times as many
    level_exponent: float = 0.35  # of the budget ratio, by which the levels' spacing grows
    level_ceiling: float = 1.6  # the most that it grows by, lest a size go unseen
    size_exponent: float = 1.5  # a window is likelier to hold an object by this power of its size
    small_level: float = 0.04  # a level with less than this share of the grid gets a second look
    tile_side: int = 4  # in windows: neighbouring tiles compute the features at their seam twice

    # Attention. A share is of the cells under a window's box.
    least_texture: float = 0.4  # the share that have an edge
    least_change: float = 0.3  # and that have changed,
    change_floor: float = 4.0  # by this many grey levels
    change_ratio: float = 2.0  # and this many times the frame's median,
    change_seconds: float = 0.2  # within this time,
    change_frames: float = 3.5  # or this many frames
    busy: float = 0.08  # the share of the frame that must have changed for the ground to count
    ground_band: float = 2.0  # deviations on either side of the ground's line
    ground_seconds: float = 3.0  # for which a detection speaks for that line
    ground_evidence: float = 8.0  # how many independent objects those detections count for
    ground_scatter: tuple[float, float] = (
        0.2,
        0.015,
    )  # about it: shares of an object, and the frame
    unknown_line: tuple[float, ...] = (0.5, 0.5, 1.0, 3.0)  # horizon, slope, and their deviations
    horizon_error: float = 0.04  # of a mounted camera's, as a share of the frame
    stature: float = 0.2  # the share by which people's heights differ, children among them
    thorough_seconds: float = 0.6  # after which a tile's next visit is thorough

    # Seeds
    seed_floor: float = 0.5  # a seed has risen at least this far from the background to the goal
    seed_floor_exponent: float = 0.1  # of the budget ratio: on a sparser grid, objects show less
    clear_margin: float = 0.5  # by which a response is clearly above another, or above the goal

    # Acquisition: a window's value is its probability of being a peak, over its cost
    acquisition_threshold: float = 0.005  # the least value that is scored, at the default budget
    threshold_growth: float = 1.6  # in each round: late rounds cost much and find little
    pixel_growth: float = 1.1  # the same, for a detector whose stride is one pixel
    threshold_ceiling: float = 3.0  # where that growth ends
    threshold_exponent: float = 0.5  # of a budget ratio below 1, by which the threshold rises
    overhead: float = 0.15  # the sampler's own cost for each window
    cheap: float = 0.3  # a window that costs less goes along with its seed's best one,
    runner_up: float = 0.4  # if it has at least this share of that one's value
    video_value: float = 0.5  # of a window's value on a still, since the next frame looks again
    settled_value: float = 0.1  # of its value, if it would only better a video's clear object

    # The posterior
    reach: float = 2.2  # observations further apart say little about each other
    evidence: int = MAX_EVIDENCE  # the nearest observations, which a prediction rests on
    level_steps: int = 2  # levels with candidates above a seed, and as many below
    neighbourhood: float = 1.0  # delta of equation 2
    video_neighbourhood: float = 1.0  # a wider one leaves fewer seeds: the next frame climbs on
    video_level_steps: int = 3  # at most
    video_half_strides: int = 1  # or 0: they share no features, and the tracker smooths boxes
    goal: float = 0.5  # a peak is worth finding from this far above tau
    steepness: float = 2.2  # of the logistic curve from a z-score to a probability
    prior_strength: float = 2.0  # trust in the pattern's deviation, as a number of observations

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            for number in value if isinstance(value, tuple) else [value]:
                require_number(name, number, 0, 1e6)
        require_number("evidence", self.evidence, 1, MAX_EVIDENCE, whole=True)
        for name in ("level_steps", "video_level_steps"):
            require_number(name, getattr(self, name), 1, MAX_LEVEL_STEPS, whole=True)
        require_number("tile_side", self.tile_side, 1, whole=True)
        require_number("threshold_ceiling", self.threshold_ceiling * self.overhead, 0, 0.49)
        require_number("still_density", self.still_density, 0.1)
        require_number("reach", self.reach, 0.1)


# Where features are nearly all of the cost, as for `hog`, the grid lies on few levels. Refinement
# must then make up for that, under a small budget too.
COSTLY = 150.0  # a cold window's cost, in ready ones, from which this holds
FOR_COSTLY_FEATURES = Tuning(
    level_spacing=1.8,
    level_exponent=0,
    level_steps=4,
    threshold_exponent=0,
    threshold_growth=2.05,
    ground_band=1.6,
    video_neighbourhood=1.3,
    video_half_strides=0,
)
# A detector that corrects its boxes needs a window near each object, and not its very peak.
FOR_REGRESSED_BOXES = Tuning(
    acquisition_threshold=0.1,
    video_value=0.125,
    still_density=1.5,
    reach=1.7,
    least_texture=0.3,
    ground_band=1.6,
    video_neighbourhood=1.3,
    video_half_strides=0,
    lean_ratio=0.25,
    seed_floor_exponent=0,
    threshold_exponent=1.0,
    threshold_ceiling=1.2,
)
USUAL = Tuning()


def suited_to(cold_cost: float, regresses_boxes: bool) -> Tuning:
    if regresses_boxes:
        return FOR_REGRESSED_BOXES
    return FOR_COSTLY_FEATURES if cold_cost > COSTLY else USUAL

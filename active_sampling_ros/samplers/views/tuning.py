"""The constants with which `active` chooses a network's views, as one record."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ViewTuning:
    """Values are in objects: 1 is a doubtful object seen clearly. Sizes are shares of the frame's
    longer side, for a square of the object's area. Costs are in blocks.
    """

    default_budget: int = 480  # a frame seldom needs it all
    level_step: float = 2 ** (1 / 3)
    least_level: int = 96
    margin: float = 0.15  # of its sides: the context that a network needs around an object
    spending_price: float = 0.1  # of the usual price, when the user has set a budget to spend

    # Stills
    glance: int = 352  # the level of the first look, which takes in the whole frame
    glance_share: float = 0.25  # of a budget that the user has set, if that buys a finer one
    still_price: float = 0.0008  # of a block
    certainty: float = 0.95  # a look at an object is worth 2 √score · (1 - certainty · score)
    neighbour_size: float = 0.6  # of an object's: smaller ones tend to be near it
    neighbourhood: float = 0.5  # within this share of its sides
    neighbour_value: float = 0.5  # of a look for them, times its score

    # Video
    video_price: float = 0.011
    pace: float = 40.0  # blocks in a frame that double the price, which spreads the work
    usual_run: float = 24.0  # blocks
    newcomer_sizes: tuple[float, ...] = (0.04, 0.08, 0.18)
    newcomer_values: tuple[float, ...] = (0.1, 0.3, 0.5)  # of a clear look for each, everywhere
    latency: float = 0.2  # seconds in which what such a look has shown fades to 1/e,
    least_frames: float = 5.0  # but no fewer frames than this
    neglect_seconds: float = 0.6  # without a look, which double its value; that grows as the square
    neglect_rate: float = 25.0  # Hz: a slower camera's frames count as if they came at this rate
    edge_gain: float = 2.0  # on a look's value, at the frame's sides
    habit_gain: float = 15.0  # on that value, in rows where objects of the size have been
    habit_seconds: float = 3.0  # for how long those are remembered
    change_gain: float = 2.0  # on that value, for each unit of change that no object explains
    change_fading: float = 0.5  # and how much faster the last look fades for it

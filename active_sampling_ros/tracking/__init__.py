"""What lasts from frame to frame: a prior before the search, and identities after it."""

from active_sampling_ros.tracking.tracker import Tracker

__all__ = ["Tracker"]

"""Saving what a detector found as labels, which other tools and `load_labels` read."""

from active_sampling_ros.evaluation.saving.destination import Destination
from active_sampling_ros.evaluation.saving.formats import FORMATS
from active_sampling_ros.evaluation.saving.saver import LabelSaver

__all__ = ["FORMATS", "Destination", "LabelSaver"]

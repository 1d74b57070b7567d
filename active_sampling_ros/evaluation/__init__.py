"""Labelled images, and how well a detector does on them."""

from active_sampling_ros.evaluation.classes import labels_to_score, mean_ap, score_classes
from active_sampling_ros.evaluation.formats import load_labels
from active_sampling_ros.evaluation.labels import LabelledImage, LabelledSet
from active_sampling_ros.evaluation.matching import ByDistance, ByOverlap, matching_rule
from active_sampling_ros.evaluation.metrics import Accuracy, ClassDetections, Detections, score

__all__ = [
    "Accuracy",
    "ByDistance",
    "ByOverlap",
    "ClassDetections",
    "Detections",
    "LabelledImage",
    "LabelledSet",
    "labels_to_score",
    "load_labels",
    "matching_rule",
    "mean_ap",
    "score",
    "score_classes",
]

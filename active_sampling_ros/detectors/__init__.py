"""Detectors. Everything that a plugin needs can be imported from here."""

from active_sampling_ros.detectors.contract import Calibration, Detector, Frame
from active_sampling_ros.detectors.crops import CropDetector
from active_sampling_ros.detectors.networks import BoxDetector
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.windows import Geometry

__all__ = [
    "BoxDetector",
    "Calibration",
    "CropDetector",
    "Detector",
    "Frame",
    "Geometry",
    "ResponsePattern",
]

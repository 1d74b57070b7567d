"""What the trainers of window classifiers share: `hog` and `channels`."""

from active_sampling_ros.training.classifier.shape import Grain
from active_sampling_ros.training.classifier.trainer import WindowOptions, WindowTrainer

__all__ = ["Grain", "WindowOptions", "WindowTrainer"]

"""What the training of every detector shares. A robot never imports it."""

from active_sampling_ros.declarations import option
from active_sampling_ros.training.options import Options
from active_sampling_ros.training.progress import Progress
from active_sampling_ros.training.run import Trained, check_options, train
from active_sampling_ros.training.trainer import Job, Trainer

__all__ = ["Job", "Options", "Progress", "Trained", "Trainer", "check_options", "option", "train"]

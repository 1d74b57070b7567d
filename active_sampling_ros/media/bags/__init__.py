"""The images in a ROS bag, also a damaged one. It needs no ROS, and never writes to the bag."""

from active_sampling_ros.media.bags.bag import Bag
from active_sampling_ros.media.bags.folder import is_bag

__all__ = ["Bag", "is_bag"]

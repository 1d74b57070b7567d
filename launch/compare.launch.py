"""The three nodes on one camera, each publishing `<node name>/detections`."""

from launch import LaunchDescription

from active_sampling_ros.ros.launching import DetectionNodes


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([DetectionNodes(compared=("active", "mspw", "sliding"))])

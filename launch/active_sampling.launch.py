"""One detection node. `ros2 launch --show-args` lists the arguments."""

from launch import LaunchDescription

from active_sampling_ros.ros.launching import DetectionNodes


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([DetectionNodes()])

"""Plays the shipped clip into the node, over and over. Watch `active_sampling/debug_image`."""

from launch import LaunchDescription

from active_sampling_ros.ros.launching import DetectionNodes


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([DetectionNodes(with_clip=True)])

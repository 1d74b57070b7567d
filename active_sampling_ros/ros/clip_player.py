"""A camera for trying things out: it publishes the shipped clip on `image_raw`, in a loop."""

from __future__ import annotations

from itertools import cycle

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from active_sampling_ros.demo.clip import FRAMES_PER_SECOND, read_clip
from active_sampling_ros.ros.dds import room_for_large_frames
from active_sampling_ros.ros.main import Interruption
from active_sampling_ros.ros.messages import image_message


class Player(Node):
    def __init__(self) -> None:
        with room_for_large_frames():
            super().__init__("clip_player")
        self.images = self.create_publisher(Image, "image_raw", 1)

    def play(self, frame: np.ndarray) -> Header:
        """Publish one frame, and return the header that its answer will have."""
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id="camera")
        self.images.publish(image_message(frame, header))
        return header


def main() -> int:
    interruption = Interruption()
    frames = cycle(read_clip())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    player = Player()
    player.create_timer(1 / FRAMES_PER_SECOND, lambda: player.play(next(frames)))
    player.get_logger().info(f"Playing the clip on {player.images.topic_name}")
    while not interruption.arrived:
        rclpy.spin_once(player, timeout_sec=0.25)
    player.destroy_node()
    rclpy.shutdown()
    return 0

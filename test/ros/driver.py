"""A best-effort camera: `driver.py TOPIC WIDTH HEIGHT RATE`. `frame_id` counts its frames."""

import sys
import time
from array import array

import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

LONGEST_SECONDS = 300

topic, (width, height, rate) = sys.argv[1], map(int, sys.argv[2:])
rclpy.init(args=[])
node = rclpy.create_node("driver")
camera = node.create_publisher(Image, topic, qos_profile_sensor_data)
frame = Image(width=width, height=height, step=3 * width, encoding="bgr8")
frame.data = array("B", bytes(3 * width * height))
for number in range(LONGEST_SECONDS * rate):
    if not rclpy.ok():
        break
    frame.header.frame_id = str(number)
    camera.publish(frame)
    time.sleep(1 / rate)
node.destroy_node()

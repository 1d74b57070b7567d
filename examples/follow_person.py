"""Print the range and bearing of the person being followed: the nearest, until they are lost.

Run `python3 follow_person.py`, or `./run python` in place of python3.
"""

import math
import time

import rclpy
from vision_msgs.msg import Detection3D, Detection3DArray

PATIENCE = 3.0  # seconds: no identity comes back after longer


def range_and_bearing(person: Detection3D) -> tuple[float, float]:
    """Metres, and degrees to the left. The optical frame has x to the right and z ahead."""
    centre = person.bbox.center.position
    return math.hypot(centre.x, centre.z), math.degrees(math.atan2(-centre.x, centre.z))


class Follower:
    def __init__(self) -> None:
        self.identity, self.seen_at = "", -math.inf

    def update(self, message: Detection3DArray) -> None:
        people = {
            x.id: x for x in message.detections if x.results[0].hypothesis.class_id == "person"
        }
        if people and self.identity not in people and time.monotonic() > self.seen_at + PATIENCE:
            self.identity = min(people.values(), key=range_and_bearing).id
        if self.identity in people:
            self.seen_at = time.monotonic()
            metres, degrees = range_and_bearing(people[self.identity])
            print(f"person {self.identity}: {metres:.2f} m, bearing {degrees:+.0f}°", flush=True)
        else:
            print("nobody to follow", flush=True)


if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("follow_person")
    node.create_subscription(Detection3DArray, "detections_3d", Follower().update, 10)
    try:
        rclpy.spin(node)
    except KeyboardInterrupt:
        pass
    except Exception:
        if rclpy.ok():  # else a signal shut ROS down
            raise
    rclpy.try_shutdown()

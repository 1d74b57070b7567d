"""From results to ROS messages."""

from __future__ import annotations

from array import array

import cv2
import numpy as np
from builtin_interfaces.msg import Time as Stamp
from rclpy.time import Time
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from active_sampling_ros.results import Found


def detections_message(found: Found, header: Header, identities: bool) -> Detection2DArray:
    """One detection for each object. Without `identities`, their `id` is empty."""
    message = Detection2DArray(header=header)
    # Anything but a Python float in a float64 field is sent as garbage.
    boxes, scores = found.boxes.astype(float).tolist(), found.scores.astype(float).tolist()
    for box, score, label, identity in zip(boxes, scores, found.labels, found.ids, strict=True):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = label, score
        detection = Detection2D(header=header, results=[result])
        detection.id = str(identity) if identities else ""
        xmin, ymin, xmax, ymax = box
        centre = detection.bbox.center.position
        centre.x, centre.y = (xmin + xmax) / 2, (ymin + ymax) / 2
        detection.bbox.size_x, detection.bbox.size_y = xmax - xmin, ymax - ymin
        message.detections.append(detection)
    return message


def image_message(image: np.ndarray, header: Header) -> Image:
    """A uint8 BGR or grey array as a `bgr8` or `mono8` image."""
    return Image(
        header=header,
        height=image.shape[0],
        width=image.shape[1],
        encoding="bgr8" if image.ndim == 3 else "mono8",
        step=image[0].nbytes,
        data=array("B", image.tobytes()),  # any other type is checked byte by byte
    )


def jpeg_message(image: np.ndarray, header: Header) -> CompressedImage:
    """A uint8 BGR array, as image_transport would compress it."""
    data = array("B", cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes())
    return CompressedImage(header=header, format="bgr8; jpeg compressed bgr8", data=data)


def nanoseconds_of(stamp: Stamp) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def seconds_since(stamp: Stamp, now: Time) -> float | None:
    """The age of a stamp, or None if it is unset or lies in the future."""
    stamped = nanoseconds_of(stamp)
    return (now.nanoseconds - stamped) / 1e9 if 0 < stamped <= now.nanoseconds else None

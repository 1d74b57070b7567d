"""What comes beside the images: the camera's calibration, and depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.camera import Depth, Lens, checked_depth
from active_sampling_ros.ros.camera import TOPIC
from active_sampling_ros.ros.subscription import FrameSubscription, SubscriptionEventCallbacks

INFO_TOPIC, DEPTH_TOPIC = "camera_info", "depth"
DEPTH_TYPES = {"16UC1": "u2", "MONO16": "u2", "32FC1": "f4"}  # REP 118
PINHOLES, FISHEYES = ("plumb_bob", "rational_polynomial", ""), ("equidistant", "fisheye")


class _Gate(MutuallyExclusiveCallbackGroup):
    """While it is shut, its subscription's messages stay in DDS and wake nobody."""

    is_open = True

    def can_execute(self, entity: Any) -> bool:
        return self.is_open and super().can_execute(entity)


class InfoSubscription:
    """Takes the calibration however it is offered: best effort, reliable, or latched.

    Cameras repeat it with every frame, and waking for it costs a fifth of a search. So unless each
    one `is_needed`, only the newest is taken, once for each call of `follow`.
    """

    def __init__(
        self, node: Node, deliver: Callable[[CameraInfo], None], is_needed: Callable[[], object]
    ) -> None:
        self._node, self._deliver, self._name = node, deliver, _info_topic(node)
        self._is_needed, self._gate = is_needed, _Gate()
        self.topic = node.resolve_topic_name(self._name)
        self._subscribe(self._wanted())

    def publishers(self) -> list[Any]:
        return self._node.get_publishers_info_by_topic(self._name)

    def follow(self) -> None:
        self._gate.is_open = True
        if (wanted := self._wanted()) != self._policies:
            self.close()
            self._subscribe(wanted)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
        del self._subscription  # its callback refers back here

    def _receive(self, info: CameraInfo) -> None:
        self._gate.is_open = bool(self._is_needed())
        self._deliver(info)

    def _wanted(self) -> dict[str, Any]:
        offers = [publisher.qos_profile for publisher in self.publishers()]
        policies: dict[str, Any] = {}
        if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            policies["reliability"] = ReliabilityPolicy.BEST_EFFORT
        if {offer.durability for offer in offers} == {DurabilityPolicy.TRANSIENT_LOCAL}:
            policies["durability"] = DurabilityPolicy.TRANSIENT_LOCAL
        return policies

    def _subscribe(self, policies: dict[str, Any]) -> None:
        self._policies = policies
        self._subscription = self._node.create_subscription(
            CameraInfo,
            self._name,
            self._receive,
            QoSProfile(depth=1, **policies),
            callback_group=self._gate,
            # The default ones warn of a mismatch that `follow` will mend.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )


Feed = InfoSubscription | FrameSubscription


def silence_of(feed: Feed) -> str:
    """What to say while no message comes."""
    cause = "nothing arrives on it" if feed.publishers() else "it has no publisher"
    return f"{feed.topic} is missing: {cause}"


def _info_topic(node: Node) -> str:
    """Beside the image topic, as image_transport has it, unless the user has remapped it."""
    if node.resolve_topic_name(INFO_TOPIC) != node.resolve_topic_name(INFO_TOPIC, only_expand=True):
        return INFO_TOPIC
    return f"{node.resolve_topic_name(TOPIC).rpartition('/')[0]}/{INFO_TOPIC}"


def is_rectified(node: Node) -> bool:
    return bool(node.resolve_topic_name(TOPIC).rpartition("/")[2].startswith("image_rect"))


def lens_of(info: CameraInfo, size: tuple[int, int], rectified: bool) -> Lens:
    """The lens of an image of this width and height, or InputError."""
    matrix = np.reshape(info.p, (3, 4))[:, :3] if rectified else np.reshape(info.k, (3, 3))
    if not matrix[0, 0]:
        raise InputError(f"the camera is uncalibrated: {'P' if rectified else 'K'} is zero")

    # The matrix is the whole sensor's. The image may be a region of that, and binned.
    roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    width, height = (roi.width or info.width) // across, (roi.height or info.height) // down
    if (width, height) != size:
        raise InputError(f"its size is {width}x{height}, but the image's is {size[0]}x{size[1]}")
    to_image = np.array([[1, 0, -roi.x_offset], [0, 1, -roi.y_offset], [0, 0, 1]])
    matrix = to_image @ matrix / np.array([[across], [down], [1]])

    model, is_fisheye = info.distortion_model, info.distortion_model in FISHEYES
    if rectified or not (is_fisheye or any(info.d)):
        return Lens.of(matrix, None)
    if not is_fisheye and model not in PINHOLES:
        raise InputError(f"the distortion model {model[:40]!r} is not supported")
    # Some drivers pad a fisheye's four coefficients to five.
    return Lens.of(matrix, info.d[:4] if is_fisheye else info.d, is_fisheye)


def depth_of(message: Image, size: tuple[int, int]) -> Depth:
    """The depths for an image of this width and height, without a copy, or InputError."""
    if message.encoding.upper() not in DEPTH_TYPES:
        raise InputError(f"its encoding is {message.encoding[:40]!r}, not 16UC1 or 32FC1")
    kind = np.dtype((">" if message.is_bigendian else "<") + DEPTH_TYPES[message.encoding.upper()])
    width, height, step = message.width, message.height, message.step
    if step < width * kind.itemsize or not 0 < height * step <= len(message.data):
        raise InputError(
            f"{len(message.data)} bytes with step {step} are no {width}x{height} depth image"
        )
    depth = np.ndarray((height, width), kind, message.data, strides=(step, kind.itemsize))
    return checked_depth(depth, *size)

"""The camera's topic: how its frames are decoded, and why none come."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from cv_bridge import CvBridge
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from active_sampling_ros.media import encodings
from active_sampling_ros.ros.subscription import FrameSubscription

TOPIC = "image_raw"
SILENCE_SECONDS = 3.0
REMINDER_SECONDS = 10.0


class Transport(NamedTuple):
    """One way for frames to arrive."""

    message_type: Any
    suffix: str
    check: Callable[[Any], object]
    decode: Callable[[Any, encodings.Scaler], Any]

    @property
    def type_name(self) -> str:
        return f"sensor_msgs/msg/{self.message_type.__name__}"


_decode_raw = partial(encodings.decode_raw, bridge=CvBridge())
TRANSPORTS = {
    "raw": Transport(Image, "", encodings.check_raw, _decode_raw),
    "compressed": Transport(
        CompressedImage, "/compressed", encodings.check_compressed, encodings.decode_compressed
    ),
}


class Camera:
    """Until it is closed, hands each frame to `deliver`, and the number that DDS lost to `lose`."""

    def __init__(
        self,
        node: Node,
        transport: Transport,
        deliver: Callable[[Any], None],
        lose: Callable[[int], None],
    ) -> None:
        self._node, self.transport = node, transport
        # As in image_transport, remapping the base topic moves the compressed one along.
        name = node.resolve_topic_name(TOPIC) + transport.suffix if transport.suffix else TOPIC
        self._frames = FrameSubscription(node, transport.message_type, name, deliver, lose)
        self.topic = self._frames.topic
        self.silence = ""  # why no frames come, while none do
        self._remind_at = 0.0

    def watch(self) -> None:
        """Follow the graph. Call it a few times a second."""
        self._frames.follow()
        self.silence, now = "", monotonic()
        if now - self._frames.roster.heard_at > SILENCE_SECONDS:
            self.silence = f"Waiting for frames on {self.topic}: {self._explain_silence()}"
            if now >= self._remind_at:
                self._node.get_logger().warning(self.silence)
                self._remind_at = now + REMINDER_SECONDS

    def close(self) -> None:
        self._frames.close()

    def _explain_silence(self) -> str:
        if publishers := self._frames.publishers():
            return "; ".join(self._describe(publisher) for publisher in publishers)
        image_types = {transport.type_name for transport in TRANSPORTS.values()}
        others = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if image_types.intersection(types)
            and "/debug_image" not in topic
            and self._node.count_publishers(topic)
        ]
        if not others:
            return "it has no publisher, and no other image topic has one"
        return (
            f"it has no publisher. There are images on {', '.join(sorted(others)[:8])}:"
            f" remap {TOPIC}, and set image_transport to compressed for a /compressed topic"
        )

    def _describe(self, publisher: Any) -> str:
        who = f"{publisher.node_namespace.rstrip('/')}/{publisher.node_name}"
        if publisher.topic_type != self.transport.type_name:
            return (
                f"{who} publishes {publisher.topic_type}, but the node takes"
                f" {self.transport.type_name}; check image_transport"
            )
        offered, asked = publisher.qos_profile, self._frames.qos
        for policy, weak, strong in (
            ("reliability", "best_effort", "reliable"),
            ("durability", "volatile", "transient_local"),
        ):
            if [getattr(qos, policy).name.lower() for qos in (offered, asked)] == [weak, strong]:
                return f"{who} publishes {weak}, but qos_overrides asks for {strong}"
        if offered.reliability == ReliabilityPolicy.BEST_EFFORT:
            return f"{who} publishes best_effort, but no frame arrives"
        return f"{who} publishes reliable, but sends nothing"

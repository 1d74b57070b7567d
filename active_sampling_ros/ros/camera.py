"""The image subscription: it follows its publisher's reliability, and explains a silence."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from cv_bridge import CvBridge
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CompressedImage, Image

from active_sampling_ros.errors import InputError
from active_sampling_ros.media import encodings

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

TOPIC = "image_raw"
DEPTH = 5  # the callback empties the queue at once; this lets a good frame survive a few bad ones
SILENCE_SECONDS = 3.0
REMINDER_SECONDS = 10.0
PAUSE_SECONDS, PAUSE_FRAMES = 0.2, 3  # a camera that restarts is silent for longer than both
DISCOVERY_SECONDS = 1.0  # by which a new publisher's first frame may precede its listing
LEASE_SECONDS = 25.0  # DDS lists a publisher that crashed for up to 20
MATCH = "best_available"  # ROS's own name for it, though DDS decides only once, and Humble never
OVERRIDABLE = (QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY)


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
        self._node, self._deliver, self._lose = node, deliver, lose
        self.transport = transport
        # As in image_transport, remapping the base topic moves the compressed one along.
        suffix = self.transport.suffix
        self._name = node.resolve_topic_name(TOPIC) + suffix if suffix else TOPIC
        self.topic = node.resolve_topic_name(self._name)
        self.silence = ""  # why no frames come, while none do
        self._heard_at = monotonic()
        self._interval = 0.0  # between the last two frames
        self._pause = (0.0, 0.0)  # when the last pause in the frames began and ended
        self._listed_at: dict[bytes, float] = {}  # when each publisher was first seen
        self._replaced_at: dict[bytes, float] = {}
        self._remind_at = 0.0
        self._forced = self._forced_reliability()
        self._subscribe(self._wanted_reliability())

    def watch(self) -> None:
        """Follow the graph. Call it a few times a second."""
        if (wanted := self._wanted_reliability()) != self._reliability:
            self.close()
            self._subscribe(wanted)
        now = monotonic()
        if now - self._heard_at > SILENCE_SECONDS:
            self.silence = f"Waiting for frames on {self.topic}: {self._explain_silence()}"
            if now >= self._remind_at:
                self._node.get_logger().warning(self.silence)
                self._remind_at = now + REMINDER_SECONDS

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
        del self._subscription  # its callback refers back here, which would keep the model alive

    def _receive(self, message: Any) -> None:
        self._note_pause()
        now = monotonic()
        self._interval, self._heard_at, self.silence = now - self._heard_at, now, ""
        self._deliver(message)

    def _note_pause(self) -> None:
        if monotonic() - self._heard_at > max(PAUSE_SECONDS, PAUSE_FRAMES * self._interval):
            self._pause = (self._heard_at, monotonic())

    def _subscribe(self, reliability: ReliabilityPolicy) -> None:
        self._reliability = reliability
        self._subscription = self._node.create_subscription(
            self.transport.message_type,
            self._name,
            self._receive,
            QoSProfile(depth=DEPTH, reliability=reliability),
            event_callbacks=SubscriptionEventCallbacks(
                message_lost=lambda event: self._lose(event.total_count_change),
                use_default_callbacks=False,  # which warn of a mismatch that `watch` will mend
            ),
            qos_overriding_options=QoSOverridingOptions(OVERRIDABLE),
        )
        self._node.get_logger().info(f"Listening to {self.topic} ({reliability.name.lower()})")

    def _forced_reliability(self) -> ReliabilityPolicy | None:
        """The standard override. Left to rclpy, it would freeze the first value that was used."""
        name = f"qos_overrides.{self.topic}.subscription.reliability"
        choices = (MATCH, "reliable", "best_effort", "system_default")
        if not self._node.has_parameter(name):
            description = f"One of {', '.join(choices)}. The first follows the camera."
            self._node.declare_parameter(
                name, MATCH, ParameterDescriptor(description=description, read_only=True)
            )
        choice = self._node.get_parameter(name).value.lower()
        if choice not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {choice!r}")
        return None if choice == MATCH else ReliabilityPolicy[choice.upper()]

    def _wanted_reliability(self) -> ReliabilityPolicy:
        """Reliable, since best effort loses large frames, unless a publisher cannot offer it."""
        if self._forced is not None:
            return self._forced
        offers = {bytes(x.endpoint_gid): x.qos_profile.reliability for x in self._publishers()}
        if any(offers[gid] == ReliabilityPolicy.BEST_EFFORT for gid in self._living(list(offers))):
            return ReliabilityPolicy.BEST_EFFORT
        return ReliabilityPolicy.RELIABLE

    def _living(self, publishers: list[bytes]) -> list[bytes]:
        """Without those that fell silent before a new one came: DDS is slow to notice a crash.

        One that is still listed when DDS would have noticed is alive after all.
        """
        now = monotonic()
        self._note_pause()
        listed = {gid: self._listed_at.get(gid, now) for gid in publishers}
        replaced = {gid: at for gid, at in self._replaced_at.items() if gid in listed}
        began, ended = self._pause
        if listed.keys() - self._listed_at.keys() and now - ended < DISCOVERY_SECONDS:
            replaced |= {gid: now for gid, at in listed.items() if at < began}
        if replaced.keys() == listed.keys():
            replaced = {}  # nobody is left to stand in for them
        self._listed_at, self._replaced_at = listed, replaced
        return [gid for gid in listed if gid not in replaced or now > replaced[gid] + LEASE_SECONDS]

    def _publishers(self) -> list[Any]:
        return self._node.get_publishers_info_by_topic(self._name)

    def _explain_silence(self) -> str:
        if publishers := self._publishers():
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
        offered, asked = publisher.qos_profile, self._subscription.qos_profile
        for policy, weak, strong in (
            ("reliability", "best_effort", "reliable"),
            ("durability", "volatile", "transient_local"),
        ):
            if [getattr(qos, policy).name.lower() for qos in (offered, asked)] == [weak, strong]:
                return f"{who} publishes {weak}, but qos_overrides asks for {strong}"
        if offered.reliability == ReliabilityPolicy.BEST_EFFORT:
            return f"{who} publishes best_effort, but no frame arrives"
        return f"{who} publishes reliable, but sends nothing"

"""A subscription to large frames, which follows its publishers' reliability and the best route."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from active_sampling_ros.errors import InputError
from active_sampling_ros.ros.dds import is_fast_dds, move_to_udp

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

NO_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)
DEPTH = 5  # the callback empties the queue at once; this lets a good frame survive a few bad ones
MATCH = "best_available"  # ROS's own name for it, though DDS decides only once, and Humble never
OVERRIDABLE = (QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY)
OVERLAP_SECONDS = 0.5  # within which a new subscription has met its publishers
RECENT_FRAMES, LOSING_FRAMES = 30, 6  # shared memory is given up once it loses so many of them
PAUSE_SECONDS, PAUSE_FRAMES = 0.2, 3  # a camera that restarts is silent for longer than both
DISCOVERY_SECONDS = 1.0  # by which a new publisher's first frame may precede its listing
LEASE_SECONDS = 25.0  # DDS lists a publisher that crashed for up to 20


class Roster:
    """Which publishers are alive. DDS is slow to notice a crash, so it goes by the frames.

    Those that fell silent before a new one came have been replaced. One that is still listed when
    DDS would have noticed is alive after all.
    """

    def __init__(self) -> None:
        self.heard_at = monotonic()
        self._interval = 0.0  # between the last two frames
        self._pause = (0.0, 0.0)  # when the last pause in the frames began and ended
        self._listed_at: dict[bytes, float] = {}
        self._replaced_at: dict[bytes, float] = {}

    def note_frame(self) -> None:
        now = self._note_pause()
        self._interval, self.heard_at = now - self.heard_at, now

    def living(self, publishers: list[bytes]) -> list[bytes]:
        now = self._note_pause()
        listed = {gid: self._listed_at.get(gid, now) for gid in publishers}
        replaced = {gid: at for gid, at in self._replaced_at.items() if gid in listed}
        began, ended = self._pause
        if listed.keys() - self._listed_at.keys() and now - ended < DISCOVERY_SECONDS:
            replaced |= {gid: now for gid, at in listed.items() if at < began}
        if replaced.keys() == listed.keys():
            replaced = {}  # nobody is left to stand in for them
        self._listed_at, self._replaced_at = listed, replaced
        return [gid for gid in listed if gid not in replaced or now > replaced[gid] + LEASE_SECONDS]

    def _note_pause(self) -> float:
        now = monotonic()
        if now - self.heard_at > max(PAUSE_SECONDS, PAUSE_FRAMES * self._interval):
            self._pause = (self.heard_at, now)
        return now


class FrameSubscription:
    """Until it is closed, hands each frame to `deliver`, and the number that DDS lost to `lose`.

    To change its QoS or route it subscribes again. The old subscription stays until the new one
    works, so that no frame falls between them.
    """

    def __init__(
        self,
        node: Node,
        message_type: Any,
        name: str,
        deliver: Callable[[Any], None],
        lose: Callable[[int], None] = lambda frames: None,
    ) -> None:
        self._node, self._type, self._name = node, message_type, name
        self._deliver, self._lose = deliver, lose
        self.topic = node.resolve_topic_name(name)
        self.roster = Roster()
        self._forced = self._forced_reliability()
        self._were_lost: deque[bool] = deque(maxlen=RECENT_FRAMES)
        self._route = ""
        self._reliability: ReliabilityPolicy | None = None
        self._subscriptions: dict[float, Any] = {}  # by when each was made
        self._newest = 0.0
        self._from_older: list[Any] = []  # the headers that the newest may bring again
        self.follow()

    @property
    def qos(self) -> QoSProfile:
        return self._subscriptions[self._newest].qos_profile

    def publishers(self) -> list[Any]:
        return self._node.get_publishers_info_by_topic(self._name)

    def follow(self) -> None:
        """Suit the publishers that there are now. Call it a few times a second."""
        if monotonic() > self._newest + OVERLAP_SECONDS:
            self._drop_older()
        publishers = self.publishers()
        wanted = self._forced if self._forced is not None else self._matching(publishers)
        is_losing = sum(self._were_lost) >= LOSING_FRAMES
        if moved := bool(publishers) and move_to_udp(self.topic, is_losing):
            self._route = ", over UDP"
        if moved or wanted != self._reliability:
            self._subscribe(wanted)

    def close(self) -> None:
        while self._subscriptions:  # their callbacks refer back here, and would keep a model alive
            self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _subscribe(self, reliability: ReliabilityPolicy) -> None:
        self._reliability, self._newest, self._from_older = reliability, monotonic(), []
        self._subscriptions[self._newest] = self._node.create_subscription(
            self._type,
            self._name,
            partial(self._receive, self._newest),
            QoSProfile(depth=DEPTH, reliability=reliability),
            event_callbacks=SubscriptionEventCallbacks(
                incompatible_qos=self._meet_publisher,
                # It hastens the move to UDP. rmw_zenoh has no such event, and rclpy would raise.
                liveliness=self._meet_publisher if is_fast_dds() else None,
                message_lost=partial(self._note_loss, self._newest),
                use_default_callbacks=False,
            ),
            qos_overriding_options=QoSOverridingOptions(OVERRIDABLE),
        )
        how = reliability.name.lower() + self._route
        self._node.get_logger().info(f"Listening to {self.topic} ({how})")

    def _meet_publisher(self, _: object) -> None:
        if self._subscriptions:
            self.follow()

    def _receive(self, made_at: float, message: Any) -> None:
        if made_at not in self._subscriptions:
            return
        if made_at != self._newest:
            self._from_older.append(message.header)
        else:
            self._drop_older()
            if message.header in self._from_older:
                self._from_older.remove(message.header)
                return
            self._from_older.clear()
        self._were_lost.append(False)
        self.roster.note_frame()
        self._deliver(message)

    def _note_loss(self, made_at: float, event: Any) -> None:
        if made_at == self._newest:
            self._were_lost.extend([True] * min(event.total_count_change, RECENT_FRAMES))
            self._lose(event.total_count_change)

    def _drop_older(self) -> None:
        for made_at in self._subscriptions.keys() - {self._newest}:
            self._node.destroy_subscription(self._subscriptions.pop(made_at))

    def _matching(self, publishers: list[Any]) -> ReliabilityPolicy:
        """Reliable, which resends what is lost, unless a publisher cannot offer it."""
        offers = {bytes(x.endpoint_gid): x.qos_profile.reliability for x in publishers}
        living = [offers[gid] for gid in self.roster.living(list(offers))]
        if ReliabilityPolicy.BEST_EFFORT in living:
            return ReliabilityPolicy.BEST_EFFORT
        return ReliabilityPolicy.RELIABLE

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

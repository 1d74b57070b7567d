"""The heartbeat by which Nav2's lifecycle manager knows that an active node lives."""

from __future__ import annotations

from uuid import uuid4

from bond.msg import Status
from rclpy.clock import Clock
from rclpy.node import Node

PERIOD_SECONDS, TIMEOUT_SECONDS = 0.1, 4.0  # those of Nav2's own servers


class Bond:
    """This end of a bond, from `form` to `dissolve`. Like Nav2's servers, it outlives the other.

    It is not bondpy's, because that raises on a second timeout before Lyrical.
    """

    def __init__(self, node: Node, steady: Clock) -> None:
        self._node = node
        self._publisher = node.create_publisher(Status, "bond", 10)
        self._status = Status(
            id=node.get_name(), heartbeat_period=PERIOD_SECONDS, heartbeat_timeout=TIMEOUT_SECONDS
        )
        self._timer = node.create_timer(PERIOD_SECONDS, self._beat, clock=steady)
        self._timer.cancel()

    def form(self) -> None:
        self._status.instance_id, self._status.active = str(uuid4()), True
        self.watch()

    def watch(self) -> None:
        """Beat only while somebody listens. Call it a few times a second."""
        if not (self._status.active and self._publisher.get_subscription_count()):
            self._timer.cancel()
        elif self._timer.is_canceled():
            self._timer.reset()

    def dissolve(self) -> None:
        """Tell the other end at once, so that it need not wait for its timeout."""
        if self._status.active:
            self._status.active = False
            self._timer.cancel()
            self._beat()

    def _beat(self) -> None:
        self._status.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(self._status)

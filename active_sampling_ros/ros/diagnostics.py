"""The node's status on /diagnostics, once a second."""

from __future__ import annotations

import math
from statistics import median
from time import monotonic

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from active_sampling_ros.ros.camera import Camera
from active_sampling_ros.ros.locator import Locator
from active_sampling_ros.ros.tally import RECENT_SECONDS, Tally

PERIOD_SECONDS = 0.95  # a little under, so that a timer's jitter never skips a turn
STUCK_SECONDS = 10.0
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class Diagnostics:
    """Publishes in every state but the last, so that a node that has given up is seen to have."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._due_at = 0.0
        self.fault = ""  # why the node is not active, if that was not asked for

    def report_idle(self, state: str) -> None:
        if self._due():
            self._publish(ERROR if self.fault else OK, self.fault or state, "none", {})

    def report_active(self, camera: Camera, tally: Tally, locator: Locator) -> None:
        if self._due():
            (level, text), (fault, values) = verdict(tally, camera.silence), locator.report()
            if level == OK and fault:
                level, text = WARN, f"Positions: {fault}"
            self._publish(level, text, camera.topic, figures(tally) | values)

    def close(self) -> None:
        self._due_at = math.inf

    def _due(self) -> bool:
        if due := monotonic() >= self._due_at:
            self._due_at = monotonic() + PERIOD_SECONDS
        return due

    def _publish(self, level: bytes, text: str, hardware: str, values: dict[str, str]) -> None:
        status = DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: search",
            message=text,
            hardware_id=hardware,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)


def verdict(tally: Tally, silence: str) -> tuple[bytes, str]:
    """ERROR means that the robot is blind, and WARN that it sees less or later than it should."""
    answers, bad, failed = (tally.recent(event) for event in ("answered", "bad", "failed"))
    busy_since, loss = tally.busy_since, tally.loss()
    if busy_since is not None and monotonic() - busy_since > STUCK_SECONDS:
        return ERROR, f"One frame has been searched for {monotonic() - busy_since:.0f} s"
    if failed:
        return ERROR, f"The search failed: {failed[-1]}"
    if bad:
        return WARN if answers else ERROR, f"Dropping frames: {bad[-1]}"
    if loss:
        return WARN if len(answers) > sum(tally.recent("lost")) else ERROR, loss
    if silence:
        return ERROR, silence
    if not tally.totals["answered"]:
        return WARN, "No frame has been answered yet"
    if (late := sum(answer.late for answer in answers)) > len(answers) / 10:
        return WARN, f"{late} of the last {len(answers)} searches missed the deadline"
    if tally.recent("skipped").count(False) > len(answers):
        return WARN, "Too slow for most frames: lower budget, or set deadline_ms or max_rate"
    return OK, "Searching"


def figures(tally: Tally) -> dict[str, str]:
    """Rates and medians over the last few seconds, and counts since the activation."""
    answers, totals = tally.recent("answered"), tally.totals
    span = min(monotonic() - tally.began_at, RECENT_SECONDS)
    latencies = [answer.latency for answer in answers]
    return {
        "camera_rate_hz": f"{len(tally.recent('received')) / span:.1f}",
        "rate_hz": f"{len(answers) / span:.1f}",
        "search_ms": _median_ms([answer.search for answer in answers]),
        "latency_ms": _median_ms(latencies),
        "worst_latency_ms": _median_ms(sorted(latencies)[-1:]),
        "frame_age_ms": _median_ms([answer.age for answer in answers if answer.age is not None]),
        "windows": str(answers[-1].windows) if answers else "unknown",
        "budget": str(answers[-1].budget) if answers else "unknown",
        "received_frames": str(totals["received"]),
        "lost_frames": str(totals["lost"]),
        "answered_frames": str(totals["answered"]),
        "dropped_frames": str(totals["skipped"] + totals["bad"] + totals["failed"]),
        "bad_frames": str(totals["bad"]),
        "failed_frames": str(totals["failed"]),
        "cut_short_frames": str(totals["cut_short"]),
        "missed_deadlines": str(totals["late"]),
    }


def _median_ms(seconds: list[float]) -> str:
    return f"{1000 * median(seconds):.2f}" if seconds else "unknown"

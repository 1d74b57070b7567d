"""What became of the frames of one activation."""

from __future__ import annotations

import re
from collections import Counter, deque
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple

from active_sampling_ros.ros.dds import cure_for_lost_frames

RECENT_SECONDS = 5.0
LATE = 1.2  # a search that takes this many times its deadline has missed it
BREAKDOWN_FRAMES, BREAKDOWN_SECONDS = 5, 3.0
LOSSY_SHARE, LOSSY_FRAMES = 0.01, 3  # fewer go missing whenever a camera starts or stops
MOST_CAUSES = 16  # that are logged within RECENT_SECONDS
_PARTICULARS = re.compile(r"""'.*'|".*"|\S*\d\S*""")


class Answer(NamedTuple):
    """The measurements of one searched frame. Times are in seconds."""

    search: float
    latency: float  # from its arrival to its detections
    age: float | None  # from its stamp to its detections
    windows: int
    budget: int
    cut_short: bool
    deadline: float

    @property
    def late(self) -> bool:
        return 0 < self.deadline < self.search / LATE


class Tally:
    """Counts events, remembers the recent ones, and logs the bad ones. Any thread may call it."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._lock = Lock()
        self._events: deque[tuple[float, str, Any]] = deque()
        self._logged_at: dict[str, float] = {}
        self._failing_since, self._failures = 0.0, 0
        self.breakdown = ""  # the cause, once searches have failed too long for a passing fault
        self.began_at = monotonic()
        self.totals: Counter[str] = Counter()
        self.busy_since: float | None = None

    def count_received(self) -> None:
        self._count("received")

    def count_lost(self, frames: int) -> None:
        self._count("lost", frames, times=frames)

    def count_skipped(self, on_purpose: bool) -> None:
        self._count("skipped", on_purpose)

    def count_answered(self, answer: Answer) -> None:
        self._count("answered", answer)
        self.totals.update(late=int(answer.late), cut_short=int(answer.cut_short))
        self._failures = 0

    def count_bad(self, cause: str) -> None:
        self._count("bad", cause)
        if self._is_news(cause):
            self._logger.warning(f"Dropped a frame: {cause}")

    def count_failed(self, cause: str) -> None:
        self._count("failed", cause)
        if not self._failures:
            self._failing_since = monotonic()
        self._failures += 1
        lasted = monotonic() - self._failing_since
        if self._failures >= BREAKDOWN_FRAMES and lasted >= BREAKDOWN_SECONDS:
            self.breakdown = cause
        if self._is_news(cause):
            self._logger.error(f"The search failed: {cause}")

    def loss(self) -> str:
        """How many recent frames DDS lost, and the cure. It is empty if they were few."""
        lost = sum(self.recent("lost"))
        sent = lost + len(self.recent("received"))
        if lost < max(LOSSY_FRAMES, LOSSY_SHARE * sent):
            return ""
        loss = f"DDS lost {lost} of the last {sent} frames: {cure_for_lost_frames()}"
        if self._is_news(loss):
            self._logger.warning(loss)
        return loss

    def recent(self, event: str) -> list[Any]:
        """The details of each such event in the last RECENT_SECONDS, oldest first."""
        with self._lock:
            self._forget()
            return [detail for _, name, detail in self._events if name == event]

    def _count(self, event: str, detail: Any = None, times: int = 1) -> None:
        with self._lock:
            self.totals[event] += times
            self._events.append((monotonic(), event, detail))
            self._forget()

    def _forget(self) -> None:
        horizon = monotonic() - RECENT_SECONDS
        while self._events and self._events[0][0] < horizon:
            self._events.popleft()

    def _is_news(self, cause: str) -> bool:
        """Throttle each kind of cause by itself: rclpy's throttle would let one hide the rest."""
        kind, now = _PARTICULARS.sub("", cause), monotonic()
        with self._lock:
            logged = {old: at for old, at in self._logged_at.items() if now - at < RECENT_SECONDS}
            if kind in logged or len(logged) >= MOST_CAUSES:
                return False
            self._logged_at = logged | {kind: now}
            return True

"""A thread that works on the newest item only, so that nothing ever queues."""

from __future__ import annotations

import math
from collections.abc import Callable
from threading import Condition, Thread
from time import monotonic
from typing import Generic, TypeVar

Item = TypeVar("Item")

JOIN_SECONDS = 2.0
RECHECK_SECONDS = 0.1  # how soon a change of rate ends a long wait


class Worker(Generic[Item]):
    """Calls `work`, which must not raise, at most `max_rate()` times a second; 0 is no limit."""

    def __init__(self, work: Callable[[Item], None], max_rate: Callable[[], float]) -> None:
        self._max_rate = max_rate
        self._changed = Condition()
        self._waiting: Item | None = None
        self._began_at = -math.inf
        self._closed = False
        self._taken = self._finished = 0
        self._thread = Thread(target=self._run, args=(work,), name="worker")
        self._thread.start()

    def offer(self, item: Item | None) -> bool:
        """Put `item`, or nothing, next in line. True means that it pushed an older one out."""
        with self._changed:
            older, self._waiting = self._waiting, item
            self._changed.notify_all()
        return older is not None

    def finish_item(self) -> None:
        """Wait until the item in hand is done, unless the work is stuck."""
        with self._changed:
            taken = self._taken
            self._changed.wait_for(lambda: self._finished >= taken, JOIN_SECONDS)

    def close(self) -> None:
        """End the thread. One that is stuck in its work is left to end when it can."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(JOIN_SECONDS)

    def _run(self, work: Callable[[Item], None]) -> None:
        while (item := self._take()) is not None:
            work(item)

    def _take(self) -> Item | None:
        with self._changed:
            self._finished = self._taken
            self._changed.notify_all()
            while not self._closed:
                rate = self._max_rate()
                early_by = self._began_at + 1 / rate - monotonic() if rate else 0.0
                if self._waiting is None:
                    self._changed.wait()
                elif early_by > 0:
                    self._changed.wait(min(early_by, RECHECK_SECONDS))
                else:
                    item, self._waiting, self._began_at = self._waiting, None, monotonic()
                    self._taken += 1
                    return item
        return None

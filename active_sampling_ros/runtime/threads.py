"""Sharing a kernel's work among threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import cv2

Result = TypeVar("Result")


class Workers:
    """The calling thread, and `count - 1` more."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pools: dict[int, ThreadPoolExecutor] = {}

    @property
    def _pool(self) -> ThreadPoolExecutor:
        """This process's own: a forked child inherits its parent's pool without the threads."""
        if (process := os.getpid()) not in self._pools:
            self._pools[process] = ThreadPoolExecutor(self.count - 1, "search")
        return self._pools[process]

    def share(
        self, work: Callable[..., Result], *arguments: Any, worthwhile: bool = True
    ) -> list[Result]:
        """The results of `work(*arguments, part, parts)` for each part, called side by side.

        Waking a thread takes tens of microseconds, so shorter work is not `worthwhile`.
        """
        parts = self.count if worthwhile else 1
        if parts == 1:
            return [work(*arguments, 0, 1)]
        others = [self._pool.submit(work, *arguments, part, parts) for part in range(1, parts)]
        try:
            results = [work(*arguments, 0, parts)]
            # On a busy machine, a thread may not even have begun by now.
            for part, other in enumerate(others, 1):
                results.append(work(*arguments, part, parts) if other.cancel() else other.result())
        finally:
            for other in others:
                if not other.cancel():
                    other.exception()  # waits, and raises nothing
        return results

    def map(self, work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        """`work(item)` for each item, in order. A thread that is free takes the next."""
        waiting, results = enumerate(items), {}

        def work_on(*_: int) -> None:
            for index, item in waiting:
                results[index] = work(item)

        self.share(work_on)
        return [results[index] for index in range(len(items))]


def limit_library_threads(count: int) -> None:
    """Hold OpenCV's and BLAS's pools to `count`. For programs that own their process."""
    cv2.setNumThreads(count)
    os.environ["OPENBLAS_NUM_THREADS"] = str(count)  # for copies of BLAS that load later
    # pip installs threadpoolctl, but rosdep has no key for it. No built-in detector calls BLAS.
    with suppress(ImportError):
        from threadpoolctl import threadpool_limits

        threadpool_limits(count)

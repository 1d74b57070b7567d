"""Loading a model and letting it go, without holding up the frames."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from dataclasses import asdict
from threading import Thread
from typing import Any

from rclpy.executors import Executor
from rclpy.task import Future

from active_sampling_ros.errors import DetectorError, InputError
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.settings import Settings

# A search takes Python's lock back after each kernel, and a busy compiler would keep it for 5 ms.
SWITCH_SECONDS = 1e-4


def load(settings: Settings) -> Pipeline:
    """A pipeline that is ready for its first frame, or InputError."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        pipeline = Pipeline(**asdict(settings.changed(targets=())))
        try:
            pipeline.update(targets=settings.targets)
        except InputError as error:
            raise InputError(f"{error}; first change targets, or set it to ''") from None
        pipeline.warm_up()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise DetectorError(f"{settings.detector} failed to load: {error!r}") from error
    finally:
        sys.setswitchinterval(usual)
    return pipeline


def settle_memory() -> None:
    """Free a model that hangs in a cycle, and hide all that is left from later collections.

    numba leaves so many objects that a full collection would hold up several frames.
    """
    gc.unfreeze()
    gc.collect()
    gc.freeze()


async def in_background(executor: Executor, work: Callable[[], Any]) -> Any:
    """What `work` returns. It runs on a thread of its own, and `executor` goes on meanwhile."""
    future: Future = Future(executor=executor)

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        executor.wake()

    Thread(target=run, name="loader").start()
    return await future

"""The three executables: one node, with another name and default sampler."""

from __future__ import annotations

import atexit
import gc
import logging
import os
import signal
import sys
from typing import Any

from active_sampling_ros.errors import InputError, require_numba

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 4  # launch follows SIGINT with stronger signals after five


def active_sampling() -> int:
    return run("active_sampling", sampler="active")


def mspw() -> int:
    return run("mspw", sampler="mspw")


def sliding_window() -> int:
    return run("sliding_window", sampler="sliding")


def run(name: str, sampler: str) -> int:
    """Run a node until it is interrupted, and return the exit code."""
    interruption = Interruption()
    # These take a while to import, and Ctrl-C must be quiet meanwhile too.
    import rclpy
    from rclpy.exceptions import ParameterException
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    try:
        require_numba()
        from active_sampling_ros.ros.dds import room_for_large_frames
        from active_sampling_ros.ros.node import DetectionNode

        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        with room_for_large_frames():
            node = DetectionNode(name, sampler)
    except (InputError, ParameterException, RuntimeError) as error:
        print(f"{name}: cannot start: {error}", file=sys.stderr)
        rclpy.try_shutdown()
        return 2

    # The multi-threaded executor is slower, and trips over subscriptions that are destroyed.
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        forward_logging(node.get_logger())
        if not interruption.arrived and not node.autostart():
            return 1
        while not interruption.arrived:
            executor.spin_once()  # the node's timer ends each wait; a timeout costs time per frame
        return 0
    finally:
        executor.shutdown(timeout_sec=0)  # a call may be waiting for a model
        node.destroy_node()
        rclpy.try_shutdown()
        gc.unfreeze()  # DDS removes its shared memory only once the node has been collected


def forward_logging(logger: Any) -> None:
    """Put what the detectors tell Python's logging into the node's own log, and so on /rosout."""

    class Forwarder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            logger.warning(record.getMessage())

    logging.getLogger("active_sampling_ros").addHandler(Forwarder(logging.WARNING))


class Interruption:
    """Notes SIGINT and SIGTERM, so that the node can stop between two callbacks.

    rclpy's own handlers would end the context under a worker that is publishing. A compiler or a
    plugin cannot be interrupted at all, so the process ends regardless once the grace is over.
    """

    def __init__(self) -> None:
        self.arrived = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.arrived = True
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # a terminal and launch may each send one
        signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
        signal.alarm(GRACE_SECONDS)
        atexit.register(signal.alarm, 0)  # Python drops the handler as it ends

"""Stopping a command in such a way that its outputs are finished."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

# `timeout` sends its signal twice, and the second must not cut the ending short.
ECHO_SECONDS = 1.0


@contextmanager
def stopping_like_ctrl_c(received: list[int]) -> Iterator[None]:
    """Let SIGTERM and SIGHUP do what Ctrl-C does. Their numbers are added to `received`."""
    last = -math.inf

    def stop(number: int, frame: Any) -> None:
        nonlocal last
        if monotonic() - last > ECHO_SECONDS:
            last = monotonic()
            received.append(number)
            ctrl_c = signal.getsignal(signal.SIGINT)
            (ctrl_c if callable(ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, stop)
    try:
        with unwrapping_ctrl_c():
            yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def unwrapping_ctrl_c() -> Iterator[None]:
    """numba turns an interrupt inside a kernel's call into a SystemError. Turn it back."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause := cause and cause.__cause__:
            if isinstance(cause, KeyboardInterrupt):
                raise KeyboardInterrupt from None
        raise

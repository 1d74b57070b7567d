"""Showing how far training has come, and stopping it cleanly on Ctrl-C."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from active_sampling_ros.runtime.extras import require

Item = TypeVar("Item")

# Launchers pass on a Ctrl-C that the terminal has already delivered, so one press may come twice.
ECHO_SECONDS = 1.0


class Stopped(Exception):
    """The user asked training to stop."""


class Progress:
    """A bar for each stage. Every step of a stage is also a place where Ctrl-C takes effect."""

    def __init__(self, quiet: bool = False) -> None:
        self._tqdm = require("tqdm", "train", "Training").tqdm
        self._quiet = quiet
        self._bar = self._tqdm(disable=True)
        self._stop_pending = False
        self._training = True
        self._pressed_at: float | None = None

    def steps(self, items: Iterable[Item], stage: str, shown: bool = True) -> Iterator[Item]:
        """Iterate over `items` under a bar."""
        pace = 0.1 if sys.stderr.isatty() else 10.0
        hidden = self._quiet or not shown
        with self._tqdm(items, stage, disable=hidden, mininterval=pace, unit="") as bar:
            for item in bar:
                self._bar = bar
                self.check()
                yield item

    def show(self, **figures: float) -> None:
        """Put figures, such as the loss, beside the current bar."""
        self._bar.set_postfix(figures, refresh=False)

    def say(self, line: str) -> None:
        if not self._quiet:
            self._tqdm.write(line, file=sys.stderr)

    def check(self) -> None:
        """Raise Stopped if Ctrl-C was pressed. For long work that has no steps."""
        if self._stop_pending:
            self._stop_pending = False
            if self._training:
                raise Stopped
            self.say("Training is over, and the model is being finished; Ctrl-C again abandons it.")

    def end_training(self) -> None:
        """From now on a first Ctrl-C stops nothing, since what is left is needed for saving."""
        self._training = False

    @contextmanager
    def catching_ctrl_c(self) -> Iterator[None]:
        """Put off the first Ctrl-C until the next step. A second one interrupts as usual."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        usual = signal.signal(signal.SIGINT, self._on_ctrl_c)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)

    def _on_ctrl_c(self, *_: object) -> None:
        if self._pressed_at is None:
            self._pressed_at, self._stop_pending = time.monotonic(), True
        elif time.monotonic() - self._pressed_at > ECHO_SECONDS:
            raise KeyboardInterrupt

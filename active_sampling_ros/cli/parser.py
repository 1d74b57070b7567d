"""An argument parser that loses no value in silence, and repeats no password."""

import argparse
from typing import Any, NoReturn

from active_sampling_ros.cli.console import report
from active_sampling_ros.runtime.addresses import is_address


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.register("action", None, _Store)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._namespace = namespace or argparse.Namespace()
        return super().parse_known_args(args, self._namespace)

    def error(self, message: str) -> NoReturn:
        names = getattr(self._namespace, "targets", None) or []
        if "required" in message and len(names) > 1:
            message += f" (--targets took {names[-1]} for a name; put the input before it)"
        report(f"{self.format_usage()}{self.prog}: error: {message}")
        self.exit(2)


class _Store(argparse.Action):
    """A repeated list grows. Another value replaces the first, as scripts expect, with a word."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if self.dest in given and self.nargs == "+":
            values = [*given[self.dest], *values]
        elif given.get(self.dest, values) != values:
            self._repeated(flag, f"given twice, as {given[self.dest]} and {values}")
        given[self.dest] = values
        setattr(namespace, self.dest, values)

    def _repeated(self, flag: str, how: str) -> None:
        report(f"{flag} is {how}; only the last counts.")


class Once(_Store):
    """For a choice such as the detector, which somebody repeats in the hope of running both."""

    def _repeated(self, flag: str, how: str) -> None:
        raise argparse.ArgumentError(self, f"{how}; run the command once for each")


class Names(argparse.Action):
    """Gathers names that come with spaces or commas between them, or with a flag for each."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        # A swallowed address stays whole, so that its password can be kept out of the message.
        pieces = (
            x for value in values for x in ([value] if is_address(value) else value.split(","))
        )
        names = list(filter(None, map(str.strip, pieces)))
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), *names])

"""An argument parser that loses no value in silence, and repeats no password."""

import argparse
from typing import Any, NoReturn

from active_sampling_ros.cli.console import report


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.register("action", None, _Once)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._namespace = namespace or argparse.Namespace()
        return super().parse_known_args(args, self._namespace)

    def error(self, message: str) -> NoReturn:
        names = getattr(self._namespace, "targets", None) or []
        if "required" in message and len(names) > 1:
            message += f" (--targets took {names[-1]} for a name; put the input before it)"
        report(f"{self.format_usage()}{self.prog}: error: {message}")
        self.exit(2)


class _Once(argparse.Action):
    """argparse would keep the last of two values. A repeated list grows instead."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if self.dest in given and self.nargs == "+":
            values = [*given[self.dest], *values]
        elif given.get(self.dest, values) != values:
            raise argparse.ArgumentError(
                self, f"given twice, as {given[self.dest]} and {values}; it takes one value"
            )
        given[self.dest] = values
        setattr(namespace, self.dest, values)


class Names(argparse.Action):
    """Gathers names that come with spaces or commas between them, or with a flag for each."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        names = [name.strip() for name in ",".join(values).split(",") if name.strip()]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), *names])

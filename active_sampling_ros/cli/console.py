"""Writing to the terminal: tables, JSON, messages and progress."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, TextIO

from active_sampling_ros.runtime.addresses import without_secrets

_results: ContextVar[TextIO | None] = ContextVar("results", default=None)
_secrets: list[tuple[str, str]] = []  # what no message may repeat, and what it says instead


def hide_secrets(arguments: Sequence[str]) -> None:
    """Keep the passwords of any addresses among `arguments` out of every message."""
    _secrets.clear()
    for argument in arguments:
        if (shown := without_secrets(argument)) != argument:
            # Wherever an address is taken for a value or a file, it is quoted as one.
            secret, shown = (text.partition("://")[2] for text in (argument, shown))
            forms = (secret, repr(secret)[1:-1], str(PurePath(secret)))
            _secrets.extend((form, shown) for form in forms if form not in shown)


@contextmanager
def output_reserved() -> Iterator[None]:
    """Keep standard output for `emit`. What a plugin prints goes to standard error."""
    token = _results.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.reset(token)


def printable(text: object) -> str:
    """`text` with its control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def report(message: str) -> None:
    """Tell the person, on standard error."""
    for secret, shown in _secrets:
        message = message.replace(secret, shown)
    with _above_progress():
        print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def emit(text: str, end: str = "\n") -> None:
    """Write a result to standard output, at once."""
    with _above_progress():
        print(text, end=end, file=_results.get(), flush=True)


def emit_json(document: Any) -> None:
    emit(json.dumps(document, indent=2))


def counted(number: int, one: str, several: str) -> str:
    return f"{number} {one if number == 1 else several}"


def table(rows: Sequence[Sequence[object]], text_columns: int = 1) -> str:
    """Aligned rows: the first `text_columns` to the left, and the numbers to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


@contextmanager
def progress(total: int | None, unit: str, title: str = "") -> Iterator[Callable[[], Any]]:
    """Yield a function to call after each step. A terminal shows a bar once the work is long."""
    # `detect` must work in a plain install, which has no tqdm.
    if not sys.stderr.isatty() or total == 1 or not find_spec("tqdm"):
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", desc=title, leave=False) as bar:
        yield bar.update


@contextmanager
def _above_progress() -> Iterator[None]:
    if library := sys.modules.get("tqdm"):
        with library.tqdm.external_write_mode():
            yield
    else:
        yield

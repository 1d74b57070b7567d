"""Declaring a setting or an option once, so that keywords, flags and parameters follow from it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from active_sampling_ros.errors import InputError, require_number, require_numbers


@dataclass(frozen=True)
class Declaration:
    """One choice.

    `kind` is str, bool, int, float, tuple for a fixed number of floats, or list for any number of
    names.
    """

    name: str
    kind: type
    default: Any
    help: str
    range: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = True  # whether it can change between frames

    def checked(self, value: Any) -> Any:
        """Return `value` as this choice's own type, or raise InputError."""
        if isinstance(value, (np.generic, np.ndarray)):
            value = value.tolist()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if self.kind is list:
            return self._names(value)
        if self.range is None:
            if not isinstance(value, self.kind):
                wanted = "true or false" if self.kind is bool else "text"
                raise InputError(f"{self.name} must be {wanted}, not {value!r}")
            if self.choices and value not in self.choices:
                choices = ", ".join(self.choices)
                raise InputError(f"{self.name} must be one of {choices}, not {value!r}")
            return value
        if self.kind is tuple:
            require_numbers(self.name, value, len(self.default), *self.range)
            return tuple(float(number) for number in value)
        require_number(self.name, value, *self.range, whole=self.kind is int)
        return self.kind(value)

    def _names(self, value: Any) -> tuple[str, ...]:
        """From a list, or from text with commas, which is easier to type in a shell."""
        names = value.split(",") if isinstance(value, str) else value
        if not isinstance(names, (list, tuple, set)) or not all(isinstance(x, str) for x in names):
            raise InputError(f"{self.name} must be a list of names, not {value!r}")
        return tuple(name.strip() for name in names if name.strip())


def option(default: Any, help: str, **rules: Any) -> Any:
    """Declare a field of a `Declared` class. A number needs a `range`; text may have `choices`."""
    return field(default=default, metadata={"help": help, "kind": type(default), **rules})


@dataclass(frozen=True)
class Declared:
    """A record whose fields are each an `option`. It holds only valid values."""

    def __post_init__(self) -> None:
        for declaration in self.declarations():
            value = declaration.checked(getattr(self, declaration.name))
            object.__setattr__(self, declaration.name, value)

    @classmethod
    def declarations(cls) -> list[Declaration]:
        return [Declaration(x.name, default=x.default, **x.metadata) for x in fields(cls)]

"""The errors that this package raises."""

import math
from numbers import Integral, Real


class InputError(ValueError):
    """A setting, image, label or model that cannot be used. The message names the cause."""


class DetectorError(InputError):
    """A detector plugin failed, or broke its contract."""


class InstallError(InputError, ImportError):
    """A library that the package needs is missing or broken."""


def require_numba() -> None:
    """Raise InstallError unless numba imports. It fails in many ways, by the company it keeps."""
    try:
        import numba  # noqa: F401
    except Exception as error:
        cure = "install coverage>=7.6.1" if "coverage" in str(error) else "see docs/install.md"
        cause = f"{type(error).__name__}: {error}"
        raise InstallError(f"numba cannot be imported ({cause}): {cure}") from error


def require_number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, whole: bool = False
) -> None:
    """Raise InputError unless `value` is a finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
        raise InputError(f"{name} must be a {'whole ' if whole else ''}number, not {value!r}")
    number: float = value  # type: ignore[assignment]
    if not -1e300 < number < 1e300:
        raise InputError(f"{name} must be finite, not {value!r}")
    if not low <= number <= high:
        raise InputError(f"{name} must be from {low:.10g} to {high:.10g}, not {value!r}")


def require_numbers(
    name: str, values: object, count: int, low: float, high: float, *, whole: bool = False
) -> None:
    """Raise InputError unless `values` is a tuple or list of `count` such numbers."""
    if not isinstance(values, (tuple, list)) or len(values) != count:
        raise InputError(f"{name} must be {count} numbers, not {values!r}")
    for value in values:
        require_number(f"each value of {name}", value, low, high, whole=whole)

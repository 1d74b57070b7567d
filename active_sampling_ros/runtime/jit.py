"""How kernels are compiled and cached.

numba checks no bounds, so whoever calls a kernel from Python validates its input first.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = __name__.partition(".")[0]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    # numba notices edits to a kernel's own file only, and would go on running old copies of the
    # functions that it calls. It names cache files after __qualname__, so a digest there cures it.
    function.__qualname__ += "_" + _digest_of_sources(function.__module__)
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # numba tries the package's folder, then the user's cache. With neither, compile on each start.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a step that only kernels call. It neither allocates nor returns an array.

    That lets it go without reference counts, which cost more than the work of a short step.
    """
    options: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))


@cache
def _digest_of_sources(module_name: str) -> str:
    """Digest the modules of this package that a module imports, directly or not."""
    modules = {module_name}
    unvisited = [module_name]
    while unvisited:
        for value in list(vars(sys.modules[unvisited.pop()]).values()):
            home = value.__name__ if isinstance(value, ModuleType) else _home_of(value)
            if home.startswith(_PACKAGE + ".") and home not in modules:
                modules.add(home)
                if not hasattr(sys.modules[home], "__path__"):
                    unvisited.append(home)
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(modules))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:10]


def _home_of(value: object) -> str:
    return str(getattr(value, "__module__", ""))

"""How kernels are compiled and cached.

numba checks no bounds, so whoever calls a kernel from Python validates its input first.
"""

from __future__ import annotations

import ast
import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

CHECKED = bool(vars(numba.config)["BOUNDSCHECK"])  # NUMBA_BOUNDSCHECK=1, which vectors obey too

_PACKAGE = __name__.partition(".")[0]
_FIRST_DEFINITION = re.compile(rb"^(?:@\w|def \w+\(|class \w+[(:])", re.MULTILINE)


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
    """Digest a module, all of this package that it imports directly or not, and the checked mode.

    Import statements decide, since a constant that is compiled into a kernel knows no home.
    """
    sources, unvisited = {}, [module_name]
    while unvisited:
        if (name := unvisited.pop()) not in sources:
            sources[name], imports = _source_and_imports(name)
            unvisited += imports
    text = b"".join(sources[name] for name in sorted(sources))
    return hashlib.sha256(text + bytes([CHECKED])).hexdigest()[:10]


@cache
def _source_and_imports(module_name: str) -> tuple[bytes, list[str]]:
    """A loaded module's text, and the names of the modules of this package that it imports."""
    module = sys.modules[module_name]
    source = Path(str(module.__file__)).read_bytes()
    names = []
    # Parsing only the statements at the top, where ruff keeps the imports, takes a tenth the time.
    for statement in ast.parse(_FIRST_DEFINITION.split(source, 1)[0]).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            home = resolve_name(
                "." * statement.level + (statement.module or ""), module.__package__
            )
            names += [home, *(f"{home}.{alias.name}" for alias in statement.names)]
    return source, [x for x in names if x.startswith(_PACKAGE + ".") and x in sys.modules]

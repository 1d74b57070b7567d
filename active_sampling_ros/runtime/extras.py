"""Libraries that a robot does not need, imported only by the features that use them."""

import importlib
from types import ModuleType

from active_sampling_ros.errors import InputError

# Module, then its name on PyPI.
_DISTRIBUTIONS = {"charset_normalizer": "charset-normalizer", "yaml": "PyYAML"}


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        name = _DISTRIBUTIONS.get(package, package)
        raise InputError(
            f"{purpose} needs {name}, which is in the '{extra}' extra: "
            f"run `pip install '.[{extra}]'` in the project's folder"
        ) from error

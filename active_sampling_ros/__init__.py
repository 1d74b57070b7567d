"""Find objects in camera images on a CPU by choosing where to look."""

from typing import TYPE_CHECKING, Any

from active_sampling_ros.errors import DetectorError, InputError, require_numba

if TYPE_CHECKING:
    from active_sampling_ros.pipeline import Found, Pipeline, Settings

__all__ = ["DetectorError", "Found", "InputError", "Pipeline", "Settings"]


def __getattr__(name: str) -> Any:
    # numba takes a while to import, and a program must be able to set up Ctrl-C before that.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_numba()  # Python would take its AttributeError for a name that we lack
    from active_sampling_ros import pipeline

    return getattr(pipeline, name)

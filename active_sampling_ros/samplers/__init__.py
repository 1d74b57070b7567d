"""Samplers: policies for choosing which windows to score."""

from importlib import import_module

from active_sampling_ros.errors import InputError
from active_sampling_ros.samplers.base import Sampler


def make_sampler(name: str, in_views: bool = False) -> Sampler:
    """The sampler `name`: the class NameSampler in its own module, or for a network NameViews."""
    if not in_views:
        return getattr(import_module(f"{__name__}.{name}"), f"{name.capitalize()}Sampler")()
    if kind := getattr(import_module(f"{__name__}.views"), f"{name.capitalize()}Views", None):
        return kind()
    raise InputError(
        f"the sampler {name} draws single windows, and a network needs whole views;"
        " use active or sliding"
    )

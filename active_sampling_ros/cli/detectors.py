"""List the installed detectors.

Each one is started, so a broken one is named with its error. The exit code is then 1.
"""

import argparse
from typing import Any

from active_sampling_ros.cli.console import emit, emit_json, report, table
from active_sampling_ros.cli.options import add_json
from active_sampling_ros.detectors import BoxDetector
from active_sampling_ros.detectors.discovery import detector_class, installed
from active_sampling_ros.errors import DetectorError, InputError
from active_sampling_ros.pipeline import Pipeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    described = [_describe(name) for name in sorted(installed())]
    if not described:
        raise InputError("no detector is registered; install this package with pip or colcon")
    broken = [each for each in described if "error" in each]
    if arguments.json:
        emit_json(described)
    else:
        heading = ["detector", "package", "finds", "window", "pattern", "trainable"]
        emit(table([heading, *map(_row, described)], text_columns=len(heading)))
        for each in broken:
            report(f"{each['name']} is broken: {each['error']}")
    return int(bool(broken))


def _describe(name: str) -> dict[str, Any]:
    entry = installed()[name]
    package = entry.dist.name if entry.dist else entry.module
    origin = {"name": name, "package": package, "class": entry.value}
    try:
        detector = Pipeline(name).detector
    except InputError as error:
        # A network's plugin may ship no model. A plugin that fails raises DetectorError.
        if not isinstance(error, DetectorError) and issubclass(detector_class(name), BoxDetector):
            return {**origin, "needs_model": str(error)}
        return {**origin, "error": str(error)}
    return {
        **origin,
        "label": detector.label,
        "labels": detector.known_labels(),
        "is_network": isinstance(detector, BoxDetector),
        "window": detector.geometry.window,
        "has_pattern": detector.pattern is not None,
        "trainable": bool(getattr(detector, "trainer", "")),
    }


def _row(described: dict[str, Any]) -> list[str]:
    if "error" in described:
        return [described["name"], described["package"], "(broken)", "", "", ""]
    if "needs_model" in described:
        return [described["name"], described["package"], "what --model finds", "", "", "no"]
    pattern = "its own" if described["has_pattern"] else "default"
    first, *others = described["labels"]
    return [
        described["name"],
        described["package"],
        f"{first} and {len(others)} more" if others else first,
        "{}x{}".format(*described["window"]),
        "" if described["is_network"] else pattern,
        "yes" if described["trainable"] else "no",
    ]

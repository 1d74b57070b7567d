"""Fit a detector's response pattern, which tells the samplers how far apart to look.

  active-sampling fit-pattern IMAGES --detector my_plugin

It needs a few images that show the object, and no labels. It prints a line to paste into the
plugin's class. For a detector with a model file, --out saves a copy that has the new pattern.
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from active_sampling_ros.cli.console import emit, emit_json, progress, report
from active_sampling_ros.cli.options import add_json, add_settings, chosen_settings
from active_sampling_ros.detectors import BoxDetector
from active_sampling_ros.detectors.fitting import fit_pattern
from active_sampling_ros.detectors.model_file import StoredDetector
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.media.images import list_images, read_image
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.training.preparation import checked_output

MOST_IMAGES = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        metavar="IMAGES",
        help=f"images or folders of them; at most {MOST_IMAGES} are used, evenly spread",
    )
    parser.add_argument("--out", metavar="FILE", help="save the model, with the pattern, as FILE")
    add_json(parser)
    add_settings(parser, only=["detector", "model"])


def run(arguments: argparse.Namespace) -> None:
    detector = Pipeline(**chosen_settings(arguments)).detector
    if isinstance(detector, BoxDetector):
        raise InputError(
            "a network gives whole boxes, so it has no response pattern and needs none"
        )
    model = detector.model if isinstance(detector, StoredDetector) else None
    if arguments.out and not model:
        raise InputError(
            f"{arguments.detector} has no model file to save; leave out --out, and paste the"
            " printed line into its class"
        )
    out = checked_output(arguments.out) if arguments.out else None
    paths = [path for source in arguments.images for path in list_images(source)]
    count = min(len(paths), MOST_IMAGES)
    pattern = fit_pattern(detector, _read([paths[i * len(paths) // count] for i in range(count)]))
    if out and model:
        replace(model, pattern=pattern).save(out)
        report(f"Saved {out}.")
    if arguments.json:
        emit_json(asdict(pattern))
    else:
        emit(_as_code(pattern))


def _read(paths: list[Path]) -> Iterator[Image]:
    with progress(len(paths), "images") as step:
        for path in paths:
            yield read_image(path)
            step()


def _as_code(pattern: ResponsePattern) -> str:
    widths = ", ".join(f"{width:.3g}" for width in pattern.widths)
    return (
        f"pattern = ResponsePattern(background={pattern.background:.6g},"
        f" deviation={pattern.deviation:.3g}, widths=({widths}), roughness={pattern.roughness:.2g})"
    )

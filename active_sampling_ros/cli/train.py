"""Train a detector on your own labelled images.

  active-sampling train IMAGES --labels labels.csv --out model.npz
  active-sampling train export/ --label sheep --detector hos --rotate --out model.npz

Some images are held out, to choose the rounds and calibrate the scores. Ctrl-C saves the best
model so far. Run the result with --model model.npz.
"""

import argparse
from typing import Any

import numpy as np

from active_sampling_ros.cli.console import emit, printable, report
from active_sampling_ros.cli.evaluate import read_labels
from active_sampling_ros.cli.options import IMAGES_HELP, add_labels, number
from active_sampling_ros.cli.options import flag_for as flag_for
from active_sampling_ros.evaluation import LabelledSet
from active_sampling_ros.training import Options, check_options, train

SMALL_OBJECT = 40  # pixels along the longer side: too few for the cells of `channels`
HOS_SIZE_RANGE = 2.0  # `hos` learns one size, so the large may be only this many times the small


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGES", help=IMAGES_HELP)
    parser.add_argument(
        "--detector",
        metavar="NAME",
        help="which kind to train (default: hos for points, and for objects of one size that are"
        " small or --rotate; else channels)",
    )
    parser.add_argument("--out", required=True, metavar="FILE", help="the model file to write")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_labels(parser)
    group = parser.add_argument_group("training")
    for option in Options.declarations():
        group.add_argument(f"--{option.name.replace('_', '-')}", **flag_for(option))
    group.add_argument(
        "--option",
        action="append",
        default=[],
        type=_name_and_value,
        metavar="NAME=VALUE",
        help="An option that only this detector has. It may be repeated.",
    )


def run(arguments: argparse.Namespace) -> None:
    flags = {option.name: getattr(arguments, option.name) for option in Options.declarations()}
    options = {name: value for name, value in flags.items() if value is not None}
    options |= dict(arguments.option)
    if detector := arguments.detector:
        check_options(detector, options)
    labelled = read_labels(arguments.images, arguments).select(arguments.label)
    if not detector:
        detector, reason = suitable_detector(labelled, bool(arguments.rotate))
        report(f"Training {detector}, since {reason}. --detector chooses another.")
    trained = train(labelled, detector, arguments.out, quiet=arguments.quiet, **options)
    accuracy = trained.accuracy
    emit(f"Saved {printable(arguments.out)}{', stopped early' if trained.stopped else ''}.")
    emit(
        f"Validation AP {accuracy.ap:.3f} on {accuracy.objects} objects in"
        f" {accuracy.images} held-out images ({trained.rule})."
    )


def suitable_detector(labelled: LabelledSet, rotate: bool) -> tuple[str, str]:
    """The built-in detector for one class of labels, and why."""
    if labelled.points_only:
        return "hos", "the labels are points"
    boxes = np.concatenate([image.boxes[~image.ignore] for image in labelled])
    lengths = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    if len(lengths):
        small, usual, large = np.percentile(lengths, (10, 50, 90))
        if large <= HOS_SIZE_RANGE * small and (rotate or usual < SMALL_OBJECT):
            return (
                "hos",
                f"the objects are {'at any angle' if rotate else 'small'}, and of one size",
            )
    return "channels", "the labels are boxes"


def _name_and_value(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    name = name.replace("-", "_")
    try:
        return name, int(value) if value.isdecimal() else number(value)
    except argparse.ArgumentTypeError:
        return name, {"true": True, "false": False}.get(value, value)

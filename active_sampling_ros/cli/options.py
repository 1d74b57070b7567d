"""Flags that several commands share. Those of the search come from the settings' declarations."""

import argparse
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any

from active_sampling_ros.cli.parser import Names, Once
from active_sampling_ros.declarations import Declaration
from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.matching import ByDistance, ByOverlap
from active_sampling_ros.media.sources import USUAL_FPS
from active_sampling_ros.settings import DECLARATIONS

IMAGES_HELP = "a folder of images, the top folder of an export, or a data.yaml"


def add_settings(
    parser: argparse.ArgumentParser,
    *,
    only: Collection[str] | None = None,
    without: Collection[str] = (),
) -> None:
    """Add a flag for each setting. `track` is None unless given, since the input decides it."""
    group = parser.add_argument_group("search settings")
    for setting in DECLARATIONS:
        if setting.name not in without and (only is None or setting.name in only):
            flag = flag_for(setting)
            if setting.kind is str:
                flag["action"] = Once
            group.add_argument(f"--{setting.name.replace('_', '-')}", **flag)


def chosen_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `Pipeline`."""
    values = {setting.name: getattr(arguments, setting.name, None) for setting in DECLARATIONS}
    return {name: value for name, value in values.items() if value is not None}


def search_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for a `Pipeline` whose detector is already loaded."""
    live = {setting.name for setting in DECLARATIONS if setting.live}
    return {name: value for name, value in chosen_settings(arguments).items() if name in live}


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def add_fps(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--fps",
        type=_rate,
        default=USUAL_FPS,
        metavar="N",
        help=f"frames a second of images that are a sequence (default: {USUAL_FPS:g})",
    )


def add_labels(parser: argparse.ArgumentParser, default: str = "those in IMAGES") -> None:
    """Add --labels, --label and --classes, for `load_labels` and `select`."""
    group = parser.add_argument_group("labels")
    group.add_argument(
        "--labels",
        metavar="FILE|DIR",
        help="a CSV, COCO, CVAT, MOT or data.yaml file, or a folder of these or of YOLO, Pascal VOC"
        f" or labelme files (default: {default})",
    )
    group.add_argument("--label", metavar="NAME", help="the class to use, if there are several")
    group.add_argument(
        "--classes", metavar="FILE", help="YOLO's class list, if it is not beside the labels"
    )


def add_matching(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `chosen_matching` reads."""
    group = parser.add_argument_group("what counts as found")
    group.add_argument("--points", action="store_true", help="score boxes by their centres")
    group.add_argument(
        "--radius",
        type=number,
        metavar="PX",
        help="how near a centre must be; implies --points (default: 0.4 of the median box's "
        "longer side, or for point labels 1%% of the image's diagonal)",
    )
    group.add_argument(
        "--iou", type=number, default=0.5, help="how much boxes must overlap (default: 0.5)"
    )
    group.add_argument(
        "--aspect",
        type=number,
        help="first set each box's width to this share of its height; 0 leaves it "
        "(default: 0.41 for people alone, else 0)",
    )


def chosen_matching(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `matching_rule`, checked now so that no long work ends in a refusal."""
    ByOverlap(arguments.iou, arguments.aspect or 0.0)
    if arguments.radius is not None:
        ByDistance(arguments.radius)
    return {name: getattr(arguments, name) for name in ("points", "radius", "iou", "aspect")}


def number(text: str) -> float:
    """A decimal, or a fraction such as 1/7."""
    try:
        return float(Fraction(text)) if "/" in text else float(text)
    except (ValueError, ArithmeticError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, as 0.25 or 1/4 is") from None


def _rate(text: str) -> float:
    if not 0.001 <= number(text) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0.001 to 1000")
    return number(text)


def count(text: str) -> int:
    """A whole number from 0."""
    if not text.isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def flag_for(setting: Declaration) -> dict[str, Any]:
    """The keywords for `add_argument` that make a flag of a declaration."""
    help = setting.help.replace("%", "%%")
    if setting.kind is bool:
        if setting.name == "track":
            help += " (default: on for videos and bags, off for images)"
        return {"action": argparse.BooleanOptionalAction, "help": help}
    flag: dict[str, Any] = {"default": setting.default, "help": help}
    if setting.kind is list:
        return {**flag, "nargs": "+", "metavar": "NAME", "default": None, "action": Names}
    if setting.kind is tuple:
        return {**flag, "type": number, "nargs": len(setting.default), "metavar": "SHARE"}
    if setting.default:
        flag["help"] += f" (default: {setting.default})"
    if setting.kind is str:
        return {**flag, "choices": setting.choices or None}
    return {**flag, "type": _checked_number(setting), "metavar": "N"}


def _checked_number(setting: Declaration) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = number(text)
        try:
            return setting.checked(int(value) if value.is_integer() else value)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parse

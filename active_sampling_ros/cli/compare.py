"""Measure samplers and budgets against the full scan, and recommend a budget.

  active-sampling compare my_bag/ --topic /camera/image_raw
  active-sampling compare images/ --labels labels.csv
  active-sampling compare walk.mp4 --samplers active --budgets 500 1000 2000

With no labels, what the full scan reports is taken as the truth.
"""

import argparse
import itertools
from collections.abc import Iterable
from pathlib import Path

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.cli import options
from active_sampling_ros.cli.console import emit, emit_json, progress, report, table
from active_sampling_ros.cli.evaluate import chosen_labels
from active_sampling_ros.cli.frames import FrameReader, add_frame_options, open_input
from active_sampling_ros.evaluation import comparison
from active_sampling_ros.evaluation.comparison import Comparison, budget_name
from active_sampling_ros.evaluation.misfit import misfit
from active_sampling_ros.evaluation.plots import require_plotting
from active_sampling_ros.media.outputs import numbered, prepare_folder

UNLABELLED_FRAMES = 300
FEW_OBJECTS = 100

# Figure, heading, format.
COLUMNS = (
    ("windows", "windows", ".0f"),
    ("positive_windows", "positive", ".1f"),
    ("dr", "DR", ".3f"),
    ("mr", "MR", ".3f"),
    ("ap", "AP", ".3f"),
    ("recall_at_threshold", "recall", ".3f"),
    ("fppi_at_threshold", "false", ".2f"),
    ("ms", "ms", ".2f"),
    ("speed_up", "faster", ".1f"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a folder of images, a video or a bag")
    options.add_json(parser)
    group = parser.add_argument_group("the sweep")
    group.add_argument(
        "--samplers",
        nargs="+",
        choices=comparison.ALL_SAMPLERS,
        metavar="NAME",
        help=f"any of {', '.join(comparison.ALL_SAMPLERS)} "
        "(default: all but the slow paper; for a network, active and sliding)",
    )
    group.add_argument(
        "--budgets",
        nargs="+",
        type=options.number,
        metavar="N",
        help="shares of a full scan or counts of windows "
        f"(default: {' '.join(map(budget_name, comparison.BUDGETS))}); the default is tried too",
    )
    group.add_argument(
        "--tolerance",
        type=options.number,
        help="how far below the full scan is enough: in DR and AP with labels (default: "
        f"{comparison.LABELLED_TOLERANCE}), else in recall ({comparison.UNLABELLED_TOLERANCE})",
    )
    group.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder for the table and plots (default: a new one, comparison or comparison-N)",
    )
    add_frame_options(parser, f"{UNLABELLED_FRAMES} with no labels, else all; 0 is all")
    options.add_labels(parser, default="none")
    options.add_matching(parser)
    options.add_settings(parser, without=("sampler", "budget"))


def run(arguments: argparse.Namespace) -> int:
    require_plotting()
    source = open_input(arguments.input, arguments)
    if source.is_live:
        raise InputError(f"{source.name}: compare needs a recording; make one, and name that")
    pipeline = Pipeline(**options.chosen_settings(arguments))
    detector = pipeline.detector
    frames = arguments.frames
    if frames is None and not arguments.labels:
        frames = UNLABELLED_FRAMES
    reader = FrameReader(arguments.skip, frames, arguments.every)
    if reader.expected(source) == 0:
        raise InputError(f"{source.name}: no frames are left after skipping {arguments.skip}")
    track = source.is_sequence if arguments.track is None else arguments.track
    times: Iterable[float | None]
    if arguments.labels:
        if source.is_sequence:
            raise InputError(
                f"{source.name}: labels go with a folder of images, such as its frames"
            )
        labelled = chosen_labels(arguments.input, arguments, pipeline)
        labelled = labelled.subset(reader.chosen(len(labelled)))
        images, expected = labelled.frames(track), len(labelled)
        times = itertools.count(0, max(arguments.every, 1) / arguments.fps)
    else:
        labelled, expected = None, reader.expected(source) or frames
        first, second = itertools.tee(reader.read(source))
        images, times = (image for _, image in first), (picture.clock for picture, _ in second)
    if frames and source.count and frames < source.count - arguments.skip:
        report(f"Using {expected} of {source.count} frames; --skip and --frames choose others.")

    folder = _output_folder(arguments.out, [*source.files, Path(arguments.labels or source.path)])
    trials = comparison.plan(
        arguments.samplers or comparison.usual_samplers(detector), arguments.budgets
    )
    with progress(expected * len(trials) or None, "searches") as step:
        result = comparison.compare(
            images,
            detector,
            labelled,
            times=times,
            trials=trials,
            matching=options.chosen_matching(arguments),
            tolerance=arguments.tolerance,
            on_frame=step,
            **{"track": track, **options.search_settings(arguments)},
        )
    prepare_folder(folder)
    result.save(folder)
    report(f"Matching {result.rule}. The table and plots are in {folder}.")
    if (objects := result.full_scan.accuracy.objects) < FEW_OBJECTS:
        report(f"With only {objects} objects, chance decides much of this; more frames would help.")
    if labelled and (warning := misfit(labelled, result.full_scan.accuracy)):
        report(warning)
    if arguments.json:
        emit_json(_document(result, folder, arguments.threshold))
    else:
        emit(f"{_table(result, arguments.threshold)}\n\n{_advice(result)}")
    return 1 if reader.failures else 0


def _output_folder(out: Path | None, inputs: list[Path]) -> Path:
    """Where the results go, checked before the long work."""
    folder = out or next(Path(name) for name in numbered("comparison") if not Path(name).exists())
    outputs = {(folder / name).resolve() for name in comparison.FILES}
    if any(file.resolve() in outputs for file in inputs):
        raise InputError(f"{folder}: the results would replace an input; choose another --out")
    prepare_folder(out or Path())
    return folder


def _document(result: Comparison, folder: Path, threshold: float) -> dict[str, object]:
    rows = result.rows()
    return {
        "truth": "labels" if result.has_labels else "full scan",
        "images": result.full_scan.accuracy.images,
        "objects": result.full_scan.accuracy.objects,
        "matching": str(result.rule),
        "threshold": threshold,
        "tolerance": result.tolerance,
        "runs": rows,
        "files": [str(folder / name) for name in comparison.FILES],
        "recommended": rows[[result.full_scan, *result.outcomes].index(result.recommended)],
        "keep_default": result.recommended is result.default,
    }


def _table(result: Comparison, threshold: float) -> str:
    lines = [["sampler", "budget", *(heading for _, heading, _ in COLUMNS), "enough"]]
    for row in result.rows():
        cells = (format(row[figure], form) for figure, _, form in COLUMNS)
        budget = budget_name(row["budget"]) if len(lines) > 1 else "full"
        lines.append([row["sampler"], budget, *cells, "yes" if row["enough"] else ""])
    accuracy = result.full_scan.accuracy
    key = (
        f"Frames: {accuracy.images}. Objects: {accuracy.objects}. Counts and times are per frame;"
        f" recall and false boxes are at threshold {threshold:g}."
    )
    return f"{table(lines, text_columns=2)}\n{key}"


def _advice(result: Comparison) -> str:
    best, full = result.recommended.figures, result.full_scan.figures
    if result.recommended is result.full_scan:
        return (
            f"Nothing tried was both faster than the full scan and within {result.tolerance:g} of"
            " it. Try larger --budgets or a wider --tolerance.\n"
            "Recommended: --sampler sliding --budget 1"
        )
    if result.has_labels:
        kept = f"DR {best['dr']:.3f} against the full scan's {full['dr']:.3f}"
    else:
        kept = f"{best['recall_at_threshold']:.1%} of the full scan's boxes"
    gives = f"gives {kept}, in {best['ms']:.1f} ms a frame against {full['ms']:.1f}"
    if result.recommended is result.default:
        return (
            f"The default {gives}. Nothing tried is clearly better.\nRecommended: keep the default"
        )
    budget = budget_name(best["budget"]) if best["budget"] else "0"
    return (
        f"The cheapest that is enough {gives}.\n"
        f"Recommended: --sampler {best['sampler']} --budget {budget}"
        f" (in a node, budget:={best['budget']:.6g})"
    )

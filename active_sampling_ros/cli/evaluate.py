"""Score a detector against labels, and measure what it costs.

  active-sampling evaluate images/ --labels labels.csv
  active-sampling evaluate export/ --model best.onnx
  active-sampling evaluate images/ --labels labels/ --detector hos --points
  active-sampling evaluate frames/ --labels gt.txt --track --fps 25 --budget 1/30

DR, MR and AP cover every score. --threshold only chooses the operating point that is shown too.
"""

import argparse
import itertools
from dataclasses import asdict
from statistics import fmean
from typing import Any

from active_sampling_ros import InputError, Pipeline, Settings
from active_sampling_ros.cli import options
from active_sampling_ros.cli.console import emit, emit_json, progress, report, table
from active_sampling_ros.evaluation import (
    LabelledSet,
    labels_to_score,
    load_labels,
    matching_rule,
    score_classes,
)
from active_sampling_ros.evaluation.classes import pooled, sole_label
from active_sampling_ros.evaluation.labels import same_class
from active_sampling_ros.evaluation.misfit import misfit
from active_sampling_ros.evaluation.runs import sweep

MOST_NAMED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGES", help=options.IMAGES_HELP)
    options.add_json(parser)
    options.add_fps(parser)
    options.add_labels(parser)
    options.add_matching(parser)
    options.add_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    pipeline = Pipeline(**options.chosen_settings(arguments))
    detector, settings = pipeline.detector, pipeline.settings
    labelled = chosen_labels(arguments.images, arguments, pipeline)
    rule = matching_rule(
        labelled, detector_label=sole_label(detector), **options.chosen_matching(arguments)
    )
    report(f"Matching {rule}.")
    with progress(len(labelled), "images") as step:
        (result,) = sweep(
            labelled.frames(settings.track),
            [options.search_settings(arguments)],
            detector,
            times=itertools.count(0, 1 / arguments.fps),
            on_frame=step,
        )
    accuracies = score_classes(labelled, result.detections, rule)
    together = pooled(accuracies.values())
    if warning := misfit(labelled, together):
        report(warning)

    classes: list[dict[str, Any]] = [
        {"label": name, "objects": accuracy.objects, **accuracy.figures(settings.threshold)}
        for name, accuracy in accuracies.items()
    ]
    figures = result.figures(together, settings.threshold)
    if len(classes) > 1:
        for name in together.figures(settings.threshold):
            figures[name] = fmean(each[name] for each in classes)
        figures["classes"] = classes
    if arguments.json:
        label = classes[0]["label"] if len(classes) == 1 else None
        data = {"label": label, "images": together.images, "objects": together.objects}
        emit_json({**data, "matching": str(rule), **figures, "settings": asdict(settings)})
    else:
        emit(_tables(figures, settings))


def chosen_labels(images: str, arguments: argparse.Namespace, pipeline: Pipeline) -> LabelledSet:
    """The labels of the classes to score. What was read is reported, so that a mix-up shows."""
    everything = read_labels(images, arguments)
    known = pipeline.detector.known_labels()
    labelled = labels_to_score(everything, known, pipeline.settings.targets, arguments.label)
    objects = sum(int((~image.ignore).sum()) for image in labelled)
    if not objects:
        raise InputError(f"{arguments.labels or images}: the labels hold no objects to find")
    names = labelled.classes
    empty = sum(not image.labels for image in labelled)
    kinds = repr(names[0]) if len(names) == 1 else f"{len(names)} classes"
    report(f"Images: {len(labelled)} ({empty} with no labels). Objects: {objects}, of {kinds}.")
    if names[0] not in everything.classes:
        report(f"The labels are scored as the detector's {names[0]!r}.")
    elif others := [other for other in everything.classes if other not in names]:
        more = f", and {len(others) - MOST_NAMED} more" * (len(others) > MOST_NAMED)
        report(f"Classes left out: {', '.join(others[:MOST_NAMED])}{more}.")
    if len(known) == 1 and not same_class(known[0], names) and not arguments.label:
        report(f"The detector's {known[0]!r} is scored as {names[0]!r}.")
    return labelled


def read_labels(images: str, arguments: argparse.Namespace) -> LabelledSet:
    """Every class of --labels, with the reader's notes passed on."""
    labelled = load_labels(images, arguments.labels, classes=arguments.classes)
    for note in labelled.notes:
        report(note)
    return labelled


def _tables(figures: dict[str, Any], settings: Settings) -> str:
    at = f"at threshold {settings.threshold:g}"
    accuracy = [
        ("DR, at 1 false positive per image", f"{figures['dr']:.3f}"),
        ("MR, the log-average miss rate", f"{figures['mr']:.3f}"),
        ("AP", f"{figures['ap']:.3f}"),
        (f"Recall {at}", f"{figures['recall_at_threshold']:.3f}"),
        (f"False boxes a frame {at}", f"{figures['fppi_at_threshold']:.2f}"),
    ]
    cost = [
        ("Windows a frame", f"{figures['windows']:.0f}"),
        ("  as a share of a full scan", f"{figures['share_of_full_scan']:.1%}"),
        ("Positive windows a frame", f"{figures['positive_windows']:.1f}"),
        ("Milliseconds a frame", f"{figures['ms']:.2f}"),
        ("  95th percentile", f"{figures['ms_p95']:.2f}"),
    ]
    if settings.deadline_ms:
        cost.append(("Frames cut short", f"{figures['cut_short']:.1%}"))
    if "classes" not in figures:
        return table(accuracy + cost)
    columns = ("dr", "mr", "ap", "recall_at_threshold", "fppi_at_threshold")
    rows = [
        [each["label"], each["objects"], *(f"{each[name]:.3f}" for name in columns)]
        for each in [*figures["classes"], {**figures, "label": "mean", "objects": ""}]
    ]
    heading = ["class", "objects", "DR", "MR", "AP", "recall", "false"]
    return f"{table([heading, *rows])}\nRecall and false boxes a frame are {at}.\n\n{table(cost)}"

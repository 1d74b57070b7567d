"""Find objects, and print each box with its label and score.

  active-sampling detect street.jpg --out found.jpg
  active-sampling detect photos/ --json
  active-sampling detect walk.mp4 --budget 1/20 --out walk_found.mp4
  active-sampling detect my_bag/ --topic /camera/image_raw
  active-sampling detect rtsp://camera.local/stream
  active-sampling detect walk.mp4 --model yolox-nano --save-labels walk_set --format yolo
  active-sampling detect street.jpg --why pictures/

A frame that cannot be used is named and skipped, and the exit code is then 1.
"""

import argparse
import itertools
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from active_sampling_ros import DetectorError, Found, InputError, Pipeline
from active_sampling_ros.cli import options
from active_sampling_ros.cli.console import counted, progress, report
from active_sampling_ros.cli.frames import FrameReader, add_frame_options, open_input
from active_sampling_ros.cli.printers import JsonPrinter, TablePrinter
from active_sampling_ros.cli.signals import unwrapping_ctrl_c
from active_sampling_ros.detectors.contract import target_mask
from active_sampling_ros.drawing import annotate
from active_sampling_ros.evaluation.saving import FORMATS, Destination, LabelSaver
from active_sampling_ros.explain import explain
from active_sampling_ros.geometry.camera import Lens
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source
from active_sampling_ros.media.outputs import AnnotatedOutput, OutputFolder

NEEDS = {"windows": "out", "format": "save_labels", "camera_matrix": "json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="an image, a folder, a video, a bag, a webcam (0, /dev/video0) or a stream's address",
    )
    options.add_json(parser)
    parser.add_argument(
        "--force", action="store_true", help="let --out and --save-labels replace existing files"
    )
    parser.add_argument(
        "--camera-matrix",
        type=options.number,
        nargs=4,
        metavar=("FX", "FY", "CX", "CY"),
        help="in pixels; adds each object's position in metres to the JSON",
    )
    group = parser.add_argument_group("labels")
    group.add_argument(
        "--save-labels",
        type=Path,
        metavar="PATH",
        help="save the boxes as labels: in a file, or in a folder with their images",
    )
    group.add_argument(
        "--format", choices=FORMATS, help="of those labels (default: by the file's suffix)"
    )
    group = parser.add_argument_group("pictures")
    group.add_argument(
        "--out", type=Path, metavar="PATH", help="draw the boxes into a picture, video or folder"
    )
    group.add_argument("--windows", action="store_true", help="also draw the windows scored")
    group.add_argument(
        "--why",
        type=Path,
        metavar="DIR",
        help="for each frame, draw the response map, pattern, posterior and windows",
    )
    add_frame_options(parser, "all of each input")
    options.add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    for flag, needed in NEEDS.items():
        if getattr(arguments, flag) and not getattr(arguments, needed):
            flag, needed = (f"--{name.replace('_', '-')}" for name in (flag, needed))
            raise InputError(f"{flag} does nothing without {needed}; give that too")
    sources = [open_input(path, arguments) for path in arguments.inputs]
    pipeline = Pipeline(**options.chosen_settings(arguments))
    reader = FrameReader(arguments.skip, arguments.frames, arguments.every)
    counts = [reader.expected(source) for source in sources]
    total = None if None in counts else sum(filter(None, counts))
    total = 1 if arguments.frames == len(sources) == 1 else total
    if any(source.is_live for source in sources):
        pipeline.warm_up()
    frames = objects = 0
    with ExitStack() as stack:
        out = None
        if arguments.out:
            out = AnnotatedOutput(arguments.out, sources, total == 1, arguments.force)
            stack.push(lambda _, error, __: out.close(failed=isinstance(error, Exception)))
        saver = stack.enter_context(_saving(arguments, sources, pipeline))
        why = OutputFolder(arguments.why, sources) if arguments.why else None
        printer = (
            JsonPrinter()
            if arguments.json
            else TablePrinter(sources, arguments.track, pipeline.detector.known_labels())
        )
        stack.callback(printer.close)
        step = stack.enter_context(progress(total, "frames"))
        results = stack.enter_context(closing(_search(pipeline, sources, reader, arguments)))
        stack.enter_context(unwrapping_ctrl_c())  # before the outputs take it for a failure
        for source, picture, image, found in results:
            if saver:
                saver.add(source, picture, image, found, pipeline.settings.track)
            if out:
                drawn = annotate(
                    image, found, windows=arguments.windows, ids=pipeline.settings.track
                )
                out.write(source, picture, drawn)
            if why:
                why.write_why(source, picture, explain(pipeline, image, found))
            printer.add(picture, image, found)
            frames, objects = frames + 1, objects + len(found.boxes)
            step()
    report(f"{counted(objects, 'box', 'boxes')} in {counted(frames, 'frame', 'frames')}")
    return 1 if reader.failures else 0


@contextmanager
def _saving(
    arguments: argparse.Namespace, sources: list[Source], pipeline: Pipeline
) -> Iterator[LabelSaver | None]:
    """The labels so far are saved after Ctrl-C too, which is how a stream ends."""
    if not arguments.save_labels:
        yield None
        return
    known = pipeline.detector.known_labels()
    classes = list(itertools.compress(known, target_mask(known, pipeline.settings.targets)))
    destination = Destination(arguments.save_labels, arguments.format, sources)
    saver = LabelSaver(destination, classes, arguments.force)
    failed = False
    try:
        yield saver
    except Exception:
        failed = True
        raise
    finally:
        if summary := saver.close(failed):
            report(summary)


def _camera_matrix(arguments: argparse.Namespace) -> list[list[float]] | None:
    if not arguments.camera_matrix:
        return None
    fx, fy, cx, cy = arguments.camera_matrix
    matrix = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
    Lens.of(matrix, None)  # a bad one is refused once, and not for each frame
    return matrix


def _search(
    pipeline: Pipeline, sources: list[Source], reader: FrameReader, arguments: argparse.Namespace
) -> Generator[tuple[Source, Picture, Image, Found], None, None]:
    """Each video, bag or folder is a sequence of its own. Single images in a row are one."""
    track, matrix, was_single = arguments.track, _camera_matrix(arguments), False
    for place, source in enumerate(sources):
        is_single = not source.is_sequence and source.path.is_file()
        if not (is_single and was_single):
            pipeline.update(track=source.is_sequence if track is None else track)
            pipeline.reset()
        was_single = is_single
        for picture, image in reader.read(source):
            time = place / arguments.fps if is_single else picture.clock
            try:
                found = pipeline.detect(image, time=time, camera_matrix=matrix)
            except DetectorError:
                raise
            except InputError as error:
                reader.fail(f"{picture.name}: {error}")
                continue
            if not found.trace.space.size and not picture.index:
                report(f"{picture.name}: too small to hold an object; try a lower --min-height")
            yield source, picture, image, found

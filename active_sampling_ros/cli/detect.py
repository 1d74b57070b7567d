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
import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from active_sampling_ros import DetectorError, Found, InputError, Pipeline
from active_sampling_ros.cli import options
from active_sampling_ros.cli.console import counted, emit, printable, progress, report
from active_sampling_ros.cli.frames import FrameReader, add_frame_options, open_input
from active_sampling_ros.detectors.contract import target_mask
from active_sampling_ros.drawing import annotate
from active_sampling_ros.evaluation.saving import FORMATS, Destination, LabelSaver
from active_sampling_ros.explain import explain
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source
from active_sampling_ros.media.outputs import AnnotatedOutput, OutputFolder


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
    if arguments.windows and not arguments.out:
        raise InputError("--windows draws into the pictures of --out; give that too")
    if arguments.format and not arguments.save_labels:
        raise InputError("--format is that of --save-labels; give that too")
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
            _JsonPrinter()
            if arguments.json
            else _TablePrinter(sources, arguments.track, pipeline.detector.known_labels())
        )
        stack.callback(printer.close)
        step = stack.enter_context(progress(total, "frames"))
        results = stack.enter_context(closing(_search(pipeline, sources, reader, arguments.track)))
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


def _search(
    pipeline: Pipeline, sources: list[Source], reader: FrameReader, track: bool | None
) -> Generator[tuple[Source, Picture, Image, Found], None, None]:
    """Each video, bag or folder is a sequence of its own. Single images in a row are one."""
    was_single = False
    for source in sources:
        is_single = not source.is_sequence and source.path.is_file()
        if not (is_single and was_single):
            pipeline.update(track=source.is_sequence if track is None else track)
            pipeline.reset()
        was_single = is_single
        for picture, image in reader.read(source):
            try:
                found = pipeline.detect(image, time=picture.clock)
            except DetectorError:
                raise
            except InputError as error:
                reader.fail(f"{picture.name}: {error}")
                continue
            if not found.trace.space.size and not picture.index:
                report(f"{picture.name}: too small to hold an object; try a lower --min-height")
            yield source, picture, image, found


class _TablePrinter:
    """A row for each box, as soon as it is found."""

    def __init__(self, sources: list[Source], track: bool | None, labels: Sequence[str]) -> None:
        sequences = any(source.is_sequence for source in sources)
        files = [
            file for s in sources for file in ([s.name] if s.is_sequence else map(str, s.files))
        ]
        width = max(len(printable(name)) for name in [*files, "source"])
        frame = "{frame:>5}  " if sequences else ""
        identity = "{id:>4}  " if (sequences if track is None else track) else ""
        self._row = (
            f"{{source:<{width}}}  {frame}{identity}{{label:<{max(8, *map(len, labels))}}}"
            "  {score:>5}  {0:>5}  {1:>5}  {2:>5}  {3:>5}"
        )
        names = {name: name for name in ("source", "frame", "id", "label", "score")}
        emit(self._row.format("xmin", "ymin", "xmax", "ymax", **names))

    def add(self, picture: Picture, image: Image, found: Found) -> None:
        for row, box in enumerate(found.boxes):
            cells = {
                "source": printable(picture.name),
                "frame": "-" if picture.index is None else picture.index,
                "id": found.ids[row],
                "label": printable(found.labels[row]),
                "score": f"{found.scores[row]:.3f}",
            }
            emit(self._row.format(*(f"{edge:.0f}" for edge in box), **cells))

    def close(self) -> None:
        pass


class _JsonPrinter:
    """One array with a line for each frame. It is closed even if the command is stopped."""

    def __init__(self) -> None:
        self._lead = "["

    def add(self, picture: Picture, image: Image, found: Found) -> None:
        record = {
            "source": picture.name,
            "frame": picture.index,
            "time": picture.time,
            "width": image.shape[1],
            "height": image.shape[0],
            "windows": found.windows,
            "cut_short": found.cut_short,
            "detections": [
                {
                    "label": label,
                    "score": float(found.scores[row]),
                    "box": found.boxes[row].round(2).tolist(),
                    "id": int(found.ids[row]),
                    "truncated": bool(found.truncated[row]),
                }
                for row, label in enumerate(found.labels)
            ],
        }
        emit(self._lead + json.dumps(record))
        self._lead = ","

    def close(self) -> None:
        emit("[]" if self._lead == "[" else "]")

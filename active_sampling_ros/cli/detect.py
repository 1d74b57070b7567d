"""Find objects, and print each box with its label and score.

  active-sampling detect street.jpg --out found.jpg
  active-sampling detect photos/ --json
  active-sampling detect walk.mp4 --budget 1/20 --out walk_found.mp4
  active-sampling detect my_bag/ --topic /camera/image_raw
  active-sampling detect street.jpg --why pictures/

A frame that cannot be used is named and skipped, and the exit code is then 1.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from active_sampling_ros import DetectorError, Found, InputError, Pipeline
from active_sampling_ros.cli import options
from active_sampling_ros.cli.console import counted, emit, printable, progress, report
from active_sampling_ros.cli.frames import FrameReader, add_frame_options
from active_sampling_ros.drawing import annotate
from active_sampling_ros.explain import explain
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source, open_source
from active_sampling_ros.media.outputs import AnnotatedOutput, OutputFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="an image, a folder, a video or a bag"
    )
    options.add_json(parser)
    group = parser.add_argument_group("pictures")
    group.add_argument(
        "--out", type=Path, metavar="PATH", help="draw the boxes into a picture, video or folder"
    )
    group.add_argument("--force", action="store_true", help="let --out replace an existing file")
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
    sources = [open_source(path, arguments.topic) for path in arguments.inputs]
    pipeline = Pipeline(**options.chosen_settings(arguments))
    reader = FrameReader(arguments.skip, arguments.frames)
    counts = [reader.expected(source) for source in sources]
    total = None if None in counts else sum(filter(None, counts))
    frames = objects = 0
    with ExitStack() as stack:
        out = None
        if arguments.out:
            out = AnnotatedOutput(arguments.out, sources, total == 1, arguments.force)
            stack.callback(out.close)
        why = OutputFolder(arguments.why, sources) if arguments.why else None
        printer = _JsonPrinter() if arguments.json else _TablePrinter(sources, arguments.track)
        stack.callback(printer.close)
        step = stack.enter_context(progress(total, "frames"))
        for source, picture, image, found in _search(pipeline, sources, reader, arguments.track):
            printer.add(picture, image, found)
            if out:
                drawn = annotate(
                    image, found, windows=arguments.windows, ids=pipeline.settings.track
                )
                out.write(source, picture, drawn)
            if why:
                why.write_why(source, picture, explain(pipeline, image, found))
            frames, objects = frames + 1, objects + len(found.boxes)
            step()
    report(f"{counted(objects, 'box', 'boxes')} in {counted(frames, 'frame', 'frames')}")
    return 1 if reader.failures else 0


def _search(
    pipeline: Pipeline, sources: list[Source], reader: FrameReader, track: bool | None
) -> Iterator[tuple[Source, Picture, Image, Found]]:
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
                found = pipeline.detect(image)
            except DetectorError:
                raise
            except InputError as error:
                reader.fail(f"{picture.path}: {error}")
                continue
            if not found.trace.space.size and not picture.index:
                report(f"{picture.path}: too small to hold an object; try a lower --min-height")
            yield source, picture, image, found


class _TablePrinter:
    """A row for each box, as soon as it is found."""

    def __init__(self, sources: list[Source], track: bool | None) -> None:
        sequences = any(source.is_sequence for source in sources)
        files = [file for s in sources for file in ([s.path] if s.is_sequence else s.files)]
        width = max(len(printable(name)) for name in [*files, "source"])
        frame = "{frame:>5}  " if sequences else ""
        identity = "{id:>4}  " if (sequences if track is None else track) else ""
        self._row = (
            f"{{source:<{width}}}  {frame}{identity}"
            "{label:<8}  {score:>5}  {0:>5}  {1:>5}  {2:>5}  {3:>5}"
        )
        names = {name: name for name in ("source", "frame", "id", "label", "score")}
        emit(self._row.format("xmin", "ymin", "xmax", "ymax", **names))

    def add(self, picture: Picture, image: Image, found: Found) -> None:
        for row, box in enumerate(found.boxes):
            cells = {
                "source": printable(picture.path),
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
        rows = zip(found.labels, found.scores, found.boxes, found.ids, strict=True)
        record = {
            "source": str(picture.path),
            "frame": picture.index,
            "time": picture.time,
            "width": image.shape[1],
            "height": image.shape[0],
            "windows": found.windows,
            "cut_short": found.cut_short,
            "detections": [
                {"label": label, "score": float(score), "box": box.round(2).tolist(), "id": int(id)}
                for label, score, box, id in rows
            ],
        }
        emit(self._lead + json.dumps(record))
        self._lead = ","

    def close(self) -> None:
        emit("[]" if self._lead == "[" else "]")

"""Reading a source for a command that can go on past a bad frame."""

import argparse
from collections.abc import Iterator

from active_sampling_ros.cli.console import report
from active_sampling_ros.cli.options import add_fps, count
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source, open_source


class FrameReader:
    """Reads the frames that --skip, --every and --frames choose, and names those that fail."""

    def __init__(self, skip: int, frames: int | None, every: int = 1) -> None:
        self._chosen = range(skip, 2**62, max(every, 1))[: frames or None]
        self.failures = 0

    def chosen(self, length: int) -> range:
        return range(self._chosen.start, min(self._chosen.stop, length), self._chosen.step)

    def expected(self, source: Source) -> int | None:
        """How many frames `read` should give, if the source says."""
        return None if source.count is None else len(self.chosen(source.count))

    def read(self, source: Source) -> Iterator[tuple[Picture, Image]]:
        seen, failures = 0, self.failures
        for picture in source:
            if not picture.is_frame or seen in self._chosen:
                try:
                    yield picture, picture.read()
                except InputError as error:
                    self.fail(str(error))
            seen += picture.is_frame
            if seen > self._chosen[-1]:
                return
        if seen <= self._chosen.start and failures == self.failures:
            self.fail(f"{source.name}: no frames are left after skipping {self._chosen.start}")

    def fail(self, message: str) -> None:
        report(f"active-sampling: {message}")
        self.failures += 1


def open_input(path: str, arguments: argparse.Namespace) -> Source:
    return open_source(path, arguments.topic, fps=arguments.fps if arguments.track else None)


def add_frame_options(parser: argparse.ArgumentParser, frames_default: str) -> None:
    group = parser.add_argument_group("which frames")
    group.add_argument("--topic", help="the bag's image topic, if it has several")
    group.add_argument("--skip", type=count, default=0, metavar="N", help="leave out the first N")
    group.add_argument("--every", type=count, default=1, metavar="N", help="take one in N")
    group.add_argument(
        "--frames", type=count, metavar="N", help=f"stop after N (default: {frames_default})"
    )
    add_fps(group)

"""Reading a source for a command that can go on past a bad frame."""

import argparse
import itertools
from collections.abc import Iterator

from active_sampling_ros.cli.console import report
from active_sampling_ros.cli.options import count
from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source

# A video's stated length is only an estimate.
LEAST_OF_STATED_LENGTH = 0.9


class FrameReader:
    """Reads the frames that --skip and --frames choose. It names and counts those that fail."""

    def __init__(self, skip: int, frames: int) -> None:
        self._skip, self._stop = skip, skip + frames if frames else None
        self.failures = 0

    def chosen(self, length: int) -> range:
        return range(length)[self._skip : self._stop]

    def expected(self, source: Source) -> int | None:
        """How many frames `read` should give, if the source says."""
        return None if source.count is None else len(self.chosen(source.count))

    def read(self, source: Source) -> Iterator[tuple[Picture, Image]]:
        seen = 0
        for picture in itertools.islice(source, self._skip, self._stop):
            seen += 1
            try:
                yield picture, picture.read()
            except InputError as error:
                self.fail(str(error))
        if not seen:
            self.fail(f"{source.path}: no frames are left after skipping {self._skip}")
        elif seen < LEAST_OF_STATED_LENGTH * (expected := self.expected(source) or 0) - 1:
            report(f"{source.path}: ended after {seen} of {expected} frames; is it cut short?")

    def fail(self, message: str) -> None:
        report(f"active-sampling: {message}")
        self.failures += 1


def add_frame_options(parser: argparse.ArgumentParser, frames_default: str) -> None:
    group = parser.add_argument_group("which frames")
    group.add_argument("--topic", help="the bag's image topic, if it has several")
    group.add_argument("--skip", type=count, default=0, metavar="N", help="leave out the first N")
    group.add_argument(
        "--frames", type=count, metavar="N", help=f"stop after N (default: {frames_default})"
    )

"""Writing pictures and videos without replacing an input, or one output with another."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media.images import ANNOTATED_MARK, IMAGE_SUFFIXES, WHY_MARK
from active_sampling_ros.media.sources import Picture, Source
from active_sampling_ros.media.video import VIDEO_SUFFIXES
from active_sampling_ros.media.video_writer import CODECS, VideoWriter
from active_sampling_ros.runtime.files import replacing

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
# A name with one of these was not meant for a folder.
DOCUMENT_SUFFIXES = frozenset({".json", ".csv", ".tsv", ".txt", ".pdf", ".svg"})


def write_image(path: Path, image: Image) -> None:
    encoded, data = cv2.imencode(path.suffix, image)
    if not encoded:
        raise InputError(f"{path}: OpenCV cannot encode this picture as {path.suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(data.tobytes())


def prepare_folder(folder: Path) -> None:
    """Make `folder`, and find out before any long work whether it can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise InputError(f"{folder}: cannot write into this folder ({cause})") from error


def check_replaceable(path: Path, sources: Sequence[Source], force: bool) -> None:
    """Raise InputError if writing to a path that the user named would lose a file."""
    if _identity(path) in _identities(sources):
        raise InputError(f"{path}: this is an input; choose another name for the output")
    if path.exists() and not force:
        raise InputError(f"{path}: this file exists; add --force to replace it")


def numbered(name: str) -> Iterator[str]:
    """`name`, and then `name`-2, `name`-3 and so on."""
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


class OutputFolder:
    """Names a file after each input, in the input's own subfolders."""

    def __init__(self, folder: Path, sources: Sequence[Source]) -> None:
        prepare_folder(folder)
        self._folder = folder
        self._inputs = _identities(sources)
        self._taken: set[str] = set()

    def claim(self, name: Path, ending: str) -> Path:
        """`name` + `ending`, with a number between them if that is an input or an output."""
        paths = (self._folder / f"{each}{ending}" for each in numbered(str(name)))
        # Some file systems, such as a memory stick's, do not tell letter cases apart.
        path = next(
            path
            for path in paths
            if str(path).casefold() not in self._taken and _identity(path) not in self._inputs
        )
        self._taken.add(str(path).casefold())
        return path

    def write_why(self, source: Source, picture: Picture, sheet: Image) -> None:
        frame = "" if picture.index is None else f".{picture.index:06d}"
        write_image(self.claim(name_for(source, picture), f"{frame}{WHY_MARK}.png"), sheet)


class AnnotatedOutput:
    """Where annotated frames go: into one picture, one video, or a folder of both."""

    def __init__(self, out: Path, sources: Sequence[Source], single: bool, force: bool) -> None:
        """`single` says that there is one frame, and `force` lets a file `out` be replaced."""
        self._out = out
        self._folder: OutputFolder | None = None
        self._video: VideoWriter | None = None
        self._video_source: Source | None = None
        suffix = out.suffix.lower()
        if suffix in DOCUMENT_SUFFIXES and not out.exists():
            raise InputError(
                f"{out}: --out takes a picture, a video or a folder; to keep the boxes as data,"
                " use --save-labels, or redirect the output of --json"
            )
        if out.is_dir() or suffix not in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
            self._folder = OutputFolder(out, sources)
            return
        if suffix not in (*PICTURE_SUFFIXES, *CODECS):
            kinds = ", ".join((*PICTURE_SUFFIXES, *CODECS))
            raise InputError(f"{out}: cannot write {suffix}; use one of {kinds}")
        if suffix in PICTURE_SUFFIXES and not single:
            raise InputError(f"{out}: one picture cannot hold several; name a folder or an .mp4")
        check_replaceable(out, sources, force)
        prepare_folder(out.parent)

    def write(self, source: Source, picture: Picture, image: Image) -> None:
        if self._folder and source is not self._video_source:
            self.close()
            if source.is_sequence:
                path = self._folder.claim(name_for(source, picture), f"{ANNOTATED_MARK}.mp4")
                self._video, self._video_source = VideoWriter(path, source.fps), source
        elif not self._folder and not self._video and self._out.suffix.lower() in CODECS:
            self._video = VideoWriter(self._out, source.fps)
        if self._video:
            # Frames that a stream dropped are filled in, or its video would run fast.
            due = round((picture.time or 0) * self._video.fps) + 1 if source.is_live else 0
            for _ in range(max(due - self._video.count, 1)):
                self._video.write(image)
        elif self._folder:
            suffix = ".jpg" if Path(picture.name).suffix.lower() in (".jpg", ".jpeg") else ".png"
            write_image(
                self._folder.claim(name_for(source, picture), ANNOTATED_MARK + suffix), image
            )
        else:
            write_image(self._out, image)

    def close(self, failed: bool = False) -> None:
        """Finish the open video. That of a run that `failed` never replaces an older one."""
        video, self._video, self._video_source = self._video, None, None
        if video and failed and video.path.exists():
            video.discard()
        elif video:
            video.close()


def name_for(source: Source, picture: Picture) -> Path:
    """What an output of this picture is named after: a relative path with no suffix."""
    if picture.name == source.name:
        return Path(source.path.resolve().name if source.path.is_dir() else source.path.stem)
    return Path(picture.name).relative_to(source.path).with_suffix("")


def _identity(path: Path) -> object:
    """What a file has in common with every link to it."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def _identities(sources: Sequence[Source]) -> set[object]:
    return {_identity(file) for source in sources for file in source.files}

"""Where saved labels and their images go."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.mot import class_list_of
from active_sampling_ros.evaluation.saving.formats import FORMATS
from active_sampling_ros.media import Source
from active_sampling_ros.media.outputs import check_replaceable, prepare_folder


class Destination:
    """One file, or a folder that holds the images too.

    Labels are no use without their images, so a video's frames go into a folder beside the file.
    Only MOT's rows can do without, since they go by the frame's number.
    """

    def __init__(self, path: Path, kind: str | None, sources: Sequence[Source]) -> None:
        """The suffix of `path` stands in for a missing `kind` of format."""
        self.kind, self._sources = kind or _kind_of(path), sources
        format = FORMATS[self.kind]
        is_file = format.suffix and not path.is_dir() and (path.suffix or path.exists())
        self.root = path.parent if is_file else path
        self.file = PurePosixPath(path.name if is_file else format.file)  # from the root
        self.images = PurePosixPath(f"{path.stem}_frames" if is_file else format.images)

        folders = [source for source in sources if not source.is_sequence]
        self.stills = [file.absolute() for source in folders for file in source.files]
        self.stills_root = _common_folder(folders)  # from which the labels name them
        self.copies_stills = not is_file
        self.saves_frames = len(folders) < len(sources) and not (is_file and self.kind == "mot")
        own = (path / "images").absolute()
        if self.kind != "mot" and self.stills and all(x.is_relative_to(own) for x in self.stills):
            self.images, self.stills_root, self.copies_stills = PurePosixPath("images"), own, False

    def entries(self) -> list[Path]:
        """The files and folders that will be written."""
        names = [self.file]
        if self.copies_stills or self.saves_frames:
            names.append(self.images)
        if self.kind == "yolo":
            names.append(PurePosixPath("labels"))
        if self.kind == "mot":
            names.append(class_list_of(self.file))
        return [self.root / name for name in names]

    def prepare(self, force: bool) -> None:
        """Raise InputError now, and not after the work, if something would be lost."""
        sources = self._sources
        if self.kind == "mot" and len(sources) > 1 and any(each.is_sequence for each in sources):
            raise InputError("MOT labels are of one sequence; give one video, bag or folder")
        if self.kind == "yolo" and not self.copies_stills:
            firsts: dict[Path, Path] = {}
            for image in self.stills:
                if (first := firsts.setdefault(image.with_suffix(""), image)) != image:
                    raise InputError(
                        f"{first} and {image.name} would share a YOLO file; rename one"
                    )
        for entry in self.entries():
            if entry.is_dir() and any(
                x.resolve().is_relative_to(entry.resolve()) for x in self.stills
            ):
                raise InputError(f"{entry}: this holds an input; choose another --save-labels")
            check_replaceable(entry, sources, force)
        prepare_folder(self.root)


def _kind_of(path: Path) -> str:
    for kind, format in FORMATS.items():
        if format.suffix and format.suffix == path.suffix.lower():
            return kind
    raise InputError(f"{path}: its name tells no format; add --format {'|'.join(FORMATS)}")


def _common_folder(sources: Sequence[Source]) -> Path:
    folders = [each.path if each.path.is_dir() else each.path.parent for each in sources]
    return Path(os.path.commonpath([*map(os.path.abspath, folders)] or ["."]))

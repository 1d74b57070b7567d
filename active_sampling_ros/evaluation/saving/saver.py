"""Gathering a run's boxes and images, and putting them in place once all are written."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

import cv2

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.mot import class_list_of, frame_numbers
from active_sampling_ros.evaluation.saving.formats import FORMATS, Frame, Labels, Object
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source
from active_sampling_ros.media.images import IMAGE_SUFFIXES, list_files
from active_sampling_ros.media.outputs import check_replaceable, name_for, numbered, prepare_folder
from active_sampling_ros.results import Found
from active_sampling_ros.runtime.files import replacing


class LabelSaver:
    """Saves labels as one file, or as a folder that holds the images too.

    Labels are no use without their images, so a video's frames go into a folder beside the file.
    Only MOT's rows can do without, since they go by the frame's number.
    """

    def __init__(
        self,
        path: Path,
        format: str | None,
        sources: Sequence[Source],
        classes: Sequence[str],
        force: bool = False,
    ) -> None:
        """The suffix of `path` stands in for a missing `format`."""
        self.path, self._classes = path, list(dict.fromkeys(classes))
        self._kind = format or _format_for(path)
        self._format = FORMATS[self._kind]
        self._is_folder = path.is_dir() or not (
            self._format.suffix and (path.suffix or path.exists())
        )
        self._root = path if self._is_folder else path.parent
        self._file = PurePosixPath(self._format.file if self._is_folder else path.name)

        stills = [x.absolute() for each in sources if not each.is_sequence for x in each.files]
        has_sequence = any(each.is_sequence for each in sources)
        if self._kind == "mot" and has_sequence and len(sources) > 1:
            raise InputError("MOT labels are of one sequence; give one video, bag or folder")
        self._numbers = frame_numbers(stills)
        self._stills_root = _common_folder([each for each in sources if not each.is_sequence])
        self._copies_stills = self._is_folder
        self._images = PurePosixPath(
            self._format.images if self._is_folder else f"{path.stem}_frames"
        )
        own_images = (path / "images").absolute()
        if self._kind != "mot" and stills and all(x.is_relative_to(own_images) for x in stills):
            self._images, self._stills_root = PurePosixPath("images"), own_images
            self._copies_stills = False
        self._saves_frames = has_sequence and (self._is_folder or self._kind != "mot")

        prepare_folder(self._root)
        for entry in self._entries():
            if any(x.resolve().is_relative_to(entry.resolve()) for x in stills if entry.is_dir()):
                raise InputError(f"{entry}: this holds an input; choose another --save-labels")
            check_replaceable(entry, sources, force)
        self._frames: list[Frame] = []
        self._taken: set[str] = set()
        self._drafts: dict[PurePosixPath, Path] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix=".partial-", dir=self._root)

    def add(
        self, source: Source, picture: Picture, image: Image, found: Found, track: bool
    ) -> None:
        file = Path(picture.name).absolute()
        number = self._numbers[file] if picture.index is None else picture.index + 1
        if picture.index is None:
            name = PurePosixPath(os.path.relpath(file, self._stills_root))
        else:
            name = PurePosixPath(
                f"{name_for(source, picture).name.lstrip('.')}_{picture.index:06d}.jpg"
            )
        if self._saves_frames if source.is_sequence else self._copies_stills:
            name = self._claim(
                name.with_name(f"{number:06d}{name.suffix}").name if self._kind == "mot" else name
            )
            with self._drafting(self._images / name) as draft:
                if source.is_sequence:
                    draft.write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
                else:
                    shutil.copyfile(file, draft)
        height, width = image.shape[:2]
        self._frames.append(Frame(name, number, width, height, list(_objects(found, track))))

    def close(self, failed: bool = False) -> str | None:
        """Put everything in place, and say where. A run that `failed` replaces nothing."""
        with self._scratch:
            if not self._frames or (failed and any(entry.exists() for entry in self._entries())):
                return None
            labels = Labels(self._frames, self._classes, self._file, self._images)
            with ExitStack() as last:
                for name, text in self._format.write(labels):
                    # Text that is not UTF-8, as in a file's name, goes back as it came.
                    data = text.encode(errors="surrogateescape")
                    if name == self._file:
                        (self._root / name).parent.mkdir(exist_ok=True)
                        last.enter_context(replacing(self._root / name)).write_bytes(data)
                    else:
                        with self._drafting(name) as draft:
                            draft.write_bytes(data)
                for name, draft in self._drafts.items():
                    (self._root / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(draft, self._root / name)
        return self._summary()

    def _entries(self) -> list[Path]:
        """The files and folders that will be written."""
        names = [self._file]
        if self._copies_stills or self._saves_frames:
            names.append(self._images)
        if self._kind == "yolo":
            names.append(PurePosixPath("labels"))
        if self._kind == "mot":
            names.append(class_list_of(self._file))
        return [self._root / name for name in names]

    def _claim(self, wanted: PurePosixPath | str) -> PurePosixPath:
        """No two images share a stem, in any letter case, since YOLO names its files by that."""
        wanted = PurePosixPath(wanted)
        stem = next(
            x for x in numbered(str(wanted.with_suffix(""))) if x.casefold() not in self._taken
        )
        self._taken.add(stem.casefold())
        return PurePosixPath(stem + wanted.suffix)

    @contextmanager
    def _drafting(self, name: PurePosixPath) -> Iterator[Path]:
        draft = Path(self._scratch.name, str(len(self._drafts)))
        try:
            yield draft
        except OSError as error:
            raise InputError(f"cannot write {self._root / name}: {error.strerror}") from error
        self._drafts[name] = draft

    def _summary(self) -> str:
        text = f"Saved the labels of {len(self._frames)} frame(s) in {self.path}"
        folder = self._root / self._images
        if folder not in self._entries():
            return f"{text}."
        older = len(list_files(folder, IMAGE_SUFFIXES)) - len(self._frames)
        warning = f" It also holds {older} older images, which are not of this run." * (older > 0)
        return f"{text}, and their images in {folder}.{warning}"


def _format_for(path: Path) -> str:
    for name, format in FORMATS.items():
        if format.suffix and format.suffix == path.suffix.lower():
            return name
    raise InputError(f"{path}: its name tells no format; add --format {'|'.join(FORMATS)}")


def _common_folder(sources: Sequence[Source]) -> Path:
    folders = [x.path if x.path.is_dir() else x.path.parent for x in sources]
    return Path(os.path.commonpath([*map(os.path.abspath, folders)] or ["."]))


def _objects(found: Found, track: bool) -> Iterator[Object]:
    for row, (xmin, ymin, xmax, ymax) in enumerate(found.boxes.round(2).tolist()):
        if xmin < xmax and ymin < ymax:
            score, identity = round(float(found.scores[row]), 4), int(found.ids[row]) + 1
            yield Object(
                found.labels[row], score, (xmin, ymin, xmax, ymax), identity if track else None
            )

"""Gathering a run's boxes and images, and putting them in place once all are written."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import cv2

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.mot import frame_numbers
from active_sampling_ros.evaluation.saving.destination import Destination
from active_sampling_ros.evaluation.saving.formats import FORMATS, Frame, Labels, Object
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media import Picture, Source
from active_sampling_ros.media.images import IMAGE_SUFFIXES, list_files
from active_sampling_ros.media.outputs import name_for, numbered
from active_sampling_ros.results import Found
from active_sampling_ros.runtime.files import replacing


class LabelSaver:
    """Saves what is found in each frame as labels of these `classes`."""

    def __init__(self, destination: Destination, classes: Sequence[str], force: bool) -> None:
        destination.prepare(force)
        self._to, self._classes = destination, list(dict.fromkeys(classes))
        self._numbers = frame_numbers(destination.stills)
        self._frames: list[Frame] = []
        self._taken: set[str] = set()
        self._drafts: dict[PurePosixPath, Path] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix=".partial-", dir=destination.root)

    def add(
        self, source: Source, picture: Picture, image: Image, found: Found, track: bool
    ) -> None:
        if picture.index is None:
            name, number = self._add_still(Path(picture.name).absolute())
        else:
            stem = name_for(source, picture).name.lstrip(".")
            name, number = PurePosixPath(f"{stem}_{picture.index:06d}.jpg"), picture.index + 1
            if self._to.saves_frames:
                name = self._claim(name, number)
                with self._drafting(self._to.images / name) as draft:
                    draft.write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
        height, width = image.shape[:2]
        self._frames.append(Frame(name, number, width, height, list(_objects(found, track))))

    def close(self, failed: bool = False) -> str | None:
        """Put everything in place, and say where. A run that `failed` replaces nothing."""
        to = self._to
        with self._scratch:
            if not self._frames or (failed and any(entry.exists() for entry in to.entries())):
                return None
            texts = FORMATS[to.kind].write(Labels(self._frames, self._classes, to.file, to.images))
            # What is not UTF-8, as in a file's name, goes back as it came.
            files = {name: text.encode(errors="surrogateescape") for name, text in texts}
            (to.root / to.file).parent.mkdir(exist_ok=True)
            with replacing(to.root / to.file) as main:
                main.write_bytes(files.pop(to.file))
                for name, data in files.items():
                    with self._drafting(name) as draft:
                        draft.write_bytes(data)
                for name, draft in self._drafts.items():
                    (to.root / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(draft, to.root / name)
        return self._summary()

    def _add_still(self, file: Path) -> tuple[PurePosixPath, int]:
        name = PurePosixPath(os.path.relpath(file, self._to.stills_root))
        if self._to.copies_stills:
            name = self._claim(name, self._numbers[file])
            with self._drafting(self._to.images / name) as draft:
                shutil.copyfile(file, draft)
        return name, self._numbers[file]

    def _claim(self, wanted: PurePosixPath, number: int) -> PurePosixPath:
        """No two images share a stem, in any letter case, since YOLO names its files by that."""
        stems = numbered(f"{number:06d}" if self._to.kind == "mot" else str(wanted.with_suffix("")))
        stem = next(stem for stem in stems if stem.casefold() not in self._taken)
        self._taken.add(stem.casefold())
        return PurePosixPath(stem + wanted.suffix)

    @contextmanager
    def _drafting(self, name: PurePosixPath) -> Iterator[Path]:
        draft = Path(self._scratch.name, str(len(self._drafts)))
        try:
            yield draft
        except OSError as error:
            raise InputError(f"cannot write {self._to.root / name}: {error.strerror}") from error
        self._drafts[name] = draft

    def _summary(self) -> str:
        file, folder = self._to.root / self._to.file, self._to.root / self._to.images
        text = f"Saved the labels of {len(self._frames)} frame(s) as {file}"
        if folder not in self._to.entries():
            return f"{text}."
        older = len(list_files(folder, IMAGE_SUFFIXES)) - len(self._frames)
        warning = f" It also holds {older} older images, which are not of this run." * (older > 0)
        return f"{text}, with their images in {folder}.{warning}"


def _objects(found: Found, track: bool) -> Iterator[Object]:
    for row, (xmin, ymin, xmax, ymax) in enumerate(found.boxes.round(2).tolist()):
        if xmin < xmax and ymin < ymax:
            score = round(float(found.scores[row]), 4)
            identity = int(found.ids[row]) + 1 if track else None
            yield Object(found.labels[row], score, (xmin, ymin, xmax, ymax), identity)

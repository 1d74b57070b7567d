"""Which image a label file means, when it names one as another machine had it."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath, PurePosixPath

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.labels import folded
from active_sampling_ros.media.images import IMAGE_SUFFIXES

# labels/train/1.txt belongs to images/train/1.jpg.
LAYOUT_FOLDERS = frozenset(
    {"images", "labels", "jpegimages", "annotations", "obj_train_data", "default", ".."}
)


class ImageFinder:
    """Finds images by name: the `chosen` ones in `root`, and `others` in the folder `top` above."""

    def __init__(
        self, root: Path, chosen: Sequence[Path], top: Path, others: Sequence[Path]
    ) -> None:
        self.root, self.chosen = root, dict.fromkeys(chosen)
        self._by_place = {Path(os.path.abspath(path)): path for path in [*others, *chosen]}
        self._by_stem: dict[str, list[tuple[Path, list[str]]]] = defaultdict(list)
        for place, path in self._by_place.items():
            folders = _folders(PurePath(os.path.relpath(place, top)))
            self._by_stem[folded(path.stem)].append((path, folders))
        self._top = top
        self._named_as: dict[tuple[Path, Path], PurePosixPath] = {}
        self._found: dict[tuple[Path, str], Path] = {}

    def has_image_for(self, file: Path) -> bool:
        """Whether an image has the name of this file, but for its suffix."""
        return folded(file.stem) in self._by_stem

    def under(self, folder: Path) -> list[Path]:
        """The images in and below a folder."""
        folder = Path(os.path.abspath(folder))
        return [path for place, path in self._by_place.items() if place.is_relative_to(folder)]

    def find(self, name: str, source: Path, origin: str) -> Path:
        """The image that the label file `source` calls `name`."""
        if (source, name) not in self._found:
            self._found[source, name] = self._find(name, source, origin)
        return self._found[source, name]

    def _find(self, name: str, source: Path, origin: str) -> Path:
        wanted = PurePosixPath(name.strip().replace("\\", "/"))
        has_suffix = wanted.suffix.lower() in IMAGE_SUFFIXES
        folders = _folders(wanted)
        # Of two splits' 1.jpg, train/labels.csv and instances_train.json mean the one in train.
        place = folded(os.path.relpath(source, self._top))
        hints = {*place.split(os.sep), *re.split(r"[\W_]+", place)}
        similarity = {}
        for path, own in self._by_stem.get(folded(wanted.stem if has_suffix else wanted.name), []):
            if _agree(own, folders) and (
                not has_suffix or folded(path.name) == folded(wanted.name)
            ):
                similarity[path] = (
                    min(len(own), len(folders)),
                    len(hints.intersection(own)),
                    own == folders,
                    wanted.name in (path.name, path.stem),
                    path in self.chosen,
                )
        if not similarity:
            raise InputError(f"{origin}: there is no image {name!r} in {self.root}")
        highest = max(similarity.values())
        best, *rivals = (path for path in similarity if similarity[path] == highest)
        if rivals:
            raise InputError(f"{origin}: {name!r} could be {best} or {rivals[0]}")
        # day/1.jpg and night/1.jpg are two images, even if only one of them is here.
        other = self._named_as.setdefault((source, best), wanted)
        if not _agree(_folders(other), folders):
            raise InputError(f"{origin}: {name!r} and '{other}' cannot both be {best}")
        return best


def _folders(path: PurePath) -> list[str]:
    """The folders that tell images apart, from the file upwards."""
    names = (folded(part) for part in reversed(path.parent.parts))
    return [name for name in names if name not in LAYOUT_FOLDERS]


def _agree(first: list[str], second: list[str]) -> bool:
    return all(one == other for one, other in zip(first, second, strict=False))

"""The files that describe a set: its list of classes, and Ultralytics' data.yaml."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.text import read_text
from active_sampling_ros.evaluation.labels import folded
from active_sampling_ros.media.images import list_files, list_images
from active_sampling_ros.runtime.extras import require

YAML_SUFFIXES = (".yaml", ".yml")
CLASS_LISTS = ("classes.txt", "labels.txt", "classes.names", "obj.names", "_darknet.labels")


def is_description(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES and path.is_file()


def root_of(description: Path) -> Path:
    """The folder that holds the images and labels of a data.yaml."""
    return _splits(description)[0]


def listed_images(description: Path) -> tuple[Path, list[Path]]:
    """That folder, and the images of each split that is there."""
    root, splits = _splits(description)
    if not splits:
        raise InputError(
            f"{description}: none of its `train`, `val` or `test` is in {root}; mend its `path`,"
            " or name the images' folder, with this file as --labels"
        )
    images: list[Path] = []
    for split in splits:
        if split.is_dir():
            images += list_images(split)
            continue
        for line in filter(None, map(str.strip, read_text(split).splitlines())):
            if not (image := _located(line, [split.parent, root])):
                raise InputError(f"{split}: there is no image {line!r} in {root}")
            images.append(image)
    return root, list(dict.fromkeys(images))


def lists_near(folder: Path) -> list[Path]:
    """The class lists and descriptions in `folder`, and up to two folders above it."""
    folder = Path(os.path.abspath(folder))
    lists = []
    for place in [folder, *list(folder.parents)[:2]]:
        lists += [place / name for name in CLASS_LISTS if (place / name).is_file()]
        described = sorted(x for suffix in YAML_SUFFIXES for x in place.glob(f"[!.]*{suffix}"))
        lists += [x for x in described if x.is_file() and _names_classes(x)]
    return lists


def lists_in(folder: Path) -> list[Path]:
    """The plain class lists in and below `folder`."""
    files = list_files(folder, frozenset(Path(name).suffix for name in CLASS_LISTS))
    return [file for file in files if file.name in CLASS_LISTS]


def agreed_classes(lists: list[Path]) -> dict[int, str]:
    """The classes by number, from lists that must tell the same."""
    first, *others = lists
    names = read_classes(first)
    for other in others:
        for number, name in read_classes(other).items():
            if folded(names.setdefault(number, name)) != folded(name):
                raise InputError(
                    f"{first} and {other} disagree: class {number} is {names[number]!r} or"
                    f" {name!r}; name the right one with --classes"
                )
    return names


def states_keypoints(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES and "kpt_shape" in _read(path)


def read_classes(path: Path) -> dict[int, str]:
    if path.suffix.lower() not in YAML_SUFFIXES:
        return dict(enumerate(filter(None, map(str.strip, read_text(path).splitlines()))))
    document = _read(path)
    names = document.get("names")
    if names is None and str(count := document.get("nc")).isdecimal():
        names = list(range(min(int(str(count)), 10**6)))
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(map(str.isdecimal, names)):
        raise InputError(f"{path}: not YAML with a list of class `names`")
    if document.get("nc", str(len(names))) != str(len(names)):
        raise InputError(f"{path}: its `nc` is {document['nc']}, but it has {len(names)} `names`")
    return {int(number): str(name) for number, name in names.items()}


def _names_classes(path: Path) -> bool:
    return b"\nnames" in b"\n" + path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\0", b"")


def _read(path: Path) -> dict[str, Any]:
    yaml = require("yaml", "evaluate", "Reading a data.yaml")
    try:
        # This loader keeps every value as text, so that a class called "no" or "007" survives.
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from error
    return document if isinstance(document, dict) else {}


def _splits(description: Path) -> tuple[Path, list[Path]]:
    """A set's folder, and each split's folder or list of images."""
    document, here = _read(description), description.parent
    entries = [document.get(name) or [] for name in ("train", "val", "test")]
    names = [str(x) for entry in entries for x in (entry if isinstance(entry, list) else [entry])]
    stated = str(document.get("path", "")).replace("\\", "/")
    for root in (here / stated, here, here / Path(stated).name, here / "datasets" / stated):
        if splits := [split for name in names if (split := _located(name, [root]))]:
            root = Path(os.path.normpath(root))
            if not all(
                Path(os.path.abspath(x)).is_relative_to(os.path.abspath(root)) for x in splits
            ):
                root = Path(os.path.commonpath([os.path.abspath(x.parent) for x in splits]))
                root = root.parent if root.name == "images" else root
            return root, splits
    return (here / stated if (here / stated).is_dir() else here), []


def _located(name: str, folders: list[Path]) -> Path | None:
    """A path as written, or else with fewer of its first folders, which were another machine's.

    Roboflow's `../train/images` means the one beside its data.yaml, so that comes first.
    """
    parts = Path(name.replace("\\", "/")).parts
    if parts[:1] == ("..",) and parts[1:] and folders[0].joinpath(*parts[1:]).exists():
        parts = parts[1:]
    tails = [parts[start:] for start in range(len(parts))] or [()]
    candidates = (Path(os.path.normpath(x.joinpath(*tail))) for tail in tails for x in folders)
    return next((path for path in candidates if path.exists()), None)

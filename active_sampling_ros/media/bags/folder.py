"""Which files make up a bag. Its metadata.yaml only tells what should be there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from active_sampling_ros.errors import InputError
from active_sampling_ros.media.bags.storage import library
from active_sampling_ros.media.images import IMAGE_SUFFIXES, list_files, natural_order

METADATA = "metadata.yaml"
_FILE = re.compile(
    r"(?P<recording>.*?)(_(?P<number>[0-9]+))?\.(?P<format>mcap|db3|bag)(\.zstd|\.active)?",
    re.IGNORECASE,
)


class Folder(NamedTuple):
    parts: list[Path]  # in the order recorded
    missing: list[str]  # the names or numbers of parts that are not there
    counts: dict[str, int]  # how many messages each topic should have, if that is known


def is_bag(path: Path) -> bool:
    """Whether `path` is a bag's folder, its metadata, or one of its storage files."""
    if path.is_file():
        return path.name == METADATA or bool(_FILE.fullmatch(path.name))
    if not path.is_dir():
        return False
    if (path / METADATA).is_file():
        return any(_storage_files(path)) or b"rosbag2" in (path / METADATA).read_bytes()
    # A recorder names its files after their folder. Any other may be a folder of images.
    recordings = {_fields(file)["recording"] for file in _storage_files(path)}
    return bool(recordings) and (
        path.resolve().name in recordings or not list_files(path, IMAGE_SUFFIXES)
    )


def format_of(part: Path) -> str:
    return _fields(part)["format"].lower()


def read_folder(path: Path) -> Folder:
    """The parts of the bag in a folder, or the one part that `path` names."""
    if path.is_file():
        return Folder([path], [], {})
    listed, counts = _metadata(path / METADATA)
    # A recorder that is killed while it compresses a part leaves both forms of it.
    present = {x.name.removesuffix(".zstd"): x for x in sorted(_storage_files(path), reverse=True)}
    parts = sorted(present.values(), key=natural_order)
    if known := [present[name] for name in listed if name in present]:
        # Metadata from before a crash does not list the last parts.
        later = [x for x in parts if x not in known and _recording(x) == _recording(known[-1])]
        return Folder(known + later, [name for name in listed if name not in present], counts)
    if not parts:
        raise InputError(f"{path}: this bag's files are missing: {', '.join(listed) or 'all'}")
    if len(set(map(_recording, parts))) > 1:
        names = ", ".join(part.name for part in parts[:5])
        raise InputError(f"{path}: holds several recordings; name one or more of {names}")
    numbers = [int(_fields(part)["number"] or 0) for part in parts]
    is_split = numbers[-1] < 10_000  # larger numbers are dates or times
    gaps = sorted(set(range(numbers[0], numbers[-1])) - set(numbers)) if is_split else []
    return Folder(parts, [f"number {number}" for number in gaps], counts)


def _storage_files(folder: Path) -> Iterator[Path]:
    return (
        x for x in folder.iterdir() if x.name[0] != "." and _FILE.fullmatch(x.name) and x.is_file()
    )


def _recording(part: Path) -> tuple[str, str]:
    return _fields(part)["recording"], format_of(part)


def _fields(part: Path) -> re.Match[str]:
    fields = _FILE.fullmatch(part.name)
    assert fields
    return fields


def _metadata(path: Path) -> tuple[list[str], dict[str, int]]:
    """The parts' names and the topics' counts. After a loss of power, it is absent or empty."""
    yaml = library("yaml")
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        bag = yaml.load(path.read_bytes(), yaml.BaseLoader)["rosbag2_bagfile_information"]
        names = [Path(name).name.removesuffix(".zstd") for name in bag["relative_file_paths"]]
        counts: dict[str, int] = {}
        for topic in bag["topics_with_message_count"]:
            counts[topic["topic_metadata"]["name"]] = int(topic["message_count"])
        return list(dict.fromkeys(names)), counts
    return [], {}

"""The images in a ROS bag, through the rosbags library. It needs no ROS."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media.encodings import decode_compressed, decode_raw
from active_sampling_ros.media.sources import Picture, Source
from active_sampling_ros.runtime.extras import require

BAG_SUFFIXES = frozenset({".mcap", ".db3", ".bag"})
DECODERS = {
    "sensor_msgs/msg/Image": decode_raw,
    "sensor_msgs/msg/CompressedImage": decode_compressed,
}


def is_bag(path: Path) -> bool:
    """Whether `path` is a bag's folder, or one of its storage files."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(
            BAG_SUFFIXES.intersection(file.suffixes) for file in path.iterdir()
        )
    return path.is_file() and path.suffix in BAG_SUFFIXES


class Bag(Source):
    """One image topic of a bag, in the order recorded. `topic` may be left out if there is one."""

    def __init__(self, path: Path, topic: str | None = None) -> None:
        self.path = path
        with self._reader() as reader:
            self.topic = self._choose_topic(reader.connections, topic)
            self.count = sum(connection.msgcount for connection in self._connections(reader))
            if self.count > 1 and reader.duration > 0:
                self.fps = min((self.count - 1) * 1e9 / reader.duration, 1000.0)

    @property
    def files(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.is_dir() else [self.path]

    def __iter__(self) -> Iterator[Picture]:
        with self._reader() as reader:
            messages = reader.messages(self._connections(reader))
            for index, (connection, _, data) in enumerate(messages):
                try:
                    message = reader.deserialize(data, connection.msgtype)
                except Exception as error:  # the library lets those of struct and NumPy through
                    damaged = partial(self._refuse, index, f"the message is damaged ({error})")
                    yield Picture(self.path, damaged, index)
                    continue
                read = partial(self._decode, message, connection.msgtype, index)
                stamp = message.header.stamp
                yield Picture(self.path, read, index, stamp.sec + stamp.nanosec / 1e9)

    def _decode(self, message: Any, kind: str, index: int) -> Image:
        try:
            return DECODERS[kind](message)
        except InputError as error:
            self._refuse(index, str(error))

    def _refuse(self, index: int, cause: str) -> NoReturn:
        raise InputError(f"{self.path}, frame {index}: {cause}")

    def _connections(self, reader: Any) -> list[Any]:
        return [c for c in reader.connections if c.topic == self.topic and c.msgtype in DECODERS]

    def _choose_topic(self, connections: list[Any], wanted: str | None) -> str:
        topics = sorted({c.topic for c in connections if c.msgtype in DECODERS and c.msgcount})
        if not topics:
            raise InputError(f"{self.path}: this bag holds no Image or CompressedImage messages")
        matching = [t for t in topics if wanted is None or t.lstrip("/") == wanted.lstrip("/")]
        if len(matching) != 1:
            problem = f"no images on {wanted}" if wanted else "several image topics"
            raise InputError(
                f"{self.path}: {problem}; choose one with --topic: {', '.join(topics)}"
            )
        return matching[0]

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        highlevel = require("rosbags.highlevel", "bags", "Reading a bag")
        typesys = require("rosbags.typesys", "bags", "Reading a bag")
        # Bags from before Iron carry no message definitions. The image types have never changed.
        types = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
        try:
            with highlevel.AnyReader([self.path], default_typestore=types) as reader:
                yield reader
        except InputError:
            raise
        except Exception as error:  # each storage format and decompressor has errors of its own
            raise InputError(f"{self.path}: cannot read this bag ({error})") from error

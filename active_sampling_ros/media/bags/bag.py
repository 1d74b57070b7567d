"""A bag's image topic as a source of frames."""

from __future__ import annotations

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.media.bags.folder import METADATA, format_of, read_folder
from active_sampling_ros.media.bags.mcap import Mcap
from active_sampling_ros.media.bags.ros1 import Ros1
from active_sampling_ros.media.bags.sqlite import Sqlite
from active_sampling_ros.media.bags.storage import Contents, Loss, Message, Storage, Topic, library
from active_sampling_ros.media.encodings import Scaler, decode_compressed, decode_raw
from active_sampling_ros.media.sources import Picture, Source

STORAGES: dict[str, type[Storage]] = {"mcap": Mcap, "db3": Sqlite, "bag": Ros1}
DECODERS = {
    "sensor_msgs/msg/Image": decode_raw,
    "sensor_msgs/msg/CompressedImage": decode_compressed,
}
LIBRARIES = ("rosbags.typesys", "mcap.reader", "apsw", "zstandard")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MOST_MESSAGE_BYTES = 2**29  # the largest frame, in 16-bit RGBA


class Bag(Source):
    """One image topic of a bag, in the order recorded. `topic` may be left out if there is one."""

    def __init__(self, path: Path, topic: str | None = None) -> None:
        for name in LIBRARIES:
            library(name)
        self.path = path.parent if path.name == METADATA else path
        self._folder = read_folder(self.path)
        self._storages: list[tuple[Path, Storage]] = []
        self._losses = [f"its part {name} is missing" for name in self._folder.missing]
        parts = self._survey()
        counts: Counter[Topic] = sum((Counter(part.counts) for part in parts), Counter())
        damage = [*self._losses, *(part.damage for part in parts if part.damage)]
        self.topic = self._choose_topic(counts, topic, damage)
        self._topics = {x for x in counts if x.name == self.topic and x.kind in DECODERS}
        self.count = sum(counts[each] for each in self._topics)
        timed = [part for part in parts if any(part.counts.values())]
        duration = max(part.end for part in timed) - min(part.start for part in timed)
        if self.count > 1 and duration > 0:
            self.fps = min((self.count - 1) * 1e9 / duration, 1000.0)

    @property
    def files(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.is_dir() else [self.path]

    def __iter__(self) -> Iterator[Picture]:
        scaler, clock, index, is_damaged = Scaler(), _Clock(self.fps), 0, False
        for entry in self._entries():
            if isinstance(entry, Loss):
                is_damaged = True
                yield self.loss(entry.cause)
                continue
            try:
                message = _deserialised(entry)
            except Exception as error:  # the libraries let those of struct and NumPy through
                yield self.bad_frame(index, f"the message is damaged ({error})")
            else:
                stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
                read = partial(self._decode, message, entry.topic, scaler, index)
                yield Picture(self.name, read, index, stamp, clock.at(stamp, entry.recorded / 1e9))
            index += 1
        stated = max(self._folder.counts.get(self.topic, 0), self.count or 0)
        if index < stated:
            cause = "" if is_damaged else "; is a file of it, such as a -wal, missing or cut short?"
            yield self.loss(f"{stated - index} of its {stated} frames are lost{cause}")

    def _survey(self) -> list[Contents]:
        """What each part holds. One that cannot be opened is a loss, and the others are read."""
        parts = []
        for path in self._folder.parts:
            try:
                with self._naming(path):
                    if not path.stat().st_size:
                        raise InputError("it is empty")
                    storage = STORAGES[format_of(path)](self._unpacked(path))
                    contents = storage.contents()
            except InputError as error:
                self._losses.append(str(error))
                continue
            self._storages.append((path, storage))
            parts.append(
                contents._replace(damage=contents.damage and self._of(path, contents.damage))
            )
        return parts

    def _entries(self) -> Iterator[Message | Loss]:
        yield from map(Loss, self._losses)
        for path, storage in self._storages:
            try:
                with self._naming(path):
                    for entry in storage.messages(self._topics):
                        yield (
                            Loss(self._of(path, entry.cause)) if isinstance(entry, Loss) else entry
                        )
            except InputError as error:
                yield Loss(str(error))

    def _unpacked(self, path: Path) -> Path:
        """A part that was compressed as a file is read from a temporary copy, as far as it goes."""
        if path.suffix.lower() != ".zstd":
            return path
        copy = Path(self._scratch.name, path.stem)
        with library("zstandard").open(path) as packed, copy.open("wb") as file:
            try:
                shutil.copyfileobj(packed, file)
            except library("zstandard").ZstdError as error:
                self._losses.append(self._of(path, f"it cannot all be unpacked ({error})"))
            except OSError as error:
                raise InputError(f"it cannot be unpacked into {copy.parent} ({error})") from error
        return copy

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory()

    @contextmanager
    def _naming(self, part: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each storage format has errors of its own
            cause = getattr(error, "strerror", None) or str(error) or repr(error)
            raise InputError(self._of(part, cause)) from error

    def _of(self, part: Path, cause: str) -> str:
        return cause if part == self.path else f"{part.name}: {cause}"

    def _choose_topic(self, counts: Counter[Topic], wanted: str | None, damage: list[str]) -> str:
        names = sorted({topic.name for topic in counts if topic.kind in DECODERS})
        if not names and damage:
            raise InputError(f"{self.path}: cannot read this bag: {'; '.join(damage[:3])}")
        matching = [x for x in names if wanted is None or x.lstrip("/") == wanted.lstrip("/")]
        if len(matching) == 1:
            for topic in counts:
                if topic.name == matching[0] and topic.encoding not in ("cdr", "ros1"):
                    raise InputError(f"{self.path}: {topic.name} is in {topic.encoding}, not CDR")
            return matching[0]
        if not names:
            others = ", ".join(sorted(f"{x.name} ({x.kind})" for x in counts)[:10]) or "nothing"
            raise InputError(
                f"{self.path}: this bag holds no Image or CompressedImage messages, but {others}"
            )
        problem = f"no images on {wanted}" if wanted else "several image topics"
        problem += f" in what can be read ({damage[0]})" if wanted and damage else ""
        raise InputError(f"{self.path}: {problem}; choose one with --topic: {', '.join(names)}")

    def _decode(self, message: Any, topic: Topic, scaler: Scaler, index: int) -> Image:
        try:
            return DECODERS[topic.kind](message, scaler)
        except InputError as error:
            return self.bad_frame(index, str(error)).read()


class _Clock:
    """Goes by the stamps, and by the times of recording where those stand still or go back."""

    def __init__(self, fps: float) -> None:
        self._usual_step, self._now = 1 / fps, 0.0
        self._last: tuple[float, float] | None = None

    def at(self, stamp: float, recorded: float) -> float:
        if self._last:
            steps = (stamp - self._last[0] if self._last[0] else 0, recorded - self._last[1])
            self._now += next((step for step in steps if step > 0), self._usual_step)
        self._last = stamp, recorded
        return self._now


def _deserialised(message: Message) -> Any:
    data = message.data
    if data is None:
        raise ValueError("a part of it is lost")
    if message.topic.encoding == "ros1":
        return _types("ROS1_NOETIC").deserialize_ros1(data, message.topic.kind)
    if data.startswith(_ZSTD_MAGIC):  # CDR starts with a zero
        zstandard = library("zstandard")
        if zstandard.frame_content_size(data) > _MOST_MESSAGE_BYTES:
            raise ValueError("it claims more bytes than any frame has")
        data = zstandard.decompress(data, _MOST_MESSAGE_BYTES)
    return _types("ROS2_HUMBLE").deserialize_cdr(data, message.topic.kind)


@cache
def _types(distro: str) -> Any:
    """The image types have never changed, so no definition is taken from the bag."""
    typesys = library("rosbags.typesys")
    return typesys.get_typestore(typesys.Stores[distro])

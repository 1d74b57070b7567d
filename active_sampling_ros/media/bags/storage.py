"""What each storage format gives: its topics, and their messages, still serialised."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from active_sampling_ros.runtime.extras import require


class Topic(NamedTuple):
    name: str
    kind: str  # such as sensor_msgs/msg/Image
    encoding: str  # cdr or ros1


class Message(NamedTuple):
    topic: Topic
    recorded: int  # when, in nanoseconds
    data: bytes | None  # None if it is listed but cannot be read


class Loss(NamedTuple):
    """Damage that took an unknown number of messages."""

    cause: str


class Contents(NamedTuple):
    counts: dict[Topic, int]
    start: int = 0  # of the recording, in nanoseconds
    end: int = 0
    damage: str = ""  # the first that was met


class Storage(ABC):
    """One file of a bag."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def contents(self) -> Contents: ...

    @abstractmethod
    def messages(self, topics: Collection[Topic]) -> Iterator[Message | Loss]:
        """All that survive on these topics, in the order recorded."""


def library(module: str) -> ModuleType:
    return require(module, "bags", "Reading a bag")


def tally(entries: Iterator[tuple[Topic, int, object] | Loss]) -> Contents:
    """The contents of a file that has no summary, from the topic and time of each message."""
    counts: dict[Topic, int] = {}
    start, end, damage = 2**64, 0, ""
    for entry in entries:
        if isinstance(entry, Loss):
            damage = damage or entry.cause
        else:
            topic, recorded, _ = entry
            counts[topic] = counts.get(topic, 0) + 1
            start, end = min(start, recorded), max(end, recorded)
    return Contents(counts, min(start, end), end, damage)

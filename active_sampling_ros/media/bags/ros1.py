"""ROS 1's .bag files, which need their index."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from active_sampling_ros.media.bags.storage import Contents, Message, Storage, Topic, library


class Ros1(Storage):
    def contents(self) -> Contents:
        with library("rosbags.rosbag1").Reader(self.path) as reader:
            counts: Counter[Topic] = Counter()
            for connection in reader.connections:
                counts[_topic(connection)] += connection.msgcount
            return Contents(counts, reader.start_time, reader.end_time)

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        with library("rosbags.rosbag1").Reader(self.path) as reader:
            if chosen := [each for each in reader.connections if _topic(each) in topics]:
                for connection, recorded, data in reader.messages(chosen):
                    yield Message(_topic(connection), recorded, data)


def _topic(connection: Any) -> Topic:
    return Topic(connection.topic, connection.msgtype, "ros1")

"""MCAP files: by their index while that works, and otherwise record by record."""

from __future__ import annotations

import io
import mmap
import re
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from active_sampling_ros.errors import InputError
from active_sampling_ros.media.bags.storage import (
    Contents,
    Loss,
    Message,
    Storage,
    Topic,
    library,
    tally,
)

MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 0x03, 0x04, 0x05, 0x06, 0x0F
_FOOTER = 0x02
_RECORD_HEADER = struct.Struct("<BQ")  # its opcode and its length
# Reading resumes at a chunk: its opcode, length, times, size, checksum, compression and length.
_CHUNK_START = re.compile(
    rb"\x06.{4}\0{4}.{16}.{4}\0{4}.{4}(\0\0\0\0|\x04\0\0\0zstd|\x03\0\0\0lz4).{4}\0{4}", re.DOTALL
)


class Mcap(Storage):
    """The mcap library parses the records, but gives up at the first damage."""

    def contents(self) -> Contents:
        summary = self._summary
        if not (summary and summary.statistics and summary.channels):
            return tally(self._scan())
        counts: Counter[Topic] = Counter()
        for channel in summary.channels.values():
            count = summary.statistics.channel_message_counts.get(channel.id, 0)
            counts[_topic(channel, summary.schemas.get(channel.schema_id))] += count
        times = summary.statistics.message_start_time, summary.statistics.message_end_time
        return Contents(counts, *times)

    def messages(self, topics: Collection[Topic]) -> Iterator[Message | Loss]:
        given: Counter[int] = Counter()
        if self._summary and self._summary.chunk_indexes:
            with suppress(Exception):  # whatever the damage is, the scan names it
                for message in self._indexed(topics):
                    given[message.recorded] += 1
                    yield message
                counts = self.contents().counts
                if given.total() == sum(counts.get(topic, 0) for topic in topics):
                    return
        for entry in self._scan():
            if isinstance(entry, Loss):
                yield entry
            elif entry.topic in topics:
                given[entry.recorded] -= 1
                if given[entry.recorded] < 0:
                    yield entry

    @cached_property
    def _summary(self) -> Any:
        """What a recorder writes last, so None if it was killed."""
        reader = library("mcap.reader")
        with self.path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise InputError("it is not an MCAP file, or its start is damaged")
            file.seek(-len(MAGIC), io.SEEK_END)
            if file.read() == MAGIC:
                file.seek(0)
                with suppress(Exception):
                    return reader.SeekingReader(file).get_summary()
        return None

    def _indexed(self, topics: Collection[Topic]) -> Iterator[Message]:
        with self.path.open("rb") as file:
            reader = library("mcap.reader").SeekingReader(file, validate_crcs=True)
            for schema, channel, message in reader.iter_messages([each.name for each in topics]):
                if (topic := _topic(channel, schema)) in topics:
                    yield Message(topic, message.log_time, message.data)

    def _scan(self) -> Iterator[Message | Loss]:
        summary = self._summary
        schemas = dict(summary.schemas) if summary else {}
        channels = dict(summary.channels) if summary else {}
        orphans = 0
        for opcode, record in self._records():
            if isinstance(record, Loss):
                yield record
            elif opcode == _SCHEMA:
                schemas[record.id] = record
            elif opcode == _CHANNEL:
                channels[record.id] = record
            elif channel := channels.get(record.channel_id):
                topic = _topic(channel, schemas.get(channel.schema_id))
                yield Message(topic, record.log_time, record.data)
            else:
                orphans += 1
        if orphans:
            yield Loss(f"{orphans} messages are lost with the record of their topic")

    def _records(self) -> Iterator[tuple[int, Any]]:
        """The schemas, channels and messages of each whole chunk, and a Loss for each damage."""
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            position, is_lost = len(MAGIC), False
            while True:
                try:
                    opcode, body = _record_at(data, position)
                    if opcode in (_DATA_END, _FOOTER):
                        return
                    records = list(_parsed(opcode, body))
                except InputError:
                    raise
                except Exception as error:  # each decompressor has errors of its own
                    resumed = _CHUNK_START.search(data, position + 1)
                    if not is_lost:
                        yield 0, _loss(position, len(data), bool(resumed), error)
                    if not resumed:
                        return
                    position, is_lost = resumed.start(), True
                    continue
                yield from records
                position, is_lost = position + _RECORD_HEADER.size + len(body), False


def _record_at(data: bytes | mmap.mmap, position: int) -> tuple[int, bytes]:
    start = position + _RECORD_HEADER.size
    if start > len(data):
        raise EOFError
    opcode, length = _RECORD_HEADER.unpack(data[position:start])
    if not opcode:
        raise ValueError("it is blank")
    if start + length > len(data):
        raise EOFError
    return opcode, data[start : start + length]


def _parsed(opcode: int, body: bytes) -> Iterator[tuple[int, Any]]:
    records, stream = (
        library("mcap.records"),
        library("mcap.data_stream").ReadDataStream(io.BytesIO(body)),
    )
    if opcode == _SCHEMA:
        yield opcode, records.Schema.read(stream)
    elif opcode == _CHANNEL:
        yield opcode, records.Channel.read(stream)
    elif opcode == _MESSAGE:
        yield opcode, records.Message.read(stream, len(body))
    elif opcode == _CHUNK:
        chunk = records.Chunk.read(stream)
        if chunk.compression not in ("", "zstd", "lz4"):
            raise ValueError(f"its compression, {chunk.compression[:20]!r}, is unknown")
        unpacked, length = library("mcap.stream_reader").get_chunk_data_stream(chunk, True)
        inside, position = unpacked.read(length), 0
        while position < length:
            opcode, body = _record_at(inside, position)
            yield from _parsed(opcode, body)
            position += _RECORD_HEADER.size + len(body)


def _loss(position: int, size: int, resumes: bool, error: Exception) -> Loss:
    if isinstance(error, EOFError) and not resumes:
        return Loss(
            "it is cut short, as when a recorder is killed or loses power;"
            f" whatever was recorded after byte {position} of {size} is lost"
        )
    cause = str(error)[:100] or "a record's length is wrong"
    lost = "the messages up to the next whole chunk are" if resumes else "the rest is"
    return Loss(f"it is damaged at byte {position} of {size} ({cause}); {lost} lost")


def _topic(channel: Any, schema: Any) -> Topic:
    kind = schema.name if schema else ""
    if kind.count("/") == 1:  # ROS 1's spelling
        kind = kind.replace("/", "/msg/")
    return Topic(channel.topic, kind, channel.message_encoding)

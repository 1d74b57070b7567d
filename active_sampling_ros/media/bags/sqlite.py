"""SQLite files, with what a killed recorder left in their write-ahead log."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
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

_HEADER_BYTES, _LOG_HEADER_BYTES, _LOG_PAGE_HEADER_BYTES = 100, 32, 24
_SINGLE_STEPS = 4096  # past damage, so many rows are tried one by one, and then ever fewer


class Sqlite(Storage):
    """Rows are read one by one, so that a damaged page costs only its own."""

    def contents(self) -> Contents:
        with self._opened() as database:
            return tally(_listed(database))

    def messages(self, topics: Collection[Topic]) -> Iterator[Message | Loss]:
        with self._opened() as database:
            rows, losses = [], []
            for entry in _listed(database):
                if isinstance(entry, Loss):
                    losses.append(entry)
                elif entry[0] in topics:
                    rows.append(entry)
            for topic, recorded, row in sorted(rows, key=lambda entry: entry[1:]):
                yield Message(topic, recorded, _data(database, row))
        if cut := self._cut():
            yield Loss(f"{cut}, and the last messages are lost")
        else:
            yield from losses

    @property
    def _log(self) -> Path:
        path = self.path.resolve()
        return path.with_name(f"{path.name}-wal")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """Without writing a byte: a plain reader would merge the log, or ignore it."""
        apsw = library("apsw")
        with self.path.open("rb") as file:
            if not file.read(_HEADER_BYTES).startswith(b"SQLite format 3\0"):
                raise InputError("it is not an SQLite file, or its start is damaged")
        # With no locks and in exclusive mode, the log's index is in memory and not in a -shm file.
        options = "vfs=unix-none" if self._log.is_file() else "immutable=1"
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        with closing(
            apsw.Connection(f"{self.path.resolve().as_uri()}?{options}", flags)
        ) as database:
            database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            # This one lets a file be read that is shorter than its header says.
            database.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)
            database.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
            yield database

    def _cut(self) -> str | None:
        """Which of the two files has lost its end, if one has."""
        with self.path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        page_bytes, pages = (int.from_bytes(part, "big") for part in (header[16:18], header[28:32]))
        page_bytes = 65536 if page_bytes == 1 else page_bytes
        if self._log.is_file() and self._log.stat().st_size:
            return _log_damage(self._log, _LOG_PAGE_HEADER_BYTES + page_bytes)
        missing = pages * page_bytes - self.path.stat().st_size
        return f"it is cut short by {missing} bytes" if missing > 0 else None


def _log_damage(log: Path, stride: int) -> str | None:
    """SQLite stops at a bad page of its log in silence. A loss of power leaves blank ones."""
    size = log.stat().st_size
    with log.open("rb", buffering=0) as file:
        for start in range(_LOG_HEADER_BYTES, size, stride):
            file.seek(start)
            if not any(file.read(_LOG_PAGE_HEADER_BYTES)):
                return f"its -wal file is blank at byte {start}"
    return "its -wal file is cut short" if (size - _LOG_HEADER_BYTES) % stride else None


def _damage() -> tuple[type[Exception], ...]:
    """SQLite takes a file that ends within a page for a fault of the disk."""
    return library("apsw").CorruptError, library("apsw").IOError


def _listed(database: Any) -> Iterator[tuple[Topic, int, int] | Loss]:
    """The topic, time and row of each message whose page is whole."""
    if not database.execute("PRAGMA table_info(topics)").fetchall():
        raise InputError("it has no table of topics: its -wal file is missing, or it is no bag")
    query = "SELECT id, name, type, serialization_format FROM topics"
    topics = {key: Topic(*fields) for key, *fields in database.execute(query)}
    first, failures = 0, 0
    while first < 2**62:
        try:
            query = "SELECT id, topic_id, timestamp FROM messages WHERE id >= ? ORDER BY id"
            for row, key, recorded in database.execute(query, (first,)):
                first, failures = max(row, first) + 1, 0
                if key in topics and isinstance(recorded, int):
                    yield topics[key], recorded, row
            return
        except _damage():
            if not failures:
                yield Loss(
                    f"it is damaged, and messages after its first {max(first - 1, 0)} are lost"
                )
            failures += 1
            first += 1 + max(failures - _SINGLE_STEPS, 0) * first // 1000


def _data(database: Any, row: int) -> bytes | None:
    try:
        rows = database.execute("SELECT data FROM messages WHERE id = ?", (row,)).fetchall()
    except _damage():
        return None
    return rows[0][0] if rows and isinstance(rows[0][0], bytes) else None

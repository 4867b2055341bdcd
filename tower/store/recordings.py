"""This module stores the recordings. Each stream is a row of the table `tracks`, with compressed chunks of events.

The recordings are in a file of their own, so that neither their size nor their loss can touch the standing orders.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from math import inf
from pathlib import Path
from typing import NamedTuple

import aiosqlite
import msgspec
import zstandard
from msgspec import Struct

from tower.core.events import Event
from tower.core.replay import codec
from tower.core.replay.buffer import EventStream
from tower.core.text import harmless
from tower.store.connection import Connection

MIGRATIONS = (
    # A client and a daemon may both find the file new.
    """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS tracks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, thread TEXT NOT NULL, key TEXT NOT NULL, above TEXT NOT NULL,
        size INTEGER, modified REAL NOT NULL, daemon INTEGER NOT NULL
    );
    CREATE INDEX IF NOT EXISTS tracks_by_thread ON tracks (thread);
    CREATE TABLE IF NOT EXISTS chunks (id INTEGER PRIMARY KEY, track INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS chunks_by_track ON chunks (track);
    CREATE TABLE IF NOT EXISTS summaries (swarm TEXT PRIMARY KEY, stamp TEXT NOT NULL, body BLOB NOT NULL);
    CREATE TRIGGER IF NOT EXISTS with_its_chunks AFTER DELETE ON tracks
        BEGIN DELETE FROM chunks WHERE track = old.id; END;
    """,
)
_CHUNKS_PER_MERGE = 16
"""A live log adds a few events at a time. So small a chunk hardly compresses, so this many are merged into one."""
_IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"


class StoredStream(NamedTuple):
    """A StoredStream describes an `EventStream` in the database, without its events."""

    id: int
    thread: str
    key: str
    above: str
    size: int
    modified: float
    daemon: int
    """This is the pid of the daemon that wrote it."""


class _WriteState(Struct, frozen=True):
    """A _WriteState is how far this process has come in storing one stream."""

    row_id: int
    unmerged_chunks: int
    has_caught_up: bool
    """The stream has reached the end of its log at least once."""


class PackedBatch(NamedTuple):
    """A PackedBatch is the next events of a stream, compressed, with the size and time that its log had after them."""

    stream: EventStream
    size: int | None
    modified: float
    data: bytes


def pack(stream: EventStream, drained: EventStream) -> PackedBatch:
    """Compresses what `EventBuffer.drain` took from a stream. This is slow, so it belongs in a worker thread."""
    data = _compress(codec.encode(drained.events)) if drained.events else b""
    return PackedBatch(stream, drained.size, drained.modified, data)


def _compress(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=6, write_checksum=True).compress(data)


def _json_list(values: Iterable[str | int]) -> str:
    """Returns the one parameter that `_IN_JSON_LIST` takes, which unlike a list of parameters can be of any length."""
    return msgspec.json.encode([harmless(value) if isinstance(value, str) else value for value in values]).decode()


class Recordings:
    """Recordings is the database of recorded event streams."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._decompressor = zstandard.ZstdDecompressor()
        self._states: dict[EventStream, _WriteState] = {}

    async def add(self, batches: Sequence[PackedBatch], daemon: int) -> None:
        """Stores all the batches or none.

        Readers see a stream only once it has caught up with its log. It then replaces any earlier stream of that log.
        """
        states: dict[EventStream, _WriteState] = {}
        async with self._connection.transaction() as sql:
            for batch in batches:
                state = states.get(batch.stream) or self._states.get(batch.stream)
                if state is None:
                    state = await _insert_stream(sql, batch.stream, daemon)
                states[batch.stream] = await self._append(sql, batch, state)
        self._states |= states

    async def _append(self, sql: aiosqlite.Connection, batch: PackedBatch, state: _WriteState) -> _WriteState:
        stream = batch.stream
        row_id = state.row_id
        unmerged = state.unmerged_chunks
        await sql.execute("UPDATE tracks SET size = ?, modified = ? WHERE id = ?", (batch.size, batch.modified, row_id))
        if batch.data:
            await sql.execute("INSERT INTO chunks VALUES (NULL, ?, ?)", (row_id, batch.data))
            unmerged += 1
        has_caught_up = batch.size is not None
        if stream.key and has_caught_up and not state.has_caught_up:
            same_log = harmless(stream.thread), harmless(stream.key), row_id
            await sql.execute("DELETE FROM tracks WHERE thread = ? AND key = ? AND id != ?", same_log)
        if unmerged == _CHUNKS_PER_MERGE:
            await self._merge_latest_chunks(sql, row_id)
            unmerged = 0
        return _WriteState(row_id, unmerged, has_caught_up)

    async def _merge_latest_chunks(self, sql: aiosqlite.Connection, row_id: int) -> None:
        latest = f"FROM chunks WHERE track = ? ORDER BY id DESC LIMIT {_CHUNKS_PER_MERGE}"
        chunks = await self._connection.rows(f"SELECT data {latest}", row_id)
        merged = _compress(b"".join(zstandard.decompress(data) for (data,) in reversed(chunks)))
        await sql.execute(f"DELETE FROM chunks WHERE id IN (SELECT id {latest})", (row_id,))
        await sql.execute("INSERT INTO chunks VALUES (NULL, ?, ?)", (row_id, merged))

    async def drop_unfinished(self) -> None:
        """Drops the streams that an earlier daemon left before they had caught up with their logs."""
        async with self._connection.transaction() as sql:
            await sql.execute("DELETE FROM tracks WHERE size IS NULL")

    async def drop(self, ids: set[int], swarms: Iterable[str]) -> None:
        """Drops the streams with these ids, and the summaries that earlier releases cached of these swarms."""
        async with self._connection.transaction() as sql:
            await sql.execute(f"DELETE FROM tracks WHERE id {_IN_JSON_LIST}", (_json_list(ids),))
            await sql.execute(f"DELETE FROM summaries WHERE swarm {_IN_JSON_LIST}", (_json_list(swarms),))
        self._states = {stream: state for stream, state in self._states.items() if state.row_id not in ids}

    async def streams(self) -> list[StoredStream]:
        """Returns every stream that has caught up with its log."""
        rows = await self._connection.rows("SELECT * FROM tracks WHERE size IS NOT NULL")
        return [StoredStream(*row) for row in rows]

    async def extent(self) -> tuple[int, float]:
        """Returns the bytes of the whole file, and the earliest time at which one of its streams last grew."""
        ((size, oldest),) = await self._connection.rows(
            "SELECT page_count * page_size, (SELECT min(modified) FROM tracks) FROM pragma_page_count, pragma_page_size"
        )
        return size, inf if oldest is None else oldest

    async def sizes(self) -> dict[int, int]:
        """Returns the bytes of each stream's chunks by its id. This reads much of the file."""
        return dict(await self._connection.rows("SELECT track, sum(length(data)) FROM chunks GROUP BY track"))

    async def chunks(self, threads: Iterable[str]) -> dict[StoredStream, list[bytes]]:
        """Reads the streams of these threads. It takes one query, since the daemon may replace a stream at any time."""
        rows = await self._connection.rows(
            "SELECT tracks.*, data FROM tracks JOIN chunks ON track = tracks.id "
            f"WHERE size IS NOT NULL AND thread {_IN_JSON_LIST} ORDER BY tracks.id, chunks.id",
            _json_list(threads),
        )
        found: dict[StoredStream, list[bytes]] = {}
        for *columns, data in rows:
            found.setdefault(StoredStream(*columns), []).append(data)
        return found

    def unpack(self, chunks: list[bytes]) -> list[Event]:
        with self._connection.explained():
            return codec.decode(b"".join(map(self._decompressor.decompress, chunks)))


async def _insert_stream(sql: aiosqlite.Connection, stream: EventStream, daemon: int) -> _WriteState:
    names = map(harmless, (stream.thread, stream.key, stream.above))
    cursor = await sql.execute("INSERT INTO tracks VALUES (NULL, ?, ?, ?, NULL, 0, ?)", (*names, daemon))
    return _WriteState(cursor.lastrowid or 0, unmerged_chunks=0, has_caught_up=False)


@asynccontextmanager
async def open_recordings(path: Path) -> AsyncIterator[Recordings]:
    async with Connection(path, "recordings").opened(MIGRATIONS) as connection:
        yield Recordings(connection)

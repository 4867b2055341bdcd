"""The recordings: each track as compressed chunks of events.

It is a file of its own, so that neither its size nor its loss can touch the standing orders.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import aiosqlite
import msgspec
import zstandard

from tower.core.events import Event
from tower.core.replay import codec
from tower.core.replay.buffer import EventStream
from tower.core.replay.summaries import Summary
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
_MERGED = 16
"""A live log adds a few events at a time, and so small a chunk hardly compresses."""
_AMONG = "IN (SELECT value FROM json_each(?))"


class StoredStream(NamedTuple):
    """A stored track, without its events."""

    id: int
    thread: str
    key: str
    above: str
    size: int
    modified: float
    daemon: int
    """The pid of the one that wrote it."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where a track is being stored."""

    id: int
    loose: int
    """Chunks since the last merge."""
    is_whole: bool


class PackedBatch(NamedTuple):
    track: EventStream
    size: int | None
    modified: float
    data: bytes


def pack(track: EventStream, cut: EventStream) -> PackedBatch:
    return PackedBatch(track, cut.size, cut.modified, _compressed(codec.encode(cut.events)) if cut.events else b"")


def _compressed(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=6, write_checksum=True).compress(data)


def _listed(values: Iterable[str | int]) -> str:
    return msgspec.json.encode([harmless(v) if isinstance(v, str) else v for v in values]).decode()


class Recordings:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._places: dict[EventStream, Place] = {}

    async def add(self, pieces: Sequence[PackedBatch], daemon: int) -> None:
        """All or none. A reading counts from when it has caught up with its log, and then replaces the one before."""
        places: dict[EventStream, Place] = {}
        async with self._connection.transaction() as sql:
            for piece in pieces:
                known = places.get(piece.track) or self._places.get(piece.track)
                places[piece.track] = await self._add(sql, piece, known or await _begin(sql, piece.track, daemon))
        self._places |= places

    async def _add(self, sql: aiosqlite.Connection, piece: PackedBatch, place: Place) -> Place:
        track, loose = piece.track, place.loose + bool(piece.data)
        await sql.execute("UPDATE tracks SET size = ?, modified = ? WHERE id = ?", (*piece[1:3], place.id))
        if piece.data:
            await sql.execute("INSERT INTO chunks VALUES (NULL, ?, ?)", (place.id, piece.data))
        if piece.size is not None and track.key and not place.is_whole:
            earlier = harmless(track.thread), harmless(track.key), place.id
            await sql.execute("DELETE FROM tracks WHERE thread = ? AND key = ? AND id != ?", earlier)
        if loose == _MERGED:
            latest = "FROM chunks WHERE track = ? ORDER BY id DESC LIMIT ?"
            chunks = await self._connection.rows(f"SELECT data {latest}", place.id, loose)
            merged = _compressed(b"".join(zstandard.decompress(data) for (data,) in reversed(chunks)))
            await sql.execute(f"DELETE FROM chunks WHERE id IN (SELECT id {latest})", (place.id, loose))
            await sql.execute("INSERT INTO chunks VALUES (NULL, ?, ?)", (place.id, merged))
        return Place(place.id, loose % _MERGED, piece.size is not None)

    async def sweep(self) -> None:
        """Drops the readings that an earlier daemon left unfinished."""
        async with self._connection.transaction() as sql:
            await sql.execute("DELETE FROM tracks WHERE size IS NULL")

    async def drop(self, ids: set[int], swarms: Iterable[str]) -> None:
        async with self._connection.transaction() as sql:
            await sql.execute(f"DELETE FROM tracks WHERE id {_AMONG}", (_listed(ids),))
            await sql.execute(f"DELETE FROM summaries WHERE swarm {_AMONG}", (_listed(swarms),))
        self._places = {track: place for track, place in self._places.items() if place.id not in ids}

    async def entries(self) -> list[StoredStream]:
        return [
            StoredStream(*row) for row in await self._connection.rows("SELECT * FROM tracks WHERE size IS NOT NULL")
        ]

    async def weights(self) -> tuple[int, dict[int, int]]:
        """The bytes of the whole file, and those of each track's chunks."""
        ((total,),) = await self._connection.rows(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        return total, dict(await self._connection.rows("SELECT track, sum(length(data)) FROM chunks GROUP BY track"))

    async def chunks(self, threads: Iterable[str]) -> dict[StoredStream, list[bytes]]:
        """In one query, since the daemon may replace a track at any time."""
        rows = await self._connection.rows(
            "SELECT tracks.*, data FROM tracks JOIN chunks ON track = tracks.id "
            f"WHERE size IS NOT NULL AND thread {_AMONG} ORDER BY tracks.id, chunks.id",
            _listed(threads),
        )
        found: dict[StoredStream, list[bytes]] = {}
        for *entry, data in rows:
            found.setdefault(StoredStream(*entry), []).append(data)
        return found

    def unpack(self, chunks: list[bytes]) -> list[Event]:
        with self._connection.explained():
            return [event for data in chunks for event in codec.decode(zstandard.decompress(data))]

    async def summaries(self) -> dict[tuple[str, str], Summary]:
        """By swarm, and the stamp of the logs that each was made from."""
        rows = await self._connection.rows("SELECT swarm, stamp, body FROM summaries")
        with self._connection.explained():
            return {(swarm, stamp): msgspec.json.decode(body, type=Summary) for swarm, stamp, body in rows}

    async def keep_summaries(self, fresh: dict[tuple[str, str], Summary], swarms: Iterable[str]) -> None:
        """Those of any other swarm go."""
        rows = [(harmless(swarm), stamp, codec.as_json(summary)) for (swarm, stamp), summary in fresh.items()]
        async with self._connection.transaction() as sql:
            await sql.execute(f"DELETE FROM summaries WHERE swarm NOT {_AMONG}", (_listed(swarms),))
            await sql.executemany("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)", rows)


async def _begin(sql: aiosqlite.Connection, track: EventStream, daemon: int) -> Place:
    names = map(harmless, (track.thread, track.key, track.above))
    cursor = await sql.execute("INSERT INTO tracks VALUES (NULL, ?, ?, ?, NULL, 0, ?)", (*names, daemon))
    return Place(cursor.lastrowid or 0, 0, False)


@asynccontextmanager
async def open_recordings(path: Path) -> AsyncIterator[Recordings]:
    async with Connection(path, "recordings").opened(MIGRATIONS) as connection:
        yield Recordings(connection)

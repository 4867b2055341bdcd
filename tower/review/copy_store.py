"""The copy store keeps each file from before and after a write, and what the operator has ruled on the changes.

It is a file of its own, so that neither its size nor its loss can touch the standing orders.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import aiosqlite
import zstandard

from tower.core.verdicts import Ruling
from tower.review.merge import Content
from tower.review.revisions import Revision
from tower.store.connection import Connection

MIGRATIONS = (
    """
    CREATE TABLE contents (digest BLOB PRIMARY KEY, size INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE revisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, thread TEXT NOT NULL, path BLOB NOT NULL, at REAL NOT NULL,
        before BLOB, after BLOB, seen_at REAL, mode INTEGER, mixed INTEGER NOT NULL
    );
    CREATE INDEX revisions_by_path ON revisions (path);
    CREATE INDEX revisions_by_thread ON revisions (thread);
    CREATE TABLE rulings (act TEXT NOT NULL, subject BLOB NOT NULL, kind TEXT NOT NULL, at REAL NOT NULL);
    CREATE TABLE dropped (thread TEXT PRIMARY KEY);
    """,
)
_REVISION_BYTES = 300
"""One row of `revisions` takes about this much of the file, with its indexes."""
_SHRINK_TO_SHARE = 0.9
"""A full store shrinks to this share of its cap, so that it need not shrink again at the next write."""


class _Inserts(NamedTuple):
    """_Inserts are the values to insert into the tables of these names."""

    contents: list[tuple[bytes, int, bytes]]
    revisions: list[tuple[object, ...]]


def _rows_of(revisions: Sequence[Revision]) -> _Inserts:
    """Hashes and compresses each distinct content once. This is slow, so it belongs in a worker thread."""
    compressor = zstandard.ZstdCompressor()
    digests: dict[Content, bytes | None] = {None: None}
    rows = _Inserts([], [])
    for write in revisions:
        for content in (write.before, write.after):
            if content is not None and content not in digests:
                digest = sha256(content).digest()
                data = compressor.compress(content)
                digests[content] = digest
                rows.contents.append((digest, len(data), data))
        before, after = digests[write.before], digests[write.after]
        path = os.fsencode(write.path)
        rows.revisions.append((write.thread, path, write.at, before, after, write.seen_at, write.mode, write.mixed))
    return rows


class CopyStore:
    """A CopyStore is the database of revisions and rulings. It holds at most `cap` bytes of revisions."""

    def __init__(self, connection: Connection, cap: int) -> None:
        self._connection = connection
        self.cap = cap
        self._size: int | None = None
        """The size is None until it has been measured, and again after a write that failed."""

    async def keep(
        self, revisions: Sequence[Revision], repair_id: str = "", rulings: dict[str, Ruling] | None = None
    ) -> None:
        """Stores the revisions, with the rulings of the repair that made them. Past the cap, the oldest are dropped.

        The work is done in other threads, in a number of steps that does not depend on how many revisions there are.
        """
        rows = await asyncio.to_thread(_rows_of, revisions)
        async with self._connection.transaction() as sql:
            size = await self._measure() if self._size is None else self._size
            self._size = None
            size += await self._insert_contents(sql, rows.contents)
            await sql.executemany("INSERT INTO revisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows.revisions)
            size += _REVISION_BYTES * len(rows.revisions)
            if rulings:
                ruled = [(repair_id, os.fsencode(subject), *ruling) for subject, ruling in rulings.items()]
                await sql.executemany("INSERT INTO rulings VALUES (?, ?, ?, ?)", ruled)
            if size > self.cap:
                size = await self._shrink(sql)
        self._size = size

    async def _insert_contents(self, sql: aiosqlite.Connection, contents: list[tuple[bytes, int, bytes]]) -> int:
        """Returns the bytes that were added. A content that is already stored adds none."""
        last_row = await self._number("SELECT coalesce(max(rowid), 0) FROM contents")
        await sql.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", contents)
        return await self._number("SELECT coalesce(sum(size), 0) FROM contents WHERE rowid > ?", last_row)

    async def _number(self, query: str, *values: object) -> int:
        ((number,),) = await self._connection.rows(query, *values)
        return int(number)

    async def _measure(self) -> int:
        query = "SELECT (SELECT coalesce(sum(size), 0) FROM contents) + ? * (SELECT count(*) FROM revisions)"
        return await self._number(query, _REVISION_BYTES)

    async def _shrink(self, sql: aiosqlite.Connection) -> int:
        """Drops the oldest revisions, a tenth at a time, and returns the size that is left."""
        oldest = "SELECT id FROM revisions ORDER BY id LIMIT 1 + (SELECT count(*) / 10 FROM revisions)"
        while (size := await self._measure()) > self.cap * _SHRINK_TO_SHARE:
            # The threads are noted, because a part of a thread's changes must never pass for all of them.
            await sql.execute(f"INSERT OR IGNORE INTO dropped SELECT thread FROM revisions WHERE id IN ({oldest})")
            await sql.execute(f"DELETE FROM revisions WHERE id IN ({oldest})")
            await sql.execute(
                "DELETE FROM contents WHERE digest NOT IN (SELECT before FROM revisions WHERE before IS NOT NULL "
                "UNION SELECT after FROM revisions WHERE after IS NOT NULL)"
            )
        return size

    async def paths(self, thread: str) -> list[str]:
        rows = await self._connection.rows("SELECT DISTINCT path FROM revisions WHERE thread = ?", thread)
        return [os.fsdecode(path) for (path,) in rows]

    async def threads_and_paths(self) -> tuple[set[str], set[str]]:
        """Returns the threads and the files of which anything is kept."""
        rows = await self._connection.rows("SELECT DISTINCT thread, path FROM revisions")
        return {thread for thread, _ in rows}, {os.fsdecode(path) for _, path in rows}

    async def is_whole(self, thread: str) -> bool:
        """Tells whether none of the thread's revisions has been dropped for room."""
        return not await self._connection.rows("SELECT 1 FROM dropped WHERE thread = ?", thread)

    async def history(self, path: str) -> list[Revision]:
        """Returns the revisions of the file, oldest first."""
        rows = await self._connection.rows(
            "SELECT thread, at, before, after, seen_at, mode, mixed FROM revisions WHERE path = ? ORDER BY id",
            os.fsencode(path),
        )
        contents: dict[bytes | None, Content] = {None: None}
        for digest in {digest for row in rows for digest in row[2:4]} - {None}:
            for (data,) in await self._connection.rows("SELECT data FROM contents WHERE digest = ?", digest):
                with self._connection.explained():
                    contents[digest] = zstandard.decompress(data)
        return [
            Revision(thread, path, at, contents[before], contents[after], seen_at, mode, bool(mixed))
            for thread, at, before, after, seen_at, mode, mixed in rows
            if before in contents and after in contents
        ]

    async def rulings(self) -> dict[str, Ruling]:
        """Returns the latest ruling on each thread and file."""
        rows = await self._connection.rows("SELECT subject, kind, at FROM rulings ORDER BY rowid")
        return {os.fsdecode(subject): Ruling(kind, at) for subject, kind, at in rows}

    async def retract(self, repair_id: str) -> None:
        """Forgets the rulings of a repair that has been undone."""
        async with self._connection.transaction() as sql:
            await sql.execute("DELETE FROM rulings WHERE act = ?", (repair_id,))


@asynccontextmanager
async def open_copy_store(path: Path, cap: int) -> AsyncIterator[CopyStore]:
    async with Connection(path, "copies of files").opened(MIGRATIONS) as connection:
        yield CopyStore(connection, cap)

"""Copies of files from before and after each write, and what the operator has ruled on them.

It is a file of its own, so that neither its size nor its loss can touch the standing orders.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path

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
_ROW = 300
"""Bytes that a revision takes, with its indexes."""
_SLACK = 0.9


class CopyStore:
    def __init__(self, connection: Connection, cap: int) -> None:
        self._connection, self.cap = connection, cap
        self._size: int | None = None

    async def keep(
        self, revisions: Sequence[Revision], act: str = "", rulings: dict[str, Ruling] | None = None
    ) -> None:
        """Past the cap the oldest revisions go. `rulings` are those of the operator's `act`."""
        contents = {content for write in revisions for content in (write.before, write.after) if content is not None}
        packed = await asyncio.to_thread(lambda: {c: (sha256(c).digest(), zstandard.compress(c)) for c in contents})
        async with self._connection.transaction() as sql:
            size, self._size = await self._measure() if self._size is None else self._size, None
            for digest, data in packed.values():
                added = await sql.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", (digest, len(data), data))
                size += len(data) * added.rowcount
            for write in revisions:
                digests = (None if content is None else packed[content][0] for content in (write.before, write.after))
                row = write.thread, os.fsencode(write.path), write.at, *digests, write.seen_at, write.mode, write.mixed
                await sql.execute("INSERT INTO revisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            for subject, ruling in (rulings or {}).items():
                await sql.execute("INSERT INTO rulings VALUES (?, ?, ?, ?)", (act, os.fsencode(subject), *ruling))
            size += _ROW * len(revisions)
            size = await self._shrink(sql) if size > self.cap else size
        self._size = size

    async def _measure(self) -> int:
        query = "SELECT (SELECT coalesce(sum(size), 0) FROM contents) + ? * (SELECT count(*) FROM revisions)"
        return int((await self._connection.rows(query, _ROW))[0][0])

    async def _shrink(self, sql: aiosqlite.Connection) -> int:
        oldest = "SELECT id FROM revisions ORDER BY id LIMIT 1 + (SELECT count(*) / 10 FROM revisions)"
        while (size := await self._measure()) > self.cap * _SLACK:
            # Half of a thread's changes must never pass for all of them.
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

    async def contents(self) -> tuple[set[str], set[str]]:
        """The threads and the files of which anything is kept."""
        rows = await self._connection.rows("SELECT DISTINCT thread, path FROM revisions")
        return {thread for thread, _ in rows}, {os.fsdecode(path) for _, path in rows}

    async def is_whole(self, thread: str) -> bool:
        """None of what was kept of it has been dropped for room."""
        return not await self._connection.rows("SELECT 1 FROM dropped WHERE thread = ?", thread)

    async def history(self, path: str) -> list[Revision]:
        """Oldest first."""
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
        """The latest on each thread and file."""
        rows = await self._connection.rows("SELECT subject, kind, at FROM rulings ORDER BY rowid")
        return {os.fsdecode(subject): Ruling(kind, at) for subject, kind, at in rows}

    async def retract(self, act: str) -> None:
        async with self._connection.transaction() as sql:
            await sql.execute("DELETE FROM rulings WHERE act = ?", (act,))


@asynccontextmanager
async def open_copy_store(path: Path, cap: int) -> AsyncIterator[CopyStore]:
    async with Connection(path, "copies of files").opened(MIGRATIONS) as connection:
        yield CopyStore(connection, cap)

"""The copy store keeps each file from before and after a write, and what the operator has ruled on the changes.

It is a file of its own, so that neither its size nor its loss can touch the standing orders.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import aiosqlite
import zstandard

from tower.core.verdicts import Ruling
from tower.review.merge import Content
from tower.review.revisions import OUTSIDE, Revision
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
    """
    ALTER TABLE revisions ADD COLUMN mode_after INTEGER;
    ALTER TABLE revisions ADD COLUMN unsure INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE revisions ADD COLUMN moved_with BLOB NOT NULL DEFAULT x'';
    ALTER TABLE revisions ADD COLUMN copied_from BLOB NOT NULL DEFAULT x'';
    CREATE TABLE repairs (id TEXT PRIMARY KEY, about TEXT NOT NULL, finished INTEGER NOT NULL);
    INSERT INTO repairs SELECT act, '', 1 FROM rulings GROUP BY act ORDER BY min(rowid);
    """,
)
_REVISION_BYTES = 300
"""One row of `revisions` takes about this much of the file, with its indexes."""
_SHRINK_TO_SHARE = 0.9
"""A full store shrinks to this share of its cap, so that it need not shrink again at the next write."""
_LATEST_REPAIRS = "SELECT id FROM repairs ORDER BY rowid DESC LIMIT 100"
"""These are more than can still be undone. Their revisions are the last to be dropped."""
_UNFINISHED_REPAIRS = "SELECT id FROM repairs WHERE NOT finished"
_PATHS_PER_QUERY = 500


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
        rows.revisions.append(
            (
                write.thread, path, write.at, before, after, write.seen_at, write.mode, write.mixed, write.mode_after,
                write.is_unsure, _joined(write.moved_with), _joined(write.copied_from),
            )
        )  # fmt: skip
    return rows


def _joined(paths: frozenset[str]) -> bytes:
    return b"\0".join(map(os.fsencode, paths))


def _split(paths: bytes) -> frozenset[str]:
    return frozenset(map(os.fsdecode, paths.split(b"\0"))) if paths else frozenset()


def _revisions_of(rows: list[Any], compressed: dict[bytes, bytes]) -> list[Revision]:
    contents: dict[bytes | None, Content] = {None: None}
    contents |= {digest: zstandard.decompress(data) for digest, data in compressed.items()}
    found = []
    for _, thread, path, at, before, after, seen_at, mode, mixed, mode_after, unsure, moved_with, copied_from in rows:
        if before in contents and after in contents:
            revision = Revision(
                thread, os.fsdecode(path), at, contents[before], contents[after], seen_at, mode, bool(mixed),
                mode_after, bool(unsure), _split(moved_with), _split(copied_from),
            )  # fmt: skip
            found.append(revision)
    return found


def _in_batches(values: Collection[bytes]) -> Iterator[tuple[str, list[bytes]]]:
    """Yields the values a few hundred at a time, each time with as many placeholders."""
    listed = list(values)
    for start in range(0, len(listed), _PATHS_PER_QUERY):
        batch = listed[start : start + _PATHS_PER_QUERY]
        yield ", ".join("?" * len(batch)), batch


class CopyStore:
    """A CopyStore is the database of revisions and rulings. It holds at most `cap` bytes of revisions."""

    def __init__(self, connection: Connection, cap: int) -> None:
        self._connection = connection
        self.cap = cap
        self._size: int | None = None
        """The size is None until it has been measured, and again after a write that failed."""

    async def keep(self, revisions: Sequence[Revision]) -> None:
        """Stores the revisions. Past the cap, the oldest are dropped."""
        async with self._adding(revisions):
            pass

    @asynccontextmanager
    async def _adding(self, revisions: Sequence[Revision]) -> AsyncIterator[aiosqlite.Connection]:
        """Stores the revisions, and what the block adds, in one transaction.

        The work is done in other threads, in a number of steps that does not depend on how many revisions there are.
        """
        rows = await asyncio.to_thread(_rows_of, revisions)
        async with self._connection.transaction() as sql:
            size = await self._measure() if self._size is None else self._size
            self._size = None
            size += await self._insert_contents(sql, rows.contents)
            await sql.executemany(f"INSERT INTO revisions VALUES (NULL{', ?' * 12})", rows.revisions)
            size += _REVISION_BYTES * len(rows.revisions)
            yield sql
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
        size = await self._measure()
        for spared in (_LATEST_REPAIRS, _UNFINISHED_REPAIRS):
            droppable = f"FROM revisions WHERE thread NOT IN ({spared})"
            oldest = f"SELECT id {droppable} ORDER BY id LIMIT 1 + (SELECT count(*) / 10 {droppable})"
            while size > self.cap * _SHRINK_TO_SHARE and await self._connection.rows(oldest):
                # The threads are noted, because a part of a thread's changes must never pass for all of them.
                await sql.execute(f"INSERT OR IGNORE INTO dropped SELECT thread FROM revisions WHERE id IN ({oldest})")
                await sql.execute(f"DELETE FROM revisions WHERE id IN ({oldest})")
                await sql.execute(
                    "DELETE FROM contents WHERE digest NOT IN (SELECT before FROM revisions WHERE before IS NOT NULL "
                    "UNION SELECT after FROM revisions WHERE after IS NOT NULL)"
                )
                size = await self._measure()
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
        return await self._select("path = ?", os.fsencode(path))

    async def revisions_by(self, writer: str) -> list[Revision]:
        return await self._select("thread = ?", writer)

    async def latest(self, paths: Collection[str]) -> dict[str, Revision]:
        """Returns the newest revision of each of these files that has one."""
        found: list[Revision] = []
        for marks, batch in _in_batches([os.fsencode(path) for path in paths]):
            found += await self._select(
                f"id IN (SELECT max(id) FROM revisions WHERE path IN ({marks}) GROUP BY path)", *batch
            )
        return {revision.path: revision for revision in found}

    async def outside_revisions_after(self, times: Mapping[str, float]) -> list[Revision]:
        """Returns the changes that no call made to each of these files after the time given for it."""
        found: list[Revision] = []
        for marks, batch in _in_batches([os.fsencode(path) for path in times]):
            found += await self._select(
                f"thread = ? AND at > ? AND path IN ({marks})", OUTSIDE, min(times.values()), *batch
            )
        return [revision for revision in found if revision.at > times[revision.path]]

    async def _select(self, condition: str, *values: object) -> list[Revision]:
        rows = await self._connection.rows(f"SELECT * FROM revisions WHERE {condition} ORDER BY id", *values)
        if not rows:
            return []
        compressed: dict[bytes, bytes] = {}
        for marks, batch in _in_batches({digest for row in rows for digest in row[4:6] if digest}):
            query = f"SELECT digest, data FROM contents WHERE digest IN ({marks})"
            compressed.update(await self._connection.rows(query, *batch))
        with self._connection.explained():
            return await asyncio.to_thread(_revisions_of, rows, compressed)

    # Repairs and their rulings

    async def begin_repair(
        self, repair_id: str, about: str, revisions: Sequence[Revision], rulings: Mapping[str, Ruling]
    ) -> None:
        """Stores a repair that is still to be carried out. Its revisions are kept even if they do not fit the cap.

        `about` names what is repaired. It is empty for an undo, which needs no reminder if it is cut off.
        """
        async with self._adding(revisions) as sql:
            await sql.execute("INSERT INTO repairs VALUES (?, ?, 0)", (repair_id, about))
            ruled = [(repair_id, os.fsencode(subject), *ruling) for subject, ruling in rulings.items()]
            await sql.executemany("INSERT INTO rulings VALUES (?, ?, ?, ?)", ruled)

    async def finish_repair(self, repair_id: str) -> None:
        async with self._connection.transaction() as sql:
            await sql.execute("UPDATE repairs SET finished = 1 WHERE id = ?", (repair_id,))

    async def discard_repair(self, repair_id: str) -> None:
        """Forgets a repair that has changed no file."""
        async with self._connection.transaction() as sql:
            await sql.execute("DELETE FROM revisions WHERE thread = ?", (repair_id,))
            await sql.execute("DELETE FROM rulings WHERE act = ?", (repair_id,))
            await sql.execute("DELETE FROM repairs WHERE id = ?", (repair_id,))

    async def retract(self, repair_id: str, undo_id: str) -> None:
        """Forgets the rulings of a repair that has been undone, and notes that nothing is left to do of either."""
        async with self._connection.transaction() as sql:
            await sql.execute("DELETE FROM rulings WHERE act = ?", (repair_id,))
            await sql.execute("UPDATE repairs SET finished = 1 WHERE id IN (?, ?) OR about = ''", (repair_id, undo_id))

    async def unfinished_repairs(self) -> dict[str, str]:
        """Returns the repairs that were cut off, each with the name of what it was about."""
        return dict(await self._connection.rows("SELECT id, about FROM repairs WHERE NOT finished AND about != ''"))

    async def unfinished_repair_of(self, subject: str) -> str:
        """Returns the id of the repair of this thread or file that was cut off, or an empty string."""
        query = f"SELECT act FROM rulings WHERE subject = ? AND act IN ({_UNFINISHED_REPAIRS}) ORDER BY rowid"
        rows = await self._connection.rows(query, os.fsencode(subject))
        return str(rows[-1][0]) if rows else ""

    async def rulings(self) -> dict[str, Ruling]:
        """Returns the latest ruling on each thread and file."""
        query = f"SELECT subject, kind, at FROM rulings WHERE act NOT IN ({_UNFINISHED_REPAIRS}) ORDER BY rowid"
        return {os.fsdecode(subject): Ruling(kind, at) for subject, kind, at in await self._connection.rows(query)}


@asynccontextmanager
async def open_copy_store(path: Path, cap: int) -> AsyncIterator[CopyStore]:
    async with Connection(path, "copies of files").opened(MIGRATIONS) as connection:
        yield CopyStore(connection, cap)

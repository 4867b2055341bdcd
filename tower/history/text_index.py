"""This module keeps the full-text index, a cache in SQLite's FTS5 that maps words to places in logs.

The index stores no text. A row's id is made of the number of a log and a position in it, and the text is fetched from
there. FTS5 cannot delete such a row. So a log that is gone or rewritten only loses its number, and the file is made
anew once a quarter of its rows lead nowhere.
"""

import fcntl
import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec

VERSION = 1

_POSITION_BITS = 42
"""A position is an offset in a file, or else a time in milliseconds. This many bits last until the year 2109."""
_MAX_POSITION = (1 << _POSITION_BITS) - 1
_MAX_DEAD_SHARE = 0.25
_BLOCK_BYTES = 1 << 17
_HEADER_BYTES = 100
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE facts (fingerprint TEXT NOT NULL, digest TEXT NOT NULL, dead_rows INTEGER NOT NULL);
    CREATE TABLE logs (
        number INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB NOT NULL UNIQUE, stamp TEXT NOT NULL,
        size INTEGER NOT NULL, offset INTEGER NOT NULL, last_position INTEGER NOT NULL, last_checksum INTEGER NOT NULL,
        rows INTEGER NOT NULL
    );
    CREATE VIRTUAL TABLE texts USING fts5 (
        words, content = '', columnsize = 0, tokenize = 'unicode61 remove_diacritics 0'
    );
    PRAGMA user_version = {VERSION};
"""


class Bookmark(NamedTuple):
    """A Bookmark says how far a log has been indexed, and holds what tells whether it has only grown since."""

    stamp: str = ""
    """This is the log's stamp when it was last indexed to its end."""
    size: int = 0
    offset: int = 0
    last_position: int = -1
    last_checksum: int = 0
    """This is the checksum of the text at the last position that was indexed, if there is one."""
    rows: int = 0


class StaleIndex(sqlite3.DatabaseError):
    """A StaleIndex error says that the file is sound but of no more use, and should be made anew."""


class TextIndex:
    """A TextIndex is an open index. Its changes last only once they are committed. It may raise sqlite3.Error."""

    def __init__(self, sql: sqlite3.Connection, fingerprint: str) -> None:
        """An index that was filled under another fingerprint is stale."""
        self._sql = sql
        (version,) = sql.execute("PRAGMA user_version").fetchone()
        if version == 0:
            sql.executescript(_SCHEMA)
            sql.execute("INSERT INTO facts VALUES (?, '', 0)", (fingerprint,))
            sql.commit()
        elif version != VERSION or sql.execute("SELECT fingerprint FROM facts").fetchall() != [(fingerprint,)]:
            raise StaleIndex

    @property
    def digest(self) -> str:
        """This is the digest of all logs at the time when the index last held every one of them."""
        digest: str = self._sql.execute("SELECT digest FROM facts").fetchone()[0]
        return digest

    def commit(self, digest: str = "") -> None:
        self._sql.execute("UPDATE facts SET digest = ?", (digest,))
        self._sql.commit()

    def bookmarks(self) -> dict[bytes, Bookmark]:
        query = f"SELECT name, {', '.join(Bookmark._fields)} FROM logs"
        return {name: Bookmark(*fields) for name, *fields in self._sql.execute(query)}

    def add(self, name: bytes, texts: list[tuple[int, str]], bookmark: Bookmark) -> None:
        """Adds texts of a log, each with its position, and moves the log's bookmark."""
        fields = ", ".join(Bookmark._fields)
        marks = ", ".join("?" * len(bookmark))
        if row := self._sql.execute("SELECT number FROM logs WHERE name = ?", (name,)).fetchone():
            number = row[0]
            self._sql.execute(f"UPDATE logs SET ({fields}) = ({marks}) WHERE number = ?", (*bookmark, number))
        else:
            cursor = self._sql.execute(f"INSERT INTO logs (name, {fields}) VALUES (?, {marks})", (name, *bookmark))
            number = cursor.lastrowid
        first_id = number << _POSITION_BITS
        rows = [(first_id + position, text) for position, text in texts if 0 <= position <= _MAX_POSITION]
        self._sql.executemany("INSERT INTO texts (rowid, words) VALUES (?, ?)", rows)

    def drop(self, names: Iterable[bytes]) -> None:
        for name in names:
            dropped = "SELECT total(rows) FROM logs WHERE name = ?"
            self._sql.execute(f"UPDATE facts SET dead_rows = dead_rows + ({dropped})", (name,))
            self._sql.execute("DELETE FROM logs WHERE name = ?", (name,))

    def refuse_if_wasteful(self) -> None:
        """Raises StaleIndex if too many of the rows belong to logs that were dropped."""
        dead, live = self._sql.execute("SELECT dead_rows, (SELECT total(rows) FROM logs) FROM facts").fetchone()
        if dead > _MAX_DEAD_SHARE * (dead + live):
            raise StaleIndex

    def find(self, expression: str) -> dict[bytes, list[int]]:
        """Returns the ids of the matching rows in ascending order, by the name of their log."""
        # A common word is in hundreds of thousands of rows, and one array is far faster to fetch than so many.
        (array,) = self._sql.execute("SELECT json_group_array(rowid) FROM texts(?)", (expression,)).fetchone()
        ids = sorted(msgspec.json.decode(array, type=list[int]))
        found = {}
        start = 0
        while start < len(ids):
            number = ids[start] >> _POSITION_BITS
            end = bisect_left(ids, (number + 1) << _POSITION_BITS, start)
            found[number] = ids[start:end]
            start = end
        query = "SELECT number, name FROM logs WHERE number IN (SELECT value FROM json_each(?))"
        names = self._sql.execute(query, (msgspec.json.encode(list(found)).decode(),))
        return {name: found[number] for number, name in names}


def position_of(row_id: int) -> int:
    return row_id & _MAX_POSITION


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other processes from the index, and removes it first if it is not as the last of them left it.

    SQLite does not notice most damage within a page, and a search would then miss words in silence. So the lock file
    holds the index's checksum. It is empty while the index is in use, and after a kill SQLite's journal is trusted.
    """
    with path.with_suffix(".lock").open("a+b", buffering=0) as lock:
        # Unlike `flock`, this kind of lock is not handed down to forked workers, so it ends with its owner.
        fcntl.lockf(lock, fcntl.LOCK_EX)
        lock.seek(0)
        checksum = lock.read()
        if checksum and checksum != _checksum(path):
            remove(path)
        lock.truncate(0)
        revision = _revision(path)
        yield
        with suppress(OSError):
            lock.write(checksum if checksum and revision == _revision(path) else _checksum(path))


def _checksum(path: Path) -> bytes:
    checksum = 0
    with suppress(FileNotFoundError), path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = crc32(block, checksum)
    return b"%08x" % checksum


def _revision(path: Path) -> tuple[bytes, int] | None:
    """Returns a value that changes with the file, and is far quicker to get than its checksum.

    SQLite's header counts the commits, and the time tells a file that was made anew.
    """
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(_HEADER_BYTES), path.stat().st_mtime_ns
    return None


@contextmanager
def open_text_index(path: Path | None, fingerprint: str) -> Iterator[TextIndex]:
    """Opens the index in a file, whose lock the caller must hold. With no path, the index is only in memory."""
    if path and not path.exists():
        remove(path)
        path.touch(0o600)
    with closing(sqlite3.connect(path or ":memory:")) as sql:
        yield TextIndex(sql, fingerprint)


def remove(path: Path) -> None:
    for file in (path, Path(f"{path}-journal")):
        with suppress(FileNotFoundError):
            file.unlink()

"""This module is the index: an SQLite file that keeps what was read from each log of every runtime.

It is only a cache. Each value carries a checksum, and `index_files.py` makes a file anew that fails one.
"""

import os
import sqlite3
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zlib import crc32

from msgspec import Struct, msgpack

from tower.config import Price
from tower.core import events as ev
from tower.runtimes.base import Log, Runtime

_SCHEMA = """
CREATE TABLE IF NOT EXISTS logs (id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB NOT NULL UNIQUE, header BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS contents (
    log INTEGER PRIMARY KEY, events BLOB NOT NULL, requests BLOB NOT NULL, checkpoint BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS claims (log INTEGER PRIMARY KEY, own BLOB NOT NULL, held BLOB NOT NULL, last_at REAL);
CREATE INDEX IF NOT EXISTS claims_by_time ON claims (last_at);
CREATE TABLE IF NOT EXISTS unsettled (change INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE IF NOT EXISTS swarms (root TEXT PRIMARY KEY, data BLOB NOT NULL);
PRAGMA user_version = 1;
"""
_LOCK_TIMEOUT_S = 5.0
_NAMES_PER_QUERY = 500


class DamagedIndex(Exception):
    """A DamagedIndex is raised when a value in the index is not what was stored."""


class MissingEntry(Exception):
    """A MissingEntry is raised when the index lacks a log that it has just listed. Another command may be at work."""


INDEX_ERRORS = (sqlite3.Error, DamagedIndex, MissingEntry)


class Header(Struct, array_like=True, gc=False):
    """A Header is the small part of a log's entry, which every command loads."""

    runtime: str
    path: bytes
    stamp: str
    """This changes whenever the log does."""
    size: int
    modified: float
    key: str = ""
    """This is empty for a file that is no log, or does not say whose it is."""
    thread: str = ""
    swarm: str = ""
    framed: bool = False
    is_in_database: bool = False
    about: bytes = b""
    """This is the event that describes the log's thread, encoded."""
    awaited: bytes = b""
    """The log is described anew once this file exists."""
    read_stamp: str = ""
    """The contents were read when the log and its copies had these stamps. It is empty if there are no contents."""
    offset: int = 0
    """The log was read up to here, in bytes as its tail counts them."""
    mark: bytes = b""
    digest: int = 0
    """This is a checksum of the log's events."""
    first_at: float = 0.0
    last_at: float = 0.0
    folder: str = ""
    title: str = ""
    has_checkpoint: bool = False
    has_calls: bool = False
    has_claims: bool = False
    settled_with: int = 0
    """This is a checksum of the logs that had requests in common with this one when it was last settled."""
    spend: bytes = msgpack.encode([])
    """These are its sums for each quarter of an hour, encoded."""
    guests: tuple[str, ...] = ()
    """In the log of a whole swarm, these are the threads below the root."""
    providers: tuple[str, ...] = ()
    """The log names these after its first line."""

    @property
    def name(self) -> bytes:
        return b"%s\0%s" % (self.path, self.key.encode()) if self.is_in_database else self.path

    def described(self) -> ev.ThreadDescribed:
        return _ABOUT_DECODER.decode(self.about)

    def log(self, copies: tuple[Path, ...] = ()) -> Log:
        return Log(Path(os.fsdecode(self.path)), self.key, self.described(), self.swarm, self.framed, copies)

    def needs_no_settling_after(self, before: "Header") -> bool:
        """Says whether this is from a second reading of an unchanged log that has no request in common with another."""
        return self.read_stamp == before.read_stamp and not (self.settled_with or before.settled_with)

    def digest_of(self, events: bytes) -> int:
        return crc32(events, crc32(self.about))


class Contents(NamedTuple):
    """Contents are the large parts of a log's entry, each one compressed."""

    events: bytes
    """These are its events, condensed."""
    requests: bytes
    """This is the time, the usage and the cost of each request."""
    checkpoint: bytes
    """This is what it takes to go on reading from the offset. It may be empty."""


class Claims(NamedTuple):
    """Claims are the numbers of the requests that a log holds, as arrays of 64-bit integers."""

    own: bytes
    """The log's thread made these."""
    held: bytes
    last_at: float


class IndexEntry(NamedTuple):
    """An IndexEntry is what the index keeps of one log. A log whose swarm was never asked for has only a header."""

    header: Header
    contents: Contents | None = None
    claims: Claims | None = None

    def __reduce__(self) -> tuple[Callable[[bytes], "IndexEntry"], tuple[bytes]]:
        # Workers send thousands of entries, and pickle takes several times as long over their parts.
        return _decoded_entry, (msgpack.encode(self),)


def _decoded_entry(data: bytes) -> IndexEntry:
    return _ENTRY_DECODER.decode(data)


_ENTRY_DECODER = msgpack.Decoder(IndexEntry)
_HEADER_DECODER = msgpack.Decoder(Header)
_ABOUT_DECODER = msgpack.Decoder(ev.ThreadDescribed)


def _sealed(data: bytes) -> bytes:
    return crc32(data).to_bytes(4) + data


def _unsealed(value: object) -> bytes:
    if not isinstance(value, bytes) or crc32(data := value[4:]) != int.from_bytes(value[:4]):
        raise DamagedIndex
    return data


class Index:
    """An Index is one connection to the index of some runtimes' logs. Its methods may raise any of INDEX_ERRORS."""

    def __init__(
        self,
        path: Path | None,
        runtimes: Collection[Runtime],
        prices: Mapping[str, Price],
        lock_timeout_s: float = _LOCK_TIMEOUT_S,
    ) -> None:
        """Without a path, the index is in memory."""
        self.runtimes = {runtime.name: runtime for runtime in runtimes}
        self.prices = prices
        self.is_in_memory = path is None
        self._sql = sqlite3.connect(
            path or ":memory:", timeout=lock_timeout_s, isolation_level=None, check_same_thread=False
        )
        try:
            # What a power cut may damage is found by its checksum, so no write waits for the disk.
            self._sql.execute("PRAGMA synchronous = OFF")
            if self._sql.execute("PRAGMA user_version").fetchone() == (0,):
                self._sql.executescript(f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
        except BaseException:
            self._sql.close()
            raise

    def close(self) -> None:
        self._sql.close()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._sql.execute("BEGIN IMMEDIATE")
        with self._sql:
            yield

    def begin_reading(self) -> None:
        """Has the queries until `end_reading` share one transaction. That keeps no writer waiting."""
        self._sql.execute("BEGIN")

    def end_reading(self) -> None:
        self._sql.rollback()

    # Logs

    def headers(self) -> dict[bytes, Header]:
        decode = _HEADER_DECODER.decode
        headers = [decode(_unsealed(value)) for (value,) in self._sql.execute("SELECT header FROM logs")]
        return {header.name: header for header in headers}

    def header(self, name: bytes) -> Header | None:
        row = self._sql.execute("SELECT header FROM logs WHERE name = ?", (name,)).fetchone()
        return _HEADER_DECODER.decode(_unsealed(row[0])) if row else None

    def newest(self, count: int) -> list[tuple[Header, bytes]]:
        """Returns the headers and the events of the logs that were read and indexed last."""
        query = "SELECT header, events FROM logs JOIN contents ON log = id ORDER BY id DESC LIMIT ?"
        rows = self._sql.execute(query, (count,))
        return [(_HEADER_DECODER.decode(_unsealed(header)), _unsealed(events)) for header, events in rows]

    def part(self, header: Header, name: Literal["events", "requests", "checkpoint"]) -> bytes:
        """Returns one part of a log's contents."""
        query = f"SELECT {name} FROM logs JOIN contents ON log = id WHERE name = ?"
        if (row := self._sql.execute(query, (header.name,)).fetchone()) is None:
            raise MissingEntry
        return _unsealed(row[0])

    def events(self, headers: Iterable[Header]) -> dict[bytes, bytes]:
        """Returns the events of those of these logs that have been read, by name."""
        names = [header.name for header in headers if header.read_stamp]
        found: dict[bytes, bytes] = {}
        for start in range(0, len(names), _NAMES_PER_QUERY):
            some = names[start : start + _NAMES_PER_QUERY]
            query = (
                f"SELECT name, events FROM logs JOIN contents ON log = id WHERE name IN ({','.join('?' * len(some))})"
            )
            found |= {name: _unsealed(events) for name, events in self._sql.execute(query, some)}
        if found.keys() != set(names):
            raise MissingEntry
        return found

    def contents(self, header: Header) -> Contents | None:
        query = "SELECT events, requests, checkpoint FROM logs JOIN contents ON log = id WHERE name = ?"
        row = self._sql.execute(query, (header.name,)).fetchone()
        return Contents(*map(_unsealed, row)) if row else None

    def store(self, entries: Collection[IndexEntry]) -> None:
        """Adds or replaces entries. An entry without contents keeps those that it had, unless it has no read stamp."""
        if not entries:
            return
        with self._transaction():
            changed = [self._store(entry) for entry in entries]
            self._note_change(any(changed))

    def _store(self, entry: IndexEntry) -> bool:
        """Returns whether the log's claims may have changed."""
        header, contents, claims = entry
        name = header.name
        row = self._sql.execute("SELECT id, header FROM logs WHERE name = ?", (name,)).fetchone()
        log: Any = row and row[0]
        stored = _HEADER_DECODER.decode(_unsealed(row[1])) if row else None
        keeps_contents = header.read_stamp and not contents
        if keeps_contents and not (stored and stored.digest == header.digest):
            # Another command has replaced the contents that this header describes.
            return False
        is_still_settled = stored is not None and header.needs_no_settling_after(stored) and self._claims(log) == claims
        had_claims = stored is not None and not keeps_contents and self._drop_contents(log)
        values = log, name, _sealed(msgpack.encode(header))
        log = self._sql.execute("INSERT OR REPLACE INTO logs VALUES (?, ?, ?)", values).lastrowid
        if contents:
            self._sql.execute("INSERT INTO contents VALUES (?, ?, ?, ?)", (log, *map(_sealed, contents)))
        if claims:
            values = log, _sealed(claims.own), _sealed(claims.held)
            self._sql.execute("INSERT INTO claims VALUES (?, ?, ?, ?)", (*values, claims.last_at))
        return (had_claims or claims is not None) and not is_still_settled

    def _claims(self, log: int) -> Claims | None:
        row = self._sql.execute("SELECT own, held, last_at FROM claims WHERE log = ?", (log,)).fetchone()
        return Claims(_unsealed(row[0]), _unsealed(row[1]), row[2]) if row else None

    def _drop_contents(self, log: int) -> bool:
        """Returns whether the log had claims."""
        self._sql.execute("DELETE FROM contents WHERE log = ?", (log,))
        return self._sql.execute("DELETE FROM claims WHERE log = ?", (log,)).rowcount > 0

    def drop(self, names: Collection[bytes]) -> None:
        if not names:
            return
        with self._transaction():
            rows = [row for name in names for row in self._sql.execute("SELECT id FROM logs WHERE name = ?", (name,))]
            self._sql.executemany("DELETE FROM logs WHERE id = ?", rows)
            changed = [self._drop_contents(log) for (log,) in rows]
            self._note_change(any(changed))

    # Copies of requests

    def _note_change(self, has_changed: bool) -> None:
        if has_changed:
            self._sql.execute("INSERT INTO unsettled DEFAULT VALUES")

    def last_unsettled_change(self) -> int | None:
        """Returns the number of the last change of claims, or None if all have been settled."""
        change: int | None = self._sql.execute("SELECT max(change) FROM unsettled").fetchone()[0]
        return change

    def mark_settled(self, headers: Iterable[Header], change: int) -> None:
        """Stores what these logs are settled with, and notes that all claims up to that change are settled."""
        with self._transaction():
            for header in headers:
                stored = self.header(header.name)
                if stored and stored.digest == header.digest:
                    stored.settled_with = header.settled_with
                    values = _sealed(msgpack.encode(stored)), header.name
                    self._sql.execute("UPDATE logs SET header = ? WHERE name = ?", values)
            self._sql.execute("DELETE FROM unsettled WHERE change <= ?", (change,))

    def shared_requests(self) -> dict[int, list[bytes]]:
        """Returns each request that several logs hold, with the names of those."""
        rows = self._sql.execute("SELECT name, own, held FROM claims JOIN logs ON id = log ORDER BY name")
        claims = [(name, array("q", _unsealed(own) + _unsealed(held))) for name, own, held in rows]
        seen: set[int] = set()
        holders: dict[int, list[bytes]] = {}
        for _, requests in claims:
            own = set(requests)
            if not seen.isdisjoint(own):
                holders |= {request: [] for request in seen & own}
            seen |= own
        for name, requests in claims if holders else ():
            for request in holders.keys() & requests:
                holders[request].append(name)
        return holders

    def owner_of(self, request: int, at: float) -> str | None:
        """Returns the thread that made a request at this time, if the index is certain of it."""
        query = "SELECT header FROM claims JOIN logs ON id = log WHERE last_at >= ? AND instr(own, ?)"
        rows = self._sql.execute(query, (at, array("q", [request]).tobytes())).fetchall()
        return _HEADER_DECODER.decode(_unsealed(rows[0][0])).thread if len(rows) == 1 else None

    # Swarms that have ended. What is kept of one is the business of the caller.

    def swarms(self) -> dict[str, bytes]:
        return {root: _unsealed(data) for root, data in self._sql.execute("SELECT root, data FROM swarms")}

    def keep_swarms(self, swarms: Mapping[str, bytes], dropped: Collection[str]) -> None:
        if not (swarms or dropped):
            return
        with self._transaction():
            self._sql.executemany("DELETE FROM swarms WHERE root = ?", [(root,) for root in dropped])
            rows = ((root, _sealed(data)) for root, data in swarms.items())
            self._sql.executemany("INSERT OR REPLACE INTO swarms VALUES (?, ?)", rows)

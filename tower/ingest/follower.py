"""This module follows single logs. A log is a file of lines, or one thread's rows in a shared database."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from tower.core import events as ev
from tower.ingest.frame_tail import FrameTail
from tower.ingest.tail import Tail
from tower.runtimes.base import (
    BrokenRecord,
    Database,
    Log,
    Reader,
    ReadProgress,
    Runtime,
    Skimmer,
    TableReader,
    UnknownRecord,
)
from tower.runtimes.common.records import READ_ERRORS, cause, read_each

if TYPE_CHECKING:
    from tower.ingest.index_access import IndexAccess

_ASSUMED_DATABASE_LOG_BYTES = 1 << 16
"""A log in a database is assumed to have this size, since its real size takes a query."""


class Batch(NamedTuple):
    """A Batch is the events from one step of reading a log, together with the kind of reading that gave them.

    read      The events are new.
    skimmed   The events are new, and hold sums in the place of many single events.
    reset     There are no events. A full reading of a skimmed log begins.
    reread    The events come from that full reading. The skim has counted them already.
    """

    events: list[ev.Event]
    kind: Literal["read", "skimmed", "reset", "reread"] = "read"


class FileState(NamedTuple):
    """A FileState is what tells whether a file has changed."""

    path: Path
    size: int
    modified: float


class FileReading(NamedTuple):
    """A FileReading is all that it takes to go on reading a file."""

    tail: Tail
    reader: Reader | None
    broken: int
    unknown: int


class Follower(ABC):
    """A Follower reads one log in steps, and remembers how far it has come."""

    def __init__(self, runtime: Runtime, log: Log, modified: float, estimated_bytes: int) -> None:
        self.runtime = runtime
        self.ledger = runtime.ledger
        self.log = log
        self.thread = log.about.thread
        self.modified = modified
        self.estimated_bytes = estimated_bytes
        self.index: IndexAccess | None = None
        """The first reading may come from the index if this is set by then."""
        self.begun = False
        """This says whether the first reading has begun."""
        self.last_report: ev.LogRead | None = None
        self.rewind()

    @abstractmethod
    def rewind(self) -> None:
        """Makes the next reading begin at the start of the log."""

    @abstractmethod
    def has_changed(self) -> bool:
        """Says whether the log may hold something that has not been read."""

    @abstractmethod
    def size(self) -> int:
        """Returns the log's size in bytes without reading it. It may raise OSError."""

    @abstractmethod
    def _read(self) -> Iterator[list[ev.Event]]: ...

    @abstractmethod
    def _progress(self) -> ReadProgress: ...

    def close(self) -> None:
        """Frees all that was kept from reading the log, as if it had never been read."""
        self.begun = False
        self.index = None
        self.last_report = None
        self.rewind()

    def is_unchanged_since_close(self) -> bool:
        """Says whether the log was closed, and is known to hold nothing that had not been read by then."""
        return False

    def written_after(self, moment: float) -> bool:
        return self.modified >= moment

    @property
    def position(self) -> int:
        """This is how many of the estimated bytes have been read."""
        return 0

    @property
    def must_reread(self) -> bool:
        """This says whether the log must be read from its start before its new lines can be."""
        return False

    def is_served_by_index(self) -> bool:
        """Says whether the log's first reading, if it began now, would take all its events from the index."""
        return False

    def job(self) -> Iterator[Batch]:
        """Yields the batches of one turn in the read queue. It may raise Rewritten."""
        return map(Batch, self.poll())

    def poll(self) -> Iterator[list[ev.Event]]:
        """Yields the events of what is new, a chunk at a time. It may raise Rewritten."""
        return self._with_report(self._read())

    def _with_report(self, reading: Iterator[list[ev.Event]]) -> Iterator[list[ev.Event]]:
        """Yields the events of a reading, and then a LogRead that says how it went."""
        self.begun = True
        error = ""
        try:
            yield from reading
        except FileNotFoundError:
            # The file was moved or deleted. What was read of it still holds.
            return
        except READ_ERRORS as failure:
            error = cause(failure)
        size, broken, unknown, version, torn = self._progress()
        log = self.log
        caveat = self.runtime.caveat(version, unknown)
        self.last_report = ev.LogRead(
            self.thread, log.about.at, log.key, str(log.path), size, broken, unknown, torn, error, caveat, self.modified
        )
        yield [self.last_report]


class FileFollower(Follower):
    """A FileFollower follows a log that is a file of lines."""

    _state_at_close: FileState | None = None

    def __init__(self, runtime: Runtime, log: Log, modified: float, estimated_bytes: int, skims: bool = False) -> None:
        """With `skims`, the runtime's skimmer takes the place of its reader."""
        super().__init__(runtime, log, modified, estimated_bytes)
        self._skims = skims

    def rewind(self) -> None:
        self._state_at_read: FileState | None = None
        self._reset_reader()

    def _reset_reader(self) -> None:
        self._tail = FrameTail() if self.log.framed else Tail()
        self._reader: Reader | None = None
        self._broken = 0
        self._unknown = 0

    def reading(self) -> FileReading:
        return FileReading(self._tail, self._reader, self._broken, self._unknown)

    def resume(self, reading: FileReading) -> None:
        self._tail, self._reader, self._broken, self._unknown = reading

    def close(self) -> None:
        self._state_at_close = self._state_at_read or self._state_at_close
        super().close()

    def is_unchanged_since_close(self) -> bool:
        if (closed := self._state_at_close) is None:
            return False
        try:
            current = self._stat()
        except OSError:
            return False
        # The paths may differ, since a log that was only moved has nothing new.
        return (current.size, current.modified) == (closed.size, closed.modified)

    @property
    def position(self) -> int:
        return self._tail.offset

    def size(self) -> int:
        return self._stat().size

    def written_after(self, moment: float) -> bool:
        if self.modified >= moment:
            return True
        try:
            return os.stat(self.log.path).st_mtime >= moment
        except OSError:
            return False

    def has_changed(self) -> bool:
        try:
            return self._state_at_read != self._stat()
        except OSError:
            return False

    def _stat(self) -> FileState:
        stat = self.log.path.stat()
        return FileState(self.log.path, stat.st_size, stat.st_mtime)

    def _read(self) -> Iterator[list[ev.Event]]:
        if self._reader is None:
            yield from self._spend_in_copies()
        yield from self._events(self._new_blocks())

    def _spend_in_copies(self) -> Iterator[list[ev.Event]]:
        """A copy may have gone on by itself. The ledger keeps what it shares with the log from counting twice."""
        for path in self.log.copies:
            read = self.runtime.reader(replace(self.log, path=path), self.ledger).read
            with suppress(*READ_ERRORS):
                for block in Tail().read(path):
                    events = read_each(read, BytesIO(block), lambda failure: None)
                    yield [event for event in events if isinstance(event, ev.TokensSpent)]

    def _new_blocks(self) -> Iterator[bytes]:
        state = self._stat()
        self._state_at_read = state
        self.estimated_bytes = state.size
        self.modified = state.modified
        return self._tail.read(self.log.path)

    def _events(self, blocks: Iterable[bytes]) -> Iterator[list[ev.Event]]:
        if self._reader is None:
            self._reader = (self.runtime.skimmer if self._skims else self.runtime.reader)(self.log, self.ledger)
        if isinstance(self._reader, Skimmer):
            yield from (self._reader.skim(block, self._count_skipped_line) for block in blocks)
            return
        read = self._reader.read
        step = self.runtime.lines_per_step
        for block in blocks:
            lines = BytesIO(block).readlines()
            # A block without lines is a step too, or a long run of such blocks would keep the event loop waiting.
            for start in range(0, len(lines) or 1, step):
                yield read_each(read, lines[start : start + step], self._count_skipped_line)

    def _count_skipped_line(self, failure: Exception) -> None:
        if isinstance(failure, UnknownRecord):
            self._unknown += 1
            return
        self._broken += 1
        if not isinstance(failure, BrokenRecord):
            logging.getLogger(__name__).debug("a reader failed in %s", self.log.path, exc_info=failure)

    def _progress(self) -> ReadProgress:
        size = self._state_at_read.size if self._state_at_read else 0
        version = self._reader.version if self._reader else None
        return ReadProgress(size, self._broken + self._tail.skipped, self._unknown, version or None, self._tail.torn)


class TableFollower(Follower):
    """A TableFollower follows a log that is one thread's rows in a database."""

    def __init__(self, runtime: Runtime, log: Log, modified: float, database: Database) -> None:
        self._database = database
        super().__init__(runtime, log, modified, _ASSUMED_DATABASE_LOG_BYTES)

    def rewind(self) -> None:
        self._reader: TableReader | None = None
        self._has_changed = True

    def touch(self, log: Log, modified: float) -> None:
        """Notes that the database has reported a change in this thread's rows."""
        self.log = log
        self.modified = modified
        self._has_changed = True

    def has_changed(self) -> bool:
        return self._has_changed

    def size(self) -> int:
        return self._database.size(self.log)

    def _read(self) -> Iterator[list[ev.Event]]:
        if self._reader is None:
            self._reader = self._database.reader(self.log)
        self._has_changed = False
        # The thread is described again, since its title may be what changed.
        yield [self.log.about]
        yield from self._reader.poll()

    def _progress(self) -> ReadProgress:
        return self._reader.standing() if self._reader else ReadProgress(0, 0, 0, None)

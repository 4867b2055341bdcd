"""One thread's log, and how far it has been read: a file of lines, or rows in a database that many threads share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Literal, NamedTuple

from tower.core import events as ev
from tower.ingest.frames import FrameTail
from tower.ingest.tail import Tail
from tower.runtimes.base import BrokenRecord, Database, Log, Reader, ReadProgress, Runtime, TableReader, UnknownRecord
from tower.runtimes.common.records import READ_ERRORS, cause, read_each

_STEP = 40
"""Lines between two turns of whoever else has work to do."""
_ROWS = 1 << 16
"""What a thread in a database is taken to weigh, since to ask takes a query."""


class Batch(NamedTuple):
    events: list[ev.Event]
    kind: Literal["read", "skimmed", "anew", "reread"] = "read"
    """What is reread has been counted by a skim. `anew` says that a second reading begins."""


class Follower(ABC):
    def __init__(self, runtime: Runtime, log: Log, modified: float, weight: int) -> None:
        self.runtime, self.log, self.modified, self.weight = runtime, log, modified, weight
        self._told: ev.LogRead | None = None
        self.thread = log.about.thread
        self.begun = False
        self.rewind()

    @abstractmethod
    def rewind(self) -> None: ...

    @abstractmethod
    def has_changed(self) -> bool: ...

    @abstractmethod
    def size(self) -> int:
        """Without reading it. May raise OSError."""

    @abstractmethod
    def _read(self) -> Iterator[list[ev.Event]]: ...

    @abstractmethod
    def _standing(self) -> ReadProgress: ...

    def close(self) -> None:
        """Frees all that was kept from reading the log, as if it had never been read."""
        self.begun = False
        self._told = None
        self.rewind()

    def is_unchanged_since_close(self) -> bool:
        """Says whether the log was closed, and is known to hold nothing that had not been read by then."""
        return False

    def written_after(self, moment: float) -> bool:
        return self.modified >= moment

    @property
    def position(self) -> int:
        """How much of its weight has been read."""
        return 0

    @property
    def must_reread(self) -> bool:
        return False

    def job(self) -> Iterator[Batch]:
        return map(Batch, self.poll())

    def poll(self) -> Iterator[list[ev.Event]]:
        """The events of what is new, a chunk at a time. May raise Rewritten."""
        return self._reported(self._read())

    def _reported(self, reading: Iterator[list[ev.Event]]) -> Iterator[list[ev.Event]]:
        self.begun, error = True, ""
        try:
            yield from reading
        except FileNotFoundError:
            # Moved or deleted. What was read still holds.
            return
        except READ_ERRORS as failure:
            error = cause(failure)
        size, broken, unknown, version, torn = self._standing()
        log, caveat = self.log, self.runtime.caveat(version, unknown)
        standing = size, broken, unknown, torn, error, caveat
        self._told = ev.LogRead(self.thread, log.about.at, log.key, str(log.path), *standing, self.modified)
        yield [self._told]


class FileFollower(Follower):
    _seen_at_close: tuple[Path, int, float] | None = None

    def close(self) -> None:
        self._seen_at_close = self._seen or self._seen_at_close
        super().close()

    def is_unchanged_since_close(self) -> bool:
        try:
            # The path is left out, since a log that was only moved has nothing new.
            return self._seen_at_close is not None and self._seen_at_close[1:] == self._stat()[1:]
        except OSError:
            return False

    def rewind(self) -> None:
        self._seen: tuple[Path, int, float] | None = None
        self._start_over()

    def _start_over(self) -> None:
        self._tail = FrameTail() if self.log.framed else Tail()
        self._reader: Reader | None = None
        self._broken = self._unknown = 0

    @property
    def position(self) -> int:
        return self._tail.offset

    def _stat(self) -> tuple[Path, int, float]:
        stat = self.log.path.stat()
        return self.log.path, stat.st_size, stat.st_mtime

    def size(self) -> int:
        return self._stat()[1]

    def written_after(self, moment: float) -> bool:
        try:
            return self._stat()[2] >= moment
        except OSError:
            return False

    def has_changed(self) -> bool:
        try:
            return self._seen != self._stat()
        except OSError:
            return False

    def _read(self) -> Iterator[list[ev.Event]]:
        yield from self._events(self._blocks())

    def _blocks(self) -> Iterator[bytes]:
        self._seen = _, self.weight, self.modified = self._stat()
        return self._tail.read(self.log.path)

    def _events(self, blocks: Iterable[bytes]) -> Iterator[list[ev.Event]]:
        reader = self._reader = self._reader or self.runtime.reader(self.log)
        for block in blocks:
            lines = BytesIO(block).readlines()
            for start in range(0, len(lines) or 1, _STEP):
                yield read_each(reader.read, lines[start : start + _STEP], self._skip)

    def _skip(self, failure: Exception) -> None:
        if isinstance(failure, UnknownRecord):
            self._unknown += 1
            return
        self._broken += 1
        if not isinstance(failure, BrokenRecord):
            logging.getLogger(__name__).debug("a reader failed in %s", self.log.path, exc_info=failure)

    def _standing(self) -> ReadProgress:
        size, version = self._seen[1] if self._seen else 0, self._reader and self._reader.version
        return ReadProgress(size, self._broken + self._tail.skipped, self._unknown, version or None, self._tail.torn)


class TableFollower(Follower):
    def __init__(self, runtime: Runtime, log: Log, modified: float, database: Database) -> None:
        self._database = database
        super().__init__(runtime, log, modified, _ROWS)

    def rewind(self) -> None:
        self._reader: TableReader | None = None
        self._stale = True

    def touch(self, log: Log, modified: float) -> None:
        """The database has said that this thread's rows have changed."""
        self.log, self.modified, self._stale = log, modified, True

    def has_changed(self) -> bool:
        return self._stale

    def size(self) -> int:
        return self._database.size(self.log)

    def _read(self) -> Iterator[list[ev.Event]]:
        self._reader, self._stale = self._reader or self._database.reader(self.log), False
        # Its title may be what changed.
        yield [self.log.about]
        yield from self._reader.poll()

    def _standing(self) -> ReadProgress:
        return self._reader.standing() if self._reader else ReadProgress(0, 0, 0, None)

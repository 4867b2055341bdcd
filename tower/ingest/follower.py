"""One thread's log, and how far it has been read: a file of lines, or rows in a database that many threads share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from tower.core import events as ev
from tower.ingest.frames import FrameTail
from tower.ingest.tail import Tail
from tower.runtimes.base import BrokenRecord, Database, Log, Reader, Runtime, Standing, TableReader, UnknownRecord
from tower.runtimes.common.records import READ_ERRORS, cause


class Follower(ABC):
    def __init__(self, runtime: Runtime, log: Log, modified: float) -> None:
        self.runtime, self.log, self.modified = runtime, log, modified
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
    def _standing(self) -> Standing: ...

    def written_after(self, moment: float) -> bool:
        return self.modified >= moment

    def poll(self) -> Iterator[list[ev.Event]]:
        """The events of what is new, a chunk at a time. May raise Rewritten."""
        self.begun, error = True, ""
        try:
            yield from self._read()
        except FileNotFoundError:
            # Moved or deleted. What was read still holds.
            return
        except READ_ERRORS as failure:
            error = cause(failure)
        size, broken, unknown, version, torn = self._standing()
        log, caveat = self.log, self.runtime.caveat(version, unknown)
        standing = size, broken, unknown, torn, error, caveat
        yield [ev.LogRead(self.thread, log.about.at, log.key, str(log.path), *standing, self.modified)]


class FileFollower(Follower):
    def rewind(self) -> None:
        self._tail = FrameTail() if self.log.framed else Tail()
        self._reader: Reader | None = None
        self._broken = self._unknown = 0
        self._seen: tuple[Path, int, float] | None = None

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
        reader = self._reader = self._reader or self.runtime.reader(self.log)
        self._seen = self._stat()
        self.modified = self._seen[2]
        for lines in self._tail.read(self.log.path):
            events: list[ev.Event] = []
            for line in lines:
                try:
                    events += reader.read(line)
                except BrokenRecord:
                    self._broken += 1
                except UnknownRecord:
                    self._unknown += 1
                except Exception:
                    # Tower does not own these formats. A shape that a reader did not foresee costs only its line.
                    logging.getLogger(__name__).debug("a reader failed in %s", self.log.path, exc_info=True)
                    self._broken += 1
            yield events

    def _standing(self) -> Standing:
        size, version = self._seen[1] if self._seen else 0, self._reader and self._reader.version
        return Standing(size, self._broken + self._tail.skipped, self._unknown, version or None, self._tail.torn)


class TableFollower(Follower):
    def __init__(self, runtime: Runtime, log: Log, modified: float, database: Database) -> None:
        self._database = database
        super().__init__(runtime, log, modified)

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

    def _standing(self) -> Standing:
        return self._reader.standing() if self._reader else Standing(0, 0, 0, None)

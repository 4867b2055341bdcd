"""One log, its reader and its tail."""

from collections.abc import Iterator
from pathlib import Path

from tower.core import events as ev
from tower.ingest.tail import Tail
from tower.runtimes.base import BrokenRecord, Log, Reader, Runtime, UnknownRecord
from tower.runtimes.records import READ_ERRORS


class Follower:
    def __init__(self, runtime: Runtime, log: Log, modified: float) -> None:
        self.runtime, self.log, self.path, self.modified = runtime, log, log.path, modified
        self.thread = log.about.thread
        self.rewind()

    def rewind(self) -> None:
        self._tail = Tail()
        self._reader: Reader | None = None
        self._broken = self._unknown = 0
        self._seen: tuple[Path, int, int] | None = None

    @property
    def begun(self) -> bool:
        return self._seen is not None

    def written_after(self, moment: float) -> bool:
        try:
            return self.path.stat().st_mtime >= moment
        except OSError:
            return False

    def has_changed(self) -> bool:
        try:
            stat = self.path.stat()
        except OSError:
            return False
        return self._seen != (self.path, stat.st_size, stat.st_mtime_ns)

    def poll(self) -> Iterator[list[ev.Event]]:
        """The events of what is new, a chunk at a time. May raise Rewritten."""
        self._reader = self._reader or self.runtime.reader(self.log)
        size, error = self._tail.offset, ""
        try:
            stat = self.path.stat()
            self._seen, self.modified, size = (self.path, stat.st_size, stat.st_mtime_ns), stat.st_mtime, stat.st_size
            for lines in self._tail.read(self.path):
                yield self._events(self._reader, lines)
        except FileNotFoundError:
            # Moved or deleted. What was read still holds.
            return
        except READ_ERRORS as failure:
            error = getattr(failure, "strerror", None) or "damaged compressed data"
        broken = self._broken + self._tail.overlong
        at, torn = self.log.about.at, self._tail.torn
        yield [ev.LogRead(self.thread, at, self.log.key, str(self.path), size, broken, self._unknown, torn, error)]

    def _events(self, reader: Reader, lines: list[bytes]) -> list[ev.Event]:
        events: list[ev.Event] = []
        for line in lines:
            try:
                events += reader.read(line)
            except BrokenRecord:
                self._broken += 1
            except UnknownRecord:
                self._unknown += 1
        return events

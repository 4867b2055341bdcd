"""This module makes a daemon's first reading of many logs fast, by taking their condensed events from the index."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from tower.core import events as ev
from tower.ingest.follower import Batch, FileFollower, FileState, TableFollower
from tower.ingest.index_access import IndexAccess
from tower.ingest.listing import IndexedLog
from tower.runtimes.base import Rewritten
from tower.runtimes.common.records import READ_ERRORS

if TYPE_CHECKING:
    from tower.ingest.log_indexer import LogIndexer

SKIM_THRESHOLD_BYTES = 16 << 20
"""The index pays once the unread logs add up to this size."""


class _Counted(NamedTuple):
    """A _Counted is the place up to which a log has been counted, with no reader that could go on from there."""

    offset: int
    mark: bytes
    report: ev.LogRead


class _Found(NamedTuple):
    """A _Found is what the index has on a log. There are no events unless it has all of them."""

    listed: IndexedLog
    events: list[ev.Event]


class SkimFollower(FileFollower):
    """A SkimFollower follows a log file whose first reading may come from the index, or go into it.

    That gives a few events with sums. The log is reread in full only when it grows or its single events are needed.
    """

    def rewind(self) -> None:
        super().rewind()
        self._counted: _Counted | None = None
        self._indexer: LogIndexer | None = None
        self._found: _Found | None = None

    @property
    def position(self) -> int:
        return self._indexer.follower.position if self._indexer else super().position

    @property
    def must_reread(self) -> bool:
        return self._counted is not None

    def is_served_by_index(self) -> bool:
        if self.index is None or self.begun:
            return False
        self._found = self._look_up(self.index)
        return bool(self._found and self._found.events)

    def job(self) -> Iterator[Batch]:
        if self.index and not self.begun:
            for events in self._first_reading(self.index):
                yield Batch(events, "skimmed")
            self._found = None
            if self.begun:
                return
        if self._counted:
            yield from self._reread(self._counted)
            if self._counted or not self.has_changed():
                return
        yield from super().job()

    def drop_reader(self) -> None:
        """Frees the reader's memory. If the log grows, it is read again from its start."""
        if self._reader and not self._counted and self.last_report:
            self._counted = _Counted(self._tail.offset, self._tail.mark, self.last_report)
            self._reset_reader()

    def _look_up(self, index: IndexAccess) -> _Found | None:
        try:
            listed = index.file(self.runtime, self.log)
        except (OSError, UnicodeEncodeError):
            return None
        return _Found(listed, index.events(listed))

    def _first_reading(self, index: IndexAccess) -> Iterator[list[ev.Event]]:
        """Leaves the log unbegun if it cannot be indexed. An ordinary reading then says what is wrong with it."""
        found = self._found if self._found and self._found.events else self._look_up(index)
        if found is None:
            return
        self.begun = True
        listed, events = found
        header = listed.header
        self._state_at_read = FileState(self.log.path, header.size, header.modified)
        if events:
            yield events
        else:
            self._indexer = indexer = index.indexer(listed, self.log)
            try:
                for step in indexer.steps():
                    events = step or events
                    yield step
                header = index.add(indexer, self.runtime)
            except FileNotFoundError:
                return
            finally:
                self._indexer = None
        if isinstance(report := events[-1], ev.LogRead):
            self._counted = _Counted(header.offset, header.mark, report)

    def _reread(self, counted: _Counted) -> Iterator[Batch]:
        """Reads the log in full as far as it was counted, which leaves a reader that can go on from there."""
        yield Batch([], "reset")
        self.ledger.forget(self.thread)
        try:
            yield from (Batch(events, "reread") for events in self._spend_in_copies())
            for events in self._events(self._tail.read(self.log.path, counted.offset)):
                yield Batch(events, "reread")
        except READ_ERRORS:
            # The file was moved or deleted. What was counted still holds, and a later try starts again.
            self._reset_reader()
            with suppress(OSError):
                self._state_at_read = self._stat()
            return
        if (self._tail.offset, self._tail.mark) != (counted.offset, counted.mark):
            raise Rewritten
        self._counted = None
        self.last_report = counted.report
        yield Batch([counted.report], "reread")


class SkimTableFollower(TableFollower):
    """A SkimTableFollower follows a log in a database whose first reading may come from the index."""

    def rewind(self) -> None:
        super().rewind()
        self._is_skimmed = False

    @property
    def must_reread(self) -> bool:
        return self._is_skimmed

    def job(self) -> Iterator[Batch]:
        if self._is_skimmed:
            if self.has_changed():
                # Rows change in place, so there is no telling which of them have been counted.
                raise Rewritten
            self._is_skimmed = False
            yield Batch([], "reset")
            yield from (Batch(events, "reread") for events in self.poll())
            return
        listed = self.index.rows(self.runtime, self._database, self.log) if self.index and not self.begun else None
        if self.index and listed and (events := self.index.events(listed)):
            self.begun = self._is_skimmed = True
            self._has_changed = False
            yield Batch(events, "skimmed")
        else:
            yield from super().job()

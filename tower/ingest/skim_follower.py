"""This module makes the first reading of a large log fast, by skimming it or by taking its skim from the index."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import Raw, msgpack

from tower.core import events as ev
from tower.ingest import real_paths
from tower.ingest.follower import Batch, FileFollower
from tower.ingest.index import Index, IndexEntry
from tower.runtimes.base import Rewritten
from tower.runtimes.common.records import READ_ERRORS

SKIM_THRESHOLD_BYTES = 16 << 20
"""Skimming pays once the unread logs add up to this size."""
_FLUSH_INTERVAL_BYTES = 16 << 20
"""A skim emits what it has found so far each time that it has read this much."""


class _Checkpoint(NamedTuple):
    """A _Checkpoint is the place up to which a log has been counted, with no reader that could go on from there."""

    offset: int
    mark: bytes
    report: ev.LogRead


class SkimFollower(FileFollower):
    """A SkimFollower follows a log file whose first reading may be a skim.

    A skim gives a few events with sums. The log is reread in full only when it grows or its single events are needed.
    """

    index: Index | None = None
    """The first reading is a skim if this is set by then."""

    def rewind(self) -> None:
        super().rewind()
        self._checkpoint: _Checkpoint | None = None

    def close(self) -> None:
        super().close()
        self.index = None

    @property
    def must_reread(self) -> bool:
        return self._checkpoint is not None

    def job(self) -> Iterator[Batch]:
        if self.index and not self.begun:
            for events in self._first_reading(self.index):
                yield Batch(events, "skimmed")
            return
        if self._checkpoint:
            yield from self._reread(self._checkpoint)
            if self._checkpoint or not self.has_changed():
                return
        yield from super().job()

    def drop_reader(self) -> None:
        """Frees the reader's memory. If the log grows, it is read again from its start."""
        if self._reader and not self._checkpoint and self._last_report:
            self._checkpoint = _Checkpoint(self._tail.offset, self._tail.mark, self._last_report)
            self._reset_reader()

    def skim(self) -> Iterator[list[ev.Event]]:
        """Skims the whole log, and yields its events in steps."""
        yield from self._with_report(self._skim_blocks())
        # The skimmer refers back to this follower, and the cycle collector is off during a scan.
        self._reader = None

    def index_entry(self, events: list[ev.Event]) -> IndexEntry | None:
        """Makes the entry for a whole skim. Returns None if the skim failed, or the file's name is not valid text."""
        state = self._state_at_read
        if state is None or self._last_report is None or self._last_report.error:
            return None
        try:
            encoded = Raw(msgpack.encode(events))
        except UnicodeEncodeError:
            return None
        log, tail = self.log, self._tail
        return IndexEntry(state.size, state.modified, log.key, log.about, log.swarm, tail.offset, tail.mark, encoded)

    def _first_reading(self, index: Index) -> Iterator[list[ev.Event]]:
        if indexed := self._load_from(index):
            yield indexed
            return
        all_events = []
        for events in self.skim():
            all_events += events
            yield events
        if entry := self.index_entry(all_events):
            index.add(self.log.path, entry)
        if self._last_report:
            self._checkpoint = _Checkpoint(self._tail.offset, self._tail.mark, self._last_report)
        self._reset_reader()

    def _load_from(self, index: Index) -> list[ev.Event]:
        """Takes the index's skim of the log as the first reading. Returns no events if the index has none."""
        try:
            state = self._stat()
        except OSError:
            return []
        if (entry := index.find(*state)) is None:
            return []
        events = entry.decode_events()
        report = events[-1]
        if not isinstance(report, ev.LogRead):
            return []
        self.begun = True
        self._state_at_read = state
        self._checkpoint = _Checkpoint(entry.offset, entry.mark, report)
        return events

    def _skim_blocks(self) -> Iterator[list[ev.Event]]:
        skimmer = self.runtime.skimmer(self.log, self._count_skipped_line)
        self._reader = skimmer
        next_flush = _FLUSH_INTERVAL_BYTES
        try:
            for block in self._new_blocks():
                skimmer.skim(block)
                if self._tail.offset >= next_flush:
                    next_flush += _FLUSH_INTERVAL_BYTES
                    yield _condensed(skimmer.flush())
                else:
                    yield []
        except READ_ERRORS:
            yield _condensed(skimmer.flush())
            raise
        yield _condensed(skimmer.flush())

    def _reread(self, checkpoint: _Checkpoint) -> Iterator[Batch]:
        """Reads the log in full up to the checkpoint, which leaves a reader that can go on from there."""
        yield Batch([], "reset")
        try:
            for events in self._events(self._tail.read(self.log.path, checkpoint.offset)):
                yield Batch(events, "reread")
        except READ_ERRORS:
            # The file was moved or deleted. What was skimmed still holds, and a later try starts again.
            self._reset_reader()
            with suppress(OSError):
                self._state_at_read = self._stat()
            return
        if (self._tail.offset, self._tail.mark) != (checkpoint.offset, checkpoint.mark):
            raise Rewritten
        self._checkpoint = None
        self._last_report = checkpoint.report
        yield Batch([checkpoint.report], "reread")


def _condensed(events: list[ev.Event]) -> list[ev.Event]:
    """Replaces the reads and writes of each file by one event, and keeps only the last of several checks."""
    kept: list[ev.Event] = []
    accesses: dict[str, list[ev.FileRead | ev.FileWritten]] = {}
    last_check: list[ev.Event] = []
    for event in events:
        if isinstance(event, (ev.FileRead, ev.FileWritten)):
            accesses.setdefault(real_paths.cached_real(event.path), []).append(event)
        elif isinstance(event, ev.CheckRan):
            last_check = [event]
        else:
            kept.append(event)
            if isinstance(event, ev.HistoryInherited):
                # What came before was copied from another thread.
                accesses = {}
                last_check = []
    return [*kept, *last_check, *(_file_used(path, of_path) for path, of_path in accesses.items())]


def _file_used(path: str, accesses: list[ev.FileRead | ev.FileWritten]) -> ev.FileUsed:
    writes = [access for access in accesses if isinstance(access, ev.FileWritten)]
    shared = real_paths.shared(path) if writes else None
    return ev.FileUsed(
        accesses[0].thread,
        max([access.at for access in accesses]),
        path,
        shared,
        tuple([access.at for access in accesses if isinstance(access, ev.FileRead)]),
        msgpack.encode(writes) if writes else b"",
        max([write.at for write in writes], default=0.0),
        all(write.inferred for write in writes),
    )

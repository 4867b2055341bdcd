"""A log whose first reading is a skim, or a look into the index. Its single events are reread only when needed."""

import os
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw, msgpack

from tower.core import events as ev
from tower.ingest import real_paths
from tower.ingest.follower import Batch, FileFollower
from tower.ingest.index import Digest, Index
from tower.runtimes.base import Rewritten
from tower.runtimes.common.records import READ_ERRORS

BULK = 16 << 20
"""Bytes of unread logs from which skimming is worth its while."""
_STRETCH = 16 << 20
"""Bytes after which a skim tells what it has found so far."""


class SkimFollower(FileFollower):
    index: Index | None = None
    """Set before the first reading, to make that a skim."""

    def rewind(self) -> None:
        super().rewind()
        self._skimmed: tuple[int, bytes, ev.LogRead] | None = None
        """Where the skim ended, for as long as no plain reader has come as far."""

    @property
    def must_reread(self) -> bool:
        return self._skimmed is not None

    def job(self) -> Iterator[Batch]:
        if self.index and not self.begun:
            yield from (Batch(events, "skimmed") for events in self._first(self.index))
            return
        if self._skimmed:
            yield from self._reread(*self._skimmed)
            if self._skimmed or not self.has_changed():
                return
        yield from super().job()

    def close(self) -> None:
        super().close()
        self.index = None

    def drop_reader(self) -> None:
        """Frees the reader's memory. If the log grows, it is read again from its start."""
        if self._reader and not self._skimmed and self._told:
            self._skimmed = self._tail.offset, self._tail.mark, self._told
            self._start_over()

    def _first(self, index: Index) -> Iterator[list[ev.Event]]:
        with suppress(OSError):
            seen = self._stat()
            if digest := index.find(*seen):
                events = digest.told()
                if isinstance(last := events[-1], ev.LogRead):
                    self.begun, self._seen, self._skimmed = True, seen, (digest.offset, digest.mark, last)
                    yield events
                    return
        events = []
        for some in self.skim():
            events += some
            yield some
        if digest := self.digest(events):
            index.add(os.fsencode(self.log.path), digest)
        if self._told:
            self._skimmed = self._tail.offset, self._tail.mark, self._told
        self._start_over()

    def skim(self) -> Iterator[list[ev.Event]]:
        yield from self._reported(self._sums())
        # The skimmer refers back to this, and no cycle is collected during a scan.
        self._reader = None

    def _sums(self) -> Iterator[list[ev.Event]]:
        skimmer = self._reader = self.runtime.skimmer(self.log, self._skip)
        due = _STRETCH
        try:
            for block in self._blocks():
                skimmer.skim(block)
                is_due = self._tail.offset >= due
                due += _STRETCH * is_due
                yield _packed(skimmer.flush()) if is_due else []
        except READ_ERRORS:
            yield _packed(skimmer.flush())
            raise
        yield _packed(skimmer.flush())

    def digest(self, events: list[ev.Event]) -> Digest | None:
        """Of a whole skim. None if the file could not be read to its end, or has a name that is not text."""
        if self._seen and self._told and not self._told.error:
            with suppress(UnicodeEncodeError):
                log, tail = self.log, self._tail
                told = Raw(msgpack.encode(events))
                return Digest(*self._seen[1:], log.key, log.about, log.swarm, tail.offset, tail.mark, told)
        return None

    def _reread(self, offset: int, mark: bytes, standing: ev.LogRead) -> Iterator[Batch]:
        yield Batch([], "anew")
        try:
            yield from (Batch(events, "reread") for events in self._events(self._tail.read(self.log.path, offset)))
        except READ_ERRORS:
            # Moved or deleted. What was skimmed still holds, and a later try starts again.
            self._start_over()
            with suppress(OSError):
                self._seen = self._stat()
            return
        if (self._tail.offset, self._tail.mark) != (offset, mark):
            raise Rewritten
        self._skimmed, self._told = None, standing
        yield Batch([standing], "reread")


def _packed(events: list[ev.Event]) -> list[ev.Event]:
    """With one event for each file in the place of its reads and writes, and of several checks only the last."""
    kept: list[ev.Event] = []
    uses: dict[str, list[ev.FileRead | ev.FileWritten]] = {}
    checks: list[ev.Event] = []
    for event in events:
        if isinstance(event, (ev.FileRead, ev.FileWritten)):
            uses.setdefault(real_paths.lately_real(event.path), []).append(event)
        elif isinstance(event, ev.CheckRan):
            checks = [event]
        else:
            kept.append(event)
            if isinstance(event, ev.HistoryInherited):
                uses, checks = {}, []
    return [*kept, *checks, *(_used(path, own) for path, own in uses.items())]


def _used(path: str, uses: list[ev.FileRead | ev.FileWritten]) -> ev.FileUsed:
    writes = [use for use in uses if isinstance(use, ev.FileWritten)]
    shared = real_paths.shared(path) if writes else None
    return ev.FileUsed(
        uses[0].thread,
        max([use.at for use in uses]),
        path,
        shared,
        tuple([use.at for use in uses if isinstance(use, ev.FileRead)]),
        msgpack.encode(writes) if writes else b"",
        max([write.at for write in writes], default=0.0),
        all(write.inferred for write in writes),
    )

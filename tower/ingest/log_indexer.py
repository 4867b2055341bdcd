"""This module reads one log, or what is new in it, with its runtime's reader, and makes its entry for the index."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.detached_thread import DetachedThread
from tower.ingest import packing, spend
from tower.ingest.checkpoint import Checkpoint, LogLedger, Settlement
from tower.ingest.condenser import Condenser
from tower.ingest.follower import FileFollower, Follower, TableFollower
from tower.ingest.index import Claims, Contents, Header, IndexEntry
from tower.ingest.listing import IndexedLog, identified
from tower.ingest.prices import Prices
from tower.runtimes.base import Log, Rewritten
from tower.runtimes.common.ledger import LookUp
from tower.runtimes.common.records import READ_ERRORS, cause

FLUSH_INTERVAL_BYTES = 16 << 20
"""The events found so far are given out each time that this much has been read."""
_UNIDENTIFIED_RETRY_S = 60.0
"""A runtime may be waiting for the rest of a first line, so a newer file that names no thread is looked at again."""
_MAY_GROW_S = 3 * 86_400
_FAILED = "failed"
"""This read stamp matches no log, so the reading is tried again."""
_UNSETTLED = -1
_READ_AHEAD_BYTES = 1 << 20
_SHORT_LOG_BYTES = 4 << 20
_FAILURES = (*READ_ERRORS, UnicodeEncodeError, OverflowError)


class IndexJob(NamedTuple):
    """An IndexJob asks for the entry of one log."""

    log: IndexedLog
    prices: Prices
    before: Contents | None = None
    with_calls: bool = False
    settlement: Settlement | None = None
    """If this is given, the log is read again under it."""


def identify(listed: IndexedLog) -> Header | str:
    """Returns a file's header with what its start says. A file that is no log gets a header without a key.

    If there is no header to store, it returns what is wrong with the file, or else an empty text.
    """
    header, path = listed.header, listed.path
    try:
        if listed.runtime.is_log(path) and (log := listed.runtime.identify(path)):
            return identified(header, log)
    except _FAILURES as failure:
        return _what_is_wrong(failure)
    if time.time() - header.modified <= _UNIDENTIFIED_RETRY_S:
        return ""
    return Header(header.runtime, header.path, header.stamp, header.size, header.modified)


def index_logs(jobs: Sequence[IndexJob]) -> list[IndexEntry | str]:
    """Returns the entry of each job's log. In the place of one that cannot be made, it gives a text as `identify` does.

    Each stage is done for all the jobs before the next begins. The bytes of one log push all else out of the
    processor's caches, so code that ran only once between two logs would take half as long again.
    """
    outcomes: list[IndexEntry | str] = [""] * len(jobs)
    for results in zip_longest(*map(_in_stages, jobs)):
        for place, result in enumerate(results):
            if result is not None:
                outcomes[place] = result
    return outcomes


def _in_stages(job: IndexJob) -> Iterator[IndexEntry | str | None]:
    """Yields None between the stages of a job, and its outcome last."""
    try:
        log = job.log.log
        indexer = LogIndexer(job, log)
        yield None
        try:
            indexer.read_ahead()
            yield None
            indexer.read_rest()
        except Rewritten:
            indexer = LogIndexer(job._replace(before=None), log)
            indexer.read_rest()
        yield None
        yield indexer.entry()
    except _FAILURES as failure:
        yield _what_is_wrong(failure)


def _what_is_wrong(failure: Exception) -> str:
    match failure:
        case FileNotFoundError():
            return ""
        case UnicodeEncodeError():
            return "its name is not valid text"
        case OverflowError():
            return "its token counts are too large to be true"
    return cause(failure)


class LogIndexer:
    """A LogIndexer is one reading of a log for the index. It goes on from the log's checkpoint if that still holds."""

    def __init__(self, job: IndexJob, log: Log, look_up: LookUp | None = None) -> None:
        """`look_up` names the owners of requests that the index may not know of yet."""
        listed = job.log
        self._listed = listed
        self.prices = job.prices
        self._log = log = replace(log, awaited=None) if log.awaited else log
        self._earlier: list[ev.Event] = []
        self._new: list[ev.Event] = []
        saved = Checkpoint.unpack(job.before.checkpoint) if job.before and job.before.checkpoint else None
        with_calls = job.with_calls or bool(saved and saved.calls)
        self._must_keep_checkpoint = with_calls or saved is not None or job.settlement is not None
        self._was_read_before = job.before is not None
        self.follower: Follower
        if listed.database:
            self.follower = TableFollower(listed.runtime, log, listed.modified, listed.database)
        else:
            self.follower = FileFollower(listed.runtime, log, listed.modified, listed.size, skims=not with_calls)

        requests: list[spend.RequestColumns] = []
        if (
            job.before
            and saved
            and saved.reading
            and isinstance(self.follower, FileFollower)
            and _holds(saved, job, log)
        ):
            self.follower.resume(saved.reading)
            self.ledger, self._calls = saved.ledger, saved.calls
            self._earlier = [e for e in packing.unpack_events(job.before.events) if not isinstance(e, ev.LogRead)]
            requests = spend.unpack_requests(job.before.requests)
        else:
            settlement = saved.ledger.settlement if saved and job.settlement is None else job.settlement
            self.ledger = LogLedger(settlement or {})
            self._calls = DetachedThread(log.about.thread, log.about.at) if with_calls else None
        self.ledger.look_up = look_up
        self.follower.ledger = self.ledger
        is_brief = listed.runtime.skims_briefly and not with_calls
        self._condenser = Condenser(log.about.thread, job.prices, requests, bool(self._earlier), is_brief)
        self._polled = self.follower.poll()
        self._read_ahead: list[list[ev.Event]] = []

    def read_ahead(self) -> None:
        """Reads a short file, or the start of a long one, and leaves its events to `steps`. It may raise Rewritten."""
        end = self.follower.position + _READ_AHEAD_BYTES
        for events in () if self._listed.database else self._polled:
            self._read_ahead.append(events)
            if self.follower.position >= end:
                return

    def steps(self) -> Iterator[list[ev.Event]]:
        """Yields all the log's events, condensed, in short steps of which most are empty. It may raise Rewritten."""
        earlier = self._earlier
        next_flush = self.follower.position + FLUSH_INTERVAL_BYTES
        for events in chain(self._read_ahead, self._polled):
            self._condenser.add(events)
            if self._calls:
                self._calls.add(event for event in events if event.thread == self._log.about.thread)
            if self.follower.position < next_flush:
                yield []
                continue
            next_flush += FLUSH_INTERVAL_BYTES
            yield earlier + self._flush()
            earlier = []
        yield earlier + self._flush()

    def _flush(self) -> list[ev.Event]:
        events = self._condenser.flush()
        self._new += events
        return events

    def read_rest(self) -> None:
        for _ in self.steps():
            pass

    def entry(self) -> IndexEntry:
        """Makes the entry, after the last step. It raises FileNotFoundError if the log has gone."""
        report = self.follower.last_report
        if report is None:
            raise FileNotFoundError
        thread = self._log.about.thread
        events = self._earlier + self._new
        reading = self.follower.reading() if isinstance(self.follower, FileFollower) else None
        self.ledger.look_up = None
        own, held = self.ledger.requests(thread)
        times = [event.at for event in events]
        active_at = max(times)
        resumable = None if report.error else reading
        checkpoint = Checkpoint(self._log, self._listed.stamp, resumable, self.ledger, self._calls)
        saved = checkpoint.pack() if self._is_checkpoint_worth_keeping() else b""
        contents = Contents(packing.pack(events), packing.pack(self._condenser.requests), saved)
        described = [e for e in (self._log.about, *events) if type(e) is ev.ThreadDescribed and e.thread == thread]
        header = replace(
            self._listed.header,
            read_stamp=_FAILED if report.error else self._listed.stamp,
            offset=reading.tail.offset if reading else 0,
            mark=reading.tail.mark if reading else b"",
            digest=self._listed.header.digest_of(contents.events),
            first_at=min([self._log.about.at, *times]),
            last_at=active_at,
            folder=next((each.cwd for each in described if each.cwd), ""),
            title=next((each.title for each in reversed(described) if each.title), ""),
            guests=_guests(events, thread) if self._listed.runtime.logs_whole_swarm else (),
            providers=tuple({each.provider: None for each in described[1:] if each.provider}),
            has_checkpoint=bool(saved),
            has_calls=self._calls is not None,
            has_claims=bool(own or held),
            settled_with=_UNSETTLED if self.ledger.settlement else 0,
            spend=msgpack.encode(spend.by_period(self._condenser.requests)),
        )
        return IndexEntry(header, contents, Claims(own, held, active_at) if own or held else None)

    def _is_checkpoint_worth_keeping(self) -> bool:
        """Checkpoints of short logs would be a third of the index, and save a few milliseconds if such a log grew."""
        if self._must_keep_checkpoint or self.ledger.settlement:
            return True
        listed = self._listed
        # A child that was given a second turn may well get a third.
        is_finished_child = self._log.about.parent and self._condenser.has_turn_ended and not self._was_read_before
        may_grow = time.time() - listed.modified < _MAY_GROW_S and not is_finished_child
        return not listed.database and (may_grow or listed.size > _SHORT_LOG_BYTES)


def _guests(events: list[ev.Event], own: str) -> tuple[str, ...]:
    return tuple(sorted({event.thread for event in events if type(event) is ev.ThreadDescribed} - {own}))


def _holds(saved: Checkpoint, job: IndexJob, log: Log) -> bool:
    """Says whether the job can go on from a checkpoint. The file must be the same one, and must have grown."""
    if job.settlement is not None or (job.with_calls and not saved.calls) or saved.log != log:
        return False
    file_before, *copies_before = saved.stamp.split()
    file_now, *copies_now = job.log.stamp.split()
    inode_before, size_before, _ = file_before.split(":")
    inode_now, size_now, _ = file_now.split(":")
    return inode_now == inode_before and int(size_now) > int(size_before) and copies_now == copies_before

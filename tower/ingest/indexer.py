"""This module brings the index up to date. It opens only the logs that have changed since they were last read."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import ceil, inf
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tower.ingest.index import Contents, Header, Index, IndexEntry
from tower.ingest.listing import IndexedLog, Listing, find_files, find_in_databases

if TYPE_CHECKING:
    from tower.ingest.checkpoint import Settlement

Progress = Callable[[int, int], None]
"""A Progress is told how many bytes of a long reading are done, and how many there are."""
_ENTRIES_PER_TRANSACTION = 100
"""The last transaction comes after the workers have ended, so a larger one would leave the other cores idle."""
_IDENTIFIED_PER_JOB = 3000
"""A worker does this many while its parent loads the price list. More workers would only take the parent's core."""
_HEAD_BYTES = 1 << 14
"""To identify a log takes about as long as to read this much of it."""
_MAX_SETTLING_ROUNDS = 4
_ASSUMED_DATABASE_LOG_BYTES = 1 << 17


def update(index: Index, since: float = -inf, progress: Progress | None = None) -> Listing:
    """Lists every log, and reads what is new in the swarms that were written to at or after `since`."""
    return Indexer(index, progress).update(since)


class Indexer:
    """An Indexer lists the logs of an index's runtimes, and has those read that the index lacks."""

    listing: Listing

    def __init__(self, index: Index, progress: Progress | None = None) -> None:
        self.index = index
        self._progress = progress
        self._failures: dict[Path, str] = {}
        self._has_new_claims = False

    def update(self, since: float) -> Listing:
        self.read(self.list_logs(since).written_since(since))
        return self.listing

    def list_logs(self, since: float) -> Listing:
        """Finds every log's swarm. The caller is expected to read the logs that were written at or after `since`."""
        known = self.index.headers()
        found: list[IndexedLog] = []
        for runtime in self.index.runtimes.values():
            found += find_files(runtime, known, self._failures)
            found += find_in_databases(runtime, known, self._failures)
        self.index.drop([name for name, header in known.items() if header.runtime in self.index.runtimes])
        identified = self._identify([log for log in found if not log.is_identified], since)
        self.listing = Listing(found, self._failures)
        unused = set(self.listing.unused)
        # The header of a log that is about to be read is stored with its contents.
        unread = [log for log in identified if log.modified < since or log in unused or not log.key]
        self.index.store([IndexEntry(log.header) for log in unread])
        outdated = [log.header for log in self.listing.unused if log.header.read_stamp]
        self.index.store([IndexEntry(replace(header, read_stamp="", has_claims=False)) for header in outdated])
        return self.listing

    def _identify(self, logs: list[IndexedLog], since: float) -> list[IndexedLog]:
        """Gives these files the headers that their starts call for, and returns those that have got one."""
        if not logs:
            return []
        # These take longer to import than it takes to find that nothing has changed.
        from tower.ingest import price_list, workers
        from tower.ingest.log_indexer import identify

        count = ceil(len(logs) / _IDENTIFIED_PER_JOB)
        jobs = [logs[start::count] for start in range(count)]
        sizes = [sum([min(log.size, _HEAD_BYTES) for log in job]) for job in jobs]
        meanwhile = price_list.load if any(log.modified >= since for log in logs) else None
        identified = []
        done = 0
        for job, outcomes in workers.run(lambda job: list(map(identify, job)), jobs, sizes, meanwhile):
            for log, outcome in zip(job, outcomes, strict=True):
                if isinstance(outcome, Header):
                    log.header = outcome
                    log.is_identified = True
                    identified.append(log)
                else:
                    self._note_failure(log, outcome)
            done += len(job)
            # A single job is over at once, and its bytes are only an estimate.
            if self._progress and len(jobs) > 1:
                self._progress(sum(sizes) * done // len(logs), sum(sizes))
        return identified

    def _note_failure(self, log: IndexedLog, why: str) -> None:
        log.header = replace(log.header, key="", read_stamp="")
        if why:
            self._failures[log.path] = why

    def read(self, roots: Iterable[str]) -> None:
        """Reads what is new in the logs of these swarms, and settles the copies of their requests."""
        logs = [log for root in roots for log in self.listing.swarms[root]]
        if len(logs) < len(self.listing.logs):
            logs += self._possible_origins(logs)
        self._run([log for log in logs if not log.is_read])
        self._settle()

    def read_in_order(self, logs: list[IndexedLog]) -> Iterator[bytes]:
        """Reads what is new in these logs, and meanwhile yields the packed events of each, in order.

        Their runtime must not copy requests. Nothing is yielded from the first log on that cannot be read.
        """
        stored = self.index.events([log.header for log in logs if log.is_read])
        events = {log: stored[log.header.name] for log in logs if log.is_read}
        # Another command may have read a log again since it was listed.
        events = {log: packed for log, packed in events.items() if log.header.digest_of(packed) == log.header.digest}
        waiting = deque(logs)

        def ready() -> Iterator[bytes]:
            while waiting and waiting[0] in events:
                yield events.pop(waiting.popleft())

        for log, contents in self._reading([log for log in logs if log not in events]):
            events[log] = contents.events
            yield from ready()
        yield from ready()

    def read_calls(self, logs: Iterable[IndexedLog]) -> None:
        """Has the entries of these logs hold their threads' last calls too, from now on."""
        self._run([log for log in logs if not log.header.has_calls], with_calls=True)
        self._settle()

    def _possible_origins(self, logs: list[IndexedLog]) -> list[IndexedLog]:
        """Returns the other unread logs that these may have copied requests from.

        A copy keeps its lines' times, so its origin is a log in the same folder that was in use when the copy begins.
        """
        starts: dict[bytes, list[float]] = {}
        for log in logs:
            if log.runtime.copies_requests and log.thread == log.header.swarm:
                starts.setdefault(os.path.dirname(log.header.path), []).append(log.header.described().at)
        wanted = set(logs)
        origins = []
        for log in self.listing.logs if starts else ():
            if not (log.is_read or log in wanted):
                before_end = [at for at in starts.get(os.path.dirname(log.header.path), ()) if at <= log.modified]
                if before_end and log.header.described().at <= max(before_end):
                    origins.append(log)
        return origins

    def _settle(self) -> None:
        """A correction is itself a change of claims, so it takes a second round to find that all is settled."""
        for _ in range(_MAX_SETTLING_ROUNDS):
            change = self.index.last_unsettled_change()
            # Another command may have marked these claims as settled without having listed their logs.
            if change is None and not self._has_new_claims:
                return
            from tower.ingest.settlement import Settler

            self._has_new_claims = False
            settler = Settler(self.index, self.listing.logs)
            if corrections := settler.corrections():
                self._run(list(corrections), settlements=corrections)
            else:
                self.index.mark_settled(settler.settled_headers(), change or 0)

    def _run(
        self,
        logs: list[IndexedLog],
        with_calls: bool = False,
        settlements: Mapping[IndexedLog, "Settlement"] | None = None,
    ) -> None:
        for _ in self._reading(logs, with_calls, settlements):
            pass

    def _reading(
        self,
        logs: list[IndexedLog],
        with_calls: bool = False,
        settlements: Mapping[IndexedLog, "Settlement"] | None = None,
    ) -> Iterator[tuple[IndexedLog, Contents]]:
        """Reads these logs and stores their entries. Yields each log that could be read, in any order."""
        logs = [log for log in logs if log.key]
        if not logs:
            return
        from tower.ingest import price_list, workers
        from tower.ingest.log_indexer import IndexJob, index_logs
        from tower.ingest.prices import Prices

        prices = Prices(self.index.prices)
        jobs = []
        for log in logs:
            before = self.index.contents(log.header) if log.header.read_stamp else None
            jobs.append(IndexJob(log, prices, before, with_calls, settlements[log] if settlements else None))
        sizes = {log: _bytes_to_read(log, is_resumed=not (with_calls or settlements)) for log in logs}
        done, total = 0, sum(sizes.values())
        if total >= workers.PARALLEL_THRESHOLD_BYTES:
            # Each worker would otherwise load the list for itself.
            price_list.load()
        entries: list[IndexEntry] = []
        for job, outcome in workers.run_in_batches(index_logs, jobs, [sizes[log] for log in logs]):
            log = job.log
            if isinstance(outcome, str):
                self._note_failure(log, outcome)
            elif outcome.contents:
                header = outcome.header
                self._has_new_claims |= header.has_claims and not header.needs_no_settling_after(log.header)
                log.header = header
                entries.append(outcome)
                yield log, outcome.contents
            if len(entries) >= _ENTRIES_PER_TRANSACTION:
                self.index.store(entries)
                entries = []
            done += sizes[log]
            if self._progress:
                self._progress(done, total)
        self.index.store(entries)


def _bytes_to_read(log: IndexedLog, is_resumed: bool) -> int:
    if log.database:
        return _ASSUMED_DATABASE_LOG_BYTES
    return max(log.size - log.header.offset, 0) if is_resumed else log.size

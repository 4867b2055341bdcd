"""This module brings the index up to date. It opens only the logs that have changed since they were last read."""

import os
from collections.abc import Callable, Iterable, Mapping
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tower.ingest.index import Index, IndexEntry
from tower.ingest.listing import IndexedLog, Listing, find_files, find_in_databases

if TYPE_CHECKING:
    from tower.ingest.checkpoint import Settlement

Progress = Callable[[int, int], None]
"""A Progress is told how many bytes of a long reading are done, and how many there are."""
_ENTRIES_PER_TRANSACTION = 400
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
        known = self.index.headers()
        found: list[IndexedLog] = []
        for runtime in self.index.runtimes.values():
            found += find_files(runtime, known, self._failures)
            found += find_in_databases(runtime, known, self._failures)
        self.index.drop([name for name, header in known.items() if header.runtime in self.index.runtimes])
        # A log that is itself recent is identified and read in one go. Only then are the swarms known.
        self._run([log for log in found if not log.is_identified], since)
        self.listing = Listing(found, self._failures)
        if unused := [log.header for log in self.listing.unused if log.header.read_stamp]:
            self.index.store([IndexEntry(replace(header, read_stamp="", has_claims=False)) for header in unused])
        self.read(self.listing.written_since(since))
        return self.listing

    def read(self, roots: Iterable[str]) -> None:
        """Reads what is new in the logs of these swarms, and settles the copies of their requests."""
        logs = [log for root in roots for log in self.listing.swarms[root]]
        if len(logs) < len(self.listing.logs):
            logs += self._possible_origins(logs)
        self._run([log for log in logs if not log.is_read])
        self._settle()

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
        since: float = -inf,
        with_calls: bool = False,
        settlements: Mapping[IndexedLog, "Settlement"] | None = None,
    ) -> None:
        """Identifies these logs, reads those that were written at or after `since`, and stores their entries."""
        if not logs:
            return
        # These take longer to import than it takes to find that nothing has changed.
        from tower.ingest import price_list, workers
        from tower.ingest.log_indexer import IndexJob, index_log
        from tower.ingest.prices import Prices

        prices = Prices(self.index.prices)
        jobs = []
        sizes = []
        for log in logs:
            is_wanted = log.modified >= since
            before = self.index.contents(log.header) if is_wanted and log.header.read_stamp else None
            jobs.append(IndexJob(log, prices, is_wanted, before, with_calls, settlements[log] if settlements else None))
            sizes.append(_bytes_to_read(log, is_wanted, is_resumed=not (with_calls or settlements)))
        size_of = dict(zip(logs, sizes, strict=True))
        done, total = 0, sum(sizes)
        if total >= workers.PARALLEL_THRESHOLD_BYTES and any(job.is_wanted for job in jobs):
            # Each worker would otherwise load the list for itself.
            price_list.load()
        entries: list[IndexEntry] = []
        for job, outcome in workers.run(index_log, jobs, sizes):
            log = job.log
            if isinstance(outcome, IndexEntry):
                log.header = outcome.header
                log.is_identified = True
                entries.append(outcome)
                self._has_new_claims |= outcome.header.has_claims and outcome.contents is not None
            else:
                log.header = replace(log.header, key="", read_stamp="")
                if outcome:
                    self._failures[log.path] = outcome
            if len(entries) >= _ENTRIES_PER_TRANSACTION:
                self.index.store(entries)
                entries = []
            done += size_of[log]
            if self._progress:
                self._progress(done, total)
        self.index.store(entries)


def _bytes_to_read(log: IndexedLog, is_wanted: bool, is_resumed: bool) -> int:
    if log.database:
        return _ASSUMED_DATABASE_LOG_BYTES
    if not is_wanted:
        return min(log.size, 1 << 14)
    return max(log.size - log.header.offset, 0) if is_resumed else log.size

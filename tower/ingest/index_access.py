"""This module lets a daemon use the index from its event loop. It never waits for a lock, and never fails."""

import asyncio
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from tower.core import events as ev
from tower.core.events import Tokens
from tower.ingest import packing
from tower.ingest.index import INDEX_ERRORS, Header, Index, IndexEntry, index_file, with_index
from tower.ingest.listing import IndexedLog, database_header, file_header
from tower.ingest.log_indexer import IndexJob, LogIndexer, identified
from tower.ingest.prices import Prices
from tower.paths import Paths
from tower.runtimes.base import Database, Log, Runtime
from tower.runtimes.common.ledger import Claim

T = TypeVar("T")


class IndexAccess:
    """An IndexAccess looks up single logs in the index, and collects new entries until they are saved.

    Whatever cannot be looked up at once counts as missing.
    """

    def __init__(self, paths: Paths, runtimes: Collection[Runtime], prices: Prices) -> None:
        self._paths = paths
        self._runtimes = runtimes
        self._index: Index | None = None
        self._inode = 0
        self.set_prices(prices)
        for runtime in runtimes:
            if runtime.copies_requests:
                runtime.ledger.look_up = self._claim_on

    def set_prices(self, prices: Prices) -> None:
        self.close()
        self._prices = prices
        self._path = index_file(self._paths, self._runtimes, prices.configured)
        self._unsaved: list[IndexEntry] = []

    def close(self) -> None:
        if self._index:
            self._index.close()
            self._index = None

    def _ask(self, question: Callable[[Index], T]) -> T | None:
        try:
            # A command may have made the index anew.
            inode = os.stat(self._path).st_ino
            if self._index is None or inode != self._inode:
                self.close()
                self._index = Index(self._path, self._runtimes, self._prices.configured, lock_timeout_s=0)
                self._inode = inode
            return question(self._index)
        except (OSError, *INDEX_ERRORS):
            return None

    def _claim_on(self, request: int, thread: str, at: float) -> Claim | None:
        owner = self._ask(lambda index: index.owner_of(request, at))
        return Claim(owner, Tokens()) if owner else None

    def identify(self, runtime: Runtime, path: Path, stat: os.stat_result) -> Log | None:
        """Returns what the start of a log says, if the index has that and the log has not changed since."""
        name = os.fsencode(path)
        header, is_identified = file_header(
            runtime, name, stat, self._ask(lambda index: index.header(name)), runtime.titles()
        )
        return header.log() if is_identified and header.key else None

    def file(self, runtime: Runtime, log: Log) -> IndexedLog:
        """Returns a log file with its header. It may raise OSError."""
        listed = self._file(runtime, log.path)
        listed.copies = tuple(self._file(runtime, path) for path in log.copies)
        if not listed.is_identified:
            listed.header = identified(listed.header, log)
        return listed

    def _file(self, runtime: Runtime, path: Path) -> IndexedLog:
        name = os.fsencode(path)
        return IndexedLog(
            runtime,
            *file_header(runtime, name, path.stat(), self._ask(lambda index: index.header(name)), runtime.titles()),
        )

    def rows(self, runtime: Runtime, database: Database, log: Log) -> IndexedLog | None:
        """Returns a log in a database with its header, if the index has it as it is now."""
        current = database_header(runtime, database, log, 0)
        stored = self._ask(lambda index: index.header(current.name))
        return IndexedLog(runtime, stored, True, database) if stored and stored.stamp == current.stamp else None

    def events(self, log: IndexedLog) -> list[ev.Event]:
        """Returns the condensed events of a log, or none unless the index has all of them."""
        if not log.is_read:
            return []
        if log.header.has_claims and self._ask(Index.last_unsettled_change) is not None:
            return []
        return self._ask(lambda index: packing.unpack_events(index.part(log.header, "events"))) or []

    def indexer(self, listed: IndexedLog, log: Log) -> LogIndexer:
        """Starts to index a log. Its copies of requests are told by the logs that were read before it."""
        if listed.runtime.copies_requests:
            return LogIndexer(IndexJob(listed, self._prices), log, listed.runtime.ledger.consult)
        before = self._ask(lambda index: index.contents(listed.header))
        return LogIndexer(IndexJob(listed, self._prices, before=before), log)

    def add(self, indexer: LogIndexer, runtime: Runtime) -> Header:
        """Keeps the entry of a log that has been indexed, and returns its header."""
        entry = indexer.entry()
        for request, claim in indexer.ledger.counted.items():
            runtime.ledger.count(request, claim.owner, claim.usage)
        if indexer.prices is self._prices:
            self._unsaved.append(entry)
        return entry.header

    async def save(self) -> None:
        """Writes the new entries, off the event loop. The next command that lists the logs settles their copies."""
        entries = self._unsaved
        self._unsaved = []
        if entries:
            prices = self._prices.configured
            await asyncio.to_thread(with_index, self._paths, self._runtimes, prices, lambda index: index.store(entries))

"""This module lets a daemon use the index from its event loop. It never waits for a lock, and never fails."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tower.core import events as ev
from tower.core.events import Tokens
from tower.ingest import packing
from tower.ingest.index import INDEX_ERRORS, Header, Index, IndexEntry
from tower.ingest.index_files import index_file, with_index
from tower.ingest.listing import IndexedLog, database_header, file_header, identified
from tower.ingest.prices import Prices
from tower.paths import Paths
from tower.runtimes.base import Database, Log, Runtime
from tower.runtimes.common.ledger import Claim

if TYPE_CHECKING:
    from tower.ingest.log_indexer import LogIndexer

T = TypeVar("T")

_PRELOADED_LOGS = 3000


class IndexAccess:
    """An IndexAccess looks up single logs in the index, and collects new entries until they are saved.

    Whatever cannot be looked up at once counts as missing.
    """

    def __init__(self, paths: Paths, runtimes: Collection[Runtime], prices: Prices) -> None:
        self._paths = paths
        self._runtimes = runtimes
        self._index: Index | None = None
        self._inode = 0
        self._is_looking_up = False
        self._titles: dict[Runtime, Mapping[str, str]] = {}
        self.set_prices(prices)
        for runtime in runtimes:
            if runtime.copies_requests:
                runtime.ledger.look_up = self._claim_on

    def set_prices(self, prices: Prices) -> None:
        self.close()
        self._prices = prices
        self._path = index_file(self._paths, self._runtimes, prices.configured)
        self._unsaved: list[IndexEntry] = []
        self._preloaded: dict[bytes, tuple[Header, bytes]] = {}
        self._just_listed: dict[str, Header] = {}
        """These logs were identified during the first scan, which need not look at their files a second time."""

    def close(self) -> None:
        self._end_look_ups()
        if self._index:
            self._index.close()
            self._index = None

    def _ask(self, question: Callable[[Index], T]) -> T | None:
        try:
            return question(self._index if self._index and self._is_looking_up else self._begin_look_ups())
        except (OSError, *INDEX_ERRORS):
            return None

    def _begin_look_ups(self) -> Index:
        """The look-ups of one turn of the event loop share a transaction, which takes longer than any of them."""
        # A command may have made the index anew.
        inode = os.stat(self._path).st_ino
        if self._index is None or inode != self._inode:
            self.close()
            self._index = Index(self._path, self._runtimes, self._prices.configured, lock_timeout_s=0)
            self._inode = inode
        with suppress(RuntimeError):
            asyncio.get_running_loop().call_soon(self._end_look_ups)
            self._index.begin_reading()
            self._is_looking_up = True
        return self._index

    def _end_look_ups(self) -> None:
        if self._index and self._is_looking_up:
            with suppress(*INDEX_ERRORS):
                self._index.end_reading()
        self._is_looking_up = False
        self._titles.clear()

    @contextmanager
    def preloading(self) -> Iterator[None]:
        """Keeps the newest entries in memory for a first scan. One query for each would take four times as long."""
        newest = self._ask(lambda index: index.newest(_PRELOADED_LOGS)) or []
        # Another command may settle a log's claims anew at any time.
        self._preloaded = {header.name: (header, events) for header, events in newest if not header.has_claims}
        try:
            yield
        finally:
            self._preloaded = {}
            self._just_listed = {}
            self._titles.clear()

    def _header(self, runtime: Runtime, path: Path, stat: os.stat_result) -> tuple[Header, bool]:
        """Returns a file's header, and whether what it says of the thread still holds."""
        name = os.fsencode(path)
        preloaded = self._preloaded.get(name)
        stored = preloaded[0] if preloaded else self._ask(lambda index: index.header(name))
        if not (self._is_looking_up or preloaded) or runtime not in self._titles:
            self._titles[runtime] = runtime.titles()
        return file_header(runtime, name, stat, stored, self._titles[runtime])

    def _claim_on(self, request: int, thread: str, at: float) -> Claim | None:
        owner = self._ask(lambda index: index.owner_of(request, at))
        return Claim(owner, Tokens()) if owner else None

    def identify(self, runtime: Runtime, path: Path, stat: os.stat_result) -> Log | None:
        """Returns what the start of a log says, if the index has that and the log has not changed since."""
        header, is_identified = self._header(runtime, path, stat)
        if not (is_identified and header.key):
            return None
        if self._preloaded:
            self._just_listed[str(path)] = header
        return Log(path, header.key, header.described(), header.swarm, header.framed)

    def file(self, runtime: Runtime, log: Log) -> IndexedLog:
        """Returns a log file with its header. It may raise OSError."""
        if header := self._just_listed.pop(str(log.path), None):
            listed = IndexedLog(runtime, header, is_identified=True)
        else:
            listed = IndexedLog(runtime, *self._header(runtime, log.path, log.path.stat()))
        listed.copies = tuple([IndexedLog(runtime, *self._header(runtime, path, path.stat())) for path in log.copies])
        if not listed.is_identified:
            listed.header = identified(listed.header, log)
        return listed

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
        preloaded = self._preloaded.get(log.header.name)
        packed = preloaded[1] if preloaded else self._ask(lambda index: index.part(log.header, "events"))
        # A command may have read the log again since its header was fetched.
        return packing.unpack_events(packed) if packed and log.header.digest_of(packed) == log.header.digest else []

    def indexer(self, listed: IndexedLog, log: Log) -> "LogIndexer":
        """Starts to index a log. Its copies of requests are told by the logs that were read before it."""
        from tower.ingest.log_indexer import IndexJob, LogIndexer

        if listed.runtime.copies_requests:
            return LogIndexer(IndexJob(listed, self._prices), log, listed.runtime.ledger.consult)
        before = self._ask(lambda index: index.contents(listed.header))
        return LogIndexer(IndexJob(listed, self._prices, before=before), log)

    def add(self, indexer: "LogIndexer", runtime: Runtime) -> Header:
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

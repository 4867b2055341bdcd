"""This module asks the runtimes' databases what has changed, without making the event loop wait for SQLite."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from tower.runtimes.base import Database, Log, Runtime
from tower.runtimes.common.records import cause


class DatabaseChanges(NamedTuple):
    """A DatabaseChanges is what one query found in one database."""

    runtime: Runtime
    database: Database
    logs: list[tuple[Log, float]]
    """These logs are new or have changed. Each comes with the time of its change."""
    problem: str
    """This says why some of the database went unread. It is empty if all is well."""


class DatabasePoller:
    """A DatabasePoller queries every database, one query at a time, and keeps the results until they are taken.

    A database reports each change only once, so a result must survive a caller that is cancelled.
    """

    def __init__(self, runtimes: Sequence[Runtime]) -> None:
        self._runtimes = runtimes
        self._lock = asyncio.Lock()
        self._queries_started = 0
        self._results: list[DatabaseChanges] = []
        self.has_databases = False

    async def poll(self) -> None:
        """Returns once a query that began after this call has ended. Callers that wait together share one query."""
        await asyncio.shield(self._query_unless_overtaken(self._queries_started))

    def poll_blocking(self) -> None:
        """Queries on the calling thread. This is for commands that have no hooks to answer."""
        self._keep(self._query())

    def take(self) -> list[DatabaseChanges]:
        """Returns the results that have not been taken yet, oldest first."""
        results = self._results
        self._results = []
        return results

    async def _query_unless_overtaken(self, started_before_call: int) -> None:
        async with self._lock:
            if self._queries_started == started_before_call:
                self._queries_started += 1
                self._keep(await asyncio.to_thread(self._query))

    def _keep(self, results: list[DatabaseChanges]) -> None:
        self._results += results
        self.has_databases = bool(results)

    def _query(self) -> list[DatabaseChanges]:
        results = []
        for runtime in self._runtimes:
            for database in runtime.databases():
                try:
                    results.append(DatabaseChanges(runtime, database, database.changes(), database.caveat))
                except OSError as failure:
                    results.append(DatabaseChanges(runtime, database, [], cause(failure)))
        return results

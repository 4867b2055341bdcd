"""This module answers the requests about threads' work: reviews, repairs, and the undoing of repairs."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tower.core.errors import TowerError
from tower.core.orders import targets
from tower.core.orders.change import OrderChange
from tower.core.text import count
from tower.core.thread import Thread
from tower.core.view.review import Review
from tower.daemon.orders import OrderService
from tower.host.changes import FileRepaired
from tower.host.inspector import Inspector
from tower.host.monitor import Monitor
from tower.link import messages as msg
from tower.review import evidence
from tower.review import repair as repairs
from tower.review.copy_store import CopyStore
from tower.review.file_copies import FileCopier
from tower.review.repair import Repair, Verb

_WRITE_TIMEOUT_S = 3.0
"""A repair waits this long for a thread's write to one of its files to end."""
_POLL_INTERVAL_S = 0.05


class ReviewService:
    """A ReviewService gathers current facts for a review or a repair, and keeps agents off the files it repairs."""

    def __init__(
        self,
        monitor: Monitor,
        inspector: Inspector,
        orders: OrderService,
        copier: FileCopier,
        copy_store: CopyStore | None,
    ) -> None:
        self._monitor = monitor
        self._inspector = inspector
        self._orders = orders
        self._copier = copier
        self._copy_store = copy_store

    async def review(self, target: str, alone: bool) -> Review:
        _, threads = await self._threads(target)
        if alone:
            threads = threads[:1]
        await self._inspector.inspect(threads)
        return await evidence.review(threads, self._monitor.snapshot(), self._copy_store)

    async def preview(self, verb: Verb, target: str) -> msg.TextReply:
        repair = await self._work_out(verb, target)
        title = f"{verb.capitalize()} {repair.name}: {count(len(repair.rewrites), 'file')}"
        return msg.TextReply([title, *repair.notes], diff=repair.diff)

    async def perform(self, verb: Verb, target: str) -> msg.TextReply:
        repair = await self._work_out(verb, target)
        async with self._orders.lock, self._exclusive([rewrite.path for rewrite in repair.rewrites]):
            repair_id = await repairs.carry_out(repair, self._usable_store(), self._file_repaired)
            change_id = await self._orders.make(OrderChange(repair=repair_id, about=repair.name))
        files = f" in {count(len(repair.rewrites), 'file')}" if repair.rewrites else ""
        lines = [f"{verb}ed {repair.name}{files}; undo takes that back", *repair.notes]
        return msg.TextReply(lines, diff=repair.diff, change_id=change_id)

    async def undo(self, repair_id: str) -> None:
        store = self._usable_store()
        async with self._exclusive(await store.paths(repair_id)):
            await repairs.undo(repair_id, self._monitor.snapshot(), store, self._file_repaired)

    def _usable_store(self) -> CopyStore:
        if self._copy_store is None:
            raise TowerError("tower's copies of files cannot be read: `tower ls` says why")
        return self._copy_store

    def _file_repaired(self, path: str, repair_id: str) -> None:
        self._monitor.driver.apply(FileRepaired(path, repair_id))

    async def _refresh(self) -> None:
        await self._monitor.refresh(find_running=False)
        await self._copier.flush()
        await self._monitor.add_details(self._inspector)

    async def _threads(self, target: str) -> tuple[str, list[Thread]]:
        """Returns the target's name for people, and its threads."""
        await self._refresh()
        snapshot = await self._monitor.snapshot_with(target)
        scope = snapshot.scope_of(target)
        top = scope.top(snapshot.tree)
        threads = [thread for thread in scope.members(snapshot.tree) if not thread.is_stand_in]
        return top.name if top else str(scope), threads

    async def _work_out(self, verb: Verb, target: str) -> Repair:
        if verb == "recover":
            await self._refresh()
            return await repairs.recover(os.path.realpath(target), self._monitor.snapshot(), self._usable_store())
        name, threads = await self._threads(target)
        if verb == "accept":
            return repairs.accept(name, threads, self._monitor.snapshot())
        if targets.broad(target) or not threads:
            raise TowerError("a revert is of one thread, not of a broad target")
        return await repairs.revert(threads[0], self._monitor.snapshot(), self._usable_store())

    @asynccontextmanager
    async def _exclusive(self, paths: list[str]) -> AsyncIterator[None]:
        """Keeps agents off the files during a repair, and afterwards brings the verdicts up to date."""
        deadline = time.monotonic() + _WRITE_TIMEOUT_S
        while busy := self._copier.being_written(paths):
            if time.monotonic() > deadline:
                raise TowerError(f"a thread is writing {min(busy)}, so nothing was changed")
            await asyncio.sleep(_POLL_INTERVAL_S)
        async with self._copier.exclusive(paths):
            yield
        await self._inspector.load_rulings()
        await self._inspector.inspect_ended(self._monitor.since(), again=True)

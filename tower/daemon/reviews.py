"""Answers the requests about threads' work: reviews, repairs, and undoing those."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tower.core.errors import TowerError
from tower.core.orders import targets
from tower.core.orders.types import OrderChange
from tower.core.text import count
from tower.core.thread import Thread
from tower.core.view.review import Review
from tower.daemon.orders import Book
from tower.host.scanner import Observer
from tower.link import messages as msg
from tower.review import evidence
from tower.review import repair as repairs
from tower.review.copy_store import CopyStore
from tower.review.file_copies import FileCopier
from tower.review.repair import Repair, Verb

_QUIET = 3.0
"""Seconds that a repair waits for a write to one of its files to end."""


class Reviews:
    def __init__(self, observer: Observer, book: Book, copier: FileCopier) -> None:
        self._observer, self._book, self._copier = observer, book, copier

    @property
    def _copy_store(self) -> CopyStore:
        if self._observer.inspector.copy_store is None:
            raise TowerError("tower's copies of files cannot be read: `tower ls` says why")
        return self._observer.inspector.copy_store

    async def _threads(self, target: str) -> tuple[str, list[Thread]]:
        await self._observer.catch_up(history=False)
        snapshot = await self._observer.snapshot_for(target)
        scope = targets.scope_of(target, snapshot)
        await self._copier.catch_up()
        top = scope.top(snapshot.tree)
        return top.name if top else str(scope), [
            thread for thread in scope.members(snapshot.tree) if not thread.is_stand_in
        ]

    async def review(self, target: str, alone: bool) -> Review:
        _, threads = await self._threads(target)
        threads, observer = threads[:1] if alone else threads, self._observer
        await observer.inspector.inspect(threads)
        return await evidence.review(threads, observer.snapshot(), observer.inspector.copy_store)

    async def _plan(self, verb: Verb, target: str) -> Repair:
        if verb == "recover":
            await self._observer.catch_up(history=False)
            await self._copier.catch_up()
            return await repairs.recover(os.path.realpath(target), self._observer.snapshot(), self._copy_store)
        name, threads = await self._threads(target)
        if verb == "accept":
            return repairs.accept(name, threads, self._observer.snapshot())
        if targets.broad(target) or not threads:
            raise TowerError("a revert is of one thread, not of a broad target")
        return await repairs.revert(threads[0], self._observer.snapshot(), self._copy_store)

    async def preview(self, verb: Verb, target: str) -> msg.Said:
        repair = await self._plan(verb, target)
        title = f"{verb.capitalize()} {repair.name}: {count(len(repair.rewrites), 'file')}"
        return msg.Said([title, *repair.notes], diff=repair.diff)

    async def perform(self, verb: Verb, target: str) -> msg.Said:
        repair = await self._plan(verb, target)
        async with self._book.lock, self._files_at_rest([rewrite.path for rewrite in repair.rewrites]):
            act = await repairs.carry_out(repair, self._copy_store, self._observer.gate.guard.changed)
            change_id = await self._book.make(OrderChange(repair=act, about=repair.name))
        files = f" in {count(len(repair.rewrites), 'file')}" if repair.rewrites else ""
        lines = [f"{verb}ed {repair.name}{files}; undo takes that back", *repair.notes]
        return msg.Said(lines, diff=repair.diff, change_id=change_id)

    async def undo(self, act: str) -> None:
        async with self._files_at_rest(await self._copy_store.paths(act)):
            await repairs.undo(act, self._observer.snapshot(), self._copy_store, self._observer.gate.guard.changed)

    @asynccontextmanager
    async def _files_at_rest(self, paths: list[str]) -> AsyncIterator[None]:
        reserved, deadline = self._observer.gate.guard.reserved, asyncio.get_running_loop().time() + _QUIET
        while busy := reserved.keys() & paths:
            if asyncio.get_running_loop().time() > deadline:
                raise TowerError(f"a thread is writing {min(busy)}, so nothing was changed")
            await asyncio.sleep(0.05)
        async with self._copier.lock:
            yield
        await self._observer.inspector.load_rulings()
        self._observer.on_change()
        await self._observer.inspect_work(again=True)

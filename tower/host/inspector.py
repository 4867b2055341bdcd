"""Keeps the copy_store open, and the tree told of what the disk, git and the operator say of ended threads' work."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from heapq import nlargest
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from tower.core import events as ev
from tower.core.alerts.kinds import Alert
from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.review import evidence
from tower.slices import in_slices

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore


class Inspector:
    def __init__(self, path: Path, tree: Tree, emit: Callable[[list[ev.Event]], None]) -> None:
        self._path, self._tree, self._emit = path, tree, emit
        self.copy_store: CopyStore | None = None
        self.trouble: Alert | None = None

    def complain(self, message: str) -> None:
        """A fault in the copy_store must not stop the gate, so it only raises an alert."""
        self.trouble = Alert("unreadable", None, line(message, 600), time.time())

    @asynccontextmanager
    async def opened(self, cap: int, create: bool) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                if create or self._path.exists():
                    from tower.review.copy_store import open_copy_store

                    self.copy_store = await stack.enter_async_context(open_copy_store(self._path, cap))
                    await self.load_rulings()
            except TowerError as error:
                self.copy_store = None
                self.complain(f"no copies of written files are kept: {error}")
            yield

    async def load_rulings(self) -> None:
        self._tree.rulings = await self.copy_store.rulings() if self.copy_store else {}

    async def inspect(self, threads: list[Thread]) -> None:
        if threads:
            found = await evidence.inspect(threads, self._tree, time.time(), self.copy_store)
            known = {thread.id: thread.inspection for thread in threads}
            news: list[ev.Event] = [event for event in found if not evidence.agrees(known[event.thread], event)]
            await in_slices(map(self._emit, (news[start : start + 50] for start in range(0, len(news), 50))))

    async def inspect_ended(self, since: float, again: bool, most: int | None) -> None:
        """Those that have not been inspected; with `again`, all, since files and commits move on."""
        ended = [t for t in self._tree.select(_has_left_work if again else _is_uninspected) if t.active_at > since]
        try:
            await self.inspect(ended if most is None else nlargest(most, ended, key=attrgetter("active_at")))
        except TowerError as error:
            self.complain(str(error))


def _has_left_work(thread: Thread) -> bool:
    return bool(thread.files) and not thread.in_turn


def _is_uninspected(thread: Thread) -> bool:
    return thread.inspection is None and _has_left_work(thread)

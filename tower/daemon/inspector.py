"""Keeps the vault open, and the tree told of what the disk, git and the operator say of ended threads' work."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from heapq import nlargest
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from tower.actions import reviewing
from tower.core import events as ev
from tower.core.alerts import Alert
from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.slices import in_slices

if TYPE_CHECKING:
    from tower.store.vault import Vault


class Inspector:
    def __init__(self, path: Path, tree: Tree, emit: Callable[[list[ev.Event]], None]) -> None:
        self._path, self._tree, self._emit = path, tree, emit
        self.vault: Vault | None = None
        self.trouble: Alert | None = None

    def complain(self, message: str) -> None:
        """A fault in the vault must not stop the gate, so it only raises an alert."""
        self.trouble = Alert("unreadable", None, line(message, 600), time.time())

    @asynccontextmanager
    async def opened(self, cap: int, create: bool) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                if create or self._path.exists():
                    from tower.store.vault import open_vault

                    self.vault = await stack.enter_async_context(open_vault(self._path, cap))
                    await self.load_rulings()
            except TowerError as error:
                self.vault = None
                self.complain(f"no copies of written files are kept: {error}")
            yield

    async def load_rulings(self) -> None:
        self._tree.rulings = await self.vault.rulings() if self.vault else {}

    async def inspect(self, threads: list[Thread]) -> None:
        if threads:
            found = await reviewing.inspect(threads, self._tree, time.time(), self.vault)
            known = {thread.id: thread.inspection for thread in threads}
            news: list[ev.Event] = [event for event in found if not reviewing.agrees(known[event.thread], event)]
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

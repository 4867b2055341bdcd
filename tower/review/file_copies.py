"""Keeps a copy of each file from before and after a write that passed the gate."""

import asyncio
import time
from collections.abc import Callable

from tower.core.errors import TowerError
from tower.core.gate.guard import Guard, Reservation
from tower.review.copy_store import CopyStore
from tower.review.revisions import Revision
from tower.system import copies, git
from tower.system.copies import FileCopy


class FileCopier:
    def __init__(self, guard: Guard, copy_store: CopyStore | None, complain: Callable[[str], None]) -> None:
        self._guard, self._copy_store, self._complain = guard, copy_store, complain
        self._before: dict[Reservation, FileCopy | None] = {}
        self.lock = asyncio.Lock()
        """Held while files are copied or repaired. No granted write is let go meanwhile."""

    @property
    def has_work(self) -> bool:
        return bool(self._guard.reserved) or any(reservation.ended_at for reservation in self._before)

    async def catch_up(self) -> None:
        """Comes before a hook's answer: the copy after one write must be taken before the next can begin."""
        if self._copy_store is None or not self._copy_store.cap or not self.has_work:
            return
        async with self.lock:
            ended = {held: self._before.pop(held) for held in list(self._before) if held.ended_at}
            begun = [held for group in self._guard.reserved.values() for held in group if held not in self._before]
            if not (ended or begun):
                return
            found = await asyncio.to_thread(_copy, {held.path for held in (*ended, *begun)})
            self._before.update((held, found[held.path]) for held in begun)
            revisions = [
                Revision(
                    held.thread, held.path, held.ended_at or time.time(), before.content, after.content, held.seen_at,
                    before.mode, held.mixed,
                )
                for held, before in ended.items()
                if before and (after := found[held.path]) and before.content != after.content
            ]  # fmt: skip
            try:
                await self._copy_store.keep(revisions) if revisions else None
            except TowerError as error:
                self._complain(f"a copy of a written file was not kept: {error}")


def _copy(paths: set[str]) -> dict[str, FileCopy | None]:
    return {path: None if git.is_ignored(path) else copies.take(path) for path in paths}

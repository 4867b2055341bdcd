"""This module tells the model what the disk, git and the operator say of the work of threads that have ended."""

import time
from heapq import nlargest
from operator import attrgetter
from typing import TYPE_CHECKING

from tower.core.errors import TowerError
from tower.core.thread import Thread
from tower.host.changes import Observed, RulingsSet
from tower.host.copies import COPIES
from tower.host.driver import ModelDriver
from tower.host.troubles import Troubles
from tower.review import evidence
from tower.slices import in_slices

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore

_EVENTS_PER_STEP = 50


class Inspector:
    """An Inspector compares what threads wrote with the stored copies, with the disk and with git."""

    def __init__(self, driver: ModelDriver, copy_store: "CopyStore | None", troubles: Troubles) -> None:
        self._driver = driver
        self._tree = driver.model.tree
        self._copy_store = copy_store
        self._troubles = troubles

    async def load_rulings(self) -> None:
        if self._copy_store:
            self._driver.apply(RulingsSet(await self._copy_store.rulings()))

    async def inspect(self, threads: list[Thread]) -> None:
        if not threads:
            return
        found = await evidence.inspect(threads, self._tree, time.time(), self._copy_store)
        known = {thread.id: thread.inspection for thread in threads}
        news = [event for event in found if not evidence.agrees(known[event.thread], event)]
        steps = (Observed(news[start : start + _EVENTS_PER_STEP]) for start in range(0, len(news), _EVENTS_PER_STEP))
        await in_slices(map(self._driver.apply, steps))

    async def inspect_ended(self, since: float, again: bool, most: int | None = None) -> None:
        """Inspects the newest threads that have not been inspected. With `again` it takes all, as files move on."""
        candidates = self._tree.select(_has_left_work if again else _is_uninspected)
        threads = [thread for thread in candidates if thread.active_at > since]
        if most is not None:
            threads = nlargest(most, threads, key=attrgetter("active_at"))
        try:
            await self.inspect(threads)
        except TowerError as error:
            self._troubles.report(COPIES, str(error))


def _has_left_work(thread: Thread) -> bool:
    return bool(thread.files) and not thread.in_turn


def _is_uninspected(thread: Thread) -> bool:
    return thread.inspection is None and _has_left_work(thread)

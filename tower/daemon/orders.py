"""The orders that the operator has given, kept in the store with the changes that can be undone."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.orders.types import Order, OrderChange
from tower.store.database import Store

_UNDOABLE = 50


class Book:
    def __init__(self, store: Store, publish: Callable[[list[Order]], None]) -> None:
        self._store, self._publish = store, publish
        self._orders: list[Order] = []
        self._changes: list[OrderChange] = []
        self.caveat = ""
        """To follow the words on a change, while the store lags behind."""
        self.lock = asyncio.Lock()
        """Held from planning a change until it is made, so that no other comes between."""

    async def load(self) -> None:
        self._orders, self._changes = await self._store.load()
        self._orders = [order for order in self._orders if not order.has_lapsed(time.time())]
        self._publish(self._orders)

    def republish(self) -> None:
        """The rules that stand beside the orders have changed."""
        self._publish(self._orders)

    async def make(self, change: OrderChange) -> str:
        """Returns the id under which the change can be undone, or an empty string if it changes nothing."""
        if not (change.placed or change.lifted or change.repair):
            return ""
        change = replace(change, id=secrets.token_hex(8))
        await self._commit(change.onto(self._orders), [*self._changes, change][-_UNDOABLE:])
        return change.id

    async def undo(self, change_id: str, undo_repair: Callable[[str], Awaitable[None]]) -> OrderChange | None:
        """Undoes the change with that id, or the newest if the id is empty. Returns None if the id is not known."""
        if not (change_id or self._changes):
            raise TowerError("there is no order to undo")
        ids = [change.id for change in self._changes]
        if change_id and change_id not in ids:
            return None
        position = ids.index(change_id) if change_id else len(ids) - 1
        change, later = self._changes[position], self._changes[position + 1 :]
        if blocker := next((other for other in later if change.overlaps(other)), None):
            raise TowerError(f"nothing was undone, since a later change depends on it ({blocker}): see `tower undo`")
        reverse = change.reverse()
        if reverse.repair:
            await undo_repair(reverse.repair)
        await self._commit(reverse.onto(self._orders), [*self._changes[:position], *later])
        return reverse

    def drop_lapsed(self) -> None:
        """The store needs no write: a lapsed order is dropped again whenever it is loaded."""
        standing = [order for order in self._orders if not order.has_lapsed(time.time())]
        if standing != self._orders and not self.lock.locked():
            self._orders = standing
            self._publish(standing)

    async def _commit(self, orders: list[Order], changes: list[OrderChange]) -> None:
        """The gate hears of it first. A runaway that has filled the disk must still obey."""
        self._orders, self._changes = orders, changes
        self._publish(orders)
        await self._save()

    async def retry(self) -> None:
        if self.caveat:
            async with self.lock:
                await self._save()

    async def _save(self) -> None:
        try:
            await self._store.save(self._orders, self._changes)
            self.caveat = ""
        except TowerError as error:
            self.caveat = f"; it holds, but would not outlast the daemon yet: {error}"

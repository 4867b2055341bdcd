"""This module keeps the operator's orders and their history, and tells the model which orders and rules stand."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.orders.change import OrderChange
from tower.core.orders.types import Order, with_rules
from tower.daemon.config_watcher import ConfigWatcher
from tower.daemon.crash_flags import CrashFlags
from tower.host.changes import OrdersSet
from tower.host.monitor import Monitor
from tower.store.database import Store

_UNDOABLE_CHANGES = 50


class OrderService:
    """An OrderService is the owner of the standing orders. It stores them, and adds the config's rules to them."""

    def __init__(self, monitor: Monitor, store: Store, config: ConfigWatcher, crash_flags: CrashFlags) -> None:
        self._monitor = monitor
        self._store = store
        self._config = config
        self._crash_flags = crash_flags
        self._orders: list[Order] = []
        self._rules: list[Order] = []
        self._history: list[OrderChange] = []
        self.caveat = ""
        """While the store lags behind, these words follow the reply to each order."""
        self.lock = asyncio.Lock()
        """A caller holds this from working out a change until it is made, so that no other change comes between."""

    async def load(self) -> None:
        self._orders, self._history = await self._store.load()
        self._orders = self._unexpired()
        self._publish()

    async def make(self, change: OrderChange) -> str:
        """Returns the id under which the change can be undone, or an empty string if it changes nothing."""
        if not (change.placed or change.lifted or change.repair):
            return ""
        change = replace(change, id=secrets.token_hex(8))
        await self._commit(change.onto(self._orders), [*self._history, change][-_UNDOABLE_CHANGES:])
        return change.id

    async def take_over(self, change: OrderChange) -> None:
        """Makes a change that was made on another host, and that therefore cannot be undone here."""
        await self._commit(change.onto(self._orders), self._history)

    def change_of_repair(self, repair_id: str) -> str:
        """Returns the id under which a repair can be undone, or an empty string if it cannot."""
        return next((change.id for change in self._history if change.repair == repair_id), "")

    async def undo(self, change_id: str, undo_repair: Callable[[str], Awaitable[None]]) -> OrderChange | None:
        """Undoes the change with that id, or the newest if the id is empty. Returns None if the id is not known."""
        if not (change_id or self._history):
            raise TowerError("there is no order to undo")
        ids = [change.id for change in self._history]
        if change_id and change_id not in ids:
            return None
        position = ids.index(change_id) if change_id else len(ids) - 1
        change = self._history[position]
        later = self._history[position + 1 :]
        if blocker := next((other for other in later if change.overlaps(other)), None):
            raise TowerError(f"nothing was undone, since a later change depends on it ({blocker}): see `tower undo`")
        reverse = change.reverse()
        if reverse.repair:
            await undo_repair(reverse.repair)
        await self._commit(reverse.onto(self._orders), [*self._history[:position], *later])
        return reverse

    def follow_config(self) -> None:
        """Applies the config if it was saved, and the rules if they have changed, as they also do with an attach."""
        if self._config.refresh():
            self._monitor.configure(self._config.config)
            self._monitor.troubles.set("config", self._config.trouble)
        if self._monitor.rules != self._rules:
            self._publish()

    def report_lapse(self) -> str:
        """Raises an alert, and returns its words, if hooks gave up on a daemon while orders stood."""
        warning = self._crash_flags.lapse()
        if warning:
            self._monitor.troubles.report_lapse(warning)
        return warning

    async def tick(self) -> None:
        self.follow_config()
        # The store needs no write, since an expired order is dropped again whenever it is loaded.
        if not self.lock.locked() and self._unexpired() != self._orders:
            self._orders = self._unexpired()
            self._publish()
        if self.report_lapse() or (self._monitor.model.orders and not self._crash_flags.is_armed):
            self._crash_flags.arm(bool(self._monitor.model.orders))
        if self.caveat and not self.lock.locked():
            async with self.lock:
                await self._save()

    def _unexpired(self) -> list[Order]:
        return [order for order in self._orders if not order.has_lapsed(time.time())]

    async def _commit(self, orders: list[Order], history: list[OrderChange]) -> None:
        """The gate hears of a change before the store does, so that a runaway that has filled the disk still obeys."""
        self._orders = orders
        self._history = history
        self._publish()
        await self._save()

    def _publish(self) -> None:
        self._rules = self._monitor.rules
        orders = with_rules(self._orders, self._rules)
        self._monitor.driver.apply(OrdersSet(orders, time.localtime().tm_gmtoff))
        self._crash_flags.arm(bool(orders))

    async def _save(self) -> None:
        try:
            await self._store.save(self._orders, self._history)
            self.caveat = ""
        except TowerError as error:
            self.caveat = f"; it holds, but would not outlast the daemon yet: {error}"

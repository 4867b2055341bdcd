"""Tells the gate which orders stand: those in the book, and the rules that follow from the config and the hooks."""

import time

from tower.core.alerts.kinds import Alert
from tower.core.orders.types import Order, with_rules
from tower.daemon.config_watcher import Settings
from tower.daemon.crash_flags import CrashFlags
from tower.daemon.hooks import Hooks
from tower.daemon.orders import Book
from tower.host.scanner import Observer
from tower.store.database import Store


class Enforcement:
    def __init__(
        self, observer: Observer, hooks: Hooks, settings: Settings, crash_flags: CrashFlags, store: Store
    ) -> None:
        self._observer, self._hooks, self._settings, self._crash_flags = observer, hooks, settings, crash_flags
        self._rules: list[Order] = []
        self.book = Book(store, self._publish)

    def follow_config(self) -> None:
        if self._settings.refresh():
            self._observer.configure(self._settings.config)
            self._observer.troubles["config"] = self._settings.trouble
            self._observer.on_change()
        if self._observer.rules != self._rules:
            self.book.republish()

    def follow_hooks(self) -> None:
        before = self._attached()
        self._observer.refresh_reaches()
        after = self._attached()
        self.follow_config()
        self.adopt(after - before)
        for runtime in before - after:
            self._hooks.release(runtime)

    def adopt(self, runtimes: set[str] | None = None) -> None:
        """Counts the threads that were at work before the gate knew of them. By default, of every runtime."""
        snapshot, runtimes = self._observer.snapshot(), self._attached() if runtimes is None else runtimes
        threads = snapshot.tree.threads.values()
        snapshot.gate.adopt(t for t in threads if t.runtime in runtimes and snapshot.obeys(t, "throttle"))

    async def tick(self) -> None:
        await self.book.retry()
        self._observer.gate.rules.utc_offset = time.localtime().tm_gmtoff
        self.book.drop_lapsed()
        self.follow_config()
        if self.own_up() or (self._observer.gate.orders and not self._crash_flags.is_armed):
            self.book.republish()

    def own_up(self) -> str:
        if warning := self._crash_flags.lapse():
            self._observer.alerts.append(Alert("unguarded", None, warning, time.time()))
        return warning

    def _attached(self) -> set[str]:
        return {reach.runtime for reach in self._observer.reaches if reach.attached}

    def _publish(self, given: list[Order]) -> None:
        self._rules, self._observer.gate.rules.utc_offset = self._observer.rules, time.localtime().tm_gmtoff
        orders = with_rules(given, self._rules)
        self._crash_flags.arm(bool(orders))
        self._hooks.decided(self._observer.gate.set_orders(orders, time.time()))
        self._observer.on_change()

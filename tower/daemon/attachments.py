"""This module follows attaches and detaches, whether the screen asks for them or another process has made them."""

from tower.actions.attach import describe
from tower.core.errors import TowerError
from tower.core.orders.scope import EVERYTHING
from tower.core.orders.types import Budget, of_kind
from tower.daemon.hooks import HookHandler
from tower.daemon.orders import OrderService
from tower.host.changes import Adopted
from tower.host.monitor import Monitor


class AttachService:
    """An AttachService takes up the threads of a runtime that is attached, and lets go of those of a detached one."""

    def __init__(self, monitor: Monitor, orders: OrderService, hooks: HookHandler) -> None:
        self._monitor = monitor
        self._orders = orders
        self._hooks = hooks
        self._attached: set[str] = set()

    def adopt_running_threads(self) -> None:
        """Counts the requests of the threads that were working before their runtime's hooks were heard."""
        attached = self._monitor.hooks.attached()
        new = attached - self._attached
        self._attached |= attached
        snapshot = self._monitor.snapshot()
        threads = [thread for swarm in snapshot.by_root.values() for thread in swarm.live.values()]
        unheard = [thread for thread in threads if thread.runtime in new or thread.is_program]
        names = [thread.id for thread in unheard if snapshot.obeys(thread, "throttle")]
        self._monitor.driver.apply(Adopted(names, self._monitor.classify))

    async def follow(self) -> None:
        """Only this releases holds. A settings file that is merely unreadable for a moment must not."""
        self._monitor.hooks.refresh()
        self._orders.follow_config()
        for runtime in self._attached - self._monitor.hooks.attached():
            self._attached.remove(runtime)
            self._hooks.release(runtime)
        self.adopt_running_threads()
        await self._monitor.processes.open_running_swarms()
        await self._monitor.processes.check()

    def preview(self, runtimes: list[str], attach: bool) -> list[str]:
        changes = self._monitor.attachments.prepare(runtimes, attach)
        lines = describe(changes)
        if not lines:
            raise TowerError("already attached" if attach else "not attached")
        return ["Attach tower's hooks" if attach else "Detach tower's hooks", *lines]

    async def perform(self, runtimes: list[str], attach: bool) -> list[str]:
        attachments = self._monitor.attachments
        try:
            lines = [await attachments.carry_out(change) for change in attachments.prepare(runtimes, attach)]
        finally:
            await self.follow()
        return lines + self.describe_defaults() if attach else lines

    def describe_defaults(self) -> list[str]:
        budgets = of_kind(self._monitor.model.orders, Budget)
        if any(budget.scope == EVERYTHING and not budget.caps for budget in budgets):
            return []
        defaults = [budget for budget in budgets if budget.source == "default"]
        return [f"A {budget} is in force. `tower budget all off` switches it off." for budget in defaults]

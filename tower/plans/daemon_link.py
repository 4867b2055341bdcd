"""This module follows a run in the daemon's views: which of its tasks the gate holds, and what they have spent."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, suppress

from tower.core.errors import TowerError
from tower.core.gate_status import SPENT_QUOTA_PREFIX
from tower.core.orders.intent import Intent
from tower.core.orders.measures import Caps, Measure, amount
from tower.core.states import ENDED
from tower.core.view.types import Row, View
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths

_RECONNECT_INTERVAL_S = 1.0
_HELD_STATES = ("paused", "held", "queued", "asking")


class DaemonLink:
    """A DaemonLink holds the daemon's latest view. While no daemon runs, nothing is held."""

    def __init__(self, paths: Paths) -> None:
        self.client = Client(paths.socket)
        self._view: View | None = None
        self._children: dict[str | None, list[Row]] | None = None

    async def follow(self) -> None:
        while True:
            with suppress(TowerError):
                async with aclosing(self.client.views(history=False)) as views:
                    async for view in views:
                        self._view = view
                        self._children = None
            self._view = None
            self._children = None
            await asyncio.sleep(_RECONNECT_INTERVAL_S)

    def below(self, thread: str) -> Iterator[Row]:
        if self._children is None:
            self._children = {}
            for row in self._view.rows.values() if self._view else ():
                self._children.setdefault(row.parent, []).append(row)
        waiting = list(self._children.get(thread, ()))
        while waiting:
            row = waiting.pop()
            yield row
            waiting += self._children.get(row.id, ())

    def is_held(self, task: str) -> bool:
        """Says whether an order keeps a task's agent from working."""
        states = {row.state for row in self.below(task) if row.state not in ENDED}
        return "running" not in states and not states.isdisjoint(_HELD_STATES)

    def spent_quota(self, task: str) -> str:
        """Returns the provider's words if a task's agent has run into a spent quota, or is held for one."""
        live = {row.id: row for row in self.below(task) if row.state not in ENDED}
        for alert in self._view.overview.alerts if self._view else ():
            if alert.kind == "quota" and alert.thread in live:
                return alert.message
        return next((row.reason for row in live.values() if _is_held_for_quota(row)), "")

    def is_killed(self, task: str) -> bool:
        row = self._view.rows.get(task) if self._view else None
        return row is not None and row.state in ("stopping", "killed")


def _is_held_for_quota(row: Row) -> bool:
    return row.state in _HELD_STATES and row.reason.startswith(SPENT_QUOTA_PREFIX)


class PlanBudget:
    """A PlanBudget is what a plan may spend over all its runs.

    The gate holds the next request once it is reached. The run then ends its agents, since nobody may be watching.
    """

    def __init__(self, caps: Caps, spent_before: dict[Measure, float], plan: str, link: DaemonLink) -> None:
        self._caps = dict(caps)
        self._left = {measure: cap - spent_before.get(measure, 0) for measure, cap in caps}
        self._plan = plan
        self._link = link
        self._reached = ""
        self._stands = False

    def reached(self) -> str:
        """Says in words that the budget is spent. It returns an empty string if some is left."""
        if self._caps and not self._reached:
            rows = list(self._link.below(self._plan))
            used = {"tokens": sum(row.tokens.total for row in rows), "usd": sum(row.cost or 0 for row in rows)}
            for measure, left in self._left.items():
                if used[measure] >= left:
                    self._reached = f"the plan's budget of {amount(measure, self._caps[measure])} is spent"
        return self._reached

    async def place(self) -> None:
        if self._caps and not self.reached():
            intent = Intent("budget", self._plan, caps=tuple(self._left.items()))
            await self._link.client.ask(msg.Give(intent), msg.TextReply)
            self._stands = True

    async def lift(self) -> None:
        if self._stands:
            self._stands = False
            with suppress(TowerError):
                await self._link.client.ask(msg.Give(Intent("default budget", self._plan)), msg.TextReply)

"""Limits on how many tool calls of a class run at once, and calls that wait for the operator."""

from collections.abc import Iterator, Mapping
from itertools import count

from tower.core.gate.active_orders import Obstacle, Rules
from tower.core.gate.leases import Leases
from tower.core.orders.types import Order
from tower.core.thread import Thread
from tower.core.tickets import Held, Ticket
from tower.core.tree import Tree

_FLOOR_PATIENCE = 300.0
"""A call in the way may itself be an agent that needs the floor, so one that waits this long gives the floor up."""


class Tools:
    def __init__(self, tree: Tree, rules: Rules, leases: Leases, waiting: Mapping[Ticket, Held | None]) -> None:
        self._tree, self._rules, self._leases, self._waiting = tree, rules, leases, waiting
        self._refs: dict[Ticket, str] = {}
        self._verdicts: dict[Ticket, bool] = {}
        self._serial = count(1)

    def obstacle(self, ticket: Ticket, thread: Thread, orders: list[Order], now: float) -> Obstacle | None:
        own = [order for order in orders if order.kind == "tools" and order.tool_class == ticket.tool_class]
        if ticket not in self._verdicts and (asks := next((order for order in own if order.confirm), None)):
            if ticket not in self._refs:
                self._refs[ticket] = f"call {now} {next(self._serial)}"
            return Obstacle(asks, f"approve `{ticket.summary}`?")
        self._refs.pop(ticket, None)
        for order in own:
            if order.limit and self.in_use(order, thread) >= order.limit:
                return Obstacle(order, keeps_floor=now - ticket.at < _FLOOR_PATIENCE)
        return None

    def in_use(self, order: Order, asker: Thread | None = None) -> int:
        stalled = {held.thread for held in self._waiting.values() if held and not held.keeps_floor}
        used = 0
        for name, activity in self._leases.activities.items():
            calls = [call for call, slot in activity.slots.items() if slot.tool_class == order.tool_class]
            holder = self._tree.threads.get(name)
            if not (calls and holder and order in self._rules.on(name, "tools")) or holder.question or holder.frozen:
                continue
            if asker and self._tree.runs_under(asker, name):
                continue
            # A command that was left running may never end, so it keeps its slot only while its thread gets on.
            gets_on = holder is not asker and name not in stalled and not activity.waits
            used += sum(gets_on or not activity.slots[call].left_running for call in calls)
        return used

    def pending(self) -> Iterator[tuple[str, Held]]:
        """The calls that wait for the operator, each with the reference that an answer must name."""
        for ticket, ref in self._refs.items():
            if (held := self._waiting.get(ticket)) and held.order and held.order.kind == "tools":
                yield ref, held

    def decide(self, ticket: Ticket, allowed: bool) -> None:
        self._verdicts[ticket] = allowed

    def refusal(self, ticket: Ticket, now: float) -> str | None:
        if self._verdicts.get(ticket) is False:
            return "rejected by the operator in tower. Do not try it another way"
        return (
            "not approved in time by the operator in tower" if ticket in self._refs and now >= ticket.deadline else None
        )

    def forget(self, ticket: Ticket) -> None:
        self._refs.pop(ticket, None)
        self._verdicts.pop(ticket, None)

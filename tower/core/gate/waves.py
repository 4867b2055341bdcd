"""Starts each parent's children a few at a time, in spawn order, and the next few when those have ended."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from msgspec.structs import replace

from tower.core.gate.active_orders import MOMENT, Obstacle, Rules
from tower.core.gate.leases import Leases
from tower.core.gate.spawns import Spawns
from tower.core.orders.types import Order
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree import Tree

_GATHERING = 1.0
"""The hooks of one reply's spawns can overtake each other. This long is given for the log to show their order."""
_WAKING = 3.0
"""An idle thread whose child has just ended is about to be woken, and so has not ended itself."""


@dataclass(slots=True)
class Batch:
    """One parent's fan-out."""

    parent: str
    order: Order
    number: int = 0
    seats: list[str] = field(default_factory=list)
    """The current wave: children, and the stand-ins of those that are still to appear."""
    confirmed: int = 0
    asked_at: float | None = None
    """Since when the next wave has waited for the operator."""
    due_at: float | None = None
    """When the gap before the next wave ends."""

    @property
    def ref(self) -> str:
        return f"wave {self.number + 1} of {self.parent}"


class Waves:
    def __init__(self, tree: Tree, rules: Rules, leases: Leases, spawns: Spawns) -> None:
        self._tree, self._rules, self._leases, self._spawns = tree, rules, leases, spawns
        self.batches: dict[str, Batch] = {}
        self.numbers: dict[str, int] = {}
        self._begun: set[str] = set()
        self._obstacles: dict[Ticket, Obstacle] = {}

    def orders_changed(self) -> None:
        for parent, batch in list(self.batches.items()):
            if order := self._order(parent):
                batch.order = order
            else:
                del self.batches[parent]
        threads = self._tree.threads
        self.numbers = {n: w for n, w in self.numbers.items() if n not in threads or threads[n].parent in self.batches}

    def _order(self, parent: str) -> Order | None:
        """The strictest terms of all the orders on it."""
        if not (orders := self._rules.on(parent, "waves")):
            return None
        smallest = min(orders, key=lambda order: order.limit or 1)
        return replace(smallest, gap=max(o.gap for o in orders), confirm=any(o.confirm for o in orders))

    def began(self, thread: str) -> None:
        self._begun.add(thread)

    def hand_over(self, stand_in: str, child: Thread) -> None:
        if stand_in in self.numbers:
            self.numbers[child.id] = self.numbers.pop(stand_in)
            if batch := self.batches.get(child.parent or ""):
                batch.seats = [child.id if seat == stand_in else seat for seat in batch.seats]

    def obstacle(self, ticket: Ticket) -> Obstacle | None:
        return self._obstacles.get(ticket)

    def seat(self, tickets: Iterable[Ticket], now: float) -> None:
        """Gives places in a wave to as many of the waiting children as may have one."""
        self._obstacles, queues = {}, {parent: list[Ticket]() for parent in self.batches}
        for ticket in tickets if any(order.kind == "waves" for order in self._rules.in_force) else ():
            thread = self._tree.threads[ticket.thread]
            if ticket.step in ("spawn", "model") and thread.parent in self._tree.threads and self._is_queued(thread):
                queues.setdefault(thread.parent, []).append(ticket)
        for name, queue in queues.items():
            if name in self.batches:
                self.batches[name].asked_at = self.batches[name].asked_at if queue else None
                self.batches[name].due_at = None
            if queue and (order := self._order(name)):
                self._seat(self._tree.threads[name], self.batches.setdefault(name, Batch(name, order)), queue, now)

    def _is_queued(self, child: Thread) -> bool:
        begun = (
            child.tokens.total
            or (child.is_planned and child.lives)
            or child.id in self._begun
            or child.id in self._spawns.expected
        )
        return not (begun or child.id in self.numbers or self._tree.is_launched(child))

    def queue(self, parent: Thread) -> list[Thread]:
        """The children that have no wave yet, in the order in which they will get one."""
        places = {c.spawn.id: c.spawn.place for c in parent.calls.values() if c.spawn and c.spawn.place is not None}
        queued = [
            child
            for child in self._tree.brood(parent)
            if not child.logged_ending and child.in_turn and self._is_queued(child)
        ]
        return sorted(queued, key=lambda child: (child.is_stand_in, places.get(child.id, inf), child.born, child.id))

    def _seat(self, parent: Thread, batch: Batch, tickets: list[Ticket], now: float) -> None:
        self._spawns.foresee(parent)
        self._adopt(parent, batch, now)
        asking = {ticket.thread: ticket for ticket in tickets}
        logged = {call.spawn.id for call in parent.calls.values() if call.spawn and call.spawn.place is not None}
        obstacle, passed_over = None, False
        for name in dict.fromkeys([*(child.id for child in self.queue(parent)), *asking]):
            if (ticket := asking.get(name)) is None:
                passed_over = True
                continue
            unsure = ticket.step == "spawn" and ticket.embodies and (passed_over or name not in logged)
            obstacle = obstacle or (MOMENT if unsure and now - ticket.at < _GATHERING else self._make_room(batch, now))
            if obstacle:
                self._obstacles[ticket] = obstacle
            else:
                self._join(batch, name)

    def _adopt(self, parent: Thread, batch: Batch, now: float) -> None:
        """Children that began before the order, or before a restart, are put in the waves in which they ran."""
        batch.seats = [seat for seat in batch.seats if seat in self._tree.threads or seat in self._spawns.expected]
        for child in self._tree.children(parent):
            if child.id not in self.numbers and not self._is_queued(child):
                began = child.lives[0].start if child.lives else now
                if not batch.number or (batch.seats and all(self.ended_at(seat, now) < began for seat in batch.seats)):
                    batch.number, batch.seats = batch.number + 1, []
                self._join(batch, child.id)

    def _join(self, batch: Batch, name: str) -> None:
        batch.seats.append(name)
        self.numbers[name] = batch.number

    def _make_room(self, batch: Batch, now: float) -> Obstacle | None:
        order = batch.order
        ended_at = max((self.ended_at(seat, now) for seat in batch.seats), default=-inf)
        if batch.number and (ended_at == inf or not batch.seats):
            return None if len(batch.seats) < (order.limit or 1) else Obstacle(order)
        if batch.confirmed <= batch.number:
            if now < ended_at + order.gap:
                batch.due_at = ended_at + order.gap
                return Obstacle(order)
            if order.confirm:
                batch.asked_at = batch.asked_at or now
                return Obstacle(order)
        batch.number, batch.seats, batch.asked_at = batch.number + 1, [], None
        return None

    def ended_at(self, seat: str, now: float) -> float:
        """Infinite while the child, or any thread below it, is at work."""
        if (child := self._tree.threads.get(seat)) is None:
            return inf if seat in self._spawns.expected else -inf
        latest = child.born
        for thread in self._tree.subtree(child):
            # A killed thread may be held for good, and never end in its log.
            if thread.in_turn and (self._leases.busy(thread.id) or not self._rules.on(thread.id, "kill")):
                return inf
            parent = self._tree.parent(thread)
            wakes = thread is not child and parent and parent.woken_by_children and parent.active_at < thread.active_at
            if wakes and now - thread.active_at < _WAKING:
                return inf
            latest = max(latest, thread.active_at)
        return min(latest, now)

"""This module limits how many tool calls of a class run at once, and holds those that need an approval."""

from collections.abc import Iterator
from itertools import count
from math import inf
from typing import NamedTuple

from tower.core.answers import rejection
from tower.core.gate.active_orders import ActiveOrders
from tower.core.gate.clock import SteadyClock
from tower.core.gate.leases import Lease, Leases
from tower.core.gate.queue import Waiter, WaitQueue
from tower.core.gate.waits import Candidate, Obstacle, Wait, wait_while
from tower.core.orders.types import ToolLimit, of_kind
from tower.core.tickets import Ticket
from tower.core.tree import Origin, Tree

_KEEP_LOCK_S = 300.0
"""A call in the way may itself be an agent that needs a serial lock, so a call that waits this long gives it up."""


class _Asker(NamedTuple):
    """An _Asker is as much of a waiting call as decides which running calls are in its way."""

    origin: Origin
    """A runtime borrows the slots of the thread whose command started it."""
    slot_holder: str | None
    """This is the call's thread if that has slots of its own."""
    parent_call: str


class Tools:
    """Tools is the part of the gate that enforces the `tools` orders."""

    def __init__(self, tree: Tree, orders: ActiveOrders, leases: Leases, queue: WaitQueue, clock: SteadyClock) -> None:
        self._tree = tree
        self._orders = orders
        self._leases = leases
        self._queue = queue
        self._clock = clock
        self._refs: dict[Ticket, str] = {}
        self._answers: dict[Ticket, str | None] = {}
        """An approval is None, and a rejection is the words that the agent is told."""
        self._serials = count(1)

    def wait(self, candidate: Candidate) -> Wait | None:
        ticket = candidate.ticket
        orders = [order for order in of_kind(candidate.orders, ToolLimit) if order.tool_class == ticket.tool_class]
        asking = next((order for order in orders if order.confirm), None)
        if asking and ticket not in self._answers:
            if ticket not in self._refs:
                # The time keeps an answer from fitting a call that a later daemon holds.
                self._refs[ticket] = f"call {self._clock.now} {next(self._serials)}"
            return Wait(Obstacle(asking, f"approve `{ticket.summary}`?"))
        self._refs.pop(ticket, None)
        gives_up_lock_at = candidate.asked_at + _KEEP_LOCK_S
        keeps_lock = self._clock.now < gives_up_lock_at
        for order in orders:
            subject = order, self._asker(candidate), keeps_lock
            if wait := wait_while(self._is_full, subject, gives_up_lock_at if keeps_lock else inf):
                return wait
        return None

    def _asker(self, candidate: Candidate) -> _Asker:
        thread = candidate.thread
        origin = self._tree.origin(thread)
        lease = self._leases.by_thread.get(thread.id)
        if lease and lease.slots:
            return _Asker(origin, thread.id, candidate.ticket.shares_slot_with)
        return _Asker(origin, None, "")

    def _is_full(self, subject: tuple[ToolLimit, _Asker, bool]) -> Obstacle | None:
        order, asker, keeps_lock = subject
        if order.limit and self._count(order, asker) >= order.limit:
            return Obstacle(order, ends_by_itself=keeps_lock)
        return None

    def in_use(self, order: ToolLimit) -> int:
        return self._count(order, None)

    def _count(self, order: ToolLimit, asker: _Asker | None) -> int:
        used = 0
        for name, lease in self._leases.by_thread.items():
            if not (lease.slots and any(slot.tool_class == order.tool_class for slot in lease.slots.values())):
                continue
            holder = self._tree.threads.get(name)
            if holder is None or holder.question or holder.frozen or order not in self._orders.on(name):
                continue
            if not (asker and self._tree.is_started_by(asker.origin, name)):
                used += self._count_in_thread(order, name, lease, asker)
        return used

    def _count_in_thread(self, order: ToolLimit, name: str, lease: Lease, asker: _Asker | None) -> int:
        held = [waiter for waiter in self._queue.of_thread(name) if waiter.obstacle]
        is_asker = asker is not None and asker.slot_holder == name
        # A call passes its slot on to the call that is nested in it, and has none while the nested one waits.
        nested_in = [slot.parent_call for slot in lease.slots.values() if slot.tool_class == order.tool_class]
        nested_in += [waiter.ticket.shares_slot_with for waiter in held]
        nested_in += lease.waits.values()
        if asker and is_asker:
            nested_in.append(asker.parent_call)
        enclosing = lease.with_ancestors(nested_in)
        # A command that was left running may never end, so it keeps its slot only while its thread makes progress.
        is_stalled = any(waiter.obstacle and not waiter.obstacle.ends_by_itself for waiter in held)
        makes_progress = not (is_asker or is_stalled or lease.waits)
        slots = [slot for call, slot in lease.slots.items() if call not in enclosing]
        in_class = [slot for slot in slots if slot.tool_class == order.tool_class]
        return sum(makes_progress or not slot.is_left_running for slot in in_class)

    def awaiting_approval(self) -> Iterator[tuple[str, Waiter]]:
        """Yields the calls that wait for the operator, each with the reference that an answer must name."""
        for ticket, ref in self._refs.items():
            waiter = self._queue.get(ticket)
            thread = self._tree.threads.get(ticket.thread)
            is_alive = thread is not None and thread.lost_at is None
            if is_alive and waiter and waiter.obstacle and isinstance(waiter.obstacle.order, ToolLimit):
                yield ref, waiter

    def answer(self, ref: str, is_approved: bool, reason: str) -> bool:
        """Returns False if no call waits under that reference."""
        waiter = dict(self.awaiting_approval()).get(ref)
        if waiter:
            self._answers[waiter.ticket] = None if is_approved else rejection(reason)
            self._queue.wake(waiter.ticket.thread)
        return waiter is not None

    def refusal(self, candidate: Candidate) -> str | None:
        if words := self._answers.get(candidate.ticket):
            return words
        if candidate.ticket in self._refs and self._clock.now >= candidate.deadline:
            return "not approved in time by the operator in tower"
        return None

    def forget(self, ticket: Ticket) -> None:
        self._refs.pop(ticket, None)
        self._answers.pop(ticket, None)

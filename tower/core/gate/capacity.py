"""This module decides who may call the model under a throttle or a rate, and who may work in a serialized scope."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tower.core.gate.active_orders import ActiveOrders, as_caller_of
from tower.core.gate.leases import Leases
from tower.core.gate.pacing import Pacing
from tower.core.gate.spawns import Spawns
from tower.core.gate.waits import BRIEF_WAIT, Candidate, Condition, Obstacle, Wait, wait_while
from tower.core.orders.scope import Scope
from tower.core.orders.types import Key, Rate, Serialize, Throttle, of_kind
from tower.core.sharing import SlotGrant, SlotNeed
from tower.core.thread import Thread
from tower.core.tree import Origin, Tree


class _Demand(NamedTuple):
    """A _Demand is all the capacity that a ticket needs at once.

    Tickets with the same demand wait in one line, whichever of its limits is full. Otherwise thousands of them would
    move from line to line each time that another limit became the tightest.
    """

    slots: tuple[Throttle | Serialize, ...]
    has_own_slot: bool
    rates: tuple[Rate, ...]
    spawn_turn: str | None
    """This names the session in which no other spawn may be under way."""


class Capacity:
    """Capacity counts the model requests in flight under each limit, and finds the limit that has no room."""

    def __init__(self, tree: Tree, orders: ActiveOrders, leases: Leases, pacing: Pacing, spawns: Spawns) -> None:
        self._tree = tree
        self._orders = orders
        self._leases = leases
        self._pacing = pacing
        self._spawns = spawns
        self._in_flight: Counter[Throttle | Serialize] = Counter()
        self._counted_under: dict[str, list[tuple[Throttle | Serialize, int]]] = {}
        self.grants: Mapping[Key, SlotGrant] | None = None
        """This is None on a host that names no server. A shared order is then a limit of its own."""

    def orders_changed(self) -> None:
        self._in_flight.clear()
        self._counted_under.clear()
        for name in self._leases.by_thread:
            self.thread_changed(name)

    def thread_changed(self, name: str) -> None:
        for limit, requests in self._counted_under.pop(name, ()):
            self._in_flight[limit] -= requests
        lease = self._leases.by_thread.get(name)
        thread = self._tree.threads.get(name)
        # A frozen thread would keep its slot for ever.
        if not (lease and lease.calls_model and thread and self._orders.in_force) or thread.frozen:
            return
        for (provider, model), requests in lease.requests_by_model().items():
            for order in self._orders.on_thread(as_caller_of(thread, provider, model)):
                if isinstance(order, Throttle | Serialize):
                    self._counted_under.setdefault(name, []).append((order, requests))
                    self._in_flight[order] += requests

    def wait_for_locks(self, candidate: Candidate) -> Wait | None:
        if not candidate.ticket.needs_slots:
            return None
        thread = candidate.thread
        for order in of_kind(candidate.orders, Serialize):
            if self._holds_lock(thread, order.scope):
                continue
            # Whether a lock can be borrowed is the same for all threads of one origin, so they share a line.
            if wait := wait_while(self._locked, (order, self._tree.origin(thread))):
                return wait
        return None

    def locks_for(self, candidate: Candidate) -> list[Scope]:
        """Returns the serial locks that a granted ticket takes. One that was let go at its deadline may get none."""
        serialized = of_kind(candidate.orders, Serialize)
        if not (serialized and candidate.ticket.needs_slots):
            return []
        origin = self._tree.origin(candidate.thread)
        return [order.scope for order in serialized if self._locked((order, origin)) is None]

    def _holds_lock(self, thread: Thread, scope: Scope) -> bool:
        return self._leases.locks.get(scope, [])[-1:] == [thread.id]

    def _locked(self, subject: tuple[Serialize, Origin]) -> Obstacle | None:
        order, origin = subject
        holders = self._leases.locks.get(order.scope)
        if not holders or self._tree.is_frozen(holders[-1]):
            return None
        # A runtime that was started from the holder's shell borrows the lock, since the holder waits for it.
        return None if self._tree.is_started_by(origin, holders[-1]) else Obstacle(order)

    def wait_for_slots(self, candidate: Candidate) -> Wait | None:
        ticket, thread = candidate.ticket, candidate.thread
        if ticket.step not in ("model", "spawn"):
            return None
        slots: list[Throttle | Serialize] = []
        if ticket.needs_slots:
            # A serialized scope also waits for the replies that were in flight when the order came.
            slots = [*of_kind(candidate.orders, Throttle), *of_kind(candidate.orders, Serialize)]
        if slots and thread.frozen:
            return Wait(Obstacle(slots[0], ends_by_itself=True))
        rates = of_kind(candidate.orders, Rate) if ticket.step == "model" else []
        spawn_turn = self._tree.session(thread).id if self._needs_spawn_turn(candidate) else None
        demand = _Demand(tuple(slots), self._leases.in_model_step(thread.id), tuple(rates), spawn_turn)
        return wait_while(self._shortage, demand)

    def _needs_spawn_turn(self, candidate: Candidate) -> bool:
        """Children that name no parent start one at a time in a session, so that each one's parent is certain.

        The default budget counts by swarm, so for that alone the parent need not be certain at once.
        """
        if candidate.ticket.step != "spawn" or not candidate.ticket.replaces_stand_in:
            return False
        return any(order.source != "default" for order in self._orders.standing)

    def _shortage(self, demand: _Demand) -> Obstacle | None:
        for order in demand.slots:
            if self._room(order) + demand.has_own_slot <= 0:
                # This is asked only on behalf of a ticket. It may also be waiting for a free slot to reach this host.
                if self.used(order) + self.used_elsewhere(order) >= self._pacing.limit(order):
                    self._pacing.note_demand(order)
                return Obstacle(order, ends_by_itself=True)
        for rate in demand.rates:
            if self._room(rate) <= 0:
                return Obstacle(rate, ends_by_itself=True)
        if demand.spawn_turn and self._spawns.is_under_way_in(demand.spawn_turn):
            return BRIEF_WAIT
        return None

    def used(self, order: Throttle | Serialize | Rate) -> int:
        return self._pacing.sent_in_last_minute(order) if isinstance(order, Rate) else self._in_flight[order]

    def used_elsewhere(self, order: Throttle | Serialize | Rate) -> int:
        return self.grants[order.key].elsewhere if self.grants and order.key in self.grants else 0

    def _room(self, order: Throttle | Serialize | Rate) -> int:
        limit = self._pacing.limit(order)
        if order.is_shared and self.grants is not None:
            limit = min(limit, self.grants[order.key].slots) if order.key in self.grants else 0
        return limit - self.used(order)

    def shared_needs(self, lines: Iterable[tuple[Condition, int]]) -> dict[Throttle | Rate, SlotNeed]:
        """Takes each condition that tickets wait on, with their number.

        A ticket wants a shared slot only if its other limits have room. Of several shared limits, all hosts take them
        in the same order, so that no two hosts each keep what the other lacks.
        """
        waiting: Counter[Throttle | Serialize | Rate] = Counter()
        for (_, demand), tickets in lines:
            if isinstance(demand, _Demand):
                able = tickets
                for order in sorted((*demand.rates, *demand.slots), key=_order_of_taking):
                    waiting[order] += able
                    able = min(able, max(self._room(order), 0))
        shared = [order for order in self._orders.in_force if isinstance(order, Throttle | Rate) and order.shared]
        return {
            order: SlotNeed(self._pacing.limit(order), self.used(order), self.used(order) + waiting[order])
            for order in shared
        }


def _order_of_taking(order: Throttle | Serialize | Rate) -> tuple[bool, str, str, str]:
    return order.is_shared, order.kind, str(order.scope), str(order.variant)

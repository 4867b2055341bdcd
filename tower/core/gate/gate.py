"""The gate answers each ticket with go, hold or refuse. It keeps the queue; each kind of limit has a module here.

Every entry point takes the time and returns the decisions that follow, so the same code runs under a simulated clock.

Why no mix of orders can deadlock: the lease of a model step or a tool call ends by itself, whatever else is held.
A thread keeps a serialized scope's floor only while it waits for one of those, and gives up all its floors for any
other wait: its children, a person, a pause, a wave, or another floor. A wave waits only for siblings and their
descendants, and none of those waits for a later wave.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.gate.active_orders import MOMENT, Obstacle, Rules
from tower.core.gate.budgets import Budgets
from tower.core.gate.guard import Guard
from tower.core.gate.leases import Leases
from tower.core.gate.pacing import Pacing
from tower.core.gate.quotas import Quotas
from tower.core.gate.slots import Slots
from tower.core.gate.spawns import Spawns
from tower.core.gate.tools import Tools
from tower.core.gate.waves import Waves
from tower.core.orders.types import Order, first
from tower.core.thread import Thread
from tower.core.tickets import Decision, Granted, Held, Refused, Ticket
from tower.core.tree import Tree

KILLED = "stopped by the operator in tower"

_OUTCOMES = (ev.RequestEnded, ev.RequestRetried, ev.TurnEnded)
_QUOTA_NEWS = (*_OUTCOMES, ev.PlanUsed)
_ARRIVALS = (ev.ThreadDescribed, ev.SpawnStarted)
_RETURNS = (ev.ToolEnded, ev.TurnEnded, ev.ProcessLost)
_NEWS = frozenset({*_QUOTA_NEWS, *_ARRIVALS, *_RETURNS, ev.RequestStarted})
"""The rest, which is most of a log, is of interest only to leases and budgets."""
_SHARED = ("throttle", "serialize", "rate")
"""After a grant under one of these, the load is counted again and another swarm has its turn."""


class Gate:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.waiting: dict[Ticket, Held | None] = {}
        self.rules, self.leases, self.quotas = Rules(tree), Leases(), Quotas()
        self.spawns, self.pacing = Spawns(tree, self.leases), Pacing(self.rules)
        self.slots = Slots(tree, self.rules, self.leases, self.pacing)
        self.tools = Tools(tree, self.rules, self.leases, self.waiting)
        self.budgets = Budgets(tree, self.rules, self.spawns)
        self.waves = Waves(tree, self.rules, self.leases, self.spawns)
        self.guard = Guard(tree, self.leases)
        self._served: dict[str, int] = {}
        self._turns = count(1)

    @property
    def orders(self) -> list[Order]:
        return self.rules.orders

    def set_orders(self, orders: Iterable[Order], now: float) -> list[Decision]:
        before, self.rules.orders = self.orders, list(orders)
        self.rules.refresh(now)
        self.pacing.orders_changed(before)
        self.budgets.orders_changed()
        self.waves.orders_changed()
        serialized = {order.scope for order in self.orders if order.kind == "serialize"}
        self.leases.floors = {scope: holders for scope, holders in self.leases.floors.items() if scope in serialized}
        return self.decide(now)

    def ask(self, ticket: Ticket) -> list[Decision]:
        """The ticket's thread must be in the tree."""
        caller = self._caller(ticket)
        if ticket.hides_reply_end:
            self.leases.hide_reply_end(caller.id, ticket.at)
        # A child that has just taken over its stand-in's slots keeps them, ahead of all who wait.
        inherited = ticket.step == "model" and not caller.tokens.total and self.leases.busy(caller.id)
        if ticket.step == "model":
            self.leases.finish_step(caller.id)
        elif ticket.step == "spawn" and ticket.caller_waits:
            self.leases.await_child(caller.id, ticket.call, ticket.at)
        self.waiting[ticket] = None
        return self.decide(ticket.at, ahead=ticket if inherited else None)

    def withdraw(self, ticket: Ticket, now: float) -> list[Decision]:
        """The caller has gone away without an answer."""
        if ticket not in self.waiting:
            return []
        self._dismiss(ticket)
        if not self.leases.busy(ticket.thread):
            self.leases.yield_floors(ticket.thread)
        self._drop_stand_in(ticket)
        return self.decide(now)

    def answer(self, ref: str, agreed: bool, now: float) -> list[Decision]:
        """The operator's word on a call, a wave or a spent quota that waits for one."""
        if held := dict(self.tools.pending()).get(ref):
            self.tools.decide(held.ticket, agreed)
        elif batch := next((batch for batch in self.waves.batches.values() if batch.ref == ref), None):
            batch.confirmed = batch.number + 1
        elif outage := next((outage for outage in self.quotas.outages(now) if outage.ref == ref), None):
            self.quotas.release(outage, now)
        else:
            raise TowerError("that question is no longer open")
        return self.decide(now)

    def observe(self, events: Sequence[ev.Event], now: float) -> list[Decision]:
        """Takes events that the tree has already applied."""
        self.note(events, now)
        return self.decide(now)

    def note(self, events: Sequence[ev.Event], now: float) -> None:
        """The same for a caller that has more to come, and will call `decide` after."""
        described: dict[Thread, None] = {}
        activities = self.leases.activities
        self.budgets.observe(events)
        for event in events:
            if event.thread in activities:
                self.leases.observe(event)
            if (kind := type(event)) not in _NEWS or (thread := self.tree.threads.get(event.thread)) is None:
                continue
            if kind in _ARRIVALS:
                described[thread] = None
                if isinstance(event, ev.SpawnStarted):
                    self.spawns.match(thread, event.root)
                continue
            if kind is ev.RequestStarted and thread.hooked_at is not None:
                self.leases.assume_model_step(thread.id, event.at)
            if self.spawns.expected and isinstance(event, _RETURNS):
                self.spawns.returned(event, now)
            if isinstance(event, _QUOTA_NEWS):
                self.quotas.observe(event, thread, self.pacing.sent_at(event), now)
            if isinstance(event, _OUTCOMES):
                self.pacing.observe(event, now)
        for thread in described:
            if stand_in := self.spawns.arrived(thread):
                self.waves.hand_over(stand_in, thread)

    def adopt(self, threads: Iterable[Thread]) -> None:
        """Counts the requests that went out before the gate could be asked, as after a restart."""
        for thread in threads:
            if thread.process and thread.lives and thread.in_turn and not (thread.open_calls() or thread.question):
                self.leases.assume_model_step(thread.id, thread.active_at)

    def tick(self, now: float) -> list[Decision]:
        self.rules.refresh(now)
        asking = {ticket.thread for ticket in self.waiting}
        threads = (self.tree.threads.get(name) for name in self.leases.activities)
        self.leases.settle(asking.union(thread.id for thread in threads if thread and thread.question), now)
        for thread in self.leases.silent(now):
            if thread in asking:
                self.leases.finish_step(thread)
            elif not self.tree.is_frozen(thread):
                self.leases.release(thread)
        return self.decide(now)

    def _caller(self, ticket: Ticket) -> Thread:
        thread = self.tree.threads[ticket.thread]
        return (self.tree.parent(thread) if ticket.step == "spawn" else None) or thread

    def _dismiss(self, ticket: Ticket) -> None:
        del self.waiting[ticket]
        self.tools.forget(ticket)

    def _drop_stand_in(self, ticket: Ticket) -> None:
        """Where no child will take it over. If a provider gives two calls one id, the other still needs it."""
        is_spent = ticket.step == "spawn" and not ticket.embodies
        if is_spent and all(other.thread != ticket.thread for other in self.waiting):
            self.tree.drop_stand_in(ticket.thread)

    def decide(self, now: float, ahead: Ticket | None = None) -> list[Decision]:
        self.spawns.expire(now)
        self.guard.expire(now)
        decisions: list[Decision] = []
        for ticket in [ticket for ticket in self.waiting if ticket.thread not in self.tree.threads]:
            # The stand-in is gone, so the runtime has given up the call.
            self._dismiss(ticket)
            decisions.append(Granted(ticket.thread, now, ticket))
        scopes = {ticket.thread: self.rules.on(ticket.thread) for ticket in self.waiting}
        # An answer or a floor given up changes what the tickets before it may do, so passes repeat until one is quiet.
        while True:
            self.waves.seat(self.waiting, now)
            before = len(decisions), sum(map(len, self.leases.floors.values()))
            if not self.waiting:
                return decisions
            load = self.slots.load()
            for ticket in sorted(self.waiting, key=lambda ticket: (ticket is not ahead, *self._rank(ticket))):
                if decision := self._settle(ticket, scopes[ticket.thread], load, now):
                    decisions.append(decision)
                    if isinstance(decision, Granted) and any(order.kind in _SHARED for order in scopes[ticket.thread]):
                        break
            if not self.waiting or before == (len(decisions), sum(map(len, self.leases.floors.values()))):
                return decisions

    def _rank(self, ticket: Ticket) -> tuple[bool, int, float]:
        """Started threads first, since a cold prompt cache costs money; then swarms take turns; then the oldest."""
        thread = self.tree.threads[ticket.thread]
        return not thread.tokens.total, self._served.get(self.tree.root(thread).id, 0), ticket.at

    def _settle(self, ticket: Ticket, orders: list[Order], load: Counter[Order], now: float) -> Decision | None:
        """None if the ticket stays held for the same reason as before."""
        thread, caller = self.tree.threads[ticket.thread], self._caller(ticket)
        bar = self.budgets.bar(thread, now) if ticket.step in ("spawn", "model") else None
        if refusal := self._refusal(ticket, thread, orders, bar, now):
            self._dismiss(ticket)
            if refusal.final and not self.leases.busy(thread.id):
                self.leases.release(thread.id)
            if ticket.step == "spawn":
                self.spawns.answered(ticket, False, now)
                self._drop_stand_in(ticket)
            return refusal
        stop = first(orders, "kill") or first(orders, "pause")
        obstacle = Obstacle(stop) if stop else bar or self._obstacle(ticket, thread, caller, orders, load, now)
        # A killed thread may as well run into the runtime's deadline: that ends it.
        if obstacle is None or (now >= ticket.deadline and not first(orders, "kill")):
            self._dismiss(ticket)
            self._grant(ticket, thread, caller, orders, now)
            return Granted(thread.id, now, ticket)
        if not obstacle.keeps_floor:
            self.leases.yield_floors(thread.id)
            if ticket.step == "spawn" and not ticket.caller_waits:
                self.leases.await_child(caller.id, ticket.call, now)
        before = self.waiting[ticket]
        if before is not None and (before.order, before.why, before.keeps_floor) == obstacle:
            return None
        self.waiting[ticket] = held = Held(thread.id, now, ticket, *obstacle)
        return held

    def _refusal(
        self, ticket: Ticket, thread: Thread, orders: list[Order], bar: Obstacle | None, now: float
    ) -> Refused | None:
        if not ticket.refusable:
            return None
        if first(orders, "kill"):
            final = not thread.is_stand_in or bool(self.rules.on(thread.parent or "", "kill"))
            return Refused(thread.id, now, ticket, KILLED, final)
        if bar:
            reason = f"refused by tower: this swarm is {bar.why}. Spawn no more sub-agents, and finish without them"
            return Refused(thread.id, now, ticket, reason, not thread.is_stand_in)
        if ticket.revives and self.rules.on(ticket.revives, "kill"):
            return Refused(thread.id, now, ticket, f"that agent was {KILLED} and cannot be resumed", False)
        if rejection := self.tools.refusal(ticket, now) or self.guard.refusal(ticket, thread, orders, now):
            return Refused(thread.id, now, ticket, rejection, False)
        return None

    def _obstacle(
        self, ticket: Ticket, thread: Thread, caller: Thread, orders: list[Order], load: Counter[Order], now: float
    ) -> Obstacle | None:
        """The strictest limit in the ticket's way. A ticket takes all its slots or none."""
        return (
            self.budgets.obstacle(ticket, caller)
            or self._own_call(ticket)
            or self.waves.obstacle(ticket)
            or self.quotas.obstacle(ticket, thread, now)
            or self.tools.obstacle(ticket, thread, orders, now)
            or self.budgets.bill_awaited(ticket, caller, now)
            or self.slots.obstacle(ticket, thread, orders, load)
            or self.guard.obstacle(ticket, thread, orders, now)
            or self.pacing.obstacle(ticket, orders, now)
            or self._door(ticket, thread)
        )

    def _door(self, ticket: Ticket, thread: Thread) -> Obstacle | None:
        """The default budget counts by swarm, so for that alone a child's parent need not be certain at once."""
        matters = ticket.step == "spawn" and ticket.embodies and any(o.source != "default" for o in self.orders)
        return MOMENT if matters and self.spawns.door_is_shut(thread) else None

    def _own_call(self, ticket: Ticket) -> Obstacle | None:
        """Codex goes back to the model when a call of its script is held. That would only spend tokens on waiting."""
        for other, held in self.waiting.items() if ticket.step == "model" else ():
            if other.thread == ticket.thread and other.call and held and held.order:
                return Obstacle(held.order, held.why, held.keeps_floor)
        return None

    def _grant(self, ticket: Ticket, thread: Thread, caller: Thread, orders: list[Order], now: float) -> None:
        if ticket.step != "spawn" or ticket.embodies:
            self.leases.take(ticket, self.slots.floors(ticket, thread, orders), now)
        if ticket.step in ("model", "spawn"):
            self._served[self.tree.root(thread).id] = next(self._turns)
        if ticket.step == "model":
            self.spawns.admitted.add(thread.id)
            self.waves.began(thread.id)
            self.pacing.sent(thread.id, orders, now)
            self.quotas.sent(thread, now)
        elif ticket.step == "spawn":
            self.spawns.answered(ticket, True, now)
            self._drop_stand_in(ticket)
        self.guard.granted(ticket, thread, now)
        self.budgets.granted(ticket, caller, now)

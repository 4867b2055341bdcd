"""The gate answers each ticket with go, hold or refuse.

Every entry point takes the time and returns the decisions that follow, so the same code runs under a simulated clock.

Why no mix of orders can deadlock: a model lease ends by itself, whatever else is held. The only lease that outlasts
a step is the floor of a serialized scope, and a thread gives up all its floors whenever it waits for anything other
than a model slot: its children, a person, a pause, or another floor.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import count

from tower.core import events as ev
from tower.core.leases import Leases
from tower.core.orders import Order, Scope, covering, first
from tower.core.thread import Thread
from tower.core.tickets import Decision, Granted, Held, Refused, Ticket
from tower.core.tree import Tree

SPAWN_PATIENCE = 10.0
"""How long a granted spawn keeps its slots if no child appears."""

KILLED = "stopped by the operator in tower"


class Gate:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.orders: list[Order] = []
        self.leases = Leases()
        self.waiting: dict[Ticket, Held | None] = {}
        self._spawning: dict[str, float] = {}
        """Stand-ins whose spawn was granted and whose child has not begun, oldest first."""
        self._served: dict[str, int] = {}
        self._turns = count(1)

    def set_orders(self, orders: Iterable[Order], now: float) -> list[Decision]:
        self.orders = list(orders)
        serialized = {order.scope for order in self.orders if order.kind == "serialize"}
        self.leases.floors = {scope: holders for scope, holders in self.leases.floors.items() if scope in serialized}
        return self._decide(now)

    def ask(self, ticket: Ticket) -> list[Decision]:
        """The ticket's thread must be in the tree."""
        caller = self._caller(ticket)
        if ticket.hides_reply_end:
            self.leases.hide_reply_end(caller, ticket.at)
        if ticket.step == "model":
            # A child that has just taken over its stand-in's slots keeps them, ahead of all who wait.
            inherited = self._is_new(ticket.thread) and self.leases.busy(ticket.thread)
            self.leases.finish_step(ticket.thread)
            if inherited:
                self.waiting[ticket] = None
                return self._decide(ticket.at, ahead=ticket)
        elif ticket.step == "spawn":
            self.leases.await_child(caller, ticket.call, ticket.at)
        self.waiting[ticket] = None
        return self._decide(ticket.at)

    def withdraw(self, ticket: Ticket, now: float) -> list[Decision]:
        """The caller has gone away without an answer."""
        if ticket not in self.waiting:
            return []
        del self.waiting[ticket]
        if not self.leases.busy(ticket.thread):
            self.leases.yield_floors(ticket.thread)
        return self._decide(now)

    def observe(self, events: Iterable[ev.Event], now: float) -> list[Decision]:
        """Takes events that the tree has already applied."""
        for event in events:
            thread = self.tree.threads.get(event.thread)
            if isinstance(event, ev.SpawnStarted) and thread:
                self._match_spawn(thread, event.root)
            elif isinstance(event, ev.RequestStarted) and thread and thread.hooked_at is not None:
                self.leases.assume_model_step(thread.id, event.at)
            self.leases.observe(event)
        return self._decide(now)

    def adopt(self, threads: Iterable[Thread]) -> None:
        """Counts the requests that went out before the gate could be asked, as after a restart."""
        for thread in threads:
            if thread.process and thread.lives and thread.in_turn and not (thread.open_calls() or thread.question):
                self.leases.assume_model_step(thread.id, thread.active_at)

    def tick(self, now: float) -> list[Decision]:
        asking = {ticket.thread for ticket in self.waiting}
        threads = (self.tree.threads.get(name) for name in self.leases.activities)
        self.leases.settle(asking.union(thread.id for thread in threads if thread and thread.question), now)
        for thread in self.leases.silent(now):
            if thread in asking:
                self.leases.finish_step(thread)
            elif not self._is_frozen(thread):
                self.leases.release(thread)
        return self._decide(now)

    def slots_in_use(self, order: Order) -> int:
        if order.kind == "serialize":
            return int(bool(self.leases.floors.get(order.scope)))
        return self._load()[order]

    def _caller(self, ticket: Ticket) -> str:
        return (self.tree.threads[ticket.thread].parent if ticket.step == "spawn" else None) or ticket.thread

    def _is_new(self, thread: str) -> bool:
        return not self.tree.threads[thread].tokens.total

    def _is_frozen(self, thread: str) -> bool:
        return thread in self.tree.threads and self.tree.threads[thread].frozen

    def _match_spawn(self, child: Thread, root: str) -> None:
        if child.spawn_call is None and not child.lives:
            standing = (self.tree.threads[name] for name in self._spawning if name in self.tree.threads)
            if unborn := next((thread for thread in standing if self.tree.root(thread).id == root), None):
                self.tree.embody(unborn, child)
        if child.spawn_call in self._spawning:
            del self._spawning[child.spawn_call]
            self.leases.hand_over(child.spawn_call, child.id)

    def _expire_spawns(self, now: float) -> None:
        for name, granted_at in list(self._spawning.items()):
            unborn = self.tree.threads.get(name)
            parent = unborn and self.tree.parent(unborn)
            if parent is None or parent.question or now - granted_at > SPAWN_PATIENCE:
                self.leases.release(name)
            if parent is None:
                del self._spawning[name]

    def _covering(self, thread: str) -> list[Order]:
        return covering(self.orders, self.tree, self.tree.threads[thread]) if thread in self.tree.threads else []

    def _load(self) -> Counter[Order]:
        """How many threads in each order's scope are in a model step. A frozen one would keep its slot for ever."""
        if not self.orders:
            return Counter()
        threads = (thread for thread in self.leases.in_model_step() if not self._is_frozen(thread))
        return Counter(order for thread in threads for order in self._covering(thread))

    def _decide(self, now: float, ahead: Ticket | None = None) -> list[Decision]:
        self._expire_spawns(now)
        decisions: list[Decision] = []
        for ticket in [ticket for ticket in self.waiting if ticket.thread not in self.tree.threads]:
            # The stand-in is gone, so the runtime has given up the call.
            del self.waiting[ticket]
            decisions.append(Granted(ticket.thread, now, ticket))
        scopes = {ticket.thread: self._covering(ticket.thread) for ticket in self.waiting}
        # A grant or a floor given up changes what the tickets before it may do, so passes repeat until one is quiet.
        while self.waiting:
            before = len(self.waiting), sum(map(len, self.leases.floors.values()))
            load = self._load()
            for ticket in sorted(self.waiting, key=lambda ticket: (ticket is not ahead, *self._rank(ticket))):
                if decision := self._settle(ticket, scopes[ticket.thread], load, now):
                    decisions.append(decision)
                    if isinstance(decision, Granted) and self.orders:
                        break
            if before == (len(self.waiting), sum(map(len, self.leases.floors.values()))):
                break
        return decisions

    def _rank(self, ticket: Ticket) -> tuple[bool, int, float]:
        """Started threads first, since a cold prompt cache costs money; then swarms take turns; then the oldest."""
        root = self.tree.root(self.tree.threads[ticket.thread])
        return self._is_new(ticket.thread), self._served.get(root.id, 0), ticket.at

    def _settle(self, ticket: Ticket, orders: list[Order], load: Counter[Order], now: float) -> Decision | None:
        """None if the ticket stays held for the same reason as before."""
        thread = self.tree.threads[ticket.thread]
        if refusal := self._refusal(ticket, thread, orders, now):
            del self.waiting[ticket]
            if refusal.final and not self.leases.busy(thread.id):
                self.leases.release(thread.id)
            return refusal
        obstacle = self._obstacle(ticket, thread, orders, load)
        # A killed thread may as well run into the runtime's deadline: that ends it.
        overdue = now >= ticket.deadline and not first(orders, "kill")
        if overdue or not (obstacle or self._door_is_shut(ticket, thread)):
            del self.waiting[ticket]
            self._grant(ticket, thread, orders, now)
            return Granted(thread.id, now, ticket)
        if obstacle and obstacle.kind != "throttle" and not self._has_floors(thread, orders, obstacle):
            self.leases.yield_floors(thread.id)
        before = self.waiting[ticket]
        if before is not None and before.order == obstacle:
            return None
        self.waiting[ticket] = held = Held(thread.id, now, ticket, obstacle)
        return held

    def _refusal(self, ticket: Ticket, thread: Thread, orders: list[Order], now: float) -> Refused | None:
        if not ticket.refusable:
            return None
        if first(orders, "kill"):
            final = not thread.unborn or bool(first(self._covering(thread.parent or ""), "kill"))
            return Refused(thread.id, now, ticket, KILLED, final)
        if ticket.revives and first(self._covering(ticket.revives), "kill"):
            return Refused(thread.id, now, ticket, f"that agent was {KILLED} and cannot be resumed", False)
        return None

    def _obstacle(self, ticket: Ticket, thread: Thread, orders: list[Order], load: Counter[Order]) -> Order | None:
        """The strictest order in the ticket's way. A ticket takes all its slots or none."""
        if stop := first(orders, "kill") or first(orders, "pause"):
            return stop
        if not ticket.needs_slots:
            return None
        serial = [order for order in orders if order.kind == "serialize"]
        for order in serial:
            if not self._may_take_floor(thread, order.scope):
                return order
        if ticket.step == "tool":
            return None
        own = int(thread.id in self.leases.activities and self.leases.activities[thread.id].model is not None)
        # A serialized scope also waits for replies that were in flight when the order came.
        limits = [*(order for order in orders if order.kind == "throttle"), *serial]
        return next((order for order in limits if thread.frozen or load[order] - own >= (order.limit or 1)), None)

    def _has_floors(self, thread: Thread, orders: list[Order], obstacle: Order) -> bool:
        """It has the floor everywhere, and only waits for a reply in flight."""
        serial = (order.scope for order in orders if order.kind == "serialize")
        return obstacle.kind == "serialize" and all(self._may_take_floor(thread, scope) for scope in serial)

    def _may_take_floor(self, thread: Thread, scope: Scope) -> bool:
        holders = self.leases.floors.get(scope)
        if not holders or holders[-1] == thread.id or self._is_frozen(holders[-1]):
            return True
        # A runtime started from the holder's shell borrows the floor: the holder is waiting for that command.
        holder = self.tree.threads.get(holders[-1])
        lender, borrower = holder and holder.process, self.tree.root(thread).process
        return bool(lender and borrower and lender.pid in borrower.ancestors)

    def _door_is_shut(self, ticket: Ticket, thread: Thread) -> bool:
        """While orders stand, a swarm's spawns go one at a time, so that each new child's parent is certain."""
        if ticket.step != "spawn" or not self.orders:
            return False
        root = self.tree.root(thread)
        pending = (self.tree.threads[name] for name in self._spawning if name in self.leases.activities)
        return any(self.tree.root(unborn) is root for unborn in pending)

    def _grant(self, ticket: Ticket, thread: Thread, orders: list[Order], now: float) -> None:
        serial = [order.scope for order in orders if order.kind == "serialize"]
        floors = [scope for scope in serial if ticket.needs_slots and self._may_take_floor(thread, scope)]
        self.leases.take(ticket, floors, now)
        if ticket.step == "spawn":
            self._spawning[thread.id] = now
        if ticket.step in ("model", "spawn"):
            self._served[self.tree.root(thread).id] = next(self._turns)

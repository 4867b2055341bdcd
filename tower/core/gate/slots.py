"""Who may call the model or take the floor, under throttles and serialize."""

from collections import Counter

from tower.core.gate.active_orders import Obstacle, Rules
from tower.core.gate.leases import Leases
from tower.core.gate.pacing import Pacing
from tower.core.orders.types import Order, Scope
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree import Tree


class Slots:
    def __init__(self, tree: Tree, rules: Rules, leases: Leases, pacing: Pacing) -> None:
        self._tree, self._rules, self._leases, self._pacing = tree, rules, leases, pacing

    def load(self) -> Counter[Order]:
        """How many threads in each order's scope are in a model step. A frozen one would keep its slot for ever."""
        if not any(order.kind in ("throttle", "serialize") for order in self._rules.in_force):
            return Counter()
        threads = (thread for thread in self._leases.in_model_step() if not self._tree.is_frozen(thread))
        return Counter(order for thread in threads for order in self._rules.on(thread, "throttle", "serialize"))

    def obstacle(self, ticket: Ticket, thread: Thread, orders: list[Order], load: Counter[Order]) -> Obstacle | None:
        if not ticket.needs_slots:
            return None
        serial = [order for order in orders if order.kind == "serialize"]
        for order in serial:
            if not self._may_take_floor(thread, order.scope):
                return Obstacle(order)
        if ticket.step == "tool":
            return None
        activity = self._leases.activities.get(thread.id)
        own = int(activity is not None and activity.model is not None)
        # A serialized scope also waits for replies that were in flight when the order came.
        for order in (*(order for order in orders if order.kind == "throttle"), *serial):
            if thread.frozen or load[order] - own >= self._pacing.limit(order):
                self._pacing.pressed(order)
                return Obstacle(order, keeps_floor=True)
        return None

    def floors(self, ticket: Ticket, thread: Thread, orders: list[Order]) -> list[Scope]:
        """Those that a granted ticket takes."""
        serial = (order.scope for order in orders if order.kind == "serialize" and ticket.needs_slots)
        return [scope for scope in serial if self._may_take_floor(thread, scope)]

    def _may_take_floor(self, thread: Thread, scope: Scope) -> bool:
        holders = self._leases.floors.get(scope)
        if not holders or holders[-1] == thread.id or self._tree.is_frozen(holders[-1]):
            return True
        # A runtime started from the holder's shell borrows the floor: the holder is waiting for that command.
        return self._tree.runs_under(thread, holders[-1])

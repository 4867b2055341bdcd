"""This module works out what a gate needs of the limits that it shares with other hosts."""

from tower.core.gate.gate import Gate
from tower.core.orders.types import Budget, Throttle, of_kind
from tower.core.sharing import SharedNeeds


def needs(gate: Gate) -> SharedNeeds:
    shared = [order for order in gate.orders.standing if order.is_shared]
    return SharedNeeds(
        slots=gate.capacity.shared_needs(gate.queue.lines()),
        day=gate.budgets.day,
        spent={order: gate.budgets.spent_here(order) for order in of_kind(shared, Budget)},
        adaptive={order: gate.pacing.learned(order) for order in of_kind(shared, Throttle) if order.auto},
        holds=gate.quotas.holds(),
    )

"""This module describes the state of a gate in frozen values, for the snapshots of a host."""

from math import inf

from tower.core.gate.gate import Gate
from tower.core.gate.queue import Waiter
from tower.core.gate_status import Approval, GateStatus, LimitStatus, ThreadAtGate
from tower.core.orders.types import Kill, Order, Pause, Rate, Serialize, Throttle, ToolLimit, first
from tower.core.states import Hold
from tower.core.text import listing
from tower.core.thread import Thread

_AT_REST = ThreadAtGate()
"""Most threads have ended, and they share this one value."""


def gate_status(gate: Gate) -> GateStatus:
    approvals = gate.tools.awaiting_approval()
    return GateStatus(
        limits={order: _limit_status(gate, order) for order in gate.orders.standing},
        accounts=gate.budgets.statuses(),
        cap_crossings=gate.budgets.crossings(),
        waves=gate.waves.progress(),
        wave_numbers=dict(gate.waves.numbers),
        approvals=tuple(_approval(gate, ref, waiter) for ref, waiter in approvals),
        outages=tuple(gate.quotas.outages()),
        subscription_usage=dict(gate.quotas.subscriptions.latest),
        quota_forecasts=gate.quotas.forecasts(),
    )


def _limit_status(gate: Gate, order: Order) -> LimitStatus:
    is_active = order in gate.orders.in_force
    limit = gate.pacing.limit(order) if order.is_adaptive else order.fixed_limit
    note = gate.pacing.last_move(order) if is_active else "outside its hours"
    return LimitStatus(_in_use(gate, order), limit, note, is_active)


def _in_use(gate: Gate, order: Order) -> int | None:
    match order:
        case Throttle() | Rate():
            return gate.capacity.used(order) + gate.capacity.used_elsewhere(order)
        case Serialize():
            return 1 if gate.leases.locks.get(order.scope) else 0
        case ToolLimit():
            return gate.tools.in_use(order)
    return None


def _approval(gate: Gate, ref: str, waiter: Waiter) -> Approval:
    question = waiter.obstacle.why if waiter.obstacle else ""
    return Approval(ref, waiter.ticket.thread, question, gate.clock.to_wall(waiter.asked_at), waiter.ticket.call)


def thread_at_gate(gate: Gate, thread: Thread) -> ThreadAtGate:
    """A hook that has outlived its agent does not count as a hold."""
    waiters = gate.queue.of_thread(thread.id) if thread.lost_at is None else ()
    lease = gate.leases.by_thread.get(thread.id)
    if not (waiters or lease or thread.in_turn or gate.queue.spawns_of(thread.id)):
        return _AT_REST
    holds = [hold for waiter in waiters if (hold := _hold(gate, waiter))]
    # A call that waits for the operator is what the row must show, whatever else is held.
    approvals = (hold for hold in holds if hold.awaits_approval)
    return ThreadAtGate(
        hold=next(approvals, holds[-1]) if holds else None,
        held_by=frozenset(hold.order.key for hold in holds if hold.order),
        is_busy=lease is not None and lease.is_busy,
        is_spawning=bool(gate.queue.spawns_of(thread.id)),
        granted_at=gate.clock.to_wall(lease.granted_at) if lease else -inf,
        awaits_wave=thread.in_turn and gate.waves.awaits_wave(thread),
    )


def hold_warning(gate: Gate, thread: Thread) -> str:
    """Foretells a hold, for a runtime that can show a line only when a hook ends."""
    orders = gate.orders.on(thread.id)
    if stop := first(orders, Kill) or first(orders, Pause):
        return f"tower holds this thread: {stop}"
    if spent := gate.budgets.pause_of(thread) or gate.quotas.outage_for(thread):
        return f"tower holds this thread: {spent.why}"
    limits = [str(order) for order in orders if isinstance(order, Throttle | Rate | Serialize | ToolLimit)]
    return f"tower may hold this thread's steps: {listing(limits)}" if limits else ""


def _hold(gate: Gate, waiter: Waiter) -> Hold | None:
    if waiter.obstacle is None:
        return None
    order, why, _ = waiter.obstacle
    return Hold(order, gate.clock.to_wall(waiter.held_at), gate.clock.to_wall(waiter.asked_at), why)

"""This module makes each part of a view from a snapshot."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tower.core.alerts import loops, runaway, threads
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Thresholds
from tower.core.events import ToolClass
from tower.core.orders.types import Order
from tower.core.states import ENDED
from tower.core.thread import Call, Thread
from tower.core.view.rows import Position, row, texts
from tower.core.view.snapshot import Snapshot
from tower.core.view.types import Detail, OrderStatus, Row, SubscriptionUsage


def row_of(thread: Thread, snapshot: Snapshot) -> Row:
    has_parent = snapshot.tree.parent(thread) is not None
    position = Position(has_parent, snapshot.waves.get(thread.id), snapshot.fanouts.get(thread.id))
    derived = snapshot.statuses[thread.id]
    found = row(thread, derived.status, derived.control, snapshot.verdicts(thread), position, snapshot.now)
    if waiting := snapshot.tree.waiting_messages(thread):
        found = replace(found, waiting_messages=len(waiting))
    if thread.client is None:
        return found
    is_your_turn = derived.is_open and not thread.is_dismissed
    return replace(found, is_open=derived.is_open, is_your_turn=is_your_turn, client=thread.client)


def detail(thread: Thread, snapshot: Snapshot, classify: Callable[[Call], ToolClass | None]) -> Detail:
    startup = snapshot.startup_forecast([thread])
    messages = tuple(snapshot.tree.messages.to(thread.id))
    return replace(texts(thread, classify), question=snapshot.question(thread), startup=startup, messages=messages)


def alerts_of(thread: Thread, own: Row, snapshot: Snapshot, burn: int, limits: Thresholds) -> Iterator[Alert]:
    """`burn` is the tokens of all threads over the last minutes."""
    derived = snapshot.statuses[thread.id]
    status = derived.status
    yield from threads.of_thread(thread, status, own.verdicts, snapshot.question(thread) is not None)
    yield from provider_alerts(thread, snapshot)
    if status.state in ENDED:
        yield from runaway.orphans(thread, status)
        if own.is_your_turn and thread.is_awaiting_user and limits.turn:
            yield from threads.of_finished_turn(thread, status)
    else:
        yield from loops.loop(thread, status, snapshot.tree, burn, limits.loop, snapshot.now)
        # If its log has not been read yet, its last sign of life is not known.
        if thread.logs or thread.hooked_at:
            heard_at = max(thread.heard_at, derived.at_gate.granted_at)
            yield from loops.silence(thread.id, status, heard_at, limits.silence, snapshot.now)
    yield from wave_alerts(thread, snapshot)


def provider_alerts(thread: Thread, snapshot: Snapshot) -> Iterator[Alert]:
    enforced = snapshot.outages if snapshot.obeys(thread, "quota") else ()
    alerts = threads.of_provider_error(thread, enforced, snapshot.gate.subscription_usage, snapshot.now)
    # A plan waits out a rate limit by itself, and says so if a task fails in the end.
    return (alert for alert in alerts if alert.kind != "rate_limit" or not snapshot.tree.root(thread).is_planned)


def wave_alerts(thread: Thread, snapshot: Snapshot) -> Iterator[Alert]:
    progress = snapshot.wave_progress.get(thread.id)
    if progress is None:
        return
    if progress.asked_at:
        question = snapshot.questions[thread.id]
        yield Alert("asking", thread.id, question.text, question.at, answerable=True)
    fanout = snapshot.fanouts[thread.id]
    if not fanout.affordable:
        yield Alert("budget", thread.id, fanout.forecast, snapshot.status(thread.id).since)


def subscription_usage(snapshot: Snapshot) -> Iterator[SubscriptionUsage]:
    for usage in SubscriptionUsage.current(snapshot.gate.subscription_usage, snapshot.now):
        yield replace(usage, runs_out_at=snapshot.gate.quota_forecasts.get(usage.provider))


def shared_hold_alerts(snapshot: Snapshot) -> Iterator[Alert]:
    """A quota hold that came from another host has no thread here to carry its alert."""
    return (threads.of_outage(outage, snapshot.now) for outage in snapshot.outages if not outage.thread)


def order_statuses(snapshot: Snapshot) -> tuple[OrderStatus, ...]:
    found = []
    for order, (in_use, limit, note, is_active) in snapshot.gate.limits.items():
        reached = snapshot.reached.get(order, 0)
        held = snapshot.held.get(order.key, 0)
        found.append(OrderStatus(order, _target(order, snapshot), reached, held, in_use, limit, note, is_active))
    # A quota hold is only real if a daemon hears the hooks of some runtime.
    hooks = snapshot.surroundings.hooks
    if any(status.attached and status.listening_at is not None and not status.built_in for status in hooks):
        for hold in (outage.order for outage in snapshot.outages):
            reached = len(snapshot.live_members(hold.scope))
            held = snapshot.held.get(hold.key, 0)
            found.append(OrderStatus(hold, _target(hold, snapshot), reached, held, None, None, ""))
    return tuple(found)


def _target(order: Order, snapshot: Snapshot) -> str:
    top = order.scope.top(snapshot.tree)
    return top.id if top else str(order.scope)

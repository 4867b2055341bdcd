"""The parts of a view, each from a snapshot."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tower.core.alerts import kinds, runaway
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Thresholds
from tower.core.events import ToolClass
from tower.core.orders.resolve import price_of_waves
from tower.core.orders.types import Order
from tower.core.thread import Call, Thread
from tower.core.view.rows import Place, row, texts
from tower.core.view.snapshot import Snapshot
from tower.core.view.types import Detail, OrderStatus, PlanUse, Row


def alerts_of(thread: Thread, own: Row, snapshot: Snapshot, burn: int, limits: Thresholds) -> Iterator[Alert]:
    gate, status = snapshot.gate, snapshot.status(thread.id)
    yield from kinds.of_thread(thread, status, own.verdicts, snapshot.question(thread))
    yield from kinds.of_setback(thread, gate.quotas, snapshot.obeys(thread, "quota"), snapshot.now)
    yield from runaway.of_thread(thread, status, gate, burn, limits, snapshot.now)
    yield from wave_alerts(thread, snapshot)


def wave_alerts(thread: Thread, snapshot: Snapshot) -> Iterator[Alert]:
    gate, status = snapshot.gate, snapshot.status(thread.id)
    if fanout := snapshot.fanouts.get(thread.id):
        if (batch := gate.waves.batches.get(thread.id)) and batch.asked_at:
            asked = snapshot.questions[thread.id]
            yield Alert("asking", thread.id, asked.text, asked.at, answerable=True)
        if not fanout.affordable:
            yield Alert("budget", thread.id, fanout.forecast, status.since)


def plans(snapshot: Snapshot) -> Iterator[PlanUse]:
    for provider, plan in snapshot.gate.quotas.plans.items():
        # A window that has been reset since holds nothing of what was logged.
        ends = ((w, w.resets_at or plan.at + 60 * (w.minutes or 60)) for w in plan.windows)
        if current := tuple(window for window, end in ends if end > snapshot.now):
            yield PlanUse(provider, current)


def standing(snapshot: Snapshot) -> tuple[OrderStatus, ...]:
    gate = snapshot.gate
    held = {(held.order.key, held.thread) for held in gate.waiting.values() if held and held.order}
    holds, load = Counter(key for key, _ in held), gate.slots.load()
    attached = any(r.attached and r.listening_at is not None and not r.built_in for r in snapshot.reaches.values())
    outages = [outage.order for outage in gate.quotas.outages(snapshot.now) if attached]
    return tuple(
        OrderStatus(
            order,
            top.id if (top := order.scope.top(snapshot.tree)) else str(order.scope),
            len(snapshot.live_members(order.scope)) if order in outages else snapshot.reached[order],
            holds[order.key],
            load[order] if order.kind == "throttle" else _in_use(order, snapshot),
            gate.pacing.limit(order) if order.auto else order.limit,
            _note(order, snapshot),
            order in outages or order in gate.rules.in_force,
        )
        for order in (*gate.orders, *outages)
    )


def _in_use(order: Order, snapshot: Snapshot) -> int | None:
    match order.kind:
        case "serialize":
            return int(bool(snapshot.gate.leases.floors.get(order.scope)))
        case "rate":
            return snapshot.gate.pacing.in_last_minute(order, snapshot.now)
        case "tools":
            return snapshot.gate.tools.in_use(order)
    return None


def _note(order: Order, snapshot: Snapshot) -> str:
    if order.hours and order not in snapshot.gate.rules.in_force:
        return "outside its hours"
    return snapshot.gate.pacing.adaptive_limits[order.key].why if order.auto else ""


def row_of(thread: Thread, snapshot: Snapshot) -> Row:
    name = thread.id
    place = Place(snapshot.tree.parent(thread) is not None, snapshot.waves.get(name), snapshot.fanouts.get(name))
    found = snapshot.statuses[name]
    return row(thread, found.status, found.control, snapshot.verdicts(thread), place, snapshot.now)


def detail(thread: Thread, snapshot: Snapshot, classify: Callable[[Call], ToolClass | None]) -> Detail:
    return replace(
        texts(thread, classify), question=snapshot.question(thread), startup=price_of_waves([thread], snapshot)
    )

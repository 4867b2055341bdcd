"""The parts of a view, each from a survey."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tower.core import alerts, symptoms
from tower.core.alerts import Alert
from tower.core.events import ToolClass
from tower.core.intents import price_of_waves
from tower.core.orders import Order
from tower.core.rows import Place, row, texts
from tower.core.survey import Survey
from tower.core.symptoms import Thresholds
from tower.core.thread import Call, Thread
from tower.core.views import Detail, PlanUse, Row, Standing


def alerts_of(thread: Thread, own: Row, survey: Survey, burn: int, limits: Thresholds) -> Iterator[Alert]:
    gate, status = survey.gate, survey.status(thread.id)
    yield from alerts.of_thread(thread, status, own.verdicts, survey.question(thread))
    yield from alerts.of_setback(thread, gate.quotas, survey.obeys(thread, "quota"), survey.now)
    yield from symptoms.of_thread(thread, status, gate, burn, limits, survey.now)
    yield from wave_alerts(thread, survey)


def wave_alerts(thread: Thread, survey: Survey) -> Iterator[Alert]:
    gate, status = survey.gate, survey.status(thread.id)
    if fanout := survey.fanouts.get(thread.id):
        if (batch := gate.waves.batches.get(thread.id)) and batch.asked_at:
            asked = survey.questions[thread.id]
            yield Alert("asking", thread.id, asked.text, asked.at, answerable=True)
        if not fanout.affordable:
            yield Alert("budget", thread.id, fanout.forecast, status.since)


def plans(survey: Survey) -> Iterator[PlanUse]:
    for provider, plan in survey.gate.quotas.plans.items():
        # A window that has been reset since holds nothing of what was logged.
        ends = ((w, w.resets_at or plan.at + 60 * (w.minutes or 60)) for w in plan.windows)
        if current := tuple(window for window, end in ends if end > survey.now):
            yield PlanUse(provider, current)


def standing(survey: Survey) -> tuple[Standing, ...]:
    gate = survey.gate
    held = {(held.order.key, held.thread) for held in gate.waiting.values() if held and held.order}
    holds, load = Counter(key for key, _ in held), gate.slots.load()
    attached = any(r.attached and r.listening_at is not None and not r.built_in for r in survey.reaches.values())
    outages = [outage.order for outage in gate.quotas.outages(survey.now) if attached]
    return tuple(
        Standing(
            order,
            top.id if (top := order.scope.top(survey.tree)) else str(order.scope),
            len(survey.live_members(order.scope)) if order in outages else survey.reached[order],
            holds[order.key],
            load[order] if order.kind == "throttle" else _in_use(order, survey),
            gate.pacing.limit(order) if order.auto else order.limit,
            _note(order, survey),
            order in outages or order in gate.rules.in_force,
        )
        for order in (*gate.orders, *outages)
    )


def _in_use(order: Order, survey: Survey) -> int | None:
    match order.kind:
        case "serialize":
            return int(bool(survey.gate.leases.floors.get(order.scope)))
        case "rate":
            return survey.gate.pacing.in_last_minute(order, survey.now)
        case "tools":
            return survey.gate.tools.in_use(order)
    return None


def _note(order: Order, survey: Survey) -> str:
    if order.hours and order not in survey.gate.rules.in_force:
        return "outside its hours"
    return survey.gate.pacing.governors[order.key].why if order.auto else ""


def row_of(thread: Thread, survey: Survey) -> Row:
    name = thread.id
    place = Place(survey.tree.parent(thread) is not None, survey.waves.get(name), survey.fanouts.get(name))
    found = survey.findings[name]
    return row(thread, found.status, found.control, survey.verdicts(thread), place, survey.now)


def detail(thread: Thread, survey: Survey, classify: Callable[[Call], ToolClass | None]) -> Detail:
    return replace(texts(thread, classify), question=survey.question(thread), startup=price_of_waves([thread], survey))

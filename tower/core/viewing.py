"""Turns a survey into views."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tower.core import alerts, allowances, symptoms
from tower.core.alerts import Alert
from tower.core.events import ToolClass
from tower.core.intents import price_of_waves
from tower.core.orders import Order
from tower.core.states import ENDED
from tower.core.survey import Survey
from tower.core.symptoms import Thresholds
from tower.core.text import line
from tower.core.thread import Call, Thread
from tower.core.views import CallView, Detail, File, Overview, PlanUse, Row, Standing, View


def view(survey: Survey, since: float, base: Overview, limits: Thresholds) -> View:
    """Swarms that are live, or were active after `since`. `base` brings what only the caller knows."""
    live = [swarm for swarm in survey.swarms if any(map(survey.is_live, swarm))]
    shown = [
        swarm
        for swarm in survey.swarms
        if any(survey.is_live(t) or t.commands or max(t.active_at, t.born) >= since for t in swarm)
    ]
    threads = [thread for swarm in shown for thread in swarm]
    rows = {thread.id: _row(thread, survey) for thread in threads}
    conflicts = [found for found in survey.conflicts if not rows.keys().isdisjoint(found.threads)]
    budgets, raised = allowances.review(threads, survey.gate.budgets, survey.is_live, survey.now)
    burn = sum(sum(row.burn) for row in rows.values())
    raised += [alert for thread in threads for alert in _alerts(thread, survey, burn, limits)]
    raised += [alerts.of_conflict(found, survey.tree) for found in conflicts if not survey.is_settled(found)]
    raised += [*alerts.of_versions(threads), *symptoms.of_logs(live, base.disks, limits, survey.now)]
    overview = replace(
        base,
        conflicts=tuple(conflicts),
        alerts=tuple(sorted([*base.alerts, *raised], key=alerts.by_urgency)),
        orders=standing(survey),
        allowances=tuple(budgets),
        plans=tuple(_plans(survey)),
        disks=(),
        reaches=tuple(reach for reach in survey.reaches.values() if not reach.built_in),
        older=base.older + len(survey.swarms) - len(shown),
    )
    return View(survey.now, rows, overview)


def _alerts(thread: Thread, survey: Survey, burn: int, limits: Thresholds) -> Iterator[Alert]:
    gate, status = survey.gate, survey.statuses[thread.id]
    yield from alerts.of_thread(thread, status, survey.question(thread))
    yield from alerts.of_setback(thread, gate.quotas, survey.obeys(thread, "quota"), survey.now)
    yield from symptoms.of_thread(thread, status, gate, burn, limits, survey.now)
    if thread.parent and status.state == "done" and "no_answer" in survey.verdicts(thread):
        yield Alert("no_answer", thread.id, "ended without a final answer", status.since)
    if fanout := survey.fanouts.get(thread.id):
        if (batch := gate.waves.batches.get(thread.id)) and batch.asked_at:
            asked = survey.questions[thread.id]
            yield Alert("asking", thread.id, asked.text, asked.at, answerable=True)
        if not fanout.affordable:
            yield Alert("budget", thread.id, fanout.forecast, status.since)


def _plans(survey: Survey) -> Iterator[PlanUse]:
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


def _row(thread: Thread, survey: Survey) -> Row:
    state, reason, since = survey.statuses[thread.id]
    kind, why = survey.controls[thread.id]
    if thread.hold_cost and state in ("held", "queued", "paused"):
        why = f"{why}; {thread.hold_cost}"
    logs = thread.logs.values()
    unread = not (logs or thread.lives or thread.hooked_at or thread.unborn or thread.is_planned)
    return Row(
        id=thread.id,
        parent=thread.parent if survey.tree.parent(thread) else None,
        spawn_call=thread.spawn_call,
        runtime=thread.runtime,
        label=thread.name,
        cwd=thread.cwd,
        model=thread.model,
        born=thread.born,
        state=state,
        unread=unread,
        reason="not read yet" if unread else line(reason),
        since=since,
        control=kind,
        control_reason=why,
        tokens=thread.tokens,
        burn=thread.burn.by_minute(survey.now),
        cost=None if thread.unpriced or not thread.tokens.total else thread.cost,
        context=thread.context,
        context_window=thread.context_window or thread.listed_window,
        files=tuple(File(*entry) for entry in sorted(thread.files.items())),
        log_bytes=thread.log_bytes,
        skipped_lines=sum(log.broken + log.unknown + (log.torn and state in ENDED) for log in logs),
        pid=thread.process.pid if thread.process else None,
        frozen=thread.frozen,
        log_growth=thread.growth.by_minute(survey.now)[-1],
        verdicts=survey.verdicts(thread),
        wave=survey.waves.get(thread.id),
        fanout=survey.fanouts.get(thread.id),
        load=thread.load,
        host_load=thread.host_load,
    )


def detail(thread: Thread, survey: Survey, classify: Callable[[Call], ToolClass | None]) -> Detail:
    setback = thread.retry or thread.ending
    calls = (CallView(c.summary, c.started, c.ended, c.result, classify(c)) for c in thread.calls.values())
    return Detail(
        thread=thread.id,
        task=thread.task or thread.likely_task,
        calls=tuple(calls),
        answer=thread.ending.answer if thread.ending else "",
        error=setback.error if setback else "",
        question=survey.question(thread),
        logs=tuple(line(log.path, 1000) for log in thread.logs.values()),
        commands=thread.commands,
        startup=price_of_waves([thread], survey),
    )

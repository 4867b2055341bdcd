"""Derives every thread's status at one moment, and turns the result into views."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from tower.core import alerts
from tower.core.control import Control, Reach, control
from tower.core.gate import Gate
from tower.core.orders import Order, Scope, covering
from tower.core.states import ENDED, Situation, Status, status
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.views import CallView, Detail, File, Overview, Row, Standing, View


class Survey:
    def __init__(self, gate: Gate, reaches: Iterable[Reach], now: float) -> None:
        self.gate, self.tree, self.now = gate, gate.tree, now
        self.reaches = {reach.runtime: reach for reach in reaches}
        self.swarms = [self.tree.subtree(root) for root in self.tree.roots()]
        self.statuses: dict[str, Status] = {}
        self.controls: dict[str, tuple[Control, str]] = {}
        self._reached: Counter[Order] = Counter()
        holds = {held.thread: held for held in gate.waiting.values() if held}
        at_work: Counter[str | None] = Counter()
        for swarm in self.swarms:
            # Children first: a parent's state depends on whether they have ended.
            for thread in reversed(swarm):
                self.controls[thread.id] = control(thread, self.reaches.get(thread.runtime))
                orders = [order for order in covering(gate.orders, self.tree, thread) if self.obeys(thread, order.kind)]
                around = Situation(orders, holds.get(thread.id), gate.leases.busy(thread.id), at_work[thread.id])
                self.statuses[thread.id] = status(thread, around)
                if self.is_live(thread):
                    self._reached.update(orders)
                    at_work[thread.parent] += 1

    def is_live(self, thread: Thread) -> bool:
        return self.statuses[thread.id].state not in ENDED

    def obeys(self, thread: Thread, kind: str) -> bool:
        return self.controls[thread.id][0] != "watch" or (kind == "kill" and thread.direct)

    def live_members(self, scope: Scope) -> list[Thread]:
        return [thread for thread in scope.members(self.tree) if self.is_live(thread)]

    def view(self, since: float, base: Overview) -> View:
        """Swarms that are live, or were active after `since`. `base` brings what only the caller knows."""
        shown = [
            swarm
            for swarm in self.swarms
            if any(self.is_live(thread) or max(thread.active_at, thread.born) >= since for thread in swarm)
        ]
        threads = [thread for swarm in shown for thread in swarm]
        rows = {thread.id: self._row(thread) for thread in threads}
        conflicts = [found for found in self.tree.writes.conflicts() if not rows.keys().isdisjoint(found.threads)]
        raised = [alert for thread in threads for alert in alerts.of_thread(thread, self.statuses[thread.id])]
        raised += [alerts.of_conflict(conflict, self.tree) for conflict in conflicts]
        raised += alerts.of_versions(threads)
        overview = replace(
            base,
            conflicts=tuple(conflicts),
            alerts=tuple(sorted([*base.alerts, *raised], key=alerts.by_urgency)),
            orders=self.standing(),
            reaches=tuple(self.reaches.values()),
            older=base.older + len(self.swarms) - len(shown),
        )
        return View(self.now, rows, overview)

    def standing(self) -> tuple[Standing, ...]:
        holds = Counter(
            order for order, _ in {(held.order, held.thread) for held in self.gate.waiting.values() if held}
        )
        return tuple(
            Standing(
                order,
                top.id if (top := order.scope.top(self.tree)) else str(order.scope),
                self._reached[order],
                holds[order],
                self.gate.slots_in_use(order) if order.kind in ("throttle", "serialize") else None,
            )
            for order in self.gate.orders
        )

    def _row(self, thread: Thread) -> Row:
        state, reason, since = self.statuses[thread.id]
        kind, why = self.controls[thread.id]
        if thread.hold_cost and state in ("held", "queued", "paused"):
            why = f"{why}; {thread.hold_cost}"
        logs, unread = thread.logs.values(), not (thread.logs or thread.lives or thread.hooked_at or thread.unborn)
        return Row(
            id=thread.id,
            parent=thread.parent if self.tree.parent(thread) else None,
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
            burn=thread.burn.by_minute(self.now),
            cost=None if thread.unpriced or not thread.tokens.total else thread.cost,
            context=thread.context,
            context_window=thread.context_window or thread.listed_window,
            files=tuple(File(*entry) for entry in sorted(thread.files.items())),
            log_bytes=sum(log.size for log in logs),
            skipped_lines=sum(log.broken + log.unknown + (log.torn and state in ENDED) for log in logs),
            pid=thread.process.pid if thread.process else None,
            frozen=thread.frozen,
        )


def detail(thread: Thread) -> Detail:
    setback = thread.retry or thread.ending
    return Detail(
        thread=thread.id,
        task=thread.task,
        calls=tuple(CallView(call.summary, call.started, call.ended, call.result) for call in thread.calls.values()),
        answer=thread.ending.answer if thread.ending else "",
        error=setback.error if setback else "",
        question=thread.question if thread.question and thread.question.ref else None,
        logs=tuple(line(log.path, 1000) for log in thread.logs.values()),
    )

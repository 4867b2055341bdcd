"""Turns snapshots into views, and makes anew only the rows that can have changed."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from math import inf

from msgspec.structs import replace

from tower.core.alerts import budget_usage, kinds, runaway
from tower.core.alerts.budget_usage import BudgetUsage
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Thresholds
from tower.core.burn import IDLE
from tower.core.changes import Changes, Cursor
from tower.core.thread import Thread
from tower.core.view import parts
from tower.core.view.snapshot import Snapshot, Swarm
from tower.core.view.types import Overview, Row, Rows, View

REFRESH = 2.5
"""Seconds after which a row whose figures fade with time is made anew."""
_PACE = 150
"""Threads a second that are gone over for the sake of time alone. In a crowd, quiet ones fade in bigger steps."""
_RECENT = 60.0


class ViewBuilder:
    def __init__(self, changes: Changes) -> None:
        self._changed = Cursor(changes)
        self._behind: dict[str, None] = {}
        self._rows: dict[str, Row] = {}
        self._last: Rows | None = None
        self._renewed: dict[str, None] = {}
        """Since those last rows."""
        self._alerts: dict[str, list[Alert]] = {}
        self._fading: OrderedDict[str, float] = OrderedDict()
        """When each row was made that time alone can change."""
        self._with_caveat: dict[str, Thread] = {}
        self._burn = 0
        self._faded_at = -inf
        self._overwritten: set[str] = set()
        self._basis: object = None
        self._unrest: set[str] = set()
        self._sums: dict[bool, tuple[object, float, list[BudgetUsage], list[Alert]]] = {}
        """What takes a walk over many threads, with its cause and when it is due again; by whether history is shown."""

    def view(self, snapshot: Snapshot, since: float, base: Overview, limits: Thresholds) -> View:
        """Swarms that are live, or were active after `since`. `base` brings what only the caller knows."""
        self._update(snapshot, limits, list(self._fading))
        self._sums.clear()
        view = self._compose(snapshot, since, base, limits)
        rows = {t.id: view.rows[t.id] for swarm in snapshot.swarms for t in swarm if t.id in view.rows}
        return replace(view, rows=rows)

    def glance(self, snapshot: Snapshot, since: float, base: Overview, limits: Thresholds) -> View:
        """The same at a cost that follows what has changed. The rows come in no order, and rates may lag."""
        due = takewhile(lambda name: self._fading[name] <= snapshot.now - REFRESH, self._fading)
        elapsed, self._faded_at = min(max(snapshot.now - self._faded_at, 0), REFRESH), snapshot.now
        self._update(snapshot, limits, list(islice(due, 1 + int(_PACE * elapsed))))
        return self._compose(snapshot, since, base, limits)

    def backlog(self) -> int:
        """How many rows wait to be made anew."""
        self._behind |= dict.fromkeys(self._changed.take())
        return len(self._behind)

    def advance(self, snapshot: Snapshot, limits: Thresholds, most: int) -> None:
        """Does part of the next view's work ahead of it."""
        self._update(snapshot, limits, [], most)

    def _update(self, snapshot: Snapshot, limits: Thresholds, faded: list[str], most: float = inf) -> None:
        changed = [self._behind.popitem()[0] for _ in range(int(min(self.backlog(), most)))]
        stale = [*changed, *faded, *(self._overwritten ^ snapshot.overwritten), *self._unrest]
        outages = snapshot.gate.quotas.outages(snapshot.now)
        self._overwritten, self._unrest = snapshot.overwritten, {*snapshot.questions, *(o.thread for o in outages)}
        if (basis := (dict(snapshot.tree.rulings), limits)) != self._basis:
            self._basis, stale = basis, [*stale, *self._rows]
        names = dict.fromkeys([*stale, *self._unrest])
        self._renewed.update(names)
        threads = [thread for name in names if (thread := self._renew(name, snapshot))]
        for thread in threads:
            row = self._rows[thread.id]
            if raised := list(parts.alerts_of(thread, row, snapshot, self._burn, limits)):
                self._alerts[thread.id] = raised
            if _fades(thread, row, raised, snapshot.now):
                self._fading[thread.id] = snapshot.now
            if any(log.caveat for log in thread.logs.values()):
                self._with_caveat[thread.id] = thread

    def _renew(self, name: str, snapshot: Snapshot) -> Thread | None:
        for kept in (self._alerts, self._fading, self._with_caveat):
            kept.pop(name, None)
        self._burn -= sum(self._rows[name].burn) if name in self._rows else 0
        if (thread := snapshot.tree.threads.get(name)) is None:
            self._rows.pop(name, None)
            return None
        self._rows[name] = parts.row_of(thread, snapshot)
        self._burn += sum(self._rows[name].burn)
        return thread

    def _compose(self, snapshot: Snapshot, since: float, base: Overview, limits: Thresholds) -> View:
        shown = {r: s for r, s in snapshot.by_root.items() if s.live or s.with_commands or s.active_at >= since}
        if len(shown) == len(snapshot.by_root):
            rows = self._last = Rows(self._rows, self._last, self._renewed)
            self._renewed.clear()
        else:
            rows = Rows({name: self._rows[name] for swarm in shown.values() for name in swarm.members})
        conflicts = tuple(found for found in snapshot.conflicts if not rows.keys().isdisjoint(found.threads))
        cause = conflicts, snapshot.gate.orders, snapshot.gate.budgets.spent(), list(shown), self._basis
        known, due, budgets, summed = self._sums.get(since == -inf, (None, 0.0, [], []))
        if known != cause or snapshot.now >= due:
            spenders = {thread.id: thread for thread in self._spenders(snapshot, shown) if thread.id in rows}
            budgets, summed = budget_usage.review(
                [*spenders.values()], snapshot.gate.budgets, snapshot.is_live, snapshot.now
            )
            summed += [
                kinds.of_conflict(c, snapshot.tree) for c in conflicts if not c.is_settled(snapshot.tree.rulings)
            ]
            summed += runaway.of_logs(_growing(snapshot, spenders.values()), base.disks, limits, snapshot.now)
            rest = len(spenders) // _PACE / 3 + min(len(rows) // _PACE / 10, REFRESH)
            self._sums[since == -inf] = cause, snapshot.now + rest, budgets, summed
        raised = [alert for name, own in self._alerts.items() if name in rows for alert in own]
        raised += kinds.of_versions([thread for thread in self._with_caveat.values() if thread.id in rows])
        overview = replace(
            base,
            conflicts=conflicts,
            alerts=tuple(sorted([*base.alerts, *raised, *summed], key=kinds.by_urgency)),
            orders=parts.standing(snapshot),
            allowances=tuple(budgets),
            plans=tuple(parts.plans(snapshot)),
            disks=(),
            reaches=tuple(reach for reach in snapshot.reaches.values() if not reach.built_in),
            older=base.older + len(snapshot.by_root) - len(shown),
        )
        return View(snapshot.now, rows, overview)

    def _spenders(self, snapshot: Snapshot, swarms: dict[str, Swarm]) -> Iterator[Thread]:
        """All that can bear on a budget's pace or its alerts."""
        threads, accounts = snapshot.tree.threads, snapshot.gate.budgets.all()
        yield from (threads[account.top] for account in accounts if account.top in threads)
        yield from (thread for swarm in swarms.values() for thread in swarm.live.values())
        yield from (threads[name] for name in self._fading)
        if any("usd" in account.caps for account in accounts):
            yield from snapshot.tree.select(_is_unpriced)


def _is_unpriced(thread: Thread) -> bool:
    return thread.unpriced


def _fades(thread: Thread, row: Row, raised: list[Alert], now: float) -> bool:
    is_recent = row.burn != IDLE or row.log_growth > 0 or now - max(thread.heard_at, thread.spent_at) < _RECENT
    may_alert = row.state in ("running", "retrying") or bool(thread.commands)
    return is_recent or may_alert or any(alert.kind in ("loop", "quota") for alert in raised)


def _growing(snapshot: Snapshot, threads: Iterable[Thread]) -> list[runaway.Logs]:
    live = {
        root: runaway.Logs(root, [], swarm.members.values()) for root, swarm in snapshot.by_root.items() if swarm.live
    }
    for thread in threads:
        if logs := live.get(snapshot.statuses[thread.id].root):
            logs.growing.append(thread)
    return list(live.values())

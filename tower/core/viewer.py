"""Turns surveys into views, and makes anew only the rows that can have changed."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from math import inf

from msgspec.structs import replace

from tower.core import alerts, allowances, symptoms, viewing
from tower.core.alerts import Alert
from tower.core.allowances import Allowance
from tower.core.burn import IDLE
from tower.core.changes import Changes, Cursor
from tower.core.survey import Survey, Swarm
from tower.core.symptoms import Thresholds
from tower.core.thread import Thread
from tower.core.views import Overview, Row, Rows, View

REFRESH = 2.5
"""Seconds after which a row whose figures fade with time is made anew."""
_PACE = 150
"""Threads a second that are gone over for the sake of time alone. In a crowd, quiet ones fade in bigger steps."""
_RECENT = 60.0


class Viewer:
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
        self._sums: dict[bool, tuple[object, float, list[Allowance], list[Alert]]] = {}
        """What takes a walk over many threads, with its cause and when it is due again; by whether history is shown."""

    def view(self, survey: Survey, since: float, base: Overview, limits: Thresholds) -> View:
        """Swarms that are live, or were active after `since`. `base` brings what only the caller knows."""
        self._update(survey, limits, list(self._fading))
        self._sums.clear()
        view = self._compose(survey, since, base, limits)
        rows = {t.id: view.rows[t.id] for swarm in survey.swarms for t in swarm if t.id in view.rows}
        return replace(view, rows=rows)

    def glance(self, survey: Survey, since: float, base: Overview, limits: Thresholds) -> View:
        """The same at a cost that follows what has changed. The rows come in no order, and rates may lag."""
        due = takewhile(lambda name: self._fading[name] <= survey.now - REFRESH, self._fading)
        elapsed, self._faded_at = min(max(survey.now - self._faded_at, 0), REFRESH), survey.now
        self._update(survey, limits, list(islice(due, 1 + int(_PACE * elapsed))))
        return self._compose(survey, since, base, limits)

    def backlog(self) -> int:
        """How many rows wait to be made anew."""
        self._behind |= dict.fromkeys(self._changed.take())
        return len(self._behind)

    def advance(self, survey: Survey, limits: Thresholds, most: int) -> None:
        """Does part of the next view's work ahead of it."""
        self._update(survey, limits, [], most)

    def _update(self, survey: Survey, limits: Thresholds, faded: list[str], most: float = inf) -> None:
        changed = [self._behind.popitem()[0] for _ in range(int(min(self.backlog(), most)))]
        stale = [*changed, *faded, *(self._overwritten ^ survey.overwritten), *self._unrest]
        outages = survey.gate.quotas.outages(survey.now)
        self._overwritten, self._unrest = survey.overwritten, {*survey.questions, *(o.thread for o in outages)}
        if (basis := (dict(survey.tree.rulings), limits)) != self._basis:
            self._basis, stale = basis, [*stale, *self._rows]
        names = dict.fromkeys([*stale, *self._unrest])
        self._renewed.update(names)
        threads = [thread for name in names if (thread := self._renew(name, survey))]
        for thread in threads:
            row = self._rows[thread.id]
            if raised := list(viewing.alerts_of(thread, row, survey, self._burn, limits)):
                self._alerts[thread.id] = raised
            if _fades(thread, row, raised, survey.now):
                self._fading[thread.id] = survey.now
            if any(log.caveat for log in thread.logs.values()):
                self._with_caveat[thread.id] = thread

    def _renew(self, name: str, survey: Survey) -> Thread | None:
        for kept in (self._alerts, self._fading, self._with_caveat):
            kept.pop(name, None)
        self._burn -= sum(self._rows[name].burn) if name in self._rows else 0
        if (thread := survey.tree.threads.get(name)) is None:
            self._rows.pop(name, None)
            return None
        self._rows[name] = viewing.row_of(thread, survey)
        self._burn += sum(self._rows[name].burn)
        return thread

    def _compose(self, survey: Survey, since: float, base: Overview, limits: Thresholds) -> View:
        shown = {r: s for r, s in survey.by_root.items() if s.live or s.with_commands or s.active_at >= since}
        if len(shown) == len(survey.by_root):
            rows = self._last = Rows(self._rows, self._last, self._renewed)
            self._renewed.clear()
        else:
            rows = Rows({name: self._rows[name] for swarm in shown.values() for name in swarm.members})
        conflicts = tuple(found for found in survey.conflicts if not rows.keys().isdisjoint(found.threads))
        cause = conflicts, survey.gate.orders, survey.gate.budgets.spent(), list(shown), self._basis
        known, due, budgets, summed = self._sums.get(since == -inf, (None, 0.0, [], []))
        if known != cause or survey.now >= due:
            spenders = {thread.id: thread for thread in self._spenders(survey, shown) if thread.id in rows}
            budgets, summed = allowances.review([*spenders.values()], survey.gate.budgets, survey.is_live, survey.now)
            summed += [alerts.of_conflict(c, survey.tree) for c in conflicts if not c.is_settled(survey.tree.rulings)]
            summed += symptoms.of_logs(_growing(survey, spenders.values()), base.disks, limits, survey.now)
            rest = len(spenders) // _PACE / 3 + min(len(rows) // _PACE / 10, REFRESH)
            self._sums[since == -inf] = cause, survey.now + rest, budgets, summed
        raised = [alert for name, own in self._alerts.items() if name in rows for alert in own]
        raised += alerts.of_versions([thread for thread in self._with_caveat.values() if thread.id in rows])
        overview = replace(
            base,
            conflicts=conflicts,
            alerts=tuple(sorted([*base.alerts, *raised, *summed], key=alerts.by_urgency)),
            orders=viewing.standing(survey),
            allowances=tuple(budgets),
            plans=tuple(viewing.plans(survey)),
            disks=(),
            reaches=tuple(reach for reach in survey.reaches.values() if not reach.built_in),
            older=base.older + len(survey.by_root) - len(shown),
        )
        return View(survey.now, rows, overview)

    def _spenders(self, survey: Survey, swarms: dict[str, Swarm]) -> Iterator[Thread]:
        """All that can bear on a budget's pace or its alerts."""
        threads, accounts = survey.tree.threads, survey.gate.budgets.all()
        yield from (threads[account.top] for account in accounts if account.top in threads)
        yield from (thread for swarm in swarms.values() for thread in swarm.live.values())
        yield from (threads[name] for name in self._fading)
        if any("usd" in account.caps for account in accounts):
            yield from survey.tree.select(_is_unpriced)


def _is_unpriced(thread: Thread) -> bool:
    return thread.unpriced


def _fades(thread: Thread, row: Row, raised: list[Alert], now: float) -> bool:
    is_recent = row.burn != IDLE or row.log_growth > 0 or now - max(thread.heard_at, thread.spent_at) < _RECENT
    may_alert = row.state in ("running", "retrying") or bool(thread.commands)
    return is_recent or may_alert or any(alert.kind in ("loop", "quota") for alert in raised)


def _growing(survey: Survey, threads: Iterable[Thread]) -> list[symptoms.Logs]:
    live = {
        root: symptoms.Logs(root, [], swarm.members.values()) for root, swarm in survey.by_root.items() if swarm.live
    }
    for thread in threads:
        if logs := live.get(survey.findings[thread.id].root):
            logs.growing.append(thread)
    return list(live.values())

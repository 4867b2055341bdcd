"""This module turns a host's snapshots into views, and rebuilds only the rows that can have changed."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from tower.core.alerts import budget_usage, providers, runaway, threads
from tower.core.alerts.budget_usage import BudgetUsage
from tower.core.alerts.kinds import Alert, by_urgency
from tower.core.alerts.runaway import SwarmLogs, Thresholds
from tower.core.burn import IDLE
from tower.core.changes import Cursor
from tower.core.conflicts import Conflict
from tower.core.thread import Thread
from tower.core.view import parts
from tower.core.view.snapshot import Snapshot, Swarm
from tower.core.view.types import Overview, Row, Rows, View

ROW_REFRESH_S = 2.5
"""A row whose figures change with time alone, such as its burn, is rebuilt this often."""
_REFRESHED_ROWS_PER_S = 150
"""No more rows than this are rebuilt for the sake of time alone. In a large swarm they change in bigger steps."""
_RECENT_ACTIVITY_S = 60.0


class _OverviewSums(NamedTuple):
    """_OverviewSums are the parts of an overview that take a walk over many threads, and so are kept for a while."""

    inputs: object
    made_at: float
    valid_for: float
    budgets: list[BudgetUsage]
    alerts: list[Alert]


class ViewBuilder:
    """A ViewBuilder keeps the rows and alerts of a host's last view, and derives each new view from them."""

    def __init__(self, changed_threads: Cursor) -> None:
        """The cursor must report each thread whose status differs between two snapshots."""
        self._changed_threads = changed_threads
        self._outdated: dict[str, None] = {}
        self._rows: dict[str, Row] = {}
        self._last_rows: Rows | None = None
        self._rebuilt_since_last_rows: dict[str, None] = {}
        self._alerts: dict[str, list[Alert]] = {}
        self._aging: OrderedDict[str, float] = OrderedDict()
        """This says when each row was built that time alone can change."""
        self._refreshed_at = -inf
        self._of_unknown_version: dict[str, Thread] = {}
        self._burn = 0
        self._overwritten: set[str] = set()
        self._with_gate_alerts: set[str] = set()
        self._settings: object = None
        self._totals: dict[bool, _OverviewSums] = {}
        """One entry is for views with history, and one for views without."""

    def view(self, snapshot: Snapshot, since: float, base: Overview, limits: Thresholds) -> View:
        """Shows the swarms that are live or were active after `since`. `base` has what only the caller knows."""
        self._update(snapshot, limits, list(self._aging))
        self._totals.clear()
        view = self._compose(snapshot, since, base, limits)
        in_tree_order = (thread.id for swarm in snapshot.swarms for thread in swarm)
        return replace(view, rows={name: view.rows[name] for name in in_tree_order if name in view.rows})

    def quick_view(self, snapshot: Snapshot, since: float, base: Overview, limits: Thresholds) -> View:
        """Works like `view`, at a cost that follows what has changed. Rows are in no order, and rates may lag."""
        self._update(snapshot, limits, self._rows_to_refresh(snapshot.now))
        return self._compose(snapshot, since, base, limits)

    def backlog(self) -> int:
        """Returns how many rows wait to be rebuilt."""
        self._outdated |= dict.fromkeys(self._changed_threads.take())
        return len(self._outdated)

    def advance(self, snapshot: Snapshot, limits: Thresholds, most: int) -> None:
        """Does part of the next view's work ahead of it."""
        self._update(snapshot, limits, [], most)

    def drop_gone(self, snapshot: Snapshot) -> None:
        """Frees the rows of threads that have gone, even if nobody asks for a view."""
        self.backlog()
        for name in [name for name in self._outdated if name not in snapshot.statuses]:
            del self._outdated[name]
            self._drop_row(name)
        self._last_rows = None
        self._rebuilt_since_last_rows.clear()
        self._totals.clear()

    def _rows_to_refresh(self, now: float) -> list[str]:
        elapsed = min(max(now - self._refreshed_at, 0), ROW_REFRESH_S)
        self._refreshed_at = now
        due: list[str] = []
        for name, built_at in self._aging.items():
            # A time in the future means that the clock has been set back.
            if 0 <= now - built_at < ROW_REFRESH_S or len(due) > _REFRESHED_ROWS_PER_S * elapsed:
                break
            due.append(name)
        return due

    def _update(self, snapshot: Snapshot, limits: Thresholds, aged: list[str], most: float = inf) -> None:
        changed = [self._outdated.popitem()[0] for _ in range(int(min(self.backlog(), most)))]
        stale = [*changed, *aged, *(self._overwritten ^ snapshot.overwritten), *self._with_gate_alerts]
        self._overwritten = snapshot.overwritten
        self._with_gate_alerts = set(snapshot.questions)
        stale += self._with_gate_alerts
        settings = snapshot.tree.rulings, limits
        if settings != self._settings:
            self._settings = settings
            stale += self._rows
        names = dict.fromkeys(stale)
        self._rebuilt_since_last_rows.update(names)
        # All rows come before any alert, since an alert on a loop gives its thread's share of the total burn.
        rebuilt = [thread for name in names if (thread := self._rebuild_row(name, snapshot))]
        for thread in rebuilt:
            row = self._rows[thread.id]
            alerts = list(parts.alerts_of(thread, row, snapshot, self._burn, limits))
            if alerts:
                self._alerts[thread.id] = alerts
            if _changes_with_time(thread, row, alerts, snapshot.now):
                self._aging[thread.id] = snapshot.now
            if any(log.caveat for log in thread.logs.values()):
                self._of_unknown_version[thread.id] = thread

    def _drop_row(self, name: str) -> None:
        self._drop_derived(name)
        self._rows.pop(name, None)

    def _drop_derived(self, name: str) -> None:
        for by_thread in (self._alerts, self._aging, self._of_unknown_version):
            by_thread.pop(name, None)
        if name in self._rows:
            self._burn -= sum(self._rows[name].burn)

    def _rebuild_row(self, name: str, snapshot: Snapshot) -> Thread | None:
        thread = snapshot.tree.threads.get(name)
        if thread is None:
            self._drop_row(name)
            return None
        self._drop_derived(name)
        self._rows[name] = parts.row_of(thread, snapshot)
        self._burn += sum(self._rows[name].burn)
        return thread

    def _compose(self, snapshot: Snapshot, since: float, base: Overview, limits: Thresholds) -> View:
        shown = {
            root: swarm
            for root, swarm in snapshot.by_root.items()
            if swarm.live or swarm.with_commands or swarm.active_at >= since or snapshot.statuses[root].is_open
        }
        if len(shown) == len(snapshot.by_root):
            rows = self._last_rows = Rows(self._rows, self._last_rows, self._rebuilt_since_last_rows)
            self._rebuilt_since_last_rows.clear()
        else:
            rows = Rows({name: self._rows[name] for swarm in shown.values() for name in swarm.members})
        conflicts = tuple(found for found in snapshot.conflicts if not rows.keys().isdisjoint(found.threads))

        inputs = conflicts, snapshot.orders, snapshot.gate.cap_crossings, list(shown), self._settings
        has_history = since == -inf
        totals = self._totals.get(has_history)
        if totals is None or totals.inputs != inputs or not 0 <= snapshot.now - totals.made_at < totals.valid_for:
            totals = self._totals[has_history] = self._add_up(snapshot, shown, rows, conflicts, base, limits, inputs)

        alerts = [*base.alerts, *(alert for name, own in self._alerts.items() if name in rows for alert in own)]
        alerts += threads.of_versions([thread for thread in self._of_unknown_version.values() if thread.id in rows])
        alerts += totals.alerts
        alerts += parts.shared_hold_alerts(snapshot)
        overview = replace(
            base,
            conflicts=conflicts,
            alerts=tuple(sorted(alerts, key=by_urgency)),
            orders=parts.order_statuses(snapshot),
            budgets=tuple(totals.budgets),
            subscriptions=tuple(parts.subscription_usage(snapshot)),
            disks=(),
            hooks=tuple(status for status in snapshot.surroundings.hooks if not status.built_in),
            older=base.older + len(snapshot.by_root) - len(shown),
        )
        return View(snapshot.now, rows, overview)

    def _add_up(
        self,
        snapshot: Snapshot,
        shown: dict[str, Swarm],
        rows: Rows,
        conflicts: tuple[Conflict, ...],
        base: Overview,
        limits: Thresholds,
        inputs: object,
    ) -> _OverviewSums:
        spenders = [thread for thread in dict.fromkeys(self._spenders(snapshot, shown)) if thread.id in rows]
        daily = [account for account in snapshot.gate.accounts.values() if not account.top]
        budgets, alerts = budget_usage.review(spenders, snapshot.accounts_of, snapshot.is_live, snapshot.now, daily)
        unsettled = (conflict for conflict in conflicts if not conflict.is_settled(snapshot.tree.rulings))
        alerts += [threads.of_conflict(conflict, snapshot.tree) for conflict in unsettled]
        alerts += providers.missed_by_orders(snapshot.orders, spenders, snapshot.tree, snapshot.is_live)
        alerts += runaway.of_logs(_live_logs(snapshot, spenders), base.disks, limits, snapshot.now)
        # The more threads this took, the longer it is kept.
        valid_for = len(spenders) // _REFRESHED_ROWS_PER_S / 3
        valid_for += min(len(rows) // _REFRESHED_ROWS_PER_S / 10, ROW_REFRESH_S)
        return _OverviewSums(inputs, snapshot.now, valid_for, budgets, alerts)

    def _spenders(self, snapshot: Snapshot, swarms: dict[str, Swarm]) -> Iterator[Thread]:
        """Yields every thread that can bear on a budget's pace or on its alerts."""
        known = snapshot.tree.threads
        accounts = snapshot.gate.accounts.values()
        yield from (known[account.top] for account in accounts if account.top in known)
        yield from (thread for swarm in swarms.values() for thread in swarm.live.values())
        yield from (known[name] for name in self._aging)
        if any("usd" in account.caps for account in accounts):
            yield from snapshot.tree.select(_is_unpriced)


def _is_unpriced(thread: Thread) -> bool:
    return thread.unpriced or bool(thread.cost_doubt)


def _changes_with_time(thread: Thread, row: Row, alerts: list[Alert], now: float) -> bool:
    has_rates = row.burn != IDLE or row.log_growth > 0
    is_recent = now - max(thread.heard_at, thread.spent_at) < _RECENT_ACTIVITY_S
    may_alert = row.state in ("running", "retrying") or bool(thread.commands)
    return has_rates or is_recent or may_alert or any(alert.kind in ("loop", "quota") for alert in alerts)


def _live_logs(snapshot: Snapshot, growing: Iterable[Thread]) -> list[SwarmLogs]:
    live = {root: SwarmLogs(root, [], swarm.members.values()) for root, swarm in snapshot.by_root.items() if swarm.live}
    for thread in growing:
        if logs := live.get(snapshot.statuses[thread.id].root):
            logs.growing.append(thread)
    return list(live.values())

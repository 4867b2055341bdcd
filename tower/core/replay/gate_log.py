"""This module records what the gate did, as events.

A limit can span swarms, so a replay cannot work its effects out again.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tower.core.alerts import budget_usage
from tower.core.alerts.budget_usage import WARNING_FILL, BudgetUsage
from tower.core.alerts.kinds import Alert
from tower.core.burn import WINDOW_MINUTES
from tower.core.changes import Cursor
from tower.core.effects import RecordEvent
from tower.core.events import Event, recorded
from tower.core.export_policy import Public
from tower.core.gate_status import AccountStatus
from tower.core.orders.types import Kill, Order, covering
from tower.core.states import FREE, Restraint
from tower.core.thread import Thread
from tower.core.view import parts
from tower.core.view.fanout import Fanout
from tower.core.view.snapshot import Snapshot, Swarm
from tower.core.view.types import OrderStatus

_PACE_WINDOW_S = 60 * (WINDOW_MINUTES + 1)
"""A thread that has been over for longer than this has no part in a budget's pace."""


class Note(Event, frozen=True):
    """A Note is an event that only recordings hold. A tree never sees one."""


@recorded
class Restrained(Note, frozen=True):
    """Restrained says what the gate does to a thread from now on, until the next such note."""

    restraint: Restraint = FREE
    wave: int | None = None
    fanout: Fanout | None = None


@recorded
class Governed(Note, frozen=True):
    """Governed lists the orders on the swarm of this root from now on. With `unwatched`, the daemon has stopped."""

    orders: tuple[OrderStatus, ...] = ()
    allowances: tuple[BudgetUsage, ...] = ()
    alerts: tuple[Alert, ...] = ()
    unwatched: bool = False


@recorded
class Ruled(Note, frozen=True):
    """Ruled says that the operator accepted or repaired this thread's work, or a file that it wrote."""

    subject: Public
    kind: Literal["accept", "revert", "recover"]


class _ThreadEntry(NamedTuple):
    """A _ThreadEntry is what was last noted about a thread."""

    restraint: Restraint = FREE
    wave: int | None = None
    fanout: Fanout | None = None


_NOTHING_ON_THREAD = _ThreadEntry()
_NOTHING_ON_SWARM: tuple[object, ...] = (), (), ()


class GateLog:
    """A GateLog compares each snapshot with the one before, and makes a note of what the gate now does differently."""

    def __init__(self, changed_threads: Cursor) -> None:
        self._changed_threads = changed_threads
        self._threads: dict[str, _ThreadEntry] = {}
        self._swarms: dict[str, tuple[object, ...]] = {}
        self._restrained: set[str] = set()
        self._live_roots: set[str] = set()

    @property
    def has_restraints(self) -> bool:
        return bool(self._restrained)

    def take(self, snapshot: Snapshot) -> list[RecordEvent]:
        were_live = self._live_roots
        self._live_roots = {root for root, swarm in snapshot.by_root.items() if swarm.live}
        # A swarm that had already ended when the daemon first saw it gets no notes.
        watched = self._live_roots | were_live | self._swarms.keys()
        roots = dict.fromkeys(root for root in snapshot.by_root if root in watched)
        notes: list[Note] = []
        for name in self._changed_threads.take():
            if name not in snapshot.statuses:
                self._threads.pop(name, None)
                self._swarms.pop(name, None)
                self._restrained.discard(name)
            elif snapshot.statuses[name].root in roots:
                notes += self._of_thread(snapshot.tree.threads[name], snapshot)
        orders = parts.order_statuses(snapshot)
        for root in roots:
            notes += self._of_swarm(root, orders, snapshot)
        tree = snapshot.tree
        return [RecordEvent(tree.recorded_root(tree.threads[note.thread]).id, note) for note in notes]

    def _of_thread(self, thread: Thread, snapshot: Snapshot) -> Iterator[Note]:
        name = thread.id
        # A plan's own waves are in its journal, so only those of an order are noted.
        has_plan_wave = thread.is_planned and thread.parent not in snapshot.wave_progress
        wave = None if has_plan_wave else snapshot.waves.get(name)
        fanout = snapshot.fanouts.get(name) if name in snapshot.wave_progress else None
        entry = _ThreadEntry(_relevant_restraint(thread, snapshot), wave, fanout)
        if entry == self._threads.get(name, _NOTHING_ON_THREAD):
            return
        self._threads[name] = entry
        if entry.restraint == FREE:
            self._restrained.discard(name)
        else:
            self._restrained.add(name)
        yield Restrained(name, snapshot.now, *entry)

    def _of_swarm(self, root: str, all_orders: tuple[OrderStatus, ...], snapshot: Snapshot) -> Iterator[Note]:
        swarm = snapshot.by_root[root]
        outages = [outage for outage in snapshot.outages if outage.thread in swarm.members]
        quota_holds = [outage.order for outage in outages]
        orders = tuple(entry for entry in all_orders if entry.order in quota_holds or _is_noted(entry, swarm, snapshot))
        if not swarm.live:
            # Its part in an order is over, and the counts of other swarms are no news about it.
            orders = tuple(OrderStatus.unenforced(entry.order, entry.target) for entry in orders)
        budgets, alerts = _budgets_of(swarm, snapshot)
        for name in snapshot.fanouts:
            if name in swarm.members:
                alerts += parts.wave_alerts(swarm.members[name], snapshot)
        for outage in outages:
            alerts += parts.provider_alerts(swarm.members[outage.thread], snapshot)

        # Figures and wording change all the time, so only a whole percent or another first word makes a new note.
        fills = tuple((budget.thread, budget.measure, budget.cap, int(100 * budget.fill)) for budget in budgets)
        gist = orders, fills, tuple((alert.kind, alert.thread, alert.message.split()[0]) for alert in alerts)
        if gist != self._swarms.get(root, _NOTHING_ON_SWARM):
            self._swarms[root] = gist
            past_alerts = tuple(replace(alert, answerable=False) for alert in alerts)
            yield Governed(root, snapshot.now, orders, tuple(budgets), past_alerts)


def _is_noted(entry: OrderStatus, swarm: Swarm, snapshot: Snapshot) -> bool:
    """The default budget is left out, since its count of threads would make a note at every start and end."""
    is_given = entry.order.source in ("operator", "config")
    return is_given and entry.active and _covers_any(entry.order, swarm, snapshot)


def _covers_any(order: Order, swarm: Swarm, snapshot: Snapshot) -> bool:
    if order.scope.kind == "thread" and not isinstance(order, Kill):
        top = order.scope.top(snapshot.tree)
        return top is not None and top.id in swarm.members
    return any(covering([order], snapshot.tree, thread) for thread in swarm.members.values())


def _budgets_of(swarm: Swarm, snapshot: Snapshot) -> tuple[list[BudgetUsage], list[Alert]]:
    accounts = [account for account in snapshot.gate.accounts.values() if account.top in swarm.members]
    if not any(map(_is_notable, accounts)):
        return [], []
    always = {*swarm.live, *(account.top for account in accounts)}
    since = snapshot.now - _PACE_WINDOW_S
    spenders = [
        each
        for each in swarm.members.values()
        if each.active_at > since or each.unpriced or each.cost_doubt or each.id in always
    ]
    budgets, alerts = budget_usage.review(spenders, snapshot.accounts_of, snapshot.is_live, snapshot.now)
    return [budget for budget in budgets if budget.fill >= WARNING_FILL or not budget.default], alerts


def _is_notable(account: AccountStatus) -> bool:
    return account.order.source != "default" or bool(account.denials) or account.fill >= WARNING_FILL


def _relevant_restraint(thread: Thread, snapshot: Snapshot) -> Restraint:
    """Keeps only what bears on the thread's state. Otherwise every step of every thread would make a note."""
    restraint = snapshot.statuses[thread.id].restraint
    if not (thread.in_turn or restraint.hold or snapshot.is_live(thread)):
        return FREE
    if thread.lives and not (restraint.kill or restraint.pause or restraint.hold or restraint.spent):
        return replace(restraint, busy=False)
    return restraint


def releases(notes: list[Event], at: float) -> list[Event]:
    """Returns the notes that end a daemon's holds. One that was killed could not write them itself."""
    threads = {note.thread: note for note in notes if isinstance(note, Restrained)}
    swarms = {note.thread: note for note in notes if isinstance(note, Governed)}
    released: list[Event] = []
    for name, last in threads.items():
        if last.restraint != FREE:
            released.append(Restrained(name, at, wave=last.wave, fanout=last.fanout))
    for name, governed in swarms.items():
        if any(entry.reaches for entry in governed.orders):
            released.append(Governed(name, at, unwatched=True))
    return released

"""What the gate did, as events. A limit can span swarms, so its effects are recorded and never worked out again."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from tower.core.alerts import budget_usage, kinds
from tower.core.alerts.budget_usage import WARNING, BudgetUsage
from tower.core.alerts.kinds import Alert
from tower.core.burn import MINUTES
from tower.core.changes import Changes, Cursor
from tower.core.events import Event, recorded
from tower.core.export_policy import Public
from tower.core.orders.types import Order, covering
from tower.core.states import FREE, Restraint
from tower.core.thread import Thread
from tower.core.view import parts
from tower.core.view.fanout import Fanout
from tower.core.view.snapshot import Snapshot
from tower.core.view.types import OrderStatus


class Note(Event, frozen=True):
    """A tree takes no notice of one."""


@recorded
class Restrained(Note, frozen=True):
    """From now on, until the next of these."""

    restraint: Restraint = FREE
    wave: int | None = None
    fanout: Fanout | None = None


@recorded
class Governed(Note, frozen=True):
    """The orders on the swarm of this root, from now on. With `unwatched`, the daemon has stopped."""

    orders: tuple[OrderStatus, ...] = ()
    allowances: tuple[BudgetUsage, ...] = ()
    alerts: tuple[Alert, ...] = ()
    unwatched: bool = False


@recorded
class Ruled(Note, frozen=True):
    """On this thread's work, or on a file that it wrote."""

    subject: Public
    kind: Literal["accept", "revert", "recover"]


_PACED = 60 * (MINUTES + 1)
"""A thread that has been over for longer has no part in a budget's pace."""
_UNRESTRAINED = FREE, None, None
_UNGOVERNED: tuple[object, ...] = (), (), ()


class GateLog:
    """Notes what differs from the snapshot before."""

    def __init__(self, changes: Changes) -> None:
        self._changed = Cursor(changes)
        self._threads: dict[str, tuple[Restraint, int | None, Fanout | None]] = {}
        self._swarms: dict[str, tuple[object, ...]] = {}
        self._restrained: set[str] = set()
        self._live: set[str] = set()
        """The roots of the swarms that were live at the last snapshot."""

    @property
    def has_restraints(self) -> bool:
        return bool(self._restrained)

    def take(self, snapshot: Snapshot) -> list[Event]:
        standing, before = parts.standing(snapshot), self._live
        self._live = {root for root, swarm in snapshot.by_root.items() if swarm.live}
        roots = {
            root: None for root in snapshot.by_root if root in self._live or root in before or root in self._swarms
        }
        notes: list[Event] = []
        for name in self._changed.take():
            if name not in snapshot.statuses:
                self._threads.pop(name, None)
                self._restrained.discard(name)
            elif snapshot.statuses[name].root in roots:
                notes += self._of_thread(snapshot.tree.threads[name], snapshot)
        return notes + [note for root in roots for note in self._of_swarm(root, standing, snapshot)]

    def _of_thread(self, thread: Thread, snapshot: Snapshot) -> Iterator[Event]:
        name, waves = thread.id, snapshot.gate.waves.batches
        # A plan's own waves are in its journal.
        wave = snapshot.waves.get(name) if thread.parent in waves or not thread.is_planned else None
        noted = _telling(thread, snapshot), wave, snapshot.fanouts.get(name) if name in waves else None
        if noted != self._threads.get(name, _UNRESTRAINED):
            self._threads[name] = noted
            (self._restrained.discard if noted[0] == FREE else self._restrained.add)(name)
            yield Restrained(name, snapshot.now, *noted)

    def _of_swarm(self, root: str, standing: tuple[OrderStatus, ...], snapshot: Snapshot) -> Iterator[Event]:
        gate, names = snapshot.gate, snapshot.by_root[root].members
        outages = [outage for outage in gate.quotas.outages(snapshot.now) if outage.thread in names]
        held = [outage.order for outage in outages]
        # The default budget covers everything, and its count of threads would be a note at each start and end.
        given = (entry for entry in standing if entry.order.source != "default")
        orders = tuple(entry for entry in given if entry.order in held or _covers(entry.order, root, snapshot))
        accounts = [account for account in gate.budgets.all() if account.top in names]
        budgets: list[BudgetUsage] = []
        raised: list[Alert] = []
        if any(account.order.source != "default" or account.denied or account.fill >= WARNING for account in accounts):
            kept, since = {*snapshot.by_root[root].live, *(account.top for account in accounts)}, snapshot.now - _PACED
            spenders = [t for t in names.values() if t.active_at > since or t.unpriced or t.id in kept]
            budgets, raised = budget_usage.review(spenders, gate.budgets, snapshot.is_live, snapshot.now)
            budgets = [budget for budget in budgets if budget.fill >= WARNING or not budget.default]
        raised += [a for name in snapshot.fanouts if name in names for a in parts.wave_alerts(names[name], snapshot)]
        for thread in (snapshot.tree.threads[outage.thread] for outage in outages):
            raised += kinds.of_setback(thread, gate.quotas, snapshot.obeys(thread, "quota"), snapshot.now)
        if root not in self._live:
            # Its part in an order is over, and the counts of other swarms are no news of it.
            orders = tuple(
                OrderStatus(entry.order, entry.target, 0, 0, None, entry.order.limit, "") for entry in orders
            )
        fills = tuple((budget.thread, budget.measure, budget.cap, int(100 * budget.fill)) for budget in budgets)
        gist = orders, fills, tuple((alert.kind, alert.thread, alert.message.split()[0]) for alert in raised)
        if gist != self._swarms.get(root, _UNGOVERNED):
            self._swarms[root] = gist
            silent = tuple(replace(alert, answerable=False) for alert in raised)
            yield Governed(root, snapshot.now, orders, tuple(budgets), silent)


def _covers(order: Order, root: str, snapshot: Snapshot) -> bool:
    if order not in snapshot.gate.rules.in_force:
        return False
    members = snapshot.by_root[root].members
    if order.scope.kind == "thread" and order.kind != "kill":
        return (top := order.scope.top(snapshot.tree)) is not None and top.id in members
    return any(covering([order], snapshot.tree, thread) for thread in members.values())


def _telling(thread: Thread, snapshot: Snapshot) -> Restraint:
    """Only what bears on its state. Each step of each thread would otherwise be a note."""
    around = snapshot.statuses[thread.id].restraint
    if not (thread.in_turn or around.hold or snapshot.is_live(thread)):
        return FREE
    is_free = thread.lives and not (around.kill or around.pause or around.hold or around.spent)
    return replace(around, busy=False) if is_free else around


def releases(notes: list[Event], at: float) -> list[Event]:
    """A daemon that stops holds nothing any more, and one that was killed cannot say so."""
    threads = {note.thread: note for note in notes if isinstance(note, Restrained)}
    swarms = {note.thread: note for note in notes if isinstance(note, Governed)}
    return [
        *(
            Restrained(name, at, wave=note.wave, fanout=note.fanout)
            for name, note in threads.items()
            if note.restraint != FREE
        ),
        *(Governed(name, at, unwatched=True) for name, note in swarms.items() if any(s.reaches for s in note.orders)),
    ]

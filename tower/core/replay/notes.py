"""What the gate did, as events. A limit can span swarms, so its effects are recorded and never worked out again."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from tower.core import alerts, allowances, viewing
from tower.core.alerts import Alert
from tower.core.allowances import WARNING, Allowance
from tower.core.burn import MINUTES
from tower.core.changes import Changes, Cursor
from tower.core.events import Event
from tower.core.fanout import Fanout
from tower.core.orders import Order, covering
from tower.core.states import FREE, Restraint
from tower.core.survey import Survey
from tower.core.thread import Thread
from tower.core.views import Standing


class Note(Event, frozen=True):
    """A tree takes no notice of one."""


class Restrained(Note, frozen=True):
    """From now on, until the next of these."""

    restraint: Restraint = FREE
    wave: int | None = None
    fanout: Fanout | None = None


class Governed(Note, frozen=True):
    """The orders on the swarm of this root, from now on. With `unwatched`, the daemon has stopped."""

    orders: tuple[Standing, ...] = ()
    allowances: tuple[Allowance, ...] = ()
    alerts: tuple[Alert, ...] = ()
    unwatched: bool = False


class Ruled(Note, frozen=True):
    """On this thread's work, or on a file that it wrote."""

    subject: str
    kind: Literal["accept", "revert", "recover"]


_PACED = 60 * (MINUTES + 1)
"""A thread that has been over for longer has no part in a budget's pace."""
_UNRESTRAINED = FREE, None, None
_UNGOVERNED: tuple[object, ...] = (), (), ()


class Minutes:
    """Notes what differs from the survey before."""

    def __init__(self, changes: Changes) -> None:
        self._changed = Cursor(changes)
        self._threads: dict[str, tuple[Restraint, int | None, Fanout | None]] = {}
        self._swarms: dict[str, tuple[object, ...]] = {}
        self._restrained: set[str] = set()
        self._live: set[str] = set()
        """The roots of the swarms that were live at the last survey."""

    @property
    def has_restraints(self) -> bool:
        return bool(self._restrained)

    def take(self, survey: Survey) -> list[Event]:
        standing, before = viewing.standing(survey), self._live
        self._live = {root for root, swarm in survey.by_root.items() if swarm.live}
        roots = {root: None for root in survey.by_root if root in self._live or root in before or root in self._swarms}
        notes: list[Event] = []
        for name in self._changed.take():
            if name not in survey.findings:
                self._threads.pop(name, None)
                self._restrained.discard(name)
            elif survey.findings[name].root in roots:
                notes += self._of_thread(survey.tree.threads[name], survey)
        return notes + [note for root in roots for note in self._of_swarm(root, standing, survey)]

    def _of_thread(self, thread: Thread, survey: Survey) -> Iterator[Event]:
        name, waves = thread.id, survey.gate.waves.batches
        # A plan's own waves are in its journal.
        wave = survey.waves.get(name) if thread.parent in waves or not thread.is_planned else None
        noted = _telling(thread, survey), wave, survey.fanouts.get(name) if name in waves else None
        if noted != self._threads.get(name, _UNRESTRAINED):
            self._threads[name] = noted
            (self._restrained.discard if noted[0] == FREE else self._restrained.add)(name)
            yield Restrained(name, survey.now, *noted)

    def _of_swarm(self, root: str, standing: tuple[Standing, ...], survey: Survey) -> Iterator[Event]:
        gate, names = survey.gate, survey.by_root[root].members
        outages = [outage for outage in gate.quotas.outages(survey.now) if outage.thread in names]
        held = [outage.order for outage in outages]
        # The default budget covers everything, and its count of threads would be a note at each start and end.
        given = (entry for entry in standing if entry.order.source != "default")
        orders = tuple(entry for entry in given if entry.order in held or _covers(entry.order, root, survey))
        accounts = [account for account in gate.budgets.all() if account.top in names]
        budgets: list[Allowance] = []
        raised: list[Alert] = []
        if any(account.order.source != "default" or account.denied or account.fill >= WARNING for account in accounts):
            kept, since = {*survey.by_root[root].live, *(account.top for account in accounts)}, survey.now - _PACED
            spenders = [t for t in names.values() if t.active_at > since or t.unpriced or t.id in kept]
            budgets, raised = allowances.review(spenders, gate.budgets, survey.is_live, survey.now)
            budgets = [budget for budget in budgets if budget.fill >= WARNING or not budget.default]
        raised += [a for name in survey.fanouts if name in names for a in viewing.wave_alerts(names[name], survey)]
        for thread in (survey.tree.threads[outage.thread] for outage in outages):
            raised += alerts.of_setback(thread, gate.quotas, survey.obeys(thread, "quota"), survey.now)
        if root not in self._live:
            # Its part in an order is over, and the counts of other swarms are no news of it.
            orders = tuple(Standing(entry.order, entry.target, 0, 0, None, entry.order.limit, "") for entry in orders)
        fills = tuple((budget.thread, budget.measure, budget.cap, int(100 * budget.fill)) for budget in budgets)
        gist = orders, fills, tuple((alert.kind, alert.thread, alert.message.split()[0]) for alert in raised)
        if gist != self._swarms.get(root, _UNGOVERNED):
            self._swarms[root] = gist
            silent = tuple(replace(alert, answerable=False) for alert in raised)
            yield Governed(root, survey.now, orders, tuple(budgets), silent)


def _covers(order: Order, root: str, survey: Survey) -> bool:
    if order not in survey.gate.rules.in_force:
        return False
    members = survey.by_root[root].members
    if order.scope.kind == "thread" and order.kind != "kill":
        return (top := order.scope.top(survey.tree)) is not None and top.id in members
    return any(covering([order], survey.tree, thread) for thread in members.values())


def _telling(thread: Thread, survey: Survey) -> Restraint:
    """Only what bears on its state. Each step of each thread would otherwise be a note."""
    around = survey.findings[thread.id].restraint
    if not (thread.in_turn or around.hold or survey.is_live(thread)):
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

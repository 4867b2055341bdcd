"""Derives each snapshot from the one before, and looks again only at the threads whose status can have changed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from tower.core.changes import Changes, Cursor
from tower.core.control import HookStatus, control
from tower.core.gate.gate import Gate
from tower.core.orders.types import Order, first
from tower.core.startup import Startups
from tower.core.states import ENDED, FREE, Hold, Restraint, status
from tower.core.thread import Thread
from tower.core.view import fanout, questions
from tower.core.view.fanout import Fanout
from tower.core.view.snapshot import Snapshot, Swarm, ThreadStatus, obeys


class _Gated(NamedTuple):
    """What the gate is doing to single threads. It is small, and so is compared as a whole."""

    holds: Mapping[str, Hold]
    busy: Mapping[str, bool]
    spawning: Mapping[str, bool]
    fanouts: Mapping[str, Fanout]
    waves: Mapping[str, int]


class StatusTracker:
    def __init__(self, gate: Gate, startups: Startups) -> None:
        self._gate, self._tree, self._startups = gate, gate.tree, startups
        self.changes = Changes()
        """The threads that have been looked at again, or have gone."""
        self._touched = Cursor(gate.tree.changes)
        self._stale: dict[str, None] = {}
        self._statuses: dict[str, ThreadStatus] = {}
        self._is_lent = False
        """A snapshot that may still be in use has these statuses."""
        self._swarms: dict[str, Swarm] = {}
        self._reached: Counter[Order] = Counter()
        self._at_work: Counter[str | None] = Counter()
        self._governable: set[str] = set()
        """Those whose status an order can change."""
        self._reaches: dict[str, HookStatus] = {}
        self._gated = _Gated({}, {}, {}, {}, {})
        self._limits: object = None

    def advance(self, reaches: Iterable[HookStatus], now: float, most: float) -> bool:
        """Does part of the next snapshot's work ahead of it. True if some is left."""
        by_runtime, fanouts = {reach.runtime: reach for reach in reaches}, self._fanouts(now)
        stale = self._stale
        stale |= dict.fromkeys([*self._by_events(), *self._by_hooks(by_runtime), *self._by_gate(*fanouts)])
        if stale and self._is_lent:
            self._statuses, self._reached, self._is_lent = self._statuses.copy(), self._reached.copy(), False
        while stale and (most := most - 1) >= 0:
            # Children mostly come first, and a parent's state depends on whether they have ended.
            stale |= dict.fromkeys(self._look_at(stale.popitem()[0]))
        return bool(stale)

    def snapshot(self, reaches: Iterable[HookStatus], rules: Iterable[Order], now: float) -> Snapshot:
        by_runtime = {reach.runtime: reach for reach in reaches}
        self.advance(by_runtime.values(), now, inf)
        fanouts, waves, self._is_lent = self._gated.fanouts, self._gated.waves, True
        asked = {asked.thread: asked for asked in reversed([*questions.pending(self._gate, fanouts, now)])}
        return Snapshot(
            self._gate, self._startups, list(rules), by_runtime, now, self._statuses, self._reached, fanouts, waves,
            asked, self._swarms,
        )  # fmt: skip

    def _fanouts(self, now: float) -> tuple[dict[str, Fanout], dict[str, int]]:
        gate, tree = self._gate, self._tree
        fanouts, waves = {}, dict(gate.waves.numbers)
        for name in (name for name in gate.waves.batches if name in tree.threads):
            fanouts[name], foreseen = fanout.of_parent(tree.threads[name], gate, self._startups, now)
            waves |= foreseen
        for plan in tree.select(_is_planned):
            if tree.parent(plan) is None and plan.id not in fanouts and (tasks := tree.children(plan)):
                fanouts[plan.id] = fanout.of_plan(tasks)
                waves |= {task.id: task.planned_wave or 0 for task in tasks}
        return fanouts, waves

    def _by_events(self) -> Iterator[str]:
        yield from (touched := self._touched.take())
        if touched and any(order.scope.kind == "model" for order in self._gate.orders):
            # Before its first reply a child is taken to use its parent's model.
            yield from (name for name in self._governable if name in self._tree.threads and not self._model(name))

    def _model(self, name: str) -> str | None:
        return self._tree.threads[name].model

    def _by_hooks(self, reaches: dict[str, HookStatus]) -> Iterable[str]:
        before, self._reaches = self._reaches, {name: replace(r, heard_at=None) for name, r in reaches.items()}
        return () if before == self._reaches else self._tree.threads

    def _by_gate(self, fanouts: dict[str, Fanout], waves: dict[str, int]) -> Iterator[str]:
        gate, tree = self._gate, self._tree
        held = [held for held in gate.waiting.values() if held]
        holds = {h.thread: Hold.of(h) for h in (*held, *(hold for _, hold in reversed([*gate.tools.pending()])))}
        callers = (tree.threads[hold.thread].parent for hold in held if hold.ticket.step == "spawn")
        busy = (name for name, activity in gate.leases.activities.items() if activity.busy)
        before = self._gated
        self._gated = _Gated(
            holds, dict.fromkeys(busy, True), dict.fromkeys(filter(None, callers), True), fanouts, waves
        )
        for old, new in zip(before, self._gated, strict=True):
            yield from _differing(old, new)
        for name in _differing(before.fanouts, fanouts):
            yield from (child.id for child in tree.children(tree.threads[name])) if name in tree.threads else ()
        if (limits := (gate.rules.in_force, gate.budgets.spent())) != self._limits:
            self._limits, self._reached = limits, +self._reached
            yield from self._governable

    def _look_at(self, name: str) -> list[str]:
        """Returns the parents for which this changes the number of children at work."""
        self.changes.touch(name)
        thread, before = self._tree.threads.get(name), self._statuses.get(name)
        if before:
            self._strike(name, before)
        if thread:
            self._enter(thread, self._find(thread))
        old, new = _works_for(before), _works_for(self._statuses.get(name))
        return [] if old == new else [parent for parent in (old, new) if parent]

    def _find(self, thread: Thread) -> ThreadStatus:
        name, gate, gated = thread.id, self._gate, self._gated
        reach, root = control(thread, self._reaches.get(thread.runtime)), self._tree.root(thread).id
        found = status(thread, FREE, self._at_work[name])
        if found.state in ENDED and name not in gated.holds:
            return ThreadStatus(found, reach, FREE, (), thread.parent, root)
        orders = [order for order in gate.rules.on(name) if obeys(thread, reach[0], order.kind)]
        stop = gate.budgets.stop(thread) if obeys(thread, reach[0], "budget") else None
        around = Restraint(
            first(orders, "kill"), first(orders, "pause"), gated.holds.get(name), name in gated.busy,
            stop.why if stop else "", name in gated.spawning,
        )  # fmt: skip
        own, above = gated.fanouts.get(name), gated.fanouts.get(thread.parent or "")
        found = fanout.explain(status(thread, around, self._at_work[name]), own, above, gated.waves.get(name))
        return ThreadStatus(found, reach, around, () if found.state in ENDED else tuple(orders), thread.parent, root)

    def _enter(self, thread: Thread, finding: ThreadStatus) -> None:
        name = thread.id
        self._statuses[name] = finding
        swarm = self._swarms.get(finding.root) or self._swarms.setdefault(finding.root, Swarm())
        swarm.members[name], swarm.active_at = thread, max(swarm.active_at, thread.active_at, thread.born)
        if thread.commands:
            swarm.with_commands.add(name)
        if finding.restraint is not FREE:
            self._governable.add(name)
        if finding.status.state not in ENDED:
            swarm.live[name] = thread
            for order in finding.orders:
                self._reached[order] += 1
            self._at_work[finding.parent] += 1

    def _strike(self, name: str, finding: ThreadStatus) -> None:
        swarm = self._swarms[finding.root]
        del self._statuses[name], swarm.members[name]
        swarm.with_commands.discard(name)
        self._governable.discard(name)
        if swarm.live.pop(name, None):
            self._reached.subtract(finding.orders)
            self._at_work[finding.parent] -= 1
        if not swarm.members:
            del self._swarms[finding.root]


def _is_planned(thread: Thread) -> bool:
    return thread.is_planned


def _works_for(finding: ThreadStatus | None) -> str | None:
    return finding.parent if finding and finding.status.state not in ENDED else None


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [] if old == new else [name for name in {**old, **new} if old.get(name) != new.get(name)]

"""Each snapshot is derived from the one before, and only the threads that can have changed are looked at again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import inf

from msgspec.structs import replace

from tower.core import startup
from tower.core.changes import Changes
from tower.core.control import HookStatus, control, obeys
from tower.core.gate import report
from tower.core.gate.gate import Gate
from tower.core.gate_status import GateStatus, accounts_of
from tower.core.orders.types import Key, Kill, Order, Pause, first
from tower.core.states import ENDED, FREE, Restraint, status, when_open
from tower.core.thread import Thread, is_planned
from tower.core.tree import Tree
from tower.core.view import fanout, questions
from tower.core.view.fanout import Fanout
from tower.core.view.snapshot import Snapshot, Surroundings, Swarm, ThreadStatus


class StatusTracker:
    """A StatusTracker keeps the derived status of every thread. It reads the tree and the gate, and changes neither."""

    def __init__(self, tree: Tree, gate: Gate) -> None:
        self._tree = tree
        self._gate = gate
        self._changed_facts = tree.cursor()
        self._changed_holds = gate.queue.changes.cursor()
        self._stale: dict[str, None] = {}
        self.changes = Changes()
        """This lists the threads whose status has been derived again, or that have gone."""

        self._statuses: dict[str, ThreadStatus] = {}
        self._swarms: dict[str, Swarm] = {}
        self._reached: Counter[Order] = Counter()
        self._held: Counter[Key] = Counter()
        self._is_shared = False
        """A snapshot holds the four collections above, so they must be copied before they are changed."""
        self._unshared_swarms: set[str] = set()

        self._live_children: Counter[str | None] = Counter()
        self._under_orders: set[str] = set()
        """An order can change the status of these threads."""
        self._hooks: dict[str, HookStatus] = {}
        self._fanouts: dict[str, Fanout] = {}
        self._waves: dict[str, int] = {}
        self._limits: object = None

    def snapshot(self, surroundings: Surroundings, now: float) -> Snapshot:
        gate = report.gate_status(self._gate)
        self._find_stale(gate, surroundings, now)
        self._derive_stale(inf)
        self._is_shared = True
        return Snapshot(
            tree=self._tree,
            now=now,
            surroundings=surroundings,
            gate=gate,
            statuses=self._statuses,
            by_root=self._swarms,
            reached=self._reached,
            held=self._held,
            fanouts=self._fanouts,
            waves=self._waves,
            questions=questions.by_thread(gate, self._fanouts),
        )

    def advance(self, surroundings: Surroundings, now: float, most: int) -> bool:
        """Does part of the next snapshot's work ahead of it. Returns True if some is left."""
        if len(self._stale) < most:
            self._find_stale(report.gate_status(self._gate), surroundings, now)
        self._derive_stale(most)
        return bool(self._stale)

    def _find_stale(self, gate: GateStatus, surroundings: Surroundings, now: float) -> None:
        stale = [*self._changed_facts.take(), *self._changed_holds.take()]
        hooks = {status.runtime: replace(status, heard_at=None) for status in surroundings.hooks}
        if hooks != self._hooks:
            self._hooks = hooks
            stale += self._tree.threads
        limits = self._gate.orders.in_force, gate.cap_crossings
        if limits != self._limits:
            self._limits = limits
            stale += self._under_orders
        stale += self._update_waves(gate, surroundings, now)
        self._stale |= dict.fromkeys(stale)

    def _update_waves(self, gate: GateStatus, surroundings: Surroundings, now: float) -> Iterator[str]:
        """Yields the threads whose wave has changed, or the progress of their own waves or their parent's."""
        tree = self._tree
        fanouts = {}
        waves = dict(gate.wave_numbers)
        for name, progress in gate.waves.items():
            parent = tree.threads[name]
            likely = fanout.likely_waves(progress)
            total = max([progress.number, *likely.values()])
            estimate = startup.estimate(parent, tree, surroundings.startups) if progress.queue else None
            fanouts[name] = fanout.of_parent(progress, total, estimate, accounts_of(parent, tree, gate), now)
            waves |= likely
        for plan in tree.select(is_planned):
            if tree.parent(plan) is None and plan.id not in fanouts and (tasks := tree.children(plan)):
                fanouts[plan.id] = fanout.of_plan(tasks)
                waves |= {task.id: task.planned_wave or 0 for task in tasks}
        yield from _differing(self._waves, waves)
        for name in _differing(self._fanouts, fanouts):
            yield name
            if name in tree.threads:
                yield from (child.id for child in tree.unsorted_children(tree.threads[name]))
        self._fanouts = fanouts
        self._waves = waves

    def _derive_stale(self, most: float) -> None:
        if self._stale and self._is_shared:
            self._statuses = self._statuses.copy()
            self._swarms = self._swarms.copy()
            self._reached = +self._reached
            self._held = +self._held
            self._unshared_swarms.clear()
            self._is_shared = False
        while self._stale and most > 0:
            # The newest comes first. That is mostly a child, on which its parent's state depends.
            name, _ = self._stale.popitem()
            self._derive_again(name)
            most -= 1

    def _derive_again(self, name: str) -> None:
        self.changes.touch(name)
        before = self._statuses.get(name)
        if before:
            self._remove(name, before)
        if thread := self._tree.threads.get(name):
            self._add(thread, self._derive(thread))
        old_parent = _parent_if_live(before)
        new_parent = _parent_if_live(self._statuses.get(name))
        if old_parent != new_parent:
            self._stale |= dict.fromkeys(filter(None, (old_parent, new_parent)))

    def _derive(self, thread: Thread) -> ThreadStatus:
        name = thread.id
        root = self._tree.root(thread).id
        children = self._live_children[name]
        at_gate = report.thread_at_gate(self._gate, thread)
        thread_control = control(thread, self._hooks.get(thread.runtime))
        found = status(thread, FREE, children)
        if found.state in ENDED and not at_gate.hold:
            is_open = self._is_open(thread)
            if is_open:
                found = when_open(thread, found)
            return ThreadStatus(found, thread_control, FREE, at_gate, (), thread.parent, root, is_open)

        orders = [order for order in self._gate.orders.on(name) if obeys(thread, thread_control[0], order.kind)]
        budget_pause = self._gate.budgets.pause_of(thread) if obeys(thread, thread_control[0], "budget") else None
        restraint = Restraint(
            kill=first(orders, Kill),
            pause=first(orders, Pause),
            hold=at_gate.hold,
            busy=at_gate.is_busy,
            spent=budget_pause.why if budget_pause else "",
            spawning=at_gate.is_spawning,
        )
        found = status(thread, restraint, children)
        parents_fanout = self._fanouts.get(thread.parent or "")
        found = fanout.explain(found, self._fanouts.get(name), parents_fanout, self._waves.get(name))
        reaching = () if found.state in ENDED else tuple(orders)
        return ThreadStatus(found, thread_control, restraint, at_gate, reaching, thread.parent, root)

    def _is_open(self, thread: Thread) -> bool:
        """The agent of a plan's task takes no prompt from a person, and neither does a session under a kill."""
        return thread.client is not None and thread.parent is None and not self._gate.orders.of_kind_on(thread.id, Kill)

    def _own_swarm(self, root: str) -> Swarm:
        """Returns a swarm that no snapshot holds."""
        if root not in self._unshared_swarms:
            self._swarms[root] = self._swarms[root].copy() if root in self._swarms else Swarm()
            self._unshared_swarms.add(root)
        return self._swarms[root]

    def _add(self, thread: Thread, derived: ThreadStatus) -> None:
        name = thread.id
        self._statuses[name] = derived
        swarm = self._own_swarm(derived.root)
        swarm.members[name] = thread
        swarm.active_at = max(swarm.active_at, thread.active_at, thread.born)
        if thread.commands:
            swarm.with_commands.add(name)
        if derived.restraint is not FREE or thread.client:
            self._under_orders.add(name)
        for key in derived.at_gate.held_by:
            self._held[key] += 1
        if derived.status.state not in ENDED:
            swarm.live[name] = thread
            self._live_children[derived.parent] += 1
            for order in derived.orders:
                self._reached[order] += 1

    def _remove(self, name: str, derived: ThreadStatus) -> None:
        del self._statuses[name]
        swarm = self._own_swarm(derived.root)
        del swarm.members[name]
        swarm.with_commands.discard(name)
        self._under_orders.discard(name)
        for key in derived.at_gate.held_by:
            self._held[key] -= 1
        if swarm.live.pop(name, None):
            self._live_children[derived.parent] -= 1
            if not self._live_children[derived.parent]:
                del self._live_children[derived.parent]
            for order in derived.orders:
                self._reached[order] -= 1
        if not swarm.members:
            del self._swarms[derived.root]
            self._unshared_swarms.remove(derived.root)


def _parent_if_live(derived: ThreadStatus | None) -> str | None:
    return derived.parent if derived and derived.status.state not in ENDED else None


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    if old == new:
        return []
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]

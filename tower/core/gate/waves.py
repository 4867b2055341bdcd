"""This module starts each parent's children a few at a time, in spawn order, and the next few when those have ended."""

from collections.abc import Collection
from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from tower.core.gate.active_orders import ActiveOrders
from tower.core.gate.clock import SteadyClock
from tower.core.gate.leases import Leases
from tower.core.gate.queue import Waiter, WaitQueue
from tower.core.gate.spawns import Spawns
from tower.core.gate.waits import BRIEF_WAIT, Candidate, Obstacle, Wait
from tower.core.gate_status import WaveProgress
from tower.core.orders.types import Kill, Waves, first
from tower.core.thread import Thread
from tower.core.tree_writer import TreeWriter

_SPAWN_ORDER_TIMEOUT_S = 1.0
"""The hooks of one reply's spawns can overtake each other. The log is given this long to show their order."""
_FIRST_ASK_TIMEOUT_S = 5.0
"""Children that start together ask in any order. One that has just started keeps its place for this long."""
_WAKE_UP_S = 3.0
"""An idle thread whose child ended less than this long ago is about to be woken, and so has not ended itself."""


class _ParentWaves(Struct):
    """A _ParentWaves is the waves of one parent."""

    parent: str
    order: Waves
    number: int = 0
    members: list[str] = field(default_factory=list)
    """These are in the current wave: children, and the stand-ins of children that are still to appear."""
    confirmed: int = 0
    asked_at: float | None = None
    due_at: float | None = None
    obstacle: Obstacle | None = None
    """This holds every child that has asked to start and has no wave yet."""

    @property
    def ref(self) -> str:
        return f"wave {self.number + 1} of {self.parent}"


class WaveScheduler:
    """A WaveScheduler is the part of the gate that enforces the `waves` orders."""

    def __init__(
        self,
        tree: TreeWriter,
        orders: ActiveOrders,
        leases: Leases,
        spawns: Spawns,
        queue: WaitQueue,
        clock: SteadyClock,
    ) -> None:
        self._tree = tree
        self._orders = orders
        self._leases = leases
        self._spawns = spawns
        self._queue = queue
        self._clock = clock
        self._is_active = False
        self._fanouts: dict[str, _ParentWaves] = {}
        self.numbers: dict[str, int] = {}
        """This gives the wave of each child that has one."""
        self._begun: set[str] = set()
        self._asking: dict[str, dict[str, Waiter]] = {}
        """This holds, for each parent, the children that have asked to start and have no wave yet."""
        self._asking_under: dict[str, str] = {}
        self._changed_parents: set[str] = set()

    def orders_changed(self) -> None:
        self._is_active = first(self._orders.in_force, Waves) is not None
        for parent, fanout in list(self._fanouts.items()):
            if order := self._strictest_order(parent):
                fanout.order = order
            else:
                del self._fanouts[parent]
        for name in list(self.numbers):
            thread = self._tree.threads.get(name)
            if thread and thread.parent not in self._fanouts:
                del self.numbers[name]
                self._tree.touch(name)
        self._asking.clear()
        self._asking_under.clear()
        self._changed_parents.clear()
        for name in self._queue.threads():
            self.thread_changed(name)

    def _strictest_order(self, parent: str) -> Waves | None:
        orders = self._orders.of_kind_on(parent, Waves)
        if not orders:
            return None
        smallest = min(orders, key=lambda order: order.limit)
        gap = max(order.gap for order in orders)
        return replace(smallest, gap=gap, confirm=any(order.confirm for order in orders))

    def thread_changed(self, name: str) -> None:
        if not self._is_active:
            return
        self._stop_asking(name)
        thread = self._tree.threads.get(name)
        if thread is None:
            return
        parent = self._tree.parent(thread)
        if parent and thread.lost_at is None and self.awaits_wave(thread):
            for waiter in self._queue.of_thread(name):
                if waiter.ticket.step in ("spawn", "model"):
                    self._asking.setdefault(parent.id, {})[name] = waiter
                    self._asking_under[name] = parent.id
        if name in self._asking:
            self._changed_parents.add(name)
        if parent and parent.id in self._asking and name not in self.numbers:
            self._changed_parents.add(parent.id)

    def _stop_asking(self, name: str) -> None:
        if parent := self._asking_under.pop(name, None):
            del self._asking[parent][name]
            self._changed_parents.add(parent)

    def note_request(self, name: str) -> None:
        self._begun.add(name)

    def hand_over(self, stand_in: str, child: Thread) -> None:
        if stand_in in self.numbers:
            self.numbers[child.id] = self.numbers.pop(stand_in)
            if fanout := self._fanouts.get(child.parent or ""):
                fanout.members = [child.id if member == stand_in else member for member in fanout.members]

    def confirm(self, ref: str) -> bool:
        """Lets the next wave start on the operator's word. Returns False if no wave has that reference."""
        for fanout in self._fanouts.values():
            if fanout.ref == ref:
                fanout.confirmed = fanout.number + 1
                return True
        return False

    def awaits_wave(self, child: Thread) -> bool:
        asks_before_turn = child.is_planned or child.is_program
        has_begun = child.tokens.total or child.id in self._begun or (asks_before_turn and child.lives)
        is_placed = child.id in self.numbers or child.id in self._spawns.expected
        return not (has_begun or is_placed or self._tree.is_launched(child))

    def wait(self, candidate: Candidate) -> Wait | None:
        name = candidate.thread.id
        parent = self._asking_under.get(name)
        if parent is None or candidate.ticket.step not in ("spawn", "model"):
            return None
        if parent in self._changed_parents:
            self._fill_waves(parent)
        fanout = self._fanouts.get(parent)
        return Wait(fanout.obstacle) if fanout and fanout.obstacle and name in self._asking_under else None

    def update(self) -> None:
        """Gives a wave to as many of the waiting children as may have one, and wakes their tickets."""
        for parent in list(self._asking):
            if parent in self._changed_parents or self._may_have_room(parent):
                self._fill_waves(parent)

    def _may_have_room(self, parent: str) -> bool:
        fanout = self._fanouts.get(parent)
        if fanout is None or fanout.obstacle is None:
            return False
        return fanout.obstacle is BRIEF_WAIT or self._make_room(fanout) is None

    def _fill_waves(self, name: str) -> None:
        self._changed_parents.discard(name)
        asking = self._asking.get(name)
        order = self._strictest_order(name)
        if asking and order:
            fanout = self._fanouts.setdefault(name, _ParentWaves(name, order))
            self._set_obstacle(fanout, self._admit(self._tree.threads[name], fanout, asking))
        elif name in self._fanouts:
            self._set_obstacle(self._fanouts[name], None)
        if not asking:
            self._asking.pop(name, None)

    def _set_obstacle(self, fanout: _ParentWaves, obstacle: Obstacle | None) -> None:
        if obstacle is None:
            fanout.asked_at = None
            fanout.due_at = None
        if obstacle != fanout.obstacle:
            fanout.obstacle = obstacle
            for name in self._asking.get(fanout.parent, ()):
                self._queue.wake(name)

    def _admit(self, parent: Thread, fanout: _ParentWaves, asking: dict[str, Waiter]) -> Obstacle | None:
        """Puts children into the current wave, in spawn order. Returns what holds the rest."""
        self._spawns.add_announced(parent)
        self._adopt_running_children(parent, fanout)
        if self._is_running(fanout) and len(fanout.members) >= fanout.order.limit:
            return self._make_room(fanout)
        places = _places_in_log(parent)
        has_skipped = False
        is_sibling_due = False
        for name in dict.fromkeys([*self._queued_children(parent), *asking]):
            waiter = asking.get(name)
            if waiter is None:
                has_skipped = True
                is_sibling_due = is_sibling_due or self._is_about_to_ask(self._tree.threads[name])
                continue
            may_be_early = waiter.ticket.step == "spawn" and waiter.ticket.replaces_stand_in
            if may_be_early and (has_skipped or name not in places) and self._is_fresh(waiter):
                return BRIEF_WAIT
            if obstacle := self._make_room(fanout):
                return obstacle
            if is_sibling_due:
                return BRIEF_WAIT
            self._join(fanout, name)
        return None

    def _is_about_to_ask(self, child: Thread) -> bool:
        """An agent asks as soon as it has started. A plan's task or a program's thread may have reason to wait."""
        if child.is_stand_in or child.is_planned or child.is_program:
            return False
        return self._clock.now - self._clock.from_wall(child.heard_at) < _FIRST_ASK_TIMEOUT_S

    def _is_fresh(self, waiter: Waiter) -> bool:
        return self._clock.now - waiter.asked_at < _SPAWN_ORDER_TIMEOUT_S

    def _queued_children(self, parent: Thread) -> list[str]:
        """Returns the children that have no wave yet, in the order in which they will get one."""
        places = _places_in_log(parent)
        children = [each for each in self._tree.unsorted_children(parent) if self.awaits_wave(each) and each.in_turn]
        children.sort(key=lambda child: (child.is_stand_in, places.get(child.id, inf), child.born, child.id))
        return [child.id for child in children]

    def _adopt_running_children(self, parent: Thread, fanout: _ParentWaves) -> None:
        """Children that began before the order, or before a restart, are put in the waves in which they ran."""
        self._drop_missing_members(fanout)
        children = self._tree.unsorted_children(parent)
        begun = [child for child in children if child.id not in self.numbers and not self.awaits_wave(child)]
        for child in sorted(begun, key=lambda child: (child.born, child.id)):
            began_at = self._clock.from_wall(child.lives[0].start) if child.lives else self._clock.now
            if not fanout.number or (fanout.members and self._wave_ended_at(fanout) < began_at):
                fanout.number += 1
                fanout.members = []
            self._join(fanout, child.id)

    def _drop_missing_members(self, fanout: _ParentWaves) -> None:
        """A spawn that was refused or brought no child leaves its place to the next."""
        for name in list(fanout.members):
            if name not in self._tree.threads and name not in self._spawns.expected:
                fanout.members.remove(name)
                self.numbers.pop(name, None)

    def _join(self, fanout: _ParentWaves, name: str) -> None:
        fanout.members.append(name)
        self.numbers[name] = fanout.number
        if self._asking_under.pop(name, None):
            del self._asking[fanout.parent][name]
        self._tree.touch(name)
        self._queue.wake(name)

    def _is_running(self, fanout: _ParentWaves) -> bool:
        """Says whether the current wave has begun and is not over."""
        return bool(fanout.number) and (not fanout.members or self._wave_ended_at(fanout) == inf)

    def _make_room(self, fanout: _ParentWaves) -> Obstacle | None:
        """Starts the next wave if it is due. Returns None if the current wave then has room."""
        self._drop_missing_members(fanout)
        order = fanout.order
        fanout.due_at = None
        if self._is_running(fanout):
            return None if len(fanout.members) < order.limit else Obstacle(order)
        if fanout.confirmed <= fanout.number:
            due_at = self._wave_ended_at(fanout) + order.gap
            if self._clock.now < due_at:
                fanout.due_at = due_at
                return Obstacle(order)
            if order.confirm:
                fanout.asked_at = fanout.asked_at or self._clock.now
                return Obstacle(order)
        fanout.number += 1
        fanout.members = []
        fanout.asked_at = None
        return None

    def _wave_ended_at(self, fanout: _ParentWaves) -> float:
        latest = -inf
        for name in fanout.members:
            latest = max(latest, self._ended_at(name))
            if latest == inf:
                break
        return latest

    def _ended_at(self, name: str) -> float:
        """Returns infinity while the child, or any thread below it, is still working."""
        child = self._tree.threads.get(name)
        if child is None:
            return inf if name in self._spawns.expected else -inf
        if self._is_working(child):
            return inf
        latest = self._clock.from_wall(child.born)
        for thread in self._tree.subtree(child):
            if self._is_working(thread) or (thread is not child and self._is_waking_parent(thread)):
                return inf
            if thread.active_at:
                latest = max(latest, self._clock.from_wall(thread.active_at))
        return min(latest, self._clock.now)

    def _is_working(self, thread: Thread) -> bool:
        """A killed thread may be held for good, and an idle worker of a pool ends only with the pool."""
        if thread.is_program and thread.report and thread.report.at >= thread.active_at:
            return thread.in_turn and self._leases.is_busy(thread.id)
        return thread.in_turn and (self._leases.is_busy(thread.id) or not self._orders.of_kind_on(thread.id, Kill))

    def _is_waking_parent(self, thread: Thread) -> bool:
        parent = self._tree.parent(thread)
        if not (parent and parent.woken_by_children and parent.active_at < thread.active_at):
            return False
        return self._clock.now - self._clock.from_wall(thread.active_at) < _WAKE_UP_S

    def progress(self) -> dict[str, WaveProgress]:
        found = {}
        for name, fanout in self._fanouts.items():
            if parent := self._tree.threads.get(name):
                found[name] = WaveProgress(
                    order=fanout.order,
                    number=fanout.number,
                    members=len(fanout.members),
                    ended=sum(self._ended_at(member) < inf for member in fanout.members),
                    queue=tuple(self._queued_children(parent)),
                    asked_at=None if fanout.asked_at is None else self._clock.to_wall(fanout.asked_at),
                    due_at=None if fanout.due_at is None else self._clock.to_wall(fanout.due_at),
                    ref=fanout.ref,
                )
        return found

    def forget(self, names: Collection[str]) -> None:
        self._begun.difference_update(names)
        for name in names:
            self._fanouts.pop(name, None)
        known = self._tree.threads.keys() | self._spawns.expected.keys()
        self.numbers = {name: number for name, number in self.numbers.items() if name in known}


def _places_in_log(parent: Thread) -> dict[str, int]:
    """Returns the position of each of a parent's spawn calls in its log, by stand-in."""
    spawns = (call.spawn for call in parent.calls.values() if call.spawn)
    return {spawn.id: spawn.place for spawn in spawns if spawn.place is not None}

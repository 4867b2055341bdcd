"""This module keeps the tickets that wait, and says which of them the gate decides next.

Tickets that wait on the same condition stand in one line. After a change the gate tests each line's condition once,
and decides tickets only from the front of the lines that have opened. So the cost of a decision does not depend on
how many tickets wait.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from math import inf
from operator import attrgetter

from msgspec import Struct

from tower.core.changes import Changes
from tower.core.gate.waits import Condition, Obstacle, Wait
from tower.core.tickets import Ticket
from tower.core.tree import Tree

_INHERITED, _STARTED, _NEW = range(3)
"""A child that took over its stand-in's slots keeps them. New threads come last, since a cold cache costs money."""

_Group = tuple[int, str]
"""A group is the tickets of one line that have the same priority and the same swarm."""
_Rank = tuple[int, int, int]
"""The lowest rank goes first: by priority, then by how long ago the swarm had its turn, then by age."""

_BY_SERIAL = attrgetter("serial")


class Waiter(Struct, eq=False):
    """A Waiter is a ticket that has not been decided yet. Its times are on the gate's clock."""

    ticket: Ticket
    caller: str
    asked_at: float
    deadline: float
    has_inherited: bool
    serial: int = 0
    obstacle: Obstacle | None = None
    held_at: float = 0.0
    retry_at: float = inf
    line: "_FairQueue | None" = None
    group: _Group = (_NEW, "")


class _FairQueue:
    """A _FairQueue is a priority queue of waiters in which swarms take turns."""

    def __init__(self, turns: Mapping[str, int], condition: Condition | None, obstacle: Obstacle | None) -> None:
        self.condition = condition
        self.obstacle = obstacle
        self._turns = turns
        self._length = 0
        self._groups: dict[_Group, list[Waiter]] = {}
        self._heap: list[tuple[_Rank, _Group]] = []
        self._ranks_in_heap: dict[_Group, _Rank] = {}
        """An entry of the heap that is not listed here is out of date."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Waiter]:
        return (waiter for group in self._groups.values() for waiter in group)

    def add(self, waiter: Waiter) -> None:
        waiter.line = self
        self._length += 1
        group = self._groups.setdefault(waiter.group, [])
        insort(group, waiter, key=_BY_SERIAL)
        if group[0] is waiter:
            self._push(waiter.group)

    def remove(self, waiter: Waiter) -> None:
        waiter.line = None
        self._length -= 1
        group = self._groups[waiter.group]
        del group[bisect_left(group, waiter.serial, key=_BY_SERIAL)]
        if not group:
            del self._groups[waiter.group]
            del self._ranks_in_heap[waiter.group]
        if not self._groups:
            self._heap.clear()

    def front(self) -> tuple[_Rank, Waiter]:
        """A group's rank only rises after it was pushed, so it is enough to correct the top of the heap."""
        while True:
            rank, group = self._heap[0]
            if self._ranks_in_heap.get(group) != rank:
                heapq.heappop(self._heap)
            elif rank != self._rank(group):
                heapq.heappop(self._heap)
                self._push(group)
            else:
                return rank, self._groups[group][0]

    def _rank(self, group: _Group) -> _Rank:
        priority, swarm = group
        return priority, self._turns.get(swarm, 0), self._groups[group][0].serial

    def _push(self, group: _Group) -> None:
        rank = self._ranks_in_heap[group] = self._rank(group)
        heapq.heappush(self._heap, (rank, group))
        if len(self._heap) > 2 * len(self._groups) + 16:
            self._heap = sorted((rank, group) for group, rank in self._ranks_in_heap.items())


class WaitQueue:
    """A WaitQueue holds every waiter of a host. Each is due for a decision, in a line, or asleep until it is woken."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._waiters: dict[Ticket, Waiter] = {}
        self._by_thread: dict[str, list[Waiter]] = {}
        self._spawns_by_caller: dict[str, set[Waiter]] = {}
        self._turns: dict[str, int] = {}
        """This says when each swarm was last granted a slot."""
        self._due = _FairQueue(self._turns, None, None)
        self._lines: dict[Condition, _FairQueue] = {}
        self._timers: list[tuple[float, int, Ticket]] = []
        self._serials = count(1)
        self.changes = Changes()
        """This lists the threads whose holds have changed."""

    def __len__(self) -> int:
        return len(self._waiters)

    def get(self, ticket: Ticket) -> Waiter | None:
        return self._waiters.get(ticket)

    def of_thread(self, name: str) -> Sequence[Waiter]:
        return self._by_thread.get(name, ())

    def threads(self) -> Collection[str]:
        return self._by_thread.keys()

    def lines(self) -> Iterator[tuple[Condition, int]]:
        """Yields each condition that tickets wait on, with their number."""
        return ((condition, len(line)) for condition, line in self._lines.items())

    def callers(self) -> set[str]:
        """Returns the threads that are blocked in a hook."""
        return self._by_thread.keys() | self._spawns_by_caller.keys()

    def spawns_of(self, caller: str) -> Collection[Waiter]:
        return self._spawns_by_caller.get(caller, ())

    def add(self, waiter: Waiter) -> None:
        waiter.serial = next(self._serials)
        self._waiters[waiter.ticket] = waiter
        self._by_thread.setdefault(waiter.ticket.thread, []).append(waiter)
        if waiter.ticket.step == "spawn":
            self._spawns_by_caller.setdefault(waiter.caller, set()).add(waiter)
            self.changes.touch(waiter.caller)
        self._join(waiter, self._due)

    def remove(self, waiter: Waiter) -> None:
        name = waiter.ticket.thread
        self._leave_line(waiter)
        del self._waiters[waiter.ticket]
        self._by_thread[name].remove(waiter)
        if not self._by_thread[name]:
            del self._by_thread[name]
        if waiter.ticket.step == "spawn":
            self._spawns_by_caller[waiter.caller].remove(waiter)
            if not self._spawns_by_caller[waiter.caller]:
                del self._spawns_by_caller[waiter.caller]
            self.changes.touch(waiter.caller)
        if not self._waiters:
            self._timers.clear()
        self.changes.touch(name)

    def hold(self, waiter: Waiter, wait: Wait, now: float) -> bool:
        """Keeps a waiter until its wait is over. Returns True if its obstacle is another than before."""
        self._leave_line(waiter)
        waiter.has_inherited = False
        if wait.condition:
            if wait.condition not in self._lines:
                self._lines[wait.condition] = _FairQueue(self._turns, wait.condition, wait.obstacle)
            line = self._lines[wait.condition]
            self._set_obstacle(line, wait.obstacle)
            self._join(waiter, line)
        self._set_timer(waiter, min((at for at in (wait.retry_at, waiter.deadline) if at > now), default=inf))
        if waiter.obstacle == wait.obstacle:
            return False
        waiter.obstacle = wait.obstacle
        waiter.held_at = now
        self.changes.touch(waiter.ticket.thread)
        return True

    def wake(self, name: str) -> None:
        """Makes the tickets of a thread due for a decision."""
        for waiter in self._by_thread.get(name, ()):
            self._wake(waiter)

    def wake_all(self) -> None:
        for waiter in self._waiters.values():
            self._wake(waiter)

    def wake_expired(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            at, _, ticket = heapq.heappop(self._timers)
            waiter = self._waiters.get(ticket)
            if waiter and waiter.retry_at == at:
                waiter.retry_at = inf
                self._wake(waiter)

    def end_turn(self, swarm: str) -> None:
        """Puts a swarm that has been granted a slot behind the others."""
        self._turns[swarm] = next(self._serials)

    def ready(self) -> Iterator[Waiter]:
        """Yields the waiters that may be able to go, best first. The caller must hold or remove each in turn."""
        lines = [line for line in (self._due, *self._lines.values()) if self._is_open(line)]
        heap = sorted((line.front()[0], index) for index, line in enumerate(lines))
        while heap:
            rank, index = heapq.heappop(heap)
            line = lines[index]
            # The decision before may have filled the limit, or ended the turn of the swarm that is in front.
            if not self._is_open(line):
                continue
            current_rank, waiter = line.front()
            if current_rank <= rank:
                yield waiter
            if line:
                heapq.heappush(heap, (line.front()[0], index))

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._turns.pop(name, None)
        self.changes.compact(self._tree.threads)

    def _is_open(self, line: _FairQueue) -> bool:
        if not line:
            return False
        if line.condition is None:
            return True
        obstacle = line.condition.check(line.condition.subject)
        if obstacle:
            self._set_obstacle(line, obstacle)
        return obstacle is None

    def _set_obstacle(self, line: _FairQueue, obstacle: Obstacle) -> None:
        """One condition can cover several limits. The line then shows the one that is full now."""
        if obstacle != line.obstacle:
            line.obstacle = obstacle
            for waiter in line:
                waiter.obstacle = obstacle
                self.changes.touch(waiter.ticket.thread)

    def _wake(self, waiter: Waiter) -> None:
        self._leave_line(waiter)
        self._join(waiter, self._due)

    def _join(self, waiter: Waiter, line: _FairQueue) -> None:
        thread = self._tree.threads.get(waiter.ticket.thread)
        priority = _STARTED if thread and thread.tokens.total else _NEW
        if waiter.has_inherited:
            priority = _INHERITED
        waiter.group = priority, self._tree.root(thread).id if thread else ""
        line.add(waiter)

    def _leave_line(self, waiter: Waiter) -> None:
        if (line := waiter.line) is not None:
            line.remove(waiter)
            if line.condition and not line:
                del self._lines[line.condition]

    def _set_timer(self, waiter: Waiter, at: float) -> None:
        if at == waiter.retry_at:
            return
        waiter.retry_at = at
        if at < inf:
            heapq.heappush(self._timers, (at, waiter.serial, waiter.ticket))
        # A deadline is hours away, so the timers of tickets that were decided would pile up.
        if len(self._timers) > 4 * len(self._waiters) + 64:
            waiting = (other for other in self._waiters.values() if other.retry_at < inf)
            self._timers = sorted((other.retry_at, other.serial, other.ticket) for other in waiting)

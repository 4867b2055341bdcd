"""Follows each spawn from its grant until the child shows up, so that it is counted exactly once all the way."""

from dataclasses import dataclass
from math import inf

from tower.core import events as ev
from tower.core.gate.leases import Leases
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree import Tree

SPAWN_PATIENCE = 10.0
"""How long a granted spawn keeps its slots if no child appears."""
_LAG = 3.0
"""A child may be heard of this long after the call that made it has returned."""


@dataclass(slots=True)
class Expected:
    parent: str
    call: str
    granted_at: float
    embodies: bool
    returned_at: float = inf


class Spawns:
    def __init__(self, tree: Tree, leases: Leases) -> None:
        self._tree, self._leases = tree, leases
        self.expected: dict[str, Expected] = {}
        """By stand-in, oldest first."""
        self.admitted: set[str] = set()
        """Children that have been let in, by their spawn or by their first request."""
        self._seen: set[str] = set()
        self._answered: set[str] = set()

    def has_started(self, thread: Thread) -> bool:
        return bool(thread.tokens.total) or thread.id in self.admitted

    def answered(self, ticket: Ticket, granted: bool, now: float) -> None:
        stand_in = self._tree.threads[ticket.thread]
        if not stand_in.is_stand_in:
            # A plan's task has its id from the start, so there is no child to expect.
            self.admitted.update([stand_in.id] if granted else [])
            return
        self._answered.add(stand_in.id)
        if granted and stand_in.parent:
            self.expected[stand_in.id] = Expected(stand_in.parent, ticket.call, now, ticket.embodies)

    def foresee(self, parent: Thread) -> None:
        """Gives a row to each spawn that the parent's log announces. Some runtimes ask about only one at a time."""
        calls = [call for call in parent.open_calls() if call.spawn and call.spawn.place is not None]
        begun = {child.spawn_call for child in self._tree.children(parent)} if calls else set()
        for call in calls:
            if (spawn := call.spawn) and not any(spawn.id in known for known in (self._answered, begun)):
                self._tree.foresee(spawn.requested(parent.id, call.started))

    def match(self, child: Thread, root: str) -> None:
        """A child that names no parent comes from the oldest spawn of its swarm that is still outstanding."""
        if child.spawn_call is None and not child.lives:
            standing = (self._tree.threads[name] for name in self.expected if name in self._tree.threads)
            if stand_in := next((thread for thread in standing if self._tree.session(thread).id == root), None):
                self._tree.embody(stand_in, child)
        if child.spawn_call in self.expected:
            self._leases.hand_over(child.spawn_call, child.id)

    def arrived(self, child: Thread) -> str | None:
        """The stand-in whose place a child takes, the first time that it is seen."""
        if (
            child.parent is None
            or child.is_stand_in
            or (child.id in self._seen and child.spawn_call not in self.expected)
        ):
            return None
        self._seen.add(child.id)
        own = (
            name
            for name, spawn in self.expected.items()
            if spawn.parent == child.parent and not spawn.embodies and child.born > spawn.granted_at - 1
        )
        name = child.spawn_call if child.spawn_call in self.expected else next(own, None)
        if name:
            del self.expected[name]
            self._leases.release(name)
            self.admitted.add(child.id)
        return name

    def returned(self, event: ev.ToolEnded | ev.TurnEnded | ev.ProcessLost, now: float) -> None:
        for spawn in self.expected.values():
            ends = event.call == spawn.call if isinstance(event, ev.ToolEnded) else event.at > spawn.granted_at
            if spawn.parent == event.thread and ends:
                spawn.returned_at = min(spawn.returned_at, now)

    def expire(self, now: float) -> None:
        for name, spawn in list(self.expected.items()):
            parent = self._tree.threads.get(spawn.parent)
            gone = name not in self._tree.threads if spawn.embodies else now - spawn.returned_at > _LAG
            if gone or parent is None or parent.question or now - spawn.granted_at > SPAWN_PATIENCE:
                self._leases.release(name)
            if gone or parent is None:
                del self.expected[name]

    def door_is_shut(self, stand_in: Thread) -> bool:
        """Children that name no parent start one at a time in a swarm, so that each one's parent is certain."""
        root = self._tree.session(stand_in)
        pending = (self._tree.threads[name] for name in self.expected if name in self._leases.activities)
        return any(self._tree.session(other) is root for other in pending)

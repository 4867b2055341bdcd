"""Each spawn is followed from its grant until the child appears, so that it is counted exactly once all the way."""

from collections import Counter
from collections.abc import Collection
from math import inf

from msgspec import Struct

from tower.core import events as ev
from tower.core.gate.clock import SteadyClock
from tower.core.gate.leases import Leases
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree_writer import TreeWriter

SPAWN_TIMEOUT_S = 10.0
"""A granted spawn keeps its slots for this long if no child appears."""
_CHILD_LAG_S = 3.0
"""A child may be heard of this long after the call that made it has returned."""
_BIRTH_TOLERANCE_S = 1.0


class ExpectedChild(Struct):
    """An ExpectedChild is a spawn that was granted and whose child has not appeared yet."""

    parent: str
    call: str
    granted_at: float
    replaces_stand_in: bool
    returned_at: float = inf


class Spawns:
    """Spawns are the children that the gate has let in or still expects."""

    def __init__(self, tree: TreeWriter, leases: Leases, clock: SteadyClock) -> None:
        self._tree = tree
        self._leases = leases
        self._clock = clock
        self.expected: dict[str, ExpectedChild] = {}
        """These are keyed by stand-in, oldest first."""
        self._expected_by_parent: Counter[str] = Counter()
        self._admitted: set[str] = set()
        """These children have been let in, by their spawn or by their first request."""
        self._seen: set[str] = set()
        self._answered: dict[str, str | None] = {}
        """This maps each stand-in whose call has been answered to its parent."""

    def has_started(self, thread: Thread) -> bool:
        return bool(thread.tokens.total) or thread.id in self._admitted

    def expected_of(self, parent: str) -> int:
        return self._expected_by_parent[parent]

    def is_under_way_in(self, session: str) -> bool:
        for name in self.expected:
            stand_in = self._tree.threads.get(name)
            if stand_in and name in self._leases.by_thread and self._tree.session(stand_in).id == session:
                return True
        return False

    def admit(self, name: str) -> None:
        self._admitted.add(name)
        self._tree.touch(name)

    def note_answer(self, ticket: Ticket, is_granted: bool) -> None:
        thread = self._tree.threads[ticket.thread]
        if not thread.is_stand_in:
            # A plan's task has its id from the start, so there is no child to expect.
            if is_granted:
                self.admit(thread.id)
            return
        self._answered[thread.id] = thread.parent
        if is_granted and thread.parent:
            self.cancel(thread.id, keep_lease=True)
            self.expected[thread.id] = ExpectedChild(
                thread.parent, ticket.call, self._clock.now, ticket.replaces_stand_in
            )
            self._expected_by_parent[thread.parent] += 1
            self._tree.touch(thread.id)
            self._tree.touch(thread.parent)

    def cancel(self, stand_in: str, keep_lease: bool = False) -> None:
        """Stops expecting a child."""
        if spawn := self.expected.pop(stand_in, None):
            self._expected_by_parent[spawn.parent] -= 1
            if not self._expected_by_parent[spawn.parent]:
                del self._expected_by_parent[spawn.parent]
            self._tree.touch(spawn.parent)
            if not keep_lease:
                self._leases.release(stand_in)

    def add_announced(self, parent: Thread) -> None:
        """Gives a row to each spawn that the parent's log announces. Some runtimes ask about only one at a time."""
        for call in parent.open_calls():
            spawn = call.spawn
            if spawn is None or spawn.place is None:
                continue
            if spawn.id not in self._answered and not self._tree.spawned_by(spawn.id):
                self._tree.add_stand_in(spawn.requested(parent.id, call.started))

    def match_to_stand_in(self, child: Thread, session: str) -> None:
        """A child that names no parent comes from the oldest spawn of its session that is still outstanding."""
        if child.spawn_call is None and not child.lives:
            for name in self.expected:
                stand_in = self._tree.threads.get(name)
                if stand_in and self._tree.session(stand_in).id == session:
                    self._tree.replace_stand_in(stand_in, child)
                    break
        if child.spawn_call in self.expected:
            self._leases.hand_over(child.spawn_call, child.id)

    def note_arrival(self, child: Thread) -> str | None:
        """Returns the stand-in whose place a child takes, the first time that the child is seen."""
        if child.parent is None or child.is_stand_in:
            return None
        if child.spawn_call in self.expected:
            stand_in: str | None = child.spawn_call
        elif child.id in self._seen:
            return None
        else:
            stand_in = self._oldest_spawn_for(child)
        self._seen.add(child.id)
        if stand_in:
            self.cancel(stand_in)
            self.admit(child.id)
        return stand_in

    def _oldest_spawn_for(self, child: Thread) -> str | None:
        born = self._clock.from_wall(child.born)
        for name, spawn in self.expected.items():
            if (
                spawn.parent == child.parent
                and not spawn.replaces_stand_in
                and born > spawn.granted_at - _BIRTH_TOLERANCE_S
            ):
                return name
        return None

    def note_return(self, event: ev.ToolEnded | ev.TurnEnded | ev.ProcessLost) -> None:
        if event.thread not in self._expected_by_parent:
            return
        for spawn in self.expected.values():
            if isinstance(event, ev.ToolEnded):
                has_returned = event.call == spawn.call
            else:
                has_returned = self._clock.from_wall(event.at) >= spawn.granted_at
            if has_returned and spawn.parent == event.thread:
                spawn.returned_at = min(spawn.returned_at, self._clock.now)

    def expire(self) -> None:
        """Frees the slots of a spawn that is late, and forgets one that will bring no child."""
        now = self._clock.now
        for name, spawn in list(self.expected.items()):
            parent = self._tree.threads.get(spawn.parent)
            is_over = (
                name not in self._tree.threads if spawn.replaces_stand_in else now - spawn.returned_at > _CHILD_LAG_S
            )
            is_late = now - spawn.granted_at > SPAWN_TIMEOUT_S
            if is_over or parent is None or (is_late and not parent.in_turn):
                self.cancel(name)
            elif is_late or parent.question:
                self._leases.release(name)

    def forget(self, names: Collection[str]) -> None:
        self._admitted.difference_update(names)
        self._seen.difference_update(names)
        self._answered = {name: parent for name, parent in self._answered.items() if parent in self._tree.threads}

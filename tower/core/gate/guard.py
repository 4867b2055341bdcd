"""The guard keeps writes to one file apart. Under `protect` it refuses one that would lose another's work."""

from collections.abc import Collection
from dataclasses import dataclass, field
from math import inf

from tower.core.effects import WriteEnded, WriteStarted
from tower.core.gate.clock import SteadyClock
from tower.core.gate.leases import Leases
from tower.core.gate.waits import BRIEF_WAIT, Candidate, Obstacle, Wait, wait_while
from tower.core.orders.types import Guard, first
from tower.core.text import listing, relative
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree import Tree

_UNPROTECTED_WAIT_S = 5.0
"""Without `protect`, a write waits this long for another to the same file, so that each gets a copy of its own."""
_PROTECTED_WAIT_S = 120.0
"""With `protect`, a write that has waited this long is refused, since the one in its way may never end."""


@dataclass(slots=True, eq=False)
class _Reservation:
    """A _Reservation is a granted write. Logs lag, so the file counts as changed from the grant on."""

    thread: str
    path: str
    seen_at: float | None
    calls: set[str] = field(default_factory=set)
    is_mixed: bool = False
    has_ended: bool = False


class WriteGuard:
    """A WriteGuard knows which files are being written, and when each thread last saw and changed each file."""

    def __init__(self, tree: Tree, leases: Leases, clock: SteadyClock) -> None:
        self._tree = tree
        self._leases = leases
        self._clock = clock
        self._by_path: dict[str, dict[str, _Reservation]] = {}
        self._by_thread: dict[str, list[_Reservation]] = {}
        self._changed_at: dict[str, dict[str, float]] = {}
        """This says, for each path, when each writer last changed it."""
        self._seen_at: dict[str, dict[str, float]] = {}
        """This says, for each thread, when it last saw each path."""

    @property
    def has_reservations(self) -> bool:
        return bool(self._by_thread)

    def note_change(self, path: str, writer: str) -> None:
        self._changed_at.setdefault(path, {})[writer] = self._clock.now

    def reserve(self, ticket: Ticket, thread: Thread) -> list[WriteStarted]:
        started = []
        for path, touch in ticket.files:
            if touch != "read":
                writers = self._by_path.setdefault(path, {})
                if thread.id not in writers:
                    seen_at = self._basis_of_write(thread, path) if touch == "replace" else None
                    writers[thread.id] = _Reservation(thread.id, path, seen_at)
                    self._by_thread.setdefault(thread.id, []).append(writers[thread.id])
                    started.append(WriteStarted(thread.id, path))
                writers[thread.id].calls.add(ticket.call)
                if len(writers) > 1:
                    for reservation in writers.values():
                        reservation.is_mixed = True
            # An edit shows a thread only the lines that it names.
            if touch != "edit":
                self._seen_at.setdefault(thread.id, {})[path] = self._clock.now
        return started

    def end_finished_writes(self, name: str) -> list[WriteEnded]:
        """A reservation ends with the lease of the last call that it was made for."""
        if name not in self._by_thread:
            return []
        lease = self._leases.by_thread.get(name)
        running = lease.tools.keys() | lease.waits.keys() if lease else set()
        ended = []
        for reservation in self._by_thread.pop(name):
            if not reservation.calls.isdisjoint(running):
                self._by_thread.setdefault(name, []).append(reservation)
                continue
            path = reservation.path
            reservation.has_ended = True
            del self._by_path[path][name]
            if not self._by_path[path]:
                del self._by_path[path]
            self.note_change(path, name)
            ended.append(WriteEnded(name, path, self._clock.wall_now, reservation.seen_at, reservation.is_mixed))
        return ended

    def wait(self, candidate: Candidate) -> Wait | None:
        other = self._in_the_way(candidate.ticket)
        if other is None:
            return None
        if order := first(candidate.orders, Guard):
            why = f"wants {relative(other.path, candidate.thread.cwd)}, after {self._name(other.thread)}"
            obstacle = Obstacle(order, why, ends_by_itself=True)
            return wait_while(_is_reserved, (other, obstacle), candidate.asked_at + _PROTECTED_WAIT_S)
        gives_up_at = candidate.asked_at + _UNPROTECTED_WAIT_S
        return wait_while(_is_reserved, (other, BRIEF_WAIT), gives_up_at) if self._clock.now < gives_up_at else None

    def refusal(self, candidate: Candidate) -> str | None:
        """This is asked again after every wait, since a write that was fresh when it came may have gone stale."""
        ticket = candidate.ticket
        if not (ticket.files and first(candidate.orders, Guard)):
            return None
        if other := self._in_the_way(ticket):
            if self._clock.now < min(candidate.asked_at + _PROTECTED_WAIT_S, candidate.deadline):
                return None
            return f"tower: {self._name(other.thread)} is still writing {other.path}. Try later"
        for path, touch in ticket.files:
            if touch == "replace" and (writers := self._unseen_writers(candidate.thread, path)):
                return (
                    f"tower refused this write: {listing(writers)} changed {path} since you last read it, and that "
                    "work would be lost. Read the file again, then make your change on top of what is there"
                )
        return None

    def _in_the_way(self, ticket: Ticket) -> _Reservation | None:
        for path, touch in ticket.files:
            if touch != "read" and path in self._by_path:
                for name, reservation in self._by_path[path].items():
                    if name != ticket.thread:
                        return reservation
        return None

    def _last_seen(self, thread: Thread, path: str) -> float:
        """A read counts from its grant. The log has only its end, by when the file may have changed."""
        if path in self._seen_at.get(thread.id, ()):
            return self._seen_at[thread.id][path]
        logged = self._tree.writes.seen_at(thread.id, path)
        return self._clock.from_wall(logged) if logged else -inf

    def _basis_of_write(self, thread: Thread, path: str) -> float:
        """Returns the time, on the wall clock, of the content that a thread means to replace."""
        seen_at = self._last_seen(thread, path)
        return thread.born if seen_at == -inf else self._clock.to_wall(seen_at)

    def _unseen_writers(self, thread: Thread, path: str) -> list[str]:
        changes = {name: self._clock.from_wall(at) for name, at in self._tree.writes.last_writes(path).items()}
        for name, at in self._changed_at.get(path, {}).items():
            changes[name] = max(at, changes.get(name, at))
        changes.pop(thread.id, None)
        seen_at = self._last_seen(thread, path)
        return [self._name(name) for name, at in changes.items() if at > seen_at and self._matters(thread, name, at)]

    def _matters(self, thread: Thread, name: str, written_at: float) -> bool:
        """A hand-off along one line of descent does not matter, nor what another swarm wrote before this thread."""
        writer = self._tree.threads.get(name)
        if writer is None:
            return True
        if thread in self._tree.lineage(writer):
            return writer.in_turn
        if self._tree.root(writer) is self._tree.root(thread) and writer not in self._tree.lineage(thread):
            return True
        return written_at > self._clock.from_wall(thread.lives[0].start if thread.lives else thread.born)

    def _name(self, name: str) -> str:
        return self._tree.threads[name].name if name in self._tree.threads else "the operator"

    def forget(self, names: Collection[str]) -> None:
        for name in names:
            self._seen_at.pop(name, None)
        for path, writers in list(self._changed_at.items()):
            self._changed_at[path] = {name: at for name, at in writers.items() if name not in names}
            if not self._changed_at[path]:
                del self._changed_at[path]


def _is_reserved(subject: tuple[_Reservation, Obstacle]) -> Obstacle | None:
    reservation, obstacle = subject
    return None if reservation.has_ended else obstacle

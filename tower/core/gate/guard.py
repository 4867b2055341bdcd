"""The guard keeps writes to one file apart. Under `protect` it refuses one that would lose another's work."""

from collections.abc import Collection
from math import inf
from typing import NamedTuple

from msgspec import Struct, field

from tower.core import events as ev
from tower.core.effects import CallOutcome, CommandEnded, CommandStarted, Effect, ReadStarted, WriteEnded, WriteStarted
from tower.core.gate.clock import SteadyClock
from tower.core.gate.leases import Leases
from tower.core.gate.waits import BRIEF_WAIT, Candidate, Obstacle, Wait, wait_while
from tower.core.orders.types import Guard, first
from tower.core.statements import Statement
from tower.core.text import file_name, listing, relative
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree import Tree

_UNPROTECTED_WAIT_S = 5.0
"""Without `protect`, a write waits this long for another to the same file, so that each gets a copy of its own."""
_PROTECTED_WAIT_S = 120.0
"""With `protect`, a write that has waited this long is refused, since the one in its way may never end."""


class _Reservation(Struct, eq=False):
    """A _Reservation is a granted write. Logs lag, so the file counts as changed from the grant on."""

    thread: str
    path: str
    seen_at: float | None
    calls: dict[str, Statement] = field(default_factory=dict)
    """These are the calls that it was made for, each with what it says that it will write."""
    outcomes: dict[str, CallOutcome] = field(default_factory=dict)
    is_mixed: bool = False
    has_ended: bool = False

    @property
    def outcome(self) -> CallOutcome:
        found = {self.outcomes.get(call, "unknown") for call in self.calls}
        by_doubt: tuple[CallOutcome, ...] = ("unknown", "ended", "asked", "refused")
        return min(found, key=by_doubt.index)

    @property
    def statement(self) -> Statement:
        made = (statement for call, statement in self.calls.items() if self.outcomes.get(call) != "refused")
        return sum(made, Statement())


class RefusedWrite(NamedTuple):
    """A RefusedWrite is a write that `protect` does not let through, with the words for its agent."""

    path: str
    reason: str


class WriteGuard:
    """A WriteGuard knows which files are being written, and when each thread last saw and changed each file."""

    def __init__(self, tree: Tree, leases: Leases, clock: SteadyClock) -> None:
        self._tree = tree
        self._leases = leases
        self._clock = clock
        self._by_path: dict[str, dict[str, _Reservation]] = {}
        self._by_thread: dict[str, list[_Reservation]] = {}
        self._commands: dict[str, set[str]] = {}
        """These are each thread's running commands, apart from those that only read."""
        self._changed_at: dict[str, dict[str, float]] = {}
        """This says, for each path, when each writer last changed it."""
        self._seen_at: dict[str, dict[str, float]] = {}
        """This says, for each thread, when it last saw each path."""

    @property
    def has_reservations(self) -> bool:
        return bool(self._by_thread or self._commands)

    def note_change(self, path: str, writer: str) -> None:
        self._changed_at.setdefault(path, {})[writer] = self._clock.now

    def reserve(self, ticket: Ticket, thread: Thread) -> list[Effect]:
        effects: list[Effect] = []
        for path, touch in ticket.files:
            if touch == "read":
                effects.append(ReadStarted(path))
            else:
                effects += self._reserve_file(ticket, thread, path, touch == "replace")
            # An edit shows a thread only the lines that it names.
            if touch != "edit":
                self._seen_at.setdefault(thread.id, {})[path] = self._clock.now
        if ticket.command_folder and ticket.tool_class != "read":
            self._commands.setdefault(thread.id, set()).add(ticket.call)
            effects.append(CommandStarted(thread.id, ticket.call, self._clock.wall_now, ticket.command_folder))
        return effects

    def _reserve_file(self, ticket: Ticket, thread: Thread, path: str, is_replaced: bool) -> list[WriteStarted]:
        statement = ticket.statements.get(path, Statement())
        started = []
        writers = self._by_path.setdefault(path, {})
        if thread.id not in writers:
            seen_at = self._basis_of_write(thread, path) if is_replaced else None
            writers[thread.id] = _Reservation(thread.id, path, seen_at)
            self._by_thread.setdefault(thread.id, []).append(writers[thread.id])
            started.append(WriteStarted(thread.id, path, statement))
        calls = writers[thread.id].calls
        if ticket.parent_call in calls:
            # A script and the call that it makes announce the same write.
            calls[ticket.parent_call] = Statement()
        calls[ticket.call] = statement
        if len(writers) > 1:
            for reservation in writers.values():
                reservation.is_mixed = True
        return started

    def note_question(self, thread: str) -> None:
        for reservation in self._by_thread.get(thread, ()):
            for call in reservation.calls:
                reservation.outcomes.setdefault(call, "asked")

    def note_call_end(self, event: ev.ToolEnded) -> None:
        for reservation in self._by_thread.get(event.thread, ()):
            if event.call in reservation.calls:
                reservation.outcomes[event.call] = "refused" if event.result == "refused" else "ended"

    def end_finished_calls(self, name: str) -> list[Effect]:
        """A reservation ends with the lease of the last call that it was made for."""
        if name not in self._by_thread and name not in self._commands:
            return []
        lease = self._leases.by_thread.get(name)
        running = lease.tools.keys() | lease.waits.keys() if lease else set()
        effects: list[Effect] = []
        for reservation in self._by_thread.pop(name, ()):
            if running.isdisjoint(reservation.calls):
                effects.append(self._end(reservation))
            else:
                self._by_thread.setdefault(name, []).append(reservation)
        for call in self._commands.pop(name, ()):
            if call in running:
                self._commands.setdefault(name, set()).add(call)
            else:
                effects.append(CommandEnded(name, call, self._clock.wall_now))
        return effects

    def _end(self, reservation: _Reservation) -> WriteEnded:
        name, path, outcome = reservation.thread, reservation.path, reservation.outcome
        reservation.has_ended = True
        del self._by_path[path][name]
        if not self._by_path[path]:
            del self._by_path[path]
        if outcome != "refused":
            self.note_change(path, name)
        return WriteEnded(
            name, path, self._clock.wall_now, reservation.seen_at, reservation.is_mixed, reservation.statement, outcome
        )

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

    def refusal(self, candidate: Candidate) -> RefusedWrite | None:
        """This is asked again after every wait, since a write that was fresh when it came may have gone stale."""
        ticket = candidate.ticket
        if not (ticket.files and first(candidate.orders, Guard)):
            return None
        if other := self._in_the_way(ticket):
            if self._clock.now < min(candidate.asked_at + _PROTECTED_WAIT_S, candidate.deadline):
                return None
            reason = f"tower: {self._name(other.thread)} is still writing {file_name(other.path)}. Try later"
            return RefusedWrite(other.path, reason)
        for path, touch in ticket.files:
            if touch == "replace" and (writers := self._unseen_writers(candidate.thread, path)):
                reason = (
                    f"tower refused this write: {listing(writers)} changed {file_name(path)} since you last read it, "
                    "and that work would be lost. Read the file again, then make your change on top of what is there"
                )
                return RefusedWrite(path, reason)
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

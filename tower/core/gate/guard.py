"""Keeps writes to one file apart, and under `protect` refuses the one that would lose another thread's work."""

from dataclasses import dataclass

from tower.core.gate.active_orders import MOMENT, Obstacle
from tower.core.gate.leases import Leases
from tower.core.orders.types import Order, first
from tower.core.text import listing, relative
from tower.core.thread import Thread
from tower.core.tickets import Ticket
from tower.core.tree import Tree

_COURTESY = 5.0
"""Without `protect` a write waits this long for another to the same file, so that each can be kept on its own."""
_PATIENCE = 120.0
"""With it, a write that has waited this long is refused, since the one in its way may never end."""


@dataclass(slots=True, eq=False)
class Reservation:
    """A granted write. Logs lag, so from the grant on the file counts as changed."""

    thread: str
    path: str
    calls: set[str]
    seen_at: float | None
    """If it replaces the whole file: when the thread last saw that."""
    mixed: bool = False
    ended_at: float | None = None


class Guard:
    def __init__(self, tree: Tree, leases: Leases) -> None:
        self._tree, self._leases = tree, leases
        self.reserved: dict[str, list[Reservation]] = {}
        self._changed: dict[str, dict[str, float]] = {}
        self._seen: dict[tuple[str, str], float] = {}

    def expire(self, now: float) -> None:
        for path, reservations in list(self.reserved.items()):
            for reservation in list(reservations):
                activity = self._leases.activities.get(reservation.thread)
                if not activity or reservation.calls.isdisjoint([*activity.tools, *activity.waits]):
                    reservation.ended_at = now
                    reservations.remove(reservation)
                    self.changed(path, reservation.thread, now)
            if not reservations:
                del self.reserved[path]

    def changed(self, path: str, writer: str, now: float) -> None:
        self._changed.setdefault(path, {})[writer] = now

    def granted(self, ticket: Ticket, thread: Thread, now: float) -> None:
        for path, kind in ticket.files:
            if kind != "read":
                others = self.reserved.setdefault(path, [])
                if (own := next((other for other in others if other.thread == thread.id), None)) is None:
                    seen_at = (self._seen_at(thread, path) or thread.born) if kind == "replace" else None
                    others.append(own := Reservation(thread.id, path, set(), seen_at))
                own.calls.add(ticket.call)
                for reservation in others:
                    reservation.mixed |= len(others) > 1
            # An edit shows a thread only the lines that it names.
            if kind != "edit":
                self._seen[thread.id, path] = now

    def _seen_at(self, thread: Thread, path: str) -> float:
        """A read counts from its grant. The log has only its end, by when the file may have changed."""
        return self._seen.get((thread.id, path)) or self._tree.writes.seen_at(thread.id, path)

    def _in_the_way(self, ticket: Ticket) -> Reservation | None:
        reservations = (other for path, kind in ticket.files if kind != "read" for other in self.reserved.get(path, ()))
        return next((other for other in reservations if other.thread != ticket.thread), None)

    def obstacle(self, ticket: Ticket, thread: Thread, orders: list[Order], now: float) -> Obstacle | None:
        if (other := self._in_the_way(ticket)) is None:
            return None
        if order := first(orders, "guard"):
            return Obstacle(order, f"wants {relative(other.path, thread.cwd)}, after {self._name(other.thread)}", True)
        return MOMENT if now - ticket.at < _COURTESY else None

    def refusal(self, ticket: Ticket, thread: Thread, orders: list[Order], now: float) -> str | None:
        """Asked again after every hold: a write that was fresh when it came may have gone stale meanwhile."""
        if not (ticket.files and first(orders, "guard")):
            return None
        if other := self._in_the_way(ticket):
            waited = now - ticket.at >= _PATIENCE or now >= ticket.deadline
            return f"tower: {self._name(other.thread)} is still writing {other.path}. Try later" if waited else None
        for path, kind in ticket.files:
            if kind == "replace" and (writers := self._unseen_writers(thread, path)):
                return (
                    f"tower refused this write: {listing(writers)} changed {path} since you last read it, and that "
                    "work would be lost. Read the file again, then make your change on top of what is there"
                )
        return None

    def _unseen_writers(self, thread: Thread, path: str) -> list[str]:
        seen_at, changes = self._seen_at(thread, path), self._tree.writes.last_writes(path)
        for writer, at in self._changed.get(path, {}).items():
            changes[writer] = max(at, changes.get(writer, at))
        unseen = (name for name, at in changes.items() if name != thread.id and at > seen_at)
        return [self._name(name) for name in unseen if self._matters(thread, name, changes[name])]

    def _matters(self, thread: Thread, name: str, written_at: float) -> bool:
        """A hand-off along one line of descent does not, nor does what another swarm wrote before this thread was."""
        if (writer := self._tree.threads.get(name)) is None:
            return True
        if thread in self._tree.lineage(writer):
            return writer.in_turn
        is_kin = self._tree.root(writer) is self._tree.root(thread) and writer not in self._tree.lineage(thread)
        return is_kin or written_at > (thread.lives[0].start if thread.lives else thread.born)

    def _name(self, thread: str) -> str:
        return self._tree.threads[thread].name if thread in self._tree.threads else "the operator"

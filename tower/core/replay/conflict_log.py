"""This module notes each conflict between swarms in the recordings of all of them, since each is replayed alone."""

from collections.abc import Iterator

from tower.core import events as ev
from tower.core.alerts.threads import party_names
from tower.core.conflicts import Conflict
from tower.core.effects import RecordEvent
from tower.core.tree import Tree
from tower.core.view.snapshot import Snapshot


class ConflictLog:
    """A ConflictLog remembers which conflicts it has noted, and notes one again whenever it grows."""

    def __init__(self) -> None:
        self._noted: set[Conflict] = set()

    def take(self, snapshot: Snapshot) -> list[RecordEvent]:
        news = [conflict for conflict in snapshot.conflicts if conflict not in self._noted]
        self._noted = set(snapshot.conflicts)
        return [note for conflict in news for note in _notes(conflict, snapshot.tree)]


def _notes(conflict: Conflict, tree: Tree) -> Iterator[RecordEvent]:
    by_swarm = {tree.root(tree.threads[name]).id: tree.threads[name] for name in conflict.threads}
    if len(by_swarm) < 2:
        return
    names = tuple(party_names(conflict, tree))
    for thread in by_swarm.values():
        event = ev.ConflictNoted(
            thread.id, conflict.at, conflict.path, conflict.kind, conflict.threads, conflict.overwritten, names
        )
        yield RecordEvent(tree.session(thread).id, event)

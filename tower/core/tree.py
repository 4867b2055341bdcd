"""All threads of one host, and who spawned whom."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from tower.core import events as ev
from tower.core.changes import Changes, Cursor
from tower.core.conflicts import Writes
from tower.core.thread import Thread
from tower.core.verdicts import Ruling

_BY_BIRTH = attrgetter("born", "id")
_OWN = frozenset(
    {
        ev.TokensSpent,
        ev.ToolStarted,
        ev.ToolsSettled,
        ev.RequestEnded,
        ev.StepsFolded,
        ev.LogRead,
        ev.TurnStarted,
        ev.WorkInspected,
    }
)
"""Frequent events that concern no other thread."""


class Tree:
    """Events may name a parent before it is known. Until then its children stand as roots."""

    def __init__(self) -> None:
        self.threads: dict[str, Thread] = {}
        self.writes = Writes(self)
        self.rulings: dict[str, Ruling] = {}
        """By thread or path."""
        self.on_stand_in: Callable[[ev.Event], None] = lambda event: None
        """The gate also makes and settles stand-ins, and a recording must hear of that. Their time may be left at 0."""
        self._launchers: dict[str, str] = {}
        self._children: dict[str, dict[str, Thread]] = {}
        self.changes = Changes()
        self._selections: dict[Callable[[Thread], bool], tuple[Cursor, dict[str, Thread]]] = {}

    def apply(self, event: ev.Event) -> None:
        thread = self.threads.get(event.thread)
        if thread is None:
            # Such as a parent's report on a shell job, or on a child whose log is gone.
            if not isinstance(event, ev.ThreadDescribed | ev.SpawnRequested):
                return
            thread = self.threads[event.thread] = Thread(event.thread, born=event.at)
            self._touch_subtree(thread)
        self.changes.touch(thread.id)
        if type(event) in _OWN:
            thread.apply(event)
            return
        match event:
            case ev.ToolEnded():
                call = thread.calls.get(event.call)
                self.drop_stand_in(call.spawn.id if call and call.spawn else event.call)
            case ev.ThreadDescribed():
                if (
                    parent_id := event.parent
                    or self._own_parent(thread)
                    or event.root
                    or self._launchers.get(thread.id)
                ):
                    self.link(thread, parent_id)
                if event.spawn_call:
                    self.drop_stand_in(event.spawn_call)
                    self._touch_subtree(thread)
            case ev.TurnEnded() | ev.ProcessLost():
                for child in list(self._children.get(thread.id, {}).values()):
                    if child.is_stand_in and child.born <= event.at:
                        self.drop_stand_in(child.id)
            case ev.FileUsed() | ev.FileRead() | ev.FileWritten() | ev.HistoryInherited():
                self.writes.apply(event)
            case ev.AgentLaunched():
                self._launchers[event.agent] = thread.id
                if (agent := self.threads.get(event.agent)) and agent.parent is None:
                    self.link(agent, thread.id)
            case ev.SpawnRequested():
                thread.is_stand_in, thread.label, thread.task = True, event.label, event.task
                self.link(thread, event.parent)
                if parent := self.parent(thread):
                    thread.runtime, thread.provider, thread.cwd = parent.runtime, parent.provider, parent.cwd
                return
            case ev.StandInReplaced() | ev.StandInDropped():
                if isinstance(event, ev.StandInDropped):
                    self.drop_stand_in(thread.id)
                elif stand_in := self.threads.get(event.stand_in):
                    self.embody(stand_in, thread)
                return
        thread.apply(event)

    def _touch_subtree(self, top: Thread) -> None:
        """What a thread is called, or where it hangs, decides which orders cover all below it."""
        for thread in self.subtree(top) if top.id in self._children else (top,):
            self.changes.touch(thread.id)

    def select(self, test: Callable[[Thread], bool]) -> list[Thread]:
        """The threads that pass a test of their own facts. Asked again, it tries only those that have changed."""
        if test not in self._selections:
            self._selections[test] = Cursor(self.changes), {}
        changed, passed = self._selections[test]
        for name in changed.take():
            if (thread := self.threads.get(name)) and test(thread):
                passed[name] = thread
            else:
                passed.pop(name, None)
        return list(passed.values())

    def _own_parent(self, thread: Thread) -> str | None:
        return None if thread.parent == self._launchers.get(thread.id) else thread.parent

    def recall(self, reread: Thread) -> None:
        if thread := self.threads.get(reread.id):
            thread.recall(reread)
            self.changes.touch(thread.id)

    def forget(self, name: str) -> None:
        """Drops what was read of a thread whose log has been rewritten. Its children stay linked to its id."""
        if thread := self.threads.get(name):
            self.writes.apply(ev.HistoryInherited(name, thread.born))
            self._children.get(thread.parent or "", {}).pop(name, None)
            self._touch_subtree(thread)
            del self.threads[name]

    def link(self, thread: Thread, parent: str) -> None:
        """A link that would close a cycle is dropped, so every walk up ends at a root."""
        if parent == thread.parent or parent == thread.id:
            return
        if thread.id in self._children and parent in self.threads and thread in self.lineage(self.threads[parent]):
            return
        self._children.get(thread.parent or "", {}).pop(thread.id, None)
        self._children.setdefault(parent, {})[thread.id] = thread
        thread.parent = parent
        self._touch_subtree(thread)

    def foresee(self, requested: ev.SpawnRequested) -> None:
        if requested.thread not in self.threads:
            self.apply(requested)
            self.on_stand_in(requested)

    def embody(self, stand_in: Thread, child: Thread) -> None:
        """The child that a spawn call asked for has begun: it takes the place of its stand-in."""
        child.spawn_call, child.born = stand_in.id, stand_in.born
        child.label, child.likely_task = child.label or stand_in.label, stand_in.task
        if stand_in.parent:
            self.link(child, stand_in.parent)
        self._touch_subtree(child)
        self.on_stand_in(ev.StandInReplaced(child.id, 0, stand_in.id))
        self.drop_stand_in(stand_in.id)

    def drop_stand_in(self, call: str) -> None:
        if (thread := self.threads.get(call)) and thread.is_stand_in:
            self.on_stand_in(ev.StandInDropped(call, 0))
            self._touch_subtree(thread)
            del self.threads[call]
            self._children.get(thread.parent or "", {}).pop(call, None)

    def parent(self, thread: Thread) -> Thread | None:
        return self.threads.get(thread.parent or "")

    def children(self, thread: Thread) -> list[Thread]:
        """In spawn order."""
        children = self._children.get(thread.id)
        return sorted(children.values(), key=_BY_BIRTH) if children else []

    def brood(self, thread: Thread) -> Iterable[Thread]:
        """Its children as they became known, without the cost of sorting thousands."""
        return self._children.get(thread.id, {}).values()

    def parents(self) -> list[Thread]:
        return [self.threads[name] for name, children in self._children.items() if children and name in self.threads]

    def roots(self) -> list[Thread]:
        return sorted((thread for thread in self.threads.values() if self.parent(thread) is None), key=_BY_BIRTH)

    def lineage(self, thread: Thread) -> Iterator[Thread]:
        """The thread, then each ancestor up to its root."""
        current: Thread | None = thread
        while current is not None:
            yield current
            current = self.parent(current)

    def root(self, thread: Thread) -> Thread:
        while above := self.threads.get(thread.parent or ""):
            thread = above
        return thread

    def session(self, thread: Thread) -> Thread:
        """The root as the thread's runtime knows it. Under a plan that is not the root of the swarm."""
        return next((member for member in self.lineage(thread) if self.is_launched(member)), None) or self.root(thread)

    def is_launched(self, thread: Thread) -> bool:
        """It is the agent of a plan's task. The task was the spawn, so the agent counts as none."""
        return thread.parent is not None and thread.parent == self._launchers.get(thread.id)

    def subtree(self, top: Thread) -> list[Thread]:
        """Parents before their children. Iterative, since a runaway can nest deeper than Python's stack."""
        found, stack = [], [top]
        while stack:
            found.append(stack.pop())
            stack.extend(reversed(self.children(found[-1])))
        return found

    def model(self, thread: Thread) -> str | None:
        """Before its first reply a child is taken to use its parent's model."""
        return next((member.model for member in self.lineage(thread) if member.model), None)

    def is_frozen(self, name: str) -> bool:
        return name in self.threads and self.threads[name].frozen

    def runs_under(self, thread: Thread, other: str) -> bool:
        """The thread's runtime was started by a command in the process that hosts the other."""
        if (holder := self.threads.get(other)) is None or holder.is_planned:
            return any(member is holder for member in self.lineage(thread))
        outer, inner = holder.process, self.session(thread).process
        return bool(outer and inner and outer.pid in inner.ancestors)

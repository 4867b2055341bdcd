"""A tree holds all threads of one host, and who spawned whom. `tree_writer.py` has the code that changes it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from tower.core.changes import Changes, Cursor
from tower.core.conflicts import WriteHistory, Writes
from tower.core.messages import AgentMessage, Mailbox, MailboxWriter
from tower.core.thread import Thread
from tower.core.verdicts import Ruling

_BY_BIRTH = attrgetter("born", "id")


class Origin(NamedTuple):
    """An Origin is what started a thread's runtime: the processes above it, and the plan and task that it is in."""

    pids: tuple[int, ...]
    tasks: tuple[str, ...]


class Tree:
    """A Tree is the read-only side of a host's threads.

    Events may name a parent before it is known. Until then its children count as roots.
    """

    def __init__(self) -> None:
        self._threads: dict[str, Thread] = {}
        self._children: dict[str, dict[str, Thread]] = {}
        self._by_spawn_call: dict[str, Thread] = {}
        self._launchers: dict[str, str] = {}
        """This maps each agent that a plan started to its task."""
        self._writes = Writes(self)
        self._messages = MailboxWriter()
        self._changes = Changes()
        self._selections: dict[Callable[[Thread], bool], tuple[Cursor, dict[str, Thread]]] = {}
        self.threads: Mapping[str, Thread] = self._threads
        self.writes: WriteHistory = self._writes
        self.messages: Mailbox = self._messages
        self.rulings: Mapping[str, Ruling] = {}
        """These are the operator's accepts, reverts and recoveries, by thread or by path."""

    def cursor(self) -> Cursor:
        """Returns a cursor that reports each thread that has changed or gone."""
        return self._changes.cursor()

    def select(self, test: Callable[[Thread], bool]) -> list[Thread]:
        """Returns the threads that pass a test of their own facts. Later calls test only those that have changed."""
        if test not in self._selections:
            self._selections[test] = self.cursor(), {}
        cursor, passed = self._selections[test]
        for name in cursor.take():
            thread = self._threads.get(name)
            if thread and test(thread):
                passed[name] = thread
            else:
                passed.pop(name, None)
        return list(passed.values())

    def parent(self, thread: Thread) -> Thread | None:
        return self._threads.get(thread.parent or "")

    def children(self, thread: Thread) -> list[Thread]:
        """Returns the children in spawn order."""
        children = self._children.get(thread.id)
        return sorted(children.values(), key=_BY_BIRTH) if children else []

    def unsorted_children(self, thread: Thread) -> Collection[Thread]:
        """Returns the children without the cost of sorting thousands."""
        return self._children.get(thread.id, {}).values()

    def spawned_by(self, call: str) -> Thread | None:
        """Returns the child that took the place of a spawn call's stand-in."""
        return self._by_spawn_call.get(call)

    def parents(self) -> list[Thread]:
        return [self._threads[name] for name in self._children if name in self._threads]

    def roots(self) -> list[Thread]:
        return sorted((thread for thread in self._threads.values() if self.parent(thread) is None), key=_BY_BIRTH)

    def lineage(self, thread: Thread) -> Iterator[Thread]:
        """Yields the thread, and then each ancestor up to its root."""
        current: Thread | None = thread
        while current is not None:
            yield current
            current = self._threads.get(current.parent or "")

    def root(self, thread: Thread) -> Thread:
        while parent := self._threads.get(thread.parent or ""):
            thread = parent
        return thread

    def session(self, thread: Thread) -> Thread:
        """Returns the root as the thread's own runtime knows it. In a plan or a team, that is not the swarm's root."""
        while not (thread.is_session or self.is_launched(thread)) and (parent := self.parent(thread)):
            thread = parent
        return thread

    def recorded_root(self, thread: Thread) -> Thread:
        """Returns the root that the thread's logs lead to, under whose id it is recorded."""
        while not self.is_launched(thread) and (parent := self.parent(thread)):
            thread = parent
        return thread

    def is_launched(self, thread: Thread) -> bool:
        """Says whether this is the agent of a plan's task. The task was the spawn, so the agent counts as none."""
        return thread.parent is not None and thread.parent == self._launchers.get(thread.id)

    def subtree(self, top: Thread) -> list[Thread]:
        """Returns parents before their children. It does not recurse, since a runaway can nest very deeply."""
        found = []
        stack = [top]
        while stack:
            thread = stack.pop()
            found.append(thread)
            stack.extend(reversed(self.children(thread)))
        return found

    def model(self, thread: Thread) -> str | None:
        """Before its first reply, a child is taken to use its parent's model."""
        return next((member.model for member in self.lineage(thread) if member.model), None)

    def waiting_messages(self, thread: Thread) -> list[AgentMessage]:
        return self.messages.waiting_for(thread.spawn_call, thread.id)

    def is_frozen(self, name: str) -> bool:
        return name in self._threads and self._threads[name].frozen

    def origin(self, thread: Thread) -> Origin:
        session = self.session(thread)
        tasks = self.lineage(thread if thread.is_planned else session)
        pids = session.process.ancestors if session.process else ()
        return Origin(pids, tuple(task.id for task in tasks if task.is_planned))

    def is_started_by(self, origin: Origin, name: str) -> bool:
        """Says whether the threads of that origin were started by the named task, or by a command in its process."""
        starter = self._threads.get(name)
        if starter is None or starter.is_planned:
            return name in origin.tasks
        return starter.process is not None and starter.process.pid in origin.pids

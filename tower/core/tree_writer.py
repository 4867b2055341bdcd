"""This module applies events to a tree. Only the host's model and its gate may import this module."""

from collections.abc import Callable, Collection, Mapping

from tower.core import events as ev
from tower.core import thread_writer
from tower.core.messages import MessageChanged
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.verdicts import Ruling

_LOCAL_EVENTS = frozenset(
    {
        ev.TokensSpent, ev.ToolStarted, ev.ToolsSettled, ev.RequestEnded, ev.StepsFolded, ev.LogRead, ev.TurnStarted,
        ev.WorkInspected, ev.HookCalled, ev.RequestStarted, ev.CheckRan, ev.PlanUsed,
    }
)  # fmt: skip
"""These events are frequent and change no link between threads, so they skip the tests for the others."""


class TreeWriter(Tree):
    """A TreeWriter is a tree together with the methods that change it."""

    def __init__(self) -> None:
        super().__init__()
        self._stand_in_events: list[tuple[str, ev.Event]] = []

    def apply(self, event: ev.Event) -> None:
        thread = self._threads.get(event.thread)
        if thread is None:
            # A stored message is loaded before its thread's log is read.
            if isinstance(event, MessageChanged):
                self._messages.put(event.message)
            # Any other event is about something that is no thread, such as a shell job, or whose log is gone.
            if not isinstance(event, ev.ThreadDescribed | ev.SpawnRequested):
                return
            thread = self._threads[event.thread] = Thread(event.thread, born=event.at)
            self._touch_subtree(thread)
        self._changes.touch(thread.id)
        if type(event) not in _LOCAL_EVENTS and not self._apply_to_links(thread, event):
            return
        model = thread.model
        thread_writer.apply(thread, event)
        if thread.model != model and thread.id in self._children:
            # Children inherit the model, which decides whether an order on a model covers them.
            self._touch_subtree(thread)

    def touch(self, name: str) -> None:
        """Tells the tree's readers that the gate has changed something about a thread."""
        self._changes.touch(name)

    def _apply_to_links(self, thread: Thread, event: ev.Event) -> bool:
        """Applies what an event means for other threads. Returns False if there is no more to it than that."""
        match event:
            case ev.ThreadDescribed():
                self._place(thread, event)
            case ev.ToolEnded():
                call = thread.calls.get(event.call)
                self.drop_stand_in(call.spawn.id if call and call.spawn else event.call)
            case ev.FilesUsed() | ev.FileRead() | ev.FileWritten() | ev.HistoryInherited():
                self._writes.apply(event)
            case ev.OverwriteNoted() | ev.ConflictNoted():
                self._writes.note(event)
            case ev.TurnEnded() | ev.ProcessLost():
                for child in list(self.unsorted_children(thread)):
                    if child.is_stand_in and (child.born <= event.at or isinstance(event, ev.ProcessLost)):
                        self.drop_stand_in(child.id)
            case ev.ProcessFound() if event.process != thread.process and self.session(thread) is thread:
                # The session's process decides whose slots its threads may borrow.
                self._touch_subtree(thread)
            case ev.AgentLaunched():
                self._launchers[event.agent] = thread.id
                if (agent := self._threads.get(event.agent)) and agent.parent is None:
                    self._link(agent, thread.id)
            case MessageChanged():
                self._messages.put(event.message)
                return False
            case ev.SpawnRequested():
                self._make_stand_in(thread, event)
                return False
            case ev.StandInDropped():
                self.drop_stand_in(thread.id)
                return False
            case ev.StandInReplaced():
                if stand_in := self._threads.get(event.stand_in):
                    self.replace_stand_in(stand_in, thread)
                return False
        return True

    def _place(self, thread: Thread, event: ev.ThreadDescribed) -> None:
        """A parent that the runtime names counts for more than the swarm's root, and that for more than a task."""
        launcher = self._launchers.get(thread.id)
        known_parent = None if thread.parent == launcher else thread.parent
        if parent := event.parent or known_parent or event.root or launcher:
            self._link(thread, parent)
            # An only child whose parent is missing can stand as a root, unless it names a root of its own.
            if parent not in self._threads and (event.root or len(self._children.get(parent, ())) > 1):
                self._imply(parent, event)
        if event.spawn_call:
            self.drop_stand_in(event.spawn_call)
            self._set_spawn_call(thread, event.spawn_call)

    def _imply(self, name: str, child: ev.ThreadDescribed) -> None:
        """Adds a thread that is known only from its children, so that they stay one swarm if its log is missing."""
        implied = Thread(name, born=child.at, runtime=child.runtime or "", cwd=child.cwd or "", is_implied=True)
        self._threads[name] = implied
        self._touch_subtree(implied)
        if child.root and child.root != name:
            self._link(implied, child.root)
            if child.root not in self._threads:
                self._imply(child.root, child)

    def _make_stand_in(self, thread: Thread, event: ev.SpawnRequested) -> None:
        thread.is_stand_in = True
        thread.label = event.label
        thread.task = event.task
        self._link(thread, event.parent)
        if parent := self.parent(thread):
            thread.runtime = parent.runtime
            thread.provider = parent.provider
            thread.default_provider = parent.default_provider
            thread.cwd = parent.cwd

    def add_stand_in(self, requested: ev.SpawnRequested) -> None:
        """Gives a row to a spawn that no hook has asked about yet."""
        if requested.thread not in self._threads:
            self.apply(requested)
            self._note_stand_in_event(requested)

    def replace_stand_in(self, stand_in: Thread, child: Thread) -> None:
        """Puts a child that has begun in the place of the stand-in for its spawn call."""
        child.born = stand_in.born
        child.label = child.label or stand_in.label
        child.likely_task = stand_in.task
        if stand_in.parent:
            self._link(child, stand_in.parent)
        self._set_spawn_call(child, stand_in.id)
        self._note_stand_in_event(ev.StandInReplaced(child.id, 0, stand_in.id))
        self.drop_stand_in(stand_in.id)

    def drop_stand_in(self, name: str) -> None:
        thread = self._threads.get(name)
        if thread and thread.is_stand_in:
            self._note_stand_in_event(ev.StandInDropped(name, 0))
            self._remove(thread)

    def _note_stand_in_event(self, event: ev.Event) -> None:
        self._stand_in_events.append((self.recorded_root(self._threads[event.thread]).id, event))

    def take_stand_in_events(self) -> list[tuple[str, ev.Event]]:
        """Returns what became of stand-ins since the last call, each with its session. No log holds these events.

        The tree has no clock, so the time of an event may be 0.
        """
        events = self._stand_in_events
        if events:
            self._stand_in_events = []
        return events

    def restore_calls(self, reread: Thread) -> None:
        if thread := self._threads.get(reread.id):
            thread_writer.restore_calls(thread, reread)
            self._changes.touch(thread.id)

    def follow_clock(self, corrected: Callable[[float], float]) -> None:
        """Every age and rate that a view shows moves with a step of the wall clock, so every thread has changed."""
        for thread in self._threads.values():
            thread_writer.move_times(thread, corrected)
            self._changes.touch(thread.id)

    def set_rulings(self, rulings: Mapping[str, Ruling]) -> None:
        self.rulings = dict(rulings)

    def forget(self, name: str) -> None:
        """Drops what was read of a thread whose log has been rewritten. Its children stay linked to its id."""
        if thread := self._threads.get(name):
            self._writes.forget([thread])
            self._remove(thread)

    def evict(self, names: Collection[str]) -> None:
        """Drops whole swarms, and frees what is left of threads that went earlier."""
        threads = [self._threads[name] for name in names if name in self._threads]
        self._writes.forget(threads)
        for thread in threads:
            self._changes.touch(thread.id)
            self._unregister(thread)
        self._launchers = {agent: task for agent, task in self._launchers.items() if task in self._threads}
        for test in self._selections:
            self.select(test)
        self._changes.compact(self._threads)

    def _remove(self, thread: Thread) -> None:
        self._touch_subtree(thread)
        self._unregister(thread)

    def _unregister(self, thread: Thread) -> None:
        self._unlink(thread)
        del self._threads[thread.id]
        if thread.spawn_call and self._by_spawn_call.get(thread.spawn_call) is thread:
            del self._by_spawn_call[thread.spawn_call]

    def _set_spawn_call(self, thread: Thread, call: str) -> None:
        if thread.spawn_call and self._by_spawn_call.get(thread.spawn_call) is thread:
            del self._by_spawn_call[thread.spawn_call]
        thread.spawn_call = call
        self._by_spawn_call[call] = thread
        self._touch_subtree(thread)

    def _link(self, thread: Thread, parent: str) -> None:
        """A link that would close a cycle is dropped, so that every walk up the tree ends at a root."""
        if parent in (thread.parent, thread.id):
            return
        if thread.id in self._children and parent in self._threads and thread in self.lineage(self._threads[parent]):
            return
        self._unlink(thread)
        self._children.setdefault(parent, {})[thread.id] = thread
        thread.parent = parent
        self._touch_subtree(thread)

    def _unlink(self, thread: Thread) -> None:
        if thread.parent and (siblings := self._children.get(thread.parent)):
            siblings.pop(thread.id, None)
            if not siblings:
                del self._children[thread.parent]

    def _touch_subtree(self, top: Thread) -> None:
        """A thread's id and place decide which orders cover everything below it."""
        # No order is needed here, so the children are not sorted.
        stack = [top]
        while stack:
            thread = stack.pop()
            self._changes.touch(thread.id)
            stack += self.unsorted_children(thread)

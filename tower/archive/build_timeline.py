"""This module plays a recording once through a host's model, and keeps each thread's row whenever it changes.

Rows are derived by the same functions as live ones. What the gate did comes from the recording's notes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf

from tower.core import events as ev
from tower.core.alerts import loops, threads
from tower.core.control import Control
from tower.core.effects import RecordEvent
from tower.core.replay import marks
from tower.core.replay.gate_log import Governed, Note, Restrained, Ruled
from tower.core.replay.timeline import Frame, Lane, Series, Timeline
from tower.core.states import ENDED, FREE, State, status
from tower.core.thread import Thread
from tower.core.verdicts import Ruling, Verdict, verdicts
from tower.core.view import fanout, rows
from tower.core.view.fanout import Fanout
from tower.host.changes import Logged, RulingsSet
from tower.host.model import HostModel

_WORKING: frozenset[State | None] = frozenset({"running", "retrying", "pausing", "stopping"})
_HELD: frozenset[State] = frozenset({"held", "queued", "paused", "asking"})
_PAST: tuple[Control, str] = "past", "this is a recording"
_QUIET_EVENTS = frozenset({ev.HookCalled, ev.LogRead, ev.ProcessFound, ev.ProcessLost, ev.WorkInspected})
"""These events make a moment of their own only where they change a state."""
_NOT_IN_DETAIL = frozenset({ev.StandInReplaced, ev.FileRead, ev.FileWritten})
_EVENTS_PER_STEP = 200


def build_timeline(timeline: Timeline, events: Iterable[ev.Event]) -> Iterator[None]:
    """Fills an empty timeline, in short steps that the caller drives."""
    builder = _TimelineBuilder(timeline)
    for number, event in enumerate(events):
        builder.take(event)
        if number % _EVENTS_PER_STEP == 0:
            yield
    builder.add_frames()
    for conflict in timeline.tree.writes.history():
        timeline.conflicts.setdefault(conflict.path, Series()).add(conflict.at, conflict)
    found = [*timeline.marks, *marks.conflicts(timeline), *marks.orders(timeline)]
    timeline.marks = sorted(found, key=lambda mark: mark.at)


class _TimelineBuilder:
    """A _TimelineBuilder takes the events of a recording in order, and adds frames for the threads that they change."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._model = HostModel(has_gate=False)
        self._tree = timeline.tree = self._model.tree
        self._now = -inf
        self._is_moment = False
        self._changed: dict[str, None] = {}
        self._notes: dict[str, Restrained] = {}
        self._held_until: dict[str, float] = {}
        """A thread that was kept waiting does not count as silent for that time."""
        self._fanouts: dict[str, Fanout] = {}
        self._parent_of_live: dict[str, str | None] = {}
        self._live_children: Counter[str | None] = Counter()
        self._tokens = 0
        self._working = 0

    def take(self, event: ev.Event) -> None:
        name = event.thread
        if event.at > self._now:
            self.add_frames()
            self._now = event.at
        if isinstance(event, Note):
            self._take_note(event)
            return
        is_new = name not in self._tree.threads
        for effect in self._model.apply(Logged((event,)), self._now):
            # Without a gate, the only effects are about stand-ins that have gone.
            if isinstance(effect, RecordEvent):
                self._changed[effect.event.thread] = None
        thread = self._tree.threads.get(name)
        if thread is None:
            return
        self._changed[name] = None
        if type(event) not in _QUIET_EVENTS:
            self._is_moment = True
        if is_new:
            self._timeline.lanes.setdefault(name, Lane())
            self._mark_children_changed(thread)
        if isinstance(event, ev.TokensSpent):
            self._add_spend(event, thread)
        elif isinstance(event, ev.AgentLaunched):
            self._changed[event.agent] = None
        elif type(event) not in _NOT_IN_DETAIL:
            self._timeline.lanes[name].events.append(event)

    def _mark_children_changed(self, thread: Thread) -> None:
        self._changed.update(dict.fromkeys(child.id for child in self._tree.children(thread)))

    def _take_note(self, note: Note) -> None:
        if note.thread in self._tree.threads:
            self._changed[note.thread] = None
        if isinstance(note, Restrained):
            earlier = self._notes.get(note.thread)
            if earlier and earlier.restraint.hold:
                self._held_until[note.thread] = note.at
            self._notes[note.thread] = note
        elif isinstance(note, Ruled):
            rulings = {**self._tree.rulings, note.subject: Ruling(note.kind, note.at)}
            self._model.apply(RulingsSet(rulings), self._now)
            self._timeline.rulings.append(note)
        elif isinstance(note, Governed):
            series = self._timeline.governance.setdefault(note.thread, Series())
            before = [entry.order for entry in series.values[-1].orders] if series.values else []
            # An order that is given after every thread has ended is no moment of the run.
            if self._parent_of_live and before != [entry.order for entry in note.orders]:
                self._is_moment = True
            series.add(self._now, note)

    def _add_spend(self, event: ev.TokensSpent, thread: Thread) -> None:
        timeline = self._timeline
        model = event.model or thread.model or "?"
        self._tokens += event.tokens.total
        timeline.lanes[thread.id].spent.add(self._now, thread.tokens.total)
        timeline.spent.add(self._now, self._tokens)
        timeline.by_model[model] += event.tokens.total
        cost = timeline.cost_by_model.get(model, 0.0)
        timeline.cost_by_model[model] = None if cost is None or event.cost is None else cost + event.cost

    def add_frames(self) -> None:
        """Makes the frames for the instant that is now over."""
        if not self._changed:
            return
        timeline = self._timeline
        while self._changed:
            name, _ = self._changed.popitem()
            if name in timeline.lanes:
                self._add_frame(name, timeline.lanes[name])
        timeline.last = self._now
        if self._is_moment:
            timeline.moments.append(self._now)
            timeline.working.add(self._now, self._working)
            timeline.live.add(self._now, len(self._parent_of_live))
        self._is_moment = False

    def _add_frame(self, name: str, lane: Lane) -> None:
        thread = self._tree.threads.get(name)
        frame = self._frame(thread) if thread else None
        state = frame.row.state if frame else None
        self._count_as_child(name, thread.parent if thread else None, state is not None and state not in ENDED)
        state_before = lane.states.values[-1] if lane.states.values else None
        if state != state_before:
            lane.states.add(self._now, state)
            self._working += int(state in _WORKING) - int(state_before in _WORKING)
            self._is_moment = True
        if frame:
            frame_before = lane.frames.values[-1] if lane.frames.values else None
            self._timeline.marks += marks.of_frame(frame_before, frame, self._now)
        lane.frames.add(self._now, frame)

    def _count_as_child(self, name: str, parent: str | None, is_live: bool) -> None:
        """A parent's state depends on how many of its children are live."""
        was_live = name in self._parent_of_live
        if was_live == is_live and (not is_live or self._parent_of_live[name] == parent):
            return
        if was_live:
            former = self._parent_of_live.pop(name)
            self._live_children[former] -= 1
            self._changed[former or ""] = None
        if is_live:
            self._parent_of_live[name] = parent
            self._live_children[parent] += 1
            self._changed[parent or ""] = None

    def _frame(self, thread: Thread) -> Frame:
        name = thread.id
        note = self._notes.get(name)
        restraint = note.restraint if note else FREE
        wave, own_fanout = self._waves(thread, note)
        found = status(thread, restraint, self._live_children[name])
        found = fanout.explain(found, own_fanout, self._fanouts.get(thread.parent or ""), wave)
        if_intact: tuple[Verdict, ...] = ()
        if_overwritten: tuple[Verdict, ...] = ()
        if found.state in ENDED:
            ruling = self._tree.rulings.get(name)
            if_intact = verdicts(thread, found.state, False, ruling)
            if_overwritten = verdicts(thread, found.state, True, ruling)
        alerts = (
            *threads.of_thread(thread, found, if_intact, is_answerable=False),
            *threads.of_provider_error(thread, (), {}, self._now),
            *loops.loop(thread, found, self._tree, 0, self._timeline.limits.loop, self._now),
        )
        position = rows.Position(thread.parent in self._tree.threads, wave, own_fanout)
        row = rows.row(thread, found, _PAST, if_intact, position, None)
        is_held = bool(restraint.hold and restraint.hold.order) and found.state in _HELD
        heard_at = max(thread.heard_at, self._held_until.get(name, 0))
        return Frame(row, alerts, heard_at, if_overwritten, is_held)

    def _waves(self, thread: Thread, note: Restrained | None) -> tuple[int | None, Fanout | None]:
        """Returns the thread's wave, and the progress of its children's. A plan's waves come from its journal."""
        wave = note.wave if note else None
        own = note.fanout if note else None
        if thread.is_planned and (plan := self._tree.parent(thread)):
            wave = wave or thread.planned_wave
            if fanout.of_plan(self._tree.children(plan)) != self._fanouts.get(plan.id):
                self._changed[plan.id] = None
        elif thread.is_planned and not own and (tasks := self._tree.children(thread)):
            own = fanout.of_plan(tasks)
        before = self._fanouts.pop(thread.id, None)
        if own:
            self._fanouts[thread.id] = own
        if _wave_numbers(before) != _wave_numbers(own):
            self._mark_children_changed(thread)
        return wave, own


def _wave_numbers(progress: Fanout | None) -> tuple[int, int] | None:
    """The rows of queued children show these two numbers."""
    return (progress.number, progress.total) if progress else None

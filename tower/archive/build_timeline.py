"""This module plays a recording once through a host's model, and keeps each thread's row whenever it changes.

Rows are derived by the same functions as live ones. What the gate did comes from the recording's notes.

Only milestones are played in their order across threads. A thread's routine events wait in its backlog until its next
milestone or frame, and get frames of their own only while the thread is not steady: see `core/replay/routine.py`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import accumulate, compress, groupby
from math import inf, nextafter
from operator import attrgetter

from tower.core import events as ev
from tower.core.alerts import loops, threads
from tower.core.control import Control
from tower.core.effects import RecordEvent
from tower.core.orders.types import Kill, covering, of_kind
from tower.core.replay import marks, routine
from tower.core.replay.backlog import Backlog
from tower.core.replay.gate_log import Governed, Note, Restrained, Ruled
from tower.core.replay.merge_streams import in_order, time_of
from tower.core.replay.timeline import Frame, Lane, Series, Timeline
from tower.core.states import ENDED, FREE, State, status, when_open
from tower.core.thread import Thread
from tower.core.verdicts import Ruling, Verdict, verdicts
from tower.core.view import fanout, rows
from tower.core.view.fanout import Fanout
from tower.host.changes import Logged, RulingsSet
from tower.host.model import HostModel

_WORKING: frozenset[State | None] = frozenset({"running", "retrying", "pausing", "stopping"})
_HELD: frozenset[State] = frozenset({"held", "queued", "paused", "asking"})
_PAST: tuple[Control, str] = "past", "this is a recording"
_QUIET_EVENTS = frozenset(
    {ev.HookCalled, ev.LogRead, ev.ProcessFound, ev.ProcessLost, ev.ClientChanged, ev.WorkInspected}
)
"""These events make a moment of their own only where they change a state."""
_MILESTONES_PER_STEP = 50


def build_timeline(timeline: Timeline, events: list[ev.Event]) -> Iterator[None]:
    """Fills an empty timeline, in short steps that the caller drives. Only events of one instant need be in order."""
    by_thread: defaultdict[str, list[ev.Event]] = defaultdict(list)
    for name, run in groupby(events, attrgetter("thread")):
        by_thread[name] += run
    backlogs = {}
    for name, own in by_thread.items():
        backlogs[name] = Backlog(own, timeline.limits.loop)
        yield
    builder = _TimelineBuilder(timeline, backlogs)
    for number, event in enumerate(in_order(routine.milestones(events))):
        yield from builder.advance(event.at)
        builder.take(event)
        if number % _MILESTONES_PER_STEP == 0:
            yield
    yield from builder.advance(inf)
    for name, lane in timeline.lanes.items():
        _add_routine_work(timeline, lane, backlogs[name])
        yield
    for conflict in timeline.tree.writes.history():
        timeline.conflicts.setdefault(conflict.path, Series()).add(conflict.at, conflict)
    found = [*timeline.marks, *marks.conflicts(timeline), *marks.orders(timeline)]
    timeline.marks = sorted(found, key=lambda mark: mark.at)


def _add_routine_work(timeline: Timeline, lane: Lane, backlog: Backlog) -> None:
    """Adds a thread's events and its spend, once it has all its frames."""
    lane.events = backlog.events
    spends = backlog.spends
    if not spends:
        return
    times = list(map(time_of, spends))
    born = backlog.times[0]
    lane.spent = Series(times if min(times) >= born else [max(at, born) for at in times], accumulate(backlog.totals))
    models = [spend.model or _model_at(lane, spend.at) for spend in spends]
    for model in dict.fromkeys(models):
        is_of_model = list(map(model.__eq__, models))
        timeline.by_model[model] += sum(compress(backlog.totals, is_of_model))
        costs = [timeline.cost_by_model.get(model, 0.0), *[spend.cost for spend in compress(spends, is_of_model)]]
        timeline.cost_by_model[model] = None if None in costs else sum(filter(None, costs))


def _model_at(lane: Lane, moment: float) -> str:
    frame = lane.frames.at(moment)
    return (frame.row.model if frame else None) or "?"


class _TimelineBuilder:
    """A _TimelineBuilder takes the milestones of a recording in order, and adds frames for the threads that change."""

    def __init__(self, timeline: Timeline, backlogs: dict[str, Backlog]) -> None:
        self._timeline = timeline
        self._backlogs = backlogs
        self._due: list[tuple[float, str]] = []
        """This is a heap of the times at which a thread may need a frame without a milestone."""
        self._parent_of_stand_in: dict[str, str | None] = {}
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
        self._working = 0

    def advance(self, until: float) -> Iterator[None]:
        """Makes the frames of every instant before a time, and then moves on to that time."""
        while until > self._now:
            self._add_frames()
            self._now = min(until, self._due[0][0]) if self._due else until
            while self._due and self._due[0][0] <= self._now:
                _, name = heappop(self._due)
                if self._backlogs[name].next_time <= self._now:
                    self._changed[name] = None
            if self._now < until:
                yield

    def take(self, event: ev.Event) -> None:
        name = event.thread
        backlog = self._backlogs[name]
        known = self._tree.threads.get(name)
        earlier = backlog.take_before(event, known.calls if known else ())
        backlog.is_steady = False
        if isinstance(event, Note):
            self._apply(earlier)
            self._take_note(event)
            return
        if isinstance(event, ev.SpawnRequested):
            # The end of the parent's call will remove this stand-in, so it must not be left out.
            self._catch_up(event.parent, nextafter(self._now, -inf))
        self._apply([*earlier, event])
        thread = self._tree.threads.get(name)
        if thread is None:
            return
        self._changed[name] = None
        if type(event) not in _QUIET_EVENTS:
            self._is_moment = True
        if name not in self._timeline.lanes or (thread.parent and thread.parent not in self._timeline.lanes):
            # An ancestor whose log is missing enters the tree with its descendant, and has no event of its own.
            for member in self._tree.lineage(thread):
                if member.id not in self._timeline.lanes:
                    self._add_lane(member)
        elif known is None:
            self._mark_children_changed(thread)
        if isinstance(event, ev.AgentLaunched):
            self._changed[event.agent] = None

    def _add_lane(self, thread: Thread) -> None:
        self._timeline.lanes[thread.id] = Lane()
        self._changed[thread.id] = None
        self._mark_children_changed(thread)
        if thread.id in self._backlogs:
            # With a frame after its last event, a view of the end needs nothing more of the thread.
            heappush(self._due, (self._backlogs[thread.id].times[-1], thread.id))
        else:
            self._backlogs[thread.id] = Backlog([], 0)

    def _apply(self, events: list[ev.Event]) -> None:
        for effect in self._model.apply(Logged(events), self._now):
            # Without a gate, the only effects are about stand-ins that have gone.
            if isinstance(effect, RecordEvent):
                self._changed[effect.event.thread] = None

    def _catch_up(self, name: str, moment: float) -> None:
        """Applies the thread's routine events up to a time. The thread then needs a frame to count as steady again."""
        if thread := self._tree.threads.get(name):
            backlog = self._backlogs[name]
            if backlog.next_time <= moment:
                self._apply(backlog.take_until(moment, thread.calls))
            backlog.is_steady = False
            self._changed[name] = None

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

    def _add_frames(self) -> None:
        """Makes the frames for the instant that is now over."""
        if not self._changed:
            return
        timeline = self._timeline
        while self._changed:
            name = next(reversed(self._changed))
            self._catch_up(name, self._now)
            del self._changed[name]
            if name in timeline.lanes:
                self._add_frame(name, timeline.lanes[name])
        timeline.last = self._now
        if self._is_moment:
            timeline.working.add(self._now, self._working)
            timeline.live.add(self._now, len(self._parent_of_live))
        self._is_moment = False

    def _add_frame(self, name: str, lane: Lane) -> None:
        thread = self._tree.threads.get(name)
        if thread and thread.is_stand_in:
            self._parent_of_stand_in[name] = thread.parent
        else:
            self._parent_of_stand_in.pop(name, None)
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
            self._mark_parent_changed(former, name)
        if is_live:
            self._parent_of_live[name] = parent
            self._live_children[parent] += 1
            self._mark_parent_changed(parent, name)

    def _mark_parent_changed(self, parent: str | None, child: str) -> None:
        """A steady thread looks the same with any number of children, but a stand-in keeps it from being steady."""
        if parent in self._backlogs and (child in self._parent_of_stand_in or not self._backlogs[parent].is_steady):
            self._changed[parent] = None

    def _frame(self, thread: Thread) -> Frame:
        name = thread.id
        note = self._notes.get(name)
        restraint = note.restraint if note else FREE
        wave, own_fanout = self._waves(thread, note)
        found = status(thread, restraint, self._live_children[name])
        if found.state == "killed" and self._was_interrupted(thread):
            found = when_open(thread, found)
        found = fanout.explain(found, own_fanout, self._fanouts.get(thread.parent or ""), wave)
        if_intact: tuple[Verdict, ...] = ()
        if_overwritten: tuple[Verdict, ...] = ()
        if found.state in ENDED:
            ruling = self._tree.rulings.get(name)
            if_intact = verdicts(thread, found.state, False, ruling)
            if_overwritten = verdicts(thread, found.state, True, ruling)
        backlog = self._backlogs[name]
        loop_threshold = self._timeline.limits.loop if backlog.may_loop else 0
        alerts = (
            *threads.of_thread(thread, found, if_intact, is_answerable=False),
            *threads.of_provider_error(thread, (), {}, self._now),
            *loops.loop(thread, found, self._tree, 0, loop_threshold, self._now),
        )
        position = rows.Position(thread.parent in self._tree.threads, wave, own_fanout)
        row = rows.row(thread, found, _PAST, if_intact, position, None)
        is_held = bool(restraint.hold and restraint.hold.order) and found.state in _HELD
        heard_at = max(thread.heard_at, self._held_until.get(name, 0))
        awaits_child = name in self._parent_of_stand_in.values()
        backlog.is_steady = not (backlog.may_loop or awaits_child) and routine.is_steady(thread, found.state, restraint)
        if not backlog.is_steady and backlog.next_time < inf:
            heappush(self._due, (backlog.next_time, name))
        return Frame(row, alerts, heard_at, if_overwritten, is_held, backlog.next_time if backlog.is_steady else inf)

    def _was_interrupted(self, thread: Thread) -> bool:
        """Says whether a stopped turn left its session open, as Esc does. Without a daemon, a later turn shows that."""
        if thread.parent is not None or thread.is_planned:
            return False
        governance = self._timeline.governance.get(thread.id)
        orders = [entry.order for entry in governance.values[-1].orders] if governance else []
        if covering(of_kind(orders, Kill), self._tree, thread):
            return False
        return thread.client is not None or self._backlogs[thread.id].has_turn_after(self._now)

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

"""Plays a recording once through a tree, and keeps each thread's row whenever it changes.

It derives a row with the same functions as a snapshot does, but only for the threads that an event has touched.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf

from tower.core import events as ev
from tower.core.alerts import kinds, runaway
from tower.core.control import Control
from tower.core.gate.quotas import Quotas
from tower.core.replay import marks
from tower.core.replay.gate_log import Governed, Note, Restrained, Ruled
from tower.core.replay.timeline import Frame, Lane, Series, Timeline
from tower.core.states import ENDED, FREE, State, status
from tower.core.thread import Thread
from tower.core.verdicts import Ruling, Verdict, verdicts
from tower.core.view import fanout, rows
from tower.core.view.fanout import Fanout

WORKING: frozenset[State | None] = frozenset({"running", "retrying", "pausing", "stopping"})

_PAST: tuple[Control, str] = "past", "this is a recording"
_UNSEEN = frozenset({ev.HookCalled, ev.LogRead, ev.ProcessFound, ev.ProcessLost, ev.WorkInspected, Restrained, Ruled})
"""These make a moment of their own only where they change a state."""
_UNDETAILED = frozenset({ev.StandInReplaced, ev.FileRead, ev.FileWritten})
_STEP = 200


def build_timeline(timeline: Timeline, events: Iterable[ev.Event]) -> Iterator[None]:
    """In short steps that the caller drives."""
    builder = _TimelineBuilder(timeline)
    for number, event in enumerate(events):
        builder.take(event)
        if number % _STEP == 0:
            yield
    builder.expose()
    for conflict in timeline.tree.writes.history():
        timeline.conflicts.setdefault(conflict.path, Series()).add(conflict.at, conflict)
    timeline.marks = sorted(
        [*timeline.marks, *marks.conflicts(timeline), *marks.orders(timeline)], key=lambda mark: mark.at
    )


class _TimelineBuilder:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._tree = timeline, timeline.tree
        self._tree.on_stand_in = lambda event: self._touch(event.thread)
        self._now, self._is_moment = -inf, False
        self._touched: dict[str, None] = {}
        self._notes: dict[str, Restrained] = {}
        self._held_until: dict[str, float] = {}
        """A thread that was kept waiting was not silent."""
        self._fanouts: dict[str, Fanout] = {}
        self._counted: dict[str, str | None] = {}
        """The parent under which each live thread is counted."""
        self._children: Counter[str | None] = Counter()
        self._spent = self._working = 0
        self._quotas = Quotas()

    def _touch(self, name: str) -> None:
        self._touched[name] = None

    def take(self, event: ev.Event) -> None:
        name, tree = event.thread, self._tree
        if event.at > self._now:
            self.expose()
            self._now = event.at
        is_new = name not in tree.threads
        if isinstance(event, Note):
            self._take_note(event)
        else:
            tree.apply(event)
        if (thread := tree.threads.get(name)) is None:
            return
        self._touched[name] = None
        if type(event) not in _UNSEEN and not isinstance(event, Governed):
            self._is_moment = True
        if is_new:
            self._timeline.lanes.setdefault(name, Lane())
            self._touched.update(dict.fromkeys(child.id for child in tree.children(thread)))
        if isinstance(event, ev.TokensSpent):
            self._spend(event, thread)
        elif isinstance(event, ev.AgentLaunched):
            self._touch(event.agent)
        elif type(event) not in _UNDETAILED and not isinstance(event, Note):
            self._timeline.lanes[name].events.append(event)

    def _take_note(self, note: Note) -> None:
        if isinstance(note, Restrained):
            if (earlier := self._notes.get(note.thread)) and earlier.restraint.hold:
                self._held_until[note.thread] = note.at
            self._notes[note.thread] = note
        elif isinstance(note, Ruled):
            self._tree.rulings[note.subject] = Ruling(note.kind, note.at)
            self._timeline.rulings.append(note)
        elif isinstance(note, Governed):
            series = self._timeline.governance.setdefault(note.thread, Series())
            before = series.values[-1].orders if series.values else ()
            # An order on a swarm that has ended is no part of its story.
            is_live = bool(self._counted)
            self._is_moment |= is_live and [s.order for s in before] != [s.order for s in note.orders]
            series.add(self._now, note)

    def _spend(self, event: ev.TokensSpent, thread: Thread) -> None:
        timeline, model = self._timeline, event.model or thread.model or "?"
        self._spent += event.tokens.total
        timeline.lanes[thread.id].spent.add(self._now, thread.tokens.total)
        timeline.spent.add(self._now, self._spent)
        timeline.by_model[model] += event.tokens.total
        cost = timeline.cost_by_model.get(model, 0.0)
        timeline.cost_by_model[model] = None if cost is None or event.cost is None else cost + event.cost

    def expose(self) -> None:
        """Makes the frames for the time that is now over."""
        if not self._touched:
            return
        timeline = self._timeline
        while self._touched:
            self._revise(self._touched.popitem()[0])
        timeline.last = self._now
        if self._is_moment:
            timeline.moments.append(self._now)
            timeline.working.add(self._now, self._working)
            timeline.live.add(self._now, len(self._counted))
        self._is_moment = False

    def _revise(self, name: str) -> None:
        if (lane := self._timeline.lanes.get(name)) is None:
            return
        thread = self._tree.threads.get(name)
        frame = self._frame(thread) if thread else None
        state = frame.row.state if frame else None
        self._count(name, thread.parent if thread else None, state is not None and state not in ENDED)
        if state != (before := lane.states.values[-1] if lane.states.values else None):
            lane.states.add(self._now, state)
            self._working += (state in WORKING) - (before in WORKING)
            self._is_moment = True
        if frame:
            self._timeline.marks += marks.of_frame(
                lane.frames.values[-1] if lane.frames.values else None, frame, self._now
            )
        lane.frames.add(self._now, frame)

    def _count(self, name: str, parent: str | None, is_live: bool) -> None:
        """A parent's state depends on how many of its children are live."""
        if (name in self._counted) == is_live and (not is_live or self._counted[name] == parent):
            return
        if name in self._counted:
            self._children[former := self._counted.pop(name)] -= 1
            self._touch(former or "")
        if is_live:
            self._counted[name] = parent
            self._children[parent] += 1
            self._touch(parent or "")

    def _frame(self, thread: Thread) -> Frame:
        name, tree, now = thread.id, self._tree, self._now
        note = self._notes.get(name)
        wave, own = self._waves(thread, note)
        found = status(thread, note.restraint if note else FREE, self._children[name])
        found = fanout.explain(found, own, self._fanouts.get(thread.parent or ""), wave)
        intact: tuple[Verdict, ...] = ()
        harmed = intact
        if found.state in ENDED:
            intact, harmed = (verdicts(thread, found.state, lost, tree.rulings.get(name)) for lost in (False, True))
        raised = (
            *kinds.of_thread(thread, found, intact, None),
            *kinds.of_setback(thread, self._quotas, False, now),
            *runaway.loop(thread, found, tree, 0, self._timeline.limits.loop, now),
        )
        place = rows.Place(thread.parent in tree.threads, wave, own)
        hold = note and note.restraint.hold
        is_held = bool(hold and hold.order) and found.state in ("held", "queued", "paused", "asking")
        heard_at = max(thread.heard_at, self._held_until.get(name, 0))
        return Frame(rows.row(thread, found, _PAST, intact, place, None), raised, heard_at, harmed, is_held)

    def _waves(self, thread: Thread, note: Restrained | None) -> tuple[int | None, Fanout | None]:
        wave, own = (note.wave, note.fanout) if note else (None, None)
        if thread.is_planned and (plan := self._tree.parent(thread)):
            wave = wave or thread.planned_wave
            if fanout.of_plan(self._tree.children(plan)) != self._fanouts.get(plan.id):
                self._touch(plan.id)
        elif thread.is_planned and not own and (tasks := self._tree.children(thread)):
            own = fanout.of_plan(tasks)
        before = self._fanouts.pop(thread.id, None)
        self._fanouts.update({thread.id: own} if own else {})
        if (before and (before.number, before.total)) != (own and (own.number, own.total)):
            self._touched.update(dict.fromkeys(child.id for child in self._tree.children(thread)))
        return wave, own

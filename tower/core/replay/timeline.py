"""This module holds a recording in the form that a replay uses, in which the view at any time is a lookup."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import inf
from operator import sub
from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.alerts import kinds, loops, threads
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Thresholds
from tower.core.burn import BUCKET_S, IDLE, WINDOW_MINUTES
from tower.core.conflicts import Conflict, overwritten
from tower.core.detached_thread import DetachedThread
from tower.core.replay import routine
from tower.core.replay.gate_log import Governed, Note, Ruled
from tower.core.replay.routine import SteadyProgress
from tower.core.states import ENDED, State, Status
from tower.core.tree import Tree
from tower.core.verdicts import Ruling, Verdict
from tower.core.view import rows
from tower.core.view.types import Detail, Overview, Row, View

T = TypeVar("T")
_ROUTINE_MOMENTS = routine.ROUTINE - {ev.HookCalled}
_OF_THE_GATE = frozenset({ev.StandInReplaced, ev.StandInDropped, *Note.__subclasses__()})


class Series(Generic[T]):
    """A Series is a value that changes over time. Times must be added in order."""

    __slots__ = ("times", "values")

    def __init__(self, times: Iterable[float] = (), values: Iterable[T] = ()) -> None:
        # An array keeps the times side by side in memory, which matters since a seek searches thousands of series.
        self.times = array("d", times)
        self.values: list[T] = list(values)

    def add(self, at: float, value: T) -> None:
        if self.times and self.times[-1] == at:
            self.values[-1] = value
        else:
            self.times.append(at)
            self.values.append(value)

    def at(self, moment: float) -> T | None:
        """Returns the value after every change up to and including that time."""
        index = bisect_right(self.times, moment)
        return self.values[index - 1] if index else None

    def before(self, moment: float) -> T | None:
        """Returns the value without any change at that very time."""
        index = bisect_left(self.times, moment)
        return self.values[index - 1] if index else None


class Frame(NamedTuple):
    """A Frame is how one thread looked from one change to the next, apart from the progress of a steady thread."""

    row: Row
    alerts: tuple[Alert, ...]
    heard_at: float
    if_overwritten: tuple[Verdict, ...]
    """These verdicts replace those of the row at any time when one of the thread's writes has been overwritten."""
    is_held: bool
    next_progress_at: float
    """From this time on, the thread's row is this one with its progress. It is infinite unless the thread is steady."""


class Mark(NamedTuple):
    """A Mark is a notable moment, which is shown on the timeline."""

    at: float
    kind: Literal["order", "conflict", "failure", "rate_limit", "alert"]
    thread: str | None
    words: str


@dataclass(slots=True)
class Lane:
    """A Lane is the history of one thread. A frame of None means that it was a stand-in and has gone."""

    frames: Series[Frame | None] = field(default_factory=Series)
    states: Series[State | None] = field(default_factory=Series)
    spent: Series[int] = field(default_factory=Series)
    events: list[ev.Event] = field(default_factory=list)
    _progress: Series[SteadyProgress] | None = None

    def own_events(self) -> list[ev.Event]:
        """Returns the events that make a thread by themselves, with no tree and no gate."""
        return [event for event in self.events if type(event) not in _OF_THE_GATE]

    def progress(self) -> Series[SteadyProgress]:
        """This is worked out when it is first needed, since a view of the end does without it."""
        if self._progress is None:
            self._progress = Series(*routine.progress_of(self.own_events()))
        return self._progress

    def burn(self, edges: list[float], moment: float) -> tuple[int, ...]:
        """Returns the tokens spent in each minute up to the moment. `edges` are the starts of those minutes."""
        times, totals = self.spent.times, self.spent.values
        last = bisect_right(times, moment)
        if not last or times[last - 1] < edges[0]:
            return IDLE
        minutes = []
        upper = totals[last - 1]
        for edge in reversed(edges):
            last = bisect_left(times, edge, 0, last)
            lower = totals[last - 1] if last else 0
            minutes.append(upper - lower)
            upper = lower
        return tuple(minutes[::-1])


class Timeline:
    """A Timeline is the history of a swarm, kept so that the view at any moment can be looked up.

    It starts empty, and `tower.archive.build_timeline` fills it.
    """

    def __init__(self, limits: Thresholds) -> None:
        self.limits = limits
        self.tree = Tree()
        """This is the tree as it stands at the end."""
        self.lanes: dict[str, Lane] = {}
        self.conflicts: dict[str, Series[Conflict]] = {}
        self.governance: dict[str, Series[Governed]] = {}
        self.rulings: list[Ruled] = []
        self.marks: list[Mark] = []
        self.working = Series[int]()
        """This counts the threads that are in a step."""
        self.live = Series[int]()
        """This counts the threads that have not ended. It has an entry for each moment that is not routine."""
        self.by_model: Counter[str] = Counter()
        self.cost_by_model: dict[str, float | None] = {}
        self.last = 0.0
        """This is the time of the last event of any kind. A verdict can come long after the swarm has ended."""
        self._alerts: dict[tuple[str, float], Alert] = {}

    # These are worked out on first use, from the filled timeline. Only the screen needs the longer ones.

    @property
    def start(self) -> float:
        return self.live.times[0] if self.live.times else self.last

    @cached_property
    def end(self) -> float:
        latest = (
            next((event.at for event in reversed(lane.events) if type(event) in _ROUTINE_MOMENTS), -inf)
            for lane in self.lanes.values()
        )
        return max(self.live.times[-1], *latest) if self.live.times else self.last

    @cached_property
    def moments(self) -> list[float]:
        """These are the times at which a thread did something, or an order changed."""
        found = set(self.live.times)
        for lane in self.lanes.values():
            events = lane.events
            times = {event.at for event in events if type(event) in _ROUTINE_MOMENTS}
            # What a fork's log holds from before its birth counts from then, which is a moment already.
            found |= times if not times or min(times) >= events[0].at else {at for at in times if at > events[0].at}
        return sorted(found)

    @cached_property
    def spent(self) -> Series[int]:
        """This counts the tokens so far."""
        times: list[float] = []
        amounts: list[int] = []
        for lane in self.lanes.values():
            totals = lane.spent.values
            times += lane.spent.times
            amounts += map(sub, totals, [0, *totals])
        order = sorted(range(len(times)), key=times.__getitem__)
        return Series(map(times.__getitem__, order), accumulate(map(amounts.__getitem__, order)))

    def prepare_seeks(self) -> Iterator[None]:
        """Works out ahead what the first seek into each thread's work would, in short steps that the caller drives."""
        for lane in self.lanes.values():
            if any(frame and frame.next_progress_at < inf for frame in lane.frames.values):
                lane.progress()
                yield

    def view(self, moment: float) -> View:
        """Returns the view after every event up to and including that time."""
        rulings = {ruled.subject: Ruling(ruled.kind, ruled.at) for ruled in self.rulings if ruled.at <= moment}
        conflicts = [latest for _, series in sorted(self.conflicts.items()) if (latest := series.at(moment))]
        governed = [note for series in self.governance.values() if (note := series.at(moment))]
        raised = [alert for swarm in governed for alert in swarm.alerts]
        # The gate's alert on a quota says more than the thread's own, and takes its place.
        from_gate = {(alert.kind, alert.thread) for alert in raised if alert.kind == "quota"}
        found, thread_alerts = self._rows_and_alerts(moment, overwritten(conflicts, rulings))
        raised += [alert for alert in thread_alerts if (alert.kind, alert.thread) not in from_gate]
        raised += [self.alert_of(conflict) for conflict in conflicts if not conflict.is_settled(rulings)]
        # An order that spans swarms is noted in each. It covers no thread in an ended one, so the widest note wins.
        noted = sorted((status for swarm in governed for status in swarm.orders), key=lambda status: status.reaches)
        widest = {status.order: status for status in noted}
        orders = sorted(widest.values(), key=lambda status: status.order.placed_at)
        overview = Overview(
            tuple(conflicts),
            tuple(sorted(raised, key=kinds.by_urgency)),
            tuple(orders),
            tuple(usage for swarm in governed for usage in swarm.allowances if usage.thread in found),
        )
        return View(moment, found, overview)

    def _rows_and_alerts(self, moment: float, losers: set[str]) -> tuple[dict[str, Row], list[Alert]]:
        # Burn is counted as it is live: by whole buckets, of which the last is the current one.
        edges = [(moment // BUCKET_S + 1) * BUCKET_S - 60 * minutes for minutes in range(WINDOW_MINUTES, 0, -1)]
        found: dict[str, Row] = {}
        raised: list[Alert] = []
        for name, lane in self.lanes.items():
            frames = lane.frames
            # This is `frames.at(moment)`, without the cost of a call for each of thousands of threads.
            index = bisect_right(frames.times, moment)
            frame = frames.values[index - 1] if index else None
            if frame is None:
                continue
            row = frame.row
            heard_at = frame.heard_at
            burn = lane.burn(edges, moment)
            if moment >= frame.next_progress_at and (progress := lane.progress().at(moment)):
                row = progress.onto(row, burn)
                heard_at = max(heard_at, progress.heard_at)
            elif burn is not IDLE:
                row = replace(row, burn=burn)
            found[name] = replace(row, verdicts=frame.if_overwritten) if name in losers else row
            raised += frame.alerts
            if moment - heard_at > self.limits.silence and row.state not in ENDED:
                status = Status(row.state, row.reason, row.since)
                raised += loops.silence(name, status, heard_at, self.limits.silence, moment)
        return found, raised

    def alert_of(self, conflict: Conflict) -> Alert:
        key = conflict.path, conflict.at
        if key not in self._alerts:
            self._alerts[key] = threads.of_conflict(conflict, self.tree)
        return self._alerts[key]

    def detail(self, name: str, moment: float) -> Detail:
        """Returns the longer texts of one thread, by playing its events up to the moment."""
        past = DetachedThread(name, moment)
        past.add(event for event in self.lanes[name].own_events() if event.at <= moment)
        return replace(rows.texts(past.thread, lambda call: None), messages=self.tree.messages.as_of(name, moment))

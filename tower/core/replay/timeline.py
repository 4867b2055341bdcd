"""A developed recording: the view at any time, by lookup."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.alerts import kinds, runaway
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Thresholds
from tower.core.burn import IDLE, MINUTES, SLICE
from tower.core.conflicts import Conflict, overwritten
from tower.core.replay.gate_log import Governed, Ruled
from tower.core.states import ENDED, State, Status
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.verdicts import Ruling, Verdict
from tower.core.view import rows
from tower.core.view.types import Detail, Overview, Row, View

T = TypeVar("T")


class Series(Generic[T]):
    """A value that changes over time. Times are added in order."""

    __slots__ = ("times", "values")

    def __init__(self) -> None:
        # Side by side in memory, since a seek searches thousands of these.
        self.times = array("d")
        self.values: list[T] = []

    def add(self, at: float, value: T) -> None:
        if self.times and self.times[-1] == at:
            self.values[-1] = value
        else:
            self.times.append(at)
            self.values.append(value)

    def at(self, moment: float) -> T | None:
        index = bisect_right(self.times, moment)
        return self.values[index - 1] if index else None

    def before(self, moment: float) -> T | None:
        index = bisect_left(self.times, moment)
        return self.values[index - 1] if index else None


class Frame(NamedTuple):
    row: Row
    alerts: tuple[Alert, ...]
    heard_at: float
    if_overwritten: tuple[Verdict, ...]
    """Its verdicts, should another thread have wiped out a write of its by the time that is asked for."""
    is_held: bool


class Mark(NamedTuple):
    """Something to show on the timeline."""

    at: float
    kind: Literal["order", "conflict", "failure", "rate_limit", "alert"]
    thread: str | None
    words: str


@dataclass(slots=True)
class Lane:
    """All that is known of one thread. Where there is no frame, it was a stand-in and has gone."""

    frames: Series[Frame | None] = field(default_factory=Series)
    states: Series[State | None] = field(default_factory=Series)
    spent: Series[int] = field(default_factory=Series)
    events: list[ev.Event] = field(default_factory=list)

    def burn(self, edges: list[float], moment: float) -> tuple[int, ...]:
        times, totals = self.spent.times, self.spent.values
        last = bisect_right(times, moment)
        if not last or times[last - 1] < edges[0]:
            return IDLE
        minutes, upper = [], totals[last - 1]
        for edge in reversed(edges):
            lower = totals[last - 1] if (last := bisect_left(times, edge, 0, last)) else 0
            minutes.append(upper - lower)
            upper = lower
        return tuple(minutes[::-1])


class Timeline:
    def __init__(self, limits: Thresholds) -> None:
        self.limits = limits
        self.tree = Tree()
        """As it stands at the end."""
        self.lanes: dict[str, Lane] = {}
        self.conflicts: dict[str, Series[Conflict]] = {}
        self.governance: dict[str, Series[Governed]] = {}
        self.rulings: list[Ruled] = []
        self.marks: list[Mark] = []
        self.spent, self.working, self.live = Series[int](), Series[int](), Series[int]()
        """Tokens so far; threads that are in a step; threads that have not ended."""
        self.by_model: Counter[str] = Counter()
        self.cost_by_model: dict[str, float | None] = {}
        self.moments: list[float] = []
        """Each time at which a thread did something, or an order changed."""
        self.last = 0.0
        """The time of the last event of any kind. A verdict can come long after the swarm has ended."""
        self._alerts: dict[tuple[str, float], Alert] = {}

    @property
    def start(self) -> float:
        return self.moments[0] if self.moments else self.last

    @property
    def end(self) -> float:
        return self.moments[-1] if self.moments else self.last

    def view(self, moment: float) -> View:
        """After every event up to and including that time."""
        rulings = {ruled.subject: Ruling(ruled.kind, ruled.at) for ruled in self.rulings if ruled.at <= moment}
        conflicts = [latest for _, series in sorted(self.conflicts.items()) if (latest := series.at(moment))]
        governed = [note for series in self.governance.values() if (note := series.at(moment))]
        raised = [alert for swarm in governed for alert in swarm.alerts]
        said = {(alert.kind, alert.thread) for alert in raised if alert.kind == "quota"}
        found, own = self._rows(moment, overwritten(conflicts, rulings))
        raised += [alert for alert in own if (alert.kind, alert.thread) not in said]
        raised += [self.alert_of(conflict) for conflict in conflicts if not conflict.is_settled(rulings)]
        # Where an order spans swarms, one that has ended no longer counts for it.
        standing = sorted((entry for swarm in governed for entry in swarm.orders), key=lambda entry: entry.reaches)
        orders = sorted({entry.order: entry for entry in standing}.values(), key=lambda entry: entry.order.placed_at)
        overview = Overview(
            tuple(conflicts),
            tuple(sorted(raised, key=kinds.by_urgency)),
            tuple(orders),
            tuple(allowance for swarm in governed for allowance in swarm.allowances if allowance.thread in found),
        )
        return View(moment, found, overview)

    def _rows(self, moment: float, losers: set[str]) -> tuple[dict[str, Row], list[Alert]]:
        # As a live burn counts: by whole slices, of which the last is the current one.
        edges = [(moment // SLICE + 1) * SLICE - 60 * minutes for minutes in range(MINUTES, 0, -1)]
        found: dict[str, Row] = {}
        raised: list[Alert] = []
        for name, lane in self.lanes.items():
            frames = lane.frames
            if not (index := bisect_right(frames.times, moment)) or (frame := frames.values[index - 1]) is None:
                continue
            row, burn = frame.row, lane.burn(edges, moment)
            row = replace(row, verdicts=frame.if_overwritten) if name in losers else row
            found[name] = row if burn is IDLE else replace(row, burn=burn)
            raised += frame.alerts
            if moment - frame.heard_at > self.limits.silence and row.state not in ENDED:
                status = Status(row.state, row.reason, row.since)
                raised += runaway.silence(name, status, frame.heard_at, self.limits.silence, moment)
        return found, raised

    def alert_of(self, conflict: Conflict) -> Alert:
        if (key := (conflict.path, conflict.at)) not in self._alerts:
            self._alerts[key] = kinds.of_conflict(conflict, self.tree)
        return self._alerts[key]

    def detail(self, name: str, moment: float) -> Detail:
        thread = Thread(name, moment)
        for event in self.lanes[name].events:
            if event.at <= moment and isinstance(event, ev.SpawnRequested):
                thread.task = event.task
            elif event.at <= moment:
                thread.apply(event)
        return rows.texts(thread, lambda call: None)

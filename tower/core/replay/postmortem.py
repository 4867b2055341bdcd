"""Where a swarm's tokens and time went."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tower.core.replay.timeline import Lane, Timeline
from tower.core.verdicts import Verdict
from tower.core.view.totals import Outline
from tower.core.view.types import View


class Spend(NamedTuple):
    tokens: int
    cost: float | None


class Loop(NamedTuple):
    thread: str
    tokens: int
    words: str


@dataclass(frozen=True)
class Postmortem:
    timeline: Timeline
    view: View
    """At the end."""
    outline: Outline
    tokens: int
    models: dict[str, Spend]
    """Dearest first."""
    startup: int
    """Tokens in each thread's first request."""
    loops: list[Loop]
    peak: tuple[int, float]
    """The most threads at work at once, and when that was first."""
    held: dict[str, float]
    """Seconds that each thread was kept waiting by an order, longest first."""
    verdicts: Counter[Verdict]
    """Each thread counts under its worst."""


def examine(timeline: Timeline) -> Postmortem:
    view = timeline.view(timeline.last)
    peak = max(timeline.working.values, default=0)
    # A child's time in the queue was spent under the id of its spawn call.
    heirs = {row.spawn_call: row.id for row in view.rows.values()}
    held: defaultdict[str, float] = defaultdict(float)
    for name, lane in timeline.lanes.items():
        if seconds := _held(lane, timeline.end):
            held[heirs.get(name, name)] += seconds
    loops = (loop for name, lane in timeline.lanes.items() for loop in _loops(name, lane))
    return Postmortem(
        timeline,
        view,
        Outline(view),
        sum(row.tokens.total for row in view.rows.values()),
        {model: Spend(tokens, timeline.cost_by_model[model]) for model, tokens in timeline.by_model.most_common()},
        sum(thread.startup.tokens for thread in timeline.tree.threads.values() if thread.startup),
        sorted(loops, key=lambda loop: -loop.tokens),
        (peak, timeline.working.times[timeline.working.values.index(peak)] if peak else timeline.start),
        dict(sorted(held.items(), key=lambda entry: -entry[1])),
        Counter(row.verdicts[0] for row in view.rows.values() if row.verdicts),
    )


def _held(lane: Lane, end: float) -> float:
    spans = pairwise([*lane.frames.times, end])
    return sum(
        max(0.0, min(until, end) - since)
        for (since, until), frame in zip(spans, lane.frames.values, strict=True)
        if frame and frame.is_held
    )


def _loops(name: str, lane: Lane) -> list[Loop]:
    """From the first of the repeated calls to the last."""
    found: dict[float, Loop] = {}
    for frame in filter(None, lane.frames.values):
        for alert in frame.alerts:
            if alert.kind == "loop":
                spent = frame.row.tokens.total - (lane.spent.at(alert.at) or 0)
                found[alert.at] = Loop(name, spent, alert.message.partition(" with no progress")[0])
    # A long loop is reported from a start that moves on, and must count once.
    loops: list[tuple[int, Loop]] = []
    for began, loop in found.items():
        first = lane.spent.at(began) or 0
        if loops and first < loops[-1][0] + loops[-1][1].tokens:
            start = loops.pop()[0]
            first, loop = start, loop._replace(tokens=first + loop.tokens - start)
        loops.append((first, loop))
    return [loop for _, loop in loops]

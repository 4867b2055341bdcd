"""This module works out where a swarm's tokens and time went."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tower.core.replay.timeline import Lane, Timeline
from tower.core.verdicts import Verdict
from tower.core.view.totals import Outline
from tower.core.view.types import View


class Spend(NamedTuple):
    """A Spend is what a swarm used of one model. The cost is None if some of it has no known price."""

    tokens: int
    cost: float | None


class Loop(NamedTuple):
    """A Loop is a run of repeated calls by one thread, with the tokens from the first repeat to the last."""

    thread: str
    tokens: int
    words: str


@dataclass(frozen=True)
class Postmortem:
    """A Postmortem holds the figures of `tower report` on one swarm."""

    timeline: Timeline
    view: View
    """This is the view at the end of the timeline."""
    outline: Outline
    tokens: int
    models: dict[str, Spend]
    """The model with the most tokens comes first."""
    startup: int
    """This is the sum of the tokens in each thread's first request."""
    loops: list[Loop]
    peak: tuple[int, float]
    """This is the most threads that were at work at once, and the first time at which they were."""
    held: dict[str, float]
    """These are the seconds for which orders kept each thread waiting, longest first."""
    verdicts: Counter[Verdict]
    """Each thread counts under its worst verdict."""


def build_postmortem(timeline: Timeline) -> Postmortem:
    view = timeline.view(timeline.last)
    loops = [loop for name, lane in timeline.lanes.items() for loop in _loops(name, lane)]
    models = {model: Spend(tokens, timeline.cost_by_model[model]) for model, tokens in timeline.by_model.most_common()}
    return Postmortem(
        timeline=timeline,
        view=view,
        outline=Outline(view),
        tokens=sum(row.tokens.total for row in view.rows.values()),
        models=models,
        startup=sum(thread.startup.tokens for thread in timeline.tree.threads.values() if thread.startup),
        loops=sorted(loops, key=lambda loop: -loop.tokens),
        peak=_peak_concurrency(timeline),
        held=_seconds_held_by_thread(timeline, view),
        verdicts=Counter(row.verdicts[0] for row in view.rows.values() if row.verdicts),
    )


def _peak_concurrency(timeline: Timeline) -> tuple[int, float]:
    working = timeline.working
    peak = max(working.values, default=0)
    if not peak:
        return 0, timeline.start
    return peak, working.times[working.values.index(peak)]


def _seconds_held_by_thread(timeline: Timeline, view: View) -> dict[str, float]:
    # A child's time in the queue was spent under the id of its spawn call.
    child_of_call = {row.spawn_call: row.id for row in view.rows.values()}
    held: defaultdict[str, float] = defaultdict(float)
    for name, lane in timeline.lanes.items():
        if seconds := _seconds_held(lane, timeline.end):
            held[child_of_call.get(name, name)] += seconds
    return dict(sorted(held.items(), key=lambda entry: -entry[1]))


def _seconds_held(lane: Lane, end: float) -> float:
    spans = pairwise([*lane.frames.times, end])
    return sum(
        max(0.0, min(until, end) - since)
        for (since, until), frame in zip(spans, lane.frames.values, strict=True)
        if frame and frame.is_held
    )


def _loops(name: str, lane: Lane) -> list[Loop]:
    by_start: dict[float, Loop] = {}
    for frame in filter(None, lane.frames.values):
        for alert in frame.alerts:
            if alert.kind == "loop":
                spent = frame.row.tokens.total - (lane.spent.at(alert.at) or 0)
                by_start[alert.at] = Loop(name, spent, alert.message.partition(" with no progress")[0])
    # The start of a long loop moves on from alert to alert. Spans of tokens that overlap are joined, to count it once.
    loops: list[Loop] = []
    span_start = span_end = 0
    for began, loop in by_start.items():
        spent_before = lane.spent.at(began) or 0
        if loops and spent_before < span_end:
            loops.pop()
        else:
            span_start = spent_before
        span_end = spent_before + loop.tokens
        loops.append(loop._replace(tokens=span_end - span_start))
    return loops

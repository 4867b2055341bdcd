"""This module joins the event streams of one swarm into one list, and puts such a list in order of time.

A swarm can have a million events, and nearly all are routine. So the loops here look only at the rare kinds.
"""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import compress
from math import inf
from operator import attrgetter, not_

from msgspec.structs import replace

from tower.core import events as ev

BIRTHS = frozenset({ev.ThreadDescribed, ev.SpawnRequested})
"""The earliest event of one of these kinds introduces its thread."""
time_of = attrgetter("at")

_LOSS_NOTICED_WITHIN_S = 150.0
"""A daemon that is watching sees within this time that a thread has no process."""
_TURN_KINDS = frozenset({ev.TurnStarted, ev.TurnEnded, ev.TurnYielded})
_NO_SIGNS_OF_LIFE = frozenset({ev.ProcessFound, ev.ProcessLost, ev.WorkInspected})


def without_kinds(events: list[ev.Event], kinds: frozenset[type]) -> list[ev.Event]:
    """Leaves out the events of some kinds, in a third of the time that a comprehension takes."""
    return list(compress(events, map(not_, map(kinds.__contains__, map(type, events)))))


def merge_streams(streams: Iterable[list[ev.Event]]) -> list[ev.Event]:
    """Returns the events of the streams in the order in which a tree should be given them."""
    return in_order(join_streams(streams))


def join_streams(streams: Iterable[list[ev.Event]]) -> list[ev.Event]:
    """Returns the events of one stream after those of another, each with the time at which a replay shows it."""
    events: list[ev.Event] = []
    seen: set[type[ev.Event]] = set()
    for stream in streams:
        kinds = list(map(type, stream))
        present = set(kinds)
        if ev.HistoryInherited in present:
            stream = _without_inherited_history(stream)
            kinds = list(map(type, stream))
        events += _with_dated_log_sizes(stream, kinds)
        seen |= present
    if ev.TurnYielded in seen:
        _date_answers_by_hooks(events)
    return with_backdated_losses(events) if ev.ProcessLost in seen else events


def in_order(events: list[ev.Event]) -> list[ev.Event]:
    """Sorts events by time, and keeps the order of those at one instant. Each thread's first event introduces it."""
    births: dict[str, ev.Event] = {}
    for event in [event for event in events if type(event) in BIRTHS]:
        if event.thread not in births or event.at < births[event.thread].at:
            births[event.thread] = event
    born = {thread: event.at for thread, event in births.items()}
    ordered = [*births.values(), *(event for event in events if births.get(event.thread) is not event)]
    # A tree ignores what it hears of a thread before its birth, and a fork's first lines can be older than that.
    ordered.sort(key=lambda event: max(event.at, born.get(event.thread, -inf)))
    return ordered


def _without_inherited_history(stream: list[ev.Event]) -> list[ev.Event]:
    """Drops what a fork's log copied from another thread's, which was never the fork's own doing."""
    kept: list[ev.Event] = []
    inherited_spend: dict[str, bool] = {}
    for event in reversed(stream):
        if isinstance(event, ev.HistoryInherited):
            inherited_spend[event.thread] = event.spend_too or inherited_spend.get(event.thread, False)
        elif event.thread not in inherited_spend or isinstance(event, ev.LogRead | ev.EndReported):
            kept.append(event)
        elif isinstance(event, ev.ThreadDescribed):
            kept.append(replace(event, task=None))
        elif isinstance(event, ev.TokensSpent) and not inherited_spend[event.thread]:
            kept.append(event)
    kept.reverse()
    return kept


def _date_answers_by_hooks(events: list[ev.Event]) -> None:
    """Moves each answer on to the hook that reported the end of its turn. The list is changed in place.

    Claude Code stamps an answer while the reply is still under way, and so before anyone could have read it.
    """
    indexes = compress(range(len(events)), map(_TURN_KINDS.__contains__, map(type, events)))
    yielded_at: dict[str, float] = {}
    for index in sorted(indexes, key=lambda index: events[index].at, reverse=True):
        event = events[index]
        if isinstance(event, ev.TurnYielded):
            yielded_at[event.thread] = event.at
        elif isinstance(event, ev.TurnStarted):
            yielded_at.pop(event.thread, None)
        elif isinstance(event, ev.TurnEnded) and event.answer and event.thread in yielded_at:
            events[index] = replace(event, at=yielded_at[event.thread])


def _with_dated_log_sizes(stream: list[ev.Event], kinds: list[type[ev.Event]]) -> list[ev.Event]:
    """Moves each report of a log's size to the time at which the log had that size. The list is changed in place."""
    latest = -inf
    start = 0
    for _ in range(kinds.count(ev.LogRead)):
        index = kinds.index(ev.LogRead, start)
        latest = max(latest, *map(time_of, stream[start : index + 1]))
        stream[index] = replace(stream[index], at=latest)
        start = index + 1
    return stream


def with_backdated_losses(events: list[ev.Event]) -> list[ev.Event]:
    """A thread that was found dead long afterwards is taken to have died soon after its swarm's last sign of life.

    The list is changed in place.
    """
    signs = sorted(map(time_of, without_kinds(events, _NO_SIGNS_OF_LIFE)))
    probes = [index for index, event in enumerate(events) if type(event) in _NO_SIGNS_OF_LIFE]
    with_process: set[str] = set()
    for index in sorted(probes, key=lambda index: events[index].at):
        event = events[index]
        if isinstance(event, ev.ProcessFound):
            with_process.add(event.thread)
        elif isinstance(event, ev.ProcessLost):
            earlier = bisect_right(signs, event.at)
            if earlier and event.thread not in with_process and event.at - signs[earlier - 1] > _LOSS_NOTICED_WITHIN_S:
                events[index] = replace(event, at=signs[earlier - 1] + 1)
            with_process.discard(event.thread)
    return events

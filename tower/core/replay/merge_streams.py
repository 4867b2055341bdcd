"""Puts the tracks of one swarm into one order, by the time of each event."""

from collections.abc import Iterable
from math import inf

from msgspec.structs import replace

from tower.core import events as ev

_NOTICED = 150.0
"""A daemon that is watching sees within this time that a thread has no process."""


def merge_streams(tracks: Iterable[list[ev.Event]]) -> list[ev.Event]:
    events = [event for track in tracks for event in _own(track)]
    births: dict[str, ev.Event] = {}
    for event in events:
        is_birth = isinstance(event, ev.ThreadDescribed | ev.SpawnRequested)
        if is_birth and (event.thread not in births or event.at < births[event.thread].at):
            births[event.thread] = event
    born = {thread: event.at for thread, event in births.items()}
    ordered = [*births.values(), *(event for event in events if births.get(event.thread) is not event)]
    # A tree ignores what it hears of a thread before its birth, and a fork's first lines can be older than that.
    ordered.sort(key=lambda event: max(event.at, born.get(event.thread, -inf)))
    return _with_early_losses(ordered)


def _own(track: list[ev.Event]) -> list[ev.Event]:
    """Without inherited history, which was never this thread's doing; and each size of a log at the time it had it."""
    kept: list[ev.Event] = []
    inherited: dict[str, bool] = {}
    for event in reversed(track):
        if isinstance(event, ev.HistoryInherited):
            inherited[event.thread] = event.spend_too or inherited.get(event.thread, False)
        elif event.thread not in inherited or isinstance(event, ev.LogRead | ev.EndReported):
            kept.append(event)
        elif isinstance(event, ev.ThreadDescribed):
            kept.append(replace(event, task=None))
        elif isinstance(event, ev.TokensSpent) and not inherited[event.thread]:
            kept.append(event)
    kept.reverse()
    latest = -inf
    for index, event in enumerate(kept):
        if (latest := max(latest, event.at)) > event.at and isinstance(event, ev.LogRead):
            kept[index] = replace(event, at=latest)
    return kept


def _with_early_losses(events: list[ev.Event]) -> list[ev.Event]:
    """A thread that is found dead long afterwards died soon after the last sign of its swarm."""
    hosted: set[str] = set()
    last_sign, moved = -inf, False
    for index, event in enumerate(events):
        if isinstance(event, ev.ProcessFound):
            hosted.add(event.thread)
        elif isinstance(event, ev.ProcessLost):
            if event.thread not in hosted and event.at - last_sign > _NOTICED:
                events[index], moved = replace(event, at=last_sign + 1), True
            hosted.discard(event.thread)
        elif not isinstance(event, ev.WorkInspected):
            last_sign = max(last_sign, event.at)
    return merge_streams([events]) if moved else events

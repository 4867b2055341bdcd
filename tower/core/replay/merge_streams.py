"""This module merges the event streams of one swarm into one list, by the time of each event."""

from collections.abc import Iterable
from math import inf

from msgspec.structs import replace

from tower.core import events as ev

_LOSS_NOTICED_WITHIN_S = 150.0
"""A daemon that is watching sees within this time that a thread has no process."""


def merge_streams(streams: Iterable[list[ev.Event]]) -> list[ev.Event]:
    """Returns the events in the order in which a tree should be given them. Each thread's first event introduces it."""
    events = [event for stream in streams for event in _with_dated_log_sizes(_without_inherited_history(stream))]
    births: dict[str, ev.Event] = {}
    for event in events:
        is_birth = isinstance(event, ev.ThreadDescribed | ev.SpawnRequested)
        if is_birth and (event.thread not in births or event.at < births[event.thread].at):
            births[event.thread] = event
    born = {thread: event.at for thread, event in births.items()}
    ordered = [*births.values(), *(event for event in events if births.get(event.thread) is not event)]
    # A tree ignores what it hears of a thread before its birth, and a fork's first lines can be older than that.
    ordered.sort(key=lambda event: max(event.at, born.get(event.thread, -inf)))
    return _with_backdated_losses(ordered)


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


def _with_dated_log_sizes(stream: list[ev.Event]) -> list[ev.Event]:
    """Moves each report of a log's size to the time at which the log had that size. The list is changed in place."""
    latest = -inf
    for index, event in enumerate(stream):
        if event.at >= latest:
            latest = event.at
        elif isinstance(event, ev.LogRead):
            stream[index] = replace(event, at=latest)
    return stream


def _with_backdated_losses(events: list[ev.Event]) -> list[ev.Event]:
    """A thread that was found dead long afterwards is taken to have died soon after its swarm's last sign of life."""
    with_process: set[str] = set()
    last_sign = -inf
    has_moved = False
    for index, event in enumerate(events):
        if isinstance(event, ev.ProcessFound):
            with_process.add(event.thread)
        elif isinstance(event, ev.ProcessLost):
            if event.thread not in with_process and event.at - last_sign > _LOSS_NOTICED_WITHIN_S:
                events[index] = replace(event, at=last_sign + 1)
                has_moved = True
            with_process.discard(event.thread)
        elif not isinstance(event, ev.WorkInspected):
            last_sign = max(last_sign, event.at)
    return merge_streams([events]) if has_moved else events

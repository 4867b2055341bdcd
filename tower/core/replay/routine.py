"""This module lets a replay pass quickly over routine work, which is nearly all of a recording.

A thread is *steady* while it runs and nothing is pending. Its requests and tool calls then move its figures and its
reason, and nothing else: not its state, its alerts or any other thread. So a timeline need not make a row for each.
"""

from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.detached_thread import DetachedThread
from tower.core.repeats import Repeat, Streak
from tower.core.replay.merge_streams import time_of, without_kinds
from tower.core.states import FREE, Restraint, State, status
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.view import rows
from tower.core.view.types import File, Row

ROUTINE = frozenset(
    {
        ev.RequestStarted, ev.RequestEnded, ev.TokensSpent, ev.ToolStarted, ev.ToolEnded, ev.HookCalled,
        ev.FileRead, ev.FileWritten, ev.CheckRan,
    }
)  # fmt: skip
"""Events of these kinds leave a steady thread steady, except for the start of a call that waits or asks."""


def milestones(events: list[ev.Event]) -> list[ev.Event]:
    """Returns the events that are not routine."""
    undecided = without_kinds(events, ROUTINE - {ev.ToolStarted})
    return [event for event in undecided if type(event) is not ev.ToolStarted or event.role != "work"]


def is_steady(thread: Thread, state: State, restraint: Restraint) -> bool:
    is_pending = thread.question or thread.retry or thread.report or thread.refused_writes
    if state != "running" or not thread.lives or is_pending or restraint.hold or restraint.spawning:
        return False
    # Between its steps, a program's thread is waiting if it has children.
    return not thread.is_program and all(call.role == "work" for call in thread.open_calls())


def may_loop(calls: list[ev.ToolStarted], threshold: int) -> bool:
    """Tells whether these calls of one thread could raise the alert on a loop, whatever their results were."""
    fingerprints = [call.fingerprint for call in calls if call.fingerprint]
    most_repeats = len(fingerprints) - len(set(fingerprints)) + 1
    if not 0 < threshold <= most_repeats:
        return False
    streak = Streak()
    seen: set[str] = set()
    for call in calls:
        # A hook and the log both report a call.
        if call.fingerprint and call.call not in seen:
            seen.add(call.call)
            streak.call(call.fingerprint, "", Repeat(call.at, 0))
            if len(streak.longest()[1]) >= threshold:
                return True
    return False


class SteadyProgress(NamedTuple):
    """A SteadyProgress is the part of a steady thread's row that routine events change."""

    reason: str
    since: float
    active_at: float
    heard_at: float
    model: str | None
    tokens: ev.Tokens
    cost: float | None
    cost_doubt: str
    context: int | None
    context_window: int | None
    files: tuple[File, ...]

    def onto(self, row: Row, burn: tuple[int, ...]) -> Row:
        return replace(
            row,
            reason=self.reason,
            since=self.since,
            active_at=max(self.active_at, row.born),
            model=self.model,
            tokens=self.tokens,
            cost=self.cost,
            cost_doubt=line(self.cost_doubt),
            context=self.context,
            context_window=self.context_window,
            files=self.files,
            burn=burn,
        )


def progress_of(events: list[ev.Event]) -> tuple[list[float], list[SteadyProgress]]:
    """Plays one thread's events. Returns the time of each instant, and the thread's progress after it."""
    detached = DetachedThread(events[0].thread, events[0].at)
    thread = detached.thread
    known_files: dict[str, bool] = {}
    files: tuple[File, ...] = ()
    now = thread.born
    times = []
    found = []
    for at, instant in groupby(events, time_of):
        detached.add(instant)
        now = max(now, at)
        if thread.files != known_files:
            known_files = dict(thread.files)
            files = rows.files(thread)
        _, reason, since = status(thread, FREE, 0)
        times.append(now)
        found.append(
            SteadyProgress(
                line(reason), since, thread.active_at, thread.heard_at, thread.model, thread.tokens, rows.cost(thread),
                thread.cost_doubt, thread.context, thread.context_window or thread.listed_window, files,
            )
        )  # fmt: skip
    return times, found

"""This module holds one thread's events while a timeline is built, and hands them out when they are needed."""

from bisect import bisect_left, bisect_right
from collections.abc import Container
from math import inf

from tower.core import events as ev
from tower.core.replay import routine
from tower.core.replay.merge_streams import BIRTHS, in_order, time_of

_MIN_CONDENSED_EVENTS = 4
_WITH_LASTING_EFFECT = frozenset({ev.FileRead, ev.FileWritten, ev.CheckRan})


class Backlog:
    """A Backlog is all the events of one thread in order, with the position up to which a tree has been given them.

    While `is_steady` is set, it hands out routine events in a short form that gives the thread the same row.
    """

    def __init__(self, events: list[ev.Event], loop_threshold: int) -> None:
        self.events = sorted(events, key=time_of)
        self.times: list[float] = list(map(time_of, self.events))
        if events and type(self.events[0]) not in BIRTHS:
            self.events = in_order(events)
            self.times = [max(event.at, self.events[0].at) for event in self.events]
        starts: list[ev.ToolStarted] = []
        self.spends: list[ev.TokensSpent] = []
        for event in self.events:
            if type(event) is ev.ToolStarted:
                starts.append(event)
            elif type(event) is ev.TokensSpent:
                self.spends.append(event)
        self.totals = [spend.tokens.total for spend in self.spends]
        """These are the tokens of each of the spends."""
        is_reported_once = len({start.call for start in starts}) == len(starts)
        self._restarted = set() if is_reported_once else _started_after_end(self.events)
        self.may_loop = routine.may_loop(starts, loop_threshold)
        self.is_steady = False
        self._position = 0

    @property
    def next_time(self) -> float:
        return self.times[self._position] if self._position < len(self.times) else inf

    def has_turn_after(self, moment: float) -> bool:
        later = range(bisect_right(self.times, moment), len(self.events))
        return any(type(self.events[index]) is ev.TurnStarted for index in later)

    def take_before(self, milestone: ev.Event, known_calls: Container[str]) -> list[ev.Event]:
        """Returns the routine events that come before this one, and moves past it."""
        index = bisect_left(self.times, milestone.at, self._position)
        while self.events[index] is not milestone:
            index += 1
        taken = self._take(index, known_calls)
        self._position += 1
        return taken

    def take_until(self, moment: float, known_calls: Container[str]) -> list[ev.Event]:
        """Returns the routine events up to and including a time. Every milestone until then must have been passed."""
        return self._take(bisect_right(self.times, moment, self._position), known_calls)

    def _take(self, end: int, known_calls: Container[str]) -> list[ev.Event]:
        run = self.events[self._position : end]
        self._position = end
        return self._condensed(run, known_calls) if self.is_steady and len(run) >= _MIN_CONDENSED_EVENTS else run

    def _condensed(self, run: list[ev.Event], known_calls: Container[str]) -> list[ev.Event]:
        """Folds the spend into one event, and leaves out the calls that are over and all but the latest requests."""
        spent = []
        # A later event takes the place of an earlier one that has the same key.
        kept: dict[object, ev.Event] = {}
        for event in run:
            if type(event) is ev.TokensSpent:
                spent.append(event)
            elif type(event) is ev.ToolStarted:
                kept.setdefault(event.call, event)
            elif type(event) is ev.ToolEnded:
                # A call that is reported again after its end must be known then, or it would seem to begin anew.
                if event.call in known_calls or event.call in self._restarted:
                    kept[id(event)] = event
                else:
                    kept.pop(event.call, None)
            elif type(event) in _WITH_LASTING_EFFECT:
                kept[id(event)] = event
            else:
                kept.pop(type(event), None)
                kept[type(event)] = event
        active_at = next((event.at for event in reversed(run) if type(event) is not ev.HookCalled), -inf)
        return [ev.StepsFolded(run[0].thread, active_at, tuple(spent)), *kept.values()]


def _started_after_end(events: list[ev.Event]) -> set[str]:
    """Returns the calls whose start is reported after their end. A hook and the log both report a call."""
    ended = set()
    restarted = set()
    for event in events:
        if type(event) is ev.ToolEnded:
            ended.add(event.call)
        elif type(event) is ev.ToolStarted and event.call in ended:
            restarted.add(event.call)
    return restarted

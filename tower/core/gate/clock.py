"""The gate has its own time, which does not jump when the wall clock is set or the machine wakes from a suspend."""

from collections import deque
from math import inf
from typing import NamedTuple

_REMEMBERED_STEPS = 32
_TOLERANCE_S = 1.0
"""A log's timestamps may be rounded up by this much."""


class _Period(NamedTuple):
    """A _Period is the steady time between two steps of the wall clock."""

    start: float
    end: float
    offset: float


class SteadyClock:
    """A SteadyClock is the wall clock less all the steps that it has been told of. It reads no real clock.

    The gate keeps every time on this clock. Otherwise a step back would make the end of a request look older than
    its grant, and a step forward would expire every lease and deadline at once.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.wall_now = 0.0
        self._offset = 0.0
        self._period_start = -inf
        self._earlier: deque[_Period] = deque(maxlen=_REMEMBERED_STEPS)

    def advance(self, wall_now: float) -> None:
        self.wall_now = wall_now
        self.now = wall_now - self._offset

    def step(self, by: float, wall_now: float) -> None:
        """The wall clock jumped by that many seconds at some moment since the last `advance`."""
        self._earlier.append(_Period(self._period_start, wall_now - by - self._offset, self._offset))
        self._period_start = self.now
        self._offset += by
        self.advance(wall_now)

    @property
    def has_stepped(self) -> bool:
        return bool(self._earlier)

    def from_wall(self, at: float) -> float:
        """A log line can be read after a step though it was written before, so each period is tried, newest first."""
        steady = at - self._offset
        if not self._earlier or self._period_start - _TOLERANCE_S <= steady <= self.now + _TOLERANCE_S:
            return steady
        for period in reversed(self._earlier):
            if period.start - _TOLERANCE_S <= at - period.offset <= period.end + _TOLERANCE_S:
                return at - period.offset
        return steady

    def to_wall(self, steady: float) -> float:
        """Returns the time that is as long ago on today's wall clock."""
        return steady + self._offset

    def out_of_future(self, at: float) -> float:
        """Moves a time from before a step back to where it belongs, or it would seem newer than all that follows."""
        return self.to_wall(self.from_wall(at)) if at > self.wall_now else at

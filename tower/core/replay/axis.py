"""Lays a timeline's time out along a row of cells."""

from bisect import bisect_right
from itertools import pairwise

from tower.core.replay.timeline import Timeline

_ENDED, _STALLED = 10.0, 600.0
"""The most that a gap between two events counts for: with every thread ended, and with some still live."""


class Axis:
    """With `squeezed`, a night between two prompts does not push all the work into a few cells."""

    def __init__(self, timeline: Timeline, squeezed: bool) -> None:
        self._times, self._places = [timeline.start], [0.0]
        for (before, after), live in zip(pairwise(timeline.live.times), timeline.live.values, strict=False):
            if squeezed and after - before > (most := _STALLED if live else _ENDED):
                self._reach(before, before - self._times[-1])
                self._reach(after, most)
        self._reach(timeline.end, timeline.end - self._times[-1])

    def _reach(self, at: float, length: float) -> None:
        if length > 0:
            self._times.append(at)
            self._places.append(self._places[-1] + length)

    def share(self, at: float) -> float:
        """From 0 at the start to 1 at the end."""
        return _across(at, self._times, self._places) / self._places[-1] if self._places[-1] else 1.0

    def time(self, share: float) -> float:
        return _across(share * self._places[-1], self._places, self._times)

    def cell(self, at: float, cells: int) -> int:
        return min(int(self.share(at) * cells), cells - 1)

    def edges(self, cells: int) -> list[float]:
        return [self.time(cell / cells) for cell in range(cells + 1)]


def _across(value: float, known: list[float], wanted: list[float]) -> float:
    index = bisect_right(known, value)
    if not 0 < index < len(known):
        return wanted[-1 if index else 0]
    part = (value - known[index - 1]) / (known[index] - known[index - 1])
    return wanted[index - 1] + part * (wanted[index] - wanted[index - 1])

"""This module lays the time of a timeline out along a row of cells."""

from bisect import bisect_right
from itertools import pairwise

from tower.core.replay.timeline import Timeline

_MAX_IDLE_GAP_S = 10.0
"""On a squeezed axis, a gap between two events counts for at most this long if every thread has ended."""
_MAX_LIVE_GAP_S = 600.0
"""A gap counts for at most this long if some thread is still live."""


class Axis:
    """An Axis maps times to positions along a timeline, and back.

    With `squeezed`, long gaps are shortened, so that a night between two prompts does not push all the work into a few
    cells.
    """

    def __init__(self, timeline: Timeline, squeezed: bool) -> None:
        # The mapping is linear between these points.
        self._times = [timeline.start]
        self._positions = [0.0]
        for before, after in pairwise(timeline.moments if squeezed else ()):
            if after - before <= _MAX_IDLE_GAP_S:
                continue
            longest = _MAX_LIVE_GAP_S if timeline.live.at(before) else _MAX_IDLE_GAP_S
            if after - before > longest:
                self._extend(before, before - self._times[-1])
                self._extend(after, longest)
        self._extend(timeline.end, timeline.end - self._times[-1])

    def _extend(self, until: float, length: float) -> None:
        if length > 0:
            self._times.append(until)
            self._positions.append(self._positions[-1] + length)

    def share(self, at: float) -> float:
        """Returns the position of a time, from 0 at the start to 1 at the end."""
        length = self._positions[-1]
        return _interpolate(at, self._times, self._positions) / length if length else 1.0

    def time(self, share: float) -> float:
        return _interpolate(share * self._positions[-1], self._positions, self._times)

    def cell(self, at: float, cells: int) -> int:
        return min(int(self.share(at) * cells), cells - 1)

    def edges(self, cells: int) -> list[float]:
        """Returns the time at which each cell begins, and last the time of the end."""
        return [self.time(cell / cells) for cell in range(cells + 1)]


def _interpolate(x: float, xs: list[float], ys: list[float]) -> float:
    index = bisect_right(xs, x)
    if index == 0:
        return ys[0]
    if index == len(xs):
        return ys[-1]
    part = (x - xs[index - 1]) / (xs[index] - xs[index - 1])
    return ys[index - 1] + part * (ys[index] - ys[index - 1])

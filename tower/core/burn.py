"""This module measures recent rates, in memory that does not grow with the log."""

SLICE = 5
"""Amounts are summed over slices of this many seconds."""
MINUTES = 5
"""A burn looks back over this many minutes."""
_SLICES_PER_MINUTE = 60 // SLICE
_SLICES_KEPT = MINUTES * _SLICES_PER_MINUTE

IDLE = (0,) * MINUTES


class Burn:
    """A Burn counts the tokens spent, or the bytes written, in each of the last few minutes."""

    __slots__ = ("_newest", "_slices")

    def __init__(self) -> None:
        self._slices: dict[int, int] = {}
        self._newest = 0

    def add(self, at: float, amount: int) -> None:
        index = int(at // SLICE)
        self._slices[index] = self._slices.get(index, 0) + amount
        self._newest = max(self._newest, index)
        if len(self._slices) > 2 * _SLICES_KEPT:
            self._slices = {i: spent for i, spent in self._slices.items() if i > self._newest - _SLICES_KEPT}

    def merge(self, slices: dict[int, int]) -> None:
        """Adds amounts that are already summed, by the number of their slice since the epoch."""
        if self._slices:
            for index, amount in slices.items():
                self.add(index * SLICE, amount)
        elif slices:
            self._slices = dict(slices)
            self._newest = max(slices)

    def by_minute(self, now: float) -> tuple[int, ...]:
        """Returns the amount of each of the last minutes, oldest first. The last figure is the current burn."""
        current = int(now // SLICE)
        if current - self._newest >= _SLICES_KEPT:
            return IDLE
        minutes = list(IDLE)
        for index, spent in self._slices.items():
            if 0 <= current - index < _SLICES_KEPT:
                minutes[-1 - (current - index) // _SLICES_PER_MINUTE] += spent
        return tuple(minutes)

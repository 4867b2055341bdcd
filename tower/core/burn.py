"""Tokens spent, or bytes written, over the last minutes, in memory that does not grow with the log."""

SLICE = 5
MINUTES = 5
_PER_MINUTE = 60 // SLICE
_KEPT = MINUTES * _PER_MINUTE

IDLE = (0,) * MINUTES


class Burn:
    __slots__ = ("_newest", "_slices")

    def __init__(self) -> None:
        self._slices: dict[int, int] = {}
        self._newest = 0

    def add(self, at: float, amount: int) -> None:
        index = int(at // SLICE)
        self._slices[index] = self._slices.get(index, 0) + amount
        self._newest = max(self._newest, index)
        if len(self._slices) > 2 * _KEPT:
            self._slices = {i: spent for i, spent in self._slices.items() if i > self._newest - _KEPT}

    def merge(self, slices: dict[int, int]) -> None:
        if self._slices:
            for index, amount in slices.items():
                self.add(index * SLICE, amount)
        elif slices:
            self._slices, self._newest = dict(slices), max(slices)

    def by_minute(self, now: float) -> tuple[int, ...]:
        """The spend of each of the last minutes, oldest first. The last figure is the current burn."""
        current = int(now // SLICE)
        if current - self._newest >= _KEPT:
            return IDLE
        minutes = list(IDLE)
        for index, spent in self._slices.items():
            if 0 <= current - index < _KEPT:
                minutes[-1 - (current - index) // _PER_MINUTE] += spent
        return tuple(minutes)

"""This module measures recent rates, in memory that does not grow with the log."""

BUCKET_S = 5
"""Amounts are summed over buckets of this many seconds."""
WINDOW_MINUTES = 5
"""A burn looks back over this many minutes."""
_BUCKETS_PER_MINUTE = 60 // BUCKET_S
_BUCKETS_KEPT = WINDOW_MINUTES * _BUCKETS_PER_MINUTE

IDLE = (0,) * WINDOW_MINUTES
"""`Burn.by_minute` returns this when nothing has been added within the window."""


class Burn:
    """A Burn counts the tokens spent, or the bytes written, in each of the last few minutes."""

    __slots__ = ("_buckets", "_newest")

    def __init__(self, buckets: dict[int, int] | None = None) -> None:
        self._buckets = buckets or {}
        self._newest = max(buckets) if buckets else 0

    @property
    def buckets(self) -> dict[int, int]:
        """These are the amounts, by the number of their bucket since the epoch."""
        return dict(self._buckets)

    def add(self, at: float, amount: int) -> None:
        index = int(at // BUCKET_S)
        self._buckets[index] = self._buckets.get(index, 0) + amount
        self._newest = max(self._newest, index)
        if len(self._buckets) > 2 * _BUCKETS_KEPT:
            self._buckets = {i: spent for i, spent in self._buckets.items() if i > self._newest - _BUCKETS_KEPT}

    def merge(self, buckets: dict[int, int]) -> None:
        """Adds amounts that are already summed, by the number of their bucket since the epoch."""
        if self._buckets:
            for index, amount in buckets.items():
                self.add(index * BUCKET_S, amount)
        elif buckets:
            self._buckets = dict(buckets)
            self._newest = max(buckets)

    def by_minute(self, now: float) -> tuple[int, ...]:
        """Returns the amount of each of the last minutes, oldest first. The last figure is the current burn."""
        current = int(now // BUCKET_S)
        if current - self._newest >= _BUCKETS_KEPT:
            return IDLE
        minutes = list(IDLE)
        oldest = current + 1 - _BUCKETS_KEPT
        for index, spent in self._buckets.items():
            if oldest <= index <= current:
                minutes[(index - oldest) // _BUCKETS_PER_MINUTE] += spent
        return tuple(minutes)

"""Tells a thread that repeats itself from one that gets somewhere."""

from typing import NamedTuple

_LONGEST_CYCLE = 3
_KEPT = 1000


class Repeat(NamedTuple):
    at: float
    spent: int
    """The thread's tokens up to then."""


class Streak:
    """The calls made since the last sign of progress: a call that is new, or an old one with a new result.

    A short cycle counts too, since polling is often a sleep and a look in turn.
    """

    __slots__ = ("_repeats", "_results", "_summaries")

    def __init__(self) -> None:
        self._summaries: dict[int, str] = {}
        self._results: dict[int, str] = {}
        self._repeats: dict[int, list[Repeat]] = {}

    def call(self, fingerprint: int, summary: str, repeat: Repeat) -> None:
        if self._summaries.pop(fingerprint, None) is None:
            self._repeats.clear()
        self._summaries[fingerprint] = summary
        if len(self._summaries) > _LONGEST_CYCLE:
            oldest = next(iter(self._summaries))
            del self._summaries[oldest]
            self._results.pop(oldest, None)
        repeats = self._repeats.setdefault(fingerprint, [])
        repeats.append(repeat)
        del repeats[:-_KEPT]

    def result(self, fingerprint: int, result: str) -> None:
        if fingerprint in self._summaries:
            if self._results.get(fingerprint, result) != result:
                self._repeats.clear()
            self._results[fingerprint] = result

    def longest(self) -> tuple[str, list[Repeat]]:
        if not self._repeats:
            return "", []
        fingerprint = max(self._repeats, key=lambda known: len(self._repeats[known]))
        return self._summaries[fingerprint], self._repeats[fingerprint]

"""This module tells a thread that repeats itself from one that makes progress."""

from typing import NamedTuple

_MAX_CYCLE_CALLS = 3
"""A loop is noticed if it consists of at most this many different calls."""
_MAX_REPEATS_KEPT = 1000


class Repeat(NamedTuple):
    """A Repeat is one occurrence of a tool call that may be part of a loop."""

    at: float
    spent: int
    """The thread had spent this many tokens by then."""


class Streak:
    """A Streak holds a thread's calls since its last progress, which is a new call or an old one with a new result.

    A short cycle counts too, since a thread that polls often alternates between a sleep and a check.
    """

    __slots__ = ("_repeats", "_results", "_summaries")

    def __init__(self) -> None:
        self._summaries: dict[int, str] = {}
        self._results: dict[int, str] = {}
        self._repeats: dict[int, list[Repeat]] = {}

    def call(self, fingerprint: int, summary: str, repeat: Repeat) -> None:
        """Counts a call. One that is not among the last few different calls starts the count again."""
        if self._summaries.pop(fingerprint, None) is None:
            self._repeats.clear()
        self._summaries[fingerprint] = summary
        if len(self._summaries) > _MAX_CYCLE_CALLS:
            oldest = next(iter(self._summaries))
            del self._summaries[oldest]
            self._results.pop(oldest, None)
        repeats = self._repeats.setdefault(fingerprint, [])
        repeats.append(repeat)
        del repeats[:-_MAX_REPEATS_KEPT]

    def result(self, fingerprint: int, result: str) -> None:
        """Notes the result of a call. One that differs from the call's last result starts the count again."""
        if fingerprint in self._summaries:
            if self._results.get(fingerprint, result) != result:
                self._repeats.clear()
            self._results[fingerprint] = result

    def longest(self) -> tuple[str, list[Repeat]]:
        """Returns the summary and the occurrences of the call that has been repeated most."""
        if not self._repeats:
            return "", []
        fingerprint = max(self._repeats, key=lambda known: len(self._repeats[known]))
        return self._summaries[fingerprint], self._repeats[fingerprint]

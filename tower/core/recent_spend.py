"""This module keeps when a thread spent what, as far as a daily budget needs to know."""

from msgspec import Struct, field

PERIOD_S = 900
"""Every time zone's midnight falls on a quarter of an hour."""
_KEPT_PERIODS = 26 * 3600 // PERIOD_S
"""The day on which summer time ends has 25 hours."""


class RecentSpend(Struct):
    """A RecentSpend is a thread's tokens and dollars in each quarter of an hour of the last day on which it worked."""

    _sums: dict[tuple[int, int], tuple[int, float]] = field(default_factory=dict)
    """Each key is the first and the last period of a span. Only a skimmed log gives spans of more than one."""

    def add(self, began: float, ended: float, tokens: int, cost: float) -> None:
        span = int(began // PERIOD_S), int(ended // PERIOD_S)
        if known := self._sums.get(span):
            self._sums[span] = known[0] + tokens, known[1] + cost
            return
        if len(self._sums) > 2 * _KEPT_PERIODS:
            self._sums = {old: sums for old, sums in self._sums.items() if old[1] > span[1] - _KEPT_PERIODS}
        self._sums[span] = tokens, cost

    def since(self, moment: float) -> tuple[float, float]:
        """Returns the tokens and the dollars from a moment on. A span around that moment is divided by time."""
        start = int(moment // PERIOD_S)
        all_tokens = all_cost = 0.0
        for (first, last), (tokens, cost) in self._sums.items():
            if last >= start:
                share = (last + 1 - max(first, start)) / (last + 1 - first)
                all_tokens += round(share * tokens)
                all_cost += share * cost
        return all_tokens, all_cost

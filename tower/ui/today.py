"""This module keeps the total of what was spent today, for the header of the live screen."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import aclosing

from msgspec.structs import replace

from tower import days
from tower.core.errors import TowerError
from tower.core.spend import SpendTotal
from tower.core.view.types import Row
from tower.link.client import Past

_CHECK_INTERVAL_S = 1.0
_MIN_REST_S = 10.0
_REST_FACTOR = 40
"""The next count waits this many times as long as the last one took, which bounds its share of a core."""
_MAX_REST_S = 120.0


class TodayTotal:
    """A TodayTotal is what all hosts have spent since midnight, in swarms that are in view or not.

    It is counted again only when the day or the tokens in view have changed, so an idle screen does no work for it.
    Between two counts it grows with the rows in view.
    """

    def __init__(self, past: Past, clock: Callable[[], float], on_change: Callable[[], None]) -> None:
        self._past = past
        self._clock = clock
        self._on_change = on_change
        self._counted: SpendTotal | None = None
        self._counted_at = 0.0
        self._costs_at_count: dict[str, float] = {}
        self.total: SpendTotal | None = None
        """This is None until it is known."""

    async def follow(self, activity: Callable[[], object], rows: Callable[[], Iterable[Row]]) -> None:
        """Runs until it is cancelled. `activity` changes whenever the total may have, and is None while logs load."""
        counted = shown = None
        next_count_at = 0.0
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            midnight = days.start_of(days.day_of(self._clock()))
            seen = activity()
            if seen is None or (midnight, seen) == counted:
                continue
            began = time.monotonic()
            if began >= next_count_at:
                counted = midnight, seen
                self._counted = await self._count(midnight)
                self._counted_at = self._clock()
                self._costs_at_count = {row.id: row.cost or 0.0 for row in rows()}
                ended = time.monotonic()
                next_count_at = ended + min(max(_MIN_REST_S, _REST_FACTOR * (ended - began)), _MAX_REST_S)
            elif seen == shown:
                continue
            shown = seen
            self.total = self._with_growth(rows())
            self._on_change()

    def _with_growth(self, rows: Iterable[Row]) -> SpendTotal | None:
        """An older thread that has only now come into view was part of the count already."""
        if self._counted is None:
            return None
        known = self._costs_at_count
        counting = (row for row in rows if row.cost and (row.id in known or row.born >= self._counted_at))
        growth = sum(max((row.cost or 0.0) - known.get(row.id, 0.0), 0.0) for row in counting)
        return replace(self._counted, priced_cost=self._counted.priced_cost + growth)

    async def _count(self, midnight: float) -> SpendTotal | None:
        total = None
        try:
            async with aclosing(self._past.expenses(midnight, None)) as replies:
                async for reply in replies:
                    total = SpendTotal.of(reply.expenses) if reply.progress is None else None
        except TowerError:
            # The header already names a host that is down. Without it, the total is only a lower bound.
            return total and replace(total, doubt="a host did not answer")
        return total

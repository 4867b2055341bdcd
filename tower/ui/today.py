"""This module keeps the total of what was spent today, for the header of the live screen."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing

from msgspec.structs import replace

from tower import days
from tower.core.errors import TowerError
from tower.core.spend import SpendTotal
from tower.link.client import Past

_CHECK_INTERVAL_S = 1.0
_MIN_REST_S = 10.0
_REST_FACTOR = 40
"""The next count waits this many times as long as the last one took, which bounds its share of a core."""
_MAX_REST_S = 120.0


class TodayTotal:
    """A TodayTotal is what all hosts have spent since midnight, in swarms that are in view or not.

    It is counted again only when the day or the tokens in view have changed, so an idle screen does no work for it.
    """

    def __init__(self, past: Past, clock: Callable[[], float], on_change: Callable[[], None]) -> None:
        self._past = past
        self._clock = clock
        self._on_change = on_change
        self.total: SpendTotal | None = None
        """This is None until it is known."""

    async def follow(self, activity: Callable[[], object]) -> None:
        """Runs until it is cancelled. `activity` changes whenever the total may have, and is None while logs load."""
        counted = None
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            midnight = days.start_of(days.day_of(self._clock()))
            seen = activity()
            if seen is None or (midnight, seen) == counted:
                continue
            counted = midnight, seen
            began = time.monotonic()
            self.total = await self._count(midnight)
            self._on_change()
            await asyncio.sleep(min(max(_MIN_REST_S, _REST_FACTOR * (time.monotonic() - began)), _MAX_REST_S))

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

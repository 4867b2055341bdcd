"""When chores run. An idle daemon's whole cost is in waking up, so it dozes while no agent does anything."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

Chore = Callable[[], Awaitable[None]]

_CALM = 15.0
_DOZING = 4

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self) -> None:
        self._stirred, self._stirred_at = asyncio.Event(), time.monotonic()

    def stir(self) -> None:
        self._stirred_at = time.monotonic()
        self._stirred.set()

    @property
    def stretch(self) -> int:
        """How many times longer than usual a chore may wait now."""
        return _DOZING if time.monotonic() - self._stirred_at > _CALM else 1

    async def every(self, seconds: float, chore: Chore, may_doze: Callable[[], bool] = lambda: True) -> None:
        while True:
            if self.stretch > 1 and may_doze():
                self._stirred.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.stretch * seconds):
                        await self._stirred.wait()
            else:
                await asyncio.sleep(seconds)
            await safely(chore)


async def whenever(wake: asyncio.Event, chore: Chore, rest: float) -> None:
    while await wake.wait():
        wake.clear()
        await safely(chore)
        await asyncio.sleep(rest)


async def forever(chore: Chore) -> None:
    """For one that does its own waiting."""
    while True:
        await safely(chore)


async def safely(chore: Chore) -> None:
    try:
        await chore()
    except Exception:
        # The gate has to go on answering.
        log.exception("a chore failed")

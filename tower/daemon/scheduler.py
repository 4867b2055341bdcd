"""The scheduler runs the background jobs. An idle daemon's whole cost is in waking up, so it runs them less often."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

Job = Callable[[], Awaitable[float | None]]
"""A job may return the seconds that must pass before it runs again."""

_IDLE_AFTER_S = 15.0
_IDLE_SLOWDOWN = 4
FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 60.0

log = logging.getLogger(__name__)


class Scheduler:
    """A Scheduler repeats jobs in a task group. A job that fails is tried again after ever longer waits."""

    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._activity = asyncio.Event()
        self._active_at = time.monotonic()

    def note_activity(self) -> None:
        self._active_at = time.monotonic()
        self._activity.set()

    @property
    def slowdown(self) -> int:
        """Returns how many times longer than usual a job may wait now."""
        return _IDLE_SLOWDOWN if time.monotonic() - self._active_at > _IDLE_AFTER_S else 1

    def every(self, seconds: float, job: Job, is_urgent: Callable[[], bool] | None = None) -> None:
        """Runs a job at intervals. They are longer while no agent does anything, unless the job is urgent."""

        async def wait(rest_until: float) -> None:
            await _sleep_until(rest_until)
            if self.slowdown == 1 or (is_urgent and is_urgent()):
                await asyncio.sleep(seconds)
                return
            self._activity.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self.slowdown * seconds):
                    await self._activity.wait()

        self._tasks.create_task(_repeat(job, wait))

    def on(self, event: asyncio.Event, job: Job, rest_s: float = 0) -> None:
        """Runs a job whenever the event is set, with at least `rest_s` between two runs."""

        async def wait(rest_until: float) -> None:
            await event.wait()
            # The rest is often over by now, and then no timer has to wake the daemon for it.
            await _sleep_until(rest_until)
            event.clear()

        self._tasks.create_task(_repeat(job, wait, rest_s, retry=event))

    def forever(self, job: Job, after_s: float = 0) -> None:
        """Runs a job again and again. It must do its own waiting, or return how long to rest."""

        async def wait(rest_until: float) -> None:
            # Even a job that never waits must let the others run.
            await asyncio.sleep(rest_until - time.monotonic())

        async def start() -> None:
            await asyncio.sleep(after_s)
            await _repeat(job, wait)

        self._tasks.create_task(start())


async def _sleep_until(moment: float) -> None:
    if (left_s := moment - time.monotonic()) > 0:
        await asyncio.sleep(left_s)


async def _repeat(
    job: Job, wait: Callable[[float], Awaitable[None]], rest_s: float = 0, retry: asyncio.Event | None = None
) -> None:
    """`wait` returns when the job is due. It is given the moment until which the job must rest."""
    retry_s = FIRST_RETRY_S
    rest_until = 0.0
    while True:
        await wait(rest_until)
        try:
            pause = max(await job() or 0, rest_s)
            retry_s = FIRST_RETRY_S
        except Exception:
            # The gate has to go on answering, and a job that fails at once must not spin or fill the log.
            log.exception("a background job failed, and runs again in %.1f s", retry_s)
            pause = retry_s
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)
            if retry:
                retry.set()
        rest_until = time.monotonic() + pause

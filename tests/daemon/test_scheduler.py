"""A background job that fails backs off, and the others go on."""

import asyncio
from types import SimpleNamespace

import pytest

from tower.daemon import scheduler
from tower.daemon.scheduler import FIRST_RETRY_S, LONGEST_RETRY_S, Scheduler


@pytest.mark.parametrize("kind", ["forever", "on", "every"])
async def test_a_failing_job_waits_ever_longer_and_starts_afresh_after_a_success(monkeypatch, caplog, kind):
    real_sleep = asyncio.sleep
    pauses = []
    outcomes = iter([False] * 10 + [True, False])
    finished, wake = asyncio.Event(), asyncio.Event()

    async def sleep(seconds):
        pauses.append(seconds)
        await real_sleep(0)

    async def job():
        outcome = next(outcomes, None)
        if outcome is None:
            finished.set()
            await asyncio.Future()
        if not outcome:
            raise KeyError("a bug")
        wake.set()

    async def run():
        async with asyncio.TaskGroup() as tasks:
            jobs = Scheduler(tasks)
            wake.set()
            arguments = {"forever": (job,), "on": (wake, job), "every": (0, job)}
            getattr(jobs, kind)(*arguments[kind])

    monkeypatch.setattr(scheduler.asyncio, "sleep", sleep)
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: sum(pauses)))
    running = asyncio.create_task(run())
    await finished.wait()
    running.cancel()
    growing = [min(FIRST_RETRY_S * 2**failures, LONGEST_RETRY_S) for failures in range(10)]
    assert [pause for pause in pauses if pause] == [*growing, FIRST_RETRY_S]
    assert len(caplog.records) == 11

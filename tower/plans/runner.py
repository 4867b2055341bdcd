"""Runs the waves of a plan, and says what became of each task."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tower.core.errors import TowerError
from tower.core.events import Outcome
from tower.core.text import listing
from tower.core.tickets import Step
from tower.plans import journal, processes
from tower.plans.file import Task
from tower.plans.journal import Entry, Journal
from tower.plans.progress import Progress, slug
from tower.plans.runtime import Ask, PlanRuntime
from tower.plans.workplace import Workplace
from tower.runtimes.base import Runtime

State = Literal["queued", "done", "failed", "skipped"]
_LOOK = 0.25
_HEAD_START = 30.0
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""With these, a task's git commands would act on the user's checkout."""


def _new_id(name: str) -> str:
    """New for each run, so that an order on one run does not stop the next."""
    return f"{slug(name)}-{secrets.token_hex(4)}"


@dataclass
class Job:
    task: Task
    command: list[str]
    runtime: Runtime | None
    place: Workplace
    state: State = "queued"
    reason: str = ""
    log: Path | None = None
    id: str = field(init=False)

    def __post_init__(self) -> None:
        self.id = _new_id(self.task.name)


class _Stopped(Exception):
    """By the operator, through the gate or with a signal."""


class Runner:
    def __init__(
        self, waves: list[list[Job]], progress: Progress, environ: Mapping[str, str], tell: Callable[[Job | int], None]
    ) -> None:
        """`tell` hears of each wave that starts, by its number, and of each job that ends."""
        self._waves, self._progress, self._environ, self._tell = waves, progress, environ, tell
        self._jobs = {job.task.name: job for wave in waves for job in wave}
        self.id, self._gate = _new_id(progress.name), PlanRuntime(environ)
        self._git = asyncio.Lock()
        self._started: dict[Runtime, asyncio.Event] = {}

    async def run(self, tip: Callable[[], str]) -> None:
        """If it is cancelled, it still ends every process, and the tasks that were running have failed."""
        self._journal = Journal(self._progress.folder / self.id)
        self._journal.write(Entry("plan", self.id, version=journal.VERSION, label=self._progress.name, cwd=os.getcwd()))
        for number, wave in enumerate(self._waves, 1):
            for job in wave:
                text = job.task.prompt or job.task.command or ""
                self._journal.write(Entry("task", job.id, label=job.task.name, text=text, cwd=os.getcwd(), wave=number))
        try:
            for number, wave in enumerate(self._waves, 1):
                self._tell(number)
                start = await asyncio.to_thread(tip)
                async with asyncio.TaskGroup() as group:
                    for job in wave:
                        group.create_task(self._settle(job, start))
        finally:
            processes.end_all(self._gate.thread_variable, {job.id for job in self._jobs.values()})
            self._close()

    def _close(self) -> None:
        for job in self._jobs.values():
            if job.state == "queued":
                self._end(job, "skipped", "killed", "skipped: the run was interrupted")
        undone = [job.task.name for job in self._jobs.values() if job.state != "done"]
        outcome: Outcome = "failed" if undone else "done"
        self._journal.write(
            Entry("end", self.id, outcome=outcome, text=f"not done: {listing(undone)}" if undone else "")
        )
        self._journal.close()

    def _end(self, job: Job, state: State, outcome: Outcome, reason: str) -> None:
        job.state, job.reason = state, reason
        self._journal.write(Entry("end", job.id, outcome=outcome, text=reason))
        self._tell(job)

    async def _settle(self, job: Job, start: str) -> None:
        if self._progress.is_done(job.task.name):
            return self._end(job, "done", "done", "done in an earlier run")
        if lacking := [name for name in job.task.needs if self._jobs[name].state != "done"]:
            return self._end(job, "skipped", "killed", f"skipped: needs {listing(lacking)}")
        try:
            await self._work(job, start)
        except (TowerError, OSError) as error:
            self._end(job, "failed", "failed", str(error))
        except _Stopped as stop:
            self._end(job, "failed", "killed", str(stop))
        except asyncio.CancelledError:
            done = self._progress.is_done(job.task.name)
            self._end(job, "done", "done", "") if done else self._end(job, "failed", "killed", "interrupted")
            raise
        else:
            self._end(job, "done", "done", "")

    async def _work(self, job: Job, start: str) -> None:
        await self._ask(job, "spawn", job.id)
        await self._with_git(lambda: job.place.prepare(start))
        job.log = self._journal.folder / f"{job.id}.log"
        self._journal.write(Entry("start", job.id, cwd=str(job.place.folder)))
        if code := await self._step(job, "work", job.command, job.task.command or ""):
            raise TowerError(f"{job.task.agent or 'its command'} exited {code}")
        await self._with_git(job.place.stage)
        if verify := job.task.verify:
            code = await self._step(job, "verify", ["/bin/sh", "-c", verify], verify)
            self._journal.write(Entry("check", job.id, text=verify, exit_code=code))
            if code:
                raise TowerError(f"verify exited {code}: {verify}")
        # A paused plan merges nothing, and a killed task that exited 0 all the same is not done.
        await self._ask(job, "wait", "merge")
        await self._with_git(job.place.deliver)

    async def _with_git(self, work: Callable[[], None]) -> None:
        """One at a time, and never cut short: half a merge would be worse than a late Ctrl-C."""
        async with self._git:
            running = asyncio.ensure_future(asyncio.to_thread(work))
            try:
                await asyncio.shield(running)
            finally:
                await asyncio.wait([running])

    async def _ask(self, job: Job, step: Step | None, call: str, command: str = "") -> None:
        asked = Ask(str(self._journal.path), self.id, job.id, step, call, command, str(job.place.folder))
        if refusal := await self._gate.ask(asked):
            raise _Stopped(refusal)

    async def _step(self, job: Job, call: str, command: list[str], script: str) -> int:
        """Without a `script` the command is an agent, whose own steps are what the gate limits."""
        await self._ask(job, "tool" if script else "wait", call, script)
        if job.runtime and not script:
            await self._follow_the_first(job.runtime)
        self._journal.write(
            Entry("step", job.id, call=call, text=script or f"{job.task.agent} at work", waits=not script)
        )
        environ = {name: value for name, value in self._environ.items() if name not in _GIT_PLACES}
        environ |= {self._gate.thread_variable: job.id, "PWD": str(job.place.folder)}
        began = time.time()
        with open(job.log or os.devnull, "ab") as log:
            process = await asyncio.create_subprocess_exec(
                *command, cwd=job.place.folder, env=environ, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True,
            )  # fmt: skip
        if job.runtime and not script:
            await self._find_agent(job, job.runtime, process, began)
        code = await process.wait()
        self._journal.write(Entry("step_end", job.id, call=call, exit_code=code))
        await self._ask(job, None, call)
        if code:
            # If a kill is what ended it, this says so.
            await self._ask(job, "wait", "exit")
        return code if code >= 0 else 128 - code

    async def _follow_the_first(self, runtime: Runtime) -> None:
        """A runtime may set up or upgrade its files as it starts, and OpenCode fails if two do so at once."""
        if first := self._started.get(runtime):
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), _HEAD_START)
        self._started.setdefault(runtime, asyncio.Event())

    async def _find_agent(self, job: Job, runtime: Runtime, process: asyncio.subprocess.Process, began: float) -> None:
        found: list[str] = []
        while process.returncode is None and not found:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _LOOK)
            found = await asyncio.to_thread(processes.agents_of, process.pid, runtime)
        self._started[runtime].set()
        if not found:
            found = await asyncio.to_thread(
                processes.agents_in, job.place.folder, job.task.prompt or "", began, runtime
            )
        for agent in found:
            self._journal.write(Entry("agent", job.id, agent=agent))

"""This module runs the waves of a plan, and reports what became of each task."""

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
from tower.plans.journal import Journal, JournalEntry
from tower.plans.progress import Progress, slug
from tower.plans.runtime import GateRequest, PlanRuntime
from tower.plans.workplace import Workplace
from tower.runtimes.base import Runtime

State = Literal["queued", "done", "failed", "skipped"]
_AGENT_SCAN_INTERVAL_S = 0.25
_FIRST_AGENT_TIMEOUT_S = 30.0
_GIT_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""These are kept from tasks, whose git commands would otherwise act on the user's checkout."""


def _new_id(name: str) -> str:
    """Returns a thread id that is new for each run, so that an order on one run does not stop the next."""
    return f"{slug(name)}-{secrets.token_hex(4)}"


@dataclass
class Job:
    """A Job is one task in one run of a plan, with its command and what has become of it."""

    task: Task
    command: list[str]
    runtime: Runtime | None
    workplace: Workplace
    state: State = "queued"
    reason: str = ""
    log: Path | None = None
    id: str = field(init=False)

    def __post_init__(self) -> None:
        self.id = _new_id(self.task.name)


class _TaskStopped(Exception):
    """A _TaskStopped is raised when the gate refuses a task's next step, as it does after a kill."""


class Runner:
    """A Runner carries out one run of a plan: the waves in turn, and the jobs of each wave at the same time."""

    def __init__(
        self,
        waves: list[list[Job]],
        progress: Progress,
        environ: Mapping[str, str],
        report: Callable[[Job | int], None],
    ) -> None:
        """`report` is called with the number of each wave that starts, and with each job that ends."""
        self._waves = waves
        self._progress = progress
        self._environ = environ
        self._report = report
        self._jobs = {job.task.name: job for wave in waves for job in wave}
        self.id = _new_id(progress.name)
        self._plan_runtime = PlanRuntime(environ)
        self._git_lock = asyncio.Lock()
        self._first_agent_started: dict[Runtime, asyncio.Event] = {}

    async def run(self, tip: Callable[[], str]) -> None:
        """Runs every wave. `tip` gives the commit that a wave starts from.

        If it is cancelled, it still ends every process, and the tasks that were running have failed.
        """
        self._journal = Journal(self._progress.folder / self.id)
        self._journal.write(
            JournalEntry("plan", self.id, version=journal.VERSION, label=self._progress.name, cwd=os.getcwd())
        )
        for number, wave in enumerate(self._waves, 1):
            for job in wave:
                text = job.task.prompt or job.task.command or ""
                self._journal.write(
                    JournalEntry("task", job.id, label=job.task.name, text=text, cwd=os.getcwd(), wave=number)
                )
        try:
            for number, wave in enumerate(self._waves, 1):
                self._report(number)
                start = await asyncio.to_thread(tip)
                async with asyncio.TaskGroup() as group:
                    for job in wave:
                        group.create_task(self._run_job(job, start))
        finally:
            processes.end_all(self._plan_runtime.thread_variable, {job.id for job in self._jobs.values()})
            self._close()

    def _close(self) -> None:
        for job in self._jobs.values():
            if job.state == "queued":
                self._end(job, "skipped", "killed", "skipped: the run was interrupted")
        undone = [job.task.name for job in self._jobs.values() if job.state != "done"]
        outcome: Outcome = "failed" if undone else "done"
        self._journal.write(
            JournalEntry("end", self.id, outcome=outcome, text=f"not done: {listing(undone)}" if undone else "")
        )
        self._journal.close()

    def _end(self, job: Job, state: State, outcome: Outcome, reason: str) -> None:
        job.state = state
        job.reason = reason
        self._journal.write(JournalEntry("end", job.id, outcome=outcome, text=reason))
        self._report(job)

    async def _run_job(self, job: Job, start: str) -> None:
        if self._progress.is_done(job.task.name):
            self._end(job, "done", "done", "done in an earlier run")
            return
        if unmet := [name for name in job.task.needs if self._jobs[name].state != "done"]:
            self._end(job, "skipped", "killed", f"skipped: needs {listing(unmet)}")
            return
        try:
            await self._carry_out(job, start)
        except (TowerError, OSError) as error:
            self._end(job, "failed", "failed", str(error))
        except _TaskStopped as stop:
            self._end(job, "failed", "killed", str(stop))
        except asyncio.CancelledError:
            if self._progress.is_done(job.task.name):
                self._end(job, "done", "done", "")
            else:
                self._end(job, "failed", "killed", "interrupted")
            raise
        else:
            self._end(job, "done", "done", "")

    async def _carry_out(self, job: Job, start: str) -> None:
        await self._ask_gate(job, "spawn", job.id)
        await self._run_git(lambda: job.workplace.prepare(start))
        job.log = self._journal.folder / f"{job.id}.log"
        self._journal.write(JournalEntry("start", job.id, cwd=str(job.workplace.folder)))
        if code := await self._run_step(job, "work", job.command, job.task.command or ""):
            raise TowerError(f"{job.task.agent or 'its command'} exited {code}")
        await self._run_git(job.workplace.stage)
        if verify := job.task.verify:
            code = await self._run_step(job, "verify", ["/bin/sh", "-c", verify], verify)
            self._journal.write(JournalEntry("check", job.id, text=verify, exit_code=code))
            if code:
                raise TowerError(f"verify exited {code}: {verify}")
        # A paused plan merges nothing, and a killed task that exited 0 all the same is not done.
        await self._ask_gate(job, "wait", "merge")
        await self._run_git(job.workplace.deliver)

    async def _run_git(self, work: Callable[[], None]) -> None:
        """Runs one piece of git work at a time, and to its end: half a merge would be worse than a late Ctrl-C."""
        async with self._git_lock:
            running = asyncio.ensure_future(asyncio.to_thread(work))
            try:
                await asyncio.shield(running)
            finally:
                await asyncio.wait([running])

    async def _ask_gate(self, job: Job, step: Step | None, call: str, command: str = "") -> None:
        """Waits until the gate grants the step, and raises _TaskStopped if it refuses."""
        request = GateRequest(str(self._journal.path), self.id, job.id, step, call, command, str(job.workplace.folder))
        if refusal := await self._plan_runtime.ask(request):
            raise _TaskStopped(refusal)

    async def _run_step(self, job: Job, call: str, command: list[str], script: str) -> int:
        """Runs a command of the job, and returns its exit status.

        `script` is the text of a shell command. Without one the command is an agent, which takes no slot itself,
        since the gate limits the agent's own steps.
        """
        await self._ask_gate(job, "tool" if script else "wait", call, script)
        if job.runtime and not script:
            await self._wait_for_first_agent(job.runtime)
        self._journal.write(
            JournalEntry("step", job.id, call=call, text=script or f"{job.task.agent} at work", waits=not script)
        )
        environ = {name: value for name, value in self._environ.items() if name not in _GIT_LOCATION_VARIABLES}
        environ |= {self._plan_runtime.thread_variable: job.id, "PWD": str(job.workplace.folder)}
        began = time.time()
        with open(job.log or os.devnull, "ab") as log:
            output_start = log.tell()
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=job.workplace.folder,
                env=environ,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if job.runtime and not script:
            await self._find_agent(job, job.runtime, process, began)
        code = await process.wait()
        output = output_start, os.path.getsize(job.log or os.devnull)
        self._journal.write(JournalEntry("step_end", job.id, call=call, exit_code=code, output=output))
        await self._ask_gate(job, None, call)
        if code:
            # If a kill is what ended the command, the gate refuses this and gives the reason.
            await self._ask_gate(job, "wait", "exit")
        # A command that died of a signal gets the status that a shell would report.
        return code if code >= 0 else 128 - code

    async def _wait_for_first_agent(self, runtime: Runtime) -> None:
        """Lets the first agent of each runtime start alone.

        A runtime may set up or upgrade its files as it starts, and OpenCode fails if two do so at once.
        """
        if first := self._first_agent_started.get(runtime):
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), _FIRST_AGENT_TIMEOUT_S)
        self._first_agent_started.setdefault(runtime, asyncio.Event())

    async def _find_agent(self, job: Job, runtime: Runtime, process: asyncio.subprocess.Process, began: float) -> None:
        """Writes to the journal which thread is the job's agent, so that it appears below the task."""
        found: list[str] = []
        while process.returncode is None and not found:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _AGENT_SCAN_INTERVAL_S)
            found = await asyncio.to_thread(processes.agents_in_process, process.pid, runtime)
        self._first_agent_started[runtime].set()
        if not found:
            found = await asyncio.to_thread(
                processes.agents_by_prompt, job.workplace.folder, job.task.prompt or "", began, runtime
            )
        for agent in found:
            self._journal.write(JournalEntry("agent", job.id, agent=agent))

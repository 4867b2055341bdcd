"""This module carries out one run of a plan, and reports what became of each task."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.orders.measures import Measure
from tower.core.text import listing
from tower.journals import journal
from tower.journals.journal import Journal, JournalEntry
from tower.paths import Paths
from tower.plans import schedule
from tower.plans.attempts import Attempts, BudgetSpent, RunParts
from tower.plans.daemon_link import DaemonLink, PlanBudget
from tower.plans.file import Plan
from tower.plans.job import Job, State, StepFailed, TaskStopped, new_id
from tower.plans.merge_queue import MergeQueue
from tower.plans.progress import Progress
from tower.plans.steps import Steps
from tower.system.repository import Repository

_BUDGET_INTERVAL_S = 0.25


class RunObserver(Protocol):
    """A RunObserver is told how a run goes."""

    def run_started(self, run: str) -> None: ...

    def wave_started(self, number: int, waves: int, names: list[str]) -> None: ...

    def job_retries(self, job: Job, words: str) -> None: ...

    def job_ended(self, job: Job) -> None: ...


class RunSetting(NamedTuple):
    """A RunSetting is a plan together with where it runs."""

    plan: Plan
    path: Path
    folder: Path
    progress: Progress
    repository: Repository | None
    environ: Mapping[str, str]


class Runner:
    """A Runner is one run of a plan. It does one of three things: it runs tasks, accepts one, or drops one."""

    def __init__(
        self,
        setting: RunSetting,
        jobs: list[Job],
        listener: RunObserver,
        read_ending: Callable[[str], Awaitable[ev.TurnEnded | None]],
        spent_before: dict[Measure, float],
    ) -> None:
        """`jobs` are the tasks of this run. Any other task counts as it was left by earlier runs."""
        plan, progress = setting.plan, setting.progress
        self.id = new_id(progress.name)
        self._setting = setting
        self._progress = progress
        self._jobs = {job.task.name: job for job in jobs}
        self._listener = listener
        self._journal = Journal(progress.folder / self.id)
        tasks = [job.task for job in jobs]
        self._waves = [tasks] if plan.schedule == "eager" else schedule.waves(tasks, plan.wave_size)
        self._wave_start = ""
        scheduler = schedule.TaskScheduler(self._waves, plan.wave_size, self._begin_wave)
        link = DaemonLink(Paths(setting.environ))
        self._steps = steps = Steps(self._journal, self.id, setting.environ, link)
        queue = MergeQueue(plan, progress, setting.repository, steps)
        budget = PlanBudget(plan.budget, spent_before, self.id, link)
        self._parts = RunParts(progress, steps, scheduler, queue, link, budget, read_ending, listener.job_retries)

    async def run(self, again: bool, note: str) -> None:
        """Runs each job that is not done. `again` says that the user has named them, perhaps with a note.

        If it is cancelled, it still ends every process, and the tasks that were running have failed.
        """
        async with self._running():
            await self._parts.budget.place()
            for job in self._jobs.values() if again else ():
                job.record.note = note
            try:
                async with asyncio.TaskGroup() as group:
                    for job in self._jobs.values():
                        group.create_task(self._take_turn(job, again))
            finally:
                await self._parts.budget.lift()

    async def accept(self) -> None:
        (job,) = self._jobs.values()
        async with self._running():
            await self._settle(job, Attempts(job, self._parts).accept())

    async def drop(self) -> None:
        (job,) = self._jobs.values()
        async with self._running():
            self._journal.write(JournalEntry("start", job.id, cwd=str(self._setting.folder)))
            try:
                await self._parts.queue.drop(job)
            except (TowerError, OSError, TaskStopped) as error:
                job.output = error.output if isinstance(error, StepFailed) else ""
                self._end(job, "failed", "failed", str(error))
            else:
                self._end(job, "done", "done", "dropped from the branch")

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        self._write_plan()
        self._listener.run_started(self.id)
        helpers = [asyncio.create_task(work) for work in (self._parts.link.follow(), self._lift_spent_budget())]
        try:
            # A run that was killed has left its tasks' processes behind.
            if left_behind := {job.record.thread for job in self._jobs.values() if job.record.is_under_way}:
                await self._steps.end_processes(left_behind)
            yield
        finally:
            await self._steps.end_processes({job.id for job in self._jobs.values()})
            for helper in helpers:
                helper.cancel()
            await asyncio.wait(helpers)
            self._steps.close()
            self._close()

    def _write_plan(self) -> None:
        folder = str(self._setting.folder)
        path = str(self._setting.path.resolve())
        self._journal.write(
            JournalEntry("plan", self.id, version=journal.VERSION, label=self._progress.name, text=path, cwd=folder)
        )
        for number, wave in enumerate(self._waves, 1):
            for task in wave:
                text = task.prompt or task.command or ""
                job = self._jobs[task.name]
                self._journal.write(
                    JournalEntry(
                        "task", job.id, label=task.name, text=text, cwd=folder, wave=number, is_command=not job.agents
                    )
                )

    async def _lift_spent_budget(self) -> None:
        """Once no agent is left to hold, the order would only keep finished work from being verified and merged."""
        while self._setting.plan.budget:
            await asyncio.sleep(_BUDGET_INTERVAL_S)
            if self._parts.budget.reached() and not self._steps.running_agents:
                await self._parts.budget.lift()

    def _begin_wave(self, number: int) -> None:
        if self._setting.plan.schedule == "waves":
            self._wave_start = self._progress.tip()
            self._listener.wave_started(number, len(self._waves), [task.name for task in self._waves[number - 1]])

    async def _take_turn(self, job: Job, again: bool) -> None:
        task, record = job.task, job.record
        await self._parts.scheduler.wait_for_turn(task)
        if self._progress.is_done(task.name):
            self._recall(job)
        elif record.state == "dropped" and not again:
            self._end(job, "skipped", "skipped", f"skipped: dropped by you; --only {task.name} runs it again")
        elif unmet := [name for name in task.needs if not self._progress.is_done(name)]:
            self._end(job, "skipped", "skipped", f"skipped: needs {listing(unmet)}")
        else:
            has_earlier_work = bool(record.state) and job.workplace.has_earlier_work
            has_worked = has_earlier_work and record.state in ("worked", "queued") and not again
            # A command starts afresh, since to run it twice in one folder may not be the same as to run it once.
            goes_on = record.state == "started" and bool(job.agents) and not again
            resumes = has_worked or (has_earlier_work and (goes_on or bool(record.note)))
            await self._settle(job, Attempts(job, self._parts).run(self._wave_start, resumes, has_worked))
        self._parts.scheduler.finish(task)

    def _recall(self, job: Job) -> None:
        """Gives the row of a task that was done in an earlier run the verdict that it had then."""
        self._journal.write(JournalEntry("start", job.id, cwd=str(self._setting.folder)))
        if job.record.verified_by:
            self._journal.write(JournalEntry("check", job.id, text=job.record.verified_by, exit_code=0))
        self._end(job, "done", "done", "; ".join(filter(None, ["done in an earlier run", job.record.mark])))

    async def _settle(self, job: Job, work: Awaitable[None]) -> None:
        """Awaits a job's work, and notes how that ended. A job that was only cut short keeps its place."""
        record = job.record
        record.thread = job.id
        try:
            await work
        except BudgetSpent as error:
            has_begun = job.log is not None
            self._end(
                job, *(("failed", "failed", str(error)) if has_begun else ("skipped", "skipped", f"skipped: {error}"))
            )
        except (TowerError, OSError, TaskStopped) as error:
            record.state = "failed"
            await self._steps.git(job.workplace.stage_for_review)
            job.output = error.output if isinstance(error, StepFailed) else ""
            self._end(job, "failed", "killed" if isinstance(error, TaskStopped) else "failed", str(error))
        except asyncio.CancelledError:
            if self._progress.is_done(job.task.name):
                self._end(job, "done", "done", "")
            else:
                self._end(job, "failed", "killed", ev.INTERRUPTED)
            raise
        else:
            self._end(job, "done", "done", "changed nothing" if record.is_unchanged else "")
        finally:
            self._progress.try_to_save()

    def _end(self, job: Job, state: State, outcome: ev.Outcome, reason: str) -> None:
        job.state = state
        job.reason = reason
        self._journal.write(JournalEntry("end", job.id, outcome=outcome, text=reason, printed=job.output))
        self._listener.job_ended(job)

    def _close(self) -> None:
        is_interrupted = any(job.state == "queued" or job.reason == ev.INTERRUPTED for job in self._jobs.values())
        for job in self._jobs.values():
            if job.state == "queued" and self._progress.is_done(job.task.name):
                self._recall(job)
            elif job.state == "queued":
                self._end(job, "skipped", "skipped", "skipped: the run was interrupted")
        undone = [job.task.name for job in self._jobs.values() if job.state != "done"]
        words = f"not done: {listing(undone)}" if undone else ""
        if is_interrupted:
            words = f"{ev.INTERRUPTED}; {words}"
        self._journal.write(JournalEntry("end", self.id, outcome="failed" if undone else "done", text=words))
        self._journal.close()

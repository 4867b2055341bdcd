"""This module moves a plan's branch, one task at a time, and only to a commit that has passed its checks."""

import asyncio
from functools import partial

from tower.core.errors import TowerError
from tower.core.text import line, prose
from tower.plans.file import Plan, Task
from tower.plans.job import Job, StepFailed
from tower.plans.progress import Progress
from tower.plans.steps import Steps
from tower.plans.workplace import WorktreeWorkplace
from tower.system.repository import Repository

_MAX_SUBJECT_CHARS = 72
_ON_THE_BRANCH = " on the merged branch"


class MergeQueue:
    """A MergeQueue takes each finished task in turn, merges it in its own worktree, and verifies the result there."""

    def __init__(self, plan: Plan, progress: Progress, repository: Repository | None, steps: Steps) -> None:
        self._plan = plan
        self._progress = progress
        self._repository = repository
        self._steps = steps
        self._turn = asyncio.Lock()

    def tip(self) -> str:
        """Returns the commit at which the plan's branch stands, or an empty string if the plan has no branch."""
        tip = self._progress.tip()
        if self._repository and not tip:
            raise TowerError(f"the branch {self._progress.branch} is gone")
        return tip

    async def deliver(self, job: Job) -> None:
        """Makes the job's staged work a part of the plan's result, and saves that it is done."""
        workplace = job.workplace
        async with self._turn:
            # A paused plan merges nothing, and a killed task that exited 0 all the same is not done.
            await self._steps.ask_gate(job, "wait", "merge")
            if not isinstance(workplace, WorktreeWorkplace):
                if self._plan.verify:
                    await self._steps.verify(job, self._plan.verify, job.task, " of the plan")
                self._progress.finish(job.task.name)
                return
            tip, merged = await self._steps.git(partial(self._merge, workplace))
            try:
                if merged != tip:
                    await self._verify_merged(job, workplace, tip)
                await self._steps.git(partial(self._advance, workplace, tip, merged))
            finally:
                await self._steps.git(partial(self._leave_queue, workplace))

    def _merge(self, workplace: WorktreeWorkplace) -> tuple[str, str]:
        """Returns the tip of the branch, and the commit that adds the task's work to it."""
        tip = self.tip()
        worktree, record = workplace.worktree, workplace.record
        if record.is_unchanged:
            return tip, tip
        is_one_commit = worktree.head() == record.start
        worktree.commit_staged(self._message(workplace.task, record.note))
        record.work = worktree.head()
        self._progress.save()
        try:
            message = self._message(workplace.task, record.note, "merge ")
            return tip, worktree.merge(record.work, tip, message, is_one_commit)
        except TowerError:
            record.work = ""
            raise

    def _message(self, task: Task, note: str, verb: str = "") -> str:
        what = task.prompt or task.command or ""
        first_line = what.strip().partition("\n")[0].lstrip("# ")
        subject = line(f"{self._progress.name}: {verb}{task.name}: {first_line}", _MAX_SUBJECT_CHARS)
        parts = [subject, "" if subject.endswith(what) else prose(what), note and f"Note: {prose(note)}"]
        return "\n\n".join(filter(None, parts))

    async def _verify_merged(self, job: Job, workplace: WorktreeWorkplace, tip: str) -> None:
        if self._plan.verify:
            await self._steps.verify(job, self._plan.verify, job.task, _ON_THE_BRANCH)
            return
        if tip == job.record.start:
            # Nothing was merged meanwhile, so the task's own check has seen these very files.
            return
        beside = await self._steps.git(partial(self._merged_since, job.record.start, tip))
        checks = {task.verify: task for task in (*beside, job.task) if task.verify}
        setups = {job.task.setup}
        for script, owner in checks.items():
            if owner.copied != job.task.copied:
                await self._steps.git(partial(workplace.bring_files_of, owner))
            if owner.setup not in setups:
                setups.add(owner.setup)
                await self._steps.set_up(job, owner)
            whose = "" if owner is job.task else f" of {line(owner.name, 60)}"
            await self._steps.verify(job, script, owner, whose + _ON_THE_BRANCH)

    def _merged_since(self, start: str, tip: str) -> list[Task]:
        commits = set(self._repository.commits_between(start, tip)) if self._repository else set()
        return [task for task in self._plan.task if not commits.isdisjoint(self._progress.record(task.name).commits)]

    def _advance(self, workplace: WorktreeWorkplace, tip: str, merged: str) -> None:
        assert self._repository is not None
        self._progress.finish(workplace.task.name, merged, adds_commit=merged != tip)
        try:
            self._repository.advance(self._progress.branch or "", tip, merged)
        except TowerError:
            self._progress.reopen(workplace.task.name, without_commit=merged)
            raise
        workplace.record.work = ""
        workplace.remove()
        self._progress.save()

    def _leave_queue(self, workplace: WorktreeWorkplace) -> None:
        """The worktree of a task that was left out goes back to that task's own work."""
        if workplace.record.work:
            workplace.worktree.check_out(workplace.record.work)
            workplace.record.work = ""
            workplace.discard_unstaged()

    async def drop(self, job: Job) -> None:
        """Takes a task's work off the branch with a new commit. It raises StepFailed if that breaks the branch."""
        workplace, repository = job.workplace, self._repository
        if not (isinstance(workplace, WorktreeWorkplace) and repository):
            raise TowerError('a plan with isolate = "none" has no branch to drop a task from')

        def revert() -> None:
            tip = self.tip()
            workplace.prepare(tip)
            for commit in reversed(job.record.commits):
                workplace.worktree.revert(commit)
            workplace.worktree.commit_staged(self._message(job.task, "", "drop "))
            repository.advance(self._progress.branch or "", tip, workplace.worktree.head())
            self._progress.drop(job.task.name, self._plan.dependents_of(job.task.name))

        kept_worktree = job.record.worktree
        try:
            await self._steps.git(revert)
            if self._plan.verify:
                await self._steps.set_up(job, job.task)
                await self._steps.verify(job, self._plan.verify, job.task, " on the branch without it")
        except StepFailed as failure:
            raise StepFailed(f"it was dropped, but now {failure}", failure.output) from None
        finally:
            if job.record.worktree != kept_worktree:
                await self._steps.git(workplace.remove)
            self._progress.save()

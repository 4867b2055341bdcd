"""This module takes one task from its start to the plan's branch, in as many attempts as it is allowed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.gate_status import QUOTA_PROBE_INTERVAL_S
from tower.core.text import file_name, line, listing, span
from tower.journals.journal import JournalEntry
from tower.plans import output
from tower.plans.daemon_link import DaemonLink, PlanBudget
from tower.plans.job import Agent, Job, StepFailed
from tower.plans.merge_queue import MergeQueue
from tower.plans.progress import Progress
from tower.plans.schedule import TaskScheduler
from tower.plans.steps import Exit, Steps
from tower.runtimes.common.provider_errors import classify
from tower.system.worktree import MergeConflict

_FIRST_WAIT_S: dict[ev.Trouble, float] = {"rate_limit": 2.0, "quota": 15.0}
_LONGEST_WAIT_S: dict[ev.Trouble, float] = {"rate_limit": 300.0, "quota": QUOTA_PROBE_INTERVAL_S}
_MIN_REFUSALS = 5
"""A task gives up on a provider only after this many refusals, however short its timeout is."""
_PATIENCE_S = 12 * 3600.0
_LAST_ANSWER_GRACE_S = 2.0
"""The request that spent the budget may have been the agent's last, so it gets this long to exit by itself."""

_GO_ON = "This is not the first attempt at this task. The work so far is in this folder: go on from there."


@dataclass(frozen=True)
class RunParts:
    """RunParts are what all tasks of one run share."""

    progress: Progress
    steps: Steps
    scheduler: TaskScheduler
    queue: MergeQueue
    link: DaemonLink
    budget: PlanBudget
    read_ending: Callable[[str], Awaitable[ev.TurnEnded | None]]
    """This returns how an agent's last turn ended, by that agent's own log."""
    report: Callable[[Job, str], None]


class BudgetSpent(TowerError):
    """BudgetSpent is raised when a task needs its agent, and the plan has no budget left."""


class _ProviderRefused(StepFailed):
    """A _ProviderRefused is raised when an agent could not work because of a rate limit or a spent quota."""

    def __init__(self, cause: str, printed: str, trouble: ev.Trouble, resets_at: float | None = None) -> None:
        super().__init__(cause, printed)
        self.trouble = trouble
        self.resets_at = resets_at


class Attempts:
    """Attempts is the life of one job: its workplace, its tries, and its waits for a provider."""

    def __init__(self, job: Job, parts: RunParts) -> None:
        self._job = job
        self._task = job.task
        self._record = job.record
        self._workplace = job.workplace
        self._parts = parts
        self._steps = parts.steps
        self._agents = list(job.agents)
        self._goes_on = False
        self._failure: StepFailed | None = None
        self._refusals = 0
        self._waited_s = 0.0
        self._budget_spent_at: float | None = None

    async def run(self, start: str, resumes: bool, has_worked: bool) -> None:
        """Returns once the task is done. With `resumes` it keeps its old place, and `has_worked` skips its work."""
        if self._agents and not has_worked:
            self._require_budget()
        await self._steps.ask_gate(self._job, "spawn", self._job.id)
        await self._open_workplace(start, resumes, catches_up=not has_worked)
        retries = self._task.retries
        while True:
            try:
                await self._attempt(has_worked)
                return
            except _ProviderRefused as refusal:
                await self._outlast(refusal)
            except (StepFailed, MergeConflict) as failure:
                if not retries:
                    raise
                retries -= 1
                self._note_retry(f"trying again: {failure}")
                await self._parts.scheduler.take_slot(self._task)
                await self._prepare_retry(failure)
            has_worked = False

    async def accept(self) -> None:
        """Verifies and merges what is in the task's worktree now, as after a fix by hand."""
        await self._open_workplace("", resumes=True, catches_up=False)
        await self._attempt(has_worked=True)

    async def _open_workplace(self, start: str, resumes: bool, catches_up: bool) -> None:
        workplace, record = self._workplace, self._record
        if resumes:
            await self._steps.git(workplace.reopen)
            self._goes_on = True
        else:
            await self._steps.git(lambda: workplace.prepare(start or self._parts.queue.tip()))
            record.is_set_up = False
        record.state = "started" if catches_up else "worked"
        self._parts.progress.save()
        self._steps.journal.write(JournalEntry("start", self._job.id, cwd=str(workplace.folder)))
        if not record.is_set_up:
            await self._steps.set_up(self._job, self._task)
            await self._steps.git(workplace.note_setup)
            record.is_set_up = True
            self._parts.progress.save()
        if resumes and catches_up:
            await self._catch_up()

    async def _catch_up(self) -> None:
        await self._steps.git(lambda: self._workplace.catch_up(self._parts.queue.tip()))
        self._parts.progress.save()

    async def _prepare_retry(self, failure: StepFailed | MergeConflict) -> None:
        self._failure = failure if isinstance(failure, StepFailed) else None
        self._goes_on = True
        if isinstance(failure, MergeConflict) and not self._agents:
            # A command cannot resolve a conflict, but it can run again on the branch as that now is.
            await self._open_workplace("", resumes=False, catches_up=True)
        elif self._record.state == "queued":
            await self._catch_up()
        self._record.state = "started"

    async def _attempt(self, has_worked: bool) -> None:
        job, task, record = self._job, self._task, self._record
        if not has_worked:
            await self._work()
        try:
            record.is_unchanged = not await self._steps.git(self._workplace.stage)
        except TowerError as error:
            raise StepFailed(str(error)) from None
        # Work that is on the branch already may rightly need no change, unless it was sent back with a note.
        if record.is_unchanged and task.writes and (record.note or not record.commits):
            raise StepFailed(f"it changed nothing, although it declares that it writes {line(listing(task.writes))}")
        record.state = "worked"
        self._parts.progress.save()
        if task.verify:
            try:
                await self._steps.verify(job, task.verify, task)
            finally:
                await self._steps.git(self._workplace.discard_unstaged)
        record.state = "queued"
        self._parts.scheduler.give_slot(task)
        await self._parts.queue.deliver(job)

    async def _work(self) -> None:
        if not self._agents:
            variables = {
                "TOWER_NOTE": self._record.note,
                "TOWER_FAILURE": self._failure.output if self._failure else "",
            }
            ended = await self._steps.shell(self._job, "work", self._task.command or "", self._task, variables)
            if ended.code:
                raise StepFailed(output.with_gist(f"its command exited {ended.code}", ended.output), ended.output)
            return
        self._require_budget()
        agent = self._agents[0]
        ended = await self._steps.agent(self._job, agent, self._prompt(), self._check_agent)
        # Some runtimes exit 0 after an error, so the log is also asked when an agent has changed nothing.
        if ended.code or not await self._steps.git(self._workplace.has_changes):
            await self._raise_failure(agent, ended)

    def _prompt(self) -> str:
        parts = [self._task.prompt or ""]
        if self._goes_on:
            parts.append(_GO_ON)
        if self._record.conflicts:
            files = listing(list(map(file_name, self._record.conflicts)), 20)
            parts.append(f"Other work has been merged in, and conflicts with yours in {files}. Resolve the conflicts.")
        if self._failure:
            parts.append(f"The last attempt failed: {self._failure}")
            if self._failure.output:
                parts.append(f"This is the end of its output:\n\n{self._failure.output}")
        if self._record.note:
            parts.append(f"The user has reviewed the work so far, and says:\n\n{self._record.note}")
        return "\n\n".join(parts)

    async def _raise_failure(self, agent: Agent, ended: Exit) -> None:
        """Raises with the provider's own words, from the agent's log or output. It returns if all was well."""
        ending = await self._parts.read_ending(ended.agents[0]) if ended.agents else None
        words = f"{agent} exited {ended.code}" if ended.code else f"{agent} failed"
        if ending and ending.outcome == "failed":
            cause = f"{words}: {line(ending.error or ending.reason, 400)}"
            if ending.trouble:
                raise _ProviderRefused(cause, ended.output, ending.trouble, ending.resets_at)
            raise StepFailed(cause, ended.output)
        if not ended.code:
            return
        cause = output.with_gist(words, ended.output)
        # The output of an agent that finished its turn is its own text, in which a word like "quota" means nothing.
        if ending is None and (trouble := classify(output.gist(ended.output))):
            raise _ProviderRefused(cause, ended.output, trouble)
        raise StepFailed(cause, ended.output)

    def _require_budget(self) -> None:
        if spent := self._parts.budget.reached():
            raise BudgetSpent(spent)

    def _check_agent(self) -> None:
        if self._parts.budget.reached():
            self._budget_spent_at = self._budget_spent_at or time.monotonic()
            if time.monotonic() - self._budget_spent_at >= _LAST_ANSWER_GRACE_S:
                self._require_budget()
        # Without a fallback, the agent is best left waiting at the gate, where it loses nothing.
        if len(self._agents) > 1 and (words := self._parts.link.spent_quota(self._job.id)):
            raise _ProviderRefused(f"{self._agents[0]}: {words}", "", "quota")

    async def _outlast(self, refusal: _ProviderRefused) -> None:
        """Turns to the fallback, or waits until the provider is worth asking again. In the end it gives up."""
        self._goes_on = self._goes_on or await self._steps.git(self._workplace.has_changes)
        trouble = refusal.trouble
        self._refusals += 1
        if len(self._agents) > 1 and (trouble == "quota" or self._refusals >= _MIN_REFUSALS):
            del self._agents[0]
            self._refusals = 0
            self._note_retry(f"going on with {self._agents[0]}: {refusal}", trouble)
            return
        patience_s = (self._task.timeout if trouble == "rate_limit" else None) or _PATIENCE_S
        if self._refusals > _MIN_REFUSALS and self._waited_s >= patience_s:
            raise StepFailed(f"gave up after waiting {span(self._waited_s)}: {refusal}", refusal.output)
        wait_s = min(_FIRST_WAIT_S[trouble] * 2 ** min(self._refusals - 1, 20), _LONGEST_WAIT_S[trouble])
        if refusal.resets_at and refusal.resets_at > time.time():
            wait_s = refusal.resets_at - time.time() + 1
        self._note_retry(f"waiting {span(wait_s)}: {refusal}", trouble)
        self._waited_s += wait_s
        await self._wait(wait_s)

    async def _wait(self, seconds: float) -> None:
        """Goes by the wall clock, which runs on during a suspend. The gate is asked meanwhile, so that a kill works."""
        until = time.time() + seconds
        while (left := until - time.time()) > 0:
            await asyncio.sleep(min(left, 1.0))
            if self._parts.link.is_killed(self._job.id):
                await self._steps.ask_gate(self._job, "wait", "retry")

    def _note_retry(self, words: str, trouble: ev.Trouble | None = None) -> None:
        self._steps.journal.write(JournalEntry("retry", self._job.id, text=words, trouble=trouble))
        self._parts.report(self._job, words)

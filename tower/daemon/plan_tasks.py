"""This module gives a review, an accept, a revert and a message their meaning for a task of a plan.

The work of a task lies on the plan's branch, and not in the user's checkout. To change that takes the user's keys and
tools, which the daemon does not have. So it names the command, and the client runs it.
"""

import asyncio
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.text import count
from tower.core.thread import Thread
from tower.core.view.review import FileReview, Review, ThreadReview
from tower.host.monitor import Monitor
from tower.link import messages as msg
from tower.plans.task_work import PastRun, TaskWork
from tower.review.diff import MAX_DIFF_CHARS, diff
from tower.system.repository import FileChange


class PlanTaskService:
    """A PlanTaskService answers the requests whose target is a task that has ended."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._tree = monitor.tree

    async def answer(self, request: msg.Preview | msg.Perform | msg.Tell) -> msg.TextReply | msg.Delegated | None:
        """Returns None for a request that means the same for a task as for any other thread."""
        if not isinstance(request, msg.Tell) and request.action not in ("accept", "revert"):
            return None
        snapshot = await self._monitor.snapshot_with(request.target)
        task = snapshot.scope_of(request.target).top(self._tree)
        if task and task.planned_wave:
            await self._monitor.refresh(find_running=False)
        journal = self._journal_of(task) if task and not task.in_turn else None
        if task is None or journal is None:
            return None
        run, work = await asyncio.to_thread(_work_of, journal, task.id)
        if isinstance(request, msg.Tell):
            return _command(run, "--only", work.name, "--note", request.text, "--detach")
        if request.action == "accept" and work.is_done:
            return None
        if request.file:
            raise TowerError("a plan's task is merged or dropped as a whole")
        if isinstance(request, msg.Perform):
            return _command(run, "--accept" if request.action == "accept" else "--drop", work.name)
        if request.action == "accept":
            return msg.TextReply([f"Verify and merge {work.name}, as it now is in its worktree"])
        changes = await asyncio.to_thread(work.merged_changes)
        if not work.is_done and not changes:
            raise TowerError(f"{work.name} has no work on the plan's branch")
        reverse = await asyncio.to_thread(lambda: [diff(c.name, c.name, c.after, c.before) for c in reversed(changes)])
        title = f"Drop {work.name} from the plan's branch, with a new commit: {count(len(changes), 'change')}"
        return msg.TextReply([title], diff="".join(reverse)[:MAX_DIFF_CHARS])

    async def with_branch(self, review: Review) -> Review:
        """Puts the work on the plan's branch in the place of files that went with a task's worktree."""
        tasks = (self._task_above(thread.thread) for thread in review.threads)
        journals = {task.id: journal for task in tasks if task and (journal := self._journal_of(task))}
        if not journals:
            return review
        found = await asyncio.to_thread(_files_by_task, journals)
        return replace(review, threads=tuple(self._completed(thread, found) for thread in review.threads))

    def _completed(self, review: ThreadReview, found: dict[str, "_TaskFiles"]) -> ThreadReview:
        task = self._task_above(review.thread)
        if task is None or task.id not in found:
            return review
        top, note, files = found[task.id]
        if task.id == review.thread:
            printed = task.ending.error if task.ending else ""
            return replace(review, cwd=top, files=files, check_output=printed)
        if Path(review.cwd).exists() or not note:
            return review
        return replace(review, files=tuple(replace(file, committed=True, note=note) for file in review.files))

    def _task_above(self, name: str) -> Thread | None:
        thread = self._tree.threads.get(name)
        lineage = self._tree.lineage(thread) if thread else ()
        return next((member for member in lineage if member.planned_wave), None)

    def _journal_of(self, task: Thread) -> Path | None:
        plan = self._tree.parent(task) if task.planned_wave else None
        return next((Path(log.path) for log in plan.logs.values()), None) if plan else None


_TaskFiles = tuple[str, str, tuple[FileReview, ...]]
"""These are the folder that its files are in, the note for work that is merged, and the task's files."""


def _work_of(journal: Path, task: str) -> tuple[PastRun, TaskWork]:
    run = PastRun(journal)
    return run, TaskWork.of(run.names.get(task, ""), *run.progress())


def _command(run: PastRun, *options: str) -> msg.Delegated:
    if not run.plan_file:
        raise TowerError(f"this run does not say where its plan is: use `tower run PLAN.toml {options[0]} TASK`")
    return msg.Delegated(["run", run.plan_file, "--in", run.header.cwd, *options])


def _files_by_task(journals: dict[str, Path]) -> dict[str, _TaskFiles]:
    found: dict[str, _TaskFiles] = {}
    for journal in set(journals.values()):
        run = PastRun(journal)
        saved, repository = run.progress()
        for task in journals.keys() & run.names.keys() if repository else ():
            work = TaskWork.of(run.names[task], saved, repository)
            top = repository.top if repository else Path()
            note = "; ".join(filter(None, [f"on {saved.branch}", work.record.mark]))
            merged = _file_reviews(top, work.merged_changes(), True, note)
            unmerged = _file_reviews(Path(work.record.worktree), work.unmerged_changes(), False, "not merged")
            found[task] = (
                work.record.worktree if unmerged else str(top),
                note if work.is_done else "",
                (*merged, *unmerged),
            )
    return found


def _file_reviews(top: Path, changes: list[FileChange], is_merged: bool, note: str) -> list[FileReview]:
    diffs: defaultdict[str, str] = defaultdict(str)
    for change in changes:
        diffs[change.name] += diff(change.name, change.name, change.before, change.after)
    return [FileReview(str(top / name), None, is_merged, text[:MAX_DIFF_CHARS], note) for name, text in diffs.items()]

"""This module finds what a task of a past or present run has done: on the plan's branch, or in its kept worktree."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.folders import matching
from tower.journals import journal
from tower.journals.journal import JournalEntry
from tower.plans.progress import SavedProgress, TaskRecord, read_saved
from tower.system.repository import Diffstat, FileChange, Repository
from tower.system.worktree import Worktree


class TaskWork(NamedTuple):
    """A TaskWork is one task of a plan, as all its runs have left it. Its methods run git."""

    name: str
    record: TaskRecord
    is_done: bool
    repository: Repository | None

    @classmethod
    def of(cls, name: str, saved: SavedProgress, repository: Repository | None) -> "TaskWork":
        return cls(name, saved.records.get(name, TaskRecord()), name in saved.done, repository)

    @property
    def kept_worktree(self) -> Worktree | None:
        worktree = Worktree(self.repository, Path(self.record.worktree)) if self.repository else None
        return worktree if worktree and self.record.worktree and worktree.exists and not self.is_done else None

    def merged_changes(self) -> list[FileChange]:
        repository = self.repository
        return (
            [change for commit in self.record.commits for change in repository.changes_of(commit)] if repository else []
        )

    def unmerged_changes(self) -> list[FileChange]:
        worktree = self.kept_worktree
        return worktree.changes_since(self.record.start) if worktree else []

    def diffstat(self) -> Diffstat | None:
        """Returns None if the plan has no branch."""
        if self.repository is None:
            return None
        comparisons = [(self.repository.top, f"{commit}^", commit) for commit in self.record.commits]
        found = [self.repository.diffstat(*comparison) for comparison in comparisons]
        if worktree := self.kept_worktree:
            found.append(self.repository.diffstat(worktree.top, self.record.start))
        files = frozenset().union(*(stat.files for stat in found))
        return Diffstat(files, sum(stat.added for stat in found), sum(stat.removed for stat in found))


class PastRun:
    """A PastRun is the journal of one run, read whole, with the plan's progress as it is now."""

    def __init__(self, path: Path) -> None:
        self.entries = journal.read_all(path)
        self.header = self.entries[0] if self.entries else JournalEntry("plan", path.parent.name)
        self.names = {entry.thread: entry.label for entry in self.entries if entry.type == "task"}
        """This gives the name of each task by its id in this run."""
        self._progress_folder = path.parent.parent

    @property
    def plan_file(self) -> str:
        """Version 1 of the journal does not name the file."""
        return self.header.text

    def progress(self) -> tuple[SavedProgress, Repository | None]:
        repository = None
        if read_saved(self._progress_folder, None).branch:
            with suppress(TowerError):
                repository = Repository(Path(self.header.cwd))
        return read_saved(self._progress_folder, repository), repository


def runs_in(progress_folder: Path) -> list[PastRun]:
    """Returns the runs of one plan, oldest first."""
    runs = (PastRun(path) for path in matching(progress_folder, f"*/{journal.FILE_NAME}"))
    return sorted((run for run in runs if run.entries), key=lambda run: run.header.at)

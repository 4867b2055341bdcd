"""This module gives each task a place to work, and delivers its work when it is done."""

from itertools import chain, count
from pathlib import Path

from tower.core.errors import TowerError
from tower.plans.progress import Progress, slug
from tower.system.worktrees import Repository


class Workplace:
    """A Workplace is the folder in which a task works. This base class uses the current folder as it is.

    The methods block, and those of one plan must not run at the same time.
    """

    def __init__(self, task: str, folder: Path, progress: Progress) -> None:
        self.task = task
        self.folder = folder
        self._progress = progress
        self.worktree: Path | None = None

    def prepare(self, start: str) -> None:
        """Makes the folder ready for the task. `start` is the commit that the task begins from."""

    def stage(self) -> None:
        """Notes the task's changes. This comes before `verify`, so that the files of that are not committed."""

    def deliver(self) -> None:
        """Makes the task's changes part of the plan's result, and saves that the task is done."""
        self._progress.finish(self.task)


class Worktree(Workplace):
    """A Worktree is a Workplace in a git worktree of the task's own, which is merged into the plan's branch."""

    def __init__(self, task: str, folder: Path, progress: Progress, repository: Repository, parent: Path) -> None:
        super().__init__(task, folder, progress)
        self._repository = repository
        self._parent = parent

    def prepare(self, start: str) -> None:
        # The worktree of an earlier attempt is never reused or removed: it may hold the only copy of some work.
        stem = slug(self.task)
        names = chain([stem], (f"{stem}.{number}" for number in count(2)))
        worktree = next(self._parent / name for name in names if not (self._parent / name).exists())
        self._parent.mkdir(0o700, parents=True, exist_ok=True)
        self._repository.add_worktree(worktree, start)
        self.worktree = worktree
        self.folder = self._repository.counterpart(worktree, self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def stage(self) -> None:
        self._repository.stage(self._prepared_worktree)

    def deliver(self) -> None:
        repository = self._repository
        branch = self._progress.branch or ""
        if (tip := repository.tip(branch)) is None:
            raise TowerError(f"the branch {branch} is gone")
        work = repository.commit_staged(self._prepared_worktree, f"{self._progress.name}: {self.task}")
        merged = repository.merge(self._prepared_worktree, work, tip, f"{self._progress.name}: merge {self.task}")
        self._progress.finish(self.task, merged)
        repository.advance(branch, tip, merged)
        repository.remove_worktree(self._prepared_worktree)
        if not self._prepared_worktree.exists():
            self.worktree = None

    @property
    def _prepared_worktree(self) -> Path:
        assert self.worktree is not None
        return self.worktree

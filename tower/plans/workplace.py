"""Where a task works, and what becomes of its work: in a worktree that is merged, or in the current folder."""

from itertools import count
from pathlib import Path

from tower.core.errors import TowerError
from tower.plans.progress import Progress, slug
from tower.system.worktrees import Repository


class Workplace:
    """The current folder. The methods block, and those of one plan must not run at the same time."""

    def __init__(self, task: str, folder: Path, progress: Progress) -> None:
        self.task, self.folder, self._progress = task, folder, progress
        self.worktree: Path | None = None

    def prepare(self, start: str) -> None:
        return

    def stage(self) -> None:
        return

    def deliver(self) -> None:
        self._progress.finish(self.task)


class Worktree(Workplace):
    def __init__(self, task: str, folder: Path, progress: Progress, repository: Repository, parent: Path) -> None:
        super().__init__(task, folder, progress)
        self._repository, self._parent = repository, parent

    def prepare(self, start: str) -> None:
        """The worktree of an earlier attempt is never reused or removed: it may hold the only copy of some work."""
        places = (self._parent / f"{slug(self.task)}{f'.{number}' * (number > 1)}" for number in count(1))
        worktree = next(place for place in places if not place.exists())
        self._parent.mkdir(0o700, parents=True, exist_ok=True)
        self._repository.add_worktree(worktree, start)
        self.worktree, self.folder = worktree, self._repository.counterpart(worktree, self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def stage(self) -> None:
        """Comes before `verify`, so that what that leaves lying about is not committed."""
        self._repository.stage(self._own)

    def deliver(self) -> None:
        repository, branch = self._repository, self._progress.branch or ""
        if (tip := repository.tip(branch)) is None:
            raise TowerError(f"the branch {branch} is gone")
        work = repository.commit_staged(self._own, f"{self._progress.name}: {self.task}")
        merged = repository.merge(self._own, work, tip, f"{self._progress.name}: merge {self.task}")
        self._progress.finish(self.task, merged)
        repository.advance(branch, tip, merged)
        repository.remove_worktree(self._own)
        self.worktree = self._own if self._own.exists() else None

    @property
    def _own(self) -> Path:
        assert self.worktree is not None
        return self.worktree

"""What is kept of a plan between its runs: its branch, and which tasks are done."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import count
from pathlib import Path

import msgspec

from tower.core.errors import TowerError
from tower.paths import Paths
from tower.system import files
from tower.system.worktrees import Repository

VERSION = 1


def slug(name: str) -> str:
    """Fit for a file, a branch and an id."""
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:40] or "task"


class _Kept(msgspec.Struct):
    version: int
    branch: str | None = None
    done: dict[str, str] = {}
    """With the commit that brought each task's work, if there is a branch."""


class Progress:
    def __init__(self, paths: Paths, plan: Path, folder: Path, repository: Repository | None) -> None:
        self.name, self._repository = slug(plan.stem), repository
        place = os.fsencode(f"{plan.resolve()}\0{repository.top if repository else folder}\0{bool(repository)}")
        self.key = f"{self.name}-{sha256(place).hexdigest()[:8]}"
        self.folder = paths.plans / self.key
        self._path, self._kept = self.folder / "progress.json", _Kept(VERSION)

    @property
    def branch(self) -> str | None:
        return self._kept.branch

    def is_done(self, task: str) -> bool:
        return task in self._kept.done

    def load(self) -> None:
        """The branch has the last word: a task whose commit is not on it is not done, whatever was noted."""
        try:
            kept = msgspec.json.decode(self._path.read_bytes(), type=_Kept)
        except FileNotFoundError:
            return
        except msgspec.DecodeError as error:
            raise TowerError(f"{self._path} is damaged ({error}): pass --restart to run every task again") from None
        if kept.version > VERSION:
            raise TowerError(f"{self._path} is from a newer tower, so it was left as it is")
        if self._repository is None:
            self._kept = kept
        elif kept.branch and self._repository.tip(kept.branch):
            done = {task: at for task, at in kept.done.items() if self._repository.includes(kept.branch, at)}
            self._kept = _Kept(VERSION, kept.branch, done)

    def free_branch(self) -> str | None:
        """A name that no branch has. Git allows no `tower/x` beside a branch called `tower`."""
        if (repository := self._repository) is None:
            return None
        stem = f"tower{'-' if repository.tip('tower') else '/'}{self.name}"
        names = (stem + f"-{number}" * (number > 1) for number in count(1))
        return next(name for name in names if not repository.tip(name))

    def begin(self) -> None:
        if self._repository and self._kept.branch is None:
            name = self.free_branch() or ""
            if not self._repository.create_branch(name):
                raise TowerError(f"cannot create the branch {name}")
            self._kept.branch = name
        if self._repository and self._kept.branch:
            self._repository.require_unused(self._kept.branch)
        self._save()

    def finish(self, task: str, commit: str = "") -> None:
        """Comes before the branch is moved, so that a crash between the two repeats a task rather than skips it."""
        self._kept.done[task] = commit
        self._save()

    def _save(self) -> None:
        files.replace(self._path, msgspec.json.encode(self._kept))

    @contextmanager
    def alone(self) -> Iterator[None]:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TowerError("this plan is already running") from None
            yield

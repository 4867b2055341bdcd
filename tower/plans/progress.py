"""This module remembers between the runs of a plan which branch it has, and which tasks are done."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from itertools import chain, count
from pathlib import Path

import msgspec

from tower.core.errors import TowerError
from tower.paths import Paths
from tower.system import files
from tower.system.worktrees import Repository

VERSION = 1
BRANCH_PATTERNS = ("tower/*", "tower-*")
"""These match every name that `free_branch` gives."""


def slug(name: str) -> str:
    """Returns a form of the name that can be part of a file name, a branch name or an id."""
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:40] or "task"


class _SavedProgress(msgspec.Struct):
    """A _SavedProgress is the content of a plan's `progress.json`."""

    version: int
    branch: str | None = None
    done: dict[str, str] = {}
    """This maps each task that is done to the commit with its work, or to an empty string without a branch."""


class Progress:
    """A Progress is how far one plan file has come in one repository or folder, over all its runs."""

    def __init__(self, paths: Paths, plan: Path, folder: Path, repository: Repository | None) -> None:
        self.name = slug(plan.stem)
        self._repository = repository
        identity = os.fsencode(f"{plan.resolve()}\0{repository.top if repository else folder}\0{bool(repository)}")
        self.key = f"{self.name}-{sha256(identity).hexdigest()[:8]}"
        self.folder = paths.plans / self.key
        self._path = self.folder / "progress.json"
        self._saved = _SavedProgress(VERSION)

    @property
    def branch(self) -> str | None:
        return self._saved.branch

    def is_done(self, task: str) -> bool:
        return task in self._saved.done

    def load(self) -> None:
        """Reads the saved progress. A task whose commit is not on the branch is not done, whatever was saved."""
        try:
            saved = msgspec.json.decode(self._path.read_bytes(), type=_SavedProgress)
        except FileNotFoundError:
            return
        except msgspec.DecodeError as error:
            raise TowerError(f"{self._path} is damaged ({error}): pass --restart to run every task again") from None
        if saved.version > VERSION:
            raise TowerError(f"{self._path} is from a newer tower, so it was left as it is")
        if self._repository is None:
            self._saved = saved
        elif saved.branch and self._repository.tip(saved.branch):
            done = {task: at for task, at in saved.done.items() if self._repository.includes(saved.branch, at)}
            self._saved = _SavedProgress(VERSION, saved.branch, done)

    def free_branch(self) -> str | None:
        """Returns an unused name for the plan's branch, or None if there is no repository."""
        if (repository := self._repository) is None:
            return None
        # Git allows no `tower/x` beside a branch called `tower`.
        separator = "-" if repository.tip("tower") else "/"
        stem = f"tower{separator}{self.name}"
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        return next(name for name in names if not repository.tip(name))

    def begin(self) -> None:
        """Creates the plan's branch if it has none yet, and checks that the branch may be moved."""
        if self._repository and self._saved.branch is None:
            name = self.free_branch() or ""
            if not self._repository.create_branch(name):
                raise TowerError(f"cannot create the branch {name}")
            self._saved.branch = name
        if self._repository and self._saved.branch:
            self._repository.require_unused(self._saved.branch)
        self._save()

    def finish(self, task: str, commit: str = "") -> None:
        """Saves that a task is done. Call it before the branch moves, so that a crash in between repeats the task."""
        self._saved.done[task] = commit
        self._save()

    def _save(self) -> None:
        files.replace(self._path, msgspec.json.encode(self._saved))

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.folder)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a run of the plan whose progress is in this folder from starting. It raises if one has started."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TowerError("this plan is already running") from None
        yield

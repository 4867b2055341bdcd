"""This module remembers between the runs of a plan which branch it has, and how far each task has come."""

import fcntl
import os
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Literal

import msgspec

from tower.core.errors import TowerError
from tower.paths import Paths
from tower.system import files
from tower.system.repository import Repository

VERSION = 2
BRANCH_PATTERNS = ("tower/*", "tower-*")
"""These match every name that `free_branch` gives."""
_FILE_NAME = "progress.json"


def slug(name: str) -> str:
    """Returns a form of the name that can be part of a file name, a branch name or an id."""
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:40] or "task"


class TaskRecord(msgspec.Struct, omit_defaults=True):
    """A TaskRecord is what the next run, a review or a report must know of a task."""

    state: Literal["", "started", "worked", "queued", "failed", "done", "dropped"] = ""
    """A task has worked once its agent or command has succeeded, and is queued once it waits to be merged."""
    thread: str = ""
    """This is the task's id in the run that last worked on it."""
    worktree: str = ""
    is_set_up: bool = False
    start: str = ""
    """The work in the worktree is on top of this commit."""
    work: str = ""
    """While the worktree shows a merge that is being verified, this commit holds the task's own work."""
    conflicts: list[str] = []
    """These files were left with conflict markers for the agent to resolve."""
    note: str = ""
    commits: list[str] = []
    """Each of these added work of the task to its first parent, on the plan's branch."""
    verified_by: str = ""
    is_unchanged: bool = False
    mark: str = ""
    """This says why work that is done may no longer be right."""

    @property
    def is_under_way(self) -> bool:
        return self.state in ("started", "worked", "queued")


class SavedProgress(msgspec.Struct):
    """A SavedProgress is the content of a plan's `progress.json`. Version 1 has no records."""

    version: int
    branch: str | None = None
    done: dict[str, str] = {}
    """This maps each task that is done to the commit with its work, or to an empty string without a branch."""
    records: dict[str, TaskRecord] = {}


def read_saved(folder: Path, repository: Repository | None) -> SavedProgress:
    """Reads a plan's progress. A task whose commit is not on the branch is not done, whatever was saved."""
    path = folder / _FILE_NAME
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=SavedProgress)
    except FileNotFoundError:
        return SavedProgress(VERSION)
    except msgspec.DecodeError as error:
        raise TowerError(f"{path} is damaged ({error}): pass --restart to run every task again") from None
    if saved.version > VERSION:
        raise TowerError(f"{path} is from a newer tower, so it was left as it is")
    if repository and not (saved.branch and repository.tip(saved.branch)):
        return SavedProgress(VERSION)
    for task, commit in list(saved.done.items()):
        is_merged = not repository or repository.includes(saved.branch or "", commit)
        if task not in saved.records and is_merged:
            # The commit of a task that changed nothing is that of another.
            is_own = repository and re.search(f": (merge )?{re.escape(task)}$", repository.subject(commit))
            saved.records[task] = TaskRecord("done", commits=[commit] if is_own else [])
        elif not is_merged:
            _reopen(saved, task, commit)
            saved.records.setdefault(task, TaskRecord()).state = "queued"
    saved.version = VERSION
    return saved


def _reopen(saved: SavedProgress, task: str, without_commit: str) -> None:
    saved.done.pop(task, None)
    if (record := saved.records.get(task)) and without_commit in record.commits:
        record.commits.remove(without_commit)


class Progress:
    """A Progress is how far one plan file has come in one repository or folder, over all its runs."""

    def __init__(self, paths: Paths, plan: Path, folder: Path, repository: Repository | None) -> None:
        self.name = slug(plan.stem)
        self._repository = repository
        identity = os.fsencode(f"{plan.resolve()}\0{repository.top if repository else folder}\0{bool(repository)}")
        self.key = f"{self.name}-{sha256(identity).hexdigest()[:8]}"
        self.folder = paths.plans / self.key
        self._saved = SavedProgress(VERSION)
        self._saving = threading.Lock()

    @property
    def branch(self) -> str | None:
        return self._saved.branch

    def tip(self) -> str:
        """Returns the commit at which the plan's branch stands, or an empty string if there is no such branch."""
        return (self._repository.tip(self.branch) if self._repository and self.branch else None) or ""

    def is_done(self, task: str) -> bool:
        return task in self._saved.done

    def record(self, task: str) -> TaskRecord:
        """Returns the task's record, for the caller to change and then save. `load` must have come before."""
        return self._saved.records.setdefault(task, TaskRecord())

    def load(self) -> None:
        self._saved = read_saved(self.folder, self._repository)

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
        self.save()

    def finish(self, task: str, commit: str = "", adds_commit: bool = False) -> None:
        """Saves that a task is done. Call it before the branch moves, so that a crash in between repeats the merge."""
        self._saved.done[task] = commit
        record = self.record(task)
        record.state = "done"
        record.note = ""
        record.mark = ""
        if adds_commit:
            record.commits.append(commit)
        self.save()

    def reopen(self, task: str, without_commit: str = "") -> None:
        """Makes a task count as not done. Its earlier commits stay on the branch."""
        _reopen(self._saved, task, without_commit)

    def drop(self, task: str, dependents: list[str]) -> None:
        """Saves that a task's work was taken off the branch, and marks the work that was built on it."""
        self.reopen(task)
        self.record(task).state = "dropped"
        self.record(task).commits = []
        for name in filter(self.is_done, dependents):
            self.record(name).mark = f"it was built on {task}, which was dropped"
        self.save()

    def save(self) -> None:
        with self._saving:
            files.replace(self.folder / _FILE_NAME, msgspec.json.encode(self._saved))

    def try_to_save(self) -> None:
        """A task that has ended must be reported even if the disk is full."""
        with suppress(OSError):
            self.save()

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

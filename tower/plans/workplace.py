"""This module gives each task a place to work, and tells its changes from the files that were only put there for it."""

import glob
import os
import shutil
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import msgspec

from tower.core.errors import TowerError
from tower.core.text import file_name, listing
from tower.plans.file import Task
from tower.plans.progress import Progress, slug
from tower.plans.schedule import expand_braces
from tower.system import files
from tower.system.repository import Repository
from tower.system.worktree import Worktree

Signatures = dict[str, tuple[int, int] | None]
"""These are files by name, each with the time and size that show whether it has changed, or None if it is missing."""


def files_to_copy(task: Task, folder: Path, top: Path) -> list[Path]:
    """Returns what the task's `copy` names, from the top of the checkout. It raises if something is not there."""
    found: list[Path] = []
    for pattern in task.copied:
        names = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)
        if not names:
            raise TowerError(f"cannot copy {file_name(pattern)}: {folder} has no such file")
        for name in names:
            path = Path(os.path.normpath(folder.resolve() / name))
            if top not in path.parents or ".git" in path.relative_to(top).parts:
                raise TowerError(f"cannot copy {file_name(name)}: it is not one of the files in {top}")
            found.append(path.relative_to(top))
    return found


def _signatures(top: Path, names: list[str]) -> Signatures:
    found: Signatures = dict.fromkeys(names)
    for name in names:
        with suppress(OSError):
            status = os.lstat(top / name)
            found[name] = status.st_mtime_ns, status.st_size
    return found


class Workplace:
    """A Workplace is the folder in which a task works. This base class uses the current folder as it is.

    The methods block, and those of one plan must not run at the same time.
    """

    def __init__(self, task: Task, folder: Path, progress: Progress) -> None:
        self.task = task
        self.folder = folder
        self.record = progress.record(task.name)
        self._progress = progress
        self._declared_before: Signatures | None = None

    @property
    def has_earlier_work(self) -> bool:
        """Says whether what an earlier run of the task did is still there to go on from."""
        return True

    def prepare(self, start: str) -> None:
        """Makes a new place for the task. `start` is the commit that it begins from."""

    def reopen(self) -> None:
        """Goes back to the place of an earlier run."""

    def catch_up(self, tip: str) -> list[str]:
        """Puts the work so far on top of the plan's branch as it now is. Returns the files that conflict."""
        return []

    def note_setup(self) -> None:
        """Notes the files as they are before the task's first step, so that they do not count as its changes."""
        self._declared_before = self._declared_files()

    def stage(self) -> bool:
        """Notes the task's changes, before `verify` adds files of its own. Returns False if there are surely none."""
        return not self.task.writes or self._declared_files() != self._declared_before

    def has_changes(self) -> bool:
        try:
            return self.stage()
        except TowerError:
            return True

    def stage_for_review(self) -> None:
        """Lets a report count the new files of a task that has failed."""

    def discard_unstaged(self) -> None:
        """Removes what `verify` has written."""

    def _declared_files(self) -> Signatures:
        patterns = [expanded for pattern in self.task.writes for expanded in expand_braces(pattern)]
        names = []
        for pattern in (*patterns, *(f"{pattern}/**" for pattern in patterns)):
            names += glob.glob(pattern, root_dir=self.folder, recursive=True, include_hidden=True)
        return _signatures(self.folder, names)


class WorktreeWorkplace(Workplace):
    """A WorktreeWorkplace is a Workplace in a git worktree of the task's own."""

    def __init__(self, task: Task, folder: Path, progress: Progress, repository: Repository, parent: Path) -> None:
        super().__init__(task, folder, progress)
        self._source = folder
        self._repository = repository
        self._parent = parent
        self._copied: list[Path] = []

    @property
    def worktree(self) -> Worktree:
        return Worktree(self._repository, Path(self.record.worktree))

    @property
    def has_earlier_work(self) -> bool:
        return bool(self.record.worktree) and self.worktree.exists

    def prepare(self, start: str) -> None:
        # The worktree of an earlier attempt is never removed: it may hold the only copy of some work.
        stem = slug(self.task.name)
        names = chain([stem], (f"{stem}.{number}" for number in count(2)))
        top = next(self._parent / name for name in names if not (self._parent / name).exists())
        self._parent.mkdir(0o700, parents=True, exist_ok=True)
        self._repository.add_worktree(top, start)
        self.record.worktree = str(top)
        self.record.start = start
        self.record.work = ""
        self.record.conflicts = []
        self._copied = []
        self._enter()

    def reopen(self) -> None:
        # The run holds the plan's lock and has ended the task's old processes, so this lock is one that a crash left.
        (self.worktree.git_folder / "index.lock").unlink(missing_ok=True)
        if self.record.work:
            self.worktree.check_out(self.record.work)
            self.record.work = ""
        self._enter()

    def _enter(self) -> None:
        self.folder = self._repository.counterpart(self.worktree.top, self._source)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.bring_files_of(self.task)

    def bring_files_of(self, task: Task) -> None:
        """Copies what a task's `copy` names from the user's checkout."""
        for name in files_to_copy(task, self._source, self._repository.top):
            source, target = self._repository.top / name, self.worktree.top / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if not source.is_dir():
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)
            elif name not in self._copied and not (target.exists() and self._setup_file.exists()):
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            self._copied.append(name)

    def catch_up(self, tip: str) -> list[str]:
        if tip == self.record.start:
            return []
        self._stage()
        self.record.conflicts = self.worktree.carry_over(tip)
        self.record.start = tip
        self._enter()
        return self.record.conflicts

    @property
    def _setup_file(self) -> Path:
        return self.worktree.git_folder / "tower-setup.msgpack"

    def note_setup(self) -> None:
        if self.task.setup or self.task.copied:
            modified, untracked = self.worktree.unstaged()
            signatures = _signatures(self.worktree.top, [*modified, *untracked])
            files.replace(self._setup_file, msgspec.msgpack.encode(signatures), durable=False)

    def _left_by_setup(self) -> set[str]:
        """Returns the files that are as the setup left them."""
        try:
            noted = msgspec.msgpack.decode(self._setup_file.read_bytes(), type=Signatures)
        except (FileNotFoundError, msgspec.DecodeError):
            return set()
        return {name for name, now in _signatures(self.worktree.top, list(noted)).items() if now == noted[name]}

    def _is_copied(self, name: str) -> bool:
        return any(Path(name).is_relative_to(copied) for copied in self._copied)

    def stage(self) -> bool:
        if unresolved := self.worktree.with_markers(self.record.conflicts):
            raise TowerError(f"it left conflict markers in {listing(list(map(file_name, unresolved)))}")
        return self._stage()

    def stage_for_review(self) -> None:
        # What a setup that failed has left is no work of the task's.
        if self.record.is_set_up and self.has_earlier_work:
            with suppress(TowerError, OSError):
                self._stage()

    def _stage(self) -> bool:
        worktree, start = self.worktree, self.record.start
        worktree.detach()
        worktree.stage_all()
        staged = worktree.staged_since(start)
        left_out = self._left_by_setup().intersection(staged)
        if self._copied:
            sources = (self._repository.top / name for name in self._copied)
            secrets = worktree.content_ids([source for source in sources if source.is_file()])
            # A task may have committed a copied file itself, or a duplicate of it under another name.
            if any(self._is_copied(name) or blob in secrets for name, blob in worktree.committed_since(start)):
                worktree.undo_commits(start)
            left_out |= {name for name, blob in staged.items() if self._is_copied(name) or blob in secrets}
        worktree.unstage(left_out, start)
        return bool(staged.keys() - left_out)

    def discard_unstaged(self) -> None:
        modified, untracked = self.worktree.unstaged()
        kept = self._left_by_setup()
        self.worktree.restore([name for name in modified if name not in kept and not self._is_copied(name)])
        for name in untracked:
            # A name that ends in a slash is a repository of its own.
            if name not in kept and not self._is_copied(name) and not name.endswith("/"):
                (self.worktree.top / name).unlink(missing_ok=True)

    def remove(self) -> None:
        self._repository.remove_worktree(self.worktree.top)
        if not self.worktree.top.exists():
            self.record.worktree = ""

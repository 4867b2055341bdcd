"""This module finds the worktrees that plans have left behind, and removes those that hold no unmerged work."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tower.clean import durable
from tower.core.errors import TowerError
from tower.folders import matching
from tower.paths import Paths
from tower.plans import progress
from tower.system import processes
from tower.system.repository import Repository


class LeftWorktree(NamedTuple):
    """A LeftWorktree is the worktree of a task that failed or was interrupted."""

    folder: Path
    size: int
    modified: float
    obstacle: str
    """This says why the worktree must stay."""


def survey(paths: Paths, before: float) -> list[LeftWorktree]:
    """Returns the worktrees in which nothing has been written since a time."""
    found = []
    for folder in sorted(matching(paths.worktrees, "*/*")):
        if folder.is_symlink() or folder.parent.is_symlink() or not folder.is_dir():
            continue
        size, modified = _measure(folder)
        if modified >= before:
            continue
        try:
            with progress.locked(paths.plans / folder.parent.name):
                _require_spent(folder)
            obstacle = ""
        except (OSError, TowerError) as error:
            obstacle = durable.cause(error)
        found.append(LeftWorktree(folder, size, modified, obstacle))
    return found


def remove(paths: Paths, folder: Path) -> None:
    """Removes a worktree, or raises TowerError if it has come into use since it was listed."""
    with progress.locked(paths.plans / folder.parent.name):
        _require_spent(folder).remove_unchanged_worktree()
        with suppress(OSError):
            folder.parent.rmdir()


def _require_spent(folder: Path) -> Repository:
    """Returns the worktree's repository. It raises TowerError with the reason if the worktree must stay."""
    real = folder.resolve()
    try:
        repository = Repository(folder)
    except TowerError:
        repository = None
    # Without its own link to a repository, the folder may pass for a part of one around it, such as of dotfiles.
    if repository is None or repository.top != real or not (folder / ".git").is_file():
        raise TowerError("git does not know it as a worktree")
    if any(Path(command.folder() or "/").is_relative_to(real) for command in processes.commands()):
        raise TowerError("a process is working in it")
    repository.require_merged(progress.BRANCH_PATTERNS)
    return repository


def _measure(folder: Path) -> tuple[int, float]:
    """Returns the size of all that is in a folder, and the time at which any of it was last written."""
    size = 0
    modified = 0.0
    for top, _, names in os.walk(folder):
        for path in (top, *(os.path.join(top, name) for name in names)):
            with suppress(OSError):
                status = os.lstat(path)
                size += status.st_size
                modified = max(modified, status.st_mtime)
    return size, modified

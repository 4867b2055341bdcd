"""This module holds the git commands that change something. They touch only tower's worktrees and a plan's branch.

Refs are read through GitPython's objects. They are written by git itself, which locks them and runs the user's hooks.
"""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.text import line
from tower.system.git import Checkouts, run_in

_FALLBACK_IDENTITY = ("-c", "user.name=tower", "-c", "user.email=tower@localhost")
_NO_FILE_MODE = "000000"
_SUBMODULE_MODE = "160000"


class FileChange(NamedTuple):
    """A FileChange is one file before and after a commit. Its name starts at the top of the repository."""

    name: str
    before: bytes | None
    after: bytes | None


class Diffstat(NamedTuple):
    """A Diffstat is the size of a change: its files, and the lines that it adds and removes."""

    files: frozenset[str]
    added: int
    removed: int


class Repository:
    """A Repository is the user's git repository as a plan uses it: with one branch, and a worktree for each task."""

    def __init__(self, folder: Path) -> None:
        checkout = Checkouts().of(str(folder))
        if checkout is None:
            raise TowerError(f'{folder} is not in a git repository: make it one, or set isolate = "none" in the plan')
        self._checkout = checkout
        self.top = Path(checkout.top)
        # Git itself is asked here, because it refuses some repositories that GitPython reads, such as another user's.
        has_commit, _ = self.attempt(self.top, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
        if not has_commit:
            raise TowerError(f"{self.top} has no commit for the tasks to start from")

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._checkout.uncommitted)

    def attempt(self, folder: Path, command: str, *arguments: str, as_author: bool = False) -> tuple[bool, str]:
        """Runs a git command, and returns whether it worked, with its output or else its error."""
        options = self._identity if as_author else ()
        # Git runs in a session of its own, so that a Ctrl-C at the terminal does not stop it half-way.
        status, output, error = run_in(folder, *options, command, *arguments, start_new_session=True)
        if status == 0:
            return True, str(output)
        return False, str(error or output)

    def run(self, folder: Path, command: str, *arguments: str, as_author: bool = False) -> str:
        """Runs a git command and returns its output, or raises TowerError."""
        worked, output = self.attempt(folder, command, *arguments, as_author=as_author)
        if not worked:
            raise TowerError(f"git {command} failed: {line(output[-400:], 400)}")
        return output

    def tip(self, branch: str) -> str | None:
        """Returns the id of the branch's last commit, or None if there is no such branch."""
        return self._checkout.resolve(f"refs/heads/{branch}")

    def includes(self, branch: str, commit: str) -> bool:
        is_ancestor, _ = self.attempt(self.top, "merge-base", "--is-ancestor", commit, f"refs/heads/{branch}")
        return is_ancestor

    def create_branch(self, branch: str) -> bool:
        """Starts a branch at `HEAD`. Returns False if the name is taken."""
        created, _ = self.attempt(self.top, "branch", "--no-track", branch, "HEAD")
        return created

    def advance(self, branch: str, old: str, new: str) -> None:
        """Moves the branch to `new`, but only if it is still at `old`."""
        self.require_unused(branch)
        self.run(self.top, "update-ref", f"refs/heads/{branch}", new, old)

    def require_unused(self, branch: str) -> None:
        """Raises if the branch is checked out, since to move it would change what that checkout shows as modified."""
        if f"branch refs/heads/{branch}" in self.run(self.top, "worktree", "list", "--porcelain").splitlines():
            raise TowerError(f"the plan's branch {branch} is checked out: switch that checkout to another")

    def add_worktree(self, folder: Path, commit: str) -> None:
        """The worktree is on no branch, so that a plan adds only one branch to the repository."""
        # Without --force, git would refuse the folder of an old worktree that was deleted by hand.
        self.run(self.top, "worktree", "add", "--force", "--detach", str(folder), commit)

    def remove_worktree(self, folder: Path) -> None:
        self.attempt(self.top, "worktree", "remove", "--force", "--force", str(folder))

    def require_merged(self, branch_patterns: Sequence[str]) -> None:
        """Raises unless all work in this worktree is on a matching branch, or in the checkout that it was made from."""
        if self.run(self.top, "status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"):
            raise TowerError("it has uncommitted changes")
        main, *others = self.run(self.top, "worktree", "list", "--porcelain").split("\n\n")
        for record in map(str.splitlines, others):
            if f"worktree {self.top}" in record and any(field.startswith("locked") for field in record):
                raise TowerError("it is locked")
        merged = [field.removeprefix("HEAD ") for field in main.splitlines() if field.startswith("HEAD ")]
        merged += [f"--branches={pattern}" for pattern in branch_patterns]
        # A merge that was interrupted leaves the task's commit in the reflog alone.
        visited = set(self.run(self.top, "rev-list", "--walk-reflogs", "HEAD", "--").split())
        if self.run(self.top, "rev-list", "--max-count=1", "HEAD", *visited, "--not", *merged, "--"):
            raise TowerError("it has commits that are not merged")

    def remove_unchanged_worktree(self) -> None:
        """Removes this worktree. Git itself refuses if it has changed, or has a submodule with a history of its own."""
        self.run(self.top, "worktree", "remove", str(self.top))

    def commits_between(self, start: str, end: str) -> list[str]:
        return self.run(self.top, "rev-list", "--first-parent", f"{start}..{end}", "--").split()

    def changes_of(self, commit: str) -> list[FileChange]:
        """Returns what a commit adds to its first parent."""
        changes = []
        with closing(self._checkout):
            fields = self.run(self.top, "diff-tree", "-r", "-z", "--no-abbrev", f"{commit}^", commit, "--").split("\0")
            for about, name in zip(fields[::2], fields[1::2], strict=False):
                old_mode, new_mode, old_id, new_id, _ = about.lstrip(":").split()
                changes.append(FileChange(name, self._content(old_mode, old_id), self._content(new_mode, new_id)))
        return changes

    def _content(self, mode: str, object_id: str) -> bytes | None:
        if mode == _NO_FILE_MODE:
            return None
        if mode == _SUBMODULE_MODE:
            return f"submodule at {object_id}\n".encode()
        return bytes(self._checkout.repository.git.get_object_data(object_id)[3])

    def content_at(self, commit: str, name: str) -> bytes | None:
        with closing(self._checkout), suppress(ValueError):
            return bytes(self._checkout.repository.git.get_object_data(f"{commit}:{name}")[3])
        return None

    def diffstat(self, folder: Path, *commits: str) -> Diffstat:
        """Compares two commits, or one with the files in the folder."""
        listed = self.run(folder, "diff", "--numstat", "--no-renames", "-z", *commits, "--").split("\0")
        entries = [entry.split("\t", 2) for entry in listed if entry]
        # A binary file has a dash for its counts.
        added, removed = (sum(int(entry[column]) for entry in entries if entry[column] != "-") for column in (0, 1))
        return Diffstat(frozenset(entry[2] for entry in entries), added, removed)

    def subject(self, commit: str) -> str:
        return self.run(self.top, "log", "--max-count=1", "--format=%s", commit, "--")

    @cached_property
    def _identity(self) -> tuple[str, ...]:
        """Returns the options that give git a name to commit under, if the user has set none."""
        is_known = all(self.attempt(self.top, "var", f"GIT_{role}_IDENT")[0] for role in ("AUTHOR", "COMMITTER"))
        return () if is_known else _FALLBACK_IDENTITY

    def counterpart(self, worktree: Path, folder: Path) -> Path:
        """Returns the folder in a worktree that stands where this one does in the user's checkout."""
        return worktree / os.path.relpath(folder.resolve(), self.top)

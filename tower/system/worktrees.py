"""This module holds the git commands that change something. They touch only tower's worktrees and a plan's branch.

Refs are read through GitPython's objects. They are written by git itself, which locks them and runs the user's hooks.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from tower.core.errors import TowerError
from tower.core.text import line, listing
from tower.system.git import BASE_COMMAND, Checkouts

_FALLBACK_IDENTITY = ("-c", "user.name=tower", "-c", "user.email=tower@localhost")


class Repository:
    """A Repository is the user's git repository as a plan uses it: with one branch, and a worktree for each task."""

    def __init__(self, folder: Path) -> None:
        checkout = Checkouts().of(str(folder))
        if checkout is None:
            raise TowerError(f'{folder} is not in a git repository: make it one, or set isolate = "none" in the plan')
        self._checkout = checkout
        self.top = Path(checkout.top)
        # Git itself is asked here, because it refuses some repositories that GitPython reads, such as another user's.
        has_commit, _ = self._try(self.top, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
        if not has_commit:
            raise TowerError(f"{self.top} has no commit for the tasks to start from")

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._checkout.uncommitted)

    def _try(self, folder: Path, command: str, *arguments: str, options: tuple[str, ...] = ()) -> tuple[bool, str]:
        """Runs a git command, and returns whether it worked, with its output or else its error."""
        # Git runs in a session of its own, so that a Ctrl-C at the terminal does not stop it half-way.
        status, output, error = self._checkout.repository.git.execute(
            [*BASE_COMMAND, "-C", str(folder), *options, command, *arguments],
            with_exceptions=False,
            with_extended_output=True,
            start_new_session=True,
        )
        if status == 0:
            return True, str(output)
        return False, str(error or output)

    def _run(self, folder: Path, command: str, *arguments: str, options: tuple[str, ...] = ()) -> str:
        """Runs a git command and returns its output, or raises TowerError."""
        worked, output = self._try(folder, command, *arguments, options=options)
        if not worked:
            raise TowerError(f"git {command} failed: {line(output[-400:], 400)}")
        return output

    def tip(self, branch: str) -> str | None:
        """Returns the id of the branch's last commit, or None if there is no such branch."""
        return self._checkout.resolve(f"refs/heads/{branch}")

    def includes(self, branch: str, commit: str) -> bool:
        is_ancestor, _ = self._try(self.top, "merge-base", "--is-ancestor", commit, f"refs/heads/{branch}")
        return is_ancestor

    def create_branch(self, branch: str) -> bool:
        """Starts a branch at `HEAD`. Returns False if the name is taken."""
        created, _ = self._try(self.top, "branch", "--no-track", branch, "HEAD")
        return created

    def advance(self, branch: str, old: str, new: str) -> None:
        """Moves the branch to `new`, but only if it is still at `old`."""
        self.require_unused(branch)
        self._run(self.top, "update-ref", f"refs/heads/{branch}", new, old)

    def require_unused(self, branch: str) -> None:
        """Raises if the branch is checked out, since to move it would change what that checkout shows as modified."""
        if f"branch refs/heads/{branch}" in self._run(self.top, "worktree", "list", "--porcelain").splitlines():
            raise TowerError(f"the plan's branch {branch} is checked out: switch that checkout to another")

    def add_worktree(self, folder: Path, commit: str) -> None:
        """The worktree is on no branch, so that a plan adds only one branch to the repository."""
        # Without --force, git would refuse the folder of an old worktree that was deleted by hand.
        self._run(self.top, "worktree", "add", "--force", "--detach", str(folder), commit)

    def remove_worktree(self, folder: Path) -> None:
        self._try(self.top, "worktree", "remove", "--force", "--force", str(folder))

    def require_merged(self, branch_patterns: Sequence[str]) -> None:
        """Raises unless all work in this worktree is on a matching branch, or in the checkout that it was made from."""
        if self._run(self.top, "status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"):
            raise TowerError("it has uncommitted changes")
        main, *others = self._run(self.top, "worktree", "list", "--porcelain").split("\n\n")
        for record in map(str.splitlines, others):
            if f"worktree {self.top}" in record and any(field.startswith("locked") for field in record):
                raise TowerError("it is locked")
        merged = [field.removeprefix("HEAD ") for field in main.splitlines() if field.startswith("HEAD ")]
        merged += [f"--branches={pattern}" for pattern in branch_patterns]
        # A merge that was interrupted leaves the task's commit in the reflog alone.
        visited = set(self._run(self.top, "rev-list", "--walk-reflogs", "HEAD", "--").split())
        if self._run(self.top, "rev-list", "--max-count=1", "HEAD", *visited, "--not", *merged, "--"):
            raise TowerError("it has commits that are not merged")

    def remove_unchanged_worktree(self) -> None:
        """Removes this worktree. Git itself refuses if it has changed, or has a submodule with a history of its own."""
        self._run(self.top, "worktree", "remove", str(self.top))

    def stage(self, folder: Path) -> None:
        self._run(folder, "add", "--all")

    def commit_staged(self, folder: Path, message: str) -> str:
        """Commits what is staged in the worktree, if anything is, and returns the id of the worktree's commit."""
        # The task may have switched to one of the user's branches.
        self._run(folder, "checkout", "--quiet", "--detach")
        is_unchanged, _ = self._try(folder, "diff", "--cached", "--quiet")
        if not is_unchanged:
            self._run(folder, "commit", "--quiet", "--message", message, options=self._identity())
        return _head_of(folder)

    def merge(self, folder: Path, work: str, onto: str, message: str) -> str:
        """Merges `work` onto a commit, in the task's worktree. If that fails, the worktree is left at `work`."""
        self._run(folder, "checkout", "--quiet", "--force", "--detach", onto)
        merged, error = self._try(
            folder, "merge", "--ff", "--no-edit", "--message", message, work, options=self._identity()
        )
        if merged:
            return _head_of(folder)
        # `Repo.index.unmerged_blobs` cannot read every kind of index.
        unmerged = self._run(folder, "diff", "--name-only", "-z", "--diff-filter=U").split("\0")
        files = [name for name in unmerged if name]
        self._run(folder, "checkout", "--quiet", "--force", "--detach", work)
        cause = f"it conflicts in {listing(files)}" if files else line(error)
        raise TowerError(f"its work could not be merged: {cause}")

    def _identity(self) -> tuple[str, ...]:
        """Returns the options that give git a name to commit under, if the user has set none."""
        is_known = all(self._try(self.top, "var", f"GIT_{role}_IDENT")[0] for role in ("AUTHOR", "COMMITTER"))
        return () if is_known else _FALLBACK_IDENTITY

    def counterpart(self, worktree: Path, folder: Path) -> Path:
        """Returns the folder in a worktree that stands where this one does in the user's checkout."""
        return worktree / os.path.relpath(folder.resolve(), self.top)


def _head_of(worktree: Path) -> str:
    checkout = Checkouts().of(os.path.abspath(worktree))
    commit = checkout.resolve("HEAD") if checkout else None
    if commit is None:
        raise TowerError(f"{worktree} is no longer a git worktree")
    return commit

"""The git commands that change something. All work on tower's own worktrees and on a plan's own branch."""

import os
from pathlib import Path

from tower.core.errors import TowerError
from tower.core.text import line, listing
from tower.system.git import Checkouts

_FALLBACK_IDENTITY = ("-c", "user.name=tower", "-c", "user.email=tower@localhost")


class Repository:
    def __init__(self, folder: Path) -> None:
        if (checkout := Checkouts().of(str(folder))) is None:
            raise TowerError(f'{folder} is not in a git repository: make it one, or set isolate = "none" in the plan')
        self._checkout, self.top = checkout, Path(checkout.top)
        if self.commit("HEAD") is None:
            raise TowerError(f"{self.top} has no commit for the tasks to start from")

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._checkout.uncommitted)

    def _try(self, folder: Path, *arguments: str) -> tuple[bool, str]:
        # In a session of its own, so that a Ctrl-C at the terminal does not stop it half-way.
        status, output, complaint = self._checkout.repository.git.execute(
            ["git", "-C", str(folder), *arguments],
            with_exceptions=False,
            with_extended_output=True,
            start_new_session=True,
        )
        return status == 0, str(output if status == 0 else complaint or output)

    def _run(self, folder: Path, *arguments: str) -> str:
        worked, output = self._try(folder, *arguments)
        if not worked:
            verb = next(word for word in arguments if word.isalpha())
            raise TowerError(f"git {verb} failed: {line(output[-400:], 400)}")
        return output

    def commit(self, name: str) -> str | None:
        found, commit = self._try(self.top, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        return commit if found else None

    def tip(self, branch: str) -> str | None:
        return self.commit(f"refs/heads/{branch}")

    def includes(self, branch: str, commit: str) -> bool:
        return self._try(self.top, "merge-base", "--is-ancestor", commit, f"refs/heads/{branch}")[0]

    def create_branch(self, branch: str) -> bool:
        """False if the name is taken."""
        return self._try(self.top, "branch", "--no-track", branch, "HEAD")[0]

    def advance(self, branch: str, old: str, new: str) -> None:
        self.require_unused(branch)
        self._run(self.top, "update-ref", f"refs/heads/{branch}", new, old)

    def require_unused(self, branch: str) -> None:
        """To move a branch that is checked out would change what its checkout shows as modified."""
        if f"branch refs/heads/{branch}" in self._run(self.top, "worktree", "list", "--porcelain").splitlines():
            raise TowerError(f"the plan's branch {branch} is checked out: switch that checkout to another")

    def add_worktree(self, folder: Path, commit: str) -> None:
        """On no branch, so that a plan adds only one. Forced, in case an old worktree was deleted by hand."""
        self._run(self.top, "worktree", "add", "--force", "--detach", str(folder), commit)

    def remove_worktree(self, folder: Path) -> None:
        self._try(self.top, "worktree", "remove", "--force", "--force", str(folder))

    def stage(self, folder: Path) -> None:
        self._run(folder, "add", "--all")

    def commit_staged(self, folder: Path, message: str) -> str:
        # The task may have switched to one of the user's branches.
        self._run(folder, "checkout", "--quiet", "--detach")
        if not self._try(folder, "diff", "--cached", "--quiet")[0]:
            self._run(folder, *self._identity(), "commit", "--quiet", "--message", message)
        return self._run(folder, "rev-parse", "HEAD")

    def merge(self, folder: Path, work: str, onto: str, message: str) -> str:
        """Done in the task's worktree, which is left at its own commit if that fails."""
        self._run(folder, "checkout", "--quiet", "--force", "--detach", onto)
        merged, complaint = self._try(
            folder, *self._identity(), "merge", "--ff", "--no-edit", "--message", message, work
        )
        if merged:
            return self._run(folder, "rev-parse", "HEAD")
        files = self._run(folder, "diff", "--name-only", "-z", "--diff-filter=U").strip("\0")
        self._run(folder, "checkout", "--quiet", "--force", "--detach", work)
        cause = f"it conflicts in {listing(files.split(chr(0)))}" if files else line(complaint)
        raise TowerError(f"its work could not be merged: {cause}")

    def _identity(self) -> tuple[str, ...]:
        known = all(self._try(self.top, "var", f"GIT_{role}_IDENT")[0] for role in ("AUTHOR", "COMMITTER"))
        return () if known else _FALLBACK_IDENTITY

    def counterpart(self, worktree: Path, folder: Path) -> Path:
        """The folder in a worktree that stands where this one does in the user's checkout."""
        return worktree / os.path.relpath(folder.resolve(), self.top)

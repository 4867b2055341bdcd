"""This module holds the git commands that a plan runs in one worktree of its own."""

import os
import re
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tower.core.errors import TowerError
from tower.core.text import file_name, line, listing
from tower.system import copies
from tower.system.git import Checkouts
from tower.system.repository import FileChange, Repository

_CONFLICT_MARKER = re.compile(rb"^<{7} .*^>{7} ", re.MULTILINE | re.DOTALL)
_EMPTY_BLOBS = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)


class MergeConflict(TowerError):
    """A MergeConflict is raised when two commits change the same lines."""


class Worktree:
    """A Worktree is a folder that tower has added to a repository. It is on no branch. Names start at its top."""

    def __init__(self, repository: Repository, top: Path) -> None:
        self._repository = repository
        self.top = top

    def _run(self, command: str, *arguments: str) -> str:
        return self._repository.run(self.top, command, *arguments)

    def _names(self, command: str, *arguments: str) -> list[str]:
        return [name for name in self._run(command, "-z", *arguments).split("\0") if name]

    def _run_on(self, names: Collection[str], command: str, *arguments: str) -> None:
        """Runs a command on any number of files, none of whose names is taken for a pattern."""
        if not names:
            return
        with tempfile.NamedTemporaryFile() as listed:
            listed.write(b"".join(b":(literal)" + os.fsencode(name) + b"\0" for name in names))
            listed.flush()
            self._run(command, f"--pathspec-from-file={listed.name}", "--pathspec-file-nul", *arguments)

    @property
    def git_folder(self) -> Path:
        """Returns the folder in which git keeps what belongs to this worktree. It goes with the worktree."""
        return self.top / (self.top / ".git").read_text().removeprefix("gitdir:").strip()

    @property
    def exists(self) -> bool:
        with suppress(OSError):
            return self.git_folder.is_dir()
        return False

    def head(self) -> str:
        checkout = Checkouts().of(os.path.abspath(self.top)) if self.exists else None
        commit = checkout.resolve("HEAD") if checkout else None
        if commit is None:
            raise TowerError(f"{self.top} is no longer a git worktree")
        return commit

    def check_out(self, commit: str) -> None:
        self._run("checkout", "--quiet", "--force", "--detach", commit)

    def detach(self) -> None:
        """Leaves the branch to which a task may have switched. Unlike a checkout, this keeps a merge in progress."""
        self._run("update-ref", "--no-deref", "HEAD", self.head())

    def unstaged(self) -> tuple[list[str], list[str]]:
        """Returns the files that differ from the index, and those that are neither in it nor ignored."""
        entries = self._names("status", "--porcelain", "--untracked-files=all", "--no-renames")
        modified = [entry[3:] for entry in entries if entry[1] not in " ?"]
        return modified, [entry[3:] for entry in entries if entry[1] == "?"]

    def stage_all(self) -> None:
        self._run("add", "--all")

    def unstage(self, names: Collection[str], commit: str) -> None:
        self._run_on(names, "reset", "--quiet", commit)

    def restore(self, names: Collection[str]) -> None:
        """Gives these files the content that the index has."""
        self._run_on(names, "checkout", "--quiet")

    def staged_since(self, commit: str) -> dict[str, str]:
        """Returns the files in which the index differs from a commit, each with the id of its content."""
        return dict(self._changes("diff", "--cached", commit))

    def changes_since(self, commit: str) -> list[FileChange]:
        """Compares the staged and the tracked files, as they are on disk, with a commit."""
        names = self._names("diff", "--name-only", "--no-renames", commit, "--")
        now = {name: copies.take(str(self.top / name)) for name in names if "\n" not in name}
        content_at = self._repository.content_at
        return [FileChange(name, content_at(commit, name), copy.content) for name, copy in now.items() if copy]

    def committed_since(self, commit: str) -> list[tuple[str, str]]:
        """Returns each file, with the id of its content, of each commit that was made on top of this one."""
        return self._changes("log", "-m", "--format=", f"{commit}..HEAD")

    def _changes(self, command: str, *arguments: str) -> list[tuple[str, str]]:
        fields = self._names(command, "--raw", "--no-abbrev", "--no-renames", *arguments, "--")
        return [(name, about.split()[3]) for about, name in zip(fields[::2], fields[1::2], strict=False)]

    def content_ids(self, files: Collection[Path]) -> set[str]:
        """Returns the ids that git would give these files, without storing them. That of no content is left out."""
        ids = self._run("hash-object", "--", *map(str, files)).split() if files else []
        return set(ids).difference(_EMPTY_BLOBS)

    def undo_commits(self, commit: str) -> None:
        """Goes back to a commit, and leaves all later changes staged."""
        self._run("update-ref", "--no-deref", "HEAD", commit)

    def commit_staged(self, message: str) -> bool:
        """Returns False if there was nothing to commit."""
        is_unchanged, _ = self._repository.attempt(self.top, "diff", "--cached", "--quiet")
        if is_unchanged and not (self.git_folder / "MERGE_HEAD").exists():
            return False
        self._repository.run(self.top, "commit", "--quiet", "--message", message, as_author=True)
        return True

    def merge(self, work: str, onto: str, message: str, is_one_commit: bool) -> str:
        """Returns a commit whose first parent is `onto`. If the merge fails, the worktree is left at `work`."""
        self.check_out(onto)
        style = "--ff" if is_one_commit else "--no-ff"
        merged, error = self._repository.attempt(
            self.top, "merge", style, "--no-edit", "--message", message, work, as_author=True
        )
        if merged:
            return self.head()
        files = self._unmerged()
        self.check_out(work)
        if files:
            raise MergeConflict(f"its work could not be merged: it conflicts in {listing(list(map(file_name, files)))}")
        raise TowerError(f"its work could not be merged: {line(error)}")

    def carry_over(self, onto: str) -> list[str]:
        """Moves all that is staged or committed here onto another commit, as changes that are not committed.

        Returns the files that conflict, which are left with their markers.
        """
        tree = self._run("write-tree")
        work = self._repository.run(self.top, "commit-tree", tree, "-p", "HEAD", "-m", "work so far", as_author=True)
        self.check_out(onto)
        merged, error = self._repository.attempt(self.top, "merge", "--squash", "--ff", work, as_author=True)
        files = [] if merged else self._unmerged()
        if not (merged or files):
            self.check_out(work)
            raise TowerError(f"its work could not be brought up to date: {line(error)}")
        self._run("reset", "--quiet")
        return files

    def with_markers(self, names: Collection[str]) -> list[str]:
        """Returns those of the files that still hold the markers of a conflict."""
        paths = ((name, self.top / name) for name in names)
        return [name for name, path in paths if path.is_file() and _CONFLICT_MARKER.search(path.read_bytes())]

    def revert(self, commit: str) -> None:
        """Stages the reverse of all that a commit added to its first parent."""
        reverted, error = self._repository.attempt(self.top, "revert", "--no-commit", "--mainline", "1", commit)
        if not reverted:
            files = listing(list(map(file_name, self._unmerged())))
            raise MergeConflict(f"later work has changed the same lines of {files}" if files else line(error))

    def _unmerged(self) -> list[str]:
        # `Repo.index.unmerged_blobs` cannot read every kind of index.
        return self._names("diff", "--name-only", "--diff-filter=U")

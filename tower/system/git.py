"""Read-only questions to git. It is told to take no lock, so that an agent's own git never fails because of tower."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from git import Repo


class Checkout:
    """One working tree, as it is when each thing is first asked."""

    def __init__(self, repository: "Repo") -> None:
        self.repository, self.top = repository, os.path.realpath(repository.working_dir)

    def ask(self, *arguments: str) -> tuple[int, bytes]:
        command = ["git", "-c", "core.fsmonitor=false", *arguments]
        status, output, _ = self.repository.git.execute(
            command, env={"GIT_OPTIONAL_LOCKS": "0"}, with_exceptions=False, with_extended_output=True,
            stdout_as_string=False, strip_newline_in_stdout=False,
        )  # fmt: skip
        return status, output

    @cached_property
    def uncommitted(self) -> set[str]:
        _, listed = self.ask("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        return {os.path.join(self.top, os.fsdecode(entry[3:])) for entry in listed.split(b"\0") if entry}

    def committed(self, path: str) -> bytes | None:
        """The file as the last commit has it."""
        status, content = self.ask("cat-file", "blob", f"HEAD:{os.path.relpath(path, self.top)}")
        return None if status else content

    def ignores(self, path: str) -> bool:
        """True as well if git cannot say."""
        return self.ask("check-ignore", "-q", "--", path)[0] != 1


def top_of(place: str) -> Path | None:
    """The top of the working tree that a file or folder is in, or was in before it was deleted. Runs no git."""
    with suppress(OSError, ValueError):
        folders = (Path(place), *Path(place).parents) if os.path.isabs(place) else ()
        return next((folder for folder in folders if (folder / ".git").exists()), None)
    return None


class Checkouts:
    """Opens each working tree once."""

    def __init__(self) -> None:
        self._open: dict[Path, Checkout | None] = {}

    def of(self, place: str) -> Checkout | None:
        if (top := top_of(place)) and top not in self._open:
            self._open[top] = _open(top)
        return self._open[top] if top else None

    def around(self, places: Iterable[str]) -> list[Checkout]:
        return list(dict.fromkeys(filter(None, map(self.of, set(places)))))


def _open(top: Path) -> Checkout | None:
    try:
        import git
    except ImportError:
        # GitPython refuses to load where git is not installed.
        return None
    with suppress(git.GitError, OSError, ValueError):
        return Checkout(git.Repo(top, expand_vars=False))
    return None


def is_ignored(path: str) -> bool:
    """Also true for git's own files, and in a repository that git cannot read."""
    if top_of(path) is None:
        return False
    checkout = Checkouts().of(path)
    return ".git" in Path(path).parts or checkout is None or checkout.ignores(path)


def uncommitted(paths: Iterable[str]) -> list[str]:
    """Those of the paths that differ from their repository's last commit."""
    wanted = set(paths)
    return sorted(path for checkout in Checkouts().around(wanted) for path in wanted & checkout.uncommitted)


def locks(folders: Iterable[str]) -> list[str]:
    """Lock files that would stop the next git command in these folders."""
    found: set[Path] = set()
    for checkout in Checkouts().around(folders):
        for private in {Path(checkout.repository.git_dir), Path(checkout.repository.common_dir)}:
            found.update(private.glob("*.lock"), private.glob("refs/**/*.lock"))
    return sorted(map(os.path.realpath, found))

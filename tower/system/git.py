"""Read-only questions to git. It is told to take no lock, so that an agent's own git never fails because of tower."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from git import Repo


def _repositories(folders: Iterable[str]) -> list["Repo"]:
    try:
        import git
    except ImportError:
        # GitPython refuses to load where git is not installed.
        return []
    found: dict[str, Repo] = {}
    for folder in set(filter(os.path.isabs, folders)):
        with suppress(git.GitError, OSError, ValueError):
            repository = git.Repo(folder, search_parent_directories=True, expand_vars=False)
            found[str(repository.git_dir)] = repository
    return list(found.values())


def uncommitted(paths: Iterable[str]) -> list[str]:
    """Those of the paths that differ from their repository's last commit."""
    wanted = set(paths)
    changed: set[str] = set()
    for repository in _repositories(map(os.path.dirname, wanted)):
        listed = repository.git(c="core.fsmonitor=false").status(
            "--porcelain", "-z", "--untracked-files=all", "--no-renames",
            env={"GIT_OPTIONAL_LOCKS": "0"}, with_exceptions=False,
        )  # fmt: skip
        top = os.path.realpath(repository.working_dir)
        changed.update(os.path.join(top, entry[3:]) for entry in listed.split("\0") if entry)
    return sorted(wanted & changed)


def locks(folders: Iterable[str]) -> list[str]:
    """Lock files that would stop the next git command in these folders."""
    found: set[Path] = set()
    for repository in _repositories(folders):
        for private in {Path(repository.git_dir), Path(repository.common_dir)}:
            found.update(private.glob("*.lock"), private.glob("refs/**/*.lock"))
    return sorted(map(os.path.realpath, found))

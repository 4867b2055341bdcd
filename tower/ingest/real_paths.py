"""This module gives one file one name, however a thread spelled it."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

_MAX_LISTED_NAMES = 200
"""In a larger folder it is cheaper to look at each file that is asked for."""


def real(path: str) -> str:
    """Resolves the links in an absolute path. A relative or invalid path is returned as it is."""
    try:
        return os.path.realpath(path) if os.path.isabs(path) else path
    except ValueError:
        return path


def resolve_all(paths: Iterable[str]) -> dict[str, str]:
    """Works like `real` for many paths, and returns only those that it changes. A folder is looked at once a second."""
    second = int(time.monotonic())
    changed = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        special_names = _special_names(folder, second)
        if (special_names is None or name in special_names) and (resolved := real(path)) != path:
            changed[path] = resolved
    return changed


@lru_cache(maxsize=1024)
def _special_names(folder: str, second: int) -> frozenset[str] | None:
    """Returns the names in a folder that are not their own real ones, or None if that may be true of any name.

    `second` serves only to expire the cache.
    """
    if not folder or folder.endswith("/") or real(folder) != folder:
        return None
    entries = []
    with suppress(OSError, ValueError), os.scandir(folder) as listing:
        entries = list(islice(listing, _MAX_LISTED_NAMES))
    if len(entries) == _MAX_LISTED_NAMES:
        return None
    return frozenset(["", ".", "..", *(entry.name for entry in entries if entry.is_symlink())])


def shared(path: str) -> str:
    """Returns where the file lies in the main checkout of its repository, which all worktrees have in common."""
    worktree = _worktree(path.rpartition("/")[0])
    if worktree is None:
        return path
    top, main_checkout = worktree
    return os.path.join(main_checkout, os.path.relpath(path, top))


@lru_cache(maxsize=4096)
def _worktree(folder: str) -> tuple[Path, Path] | None:
    """Returns the top of the linked worktree that holds this folder, and the main checkout.

    It reads git's files instead of running git, because it is called for every write in every log.
    """
    if not os.path.isabs(folder):
        return None
    with suppress(OSError, ValueError):
        for top in (Path(folder), *Path(folder).parents):
            if (top / ".git").is_dir():
                return None
            if (top / ".git").is_file():
                private = top / (top / ".git").read_text().removeprefix("gitdir:").strip()
                common = (private / (private / "commondir").read_text().strip()).resolve()
                return top, common.parent if common.name == ".git" else common
    return None

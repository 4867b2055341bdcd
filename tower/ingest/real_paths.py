"""This module gives one file one name, however a thread spelled it."""

import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_MAX_CACHED_DEPTH = 100


def real(path: str) -> str:
    """Resolves the links in an absolute path. A relative or invalid path is returned as it is."""
    try:
        return os.path.realpath(path) if os.path.isabs(path) else path
    except ValueError:
        return path


def cached_real(path: str) -> str:
    """Works like `real`, for thousands of paths at a time. A result is reused for up to a second."""
    return _real_at(path, int(time.monotonic()))


@lru_cache(maxsize=4096)
def _real_at(path: str, second: int) -> str:
    """Resolves a path by way of its folder's cached result. `second` serves only to expire the cache."""
    folder, name = os.path.split(path)
    if (
        name in ("", ".", "..")
        or not os.path.isabs(path)
        or path.count("/") > _MAX_CACHED_DEPTH
        or os.path.islink(path)
    ):
        return real(path)
    return os.path.join(_real_at(folder, second), name)


def shared(path: str) -> str:
    """Returns where the file lies in the main checkout of its repository, which all worktrees have in common."""
    worktree = _worktree(os.path.dirname(path))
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

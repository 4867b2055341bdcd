"""Gives one file one name, however a thread spelled it."""

import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def real(path: str) -> str:
    try:
        return os.path.realpath(path) if os.path.isabs(path) else path
    except ValueError:
        return path


def lately_real(path: str) -> str:
    """For thousands of paths at a time. What it has found out stands for a second."""
    return _real_at(path, int(time.monotonic()))


@lru_cache(maxsize=4096)
def _real_at(path: str, second: int) -> str:
    folder, name = os.path.split(path)
    if name in ("", ".", "..") or not os.path.isabs(path) or path.count("/") > 100 or os.path.islink(path):
        return real(path)
    return os.path.join(_real_at(folder, second), name)


def shared(path: str) -> str:
    """Where the file lies in the main checkout of its repository, which all worktrees have in common."""
    worktree = _worktree(os.path.dirname(path))
    return path if worktree is None else os.path.join(worktree[1], os.path.relpath(path, worktree[0]))


@lru_cache(maxsize=4096)
def _worktree(folder: str) -> tuple[Path, Path] | None:
    """The top of the linked worktree that holds this folder, and the main checkout. Runs no git: this is a hot path."""
    with suppress(OSError, ValueError):
        for top in (Path(folder), *Path(folder).parents) if os.path.isabs(folder) else ():
            if (top / ".git").is_dir():
                return None
            if (top / ".git").is_file():
                private = top / (top / ".git").read_text().removeprefix("gitdir:").strip()
                common = (private / (private / "commondir").read_text().strip()).resolve()
                return top, common.parent if common.name == ".git" else common
    return None

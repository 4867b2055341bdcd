"""This module tells which git branch a folder was on at some time, for the runtimes whose logs do not say.

It reads git's files instead of running git, because it is asked about every session.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import NamedTuple

from tower.core.text import line

_REFLOG_ENTRY = re.compile(r"> (\d+) [+-]\d{4}(?:\tcheckout: moving from (\S+) to \S+|\t.*)?$", re.MULTILINE)
_COMMIT_ID = re.compile(r"[0-9a-f]{40,64}")
_BRANCH_PREFIX = "ref: refs/heads/"


class _Stay(NamedTuple):
    """A _Stay is a time until which a checkout was on one branch. The branch is None if it is not known."""

    until: float
    branch: str | None


def branch_at(folder: str, moment: float) -> str | None:
    """Returns None outside a repository, on a detached head, and for a time before git's own record begins."""
    with suppress(OSError, ValueError):
        if private := _git_folder(folder):
            stays = _stays(private, os.stat(f"{private}/HEAD").st_mtime_ns)
            # Git notes whole seconds.
            return next((stay.branch for stay in stays if int(moment) < stay.until), None)
    return None


def _git_folder(folder: str) -> str | None:
    top = folder
    while os.path.isabs(top) and not os.path.exists(f"{top}/.git"):
        if top == os.path.dirname(top):
            return None
        top = os.path.dirname(top)
    if not (os.path.isabs(top) and os.path.isdir(folder)):
        return None
    if os.path.isfile(f"{top}/.git"):
        return os.path.join(top, Path(top, ".git").read_text().removeprefix("gitdir:").strip())
    return f"{top}/.git"


@lru_cache(maxsize=256)
def _stays(private: str, head_changed_ns: int) -> list[_Stay]:
    """`head_changed_ns` serves only to expire the cache at each checkout."""
    entries = []
    with suppress(FileNotFoundError):
        entries = _REFLOG_ENTRY.findall(Path(private, "logs/HEAD").read_text(errors="replace"))
    stays = [_Stay(int(at), None) for at, _ in entries[:1]]
    stays += [_Stay(int(at), None if _COMMIT_ID.fullmatch(left) else line(left)) for at, left in entries if left]
    head = Path(private, "HEAD").read_text(errors="replace")
    current = line(head.removeprefix(_BRANCH_PREFIX)) if head.startswith(_BRANCH_PREFIX) else None
    # A repository that keeps its references in tables has a placeholder for its head.
    return [*stays, _Stay(inf, None if current == ".invalid" else current)]

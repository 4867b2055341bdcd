"""This module tells which thread a session log belongs to, from its path and its header."""

import os
import re
from pathlib import Path

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.base import BrokenRecord, Log
from tower.runtimes.common.branches import branch_at
from tower.runtimes.common.records import COMPRESSED, decode, first_line
from tower.runtimes.dsh.records import RECORD, Record

_LOG_NAME = re.compile(r"session(?:\.v(\d{1,6}))?\.jsonl(?:\.zstd?)?")


def _format_and_name(name: str) -> tuple[int, str] | None:
    """Returns a key by which a newer format sorts higher, or None if this is not the name of a log."""
    match = _LOG_NAME.fullmatch(name)
    return (int(match.group(1) or 0), name.removesuffix(COMPRESSED)) if match else None


def is_current(path: Path) -> bool:
    """Says whether this is its folder's newest log. A migration writes the new format beside the old one."""
    if (own := _format_and_name(path.name)) is None:
        return False
    try:
        return all(own >= (_format_and_name(name) or own) for name in os.listdir(path.parent))
    except OSError:
        return True


def files_of(log: Path) -> list[Path]:
    """Returns a session's files. Older formats come before the log, since without it they would pass for current."""
    formats = sorted(filter(None, map(_format_and_name, os.listdir(log.parent))))
    return [*(log.with_name(name) for _, name in formats), log, log.parent]


def identify(path: Path, runtime: str) -> Log | None:
    if not (head := first_line(path)).endswith(b"\n"):
        return None
    try:
        header = decode(RECORD, head)
    except BrokenRecord:
        header = Record("session")
    thread = header.id or path.parent.name
    # A user's own fork names its origin too, but is a new root.
    parent = header.parentSession if header.origin == "subagent" else None
    born = header.createdAt / 1000 if header.createdAt else path.stat().st_mtime
    label = None if parent else line(os.path.basename(header.cwd or ""), 80)
    branch = branch_at(header.cwd or "", born)
    about = ev.ThreadDescribed(
        thread, born, runtime, parent, label, cwd=header.cwd, woken_by_children=True, branch=branch
    )
    return Log(path, path.parent.name, about, parent or thread, framed=path.suffix == ".zstd")

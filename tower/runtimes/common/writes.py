"""This module makes the events for the three ways in which tools change a file."""

import os
import re

from tower.core import events as ev
from tower.core.conflicts import checksums

_FILE_HEADER = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_MOVE = re.compile(r"^\*\*\* Move to: (.+)$", re.MULTILINE)


def replaced(thread: str, at: float, path: str, content: str, created: bool) -> ev.FileWritten:
    """Describes a write of a whole file. If the file existed, nothing shows which lines are the thread's change."""
    lines = checksums(content.splitlines())
    return ev.FileWritten(thread, at, path, whole=True, added=lines if created else frozenset(), kept=lines)


def edited(thread: str, at: float, path: str, old: str, new: str) -> ev.FileWritten:
    """Describes the replacement of one piece of text by another."""
    before = checksums(old.splitlines())
    after = checksums(new.splitlines())
    return ev.FileWritten(thread, at, path, added=after - before, removed=before - after, partial=True)


def patched(thread: str, at: float, path: str, diff: str, moved_to: str | None = None) -> list[ev.Event]:
    """Describes a unified diff that was applied to a file, which it may also have moved."""
    added: list[str] = []
    removed: list[str] = []
    for text in diff.splitlines():
        if text[:1] == "+" and text[:4] != "+++ ":
            added.append(text[1:])
        elif text[:1] == "-" and text[:4] != "--- ":
            removed.append(text[1:])
    plus, minus = checksums(added), checksums(removed)
    moved = [ev.FileWritten(thread, at, moved_to, whole=True, added=plus - minus)] if moved_to else []
    return [ev.FileWritten(thread, at, path, added=plus - minus, removed=minus - plus), *moved]


def of_patch(thread: str, at: float, patch: str, cwd: str) -> list[ev.Event]:
    """Describes a patch in the `*** Begin Patch` format that was applied, where the log has nothing but its text."""
    _, *pieces = _FILE_HEADER.split(patch.partition("\n*** End Patch")[0])
    events: list[ev.Event] = []
    for verb, name, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        path = os.path.join(cwd, name.strip())
        if verb == "Update":
            moved = _MOVE.search(body)
            events += patched(thread, at, path, body, os.path.join(cwd, moved[1].strip()) if moved else None)
        else:
            content = "\n".join(line[1:] for line in body.splitlines() if line.startswith("+"))
            events.append(replaced(thread, at, path, content, created=verb == "Add"))
    return events

"""The three ways in which tools change a file, as events."""

from tower.core import events as ev
from tower.core.conflicts import checksums


def replaced(thread: str, at: float, path: str, content: str, created: bool) -> ev.FileWritten:
    """In a file that existed, nothing shows which of the lines are this thread's own change."""
    lines = checksums(content.splitlines())
    return ev.FileWritten(thread, at, path, whole=True, added=lines if created else frozenset(), kept=lines)


def edited(thread: str, at: float, path: str, old: str, new: str) -> ev.FileWritten:
    before, after = checksums(old.splitlines()), checksums(new.splitlines())
    return ev.FileWritten(thread, at, path, added=after - before, removed=before - after, partial=True)


def patched(thread: str, at: float, path: str, diff: str, moved_to: str | None = None) -> list[ev.Event]:
    lines = diff.splitlines()
    plus = checksums([text[1:] for text in lines if text[:1] == "+" and not text.startswith("+++ ")])
    minus = checksums([text[1:] for text in lines if text[:1] == "-" and not text.startswith("--- ")])
    moved = [ev.FileWritten(thread, at, moved_to, whole=True, added=plus - minus)] if moved_to else []
    return [ev.FileWritten(thread, at, path, added=plus - minus, removed=minus - plus), *moved]

"""This module tracks which threads have changed, so that no reader has to search thousands of them."""

from collections.abc import Container
from weakref import WeakSet


class Changes:
    """A Changes object is a list of the names that were touched, each with the version at which it last was."""

    __slots__ = ("_cursors", "_last_name", "_newest", "_version", "_versions")

    def __init__(self) -> None:
        self._versions: dict[str, int] = {}
        self._version = 0
        self._newest = -1
        self._last_name: str | None = None
        self._cursors: WeakSet[Cursor] = WeakSet()

    def touch(self, name: str) -> None:
        if name != self._last_name:
            # The name moves to the end, so that the versions stay in ascending order.
            self._versions.pop(name, None)
            self._versions[name] = self._version
            self._newest = self._version
            self._last_name = name

    def cursor(self) -> "Cursor":
        """Returns a new cursor. Its first `take` gives every name."""
        cursor = Cursor(self)
        self._cursors.add(cursor)
        return cursor

    def since(self, version: int) -> tuple[list[str], int]:
        """Returns the names touched since that version, oldest first, and the version to ask with next time."""
        if self._newest < version:
            return [], version
        newest_first = []
        for name, touched_in in reversed(self._versions.items()):
            if touched_in < version:
                break
            newest_first.append(name)
        self._version += 1
        self._last_name = None
        return newest_first[::-1], self._version

    def compact(self, existing: Container[str]) -> None:
        """Frees the names that no longer exist, once every cursor that is in use has reported them."""
        oldest = min((cursor.version for cursor in self._cursors if cursor.version), default=self._version)
        self._versions = {name: at for name, at in self._versions.items() if at >= oldest or name in existing}


class Cursor:
    """A Cursor is one reader's place in the changes."""

    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self.version = 0

    def take(self) -> list[str]:
        """Returns the names that were touched since the last call."""
        names, self.version = self._changes.since(self.version)
        return names

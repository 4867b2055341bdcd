"""What has changed since a given moment, so that nothing has to walk thousands of threads to find out."""

from itertools import islice, takewhile


class Changes:
    __slots__ = ("_last", "_marks", "_now")

    def __init__(self) -> None:
        self._marks: dict[str, int] = {}
        self._now = 0
        self._last: str | None = None

    def touch(self, name: str) -> None:
        if name != self._last:
            self._marks.pop(name, None)
            self._marks[name], self._last = self._now, name

    def since(self, mark: int) -> tuple[list[str], int]:
        """The names, least recently touched first, and the mark to ask with next time. From 0, all there ever were."""
        number = len(list(takewhile(mark.__le__, reversed(self._marks.values()))))
        found = list(islice(reversed(self._marks), number))
        self._now, self._last = self._now + 1, None
        return found[::-1], self._now


class Cursor:
    """One reader's place in the changes."""

    def __init__(self, changes: Changes) -> None:
        self._changes, self._mark = changes, 0

    def take(self) -> list[str]:
        names, self._mark = self._changes.since(self._mark)
        return names

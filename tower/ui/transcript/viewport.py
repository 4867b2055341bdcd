"""This module keeps a cursor in a list of items of many lines each, and says which lines are in sight.

Places are counted from an item, and never from the top. So only the items in sight need be drawn, and pages can come
and go at both ends without moving anything.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from rich.text import Text

from tower.ui.transcript.items import Item, Key


class Place(NamedTuple):
    """A Place is one line of one item, both by their numbers."""

    item: int
    line: int


class Viewport:
    """A Viewport is a window on the lines of some items. While it follows, its cursor is on the last line."""

    def __init__(self, lines_of: Callable[[Item], list[Text]]) -> None:
        self._lines_of = lines_of
        self.items: list[Item] = []
        self.follows = True
        self.cursor = Place(0, 0)
        self.cursor_row = 0
        """The cursor is this many lines below the top of the window."""
        self.places: list[Place] = []
        """These lines are in sight."""

    @property
    def selected(self) -> Item | None:
        return self.items[self.cursor.item] if self.items else None

    def line(self, place: Place) -> Text:
        return self._lines_of(self.items[place.item])[place.line]

    def _height(self, item: int) -> int:
        return len(self._lines_of(self.items[item]))

    def set_items(self, items: list[Item]) -> None:
        """Takes new items. The cursor stays on its own, or else goes to the last that is earlier in the log."""
        selected = self.selected
        self.items = items
        if selected is None or self.follows:
            return
        keys: list[Key] = [item.key for item in items]
        if selected.key in keys:
            self.cursor = Place(keys.index(selected.key), self.cursor.line)
        else:
            self.cursor = Place(max(0, sum(key < selected.key for key in keys) - 1), 0)

    def go_to(self, place: Place, row: int) -> None:
        self.follows = False
        self.cursor = place
        self.cursor_row = row

    def move(self, lines: int) -> int:
        """Moves the cursor, and returns the part of the way that lies beyond the items."""
        steps = list(islice(self._walk(self.cursor, 1 if lines > 0 else -1), abs(lines))) if self.items else []
        moved = len(steps) if lines > 0 else -len(steps)
        if steps:
            self.go_to(steps[-1], self.cursor_row + moved)
        return lines - moved

    def arrange(self, height: int) -> None:
        """Works out which lines are in sight, with the cursor as near to its row as the ends allow."""
        if not self.items or height <= 0:
            self.places = []
            return
        item = len(self.items) - 1 if self.follows else min(self.cursor.item, len(self.items) - 1)
        last_line = self._height(item) - 1
        self.cursor = Place(item, last_line if self.follows else min(self.cursor.line, last_line))
        row = max(0, min(self.cursor_row, height - 1))
        rows_above = len(list(islice(self._walk(self.cursor, -1), row)))
        below = list(islice(self._walk(self.cursor, 1), height - 1 - rows_above))
        above = list(islice(self._walk(self.cursor, -1), height - 1 - len(below)))
        self.places = [*reversed(above), self.cursor, *below]
        self.cursor_row = len(above)

    def _walk(self, start: Place, step: int) -> Iterator[Place]:
        """Yields the places after `start`, downwards or upwards."""
        item, line = start
        while True:
            line += step
            if not 0 <= line < self._height(item):
                item += step
                if not 0 <= item < len(self.items):
                    return
                line = 0 if step > 0 else self._height(item) - 1
            yield Place(item, line)

    def match(self, query: str, forward: bool, unfold: Callable[[Item], None], from_end: bool) -> Place | None:
        """Returns the next line with the query, after the cursor or from one end. Its item has been unfolded."""
        step = 1 if forward else -1
        first = (0 if forward else len(self.items) - 1) if from_end else self.cursor.item
        for index in range(first, len(self.items) if forward else -1, step) if self.items else ():
            item = self.items[index]
            if not item.matches(query):
                continue
            unfold(item)
            lines = self._lines_of(item)
            # Wrapping or Markdown may have split the words, and then the item's first line stands for them.
            numbers = [number for number, line in enumerate(lines) if query.lower() in line.plain.lower()] or [0]
            for number in numbers[::step]:
                if from_end or index != self.cursor.item or (number - self.cursor.line) * step > 0:
                    return Place(index, number)
        return None

"""These are the two halves of the review screen: the list of threads and files, and the diff."""

from rich.cells import chop_cells
from rich.text import Text

from tower.core.view.review import Review
from tower.ui import cells
from tower.ui.dialogs.diffs import code_line
from tower.ui.panes.scroller import Scroller
from tower.ui.review import items
from tower.ui.review.items import ReviewItem, ReviewLine
from tower.ui.theme.styles import fg

_MIN_NAME_WIDTH = 12


class _Half(Scroller):
    """A _Half is a list whose cursor has a mark while the keys go to it."""

    def _mark(self, index: int) -> Text:
        return Text(">" if index == self.cursor and self.has_focus else " ", fg("accent", bold=True))

    def on_focus(self) -> None:
        self.restyle()
        self.post_message(self.Moved())

    def on_blur(self) -> None:
        self.restyle()


class ItemList(_Half):
    """An ItemList shows each thread with its files below it, and then the conflicts."""

    def __init__(self) -> None:
        super().__init__()
        self._review = Review((), ())
        self._items: list[ReviewItem] = []

    @property
    def length(self) -> int:
        return len(self._items)

    @property
    def selected(self) -> ReviewItem | None:
        return self._items[self.cursor] if self._items else None

    def show(self, review: Review, query: str) -> None:
        """The cursor stays on its item, if that is still listed."""
        key = self.selected.key if self.selected else None
        self._review = review
        self._items = items.items_of(review, query)
        self.update_virtual_size()
        self.restyle()
        self.place_cursor(next((index for index, item in enumerate(self._items) if item.key == key), self.cursor))

    def content_key(self, index: int) -> object:
        return id(self._items[index])

    def draw(self, index: int, width: int) -> Text:
        left, right = items.label(self._items[index], self._review)
        room = width - 3
        right.truncate(max(0, room - 1 - min(left.cell_len, _MIN_NAME_WIDTH)), overflow="ellipsis")
        if self._items[index].file and (excess := left.cell_len + right.cell_len + 1 - room) > 0:
            # The end of a path says more than its start.
            left = Text(f"  …{left.plain[3 + excess :]}")
        return Text.assemble(self._mark(index), cells.spread(left, right, room), (" │", fg("faint")))

    def draw_filler(self, width: int) -> Text:
        return Text.assemble(" " * (width - 1), ("│", fg("faint")))


class DiffView(_Half):
    """A DiffView shows the lines of one item. Long lines are wrapped, and only those in sight are coloured."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[ReviewLine] = []
        self._rows: list[tuple[ReviewLine, int, int]] = []
        """Each row is a line, with the start and the end of the part of its text that the row shows."""
        self._number_width = 0

    @property
    def length(self) -> int:
        return len(self._rows)

    @property
    def selected(self) -> ReviewLine | None:
        return self._rows[self.cursor][0] if self._rows else None

    def show(self, lines: list[ReviewLine], from_top: bool) -> None:
        self._lines = lines
        self._wrap(self.size.width)
        self.place_cursor(0 if from_top else self.cursor)

    def on_resize(self) -> None:
        self._wrap(self.size.width)

    def _wrap(self, width: int) -> None:
        self._number_width = len(str(max((each.number for each in self._lines), default=0))) + 1
        self._rows = []
        for each in self._lines:
            room = max(8, width - 1 - (self._number_width if each.number else 0))
            start = 0
            for part in chop_cells(each.text, room) or [""]:
                self._rows.append((each, start, start + len(part)))
                start += len(part)
        self.cursor = max(0, min(self.cursor, self.length - 1))
        self.update_virtual_size()
        self.restyle()

    def content_key(self, index: int) -> object:
        return self._rows[index]

    def shows_cursor(self) -> bool:
        return self.has_focus

    def draw(self, index: int, width: int) -> Text:
        shown, start, end = self._rows[index]
        if not shown.number:
            return Text.assemble(self._mark(index), (shown.text[start:end], fg(shown.role, bold=shown.is_title)))
        number = f"{shown.number if start == 0 else ''} ".rjust(self._number_width)
        return Text.assemble(self._mark(index), (number, fg("faint")), code_line(shown.text, shown.path)[start:end])

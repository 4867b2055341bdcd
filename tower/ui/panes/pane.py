"""A pane of a few lines that are composed for its width."""

from collections.abc import Callable
from itertools import zip_longest

from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tower.ui.cells import fit, strip
from tower.ui.theme.styles import ground


class Pane(Widget):
    DEFAULT_CSS = "Pane { height: 0; }"

    def __init__(self, compose_lines: Callable[[int], list[Text]]) -> None:
        super().__init__()
        self._compose_lines = compose_lines
        self._lines: list[Text] = []
        self._width = 0

    def redraw(self) -> bool:
        """Only the lines that have changed. False if none has."""
        width = self.app.size.width
        before, self._lines = self._lines if width == self._width else [], self._compose_lines(width)
        if (len(self._lines), width) != (len(before), self._width):
            self.styles.height, self._width = len(self._lines), width
        changed = [y for y, (old, new) in enumerate(zip_longest(before, self._lines)) if not _alike(old, new)]
        for y in changed:
            self.refresh(Region(0, y, width, 1))
        return bool(changed)

    def restyle(self) -> None:
        self.redraw()
        self.refresh()

    def render_line(self, y: int) -> Strip:
        return strip(fit(self._lines[y] if y < len(self._lines) else "", self._width), ground(), self._width)


def _alike(old: Text | None, new: Text | None) -> bool:
    """Rich leaves a text's own style out of the comparison."""
    return old is not None and new is not None and old == new and old.style == new.style

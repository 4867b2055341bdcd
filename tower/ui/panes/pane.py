"""This widget shows a few lines of text, such as the header or the footer."""

from collections.abc import Callable
from itertools import zip_longest

from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tower.ui.cells import fit, strip
from tower.ui.theme.styles import base_style


class Pane(Widget):
    """A Pane shows the lines that a function builds for its width, and is as tall as they are many."""

    def __init__(self, build_lines: Callable[[int], list[Text]], width: Callable[[], int] | None = None) -> None:
        """It is as wide as the screen, unless `width` says otherwise."""
        super().__init__()
        self._wanted_width = width or (lambda: self.app.size.width)
        self._build_lines = build_lines
        self._lines: list[Text] = []
        self._width = 0

    def redraw(self) -> bool:
        """Builds the lines again and repaints those that have changed. Returns whether any has."""
        width = self._wanted_width()
        previous = self._lines if width == self._width else []
        self._lines = self._build_lines(width)
        if width != self._width or len(self._lines) != len(previous):
            self.styles.height = len(self._lines)
            self._width = width
        changed = [y for y, (old, new) in enumerate(zip_longest(previous, self._lines)) if not _is_same(old, new)]
        for y in changed:
            self.refresh(Region(0, y, width, 1))
        return bool(changed)

    @property
    def line_count(self) -> int:
        return len(self._lines)

    def restyle(self) -> None:
        """Repaints every line, after a change of theme."""
        self.redraw()
        self.refresh()

    def render_line(self, y: int) -> Strip:
        text = self._lines[y] if y < len(self._lines) else ""
        return strip(fit(text, self._width), base_style(), self._width)


def _is_same(old: Text | None, new: Text | None) -> bool:
    # Rich's own comparison leaves out the base style of a text.
    return old is not None and new is not None and old == new and old.style == new.style

"""A pane of a few lines that are composed for its width."""

from collections.abc import Callable

from rich.text import Text
from textual.widget import Widget

from tower.ui.cells import fit


class Pane(Widget):
    DEFAULT_CSS = "Pane { height: auto; }"

    def __init__(self, compose_lines: Callable[[int], list[Text]]) -> None:
        super().__init__()
        self._compose_lines = compose_lines
        self._lines: list[Text] = []

    def redraw(self) -> None:
        width = self.app.size.width
        lines = [fit(text, width) for text in self._compose_lines(width)]
        if lines != self._lines or not lines:
            self.display = bool(lines)
            resized, self._lines = len(lines) != len(self._lines), lines
            self.refresh(layout=resized)

    def render(self) -> Text:
        return Text("\n", no_wrap=True).join(self._lines)

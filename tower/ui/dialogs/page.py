"""This dialog shows text, and may ask for a choice."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from tower.core.text import prose
from tower.ui.cells import KeyHint
from tower.ui.dialogs.base import Dialog
from tower.ui.dialogs.diffs import coloured


class _TextScroll(VerticalScroll):
    """A _TextScroll is a scrolling container in which `j` and `k` also scroll."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "scroll_down"), Binding("k", "scroll_up")]


class Page(Dialog[str]):
    """A Page is a dialog with text to read. If the key of one of its choices is pressed, it closes with that key."""

    def __init__(self, title: str, content: Callable[[], RenderableType], choices: Sequence[KeyHint] = ()) -> None:
        super().__init__(title, [*choices, ("esc", "cancel" if choices else "close")])
        self._content = content
        self._choice_keys = {key for key, _ in choices}
        # Enter does nothing where there is a choice, so that a stray one cannot confirm a kill.
        self._close_key = "n" if choices else "enter"
        self._text = Static(content())

    def body(self) -> Widget:
        return _TextScroll(self._text)

    def redraw(self) -> None:
        self._text.update(self._content())

    def on_key(self, event: events.Key) -> None:
        if event.key in self._choice_keys:
            event.stop()
            self.dismiss(event.key)
        elif event.key == self._close_key:
            event.stop()
            self.dismiss(None)


def message_page(title: str, lines: Sequence[str], choices: Sequence[KeyHint] = (), diff: str = "") -> Page:
    """Returns a page of fixed lines, with a diff below them if there is one."""
    parts = []
    for entry in lines:
        indent = "  " if entry.startswith(" ") else ""
        parts.append(Text(indent + prose(entry)))
    if diff:
        parts += [Text(), coloured(diff)]
    text = Text("\n", overflow="fold").join(parts)
    return Page(title, lambda: text, choices)

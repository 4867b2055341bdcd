"""Every dialog has this frame: a title, a body and a line of key hints."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import OptionList, Static

from tower.core.text import line
from tower.ui import cells

T = TypeVar("T")

_HINTS_WIDTH = 76
_FRAME_HEIGHT = 4
"""The border and the hints take this many lines."""


class Dialog(ModalScreen[T | None]):
    """A Dialog is a framed box that covers a screen. It is dismissed with its answer, or with None if it has none."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close")]

    def __init__(self, title: str, hints: Sequence[cells.KeyHint]) -> None:
        super().__init__()
        self._title = title
        self._hints = hints

    def body(self) -> Widget:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = Text(line(self._title))
            yield self.body().add_class("body")
            yield Static(cells.hints(self._hints, _HINTS_WIDTH), classes="hints")

    def on_resize(self, event: events.Resize) -> None:
        # A stylesheet cannot subtract lines from the screen's height. A body that is taller than this scrolls.
        self.query_one(".body").styles.max_height = max(1, event.size.height - _FRAME_HEIGHT)

    def redraw(self) -> None:
        """The screen below calls this whenever it redraws, so that a dialog can show live content."""

    def action_close(self) -> None:
        self.dismiss(None)


class Options(OptionList):
    """An Options widget is a list of choices in which `j` and `k` also move the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "cursor_down"), Binding("k", "cursor_up")]

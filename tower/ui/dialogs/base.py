"""Pages and questions that cover the tree."""

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from tower.core.text import line, prose
from tower.ui.cells import hints
from tower.ui.dialogs.diffs import coloured

T = TypeVar("T")
Hints = Sequence[tuple[str, str]]


class Dialog(ModalScreen[T | None]):
    """Closes with None unless it is answered."""

    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > Vertical {
        width: 100%; max-width: 104; height: auto; max-height: 100%;
        border: round $primary; border-title-style: bold; background: $panel; padding: 0 1;
    }
    Dialog .body { height: auto; max-height: 100vh; border: none; padding: 0; background: $panel;
        background-tint: transparent; scrollbar-size-vertical: 1; }
    Dialog OptionList.body:focus { border: none; background-tint: transparent; }
    Dialog .hints { dock: bottom; height: 2; padding-top: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close")]

    def __init__(self, title: str, keys: Hints) -> None:
        super().__init__()
        self._title, self._keys = title, keys

    def body(self) -> Widget:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = Text(line(self._title))
            yield self.body().add_class("body")
            yield Static(hints(self._keys, 76), classes="hints")

    def on_resize(self, event: events.Resize) -> None:
        # The frame and the hints take four lines. What does not fit in the rest scrolls.
        self.query_one(".body").styles.max_height = max(1, event.size.height - 4)

    def redraw(self) -> None:
        """Called with each new view."""

    def action_close(self) -> None:
        self.dismiss(None)


class _Scroll(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "scroll_down"), Binding("k", "scroll_up")]


class Page(Dialog[str]):
    """Text to read. It closes with the key that was pressed, if that is one of `answers`."""

    def __init__(self, title: str, content: Callable[[], RenderableType], answers: Hints = ()) -> None:
        super().__init__(title, [*answers, ("esc", "cancel" if answers else "close")])
        self._content, self._answers = content, dict(answers)
        self._text = Static(content())

    def body(self) -> Widget:
        return _Scroll(self._text)

    def redraw(self) -> None:
        self._text.update(self._content())

    def on_key(self, event: events.Key) -> None:
        if event.key in self._answers:
            event.stop()
            self.dismiss(event.key)
        elif event.key == ("n" if self._answers else "enter"):
            event.stop()
            self.dismiss(None)


def message(title: str, lines: Sequence[str], answers: Hints = (), diff: str = "") -> Page:
    text = Text("\n", overflow="fold").join(Text(" " * 2 * entry.startswith(" ") + prose(entry)) for entry in lines)
    whole = Text("\n\n", overflow="fold").join([text, coloured(diff)]) if diff else text
    return Page(title, lambda: whole, answers)


class Options(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "cursor_down"), Binding("k", "cursor_up")]


class Chooser(Dialog[T]):
    """A live list. It closes with the entry that was chosen, unless there is no verb for that."""

    def __init__(self, title: str, verb: str, nothing: str, entries: Callable[[], list[tuple[T, Text]]]) -> None:
        super().__init__(title, [*[("enter", verb)] * bool(verb), ("esc", "close")])
        self._verb, self._nothing, self._entries = verb, nothing, entries
        self._shown: list[tuple[T, Text]] | None = None
        self._options = Options(markup=False)

    def body(self) -> Widget:
        return self._options

    def on_mount(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        if (entries := self._entries()) == self._shown:
            return
        index = self._options.highlighted
        chosen = self._shown[index][0] if self._shown and index is not None else None
        self._shown = entries
        self._options.set_options([Option(text) for _, text in entries] or [Option(self._nothing, disabled=True)])
        if entries:
            self._options.highlighted = next((n for n, (value, _) in enumerate(entries) if value == chosen), 0)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self._shown and self._verb:
            self.dismiss(self._shown[event.option_index][0])

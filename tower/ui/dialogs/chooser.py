"""This dialog shows a list from which one entry can be chosen."""

from collections.abc import Callable
from typing import TypeVar

from rich.text import Text
from textual.widget import Widget
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from tower.ui.dialogs.base import Dialog, Options

T = TypeVar("T")


class Chooser(Dialog[T]):
    """A Chooser is a dialog with a list that stays up to date. It closes with the value of the chosen entry."""

    def __init__(
        self, title: str, enter_label: str | None, empty_text: str, entries: Callable[[], list[tuple[T, Text]]]
    ) -> None:
        """`enter_label` says what choosing an entry does. Without one, the list can only be read."""
        hints = [("enter", enter_label)] if enter_label else []
        super().__init__(title, [*hints, ("esc", "close")])
        self._can_choose = enter_label is not None
        self._empty_text = empty_text
        self._entries = entries
        self._shown: list[tuple[T, Text]] | None = None
        self._options = Options(markup=False)

    def body(self) -> Widget:
        return self._options

    def on_mount(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        """Takes the current entries. The cursor stays on its value, if that is still there."""
        entries = self._entries()
        if entries == self._shown:
            return
        highlighted = self._highlighted_value()
        self._shown = entries
        if not entries:
            self._options.set_options([Option(self._empty_text, disabled=True)])
            return
        self._options.set_options([Option(text) for _, text in entries])
        self._options.highlighted = next((index for index, (value, _) in enumerate(entries) if value == highlighted), 0)

    def _highlighted_value(self) -> T | None:
        if not self._shown or self._options.highlighted is None:
            return None
        value, _ = self._shown[self._options.highlighted]
        return value

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self._shown and self._can_choose:
            value, _ = self._shown[event.option_index]
            self.dismiss(value)

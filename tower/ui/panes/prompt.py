"""The operator types a filter or an order into this widget."""

from typing import Literal

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static

PromptMode = Literal["filter", "order"]

_SIGNS: dict[PromptMode, str] = {"filter": "/", "order": ":"}


class InputLine(Horizontal):
    """An InputLine is where the operator types, at the bottom of a screen. It is hidden while it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.mode: PromptMode | None = None
        """This is None while the prompt is closed."""
        self._sign = Static(markup=False)
        self._input = Input(compact=True, select_on_focus=False, disabled=True)

    def compose(self) -> ComposeResult:
        yield self._sign
        yield self._input

    def open(self, mode: PromptMode, text: str, placeholder: str) -> None:
        self.mode = mode
        self.display = True
        self._sign.update(_SIGNS[mode])
        self._input.disabled = False
        self._input.placeholder = placeholder
        self._input.value = text
        self._input.cursor_position = len(text)
        # `Widget.focus` would wait for the next tick, and the letters typed until then would miss the input.
        self.screen.set_focus(self._input)

    def close(self) -> None:
        self.mode = None
        self.display = False
        self._input.disabled = True

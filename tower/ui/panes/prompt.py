"""The line for typing a filter or an order."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static

_ORDERS = "throttle provider:openai 8, waves all 4, pause . (the selection)"


class Prompt(Horizontal):
    DEFAULT_CSS = """
    Prompt { height: 1; display: none; background: $panel; }
    Prompt Static { width: 3; padding-left: 1; color: $primary; text-style: bold; }
    Prompt Input, Prompt Input:focus { width: 1fr; background: $panel; background-tint: transparent; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.sign = ""
        self._sign, self._input = Static(markup=False), Input(compact=True, select_on_focus=False, disabled=True)

    def compose(self) -> ComposeResult:
        yield self._sign
        yield self._input

    def open(self, sign: str, text: str, examples: str = "") -> None:
        self.sign, self.display = sign, True
        self._sign.update(sign)
        self._input.disabled, self._input.placeholder, self._input.value = False, examples or _ORDERS, text
        self._input.cursor_position = len(text)
        # At once, and not on the next tick: a letter that missed the input would act as a key, and could be an order.
        self.screen.set_focus(self._input)

    def close(self) -> None:
        self.sign, self.display, self._input.disabled = "", False, True

"""A question from an SSH login."""

from rich.text import Text
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, Static

from tower.core.text import prose
from tower.ui.dialogs.base import Dialog


class Login(Dialog[str]):
    def __init__(self, question: str, secret: bool) -> None:
        super().__init__("SSH", [("enter", "answer"), ("esc", "do not connect")])
        self._question, self._secret = question, secret

    def body(self) -> Widget:
        answer = Input(password=self._secret, compact=True, placeholder="never stored" * self._secret)
        return VerticalScroll(Static(Text(prose(self._question), overflow="fold")), answer, can_focus=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)

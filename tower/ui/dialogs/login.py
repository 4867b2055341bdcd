"""This dialog asks what an SSH login needs to know."""

from rich.text import Text
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, Static

from tower.core.text import prose
from tower.ui.dialogs.base import Dialog


class LoginDialog(Dialog[str]):
    """A LoginDialog asks for a password, a passphrase or trust in a host's key, and closes with what was typed."""

    def __init__(self, question: str, is_secret: bool) -> None:
        super().__init__("SSH", [("enter", "answer"), ("esc", "do not connect")])
        self._question = question
        self._is_secret = is_secret

    def body(self) -> Widget:
        question = Static(Text(prose(self._question), overflow="fold"))
        answer = Input(password=self._is_secret, compact=True, placeholder="never stored" if self._is_secret else "")
        return VerticalScroll(question, answer, can_focus=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)

"""These dialogs take a text for an agent: a message, or the reason for a kill."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.containers import VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static, TextArea

from tower.core import messages
from tower.core.errors import TowerError
from tower.core.text import count
from tower.ui.cells import KeyHint
from tower.ui.dialogs.base import Dialog
from tower.ui.theme.styles import fg


class _Editor(TextArea):
    """An _Editor is a text area in which enter submits. Unlike an Input, it keeps every line of a pasted text."""

    class Submitted(Message):
        """A Submitted message says that the operator has pressed enter."""

    def on_key(self, event: events.Key) -> None:
        # A binding would run ahead of the letters that were typed just before it.
        if event.key == "enter":
            event.stop().prevent_default()
            self.post_message(self.Submitted())
        elif event.key == "ctrl+j":
            self.insert("\n")


class TextDialog(Dialog[str]):
    """A TextDialog closes with the text that was typed. It stays open while that text could not be sent."""

    def __init__(self, title: str, about: str, noun: str, hints: Sequence[KeyHint]) -> None:
        super().__init__(title, [*hints, ("ctrl+j", "new line"), ("esc", "cancel")])
        self._noun = noun
        self._about = Static(Text(about, fg("faint")))
        self._editor = _Editor(compact=True, highlight_cursor_line=False)

    def body(self) -> Widget:
        return VerticalScroll(self._about, self._editor, can_focus=False)

    def on_mount(self) -> None:
        # `Widget.focus` would wait for the next tick, and the letters typed until then would be lost.
        self.set_focus(self._editor)

    def on__editor_submitted(self) -> None:
        try:
            self.dismiss(messages.checked(self._editor.text, self._noun))
        except TowerError as error:
            self._about.update(Text(str(error), fg("danger")))


class TellDialog(TextDialog):
    """A TellDialog takes a message. If there are threads below, it reaches them only when the operator says so."""

    def __init__(self, label: str, below: int = 0) -> None:
        self._label = label
        self._below = below
        self.includes_below = False
        hints = [("enter", "send"), ("tab", "with or without those below")] if below else [("enter", "send")]
        super().__init__(f"Tell {label}", self._audience(), "message", hints)

    def _audience(self) -> str:
        if not self._below:
            return f"To {self._label}:"
        below = count(self._below, "live thread")
        if self.includes_below:
            return f"To {self._label} and the {below} below:"
        return f"To {self._label} alone, without the {below} below:"

    def on_key(self, event: events.Key) -> None:
        if event.key == "tab":
            event.stop()
            self.includes_below = not self.includes_below
            self._about.update(Text(self._audience(), fg("faint")))


class KillReasonDialog(TextDialog):
    """A KillReasonDialog takes the words that the parents of killed threads are told."""

    def __init__(self) -> None:
        about = "The parent is told this, in place of “Do not restart or replace it”:"
        super().__init__("Kill with a reason", about, "reason", [("enter", "kill")])

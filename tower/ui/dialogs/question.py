"""This dialog puts a thread's question to the operator."""

from rich.text import Text
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static

from tower.core.events import Prompt
from tower.core.text import line, prose
from tower.ui.dialogs.base import Dialog, Options


class QuestionDialog(Dialog[str]):
    """A QuestionDialog shows one part of a question, with its options and, where allowed, room to type an answer."""

    def __init__(self, asker: str, prompt: Prompt) -> None:
        hints = [("enter", "answer")]
        if prompt.free and prompt.options:
            hints.append(("tab", "type an answer"))
        super().__init__(f"{asker} asks", [*hints, ("esc", "not now")])
        self._prompt = prompt

    def body(self) -> Widget:
        parts: list[Widget] = [Static(Text(prose(self._prompt.text)))]
        if self._prompt.options:
            parts.append(Options(*(Text(line(option)) for option in self._prompt.options)))
        if self._prompt.free:
            parts.append(Input(placeholder="your own answer", compact=True))
        return VerticalScroll(*parts, can_focus=False)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._prompt.options[event.option_index])

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if answer := event.value.strip():
            self.dismiss(answer)

"""A thread's question, with its options and room to type another answer."""

from rich.text import Text
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static

from tower.core.events import Prompt
from tower.core.text import line, prose
from tower.ui.dialogs.base import Dialog, Options


class Question(Dialog[str]):
    DEFAULT_CSS = """
    Question OptionList, Question OptionList:focus { border: none; padding: 0; margin-top: 1; background: $panel;
        background-tint: transparent; }
    """

    def __init__(self, asker: str, prompt: Prompt) -> None:
        typing = [("tab", "type an answer")] if prompt.free and prompt.options else []
        super().__init__(f"{asker} asks", [("enter", "answer"), *typing, ("esc", "not now")])
        self._prompt = prompt

    def body(self) -> Widget:
        prompt = self._prompt
        parts: list[Widget] = [Static(Text(prose(prompt.text)))]
        parts += [Options(*(Text(line(option)) for option in prompt.options))] if prompt.options else []
        parts += [Input(placeholder="your own answer", compact=True)] if prompt.free else []
        return VerticalScroll(*parts, can_focus=False)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._prompt.options[event.option_index])

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self.dismiss(event.value.strip())

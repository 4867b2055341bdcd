"""This dialog is a small form, whose fields make up one order."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, Static

from tower.core.errors import TowerError
from tower.core.orders.parse import parse
from tower.core.text import line
from tower.ui.dialogs.base import Dialog
from tower.ui.theme.styles import fg


class Field(NamedTuple):
    """A Field is one line of a form."""

    label: str
    note: str
    """This stands beside the field, and says what it takes or what it is now."""


class Form(NamedTuple):
    """A Form describes the fields of one kind of order, and how their values become the order's words."""

    title: str
    about: str
    fields: Sequence[Field]
    to_order: Callable[[Sequence[str]], str]
    """This raises a TowerError if the values are not enough."""
    first: int = 0
    """The cursor starts in this field."""


class FormDialog(Dialog[str]):
    """A FormDialog closes with an order in the words of the command line. It stays open while those have a fault."""

    # With priority, the cursor has moved before the next letter is routed.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,down", "move(1)", priority=True),
        Binding("shift+tab,up", "move(-1)", priority=True),
    ]

    def __init__(self, form: Form) -> None:
        super().__init__(form.title, [("enter", "give the order"), ("tab", "next field"), ("esc", "cancel")])
        self._form = form
        self._inputs = [Input(compact=True, select_on_focus=False) for _ in form.fields]
        self._outcome = Static(classes="outcome")

    def body(self) -> Widget:
        rows = [
            Horizontal(Static(Text(field.label), classes="label"), typed, Static(Text(field.note, fg("faint"))))
            for field, typed in zip(self._form.fields, self._inputs, strict=True)
        ]
        return VerticalScroll(Static(Text(self._form.about), classes="about"), *rows, self._outcome, can_focus=False)

    def on_mount(self) -> None:
        # `Widget.focus` would wait for the next tick, and the letters typed until then would be lost.
        self.set_focus(self._inputs[self._form.first])

    def action_move(self, step: int) -> None:
        index = self._inputs.index(self.focused) if self.focused in self._inputs else self._form.first
        self.set_focus(self._inputs[(index + step) % len(self._inputs)])

    def _order(self) -> str:
        words = self._form.to_order([typed.value.strip() for typed in self._inputs])
        parse(words)
        return words

    def on_input_changed(self) -> None:
        """Shows the order as it would be typed. A fault is not shown while the operator is still typing."""
        try:
            self._outcome.update(Text(f": {line(self._order())}", fg("held")))
        except TowerError:
            self._outcome.update("")

    def on_input_submitted(self) -> None:
        try:
            self.dismiss(self._order())
        except TowerError as error:
            self._outcome.update(Text(line(str(error)), fg("danger")))

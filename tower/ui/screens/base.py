"""What every screen has: panes that are redrawn together, a line for messages, the prompt and the help."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

from rich.text import Text
from textual import getters
from textual.binding import BindingType
from textual.screen import Screen
from textual.widgets import Input

from tower.core.text import line
from tower.ui import cells, keys
from tower.ui.app import TowerApp
from tower.ui.dialogs import base as dialogs
from tower.ui.dialogs import palette
from tower.ui.panes.pane import Pane
from tower.ui.panes.prompt import Prompt
from tower.ui.panes.scroller import Scroller
from tower.ui.theme.styles import ink

_SAID_FOR = 8.0
_RESTING = 5


class BaseScreen(Screen[None]):
    KEYS: ClassVar[keys.Keymap]
    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS
    app = getters.app(TowerApp)

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        super().__init__()
        self._clock, self._prompt = clock, Prompt()
        self._said: tuple[float, Text] = 0.0, Text()
        self._still_for = 0

    @cached_property
    def _scroller(self) -> Scroller:
        return self.query_one(Scroller)

    @property
    def _can_go_back(self) -> bool:
        return self is not self.app.screen_stack[0]

    def _told(self) -> Text | None:
        until, said = self._said
        return said if self._clock() < until else None

    def _footer(self, width: int) -> list[Text]:
        told = [Text(" ") + part for part in said.wrap(self.app.console, width - 2)] if (said := self._told()) else []
        hints = tuple(hint for hint in self.KEYS.footer if hint[0] != "esc" or self._can_go_back)
        return told[:3] if self._prompt.sign else [*told[:3], cells.hints(hints, width)]

    def _redraw(self) -> None:
        changed = [pane.redraw() for pane in self.children if isinstance(pane, Pane)]
        self._still_for = 0 if any(changed) else self._still_for
        if isinstance(self.app.screen, dialogs.Dialog):
            self.app.screen.redraw()

    def _say(self, words: str, meaning: str = "held") -> None:
        self._said = self._clock() + _SAID_FOR, Text(line(words, 400), ink(meaning))
        self._redraw()

    def on_mount(self) -> None:
        self._scroller.focus()
        self.set_interval(1, self._tick)

    def _tick(self) -> None:
        """Ages tick by the second for a minute, and then by the minute. A screen that is that still can rest."""
        self._still_for += 1
        if self._still_for < 3 or self._still_for % _RESTING == 0 or self._clock() < self._said[0] + _RESTING:
            self._still_for = 0 if self._scroller.repaint() else self._still_for
            self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def on_scroller_moved(self) -> None:
        self._redraw()

    def action_help(self) -> None:
        self.app.push_screen(dialogs.Page("Keys", self.KEYS.help_page))

    def action_palette(self) -> None:
        palette.show(self, self.KEYS, self.app.theming)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Textual keeps some characters from the prompt, such as the minus, which would throttle."""
        return action != "press" or not self._prompt.sign or parameters == ("esc",)

    async def action_press(self, key: str) -> None:
        if action := self.KEYS.action(key):
            await self.run_action(action.call)

    def action_scroller(self, name: str, *arguments: int) -> None:
        getattr(self._scroller, f"action_{name}")(*arguments)

    async def on_scroller_opened(self) -> None:
        await self.action_press("enter")

    # The prompt

    @property
    def _query(self) -> str:
        raise NotImplementedError

    def _filter(self, query: str) -> None:
        raise NotImplementedError

    def action_prompt(self, sign: str) -> None:
        self._prompt.open(sign, self._query if sign == "/" else "", self.KEYS.filters if sign == "/" else "")
        self._redraw()

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._prompt.sign == "/":
            self._filter(event.value.strip())

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_prompt()

    def _close_prompt(self) -> None:
        self._prompt.close()
        self.set_focus(self._scroller)
        self._redraw()

    def action_clear(self) -> None:
        if self._can_go_back and not (self._prompt.sign or self._query):
            self.dismiss()
            return
        if self._prompt.sign != ":":
            self._filter("")
        self._close_prompt()

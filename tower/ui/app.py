"""The Textual application."""

import asyncio
import gc
import os
from collections.abc import Callable, Sequence

from textual.app import App
from textual.filter import LineFilter
from textual.screen import Screen

from tower.core.alerts.kinds import Alert
from tower.core.text import line
from tower.core.view.types import View
from tower.ui import keys, notifications
from tower.ui.dialogs.login import Login
from tower.ui.preferences import Preferences
from tower.ui.theme import filters
from tower.ui.theme.switcher import Theming


class TowerApp(App[str]):
    """Exits with "demo" if the operator asks for it from the empty screen."""

    TITLE = "tower"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    CommandPalette > Vertical { margin-top: 1; width: 100%; max-width: 64; }
    CommandPalette SearchIcon, CommandPalette LoadingIndicator { display: none; }
    CommandPalette #--input { border: round $primary; }
    CommandPalette CommandInput, CommandPalette CommandInput:focus { border: none; height: 1; padding: 0 1; }
    CommandPalette CommandList { border: round $primary; border-top: none; scrollbar-size-vertical: 1; }
    CommandPalette CommandList > .option-list--option { padding: 0 1; text-style: none; }
    .colorless OptionList > .option-list--option-highlighted { text-style: reverse; }
    .colorless Input > .input--cursor { text-style: reverse; }
    """

    def __init__(self, first_screen: Callable[[], Screen[None]], preferences: Preferences) -> None:
        super().__init__()
        self._first_screen, self._preferences, self._one_at_a_time = first_screen, preferences, asyncio.Lock()
        self._own_filters = [
            *[filters.AsciiOnly()] * preferences.ascii_only,
            *[filters.Colorless()] * preferences.colorless,
        ]
        self.set_class(preferences.colorless, "colorless", update=False)
        self.theming = Theming(self, preferences, self.warn)
        keys.assign(preferences.keys, preferences.read_only)

    def get_default_screen(self) -> Screen[None]:
        return self._first_screen()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._own_filters]

    def on_ready(self) -> None:
        self.theming.report()
        # Each view of a large swarm is many new objects. The cycle collector need not walk all of Textual for those.
        gc.freeze()
        gc.enable()
        gc.set_threshold(20_000, 10, 100)

    def action_next_theme(self) -> None:
        self.theming.next()

    def announce(self, alerts: list[Alert], view: View) -> None:
        # Through the driver, whose thread would otherwise be in the middle of a frame.
        if self._driver and not self.is_headless:
            self._driver.write(notifications.signals(alerts, view, self._preferences.notify, os.environ))

    async def ask(self, question: str, secret: bool) -> str | None:
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

        def take(said: str | None) -> None:
            if not answer.done():
                answer.set_result(said)

        async with self._one_at_a_time:
            self.call_next(self.push_screen, Login(question, secret), take)
            return await answer

    def warn(self, words: str) -> None:
        self.notify(line(words, 600), severity="warning", markup=False, timeout=10)

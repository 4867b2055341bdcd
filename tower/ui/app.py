"""This is the Textual application, which holds the screens, the theme and the user's keymap."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import ClassVar

from textual import events
from textual.app import App
from textual.filter import LineFilter
from textual.screen import Screen
from textual.signal import Signal
from textual.types import CSSPathType

from tower.core.alerts.kinds import Alert
from tower.core.text import line
from tower.core.view.types import View
from tower.ui import notifications
from tower.ui.dialogs.login import LoginDialog
from tower.ui.keys import textual_keymap
from tower.ui.preferences import Preferences
from tower.ui.theme import filters
from tower.ui.theme.switcher import ThemeSwitcher
from tower.ui.type_ahead import TypeAhead, Typed

_WARNING_DURATION_S = 10


class TowerApp(App[str]):
    """A TowerApp runs tower's screens in a terminal. It exits with "demo" if the operator asks for the demo."""

    TITLE = "tower"
    # Each screen opens the palette itself, with only the actions that it allows.
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH: ClassVar[CSSPathType] = ["app.tcss", "panes/panes.tcss", "dialogs/dialogs.tcss"]

    def __init__(self, first_screen: Callable[[], Screen[None]], preferences: Preferences) -> None:
        super().__init__()
        self.preferences = preferences
        self._first_screen = first_screen
        self._login_lock = asyncio.Lock()
        self._has_terminal = True
        self._terminal_filters: list[LineFilter] = []
        if preferences.ascii_only:
            self._terminal_filters.append(filters.AsciiOnly())
        if preferences.colorless:
            self._terminal_filters.append(filters.Colorless())
        self.key_pressed: Signal[None] = Signal(self, "key_pressed")
        """This is published for each key, before the key has any effect."""
        self.type_ahead = TypeAhead(self)
        self.set_class(preferences.colorless, "colorless", update=False)
        self.theme_switcher = ThemeSwitcher(self, preferences, self.warn)

    def get_default_screen(self) -> Screen[None]:
        return self._first_screen()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._terminal_filters]

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, Typed) and not event.is_forwarded:
            if not self.type_ahead.admit(event):
                return
            # A key that runs a priority binding never reaches a screen's handlers.
            self.key_pressed.publish(None)
        await super().on_event(event)

    def on_mount(self) -> None:
        self.set_keymap(textual_keymap(self.preferences.keys))

    def on_ready(self) -> None:
        self.theme_switcher.report_problems()
        # Each view of a large swarm is many new objects. The cycle collector need not walk all of Textual for those.
        gc.freeze()
        gc.enable()
        gc.set_threshold(20_000, 10, 100)

    def announce(self, alerts: list[Alert], view: View) -> None:
        """Rings the bell and raises desktop notifications for new alerts, as the config asks."""
        # The driver has a thread of its own, so a direct write to the terminal could land in the middle of a frame.
        if self._driver and self._has_terminal and not self.is_headless:
            self._driver.write(notifications.signals(alerts, view, self.preferences.notify, os.environ))

    @contextmanager
    def lending_terminal(self) -> Iterator[None]:
        """Leaves the terminal to another program. The event loop goes on, so that the links to hosts stay up."""
        # Textual would not take the terminal back if it saw an exception, so the stack is closed without one.
        stack = ExitStack()
        stack.enter_context(self.batch_update())
        stack.enter_context(self.suspend())
        # Ctrl-C is meant for the other program.
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda number, frame: None))
        self._has_terminal = False
        try:
            yield
        finally:
            stack.close()
            self._has_terminal = True

    async def ask(self, question: str, secret: bool) -> str | None:
        """Puts a question from an SSH login to the operator, one at a time. Returns None if it is declined."""
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

        def resolve(typed: str | None) -> None:
            if not answer.done():
                answer.set_result(typed)

        async with self._login_lock:
            self.call_next(self.push_screen, LoginDialog(question, secret), resolve)
            return await answer

    def warn(self, words: str) -> None:
        self.notify(line(words, 600), severity="warning", markup=False, timeout=_WARNING_DURATION_S)

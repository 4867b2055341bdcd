"""The Textual application."""

import asyncio
import gc
from collections.abc import Callable

from textual.app import App
from textual.screen import Screen

from tower.core.text import line
from tower.ui.login import Login
from tower.ui.theme import textual_theme


class TowerApp(App[str]):
    """Exits with "demo" if the operator asks for it from the empty screen."""

    TITLE = "tower"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, first_screen: Callable[[], Screen[None]]) -> None:
        super().__init__()
        self._first_screen, self._one_at_a_time = first_screen, asyncio.Lock()
        self.register_theme(textual_theme())
        self.theme = "tower"

    def get_default_screen(self) -> Screen[None]:
        return self._first_screen()

    def on_ready(self) -> None:
        # Each view of a large swarm is many new objects. The cycle collector need not walk all of Textual for those.
        gc.freeze()
        gc.enable()
        gc.set_threshold(20_000, 10, 100)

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

"""The Textual application."""

import gc
from collections.abc import Callable

from textual.app import App
from textual.screen import Screen

from tower.ui.theme import textual_theme


class TowerApp(App[str]):
    """Exits with "demo" if the operator asks for it from the empty screen."""

    TITLE = "tower"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, first_screen: Callable[[], Screen[None]]) -> None:
        super().__init__()
        self._first_screen = first_screen
        self.register_theme(textual_theme())
        self.theme = "tower"

    def get_default_screen(self) -> Screen[None]:
        return self._first_screen()

    def on_ready(self) -> None:
        # Each view of a large swarm is many new objects. The cycle collector need not walk all of Textual for those.
        gc.freeze()
        gc.set_threshold(60_000)

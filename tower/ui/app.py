"""The Textual application."""

import time
from collections.abc import Callable

from textual.app import App
from textual.screen import Screen

from tower.link.client import Source
from tower.ui.main import Main
from tower.ui.theme import textual_theme


class TowerApp(App[str]):
    """Exits with "demo" if the operator asks for it from the empty screen."""

    TITLE = "tower"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, source: Source, simulated: bool = False, clock: Callable[[], float] = time.time) -> None:
        super().__init__()
        self._source, self._simulated, self._clock = source, simulated, clock
        self.register_theme(textual_theme())
        self.theme = "tower"

    def get_default_screen(self) -> Screen[None]:
        return Main(self._source, self._simulated, self._clock)

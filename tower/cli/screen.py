"""`tower`, `tower demo` and `tower replay`."""

import asyncio
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from tower.cli.common import connections
from tower.core.errors import TowerError
from tower.fleet.local import LocalHost
from tower.fleet.router import Fleet

if TYPE_CHECKING:
    from textual.screen import Screen


# Textual reads this as it loads. A key waits for the next frame, and with nothing to draw there are none.
os.environ.setdefault("TEXTUAL_FPS", "250")


def _need_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise TowerError("the screen needs a terminal: `tower ls` prints the tree without one")


def _run(first_screen: "Callable[[], Screen[None]]") -> str | None:
    from tower.cli import screen_preferences
    from tower.ui.app import TowerApp

    terminal, connections.operator = connections.operator, (app := TowerApp(first_screen, screen_preferences.of_user()))
    try:
        wish = connections.run(app.run_async())
    finally:
        connections.operator = terminal
    if app.return_code:
        sys.exit(app.return_code)
    return wish


def _show(local: LocalHost, fleet: Fleet, simulated: bool) -> str | None:
    async def load_while_it_starts() -> None:
        await asyncio.gather(local.start(), asyncio.to_thread(__import__, "tower.ui.screens.live"))

    connections.run(load_while_it_starts())
    from tower.ui.screens.live import LiveScreen

    return _run(lambda: LiveScreen(fleet, fleet, simulated))


def live() -> None:
    connections.tolerate_bad_config()
    fleet = connections.fleet(for_screen=True)
    _need_terminal()
    if _show(connections.local(), fleet, simulated=False) == "demo":
        demo()


def replay(swarm_or_file: str | None) -> None:
    from tower.cli.common import recordings
    from tower.ui.screens.replay import ReplayScreen
    from tower.ui.screens.swarms import SwarmListScreen

    fleet = connections.fleet()
    timeline = None if swarm_or_file is None else recordings.timeline(recordings.recording(swarm_or_file)[1])
    _need_terminal()
    _run(lambda: ReplayScreen(timeline) if timeline else SwarmListScreen(fleet))


def demo() -> None:
    from tower.config import Config
    from tower.demo.stage import staged

    connections.settings()
    _need_terminal()
    with staged() as environ:
        local = LocalHost(environ, lambda words: None)
        _show(local, Fleet(local, [], Config().alerts, is_for_screen=True), simulated=True)

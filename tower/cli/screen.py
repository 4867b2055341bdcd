"""This module opens the screen, for `tower`, `tower demo` and `tower replay`."""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from tower.cli.common import connections
from tower.core.errors import TowerError
from tower.fleet.early_source import EarlySource
from tower.fleet.local import LocalHost
from tower.fleet.router import Fleet
from tower.link.client import Source

if TYPE_CHECKING:
    from textual.screen import Screen


# Textual reads this when it is imported. A key's effect waits for the next frame, so a high rate cuts the delay. It
# costs nothing while idle, since a frame is drawn only after a change.
os.environ.setdefault("TEXTUAL_FPS", "250")

_LATER_IMPORTS = ("dialogs.tell", "screens.live_read", "screens.live_review", "screens.spend", "screens.swarms")
_LATER_IMPORTS_AFTER_S = 2.0
_TERMINAL_CHECK_INTERVAL_S = 3.0


def _require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise TowerError("the screen needs a terminal: `tower ls` prints the tree without one")


def _end_with_terminal() -> None:
    """Ends a screen whose terminal has closed without a signal. Textual would spin on its input for ever.

    This needs a thread, since the event loop may by then be stuck on its output.
    """
    while sys.stdin.isatty():
        time.sleep(_TERMINAL_CHECK_INTERVAL_S)
    signal.raise_signal(signal.SIGTERM)


def _run_app(first_screen: "Callable[[], Screen[None]]", configured: Fleet | None = None) -> str | None:
    """Runs the screen until it closes. Returns the command that the operator chose to run next, if any.

    Meanwhile the `configured` fleet gains and loses hosts as the config does.
    """
    from tower.cli import screen_preferences
    from tower.ui.app import TowerApp

    app = TowerApp(first_screen, screen_preferences.of_user())
    threading.Thread(target=_end_with_terminal, daemon=True).start()

    async def run() -> str | None:
        following = configured and asyncio.create_task(connections.follow_configured_hosts(configured))
        importing = asyncio.create_task(_import_the_rest())
        try:
            return await app.run_async()
        finally:
            importing.cancel()
            if following:
                following.cancel()

    with connections.operator.using(app):
        next_command = connections.run(run())
    if app.return_code:
        sys.exit(app.return_code)
    return next_command


async def _import_the_rest() -> None:
    """Loads what the first frame did without. A screen stays open all day, and an upgrade may replace these files."""
    await asyncio.sleep(_LATER_IMPORTS_AFTER_S)
    for name in _LATER_IMPORTS:
        import_module(f"tower.ui.{name}")
        await asyncio.sleep(0)


def _run_live(local: LocalHost, fleet: Fleet, simulated: bool) -> str | None:
    async def open_source() -> Source:
        await local.start()
        # A remote host may ask for a password, which only the running screen can take.
        return EarlySource(fleet) if len(fleet.hosts) == 1 else fleet

    async def open_source_and_import_screen() -> Source:
        source, _ = await asyncio.gather(open_source(), asyncio.to_thread(__import__, "tower.ui.screens.live"))
        return source

    source = connections.run(open_source_and_import_screen())
    from tower.ui.screens.live import LiveScreen

    return _run_app(lambda: LiveScreen(source, fleet, simulated), None if simulated else fleet)


def live() -> None:
    connections.tolerate_bad_config()
    fleet = connections.fleet(for_screen=True)
    _require_terminal()
    if _run_live(connections.local(), fleet, simulated=False) == "demo":
        demo()


def replay(swarm_or_file: str | None) -> None:
    from tower.cli.common import recordings
    from tower.ui.screens.replay import ReplayScreen
    from tower.ui.screens.swarms import SwarmListScreen

    fleet = connections.fleet()
    timeline = None
    read = examine = None
    if swarm_or_file is not None:
        host, events = recordings.recording(swarm_or_file)
        if host:
            read, examine = fleet.transcripts(host), fleet.reviews(host)
        timeline = recordings.timeline(events)
    _require_terminal()
    _run_app(lambda: ReplayScreen(timeline, read=read, examine=examine) if timeline else SwarmListScreen(fleet))


def demo() -> None:
    from tower.config import Config
    from tower.demo.supervisor import running_demo

    # A broken config is reported now, before the demo has started anything.
    connections.settings()
    _require_terminal()
    with running_demo() as environ:
        local = LocalHost(environ, connections.operator.warn)
        _run_live(local, Fleet(local, [], Config().alerts, is_for_screen=True), simulated=True)

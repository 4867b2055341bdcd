"""`tower`, `tower demo` and `tower replay`."""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import TYPE_CHECKING

from tower import config
from tower.core.errors import TowerError
from tower.core.replay.reel import Reel
from tower.core.replay.summaries import Summary
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client, Past, R
from tower.paths import Paths

if TYPE_CHECKING:
    from textual.screen import Screen


class _OnDemand(Client):
    """What the operator asks for starts a stopped daemon. What the screen fetches by itself does not."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(Paths(environ).socket)
        self._environ = environ

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        if not isinstance(request, msg.Describe):
            await lifecycle.start(self._environ)
        return await super().ask(request, expected)


class _LazyArchive:
    """The readers take long to import, and most runs of the live screen never look back."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def _opened(self) -> Past:
        from tower.archive import Archive

        return Archive(self._environ, config.load(Paths(self._environ).config))

    def swarms(self) -> AsyncGenerator[list[Summary], None]:
        return self._opened().swarms()

    async def reel(self, target: str) -> Reel:
        return await self._opened().reel(target)


def _need_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise TowerError("the screen needs a terminal: `tower ls` prints the tree without one")


def _run(first_screen: "Callable[[], Screen[None]]") -> str | None:
    from tower.ui.app import TowerApp

    app = TowerApp(first_screen)
    wish = app.run()
    if app.return_code:
        sys.exit(app.return_code)
    return wish


def _show(environ: Mapping[str, str], simulated: bool) -> str | None:
    async def load_while_it_starts() -> None:
        await asyncio.gather(lifecycle.start(environ), asyncio.to_thread(__import__, "tower.ui.live"))

    asyncio.run(load_while_it_starts())
    from tower.ui.live import Live

    return _run(lambda: Live(_OnDemand(environ), _LazyArchive(environ), simulated))


def live() -> None:
    config.load(Paths(os.environ).config)
    _need_terminal()
    if _show(os.environ, simulated=False) == "demo":
        demo()


def replay(swarm_or_file: str | None) -> None:
    from tower.cli import past
    from tower.ui.replay import Replay
    from tower.ui.swarms import Swarms

    if swarm_or_file is None:
        _need_terminal()
        with past.archive() as archive:
            _run(lambda: Swarms(archive))
    else:
        reel = past.reel(past.recording(swarm_or_file))
        _need_terminal()
        _run(lambda: Replay(reel))


def demo() -> None:
    from tower.demo.stage import staged

    _need_terminal()
    with staged() as environ:
        _show(environ, simulated=True)

"""`tower` and `tower demo`."""

import asyncio
import os
import sys
from collections.abc import Mapping

from tower.core.errors import TowerError
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client, R
from tower.paths import Paths


class _OnDemand(Client):
    """What the operator asks for starts a stopped daemon. What the screen fetches by itself does not."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(Paths(environ).socket)
        self._environ = environ

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        if not isinstance(request, msg.Describe):
            await lifecycle.start(self._environ)
        return await super().ask(request, expected)


def _need_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise TowerError("the screen needs a terminal: `tower ls` prints the tree without one")


def _show(environ: Mapping[str, str], simulated: bool) -> str | None:
    async def load_while_it_starts() -> None:
        await asyncio.gather(lifecycle.start(environ), asyncio.to_thread(__import__, "tower.ui.app"))

    asyncio.run(load_while_it_starts())
    from tower.ui.app import TowerApp

    app = TowerApp(_OnDemand(environ), simulated)
    wish = app.run()
    if app.return_code:
        sys.exit(app.return_code)
    return wish


def live() -> None:
    from tower import config

    config.load(Paths(os.environ).config)
    _need_terminal()
    if _show(os.environ, simulated=False) == "demo":
        demo()


def demo() -> None:
    from tower.demo.stage import staged

    _need_terminal()
    with staged() as environ:
        _show(environ, simulated=True)

"""This module watches a remote host while nobody is there to answer a login's questions."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from math import inf

from tower.core.errors import TowerError
from tower.core.view.types import View
from tower.fleet.remote import RemoteHost
from tower.link import messages as msg
from tower.link.client import Unreachable
from tower.link.ssh.base import PermanentlyUnreachable
from tower.link.wire import BridgeClient

_DAEMON_PROBE_INTERVAL_S = 2.0
_LOOK_INTERVAL_S = 15.0
"""A host with no daemon has its logs read this often, as by `tower ls`."""


class UnattendedHost(RemoteHost):
    """An UnattendedHost is a remote host that never asks the operator anything, and on which no daemon is started."""

    def __init__(self, name: str, use_system: bool) -> None:
        super().__init__(name, self._end_login, use_system, warn=lambda words: None)
        self._login: asyncio.Timeout | None = None
        self._login_ended = asyncio.Event()

    async def _end_login(self, question: str, secret: bool) -> None:
        """The login is cut off before this returns. `ssh` would take a refusal for an empty password, and send it."""
        if self._login and not self._login.expired():
            self._login.reschedule(0)
        await self._login_ended.wait()

    async def _connect(self) -> BridgeClient:
        self._login_ended.clear()
        try:
            async with asyncio.timeout(None) as self._login:
                return await super()._connect()
        except TimeoutError:
            await self._disconnect()
            self._failure = PermanentlyUnreachable("its login asks a question, and nobody is there to answer it")
            raise self._failure from None
        finally:
            self._login = None
            self._login_ended.set()

    async def watch(self) -> AsyncGenerator[View, None]:
        """Yields the host's views, with or without a daemon there. Raises `Unreachable` when the link fails."""
        bridge = await self._bridge_for(msg.Watch())
        looked_at = -inf
        while True:
            try:
                async with aclosing(bridge.views(history=False)) as views:
                    async for view in views:
                        yield view
            except Unreachable:
                raise
            except TowerError:
                if time.monotonic() - looked_at >= _LOOK_INTERVAL_S:
                    yield (await bridge.ask(msg.Look(), msg.Update)).onto(None)
                    looked_at = time.monotonic()
            await asyncio.sleep(_DAEMON_PROBE_INTERVAL_S)

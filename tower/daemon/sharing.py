"""This module joins and leaves the shared server, as the config and the environment say."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from tower.config import shared_url
from tower.core.alerts.kinds import Alert
from tower.core.errors import TowerError
from tower.core.orders.change import OrderChange
from tower.daemon.orders import OrderService
from tower.daemon.spawn import SHARED_URL_VARIABLE
from tower.host.changes import SharesSet
from tower.host.monitor import Monitor
from tower.paths import Paths

if TYPE_CHECKING:
    from tower.shared.member import Member

_PART = "shared server"
_FLUSH_TIMEOUT_S = 5.0


class SharingService:
    """A SharingService runs this host's membership of the shared server. With no URL it loads and does nothing."""

    def __init__(self, environ: Mapping[str, str], monitor: Monitor, orders: OrderService) -> None:
        self._monitor = monitor
        self._orders = orders
        self._file = Paths(environ).shared_memory
        self._from_environment = environ.get(SHARED_URL_VARIABLE, "")
        self._url = ""
        self._member: Member | None = None
        self._task: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()

    async def follow_config(self) -> None:
        async with self._lock:
            if self._task and self._task.done():
                # The fault is logged by whoever called this, and the next call starts anew.
                failed, self._task, self._url = self._task, None, ""
                failed.result()
            url = self._wanted_url()
            if url != self._url:
                await self.leave()
                self._url = url
                if url:
                    await self._join(url)
                else:
                    self._monitor.driver.apply(SharesSet(None))

    def _wanted_url(self) -> str:
        try:
            return shared_url.checked_url(self._from_environment) or self._monitor.config.shared_url
        except TowerError as error:
            self._from_environment = ""
            self._monitor.troubles.report(SHARED_URL_VARIABLE, f"{SHARED_URL_VARIABLE} is ignored, since it {error}")
            return self._monitor.config.shared_url

    async def _join(self, url: str) -> None:
        from tower.shared import memory
        from tower.shared.member import Member

        address = shared_url.without_secrets(url)
        remembered = await asyncio.to_thread(memory.load, self._file)
        if remembered.address != address:
            # The orders of one team's server must not be carried to another's.
            async with self._orders.lock:
                carried = tuple(order for order in self._monitor.model.orders if order.is_shared)
                await self._orders.take_over(OrderChange(lifted=carried))
            remembered = memory.ServerMemory(address=address, host=remembered.host)

        def report_trouble(trouble: str) -> None:
            words = f"the shared server is lost, so this host keeps to its even share: {address}: {trouble}"
            alert = Alert("unreachable", None, words, time.time(), about=_PART) if trouble else None
            self._monitor.troubles.set(_PART, alert)

        self._member = Member(url, remembered, self._file, self._monitor.driver, self._orders, report_trouble)
        self._task = asyncio.create_task(self._member.run())

    async def leave(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
        self._task = None
        self._member = None
        self._monitor.troubles.set(_PART, None)

    def require_server(self) -> None:
        if self._member is None:
            raise TowerError(
                "a shared order needs a server: set `url` under [shared] in the config, or restart the daemon with "
                f"{SHARED_URL_VARIABLE} set"
            )

    async def publish(self, change: OrderChange) -> str:
        """Waits until the server has a change. Returns the words that follow the reply if it does not get it."""
        if not (self._member and any(order.is_shared for order in (*change.placed, *change.lifted))):
            return ""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_TIMEOUT_S):
                await self._member.flush()
                if not self._member.trouble:
                    return ""
        return "; the other hosts get this only once the shared server answers"

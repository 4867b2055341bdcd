"""One stream of views from several hosts. Each is followed by itself, so that none can hold up another."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress

from tower.core.errors import TowerError
from tower.core.view import hosts
from tower.core.view.types import HostLink, Overview, View
from tower.fleet.host import Host
from tower.link import messages as msg
from tower.link.client import Unreachable
from tower.link.ssh.base import Refused

_FRAME = 0.05
_SOON, _AT_LAST = 0.5, 30.0
"""Seconds before the first try to reconnect, and between the later ones."""


def as_seen_here(host: Host, update: msg.Update) -> msg.Update:
    name, ahead = host.name, host.ahead
    return msg.Update(
        update.at - ahead,
        [hosts.row_from(name, row, ahead) for row in update.rows],
        [hosts.qualified(name, thread) for thread in update.gone],
        update.overview and hosts.overview_from(name, update.overview, ahead),
    )


class Watcher:
    """It outlasts a stream, so that what was last seen of a host stays while its link is down."""

    def __init__(self, host: Host) -> None:
        self._host, self._heard_at = host, 0.0
        self._seen = View(time.time(), {}, Overview())
        self.latest = HostLink(host.name, is_up=False), self._seen
        self.woken = asyncio.Event()
        """Set to try again at once."""
        self._is_refused = False

    async def follow(self, history: bool, changed: Callable[[], None]) -> None:
        delay = _SOON
        while True:
            if self._is_refused:
                await self.woken.wait()
            self.woken.clear()
            self._is_refused, heard_at = False, self._heard_at
            try:
                await self._take(history, changed)
            except TowerError as error:
                self._is_refused = isinstance(error, Refused)
                is_link = isinstance(error, Unreachable) and self._host.name != hosts.LOCAL
                delay = min(2 * delay, _AT_LAST) if is_link and heard_at == self._heard_at else _SOON
                remedy = "tries again" if self._is_refused else "" if is_link else "starts it"
                link = HostLink(self._host.name, str(error), False, self._heard_at or None, remedy)
                if link != self.latest[0]:
                    self.latest = link, hosts.stale(self._seen, link)
                    changed()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.woken.wait(), delay * random.uniform(1, 1.5))

    async def _take(self, history: bool, changed: Callable[[], None]) -> None:
        """Each stream begins with the whole view, so nothing is lost or doubled. Returns if a clock has jumped."""
        view, ahead = None, None
        async with aclosing(self._host.replies(msg.Watch(history))) as replies:
            async for update in replies:
                if ahead not in (None, self._host.ahead):
                    return
                self._heard_at, ahead = time.time(), self._host.ahead
                if isinstance(update, msg.Update) and (update.rows or update.gone or update.overview):
                    view = self._seen = as_seen_here(self._host, update).onto(view)
                    self.latest = HostLink(self._host.name), view
                    changed()
        raise Unreachable("the link was lost")


async def views(watchers: Iterable[Watcher], history: bool) -> AsyncGenerator[View, None]:
    changed = asyncio.Event()
    tasks = [asyncio.create_task(watcher.follow(history, changed.set)) for watcher in watchers]
    try:
        while await changed.wait():
            changed.clear()
            began = time.monotonic()
            yield hosts.merged((watcher.latest for watcher in watchers), time.time())
            # However many hosts report, drawing takes at most a quarter of the time.
            await asyncio.sleep(max(_FRAME, 3 * (time.monotonic() - began)))
    finally:
        for task in tasks:
            task.cancel()

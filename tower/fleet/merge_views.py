"""This module merges the views of several hosts into one stream. Each host has a task, so none can delay another."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from tower.core.errors import TowerError
from tower.core.view import hosts
from tower.core.view.types import HostLink, Overview, View
from tower.fleet.host import Host
from tower.link import messages as msg
from tower.link.client import Unreachable
from tower.link.ssh.base import PermanentlyUnreachable

_MIN_FRAME_INTERVAL_S = 0.05
_FIRST_RETRY_DELAY_S = 0.5
_MAX_RETRY_DELAY_S = 30.0


def qualify_update(host: Host, update: msg.Update) -> msg.Update:
    """Returns a host's update with the host's name on every id, and with its times on this machine's clock."""
    name = host.name
    offset = host.clock_offset
    return msg.Update(
        update.at - offset,
        [hosts.row_from(name, row, offset) for row in update.rows],
        [hosts.qualified(name, thread) for thread in update.gone],
        update.overview and hosts.overview_from(name, update.overview, offset),
    )


class HostWatcher:
    """A HostWatcher follows the view of one host, and reconnects when the stream breaks.

    It outlives each stream, so that the last view of a host stays on the screen, as stale, while its link is down.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._heard_at = 0.0
        self._last_view = View(time.time(), {}, Overview())
        self._retry_asked = asyncio.Event()
        self._is_refused = False
        self.link = HostLink(host.name, is_up=False)
        self.view = self._last_view

    def retry_now(self) -> None:
        """Ends the wait before the next attempt to connect."""
        self._retry_asked.set()

    async def follow(self, watch: msg.Watch, changed: asyncio.Event) -> None:
        """Keeps `link` and `view` up to date until it is cancelled, and sets `changed` whenever they change."""
        delay = _FIRST_RETRY_DELAY_S
        while True:
            if self._is_refused:
                await self._retry_asked.wait()
            self._retry_asked.clear()
            self._is_refused = False
            heard_before = self._heard_at
            try:
                await self._read_stream(watch, changed)
            except TowerError as error:
                self._is_refused = isinstance(error, PermanentlyUnreachable)
                is_link_down = isinstance(error, Unreachable) and self._host.name != hosts.LOCAL
                if is_link_down and self._heard_at == heard_before:
                    delay = min(2 * delay, _MAX_RETRY_DELAY_S)
                else:
                    delay = _FIRST_RETRY_DELAY_S
                self._mark_stale(error, is_link_down, changed)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._retry_asked.wait(), delay * random.uniform(1, 1.5))

    def _mark_stale(self, error: TowerError, is_link_down: bool, changed: asyncio.Event) -> None:
        # The remedy tells the operator what the key that reconnects would do. A link that is down comes back by itself.
        if self._is_refused:
            remedy = "tries again"
        elif is_link_down:
            remedy = ""
        else:
            remedy = "starts it"
        link = HostLink(self._host.name, str(error), False, self._heard_at or None, remedy)
        if link != self.link:
            self.link = link
            self.view = hosts.stale(self._last_view, link)
            changed.set()

    async def _read_stream(self, watch: msg.Watch, changed: asyncio.Event) -> None:
        """Reads one stream of updates. It returns if a clock has jumped, since every time then has to be read again.

        Each stream begins with the whole view, so a new one loses nothing and counts nothing twice.
        """
        view = None
        clock_offset = None
        async with aclosing(self._host.replies(watch)) as replies:
            async for update in replies:
                if clock_offset not in (None, self._host.clock_offset):
                    return
                clock_offset = self._host.clock_offset
                self._heard_at = time.time()
                if isinstance(update, msg.Update) and (update.rows or update.gone or update.overview):
                    view = qualify_update(self._host, update).onto(view)
                    self.link = HostLink(self._host.name)
                    self.view = self._last_view = view
                    changed.set()
        raise Unreachable("the link was lost")


async def views(watchers: Sequence[HostWatcher], watch: msg.Watch) -> AsyncGenerator[View, None]:
    """Yields the merged view of all the watchers' hosts, each time that one of them has changed."""
    changed = asyncio.Event()
    tasks = [asyncio.create_task(watcher.follow(watch, changed)) for watcher in watchers]
    try:
        while True:
            await changed.wait()
            changed.clear()
            began = time.monotonic()
            yield hosts.merged(((watcher.link, watcher.view) for watcher in watchers), time.time())
            # However many hosts report, drawing takes at most a quarter of the time.
            await asyncio.sleep(max(_MIN_FRAME_INTERVAL_S, 3 * (time.monotonic() - began)))
    finally:
        for task in tasks:
            task.cancel()

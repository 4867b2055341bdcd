"""This is the process that `daemon/remote_hosts.py` starts. It watches the remote hosts while no screen need be open.

Each line of its input is a `WatchList`. Each line of its output has a `RemoteStatus` for every host on the list. It
exits when its input ends, as it does when the daemon is killed, or when the list is empty.
"""

import asyncio
import random
import signal
import sys
from contextlib import aclosing, suppress

import msgspec
from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.view.status_line import Reach, RemoteStatus, Tally, WatchList
from tower.core.view.types import View
from tower.fleet.unattended import UnattendedHost
from tower.link.client import Unreachable
from tower.link.ssh.base import PermanentlyUnreachable

_REPORT_INTERVAL_S = 0.5
_FIRST_RETRY_DELAY_S = 1.0
_MAX_RETRY_DELAY_S = 30.0


class _Follower:
    """A _Follower keeps the status of one host up to date, from when it is made until it is closed."""

    def __init__(self, name: str, use_system: bool, changed: asyncio.Event) -> None:
        self.use_system = use_system
        self._host = UnattendedHost(name, use_system)
        self._changed = changed
        self._status = RemoteStatus(name)
        self._view: View | None = None
        self._retry_asked = asyncio.Event()
        self._task = asyncio.create_task(self._follow())

    def status(self) -> RemoteStatus:
        return replace(self._status, tally=Tally.of(self._view)) if self._view else self._status

    def retry_now(self) -> None:
        self._retry_asked.set()

    async def close(self) -> None:
        self._task.cancel()
        await self._host.close()

    async def _follow(self) -> None:
        failures = 0
        while True:
            delay: float | None = _MAX_RETRY_DELAY_S
            try:
                async with aclosing(self._host.watch()) as views:
                    async for self._view in views:
                        failures = 0
                        self._status = RemoteStatus(self._host.name, "up", was_up=True)
                        self._changed.set()
            except PermanentlyUnreachable as error:
                # Repeated logins could get this machine banned, so only the operator brings about another.
                self._note_failure("unwatched", error)
                delay = None
            except Unreachable as error:
                # A link can break while its host is well, as when this machine sleeps. So one failure proves nothing.
                if failures:
                    self._note_failure("down", error)
                delay = min(_FIRST_RETRY_DELAY_S * 2 ** min(failures, 10), _MAX_RETRY_DELAY_S) * random.uniform(1, 1.5)
                failures += 1
            except TowerError as error:
                self._note_failure("unwatched", error)
            self._retry_asked.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._retry_asked.wait(), delay)

    def _note_failure(self, reach: Reach, error: TowerError) -> None:
        self._view = None
        self._status = replace(self._status, reach=reach, trouble=line(str(error), 500))
        self._changed.set()


async def _report(followers: dict[str, _Follower], changed: asyncio.Event) -> None:
    printed = None
    while True:
        await changed.wait()
        changed.clear()
        statuses = [follower.status() for follower in followers.values()]
        if statuses != printed:
            printed = statuses
            sys.stdout.buffer.write(msgspec.json.encode(statuses) + b"\n")
            sys.stdout.buffer.flush()
        await asyncio.sleep(_REPORT_INTERVAL_S)


async def _serve() -> None:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    loop.add_signal_handler(signal.SIGTERM, pipe.close)
    followers: dict[str, _Follower] = {}
    changed = asyncio.Event()
    reporter = asyncio.create_task(_report(followers, changed))
    try:
        while received := await reader.readline():
            wanted = msgspec.json.decode(received, type=WatchList)
            if not wanted.hosts:
                return
            for name, follower in list(followers.items()):
                if name not in wanted.hosts or follower.use_system != wanted.system_ssh:
                    await followers.pop(name).close()
            for name in wanted.hosts:
                if name in followers:
                    followers[name].retry_now()
                else:
                    followers[name] = _Follower(name, wanted.system_ssh, changed)
            changed.set()
    finally:
        reporter.cancel()
        await asyncio.gather(*(follower.close() for follower in followers.values()))


if __name__ == "__main__":
    asyncio.run(_serve())

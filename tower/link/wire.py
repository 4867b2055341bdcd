"""Many requests over the one channel to a remote host.

The far end opens with `tower-bridge PROTOCOL VERSION`, which every release spells alike. After that each line is the
number of a request, a space and a message. A number alone ends that request, from either side.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from functools import cache
from itertools import count

import msgspec

from tower.link import messages as msg
from tower.link.client import Requester, Unreachable
from tower.link.ssh.base import Channel

MARKER = b"tower-bridge "
ASIDE = 0
"""The number of a message that answers no request."""

_BEAT, _MISSED = 2.5, 4
_DRIFT = 1.0
"""Seconds by which two clocks must move apart before it is taken for more than the network's delay."""


@cache
def version() -> str:
    from importlib import metadata

    return metadata.version("swarm-tower")


def identity() -> bytes:
    return f"{msg.PROTOCOL} {version()}".encode()


def frame(number: int, message: msg.Message | None = None) -> bytes:
    return b"%d %s" % (number, msg.encode(message)) if message else b"%d\n" % number


class Wire(Requester):
    def __init__(self, channel: Channel, warn: Callable[[str], None]) -> None:
        self._channel, self._warn, self._numbers = channel, warn, count(ASIDE + 1)
        self._waiting: dict[int, asyncio.Queue[msg.Reply | None]] = {}
        self.ahead = 0.0
        """By how much the far clock is ahead of ours."""
        self.lost = ""
        self._tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._mind())]

    async def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        number, queue = next(self._numbers), asyncio.Queue[msg.Reply | None]()
        self._waiting[number] = queue
        try:
            self._send(frame(number, request))
            while not (self.lost and queue.empty()) and (reply := await queue.get()):
                yield reply.or_raise()
        finally:
            if self._waiting.pop(number, None):
                self._send(frame(number))
        if self.lost:
            raise Unreachable(self.lost)

    def _send(self, data: bytes) -> None:
        try:
            if not self.lost:
                self._channel.writer.write(data)
        except OSError:
            self._lose("the link was lost")

    async def _listen(self) -> None:
        try:
            while (found := await self._channel.line()) is not None:
                self._deliver(*found.partition(b" ")[::2])
        except (ValueError, msgspec.DecodeError):
            self._lose("it sent something that is not tower's")
        self._lose("the link was lost")

    def _deliver(self, number: bytes, body: bytes) -> None:
        reply = msg.REPLY.decode(body) if body else None
        if int(number) == ASIDE and isinstance(reply, msg.Said):
            self._warn(" ".join(reply.lines))
        elif queue := self._waiting.get(int(number)) if reply else self._waiting.pop(int(number), None):
            queue.put_nowait(reply)

    async def compare_clocks(self) -> None:
        sent = time.time()
        theirs = (await self.ask(msg.Ping(), msg.Pong)).at
        delay = time.time() - sent
        if abs((ahead := theirs - sent - delay / 2) - self.ahead) > _DRIFT + delay / 2:
            self.ahead = ahead

    async def _mind(self) -> None:
        """A cut cable says nothing. Beats are counted and not seconds, since it may be this end that stood still."""
        missed, received, ping = 0, -1, None
        while missed < _MISSED and not self.lost:
            await asyncio.sleep(_BEAT)
            missed = missed + 1 if received == self._channel.received else 0
            received = self._channel.received
            if ping is None or ping.done():
                self._tasks[2:] = [ping := asyncio.create_task(self._ping())]
        self._lose("it has stopped answering")

    async def _ping(self) -> None:
        with suppress(Exception):
            await self.compare_clocks()

    def _lose(self, why: str) -> None:
        self.lost = self.lost or why
        for queue in self._waiting.values():
            queue.put_nowait(None)

    async def close(self) -> None:
        self._lose("the link was closed")
        for task in self._tasks:
            task.cancel()
        await self._channel.close()

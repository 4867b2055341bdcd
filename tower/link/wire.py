"""This module carries many requests at once over the one SSH channel to a remote host.

The far end opens with `tower-bridge PROTOCOL VERSION`, which every release spells alike. After that, each line is a
frame: the number of a request, a space and a message. A number alone ends that request, and either side may send it.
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
WARNING_NUMBER = 0
"""A frame with this number answers no request. It carries a warning for the operator."""

_HEARTBEAT_INTERVAL_S = 2.5
_MAX_MISSED_HEARTBEATS = 4
_CLOCK_TOLERANCE_S = 1.0
"""A smaller change in the offset between the two clocks is put down to the network's delay, and ignored."""


@cache
def version() -> str:
    from importlib import metadata

    return metadata.version("swarm-tower")


def identity() -> bytes:
    """Returns what follows the marker. Two ends talk only if theirs are equal."""
    return f"{msg.PROTOCOL} {version()}".encode()


def frame(number: int, message: msg.Message | None = None) -> bytes:
    if message is None:
        return b"%d\n" % number
    return b"%d %s" % (number, msg.encode(message))


class BridgeClient(Requester):
    """A BridgeClient is this machine's end of the channel to `tower bridge` on a remote host.

    It matches replies to requests, notices a silent link, and measures the offset between the two clocks.
    """

    def __init__(self, channel: Channel, warn: Callable[[str], None]) -> None:
        self._channel = channel
        self._warn = warn
        self._numbers = count(WARNING_NUMBER + 1)
        self._open_requests: dict[int, asyncio.Queue[msg.Reply | None]] = {}
        """Each open request has a queue of its replies, in which None marks the end."""
        self.clock_offset = 0.0
        """The far clock is this many seconds ahead of ours."""
        self.lost_reason = ""
        """This says why the link is gone. It is empty while the link is up."""
        self._ping_task: asyncio.Task[None] | None = None
        self._tasks = [asyncio.create_task(self._read_frames()), asyncio.create_task(self._check_heartbeats())]

    async def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        number = next(self._numbers)
        queue = asyncio.Queue[msg.Reply | None]()
        self._open_requests[number] = queue
        try:
            self._send(frame(number, request))
            # Replies that came before the link was lost are still handed out.
            while not (self.lost_reason and queue.empty()):
                reply = await queue.get()
                if reply is None:
                    break
                yield reply.or_raise()
        finally:
            if self._open_requests.pop(number, None):
                self._send(frame(number))
        if self.lost_reason:
            raise Unreachable(self.lost_reason)

    def _send(self, data: bytes) -> None:
        try:
            if not self.lost_reason:
                self._channel.writer.write(data)
        except OSError:
            self._mark_lost("the link was lost")

    async def _read_frames(self) -> None:
        try:
            while (received := await self._channel.read_line()) is not None:
                digits, _, body = received.partition(b" ")
                self._deliver(int(digits), msg.REPLY.decode(body) if body else None)
        except (ValueError, msgspec.DecodeError):
            self._mark_lost("it sent something that is not a tower message")
        self._mark_lost("the link was lost")

    def _deliver(self, number: int, reply: msg.Reply | None) -> None:
        if number == WARNING_NUMBER and isinstance(reply, msg.TextReply):
            self._warn(" ".join(reply.lines))
        elif number in self._open_requests:
            self._open_requests[number].put_nowait(reply)
            if reply is None:
                del self._open_requests[number]

    async def compare_clocks(self) -> None:
        sent_at = time.time()
        pong = await self.ask(msg.Ping(), msg.Pong)
        one_way_delay = (time.time() - sent_at) / 2
        offset = pong.at - sent_at - one_way_delay
        if abs(offset - self.clock_offset) > _CLOCK_TOLERANCE_S + one_way_delay:
            self.clock_offset = offset

    async def _check_heartbeats(self) -> None:
        """Marks the link as lost once it has been silent for too long, since a cut cable raises no error.

        It counts heartbeats and not seconds, because this machine may have been the one that was suspended.
        """
        missed = 0
        bytes_before = -1
        while missed < _MAX_MISSED_HEARTBEATS and not self.lost_reason:
            await asyncio.sleep(_HEARTBEAT_INTERVAL_S)
            missed = missed + 1 if self._channel.bytes_received == bytes_before else 0
            bytes_before = self._channel.bytes_received
            if self._ping_task is None or self._ping_task.done():
                self._ping_task = asyncio.create_task(self._ping())
        self._mark_lost("it has stopped answering")

    async def _ping(self) -> None:
        # A ping that fails needs no report of its own, since it shows as a missed heartbeat.
        with suppress(Exception):
            await self.compare_clocks()

    def _mark_lost(self, reason: str) -> None:
        self.lost_reason = self.lost_reason or reason
        for queue in self._open_requests.values():
            queue.put_nowait(None)

    async def close(self) -> None:
        self._mark_lost("the link was closed")
        for task in self._tasks:
            task.cancel()
        if self._ping_task:
            self._ping_task.cancel()
        await self._channel.close()

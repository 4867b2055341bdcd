"""The client's end of the daemon's socket."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec

from tower.core.errors import TowerError
from tower.core.replay.summaries import Summary
from tower.core.replay.timeline import Timeline
from tower.core.view.types import View
from tower.link import messages as msg

R = TypeVar("R", bound=msg.Message)

_LONGEST_REPLY = 1 << 30
_PATIENCE = 60.0


class Unreachable(TowerError):
    pass


class Source(Protocol):
    """All that the screen needs of its hosts. Orders to one host arrive in the order in which they were asked."""

    def views(self, history: bool) -> AsyncGenerator[View, None]: ...

    async def ask(self, request: msg.Request, expected: type[R]) -> R: ...


class Past(Protocol):
    """All that the screen needs for a replay. Nothing in it reaches an agent."""

    def swarms(self) -> AsyncGenerator[list[Summary], None]: ...

    async def timeline(self, target: str) -> Timeline: ...


class Requester(ABC):
    @abstractmethod
    def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        """A failure is raised."""

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        try:
            async with asyncio.timeout(None if isinstance(request, msg.Look | msg.Flush | msg.Recall) else _PATIENCE):
                async with aclosing(self.replies(request)) as replies:
                    reply = await anext(replies, None)
        except TimeoutError:
            raise TowerError(f"the daemon did not answer in {_PATIENCE:.0f} s") from None
        if not isinstance(reply, expected):
            raise TowerError("the daemon gave an answer that does not fit: restart it with `tower daemon stop`")
        return reply

    async def views(self, history: bool) -> AsyncGenerator[View, None]:
        view = None
        async with aclosing(self.replies(msg.Watch(history))) as replies:
            async for reply in replies:
                if isinstance(reply, msg.Update):
                    yield (view := reply.onto(view))


class Client(Requester):
    def __init__(self, socket: Path, protocol: int = msg.PROTOCOL) -> None:
        self._socket, self._greeting = socket, b"tower %d\n" % protocol

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        try:
            return await asyncio.open_unix_connection(self._socket, limit=_LONGEST_REPLY)
        except OSError:
            raise Unreachable("the daemon is not running") from None

    async def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        reader, writer = await self._connect()
        try:
            writer.write(self._greeting + msg.encode(request))
            while line := await reader.readline():
                yield msg.REPLY.decode(line).or_raise()
        except (OSError, msgspec.DecodeError):
            pass
        finally:
            writer.close()
        raise Unreachable("the daemon went away before it answered")

    async def stop(self) -> None:
        """Returns when the daemon has let go of every hold."""
        reader, writer = await self._connect()
        writer.write(msg.STOP)
        try:
            with suppress(ConnectionError):
                await asyncio.wait_for(reader.read(), _PATIENCE)
        except TimeoutError:
            raise TowerError(f"the daemon did not stop in {_PATIENCE:.0f} s") from None
        finally:
            writer.close()

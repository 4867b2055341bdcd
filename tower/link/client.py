"""This module holds the client's end of the daemon's socket, and the interfaces through which the screen asks."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

import msgspec

from tower.core.errors import TowerError
from tower.core.view.types import View
from tower.link import messages as msg

if TYPE_CHECKING:
    from tower.core.replay.timeline import Timeline

R = TypeVar("R", bound=msg.Message)
ReadTranscript = Callable[[msg.Read], Awaitable[msg.Transcribed]]
ExaminePast = Callable[[msg.ExaminePast], Awaitable[msg.Reviewed]]

_MAX_REPLY_BYTES = 1 << 30
_REPLY_TIMEOUT_S = 60.0


class Unreachable(TowerError):
    """An Unreachable error says that a daemon or a host could not be reached, or went away before it answered."""


class Source(Protocol):
    """A Source gives the live screen its views and takes its requests. Orders to one host keep their sequence."""

    def views(self, history: bool) -> AsyncGenerator[View, None]: ...

    async def ask(self, request: msg.Request, expected: type[R]) -> R: ...


class Past(Protocol):
    """A Past gives the screen the past swarms, with their cost and their words. Nothing in it reaches an agent."""

    def swarms(self) -> AsyncGenerator[msg.Listed, None]: ...

    def expenses(self, since: float | None, until: float | None) -> AsyncGenerator[msg.Expenses, None]: ...

    def search(self, text: str, limit: int) -> AsyncGenerator[msg.Found, None]: ...

    async def timeline(self, target: str) -> "Timeline": ...

    def transcripts(self, host: str) -> ReadTranscript:
        """Returns the way to read threads of this host by the ids that its timelines have."""

    def reviews(self, host: str) -> ExaminePast:
        """Returns the way to review threads of this host, by the same ids."""


class Requester(ABC):
    """A Requester sends requests to one host, by whatever transport."""

    @abstractmethod
    def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        """Yields each reply to a request. A reply that reports a failure is raised as a `TowerError`."""

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        """Returns the first reply to a request, which must be of the expected class."""
        try:
            async with asyncio.timeout(None if request.may_take_long else _REPLY_TIMEOUT_S):
                async with aclosing(self.replies(request)) as replies:
                    reply = await anext(replies, None)
        except TimeoutError:
            raise TowerError(f"the daemon did not answer in {_REPLY_TIMEOUT_S:.0f} s") from None
        if not isinstance(reply, expected):
            raise TowerError("the daemon sent a reply of the wrong kind: restart it with `tower daemon stop`")
        return reply

    async def views(self, history: bool, takes_prompts: bool = False) -> AsyncGenerator[View, None]:
        view = None
        async with aclosing(self.replies(msg.Watch(history, takes_prompts))) as replies:
            async for reply in replies:
                if isinstance(reply, msg.Update):
                    view = reply.onto(view)
                    yield view


class Client(Requester):
    """A Client talks to the daemon on this machine. It opens one connection for each request."""

    def __init__(self, socket: Path, protocol: int = msg.PROTOCOL) -> None:
        self._socket = socket
        self._greeting = b"tower %d\n" % protocol

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        try:
            return await asyncio.open_unix_connection(self._socket, limit=_MAX_REPLY_BYTES)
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
        """Asks the daemon to stop, and returns once it has taken the request. It may still be running then."""
        reader, writer = await self._connect()
        writer.write(msg.STOP)
        try:
            with suppress(ConnectionError):
                await asyncio.wait_for(reader.read(), _REPLY_TIMEOUT_S)
        except TimeoutError:
            raise TowerError(f"the daemon did not stop in {_REPLY_TIMEOUT_S:.0f} s") from None
        finally:
            writer.close()

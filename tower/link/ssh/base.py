"""What both ways of reaching a host have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple, Protocol

from tower.core.text import line
from tower.link.client import Unreachable

Ask = Callable[[str, bool], Awaitable[str | None]]
"""Puts a question to the operator, with whether the answer is a secret. None if there is no answer."""

CONNECT = 10.0
"""Seconds for a host to answer."""
_START = 40.0
"""Seconds for a login and a program's first word. The time that the operator takes to type does not count."""
_CHUNK = 1 << 18


class Refused(Unreachable):
    """Trying again would not help, and could get this machine banned."""


class Address(NamedTuple):
    user: str | None
    host: str
    port: int | None

    @classmethod
    def of(cls, text: str) -> "Address":
        user, _, place = text.removeprefix("ssh://").rpartition("@")
        host, colon, port = place.rpartition(":")
        if colon and port.isdecimal() and (":" not in host or host.endswith("]")):
            return cls(user or None, host.strip("[]"), int(port))
        return cls(user or None, place.strip("[]"), None)


class Reader(Protocol):
    async def read(self, n: int, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...

    async def drain(self) -> None: ...


class Channel:
    """The standard streams of one command on a host."""

    def __init__(self, out: Reader, errors: Reader, into: Writer, close: Callable[[], Awaitable[None]]) -> None:
        self._out, self.writer, self._close = out, into, close
        self._buffer, self.errors, self.received = bytearray(), "", 0
        self._listening = asyncio.create_task(self._keep_errors(errors))

    async def _keep_errors(self, errors: Reader) -> None:
        while data := await self._read(errors):
            self.errors = (self.errors + data.decode(errors="replace"))[-8000:]

    async def _read(self, reader: Reader) -> bytes:
        try:
            return await reader.read(_CHUNK)
        except Exception:
            # Each transport has errors of its own, and all of them mean that the channel is gone.
            return b""

    async def line(self) -> bytes | None:
        """None at the end."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if not (data := await self._read(self._out)):
                return None
            searched, self.received = len(self._buffer), self.received + len(data)
            self._buffer += data
        found = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return found

    async def after(self, marker: bytes) -> bytes | None:
        """The rest of the first line with this marker. A login shell can print anything before it."""
        while (found := await self.line()) is not None:
            if marker in found:
                return found.partition(marker)[2].strip()
        await asyncio.wait([self._listening], timeout=2)
        return None

    @property
    def last_error(self) -> str:
        return line(self.errors.strip().rpartition("\n")[2], 300)

    async def close(self) -> None:
        self._listening.cancel()
        await self._close()


class Shell(ABC):
    """Runs commands on one host."""

    def __init__(self, name: str, ask: Ask) -> None:
        self.name, self._asker = name, ask
        self._deadline: asyncio.Timeout | None = None

    @abstractmethod
    async def _start(self, command: str) -> Channel: ...

    def _explain(self, channel: Channel) -> Unreachable | None:
        """Why a command never ran, where that shows only once it has ended."""
        return None

    @abstractmethod
    async def aclose(self) -> None: ...

    async def start(self, script: str, marker: bytes) -> tuple[Channel, bytes | None]:
        """With what the script wrote after the marker, if it did. It must be one line that any shell can quote."""
        assert not set(script) & set("'\\\n!")
        try:
            async with self._within(_START):
                channel = await self._start(f"sh -c '{script}'")
                try:
                    if (said := await channel.after(marker)) is None and (why := self._explain(channel)):
                        raise why
                except BaseException:
                    await channel.close()
                    raise
        except TimeoutError:
            raise Unreachable("it does not answer") from None
        return channel, said

    @asynccontextmanager
    async def _within(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                yield
        finally:
            self._deadline = None

    async def _ask(self, question: str, secret: bool) -> str | None:
        if self._deadline:
            self._deadline.reschedule(None)
        try:
            return await self._asker(question, secret)
        finally:
            self._allow(_START)

    def _allow(self, seconds: float) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)


def changed_key(host: str) -> Refused:
    return Refused(
        f"the host key of {host} has changed, so tower will not connect. If you know why, "
        f"`ssh-keygen -R '{host}'` forgets the old one"
    )

"""This module holds what the two SSH clients, asyncssh and the system's `ssh`, have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple, Protocol

from tower.core.text import line
from tower.link.client import Unreachable

AskOperator = Callable[[str, bool], Awaitable[str | None]]
"""Such a function takes a question, and whether its answer is secret. It returns None if the operator gives none."""

CONNECT_TIMEOUT_S = 10.0
DEFAULT_KEY_FILES = ("id_ed25519", "id_ecdsa", "id_rsa")
_START_TIMEOUT_S = 40.0
"""This bounds the login and the wait for a program's marker. The time that the operator takes to type is not in it."""
_STDERR_TIMEOUT_S = 2.0
_READ_CHUNK_BYTES = 1 << 18
_KEPT_STDERR_CHARS = 8000


class PermanentlyUnreachable(Unreachable):
    """A PermanentlyUnreachable error is a failure that retrying would not mend, such as a refused login.

    Tower does not retry by itself, since repeated logins could get this machine banned.
    """


class Address(NamedTuple):
    """An Address is a destination as `ssh` takes it, such as `dev@box2:2222`, split into its parts."""

    user: str | None
    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Address":
        user, _, location = text.removeprefix("ssh://").rpartition("@")
        host, colon, port = location.rpartition(":")
        # An IPv6 address has colons of its own, so it takes a port only when it is in brackets.
        if colon and port.isdecimal() and (":" not in host or host.endswith("]")):
            return cls(user or None, host.strip("[]"), int(port))
        return cls(user or None, location.strip("[]"), None)


class ByteReader(Protocol):
    """A ByteReader is an output stream of a remote command, from either SSH client."""

    async def read(self, n: int, /) -> bytes: ...


class ByteWriter(Protocol):
    """A ByteWriter is the input stream of a remote command, from either SSH client."""

    def write(self, data: bytes, /) -> None: ...

    async def drain(self) -> None: ...


class Channel:
    """A Channel holds the standard streams of one command that runs on a remote host."""

    def __init__(
        self, stdout: ByteReader, stderr: ByteReader, stdin: ByteWriter, close: Callable[[], Awaitable[None]]
    ) -> None:
        self.writer = stdin
        self.errors = ""
        """This is the end of what the command has written to its standard error."""
        self.bytes_received = 0
        self._stdout = stdout
        self._close = close
        self._buffer = bytearray()
        self._stderr_task = asyncio.create_task(self._keep_errors(stderr))

    async def _keep_errors(self, stderr: ByteReader) -> None:
        while data := await self._read(stderr):
            self.errors = (self.errors + data.decode(errors="replace"))[-_KEPT_STDERR_CHARS:]

    async def _read(self, reader: ByteReader) -> bytes:
        try:
            return await reader.read(_READ_CHUNK_BYTES)
        except Exception:
            # Each transport has errors of its own, and all of them mean that the channel is gone.
            return b""

    async def read_line(self) -> bytes | None:
        """Returns the next line of standard output, without its newline, or None once the output has ended."""
        end = self._buffer.find(b"\n")
        while end < 0:
            data = await self._read(self._stdout)
            if not data:
                return None
            searched = len(self._buffer)
            self.bytes_received += len(data)
            self._buffer += data
            end = self._buffer.find(b"\n", searched)
        first_line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return first_line

    async def read_after(self, marker: bytes) -> bytes | None:
        """Returns the rest of the first line that holds the marker, or None if the output ends without one.

        Earlier lines are skipped, since a login shell can print anything.
        """
        while (received := await self.read_line()) is not None:
            if marker in received:
                return received.partition(marker)[2].strip()
        # The caller will look in the standard error for the reason.
        await asyncio.wait([self._stderr_task], timeout=_STDERR_TIMEOUT_S)
        return None

    @property
    def last_error(self) -> str:
        return line(self.errors.strip().rpartition("\n")[2], 300)

    async def close(self) -> None:
        self._stderr_task.cancel()
        await self._close()


class Shell(ABC):
    """A Shell runs commands on one remote host. It connects when its first command starts."""

    def __init__(self, name: str, ask_operator: AskOperator) -> None:
        self.name = name
        self._ask_operator = ask_operator
        self._deadline: asyncio.Timeout | None = None

    @abstractmethod
    async def _start(self, remote_command: str) -> Channel: ...

    def _explain_failure(self, channel: Channel) -> Unreachable | None:
        """Returns the reason why a command never ran, for a client that reveals it only on standard error."""
        return None

    @abstractmethod
    async def aclose(self) -> None: ...

    async def start(self, script: str, marker: bytes) -> tuple[Channel, bytes | None]:
        """Runs a script. Returns its channel and the text after its marker, which is None if it printed no marker.

        The script must be one line that every login shell leaves alone inside single quotes.
        """
        assert not set(script) & set("'\\\n!")
        try:
            async with self._movable_timeout(_START_TIMEOUT_S):
                channel = await self._start(f"sh -c '{script}'")
                try:
                    after_marker = await channel.read_after(marker)
                    if after_marker is None and (failure := self._explain_failure(channel)):
                        raise failure
                except BaseException:
                    await channel.close()
                    raise
        except TimeoutError:
            raise Unreachable("it does not answer") from None
        return channel, after_marker

    @asynccontextmanager
    async def _movable_timeout(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds) as deadline:
                self._deadline = deadline
                yield
        finally:
            self._deadline = None

    async def _ask(self, question: str, secret: bool) -> str | None:
        """Asks the operator, with the timeout suspended until the answer has come."""
        if self._deadline:
            self._deadline.reschedule(None)
        try:
            return await self._ask_operator(question, secret)
        finally:
            self._restart_timeout(_START_TIMEOUT_S)

    def _restart_timeout(self, seconds: float) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)


def changed_key_error(host: str) -> PermanentlyUnreachable:
    return PermanentlyUnreachable(
        f"the host key of {host} has changed, so tower will not connect. If you know why, "
        f"`ssh-keygen -R '{host}'` forgets the old one"
    )

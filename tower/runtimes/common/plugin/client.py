"""This module sends commands to the plugin inside a running agent process, over the socket that it listens on."""

import socket
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tower.core.events import Prompt
from tower.runtimes.base import BrokenRecord
from tower.runtimes.common.records import decode

_QUERY_TIMEOUT_S = 1.0
_STALE_SOCKET_AGE_S = 60
_MAX_REPLY_BYTES = 64 << 20


class PendingQuestion(msgspec.Struct):
    """A PendingQuestion is a question or a request for permission that a thread is waiting to have answered."""

    thread: str
    prompts: tuple[Prompt, ...]
    call: str | None = None


class PendingRetry(msgspec.Struct):
    """A PendingRetry is a failed model request that the runtime will send again. Its time is in milliseconds."""

    at: float
    error: str = ""


class PluginReply(msgspec.Struct):
    """A PluginReply is a plugin's answer to any command. Each command fills in only its own fields."""

    runtime: str = ""
    done: bool = False
    threads: dict[str, float] = {}
    """This maps each thread that the process has served to the time when it last did."""
    folders: list[str] = []
    """In these projects the plugin may have been loaded late, so it may not know all their threads."""
    questions: dict[str, PendingQuestion] = {}
    retries: dict[str, PendingRetry] = {}
    models: list[str] | None = None
    """These are the models that a child can be given, each as PROVIDER/NAME."""
    takes_messages: bool = False
    """A plugin of an earlier release leaves this out, and does not know the newer commands."""


_REPLY_DECODER = msgspec.json.Decoder(PluginReply)


class PluginClient:
    """A PluginClient talks to the plugins in all running processes of one runtime."""

    def __init__(self, folder: Path, runtime: str) -> None:
        self._folder = folder
        self._runtime = runtime
        self._socket_prefix = runtime[0]
        self._last_replies: dict[int, PluginReply] = {}

    def query_all(self) -> dict[int, PluginReply]:
        """Asks every process which threads it hosts, and returns the replies by pid. This blocks."""
        replies = {}
        for path in self._folder.glob(f"{self._socket_prefix}[0-9]*.sock"):
            with suppress(OSError, ValueError, BrokenRecord):
                pid = int(path.stem.removeprefix(self._socket_prefix))
                reply = self._query(path, pid)
                if reply and reply.runtime == self._runtime:
                    replies[pid] = reply
        self._last_replies = replies
        return replies

    def is_outdated(self, pid: int) -> bool:
        """Says whether the process still runs the plugin of an earlier release, by its last reply to `query_all`."""
        reply = self._last_replies.get(pid)
        return reply is not None and not reply.takes_messages

    def _query(self, path: Path, pid: int) -> PluginReply | None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_QUERY_TIMEOUT_S)
            try:
                connection.connect(str(path))
                connection.sendall(b'{"command":"hosted"}\n')
                with connection.makefile("rb") as stream:
                    return decode(_REPLY_DECODER, stream.readline())
            except TimeoutError:
                # The process is busy or frozen, so its last reply still holds.
                return self._last_replies.get(pid, PluginReply(self._runtime))
            except ConnectionRefusedError:
                # A process that was killed has left the socket behind, unless it is too new to be listening yet.
                if time.time() - path.stat().st_mtime > _STALE_SOCKET_AGE_S:
                    path.unlink()
                return None

    async def command(
        self, pid: int, command: str, timeout_s: float = _QUERY_TIMEOUT_S, **fields: object
    ) -> PluginReply | None:
        """Sends one command to one process. Returns None if the process does not answer."""
        import asyncio

        with suppress(OSError, ValueError, BrokenRecord):
            async with asyncio.timeout(timeout_s):
                path = self._folder / f"{self._socket_prefix}{pid}.sock"
                reader, writer = await asyncio.open_unix_connection(path, limit=_MAX_REPLY_BYTES)
                try:
                    writer.write(msgspec.json.encode({"command": command, **fields}) + b"\n")
                    return decode(_REPLY_DECODER, await reader.readline())
                finally:
                    writer.close()
        return None

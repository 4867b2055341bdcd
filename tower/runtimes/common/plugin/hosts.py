"""Talks to the plugin inside a running agent process, over the socket that it listens on."""

import asyncio
import socket
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tower.core.events import Prompt
from tower.runtimes.base import BrokenRecord
from tower.runtimes.common.records import decode

_BRIEF = 1.0
_LONGEST_REPLY = 64 << 20


class Question(msgspec.Struct):
    thread: str
    prompts: tuple[Prompt, ...]
    call: str | None = None


class Retry(msgspec.Struct):
    at: float
    error: str = ""


class Reply(msgspec.Struct):
    runtime: str = ""
    done: bool = False
    threads: dict[str, float] = {}
    """Those that it has served, and when last."""
    folders: list[str] = []
    """Projects that it serves, where it may have been loaded after their threads began."""
    questions: dict[str, Question] = {}
    retries: dict[str, Retry] = {}


_REPLY = msgspec.json.Decoder(Reply)


class Hosts:
    def __init__(self, folder: Path, runtime: str) -> None:
        self._folder, self._runtime = folder, runtime
        self._last: dict[int, Reply] = {}

    def query_all(self) -> dict[int, Reply]:
        """What each process with the plugin hosts, by pid. One that is busy or frozen is taken at its last word."""
        found = {}
        for path in self._folder.glob(f"{self._runtime[0]}[0-9]*.sock"):
            with suppress(OSError, ValueError, BrokenRecord), socket.socket(socket.AF_UNIX) as connection:
                pid = int(path.stem[1:])
                connection.settimeout(_BRIEF)
                try:
                    connection.connect(str(path))
                    connection.sendall(b'{"command":"hosted"}\n')
                    with connection.makefile("rb") as stream:
                        found[pid] = decode(_REPLY, stream.readline())
                except TimeoutError:
                    found[pid] = self._last.get(pid, Reply(self._runtime))
                except ConnectionRefusedError:
                    # Left by a process that was killed, unless it is so new that it does not listen yet.
                    if time.time() - path.stat().st_mtime > 60:
                        path.unlink()
        self._last = {pid: reply for pid, reply in found.items() if reply.runtime == self._runtime}
        return self._last

    async def command(self, pid: int, command: str, patience: float = _BRIEF, **fields: object) -> Reply | None:
        """None if the process does not answer."""
        with suppress(OSError, ValueError, BrokenRecord):
            async with asyncio.timeout(patience):
                path = self._folder / f"{self._runtime[0]}{pid}.sock"
                reader, writer = await asyncio.open_unix_connection(path, limit=_LONGEST_REPLY)
                try:
                    writer.write(msgspec.json.encode({"command": command, **fields}) + b"\n")
                    return decode(_REPLY, await reader.readline())
                finally:
                    writer.close()
        return None

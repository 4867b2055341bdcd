"""`tower bridge`, the far end of an SSH channel. It serves this machine on its standard streams, and opens no port."""

import asyncio
import codecs
import os
import signal
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import aclosing, suppress

import msgspec

from tower import config
from tower.core.errors import TowerError
from tower.fleet.local import Local
from tower.link import messages as msg
from tower.link import wire
from tower.paths import Paths

_ABANDONED = 900.0
"""Seconds without a word, after which the other end is taken to be gone."""
_LONGEST = 16 << 20


async def serve() -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(_LONGEST)
    # Nothing that is printed by accident may get among the frames.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), out
    )
    await _Bridge(asyncio.StreamWriter(transport, protocol, None, loop)).serve(reader)


class _Bridge:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._local = Local(os.environ, lambda words: writer.write(wire.frame(wire.ASIDE, msg.Said([words]))))
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._command: Process | None = None

    async def serve(self, reader: asyncio.StreamReader) -> None:
        self._writer.write(b"\n" + wire.MARKER + wire.identity() + b"\n")
        try:
            with suppress(TimeoutError, OSError, ValueError, msgspec.DecodeError):
                while found := await asyncio.wait_for(reader.readline(), _ABANDONED):
                    digits, _, body = found.strip().partition(b" ")
                    if body:
                        self._tasks[int(digits)] = asyncio.create_task(
                            self._answer(int(digits), msg.REQUEST.decode(body))
                        )
                    elif task := self._tasks.get(int(digits)):
                        task.cancel()
        finally:
            for task in (tasks := list(self._tasks.values())):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _send(self, number: int, reply: msg.Reply) -> None:
        self._writer.write(wire.frame(number, reply))
        await self._writer.drain()

    async def _answer(self, number: int, request: msg.Request) -> None:
        try:
            await self._reply(number, request)
        except TowerError as error:
            self._writer.write(wire.frame(number, msg.Failed.of(error)))
        except ConnectionError:
            pass
        except Exception as error:
            self._writer.write(wire.frame(number, msg.Failed(f"tower failed there: {error!r}")))
        finally:
            del self._tasks[number]
        self._writer.write(wire.frame(number))

    async def _reply(self, number: int, request: msg.Request) -> None:
        match request:
            case msg.Ping():
                await self._send(number, msg.Pong(time.time()))
            case msg.Recall():
                from tower.store import exports

                events = await self._local.recording(request.target)
                await self._send(number, msg.Recorded(await asyncio.to_thread(exports.dumps, events)))
            case msg.Run():
                await self._run(number, request)
            case msg.Typed():
                if self._command and (into := self._command.stdin):
                    into.write(request.text.encode()) if request.text else into.close()
                await self._send(number, msg.Said([]))
            case _:
                if msg.is_control(request) and (warning := config.load_or_fall_back(Paths(os.environ))[1]):
                    await self._send(wire.ASIDE, msg.Said([warning]))
                async with aclosing(self._local.replies(request)) as replies:
                    async for reply in replies:
                        await self._send(number, reply)

    async def _run(self, number: int, request: msg.Run) -> None:
        async def relay(stream: asyncio.StreamReader | None, is_error: bool) -> None:
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            while stream and (data := await stream.read(1 << 16)):
                await self._send(number, msg.Printed(decoder.decode(data), is_error))

        self._command = command = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-u", "-X", "utf8", "-m", "tower", "--as", request.host, *request.words,
            stdin=PIPE, stdout=PIPE, stderr=PIPE,
        )  # fmt: skip
        try:
            await asyncio.gather(relay(command.stdout, False), relay(command.stderr, True))
            await self._send(number, msg.Exited(await command.wait()))
        finally:
            if command.returncode is None:
                # As Ctrl-C would, so that a plan ends its tasks.
                with suppress(ProcessLookupError):
                    command.send_signal(signal.SIGINT)
                await command.communicate(b"")

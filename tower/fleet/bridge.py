"""This module is `tower bridge`, the far end of an SSH channel. It serves on its standard streams and opens no port."""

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
from tower.fleet.local import LocalHost
from tower.link import messages as msg
from tower.link import wire
from tower.paths import Paths

_IDLE_TIMEOUT_S = 900.0
"""After this long without a frame, the other end is taken to be gone."""
_MAX_REQUEST_BYTES = 16 << 20
_READ_CHUNK_BYTES = 1 << 16


async def serve() -> None:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(_MAX_REQUEST_BYTES)
    # Standard output is pointed at standard error, so that a stray print cannot get among the frames.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), out
    )
    await _BridgeServer(asyncio.StreamWriter(transport, protocol, None, loop)).serve(reader)


class _BridgeServer:
    """A _BridgeServer answers the requests that come over one SSH channel, each in a task of its own."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._local = LocalHost(os.environ, self._warn)
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._command: Process | None = None

    def _warn(self, words: str) -> None:
        self._writer.write(wire.frame(wire.WARNING_NUMBER, msg.TextReply([words])))

    async def serve(self, reader: asyncio.StreamReader) -> None:
        self._writer.write(b"\n" + wire.MARKER + wire.identity() + b"\n")
        try:
            with suppress(TimeoutError, OSError, ValueError, msgspec.DecodeError):
                while received := await asyncio.wait_for(reader.readline(), _IDLE_TIMEOUT_S):
                    digits, _, body = received.strip().partition(b" ")
                    number = int(digits)
                    if body:
                        self._tasks[number] = asyncio.create_task(self._answer(number, msg.REQUEST.decode(body)))
                    elif task := self._tasks.get(number):
                        task.cancel()
        finally:
            tasks = list(self._tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _send(self, number: int, reply: msg.Reply) -> None:
        self._writer.write(wire.frame(number, reply))
        await self._writer.drain()

    async def _answer(self, number: int, request: msg.Request) -> None:
        try:
            await self._dispatch(number, request)
        except TowerError as error:
            self._writer.write(wire.frame(number, msg.Failed.of(error)))
        except ConnectionError:
            pass
        except Exception as error:
            self._writer.write(wire.frame(number, msg.Failed(f"tower failed there: {error!r}")))
        finally:
            del self._tasks[number]
        self._writer.write(wire.frame(number))

    async def _dispatch(self, number: int, request: msg.Request) -> None:
        match request:
            case msg.Ping():
                await self._send(number, msg.Pong(time.time()))
            case msg.Recall():
                from tower.store import exports

                events = await self._local.recording(request.target)
                await self._send(number, msg.Recorded(await asyncio.to_thread(exports.dumps, events)))
            case msg.Run():
                await self._run_command(number, request)
            case msg.Typed():
                self._feed_command(request.text)
                await self._send(number, msg.TextReply([]))
            case _:
                if request.is_control:
                    _, config_warning = config.load_or_fall_back(Paths(os.environ))
                    if config_warning:
                        self._warn(config_warning)
                async with aclosing(self._local.replies(request)) as replies:
                    async for reply in replies:
                        await self._send(number, reply)

    def _feed_command(self, text: str) -> None:
        if self._command is None or self._command.stdin is None:
            return
        if text:
            self._command.stdin.write(text.encode())
        else:
            self._command.stdin.close()

    async def _run_command(self, number: int, request: msg.Run) -> None:
        async def relay(stream: asyncio.StreamReader | None, is_error: bool) -> None:
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            while stream and (data := await stream.read(_READ_CHUNK_BYTES)):
                await self._send(number, msg.Printed(decoder.decode(data), is_error))

        self._command = command = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-u", "-X", "utf8", "-m", "tower", "--as", request.host, *request.words,
            stdin=PIPE, stdout=PIPE, stderr=PIPE,
        )  # fmt: skip
        if request.stdin:
            self._feed_command(request.stdin)
            self._feed_command("")
        try:
            await asyncio.gather(relay(command.stdout, False), relay(command.stderr, True))
            await self._send(number, msg.Exited(await command.wait()))
        finally:
            if command.returncode is None:
                # SIGINT acts like Ctrl-C, so a plan gets to end its tasks.
                with suppress(ProcessLookupError):
                    command.send_signal(signal.SIGINT)
                await command.communicate(b"")

"""This module serves the programs that ask the gate on one lasting connection. See `docs/protocol.md`."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from itertools import count
from weakref import WeakValueDictionary

import msgspec

from tower import slices
from tower.core import events as ev
from tower.core.orders.types import Budget
from tower.core.text import line
from tower.daemon.hooks import HookHandler
from tower.host.changes import Observed
from tower.host.monitor import Monitor
from tower.journals import messages
from tower.journals.journal import VERSION
from tower.journals.messages import GateMessage
from tower.journals.reader import JournalReader
from tower.journals.runtime import ConnectedProgram, JournalRuntime, SdkRuntime
from tower.runtimes.base import BrokenRecord, HookAnswer, HookCall, UnknownRecord
from tower.runtimes.common.records import decode
from tower.system import processes

OPENING = b"gate"
MAX_MESSAGE_BYTES = 4 << 20
MAX_OPEN_ASKS = 100_000
_HEARTBEAT_S = 1.0
_CHUNK_BYTES = 1 << 15
"""Other connections get a turn after this much has been read from one."""
_REPORTS_PER_TURN = 8
"""The slots that so many reports have freed are handed on before more are read."""
_ENCODER = msgspec.json.Encoder()
_ID = re.compile(r"[A-Za-z0-9_.-]{1,128}")

log = logging.getLogger(__name__)


class _BadMessage(Exception):
    """A _BadMessage is raised for a line that the daemon does not act on. Its text is sent to the program."""


class _Numbered(msgspec.Struct):
    """A _Numbered is as much of a bad message as it takes to address the refusal."""

    id: int | None = None


async def serve(
    opening: bytes,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    monitor: Monitor,
    hooks: HookHandler,
    ready: asyncio.Event,
) -> None:
    """Serves a connection that began with `gate VERSION [RUNTIME]`, until the program hangs up."""
    words = opening.decode(errors="replace").split()
    runtime = monitor.built_in.get(words[2] if len(words) == 3 else SdkRuntime.name)
    if runtime is None or len(words) > 3 or words[1:2] != [str(VERSION)]:
        refusal = f"this daemon speaks version {VERSION}: open with the line `gate {VERSION}`"
        writer.write(_ENCODER.encode_lines([{"error": refusal}]))
        return
    await ProgramConnection(runtime, writer, monitor, hooks).serve(reader, ready)


class ProgramConnection:
    """A ProgramConnection takes the messages of one program. Each ask waits in a task of its own."""

    def __init__(
        self, runtime: JournalRuntime, writer: asyncio.StreamWriter, monitor: Monitor, hooks: HookHandler
    ) -> None:
        self._runtime = runtime
        self._writer = writer
        self._monitor = monitor
        self._hooks = hooks
        self._program = ConnectedProgram(processes.peer_pid(writer.get_extra_info("socket")), self._send_kill)
        self._process: ev.Process | None = None
        self._asks: dict[str, dict[str, asyncio.Task[None]]] = {}
        """This has an entry for each open thread, which holds its undecided asks by their calls."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._journals: dict[str, str] = {}
        self._unlogged_readers: dict[str, JournalReader] = {}
        self._kills: list[dict[str, str]] = []
        self._reports = count(1)
        self._new_thread_turn = asyncio.Lock()
        self._request_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def serve(self, reader: asyncio.StreamReader, ready: asyncio.Event) -> None:
        self._send({"version": VERSION})
        heartbeat = asyncio.create_task(self._beat(ready))
        try:
            if pid := self._program.pid:
                self._process = await asyncio.to_thread(processes.LocalMachine().process, pid, None, None)
            if self._monitor.model.orders:
                await ready.wait()
            async for text in self._lines(reader):
                await self._take_line(text)
        finally:
            heartbeat.cancel()
            self._hang_up()

    async def _beat(self, ready: asyncio.Event) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_S)
            if self._tasks or not ready.is_set():
                self._write(b"\n")

    async def _lines(self, reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
        """Yields each whole line. One that is too long is refused as soon as that is clear, and never kept."""
        unfinished = bytearray()
        is_too_long = False
        while chunk := await reader.read(_CHUNK_BYTES):
            for place, piece in enumerate(chunk.split(b"\n")):
                if place:
                    if unfinished.strip():
                        yield bytes(unfinished)
                    unfinished.clear()
                    is_too_long = False
                if not is_too_long:
                    unfinished += piece
                if len(unfinished) > MAX_MESSAGE_BYTES:
                    self._send({"error": f"a message may have at most {MAX_MESSAGE_BYTES} bytes"})
                    unfinished.clear()
                    is_too_long = True
            if len(chunk) == _CHUNK_BYTES:
                await asyncio.sleep(0)
            # A program that does not read its answers is not listened to either.
            await self._writer.drain()

    async def _take_line(self, text: bytes) -> None:
        try:
            message = decode(messages.MESSAGE_DECODER, text)
            self._check(message)
            if message.unlogged:
                await self._take_unlogged(message, text)
            elif message.type in messages.ASKS:
                await self._take_ask(message)
            else:
                await self._take_report(message)
        except BrokenRecord as error:
            self._send({**_address_of(text), "error": f"not a valid message: {line(str(error))}"})
        except _BadMessage as error:
            self._send({**_address_of(text), "error": str(error)})
        except UnknownRecord as error:
            self._send({"error": f"a journal has no lines of the type {line(str(error), 40)!r}"})
        except Exception as error:
            log.exception("a program's message was dropped after a failure")
            self._send({**_address_of(text), "error": f"the daemon failed on this ({error!r}); its log has more"})

    def _check(self, message: GateMessage) -> None:
        is_ask = message.type in messages.ASKS and not message.unlogged
        if not (is_ask or message.unlogged or message.type in messages.REPORTS):
            raise _BadMessage(f"the gate takes no message of the type {line(message.type, 40)!r}")
        if is_ask and message.id is None and not message.running:
            raise _BadMessage(f"a `{message.type}` needs an `id`, which its answer repeats")
        if message.type in ("request", "tool") and not _ID.fullmatch(message.call):
            raise _BadMessage("`call` must have 1 to 128 letters, digits, dots, dashes or underscores")
        if "\0" in message.log or "\0" in message.cwd:
            raise _BadMessage("a path cannot have a null character")
        known = self._monitor.tree.threads.get(message.thread)
        if known is None and isinstance(self._runtime, SdkRuntime) and not _ID.fullmatch(message.thread):
            raise _BadMessage("`thread` must have 1 to 128 letters, digits, dots, dashes or underscores")
        owner = self._runtime.programs.get(message.thread, self._program)
        if (known and known.runtime != self._runtime.name) or owner.pid != self._program.pid:
            raise _BadMessage(f"the thread {line(message.thread, 40)} belongs to another program")
        if is_ask and message.call in self._asks.get(message.thread, ()):
            raise _BadMessage("that step has been asked for already, and is still waiting")
        if is_ask and len(self._tasks) >= MAX_OPEN_ASKS:
            raise _BadMessage(f"at most {MAX_OPEN_ASKS} asks may wait on one connection")

    async def _take_ask(self, message: GateMessage) -> None:
        self._runtime.programs[message.thread] = self._program
        asks = self._asks.setdefault(message.thread, {})
        if message.running:
            # What is running must be counted before anything that follows it is decided.
            await self._decide(await self._translate(message))
            return
        task = asks[message.call] = asyncio.create_task(self._answer(message))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, message: GateMessage) -> None:
        assert message.id is not None
        try:
            if message.type == "thread":
                # Thousands may start at once. They take turns, so that they do not delay the threads that run.
                async with self._new_thread_turn:
                    await asyncio.sleep(0)
                    call = await self._translate(message)
                answer = await self._decide(call)
            else:
                async with self._turn_for(message):
                    answer = await self._decide(await self._translate(message))
        except Exception:
            # A fault of tower's must not become the program's.
            log.exception("a program's step was let through after a failure")
            answer = HookAnswer()
        self._asks.get(message.thread, {}).pop(message.call, None)
        self._send(messages.reply_to(message.id, answer))
        slices.note_answer_to_program()

    def _turn_for(self, message: GateMessage) -> AbstractAsyncContextManager[None]:
        """The gate looks at all of a thread's tickets whenever the thread changes, so like requests queue here."""
        if message.type != "request":
            return nullcontext()
        return self._request_turns.setdefault(f"{message.thread} {message.provider} {message.model}", asyncio.Lock())

    async def _take_report(self, message: GateMessage) -> None:
        if message.type == "end":
            self._forget(message.thread)
        elif message.type in messages.ENDS and (ask := self._asks.get(message.thread, {}).pop(message.call, None)):
            ask.cancel()
        await self._decide(await self._translate(message))
        if next(self._reports) % _REPORTS_PER_TURN == 0:
            await asyncio.sleep(0)

    async def _take_unlogged(self, message: GateMessage, text: bytes) -> None:
        thread = message.thread
        if thread in self._asks and thread not in self._unlogged_readers:
            self._unlogged_readers[thread] = JournalReader(thread, self._runtime.name)
        events = (self._unlogged_readers.get(thread) or JournalReader(thread, self._runtime.name)).read(text)
        call = await self._hooks.complete(self._runtime, HookCall(thread, events), self._program.pid, time.time())
        await self._decide(call)

    async def _translate(self, message: GateMessage) -> HookCall | None:
        if message.type == "thread":
            # A program may write the file only once the thread has been let in.
            self._journals[message.thread] = message.log
            message.log = ""
        elif not message.log and self._has_budget():
            # A program reports all else itself, so only a budget needs its journal sooner than the watcher reads it.
            message.log = self._journals.get(message.thread, "")
        now = time.time()
        call = messages.translate(message, self._runtime.name, self._monitor.tree, now)
        if call and self._process and message.type == "thread":
            call.events.append(ev.ProcessFound(call.thread, now, self._process, direct=True))
        if call and call.log:
            await self._monitor.logs.log_set.identify(self._runtime, call.thread, call.log)
        return call and await self._hooks.complete(self._runtime, call, self._program.pid, now)

    def _has_budget(self) -> bool:
        return any(isinstance(order, Budget) and order.source != "default" for order in self._monitor.model.orders)

    async def _decide(self, call: HookCall | None) -> HookAnswer:
        return await self._hooks.answer_program(self._runtime.name, call) if call else HookAnswer()

    def _forget(self, thread: str) -> None:
        for ask in self._asks.pop(thread, {}).values():
            ask.cancel()
        self._journals.pop(thread, None)
        self._unlogged_readers.pop(thread, None)
        if self._runtime.programs.get(thread) is self._program:
            del self._runtime.programs[thread]

    def _hang_up(self) -> None:
        """Frees the slots of the program's threads. If it lives and connects again, it says what is still running."""
        now = time.time()
        own = [thread for thread in self._asks if self._runtime.programs.get(thread) is self._program]
        for thread in list(self._asks):
            self._forget(thread)
        if own:
            self._monitor.driver.apply(Observed([ev.TurnYielded(thread, now) for thread in own]))

    def _send_kill(self, thread: str, advice: str) -> None:
        """The kills of a subtree go out together, so that a child knows of its own before its parent cancels it."""
        if not self._kills:
            asyncio.get_running_loop().call_soon(self._flush_kills)
        self._kills.append({"thread": thread, "killed": messages.kill_words(advice)})

    def _flush_kills(self) -> None:
        self._write(_ENCODER.encode_lines(self._kills))
        self._kills.clear()

    def _send(self, reply: dict[str, object]) -> None:
        self._write(_ENCODER.encode_lines([reply]))

    def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)


def _address_of(text: bytes) -> dict[str, object]:
    with suppress(BrokenRecord):
        if (number := decode(msgspec.json.Decoder(_Numbered), text).id) is not None:
            return {"id": number}
    return {}

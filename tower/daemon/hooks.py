"""Parks each hook call until the gate has decided its ticket."""

import asyncio
import logging
import os
import time
from dataclasses import replace
from typing import Any

from tower.core import events as ev
from tower.core.thread import Thread
from tower.core.tickets import Decision, Held, Refused, Ticket
from tower.host.scanner import Observer
from tower.ingest import real_paths
from tower.review.file_copies import FileCopier
from tower.runtimes.base import BrokenRecord, HookCall, Runtime
from tower.system import processes

HEARTBEAT = 5.0

log = logging.getLogger(__name__)


class Hooks:
    def __init__(self, observer: Observer, notes: dict[str, list[str]], copier: FileCopier) -> None:
        self._observer, self._gate, self._notes = observer, observer.gate, notes
        self._parked: dict[Ticket, tuple[str, asyncio.Future[Refused | None]]] = {}
        self._copier, self._open = copier, True

    def decided(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            if not isinstance(decision, Held) and (parked := self._parked.pop(decision.ticket, None)):
                parked[1].set_result(decision if isinstance(decision, Refused) else None)
        if decisions:
            self._observer.on_change()

    def release(self, runtime: str | None = None) -> None:
        """Lets go of one runtime's held threads, or for good, of all."""
        self._open = self._open and runtime is not None
        for ticket, (name, future) in list(self._parked.items()):
            if runtime in (None, name) and ticket in self._parked:
                del self._parked[ticket]
                future.set_result(None)
                self.decided(self._gate.withdraw(ticket, time.time()))

    async def answer(
        self, name: str, payload: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> bytes:
        runtime = self._observer.runtimes.get(name)
        if runtime is None or not self._open or (call := await self._translate(runtime, payload, writer)) is None:
            return b""
        ticket = self._ticket(call)
        refusal = await self._wait(runtime, ticket, reader, writer) if ticket else None
        if ticket is None or (ticket.files and not refusal):
            await self._copier.catch_up()
        notes = self._notes.pop(call.thread, []) if call.listens and not refusal else []
        return call.answer(refusal, "\n".join(notes))

    def _ticket(self, call: HookCall) -> Ticket | None:
        """With what only this machine knows of a tool call: its class by the user's rules, and real paths."""
        if call.ticket is None or (use := call.use) is None:
            return call.ticket
        touches = use.touches(call.cwd or self._observer.tree.threads[call.thread].cwd)
        files = tuple((real_paths.real(path), touch) for path, touch in touches if os.path.isabs(path))
        tool_class = self._observer.classifier.classify(use.tool, use.command, use.known_class)
        return replace(call.ticket, tool_class=tool_class, summary=use.summary, files=files)

    def _launcher(self, thread: str, writer: asyncio.StreamWriter, now: float) -> list[ev.Event]:
        """A plan's own log names a task's agent too late for the orders on the task to cover its first step."""
        threads, variable = self._observer.tree.threads, self._observer.plans.thread_variable
        is_known = thread in threads and (threads[thread].hooked_at or threads[thread].is_planned)
        if is_known or not self._observer.tree.select(_is_running_plan):
            return []
        task = processes.inherited(processes.peer(writer.get_extra_info("socket")), variable)
        return [ev.AgentLaunched(task, now, thread)] if task else []

    async def _translate(self, runtime: Runtime, payload: bytes, writer: asyncio.StreamWriter) -> HookCall | None:
        observer, client_pid = self._observer, processes.peer(writer.get_extra_info("socket"))
        try:
            process = await runtime.identify_caller(payload, observer.tree, processes.Machine(), client_pid)
            now = time.time()
            call = runtime.translate(payload, observer.tree, observer.attached_at(runtime.name), now)
        except BrokenRecord as error:
            log.warning("a %s hook sent a payload that makes no sense: %s", runtime.name, error)
            return None
        if call:
            observer.heard_at[runtime.name] = now
            # A new thread's log names its parent, and so the orders that cover it.
            if call.log:
                observer.log_set.notice(call.log, runtime)
            elif call.thread not in observer.tree.threads:
                await observer.log_set.identify(runtime, call.thread, None)
            seen = ev.ThreadDescribed(call.thread, now, runtime.name), ev.HookCalled(call.thread, now)
            found = [ev.ProcessFound(call.thread, now, process)] if process else []
            observer.emit([*seen, *found, *call.events, *self._launcher(call.thread, writer, now)])
        return call

    async def _wait(
        self, runtime: Runtime, ticket: Ticket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Refused | None:
        future: asyncio.Future[Refused | None] = asyncio.get_running_loop().create_future()
        self._parked[ticket] = runtime.name, future
        self.decided(self._gate.ask(ticket))
        if future.done():
            return future.result()
        if (held := self._gate.waiting.get(ticket)) and held.order is None:
            # The gate waits for the log, which for a database no watcher would report.
            await self._observer.poll_databases()
            self._observer.on_change()
        # The client sends nothing more, so a read returns only when the runtime has ended the hook.
        hangup = asyncio.ensure_future(reader.read(1))
        either: list[asyncio.Future[Any]] = [future, hangup]
        try:
            while not (future.done() or hangup.done()):
                writer.write(b" ")
                await asyncio.wait(either, timeout=HEARTBEAT, return_when=asyncio.FIRST_COMPLETED)
            return future.result() if future.done() else None
        finally:
            if not hangup.cancel():
                hangup.exception()
            if self._parked.pop(ticket, None):
                self.decided(self._gate.withdraw(ticket, time.time()))
                self._observer.on_change()


def _is_running_plan(thread: Thread) -> bool:
    return thread.is_planned and thread.in_turn

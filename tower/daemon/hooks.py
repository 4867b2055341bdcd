"""This module turns each hook call into events and a ticket, and keeps the call open until the gate has decided."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.effects import Effect
from tower.core.thread import Thread
from tower.core.tickets import Decision, Dismissed, Granted, Refused, Ticket
from tower.daemon import child_models
from tower.daemon.messages import MessageService
from tower.daemon.prompts import HeldPrompts
from tower.daemon.ticket_files import with_files
from tower.host.changes import HookGone, Observed
from tower.host.monitor import Monitor
from tower.journals.runtime import PlanRuntime
from tower.review.file_copies import FileCopier
from tower.runtimes.base import BrokenRecord, HookAnswer, HookCall, Runtime
from tower.runtimes.common.tool_call import ToolCall
from tower.system import processes

HEARTBEAT_S = 5.0
"""A held hook is sent a space this often. It uses the silent seconds in between to see whether its agent lives."""
_WORKERS = 4

_Result = TypeVar("_Result")

log = logging.getLogger(__name__)


class _OpenCall(NamedTuple):
    """An _OpenCall is a hook that waits for the decision on its ticket."""

    runtime: str
    decision: asyncio.Future[Decision]
    listens: bool


class OpenCalls:
    """OpenCalls are the hooks whose tickets are at the gate. Each is woken by the decision on its ticket."""

    def __init__(self) -> None:
        self._calls: dict[Ticket, _OpenCall] = {}

    def add(self, ticket: Ticket, runtime: str, listens: bool) -> asyncio.Future[Decision]:
        self._calls[ticket] = _OpenCall(runtime, asyncio.get_running_loop().create_future(), listens)
        return self._calls[ticket].decision

    def __contains__(self, ticket: Ticket) -> bool:
        return ticket in self._calls

    def take_effects(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, Decision):
                self.finish(effect)

    def finish(self, decision: Decision) -> bool:
        """Returns False if the call has had its decision already."""
        call = self._calls.pop(decision.ticket, None)
        if call and not call.decision.cancelled():
            call.decision.set_result(decision)
        return call is not None

    def held_requests(self) -> dict[str, bool]:
        """Says, of each thread that is held before a model request, whether that hook can carry a message."""
        return {ticket.thread: call.listens for ticket, call in self._calls.items() if ticket.step == "model"}

    def tickets(self, runtime: str | None) -> list[Ticket]:
        return [ticket for ticket, call in self._calls.items() if runtime in (None, call.runtime)]


class HookHandler:
    """A HookHandler takes a hook call from its payload to its answer. It reads files only off the event loop."""

    def __init__(
        self,
        monitor: Monitor,
        open_calls: OpenCalls,
        copier: FileCopier,
        messages: MessageService,
        prompts: HeldPrompts,
    ) -> None:
        self._monitor = monitor
        self._driver = monitor.driver
        self._tree = monitor.tree
        self._open_calls = open_calls
        self._copier = copier
        self._messages = messages
        self._prompts = prompts
        # Hooks have workers of their own, so that they never queue behind a scan or a git command.
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="hook")
        self._callers: set[str] = set()
        self._warnings: dict[str, str] = {}
        self._is_stopped = False

    async def answer(
        self, runtime_name: str, payload: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Writes the answer. An empty line means that tower has no opinion."""
        runtime = self._monitor.runtimes.get(runtime_name)
        client_pid = processes.peer_pid(writer.get_extra_info("socket"))
        call = await self._translate(runtime, payload, client_pid) if runtime else None
        if call is None:
            writer.write(b"\n")
            return
        self._callers.add(call.thread)
        with self._prompts.at_gate(call):
            decision = await self._decide(runtime_name, call, lambda due: _wait_while_connected(due, reader, writer))
        if call.prompt:
            with self._prompts.hold(runtime_name, call.prompt) as output:
                await _wait_while_connected(output, reader, writer)
            writer.write(output.result() + b"\n")
            return
        refusal = decision if isinstance(decision, Refused) else None
        if not refusal:
            await self._copier.wait_for(call.thread)
        answer = HookAnswer(refusal) if refusal or reader.at_eof() else await self._directions(call, reader.at_eof)
        writer.write(call.answer(answer) + b"\n")
        # A write to a hook that has gone fails at once.
        if isinstance(decision, Granted) and writer.is_closing():
            self._driver.apply(HookGone(decision.ticket, was_granted=True))

    async def answer_program(self, runtime_name: str, call: HookCall) -> HookAnswer:
        """Answers a completed call from a lasting connection. To cancel this takes the ticket or its grant back."""
        if call.log:
            self._callers.add(call.thread)
        decision = await self._decide(runtime_name, call, lambda due: due)
        if not isinstance(decision, Granted):
            return HookAnswer(decision if isinstance(decision, Refused) else None)
        try:
            await self._copier.wait_for(call.thread)
            return await self._directions(call, lambda: False)
        except asyncio.CancelledError:
            self._driver.apply(HookGone(decision.ticket, was_granted=True))
            raise

    async def _directions(self, call: HookCall, is_gone: Callable[[], bool]) -> HookAnswer:
        """Returns the answer to a hook that may go on. The note comes last, since it counts as delivered at once."""
        thread = self._tree.threads.get(call.thread)
        if thread is None:
            return HookAnswer()
        # A program's child asks for its own start, where any other is asked for by its parent.
        parent = self._tree.parent(thread) if thread.is_program else thread
        model = await child_models.for_child_of(parent, self._monitor) if parent and call.chooses_model else ""
        warning = self._new_warning(thread) if call.warns else ""
        note = await self._messages.take(thread, lambda: not is_gone()) if call.listens else ""
        return HookAnswer(None, note, model, warning)

    def _new_warning(self, thread: Thread) -> str:
        """Says why the thread's next step may be held, unless its pane was last told the same."""
        warning = self._monitor.model.hold_warning(thread)
        if warning == self._warnings.get(thread.id, ""):
            return ""
        self._warnings = {name: words for name, words in self._warnings.items() if name in self._tree.threads}
        self._warnings[thread.id] = warning
        return warning

    def release(self, runtime: str | None = None) -> None:
        """Lets go of one runtime's held hooks. Without a runtime it lets go of all, and holds no later one."""
        if runtime is None:
            self._is_stopped = True
        self._prompts.release(runtime)
        for ticket in self._open_calls.tickets(runtime):
            self._withdraw(ticket)

    def take_callers(self) -> set[str]:
        """Returns the threads that have called a hook since the last time."""
        callers = self._callers
        self._callers = set()
        return callers

    async def _translate(self, runtime: Runtime, payload: bytes, client_pid: int | None) -> HookCall | None:
        try:
            process = await runtime.identify_caller(payload, self._tree, processes.LocalMachine(), client_pid)
            now = time.time()
            call = runtime.translate(payload, self._tree, self._monitor.hooks.attached_at(runtime.name), now)
        except BrokenRecord as error:
            log.warning("a %s hook sent a malformed payload: %s", runtime.name, error)
            return None
        if call is None:
            return None
        if process:
            call = replace(call, events=[ev.ProcessFound(call.thread, now, process), *call.events])
        # A new thread's log names its parent, and so the orders that cover it.
        await self._monitor.logs.log_set.identify(runtime, call.thread, call.log)
        return await self.complete(runtime, call, client_pid, now)

    async def complete(self, runtime: Runtime, call: HookCall, client_pid: int | None, now: float) -> HookCall:
        """Returns the call with all that only this machine can add to it."""
        self._monitor.hooks.note_call(runtime.name, now)
        events: list[ev.Event] = [ev.HookCalled(call.thread, now), *call.events]
        known = self._tree.threads.get(call.thread)
        if not (known and known.is_program):
            events.insert(0, ev.ThreadDescribed(call.thread, now, runtime.name))
        has_parent = any(map(_is_programs_child, events))
        if not has_parent and (task := await self._task_that_launched(call.thread, client_pid)):
            events.append(ev.AgentLaunched(task, now, call.thread))
        # To load the price list or resolve paths takes a while. Only the hooks of a thread with no log need that.
        if any(isinstance(event, ev.TokensSpent | ev.FileWritten | ev.FileRead) for event in events):
            return replace(call, events=await self._in_worker(partial(self._monitor.logs.enrich, events)))
        return replace(call, events=self._monitor.logs.enrich(events))

    async def _task_that_launched(self, name: str, client_pid: int | None) -> str | None:
        """A plan's own log names a task's agent too late for the orders on the task to cover its first step."""
        thread = self._tree.threads.get(name)
        if (thread and (thread.hooked_at or thread.is_planned)) or not self._tree.select(_is_running_plan):
            return None
        return await self._in_worker(partial(processes.inherited, client_pid, PlanRuntime.thread_variable))

    async def _decide(
        self, runtime: str, call: HookCall, wait: Callable[[asyncio.Future[Decision]], Awaitable[object]]
    ) -> Decision | None:
        events, ticket = call.events, call.ticket
        if ticket is None:
            self._driver.apply(Observed(events))
            return None
        if call.tool_call:
            # The events go first, because the next hook of a sibling may need to know of this call.
            self._driver.apply(Observed(events))
            events = []
            ticket = await self._with_class_and_files(ticket, call.tool_call, call.cwd)
        if self._is_stopped:
            return None
        decision = self._open_calls.add(ticket, runtime, call.listens)
        try:
            self._driver.apply(Observed(events, ticket))
            if not decision.done():
                await wait(decision)
        except asyncio.CancelledError:
            # The ticket may have been granted since the cancellation was asked for.
            if ticket not in self._open_calls:
                self._driver.apply(HookGone(ticket, was_granted=True))
            raise
        finally:
            self._withdraw(ticket)
        return decision.result()

    async def _with_class_and_files(self, ticket: Ticket, tool_call: ToolCall, cwd: str | None) -> Ticket:
        """Adds a tool call's class by the user's rules, and the real paths of its files."""
        thread = self._tree.threads.get(ticket.thread)
        folder = cwd or (thread.cwd if thread else "")
        classifier = self._monitor.classifier

        def complete() -> Ticket:
            tool_class = classifier.classify(tool_call.tool, tool_call.command, tool_call.known_class)
            return with_files(replace(ticket, tool_class=tool_class, summary=tool_call.summary), tool_call, folder)

        return await self._in_worker(complete) if tool_call.command or tool_call.files else complete()

    async def _in_worker(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._workers, work)

    def _withdraw(self, ticket: Ticket) -> None:
        """Takes a ticket back from the gate, unless it has been decided."""
        if self._open_calls.finish(Dismissed(ticket)):
            self._driver.apply(HookGone(ticket))


async def _wait_while_connected(
    decision: asyncio.Future[Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    # The client sends nothing more, so a read returns only when the hook has ended.
    hangup = asyncio.ensure_future(reader.read(1))
    either: list[asyncio.Future[Any]] = [decision, hangup]
    try:
        while not (decision.done() or hangup.done()):
            writer.write(b" ")
            await asyncio.wait(either, timeout=HEARTBEAT_S, return_when=asyncio.FIRST_COMPLETED)
    finally:
        if not hangup.cancel():
            # This marks a connection error as seen.
            hangup.exception()


def _is_programs_child(event: ev.Event) -> bool:
    """Such a thread is below any task that its parent is below, and thousands may start at once."""
    return isinstance(event, ev.ThreadDescribed) and bool(event.is_program and event.parent)


def _is_running_plan(thread: Thread) -> bool:
    return thread.is_planned and thread.in_turn

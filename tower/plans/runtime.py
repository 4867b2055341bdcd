"""This module presents running plans to the rest of tower as one more runtime."""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tower import hook_client
from tower.core import events as ev
from tower.core.control import HookStatus
from tower.core.text import line
from tower.core.tickets import Step, Ticket
from tower.core.tree import Tree
from tower.plans import journal
from tower.runtimes.base import (
    BrokenRecord,
    Edit,
    HookAnswer,
    HookCall,
    Log,
    Machine,
    Memo,
    ProcessEvidence,
    ProcessScan,
    Reader,
    Runtime,
    Transcript,
)
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.records import decode, first_line, lines, loose, text_at
from tower.runtimes.common.settings import Limit
from tower.runtimes.common.tool_call import ToolCall


class GateRequest(msgspec.Struct):
    """A GateRequest is the payload of the hook call that a running plan makes before or after a task's step."""

    log: str
    plan: str
    task: str
    step: Step | None
    """None says that the task's last step is over."""
    call: str = ""
    command: str = ""
    cwd: str = ""


_REQUEST_DECODER = msgspec.json.Decoder(GateRequest)


class PlanRuntime(Runtime):
    """A PlanRuntime is the runtime of `tower run`. Its log is the journal, and it asks the gate before each step."""

    name = "plan"
    title = "tower run"
    tested = (str(journal.VERSION),)
    variables = ()
    thread_variable = "TOWER_TASK"
    loads_hooks_live = True
    on_attach = ""

    def hook_status(self, listening_at: float | None) -> HookStatus:
        return HookStatus(self.name, self.title, True, 0.0, listening_at, True, built_in=True)

    def folders(self) -> list[Path]:
        return [self.paths.plans]

    def is_log(self, path: Path) -> bool:
        return path.name == journal.FILE_NAME

    def identify(self, path: Path) -> Log | None:
        try:
            plan = decode(journal.ENTRY_DECODER, first_line(path))
        except BrokenRecord:
            return None
        about = ev.ThreadDescribed(
            plan.thread, plan.at, self.name, None, line(plan.label, 80), cwd=plan.cwd, planned_wave=0
        )
        return Log(path, plan.thread, about, plan.thread)

    def reader(self, log: Log, ledger: Ledger) -> Reader:
        return journal.JournalReader(log.key, self.name)

    def guests(self, log: Log) -> set[str]:
        return {thread for text in lines(log.path) if (thread := text_at(loose(text), "thread"))}

    def has_transcript(self, log: Log, thread: str) -> bool:
        return True

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        from tower.plans.transcriber import JournalTranscriber
        from tower.runtimes.common.transcript import FileTranscript

        return FileTranscript(log, lambda: JournalTranscriber(log, thread or log.about.thread, brief))

    def scan_processes(self, machine: Machine) -> ProcessScan:
        holders = ((path, pid) for path, pid in machine.holders(self.folders()) if self.is_log(path))
        return ProcessScan({path.parent.name: ProcessEvidence(pid) for path, pid in holders}, complete=True)

    async def ask(self, request: GateRequest) -> str:
        """Waits for the gate. Returns the reason if it refuses, or else an empty string, as it does with no daemon."""
        pipe = asyncio.subprocess.PIPE
        arguments = self.name, self.paths.state, self.paths.socket
        client = await asyncio.create_subprocess_exec(
            sys.executable,
            "-I",
            "-S",
            hook_client.__file__,
            *arguments,
            stdin=pipe,
            stdout=pipe,
            start_new_session=True,
        )
        try:
            answer, _ = await client.communicate(msgspec.json.encode(request))
            return answer.decode(errors="replace")
        finally:
            if client.returncode is None:
                client.kill()
                await client.wait()

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        request = decode(_REQUEST_DECODER, payload)
        events: list[ev.Event] = [
            ev.ThreadDescribed(request.task, now, parent=request.plan),
            ev.HookCalled(request.plan, now),
        ]
        if request.step is None:
            return HookCall(
                request.task, [*events, ev.ToolEnded(request.task, now, request.call)], log=Path(request.log)
            )
        ticket = Ticket(request.task, request.step, now, request.call, replaces_stand_in=False)
        tool_call = ToolCall(line(request.command), command=request.command) if request.command else None
        return HookCall(
            request.task, events, ticket, Path(request.log), answer=_answer, tool_call=tool_call, cwd=request.cwd
        )

    # This runtime is a part of tower, so there is nothing to install.

    def attach(self, memo: Memo) -> list[Edit]:
        return []

    def detach(self, memo: Memo) -> list[Edit]:
        return []

    def limits(self, project: Path) -> Iterator[Limit]:
        return iter(())


def _answer(answer: HookAnswer) -> bytes:
    return answer.refusal.reason.encode() if answer.refusal else b""

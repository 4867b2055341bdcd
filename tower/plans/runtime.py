"""To the rest of tower a running plan is one more runtime: it writes a log, and asks the gate before each step."""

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
    HookCall,
    Log,
    Machine,
    Memo,
    ProcessEvidence,
    ProcessScan,
    Reader,
    Runtime,
)
from tower.runtimes.common.records import decode, first_line
from tower.runtimes.common.settings import Limit
from tower.runtimes.common.uses import Use


class Ask(msgspec.Struct):
    log: str
    plan: str
    task: str
    step: Step | None
    """None says that the task's last step is over."""
    call: str = ""
    command: str = ""
    cwd: str = ""


_ASK = msgspec.json.Decoder(Ask)


class PlanRuntime(Runtime):
    name = "plan"
    title = "tower run"
    tested = (str(journal.VERSION),)
    variables = ()
    thread_variable = "TOWER_TASK"
    loads_hooks_live = True
    on_attach = ""

    def reach(self, listening_at: float | None) -> HookStatus:
        return HookStatus(self.name, self.title, True, 0.0, listening_at, True, built_in=True)

    def folders(self) -> list[Path]:
        return [self.paths.plans]

    def is_log(self, path: Path) -> bool:
        return path.name == journal.NAME

    def identify(self, path: Path) -> Log | None:
        try:
            plan = decode(journal.ENTRY, first_line(path))
        except BrokenRecord:
            return None
        about = ev.ThreadDescribed(
            plan.thread, plan.at, self.name, None, line(plan.label, 80), cwd=plan.cwd, planned_wave=0
        )
        return Log(path, plan.thread, about, plan.thread)

    def reader(self, log: Log) -> Reader:
        return journal.JournalReader(log.key, self.name)

    def scan_processes(self, machine: Machine) -> ProcessScan:
        holders = ((path, pid) for path, pid in machine.holders(self.folders()) if self.is_log(path))
        return ProcessScan({path.parent.name: ProcessEvidence(pid) for path, pid in holders}, complete=True)

    async def ask(self, asked: Ask) -> str:
        """Waits for the gate. Returns the reason if it refuses, and nothing at once if no daemon runs."""
        pipe, place = asyncio.subprocess.PIPE, (self.name, self.paths.state, self.paths.socket)
        client = await asyncio.create_subprocess_exec(
            sys.executable, "-I", "-S", hook_client.__file__, *place, stdin=pipe, stdout=pipe, start_new_session=True
        )
        try:
            return (await client.communicate(msgspec.json.encode(asked)))[0].decode(errors="replace")
        finally:
            if client.returncode is None:
                client.kill()
                await client.wait()

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        asked = decode(_ASK, payload)
        events: list[ev.Event] = [
            ev.ThreadDescribed(asked.task, now, parent=asked.plan),
            ev.HookCalled(asked.plan, now),
        ]
        if asked.step is None:
            return HookCall(asked.task, [*events, ev.ToolEnded(asked.task, now, asked.call)], log=Path(asked.log))
        ticket = Ticket(asked.task, asked.step, now, asked.call, embodies=False)
        use = Use(line(asked.command), command=asked.command) if asked.command else None
        return HookCall(
            asked.task, events, ticket, Path(asked.log), use=use, cwd=asked.cwd,
            answer=lambda refusal, note: refusal.reason.encode() if refusal else b"",
        )  # fmt: skip

    # It is a part of tower, so there is nothing to install.

    def attach(self, memo: Memo) -> list[Edit]:
        return []

    def detach(self, memo: Memo) -> list[Edit]:
        return []

    def limits(self, project: Path) -> Iterator[Limit]:
        return iter(())

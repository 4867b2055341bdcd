"""The log of one run. Tower reads it as it reads an agent's, which is how a plan comes to be in the live tree."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tower.core import events as ev
from tower.core.text import line, prose
from tower.runtimes.base import UnknownRecord
from tower.runtimes.common.records import decode

NAME = "run.jsonl"
VERSION = 1


class Entry(Struct, omit_defaults=True):
    """`type` is plan, task, start, step, step_end, check, agent or end."""

    type: str
    thread: str
    at: float = 0.0
    version: int = 0
    label: str = ""
    text: str = ""
    """A prompt, a command or a reason."""
    cwd: str = ""
    wave: int = 0
    call: str = ""
    waits: bool = False
    exit_code: int | None = None
    agent: str = ""
    outcome: ev.Outcome = "done"


ENTRY = msgspec.json.Decoder(Entry)


class Journal:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True)
        self.folder, self.path = folder, folder / NAME
        # It stays open for the whole run: that is the evidence of which process runs the plan.
        self._file = self.path.open("ab", buffering=0)

    def write(self, entry: Entry) -> None:
        entry.at = time.time()
        # It only feeds the tree, so a full disk is left for the tasks themselves to fail on.
        with suppress(OSError, UnicodeError):
            self._file.write(msgspec.json.encode(entry) + b"\n")

    def close(self) -> None:
        self._file.close()


class JournalReader:
    def __init__(self, plan: str, runtime: str) -> None:
        self._plan, self._runtime = plan, runtime
        self.version: str | None = None

    def read(self, data: bytes) -> list[ev.Event]:
        entry = decode(ENTRY, data)
        thread, at = entry.thread, entry.at
        match entry.type:
            case "plan":
                self.version = str(entry.version)
                return [ev.TurnStarted(thread, at), ev.ToolStarted(thread, at, "tasks", "run the tasks", "wait")]
            case "task":
                about = self._runtime, self._plan, line(entry.label, 80), prose(entry.text), entry.cwd
                return [ev.ThreadDescribed(thread, at, *about, planned_wave=entry.wave)]
            case "start":
                return [ev.ThreadDescribed(thread, at, cwd=entry.cwd), ev.TurnStarted(thread, at)]
            case "step":
                role: ev.Role = "wait" if entry.waits else "work"
                return [ev.ToolStarted(thread, at, entry.call, line(entry.text), role, entry.text)]
            case "step_end":
                return [ev.ToolEnded(thread, at, entry.call, f"exit {entry.exit_code}")]
            case "check":
                return [ev.CheckRan(thread, at, line(entry.text), entry.exit_code)]
            case "agent":
                return [ev.AgentLaunched(thread, at, entry.agent)]
            case "end":
                error = prose(entry.text) if entry.outcome == "failed" else ""
                return [ev.TurnEnded(thread, at, entry.outcome, line(entry.text), error=error)]
        raise UnknownRecord(entry.type)

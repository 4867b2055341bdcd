"""This module writes and reads the log of a plan's run. Tower follows it like an agent's log, so the plan has rows."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tower.core import events as ev
from tower.core.text import line, prose
from tower.runtimes.base import UnknownRecord
from tower.runtimes.common.records import decode

FILE_NAME = "run.jsonl"
VERSION = 2
_COMMAND_RUNS_ON = "a task's shell command cannot be held, and runs on to its end"


class JournalEntry(Struct, omit_defaults=True):
    """A JournalEntry is one line of a journal.

    Its type is plan, task, start, step, step_end, check, agent or end, and since version 2 also retry.
    """

    type: str
    thread: str
    at: float = 0.0
    version: int = 0
    label: str = ""
    text: str = ""
    """This is the plan's file, a prompt, a command or a reason, depending on the type."""
    cwd: str = ""
    wave: int = 0
    call: str = ""
    waits: bool = False
    exit_code: int | None = None
    output: tuple[int, int] = (0, 0)
    """What a step printed lies between these offsets in its task's file."""
    agent: str = ""
    outcome: ev.Outcome = "done"
    printed: str = ""
    """This is the end of what the command printed on which a task failed."""
    trouble: ev.Trouble | None = None
    """A retry has this if the provider refused, and then it does not count as one of the task's `retries`."""
    is_command: bool = False

    @property
    def true_outcome(self) -> ev.Outcome:
        """Version 1 wrote a task that was skipped as killed."""
        return "skipped" if self.outcome == "killed" and self.text.startswith("skipped: ") else self.outcome


ENTRY_DECODER = msgspec.json.Decoder(JournalEntry)


class Journal:
    """A Journal is the log file of one run of a plan, open for writing."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True)
        self.folder = folder
        self.path = folder / FILE_NAME
        # The file stays open for the whole run, because that shows which process runs the plan.
        self._file = self.path.open("ab", buffering=0)

    def write(self, entry: JournalEntry) -> None:
        entry.at = time.time()
        # The journal only feeds the tree, so a full disk must not stop the run here.
        with suppress(OSError, UnicodeError):
            self._file.write(msgspec.json.encode(entry) + b"\n")

    def close(self) -> None:
        self._file.close()


def read_all(path: Path) -> list[JournalEntry]:
    """Returns the entries of a journal. A line that a crash or a full disk has torn is left out."""
    entries = []
    with suppress(OSError):
        for text in path.read_bytes().splitlines():
            with suppress(msgspec.DecodeError):
                entries.append(ENTRY_DECODER.decode(text))
    return entries


class JournalReader:
    """A JournalReader turns the lines of a journal into events."""

    def __init__(self, plan: str, runtime: str) -> None:
        self._plan = plan
        self._runtime = runtime
        self.version: str | None = None

    def read(self, data: bytes) -> list[ev.Event]:
        entry = decode(ENTRY_DECODER, data)
        thread, at = entry.thread, entry.at
        match entry.type:
            case "plan":
                self.version = str(entry.version)
                return [ev.TurnStarted(thread, at), ev.ToolStarted(thread, at, "tasks", "run the tasks", "wait")]
            case "task":
                described = ev.ThreadDescribed(
                    thread,
                    at,
                    self._runtime,
                    parent=self._plan,
                    label=line(entry.label, 80),
                    task=prose(entry.text),
                    cwd=entry.cwd,
                    planned_wave=entry.wave,
                    hold_cost=_COMMAND_RUNS_ON if entry.is_command else None,
                )
                return [described]
            case "start":
                return [ev.ThreadDescribed(thread, at, cwd=entry.cwd), ev.TurnStarted(thread, at)]
            case "step":
                role: ev.Role = "wait" if entry.waits else "work"
                return [ev.ToolStarted(thread, at, entry.call, line(entry.text), role, entry.text)]
            case "step_end":
                return [
                    ev.ToolEnded(
                        thread, at, entry.call, "failed" if entry.exit_code is None else f"exit {entry.exit_code}"
                    )
                ]
            case "retry":
                return [ev.RequestRetried(thread, at, prose(entry.text))]
            case "check":
                return [ev.CheckRan(thread, at, line(entry.text), entry.exit_code)]
            case "agent":
                return [ev.AgentLaunched(thread, at, entry.agent)]
            case "end":
                error = prose(f"{entry.text}\n{entry.printed}", 8000) if entry.outcome == "failed" else ""
                reason = line(entry.text.removeprefix("skipped: "))
                return [ev.TurnEnded(thread, at, entry.true_outcome, reason, error=error)]
        raise UnknownRecord(entry.type)

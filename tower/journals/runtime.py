"""This module presents running plans, and programs on the SDK, to the rest of tower as runtimes.

The two differ only in their names, in where their journals lie, and in how their processes are found.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.control import HookStatus
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.journals import journal
from tower.runtimes.base import (
    BrokenRecord,
    Command,
    Edit,
    HookCall,
    Log,
    Machine,
    Memo,
    ModelChoice,
    ProcessEvidence,
    ProcessScan,
    Reader,
    Runtime,
    Transcript,
)
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.records import decode, first_line, lines, loose, plain_path, text_at
from tower.runtimes.common.settings import Limit

_PROCESS_FOLDER = re.compile(r"(\d{1,12})-(\d{1,9})")
_SUFFIX = ".jsonl"
_START_TIME_SLACK_S = 2.0
"""A process's start time is only known to about a second."""


class ConnectedProgram(NamedTuple):
    """A ConnectedProgram is the process at the other end of a connection to the gate."""

    pid: int | None
    kill: Callable[[str, str], None]
    """This takes the id of a thread, and the advice for its parent."""


class JournalRuntime(Runtime):
    """A JournalRuntime is a runtime whose programs write a journal, and ask the gate on a connection of their own."""

    tested = (str(journal.VERSION),)
    variables = ()
    loads_hooks_live = True
    on_attach = ""
    lines_per_step = 6
    """A step is this short so that it fits between a program's answer and its next ask."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.programs: dict[str, ConnectedProgram] = {}
        """In the daemon, this gives the program of each open thread that has asked the gate."""

    def hook_status(self, listening_at: float | None) -> HookStatus:
        return HookStatus(self.name, self.title, True, 0.0, listening_at, True, built_in=True)

    def reader(self, log: Log, ledger: Ledger) -> Reader:
        from tower.journals.reader import JournalReader

        return JournalReader(log.key, self.name)

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        from tower.journals.transcriber import JournalTranscriber
        from tower.runtimes.common.transcript import FileTranscript

        return FileTranscript(log, lambda: JournalTranscriber(log, thread or log.about.thread, brief))

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        """These programs call no hooks. `daemon/programs.py` takes their messages."""
        return None

    # These runtimes are a part of tower, so there is nothing to install.

    def attach(self, memo: Memo) -> list[Edit]:
        return []

    def detach(self, memo: Memo) -> list[Edit]:
        return []

    def limits(self, project: Path) -> Iterator[Limit]:
        return iter(())


class PlanRuntime(JournalRuntime):
    """A PlanRuntime is the runtime of `tower run`. One journal holds a whole run, with all its tasks."""

    name = "plan"
    title = "tower run"
    thread_variable = "TOWER_TASK"

    def folders(self) -> list[Path]:
        return [self.paths.plans]

    def is_log(self, path: Path) -> bool:
        return path.name == journal.FILE_NAME

    def identify(self, path: Path) -> Log | None:
        if (plan := _header(path)) is None:
            return None
        about = ev.ThreadDescribed(
            plan.thread, plan.at, self.name, None, line(plan.label, 80), cwd=plan.cwd, planned_wave=0
        )
        return Log(path, plan.thread, about, plan.thread)

    def guests(self, log: Log) -> set[str]:
        return {thread for text in lines(log.path) if (thread := text_at(loose(text), "thread"))}

    def has_transcript(self, log: Log, thread: str) -> bool:
        return True

    def scan_processes(self, machine: Machine) -> ProcessScan:
        holders = ((path, pid) for path, pid in machine.holders(self.folders()) if self.is_log(path))
        return ProcessScan({path.parent.name: ProcessEvidence(pid) for path, pid in holders}, complete=True)

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        """Only a run that began under an earlier release calls hooks."""
        from tower.journals import messages

        call = messages.translate(messages.from_plan_hook(payload), self.name, tree, now)
        return call and replace(call, answer=messages.answer_plan_hook)


class SdkRuntime(JournalRuntime):
    """An SdkRuntime is the runtime of the user's own programs. A process has a folder, and a thread a file."""

    name = "sdk"
    title = "tower's SDK"
    thread_variable = "TOWER_THREAD"
    archivable = True

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.home = self.paths.sdk
        self._ended_folders: set[str] = set()

    @cached_property
    def archive(self) -> Path:
        """It has no profiles, and its archive must be found again after the state folder has moved."""
        return self.paths.archive / self.name

    def folders(self) -> list[Path]:
        return [self.paths.sdk]

    def is_log(self, path: Path) -> bool:
        return plain_path(path).name.endswith(_SUFFIX)

    def identify(self, path: Path) -> Log | None:
        from tower.journals.reader import thread_described

        header = _header(path)
        if header is None or header.type != "thread" or not header.thread:
            return None
        return Log(path, header.thread, thread_described(header, self.name), header.parent or header.thread)

    def scan_processes(self, machine: Machine) -> ProcessScan:
        """A connection names its process for certain. Without one, the name of a journal's folder does."""
        evidence: dict[str, ProcessEvidence] = {}
        for folder in set(_names_in(self.paths.sdk)) - self._ended_folders:
            if named := _PROCESS_FOLDER.fullmatch(folder):
                found = ProcessEvidence(int(named[2]), direct=True, started_by=float(named[1]))
                if machine.process(found.pid, found.started_by, None):
                    evidence |= {name.removesuffix(_SUFFIX): found for name in _names_in(self.paths.sdk / folder)}
                else:
                    self._ended_folders.add(folder)
        programs = self.programs.copy()
        by_pid = {pid: ProcessEvidence(pid, direct=True) for pid in {each.pid for each in programs.values()} if pid}
        evidence |= {thread: by_pid[program.pid] for thread, program in programs.items() if program.pid}
        return ProcessScan(evidence, by_swarm=False, complete=True)

    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        """A process is a thread's command only if it began during one of its tool calls, and has no threads itself.

        All the subprocesses of a program may inherit one thread's id, so the text of the command counts for more.
        """
        if any(program.pid == command.pid for program in self.programs.copy().values()):
            return set()
        latest_start = command.started + _START_TIME_SLACK_S
        calls = [(each.id, call) for each in threads for call in each.open_calls() if call.started <= latest_start]
        if not calls:
            return set()
        arguments = command.arguments()
        spellings = {_unquoted(" ".join(arguments)), *(_unquoted(script) for script in arguments[2:3])}
        by_text = {name for name, call in calls if call.command and _unquoted(call.command) in spellings}
        by_variable = {name for name, _ in calls} & {command.variable(self.thread_variable)}
        return by_text & by_variable or by_text or by_variable

    async def interrupt(self, thread: Thread, advice: str) -> bool:
        if program := self.programs.get(thread.id):
            program.kill(thread.id, advice)
        return program is not None

    def can_tell(self, thread: Thread) -> bool:
        return False

    async def child_model(self, wanted: str, parent: Thread) -> ModelChoice:
        return ModelChoice(wanted, "a program on the SDK is offered the model, and decides itself whether to use it")


def load(environ: Mapping[str, str]) -> dict[str, JournalRuntime]:
    """Returns the runtimes that are a part of tower, by name."""
    return {runtime.name: runtime for runtime in (PlanRuntime(environ), SdkRuntime(environ))}


def _header(path: Path) -> journal.JournalEntry | None:
    with suppress(BrokenRecord):
        return decode(journal.ENTRY_DECODER, first_line(path))
    return None


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _unquoted(script: str) -> str:
    """A program may run a command through a shell or as a list of words, so quotes and spaces do not count."""
    return re.sub(r"[\s'\"\\]", "", script)

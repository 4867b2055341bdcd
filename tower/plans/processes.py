"""This module finds the agent among a task's processes, and ends those processes after a run."""

import os
from collections.abc import Container
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from tower.core.detached_thread import DetachedThread
from tower.core.text import prose
from tower.runtimes.base import BrokenRecord, Log, Runtime, UnknownRecord
from tower.runtimes.common.records import READ_ERRORS, lines
from tower.system import processes, signals

_FIRST_PROMPT_WITHIN_LINES = 50
_MAX_ENDING_ROUNDS = 5


def agents_in_process(pid: int, runtime: Runtime) -> list[str]:
    """Returns the threads that this process, or one below it, hosts."""
    with suppress(OSError, psutil.Error):
        # A runtime with a database places only the threads that it has read there.
        for database in runtime.databases():
            database.changes()
    with suppress(psutil.Error):
        members = {member.pid for member in processes.with_descendants(psutil.Process(pid))}
        scan = runtime.scan_processes(processes.LocalMachine())
        return [thread for thread, evidence in scan.evidence.items() if evidence.pid in members]
    return []


def agents_by_prompt(folder: Path, prompt: str, since: float, runtime: Runtime) -> list[str]:
    """Returns the root thread whose log began in this folder with this prompt, if there is exactly one.

    This finds an agent that started and ended between two scans of the processes.
    """
    found = []
    with suppress(*READ_ERRORS):
        for path in runtime.logs():
            log = runtime.identify(path) if path.stat().st_mtime >= since - 1 else None
            is_new_root = log and log.swarm == log.about.thread and log.about.at >= since - 1
            if (
                log
                and is_new_root
                and _folder_and_first_prompt(log, runtime) == (os.path.realpath(folder), prose(prompt))
            ):
                found.append(log.swarm)
    return found if len(found) == 1 else []


def _folder_and_first_prompt(log: Log, runtime: Runtime) -> tuple[str, str]:
    root = DetachedThread(log.swarm, log.about.at)
    reader = runtime.reader(log, runtime.ledger)
    root.add([log.about])
    for text in islice(lines(log.path), _FIRST_PROMPT_WITHIN_LINES):
        with suppress(BrokenRecord, UnknownRecord):
            root.add(reader.read(text))
    return os.path.realpath(root.thread.cwd), root.thread.task


def end_all(variable: str, tasks: Container[str]) -> None:
    """Ends every process in whose environment `variable` names one of these tasks, and all below it.

    A process group would not do, because agents start their commands in sessions of their own.
    """
    # This is repeated until none is left, since a process may start another while it is being ended.
    for _ in range(_MAX_ENDING_ROUNDS):
        marked = [command.process for command in processes.commands() if command.variable(variable) in tasks]
        members = {member for process in marked for member in processes.with_descendants(process) if _may_end(member)}
        if not members:
            return
        signals.end(list(members))


def end_tree(pid: int) -> None:
    with suppress(psutil.Error):
        signals.end([member for member in processes.with_descendants(psutil.Process(pid)) if _may_end(member)])


def _may_end(process: psutil.Process) -> bool:
    """Spares this process and tower's daemon. An agent's hook may have restarted that, and other swarms need it."""
    with suppress(psutil.Error):
        return process.pid != os.getpid() and process.cmdline()[-2:] != ["-m", "tower.daemon"]
    return True

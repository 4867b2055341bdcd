"""A task's processes: finding the agent among them, and leaving none behind."""

import os
from collections.abc import Container
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from tower.core.text import prose
from tower.core.thread import Thread
from tower.runtimes.base import BrokenRecord, Log, Runtime, UnknownRecord
from tower.runtimes.common.records import READ_ERRORS, lines
from tower.system import processes, signals

_OPENING = 50
"""Lines of a log within which its first prompt comes."""


def agents_of(pid: int, runtime: Runtime) -> list[str]:
    """The threads that this process, or one below it, hosts."""
    with suppress(OSError, psutil.Error):
        for database in runtime.databases():
            database.changes()
    with suppress(psutil.Error):
        family = {member.pid for member in processes.family(psutil.Process(pid))}
        return [
            thread
            for thread, seen in runtime.scan_processes(processes.Machine()).evidence.items()
            if seen.pid in family
        ]
    return []


def agents_in(folder: Path, prompt: str, since: float, runtime: Runtime) -> list[str]:
    """For an agent that came and went between two looks: the one root whose log began there with that prompt."""
    found = []
    with suppress(*READ_ERRORS):
        for path in runtime.logs():
            log = runtime.identify(path) if path.stat().st_mtime >= since - 1 else None
            is_new_root = log and log.swarm == log.about.thread and log.about.at >= since - 1
            if log and is_new_root and _opening(log, runtime) == (os.path.realpath(folder), prose(prompt)):
                found.append(log.swarm)
    return found if len(found) == 1 else []


def _opening(log: Log, runtime: Runtime) -> tuple[str, str]:
    """Its folder and its first prompt."""
    thread, reader = Thread(log.swarm, log.about.at), runtime.reader(log)
    thread.apply(log.about)
    for text in islice(lines(log.path), _OPENING):
        with suppress(BrokenRecord, UnknownRecord):
            for event in reader.read(text):
                thread.apply(event)
    return os.path.realpath(thread.cwd), thread.task


def end_all(variable: str, tasks: Container[str]) -> None:
    """Agents start their commands in sessions of their own, so these are found by the mark in their environment."""
    # Again until none is left, since one may start another while it is being ended.
    for _ in range(5):
        marked = [command.process for command in processes.commands() if command.variable(variable) in tasks]
        family = {member for process in marked for member in processes.family(process) if _is_no_daemon(member)}
        if not family:
            return
        signals.end(list(family))


def _is_no_daemon(process: psutil.Process) -> bool:
    """A hook of the task's agent may be restarting tower's daemon just now, and other swarms depend on that."""
    with suppress(psutil.Error):
        return process.pid != os.getpid() and process.cmdline()[-2:] != ["-m", "tower.daemon"]
    return True

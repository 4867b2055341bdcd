"""A task's processes: finding the agent among them, and leaving none behind."""

import os
from collections.abc import Container
from contextlib import suppress

import psutil

from tower.runtimes.base import Runtime
from tower.system import processes, signals


def agents_of(pid: int, runtime: Runtime) -> list[str]:
    """The threads that this process, or one below it, hosts."""
    with suppress(OSError, psutil.Error):
        for database in runtime.databases():
            database.changes()
    with suppress(psutil.Error):
        family = {member.pid for member in processes.family(psutil.Process(pid))}
        return [thread for thread, seen in runtime.census(processes.Machine()).sightings.items() if seen.pid in family]
    return []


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

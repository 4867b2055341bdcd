"""This module matches processes to the threads whose commands they are."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

import psutil
from msgspec import Struct, field

from tower.core.events import Process
from tower.core.text import line
from tower.core.thread import Thread
from tower.runtimes.base import Runtime
from tower.system import processes
from tower.system.processes import LocalCommand


class Matches(Struct):
    """Matches are the processes that were found for some threads, divided by how sure their owner is."""

    certain: list[psutil.Process] = field(default_factory=list)
    """These belong to the threads that were asked about, and to no other."""
    doubtful: list[psutil.Process] = field(default_factory=list)
    """These may be another thread's, or have left their agent's process. They are reported, and never signalled."""


def describe(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return f"{process.pid} {line(' '.join(process.cmdline()) or process.name(), 60)}"
    return str(process.pid)


class ProcessTable:
    """A ProcessTable lists the user's processes at one moment."""

    def __init__(self) -> None:
        self.running = {command.pid: command for command in processes.commands()}
        self._children: dict[int, list[LocalCommand]] = {}
        for command in self.running.values():
            self._children.setdefault(command.parent, []).append(command)

    def below(self, pid: int) -> list[LocalCommand]:
        """Returns all descendants of a process."""
        found = list(self._children.get(pid, ()))
        for member in found:
            found += self._children.get(member.pid, ())
        return found

    def with_offspring(self, command: LocalCommand) -> list[LocalCommand]:
        """Returns a command, its descendants and its session, where background jobs stay after their shell ends."""
        session = (other for other in self.running.values() if other.session == command.pid)
        return [command, *self.below(command.pid), *session]

    def commands_of(
        self, agent: Process, runtime: Runtime, threads: list[Thread]
    ) -> Iterator[tuple[LocalCommand, set[str]]]:
        """Yields the topmost processes below an agent's process that may belong to its threads, with the owners."""
        if not processes.find_again(agent):
            return
        stack = list(self._children.get(agent.pid, ()))
        while stack:
            command = stack.pop()
            if owners := runtime.owners(command, threads):
                yield command, owners
            else:
                stack += self._children.get(command.pid, ())


def find(victims: list[Thread], everyone: list[Thread], runtimes: Mapping[str, Runtime]) -> Matches:
    """Finds the processes of the victims. It reads the process table, so it must run off the event loop."""
    names = {thread.id for thread in victims}
    table = ProcessTable()
    certain: dict[int, LocalCommand] = {}
    doubtful: dict[int, LocalCommand] = {}
    agents: set[tuple[Process, str]] = {(thread.process, thread.runtime) for thread in victims if thread.process}
    for agent, runtime in agents:
        threads = [thread for thread in everyone if thread.process == agent]
        for command, owners in table.commands_of(agent, runtimes[runtime], threads):
            if owners <= names:
                certain.update((member.pid, member) for member in table.with_offspring(command))
            elif owners & names:
                doubtful[command.pid] = command

    known = {thread.process.pid for thread in everyone if thread.process}
    below_known = [member.pid for pid in known for member in table.below(pid)]
    accounted = {os.getpid(), *known, *certain, *below_known}
    for name in {thread.runtime for thread in victims} & runtimes.keys():
        strays = (command for pid, command in table.running.items() if pid not in accounted)
        doubtful.update((stray.pid, stray) for stray in strays if runtimes[name].owners(stray, victims))
    return Matches(
        [command.process for command in certain.values()], [command.process for command in doubtful.values()]
    )

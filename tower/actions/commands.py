"""Matches processes to the threads whose commands they are."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from tower.core.events import Process
from tower.core.text import line
from tower.core.thread import Thread
from tower.runtimes.base import Runtime
from tower.system import processes
from tower.system.processes import Command


@dataclass
class Matches:
    certain: list[psutil.Process] = field(default_factory=list)
    """They belong to the threads that were asked about, and to no other."""
    doubtful: list[psutil.Process] = field(default_factory=list)
    """They may be another thread's, or have left the process that hosts theirs. Reported, and never signalled."""


def describe(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return f"{process.pid} {line(' '.join(process.cmdline()) or process.name(), 60)}"
    return str(process.pid)


class Table:
    """The user's processes at one moment."""

    def __init__(self) -> None:
        self.running = {command.pid: command for command in processes.commands()}
        self._children: dict[int, list[Command]] = {}
        for command in self.running.values():
            self._children.setdefault(command.parent, []).append(command)

    def below(self, pid: int) -> list[Command]:
        found = list(self._children.get(pid, ()))
        for member in found:
            found += self._children.get(member.pid, ())
        return found

    def with_offspring(self, command: Command) -> list[Command]:
        """What a command put in the background stays in its session when the shell that started it is gone."""
        session = (other for other in self.running.values() if other.session == command.pid)
        return [command, *self.below(command.pid), *session]

    def commands_of(self, host: Process, runtime: Runtime, hosted: list[Thread]) -> Iterator[tuple[Command, set[str]]]:
        """The topmost processes below a host that may belong to its threads, each with those threads."""
        stack = list(self._children.get(host.pid, ())) if processes.revisit(host) else []
        while stack:
            if owners := runtime.owners(command := stack.pop(), hosted):
                yield command, owners
            else:
                stack += self._children.get(command.pid, ())


def find(victims: list[Thread], everyone: list[Thread], runtimes: Mapping[str, Runtime]) -> Matches:
    names, table = {thread.id for thread in victims}, Table()
    certain: dict[int, Command] = {}
    doubtful: dict[int, Command] = {}
    hosts: set[tuple[Process, str]] = {(thread.process, thread.runtime) for thread in victims if thread.process}
    for host, runtime in hosts:
        hosted = [thread for thread in everyone if thread.process == host]
        for command, owners in table.commands_of(host, runtimes[runtime], hosted):
            if owners <= names:
                certain.update((member.pid, member) for member in table.with_offspring(command))
            elif owners & names:
                doubtful[command.pid] = command

    known = {thread.process.pid for thread in everyone if thread.process}
    accounted = {os.getpid(), *known, *certain, *(member.pid for pid in known for member in table.below(pid))}
    for name in {thread.runtime for thread in victims} & runtimes.keys():
        strays = (command for pid, command in table.running.items() if pid not in accounted)
        doubtful.update((stray.pid, stray) for stray in strays if runtimes[name].owners(stray, victims))
    return Matches(
        [command.process for command in certain.values()], [command.process for command in doubtful.values()]
    )

"""Measures what each thread's commands take of the machine, and notices those that outlive their thread."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from tower.actions.commands import Table, describe
from tower.core import events as ev
from tower.core.thread import Thread
from tower.runtimes.base import Runtime
from tower.system.processes import Command, Usage

_Identity = tuple[int, float]
_NAMED = 8


class Sampler:
    def __init__(self, runtimes: Mapping[str, Runtime]) -> None:
        self._runtimes = runtimes
        self._owners: dict[_Identity, str] = {}
        """Kept between samples, since a process whose parent has gone no longer shows where it came from."""
        self._marks: dict[_Identity, list[str]] = {}
        self._cpu: dict[_Identity, float] = {}
        self._sampled_at: float | None = None

    def sample(self, hosted: list[Thread], known: Container[str], wanted: Iterable[str], now: float) -> list[ev.Event]:
        """`wanted` threads get an event even if they have no command. Runs off the event loop."""
        table = Table()
        hosts = {thread.process: thread.runtime for thread in hosted if thread.process}
        owners = self._attribute(table, hosted, hosts, known)
        families = {
            host: [table.running[host.pid], *table.below(host.pid)] for host in hosts if host.pid in table.running
        }
        commands: dict[str, list[Command]] = defaultdict(list, {thread: [] for thread in wanted})
        for pid, owner in owners.items():
            commands[owner].append(table.running[pid])
        usage = {command: command.usage() for group in (*families.values(), *commands.values()) for command in group}
        events: list[ev.Event] = [
            ev.CommandsSampled(
                thread, now, self._load(own, usage, now), tuple(describe(c.process) for c in own[:_NAMED])
            )
            for thread, own in commands.items()
        ]
        loads = {host: self._load(family, usage, now) for host, family in families.items()}
        processes = {thread.id: thread.process for thread in hosted}
        roots = (thread for thread in hosted if processes.get(thread.parent or "") != thread.process)
        events += [ev.HostSampled(root.id, now, loads[root.process]) for root in roots if root.process in loads]
        self._cpu, self._sampled_at = {_identity(command): used.cpu for command, used in usage.items()}, now
        return events

    def _attribute(
        self, table: Table, hosted: list[Thread], hosts: dict[ev.Process, str], known: Container[str]
    ) -> dict[int, str]:
        running = table.running
        owners = {
            pid: self._owners[key] for pid, command in running.items() if (key := _identity(command)) in self._owners
        }
        # Outer hosts first: an agent that is a task's command has commands of its own threads.
        for host, runtime in sorted(hosts.items(), key=lambda entry: len(entry[0].ancestors)):
            threads = [thread for thread in hosted if thread.process == host]
            for command, candidates in table.commands_of(host, self._runtimes[runtime], threads):
                if len(candidates) == 1:
                    owners.update(
                        dict.fromkeys((member.pid for member in table.with_offspring(command)), min(candidates))
                    )
        inside = {host.pid for host in hosts}
        inside.update(member.pid for pid in list(inside) for member in table.below(pid))
        strays = [command for pid, command in running.items() if pid not in inside and pid != os.getppid()]
        self._marks = {(key := _identity(c)): self._marks[key] if key in self._marks else self._read(c) for c in strays}
        for stray in strays:
            if marked := owners.get(stray.parent) or next(
                (id for id in self._marks[_identity(stray)] if id in known), None
            ):
                owners.setdefault(stray.pid, marked)
        self._owners = {_identity(running[pid]): owner for pid, owner in owners.items()}
        return owners

    def _read(self, command: Command) -> list[str]:
        return command.variables([runtime.thread_variable for runtime in self._runtimes.values()])

    def _load(self, commands: list[Command], usage: dict[Command, Usage], now: float) -> ev.Load:
        cpu = None
        if self._sampled_at is not None and now > self._sampled_at:
            # Of a process that is old but newly found, the time that it has used is not all recent.
            fresh = (
                command
                for command in commands
                if _identity(command) in self._cpu or command.started > self._sampled_at - 1
            )
            seconds = sum(usage[command].cpu - self._cpu.get(_identity(command), 0) for command in fresh)
            cpu = float(round(100 * max(0, seconds) / (now - self._sampled_at)))
        memory, files = (sum(usage[c].memory for c in commands), sum(usage[c].open_files for c in commands))
        return ev.Load(cpu, memory, files, len(commands))


def _identity(command: Command) -> _Identity:
    return command.pid, command.started

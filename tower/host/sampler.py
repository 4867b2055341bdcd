"""The sampler measures what each thread's commands take of the machine, and finds those that outlive it."""

import os
from collections.abc import Container, Iterable, Mapping

from tower.actions.commands import ProcessTable, describe
from tower.core import events as ev
from tower.core.thread import Thread
from tower.runtimes.base import Runtime
from tower.system.processes import LocalCommand, ProcessUsage

_Identity = tuple[int, float]
"""A pid and a start time tell one process from every other."""
_MAX_NAMED_COMMANDS = 8


class Sampler:
    """A Sampler works out which processes belong to which thread, and what they use. It runs off the event loop."""

    def __init__(self, runtimes: Mapping[str, Runtime]) -> None:
        self._runtimes = runtimes
        self._owners: dict[_Identity, str] = {}
        """Owners are kept between samples, since a process whose parent has gone no longer shows its origin."""
        self._ids_in_environment: dict[_Identity, list[str]] = {}
        self._cpu_seconds: dict[_Identity, float] = {}
        self._sampled_at: float | None = None

    def sample(self, hosted: list[Thread], known: Container[str], wanted: Iterable[str], now: float) -> list[ev.Event]:
        """The `wanted` threads get an event even if they have no command."""
        table = ProcessTable()
        agents = {thread.process: thread.runtime for thread in hosted if thread.process}
        commands: dict[str, list[LocalCommand]] = {thread: [] for thread in wanted}
        for pid, owner in self._find_owners(table, hosted, agents, known).items():
            commands.setdefault(owner, []).append(table.running[pid])
        families = {
            agent: [table.running[agent.pid], *table.below(agent.pid)] for agent in agents if agent.pid in table.running
        }
        usage = {command: command.usage() for group in (*families.values(), *commands.values()) for command in group}

        events: list[ev.Event] = []
        for name, own in commands.items():
            names = tuple(describe(command.process) for command in own[:_MAX_NAMED_COMMANDS])
            events.append(ev.CommandsSampled(name, now, self._load(own, usage, now), names))
        loads = {agent: self._load(family, usage, now) for agent, family in families.items()}
        processes = {thread.id: thread.process for thread in hosted}
        for thread in hosted:
            is_top_in_process = processes.get(thread.parent or "") != thread.process
            if is_top_in_process and thread.process in loads:
                events.append(ev.HostSampled(thread.id, now, loads[thread.process]))
        self._cpu_seconds = {_identity(command): used.cpu for command, used in usage.items()}
        self._sampled_at = now
        return events

    def _find_owners(
        self, table: ProcessTable, hosted: list[Thread], agents: dict[ev.Process, str], known: Container[str]
    ) -> dict[int, str]:
        """Returns the thread that each pid belongs to."""
        owners = {}
        for pid, command in table.running.items():
            if owner := self._owners.get(_identity(command)):
                owners[pid] = owner
        # Outer agents come first, since an agent that is a task's command has commands of its own threads.
        for agent in sorted(agents, key=lambda process: len(process.ancestors)):
            threads = [thread for thread in hosted if thread.process == agent]
            for command, candidates in table.commands_of(agent, self._runtimes[agents[agent]], threads):
                if len(candidates) == 1:
                    (owner,) = candidates
                    for member in table.with_offspring(command):
                        owners[member.pid] = owner
        self._add_detached(table, agents, known, owners)
        self._owners = {_identity(table.running[pid]): owner for pid, owner in owners.items()}
        return owners

    def _add_detached(
        self, table: ProcessTable, agents: Iterable[ev.Process], known: Container[str], owners: dict[int, str]
    ) -> None:
        """A process that has left its agent is known by its parent, or by a thread's id in its environment."""
        below_agents = {os.getppid()}
        for agent in agents:
            below_agents.add(agent.pid)
            below_agents.update(member.pid for member in table.below(agent.pid))
        variables = [runtime.thread_variable for runtime in self._runtimes.values()]
        earlier = self._ids_in_environment
        self._ids_in_environment = {}
        for pid, command in table.running.items():
            if pid in below_agents:
                continue
            key = _identity(command)
            ids = self._ids_in_environment[key] = earlier[key] if key in earlier else command.variables(variables)
            if owner := owners.get(command.parent) or next((name for name in ids if name in known), None):
                owners.setdefault(pid, owner)

    def _load(self, commands: list[LocalCommand], usage: dict[LocalCommand, ProcessUsage], now: float) -> ev.Load:
        memory = sum(usage[command].memory for command in commands)
        open_files = sum(usage[command].open_files for command in commands)
        return ev.Load(self._cpu_percent(commands, usage, now), memory, open_files, len(commands))

    def _cpu_percent(
        self, commands: list[LocalCommand], usage: dict[LocalCommand, ProcessUsage], now: float
    ) -> float | None:
        if self._sampled_at is None or now <= self._sampled_at:
            return None
        seconds = 0.0
        for command in commands:
            before = self._cpu_seconds.get(_identity(command))
            # A process that is old but newly found is left out, since the time that it has used is not all recent.
            if before is not None or command.started > self._sampled_at - 1:
                seconds += usage[command].cpu - (before or 0)
        return float(round(100 * max(0, seconds) / (now - self._sampled_at)))


def _identity(command: LocalCommand) -> _Identity:
    return command.pid, command.started

"""Which process hosts each thread. A log cannot say that its writer has died, so this is what makes a thread `lost`."""

import asyncio
from collections.abc import Container, Iterable, Mapping

from tower.core import events as ev
from tower.core.changes import Cursor
from tower.core.thread import Thread, is_hosted
from tower.core.tree import Tree
from tower.runtimes.base import Machine, ProcessScan, Runtime

_SETTLING = 2.0
"""A new log may be on disk before the lock or pid file that goes with it."""
_BENEFIT = 120.0
"""How long a thread counts as running on its log alone, where no process can be seen for it."""

_Host = tuple[ev.Process, bool]


class ProcessMatcher:
    def __init__(self, runtime: Runtime, machine: Machine, tree: Tree) -> None:
        self._runtime, self._machine, self._tree = runtime, machine, tree
        self._process_scan = ProcessScan()
        self._hosts: dict[str, _Host] = {}
        self._counted_at = 0.0
        self._hooked: set[str] = set()
        self._changed = Cursor(tree.changes)
        self._processes: set[ev.Process] = set()
        self._evidence: tuple[ProcessScan, dict[str, _Host], Mapping[ev.Process, str]] = ProcessScan(), {}, {}
        self._given_up: set[str] = set()
        """Threads that were once called lost. If one goes on, its process is merely out of sight."""

    async def count(self, now: float) -> list[str]:
        """Takes a process_scan, which looks at every process of the user. Returns the threads that have a host."""
        hooked = {thread.id for thread in self._tree.select(_is_hooked)}
        self._process_scan, self._hosts = await asyncio.to_thread(self._count)
        self._counted_at, self._hooked = now, hooked
        return list(self._hosts)

    def _count(self) -> tuple[ProcessScan, dict[str, _Host]]:
        process_scan = self._runtime.scan_processes(self._machine)
        evidence = set(process_scan.evidence.values())
        found = {seen: self._machine.process(seen.pid, seen.started_by, seen.start_ticks) for seen in evidence}
        hosts = {name: (host, seen.direct) for name, seen in process_scan.evidence.items() if (host := found[seen])}
        return process_scan, hosts

    async def look(self, now: float, calling: Container[str] = (), is_reading: bool = False) -> list[ev.Event]:
        """`calling` holds the threads that are waiting in a hook, and so are alive whatever else is seen.

        While logs are being read, a thread of which nothing is known yet is not called lost.
        """
        adrift = self._tree.select(_is_known_adrift if is_reading else _is_adrift)
        threads = self._own([*self._changed.take(), *(thread.id for thread in adrift)])
        threads = [thread for thread in threads if _is_known(thread)] if is_reading else threads
        processes = self._processes | {thread.process for thread in threads if thread.process}
        if any(self._machine.condition(process) == "gone" for process in processes) or any(map(self._is_news, threads)):
            await self.count(now)
        processes.update(process for process, _ in self._hosts.values())
        conditions = {process: self._machine.condition(process) for process in processes}
        self._processes = {process for process in processes if conditions[process] != "gone"}
        threads = self._own([*(thread.id for thread in threads), *self._concerned(conditions)])
        events: list[ev.Event] = []
        for thread in threads:
            name = self._tree.session(thread).id if self._process_scan.by_swarm else thread.id
            sighted = self._hosts.get(name)
            unplaced = name in self._process_scan.unplaced or (is_reading and not _is_known(thread))
            process, direct = sighted or (thread.process, thread.direct)
            if process and process not in conditions:
                conditions[process] = self._machine.condition(process)
            if process and conditions[process] != "gone" and not self._predates(thread, process):
                frozen = conditions[process] == "frozen"
                if (process, frozen, direct) != (thread.process, thread.frozen, thread.direct):
                    events.append(ev.ProcessFound(thread.id, now, process, frozen, direct))
            elif thread.process or (
                thread.in_turn and not (unplaced or thread.id in calling) and self._is_silent(thread, now)
            ):
                if not thread.process:
                    self._given_up.add(thread.id)
                events.append(ev.ProcessLost(thread.id, now))
        return events

    def _concerned(self, conditions: Mapping[ev.Process, str]) -> Iterable[str]:
        """The threads that have not changed, but of which the evidence has."""
        (process_scan, hosts, before), self._evidence = (
            self._evidence,
            (self._process_scan, self._hosts, dict(conditions)),
        )
        names = {name for name, _ in hosts.items() ^ self._hosts.items()} | (
            process_scan.unplaced ^ self._process_scan.unplaced
        )
        if before != conditions or process_scan.by_swarm != self._process_scan.by_swarm:
            names.update(self._hosts, (thread.id for thread in self._tree.select(is_hosted)))
        if not self._process_scan.by_swarm:
            return names
        roots = {self._tree.session(self._tree.threads[name]) for name in names if name in self._tree.threads}
        return [thread.id for root in roots for thread in self._tree.subtree(root)]

    def _own(self, names: Iterable[str]) -> list[Thread]:
        threads = filter(None, map(self._tree.threads.get, dict.fromkeys(names)))
        return [thread for thread in threads if thread.runtime == self._runtime.name and not thread.is_stand_in]

    def _is_news(self, thread: Thread) -> bool:
        if thread.process is None:
            return thread.in_turn or thread.active_at > self._counted_at
        if thread.hooked_at and thread.id not in self._hooked:
            # Hooks may have brought a way to reach it directly.
            return True
        return bool(thread.lives) and thread.lives[-1].start > self._counted_at

    def _predates(self, thread: Thread, process: ev.Process) -> bool:
        """A resumed session does not bring back the children that its last process left in mid-turn."""
        is_child = thread.parent is not None and not self._tree.is_launched(thread)
        return is_child and 0 < thread.heard_at < process.started - _SETTLING and self._process_scan.by_swarm

    def _is_silent(self, thread: Thread, now: float) -> bool:
        conclusive = self._process_scan.complete and thread.id not in self._given_up
        return abs(now - thread.heard_at) > (_SETTLING if conclusive else _BENEFIT)


def _is_hooked(thread: Thread) -> bool:
    return thread.hooked_at is not None


def _is_adrift(thread: Thread) -> bool:
    """Time alone can make it lost."""
    return thread.process is None and thread.in_turn


def _is_known(thread: Thread) -> bool:
    return bool(thread.logs or thread.hooked_at or thread.process)


def _is_known_adrift(thread: Thread) -> bool:
    return _is_known(thread) and _is_adrift(thread)

"""This module matches each thread to the process that runs it.

A log cannot say that its writer has died, so this is what makes a thread `lost`.
"""

import asyncio
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from tower.core import events as ev
from tower.core.thread import Thread, is_hosted
from tower.core.tree import Tree
from tower.runtimes.base import Machine, ProcessScan, Runtime

_EVIDENCE_LAG_S = 2.0
"""A new log may be on disk this long before the lock or pid file that goes with it."""
_SILENCE_TIMEOUT_S = 120.0
"""Where no process can be seen for a thread, it counts as running until it has been silent for this long."""


class _Match(NamedTuple):
    """A _Match is the live process that the evidence names for a thread."""

    process: ev.Process
    direct: bool


class _Scan(NamedTuple):
    """A _Scan is a runtime's evidence at one moment, with the live processes that it names, by thread."""

    found: ProcessScan
    matches: dict[str, _Match]
    processes: set[ev.Process]


class ProcessMatcher:
    """A ProcessMatcher tells which process runs each thread of one runtime, and when that process stops or ends.

    It only reads the tree. A scan of all processes is slow, so it scans only when something has changed.
    """

    def __init__(self, runtime: Runtime, machine: Machine, tree: Tree) -> None:
        self._runtime = runtime
        self._machine = machine
        self._tree = tree
        self._changed = tree.cursor()
        self._scan = _Scan(ProcessScan(), {}, set())
        self._scanned_at = 0.0
        self._hooked_before_scan: set[str] = set()
        self._live_processes: set[ev.Process] = set()
        self._previous_scan = self._scan
        self._previous_conditions: Mapping[ev.Process, str] = {}
        self._once_lost: set[str] = set()
        """These threads were called lost for their silence. If one goes on, its process is merely out of sight."""

    async def scan(self, now: float) -> list[str]:
        """Scans every process of the user, off the event loop. Returns the threads that have a live process."""
        hooked = {thread.id for thread in self._tree.select(_is_hooked)}
        self._scan = await asyncio.to_thread(self._scan_processes)
        self._scanned_at = now
        self._hooked_before_scan = hooked
        return list(self._scan.matches)

    def _scan_processes(self) -> _Scan:
        found = self._runtime.scan_processes(self._machine)
        # Many threads share one piece of evidence, and each piece is checked only once.
        live = {}
        for evidence in set(found.evidence.values()):
            if process := self._machine.process(evidence.pid, evidence.started_by, evidence.start_ticks):
                live[evidence] = _Match(process, evidence.direct)
        matches = {name: match for name, evidence in found.evidence.items() if (match := live.get(evidence))}
        return _Scan(found, matches, {match.process for match in live.values()})

    async def check(self, now: float, calling: Container[str] = (), is_reading: bool = False) -> list[ev.Event]:
        """Returns an event for each thread whose process has appeared, changed or gone.

        `calling` holds the threads that are waiting in a hook, and so are alive whatever else is seen. While logs
        are being read, a thread of which nothing is known yet is not called lost.
        """
        unmatched = self._tree.select(_is_known_and_unmatched if is_reading else _is_unmatched)
        threads = self._own_threads([*self._changed.take(), *(thread.id for thread in unmatched)])
        if is_reading:
            threads = [thread for thread in threads if _is_known(thread)]
        processes = self._live_processes | {thread.process for thread in threads if thread.process}
        any_has_gone = any(self._machine.condition(process) == "gone" for process in processes)
        if any_has_gone or any(map(self._needs_scan, threads)):
            await self.scan(now)
        processes |= self._scan.processes
        conditions: dict[ev.Process, str] = {process: self._machine.condition(process) for process in processes}
        self._live_processes = {process for process in processes if conditions[process] != "gone"}

        events: list[ev.Event] = []
        for thread in self._own_threads([*(thread.id for thread in threads), *self._with_new_evidence(conditions)]):
            is_excused = thread.id in calling or (is_reading and not _is_known(thread))
            if event := self._update(thread, conditions, is_excused, now):
                events.append(event)
        return events

    def _update(
        self, thread: Thread, conditions: dict[ev.Process, str], is_excused: bool, now: float
    ) -> ev.Event | None:
        """Returns the news about one thread's process. An excused thread is not called lost for its silence."""
        name = self._tree.session(thread).id if self._scan.found.by_swarm else thread.id
        process, direct = self._scan.matches.get(name) or (thread.process, thread.direct)
        if process and process not in conditions:
            conditions[process] = self._machine.condition(process)
        if process and conditions[process] != "gone" and not self._predates(thread, process):
            frozen = conditions[process] == "frozen"
            if (process, frozen, direct) == (thread.process, thread.frozen, thread.direct):
                return None
            return ev.ProcessFound(thread.id, now, process, frozen, direct)
        if thread.process:
            return ev.ProcessLost(thread.id, now)
        if thread.in_turn and not is_excused and name not in self._scan.found.unplaced and self._is_silent(thread, now):
            self._once_lost.add(thread.id)
            return ev.ProcessLost(thread.id, now)
        return None

    def _with_new_evidence(self, conditions: Mapping[ev.Process, str]) -> Iterable[str]:
        """Returns the threads whose evidence has changed since the last check, whether or not they have themselves."""
        old, new = self._previous_scan, self._scan
        names = old.found.unplaced ^ new.found.unplaced
        if new is not old:
            names |= old.matches.keys() - new.matches.keys()
            names.update(name for name, match in new.matches.items() if old.matches.get(name) != match)
        if conditions != self._previous_conditions or old.found.by_swarm != new.found.by_swarm:
            names.update(new.matches)
            names.update(thread.id for thread in self._tree.select(is_hosted))
        self._previous_scan = new
        self._previous_conditions = dict(conditions)
        if not new.found.by_swarm:
            return names
        roots = {self._tree.session(self._tree.threads[name]) for name in names if name in self._tree.threads}
        return [thread.id for root in roots for thread in self._tree.subtree(root)]

    def _own_threads(self, names: Iterable[str]) -> list[Thread]:
        threads = filter(None, map(self._tree.threads.get, dict.fromkeys(names)))
        return [thread for thread in threads if thread.runtime == self._runtime.name and not thread.is_stand_in]

    def _needs_scan(self, thread: Thread) -> bool:
        if thread.process is None:
            return thread.in_turn or thread.active_at > self._scanned_at
        if thread.hooked_at and thread.id not in self._hooked_before_scan:
            # Its hooks may have brought a way to reach it directly.
            return True
        return bool(thread.lives) and thread.lives[-1].start > self._scanned_at

    def _predates(self, thread: Thread, process: ev.Process) -> bool:
        """A resumed session does not bring back the children that its last process left in mid-turn."""
        is_child = thread.parent is not None and not (thread.is_session or self._tree.is_launched(thread))
        return is_child and 0 < thread.heard_at < process.started - _EVIDENCE_LAG_S and self._scan.found.by_swarm

    def _is_silent(self, thread: Thread, now: float) -> bool:
        is_conclusive = self._scan.found.complete and thread.id not in self._once_lost
        return abs(now - thread.heard_at) > (_EVIDENCE_LAG_S if is_conclusive else _SILENCE_TIMEOUT_S)


def _is_hooked(thread: Thread) -> bool:
    return thread.hooked_at is not None


def _is_unmatched(thread: Thread) -> bool:
    """Such a thread must be examined at every check, because time alone can make it lost."""
    return thread.process is None and thread.in_turn


def _is_known(thread: Thread) -> bool:
    return bool(thread.logs or thread.hooked_at or thread.process)


def _is_known_and_unmatched(thread: Thread) -> bool:
    return _is_known(thread) and _is_unmatched(thread)

"""This module carries out a kill.

The gate keeps the threads from taking another step, and this ends what they are doing now.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tower.actions import commands
from tower.core.orders.types import Kill, Order, covering, of_kind
from tower.core.text import count, line
from tower.core.thread import Thread
from tower.core.tickets import KILLED
from tower.core.view.snapshot import Snapshot
from tower.runtimes.base import Runtime
from tower.system import git, signals

_CONFIRMATION_TIMEOUT_S = 3.0
"""A kill waits this long for the logs to show that its threads have stopped."""
_RETRY_INTERVAL_S = 0.2
_MAX_LISTED = 8
_ONLY_HELD = "Held, not ended: holding them and ending their commands is all that tower can do in this process"


class KillReport(NamedTuple):
    """A KillReport tells the operator what a kill did. It needs attention if a process or a lock file was left."""

    lines: list[str]
    needs_attention: bool


@dataclass
class _Processes:
    """_Processes are the commands that one kill has ended and those that it left, each described under its pid."""

    ended: dict[int, str] = field(default_factory=dict)
    left: dict[int, str] = field(default_factory=dict)


class Killer:
    """A Killer interrupts killed threads, ends their commands, and tells their parents."""

    def __init__(self, runtimes: Mapping[str, Runtime], take_snapshot: Callable[[], Snapshot]) -> None:
        self._runtimes = runtimes
        self._take_snapshot = take_snapshot
        self._killing = asyncio.Lock()
        self._notes: dict[str, list[str]] = {}
        """This holds what each parent has yet to be told."""

    def take_note(self, parent: str) -> str:
        return "\n".join(self._notes.pop(parent, ()))

    async def preview(self, order: Order) -> list[str]:
        snapshot = self._take_snapshot()
        victims = _victims(order, snapshot)
        live = [f"{each.name} ({snapshot.status(each.id).state})" for each in victims if snapshot.is_live(each)]
        matches = await self._find_commands(victims, snapshot)
        uncommitted = await asyncio.to_thread(git.uncommitted, [path for thread in victims for path in thread.files])
        return [
            f"Kill {order.label}: {count(len(live), 'thread')}, {count(len(matches.certain), 'process', 'processes')}",
            *_section("Threads", live),
            *_section("Processes", list(map(commands.describe, matches.certain))),
            *_section("Processes that will be left alone", list(map(commands.describe, matches.doubtful))),
            *_section("Uncommitted files that they wrote, which stay as they are", uncommitted),
        ]

    def announce(self, order: Order) -> None:
        """Leaves a note for each parent. This comes before the order, since a parent may take its next step at once."""
        snapshot = self._take_snapshot()
        self._notes = {parent: notes for parent, notes in self._notes.items() if parent in snapshot.tree.threads}
        victims = _victims(order, snapshot)
        names = {thread.id for thread in victims}
        for thread in victims:
            is_running_agent = snapshot.is_live(thread) and not (thread.is_stand_in or thread.is_planned)
            if is_running_agent and thread.parent and thread.parent not in names:
                note = f"Sub-agent {thread.name} was {KILLED}. Its work is unfinished. Do not restart or replace it."
                self._notes.setdefault(thread.parent, []).append(note)

    async def carry_out(self, order: Order, before: Snapshot) -> KillReport:
        """`before` is the snapshot on which the order was given."""
        victims = _victims(order, before)
        live = [thread for thread in victims if before.is_live(thread)]
        processes = _Processes()
        deadline = time.monotonic() + _CONFIRMATION_TIMEOUT_S
        async with self._killing:
            await self._stop(victims, before, processes)
            await self._tell_parents(before)
            while True:
                snapshot = self._take_snapshot()
                going = _still_going(live, snapshot)
                if not going or time.monotonic() >= deadline:
                    break
                await asyncio.sleep(_RETRY_INTERVAL_S)
                await self._stop(going, snapshot, processes)
        held = [each for each in live if each.id in snapshot.tree.threads and each.in_turn and each not in going]
        locks = await asyncio.to_thread(git.locks, [thread.cwd for thread in victims])
        stopped = f"{len(live) - len(going)} of {count(len(live), 'thread')} stopped"
        lines = [
            f"Killed {order.label}: {stopped}, {count(len(processes.ended), 'process', 'processes')} ended",
            *_section("Will stop when the step in flight ends", [thread.name for thread in going]),
            *_section(_ONLY_HELD, [thread.name for thread in held]),
            *_section("Processes left behind", list(processes.left.values())),
            *_section("Lock files to check", locks),
            *_section("Ended", list(processes.ended.values())),
        ]
        return KillReport(lines, needs_attention=bool(processes.left or locks))

    async def enforce(self) -> None:
        """Catches a killed thread that has been revived, or that started a command just as the order came."""
        if self._killing.locked():
            return
        snapshot = self._take_snapshot()
        victims = dict.fromkeys(each for kill in of_kind(snapshot.orders, Kill) for each in _victims(kill, snapshot))
        active = [thread for thread in victims if thread.in_turn and _can_be_stopped(thread, snapshot)]
        if active:
            async with self._killing:
                await self._stop(active, snapshot, _Processes())

    async def _find_commands(self, victims: list[Thread], snapshot: Snapshot) -> commands.Matches:
        # The search runs beside the event loop, which goes on changing the threads, so it gets copies.
        hosted = {thread: thread.copy() for thread in snapshot.tree.threads.values() if thread.process}
        chosen = [hosted.get(thread) or thread.copy() for thread in victims]
        return await asyncio.to_thread(commands.find, chosen, list(hosted.values()), self._runtimes)

    async def _stop(self, victims: list[Thread], snapshot: Snapshot, processes: _Processes) -> None:
        matches = await self._find_commands(victims, snapshot)
        names = {process.pid: commands.describe(process) for process in matches.certain}
        for thread in victims:
            if thread.direct and thread.in_turn:
                await self._runtimes[thread.runtime].interrupt(thread)
        survivors = await asyncio.to_thread(signals.end, matches.certain)
        processes.left.update((process.pid, commands.describe(process)) for process in (*survivors, *matches.doubtful))
        processes.ended.update((pid, name) for pid, name in names.items() if pid not in processes.left)

    async def _tell_parents(self, snapshot: Snapshot) -> None:
        """A parent that can be reached directly is woken, rather than left to wait out its time-out."""
        for name, notes in list(self._notes.items()):
            parent = snapshot.tree.threads.get(name)
            if parent and parent.direct and await self._runtimes[parent.runtime].tell(parent, "\n".join(notes)):
                self._notes.pop(name, None)


def _victims(order: Order, snapshot: Snapshot) -> list[Thread]:
    threads = (thread for swarm in snapshot.swarms for thread in swarm)
    return [each for each in threads if snapshot.obeys(each, "kill") and covering([order], snapshot.tree, each)]


def _can_be_stopped(thread: Thread, snapshot: Snapshot) -> bool:
    return thread.direct or (snapshot.is_live(thread) and bool(thread.open_calls()))


def _still_going(threads: list[Thread], snapshot: Snapshot) -> list[Thread]:
    known = [thread for thread in threads if thread.id in snapshot.statuses]
    return [thread for thread in known if snapshot.is_live(thread) or (thread.direct and thread.in_turn)]


def _section(title: str, entries: list[str]) -> list[str]:
    if not entries:
        return []
    lines = [f"{title}:", *(f"  {line(entry)}" for entry in entries[:_MAX_LISTED])]
    if len(entries) > _MAX_LISTED:
        lines.append(f"  and {len(entries) - _MAX_LISTED} more")
    return lines

"""This module carries out a kill.

The gate keeps the threads from taking another step, and this ends what they are doing now.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from tower.actions import commands
from tower.core.orders.types import Kill, Order, covering, of_kind
from tower.core.text import count, line, listing
from tower.core.thread import Thread
from tower.core.tickets import KILLED
from tower.core.tree import Tree
from tower.core.view.snapshot import Snapshot
from tower.runtimes.base import Runtime
from tower.system import git, signals

_CONFIRMATION_TIMEOUT_S = 3.0
"""A kill waits this long for the logs to show that its threads have stopped."""
_RETRY_INTERVAL_S = 0.2
_MAX_LISTED = 8
_MAX_NAMED = 20
_ONLY_HELD = "Held, not ended: holding them and ending their commands is all that tower can do in this process"


class KillReport(NamedTuple):
    """A KillReport tells the operator what a kill did. It needs attention if a process or a lock file was left."""

    lines: list[str]
    needs_attention: bool


class _Processes(Struct):
    """_Processes are the commands that one kill has ended and those that it left, each described under its pid."""

    ended: dict[int, str] = field(default_factory=dict)
    left: dict[int, str] = field(default_factory=dict)


class Killer:
    """A Killer interrupts killed threads, ends their commands, and words the notes for their parents."""

    def __init__(self, runtimes: Mapping[str, Runtime], take_snapshot: Callable[[], Snapshot]) -> None:
        self._runtimes = runtimes
        self._take_snapshot = take_snapshot
        self._killing = asyncio.Lock()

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

    def notes_for_parents(self, order: Order) -> list[tuple[str, str]]:
        """Returns the id of each parent that outlives a child of its own, with what it is to be told."""
        assert isinstance(order, Kill)
        snapshot = self._take_snapshot()
        victims = _victims(order, snapshot)
        names = {thread.id for thread in victims}
        children: dict[str, list[str]] = {}
        for thread in victims:
            parent = snapshot.tree.parent(thread)
            is_running_agent = snapshot.is_live(thread) and not (thread.is_stand_in or thread.is_planned)
            if not is_running_agent or parent is None or parent.id in names or parent.is_planned:
                continue
            if not self._runtimes[thread.runtime].explains_kills:
                children.setdefault(parent.id, []).append(thread.name)
        return [(parent, f"{_what_happened(killed)} {order.advice}") for parent, killed in children.items()]

    async def carry_out(
        self, order: Order, before: Snapshot, tell_parents: Callable[[], Awaitable[None]]
    ) -> KillReport:
        """`before` is the snapshot on which the order was given."""
        victims = _victims(order, before)
        live = [thread for thread in victims if before.is_live(thread)]
        processes = _Processes()
        deadline = time.monotonic() + _CONFIRMATION_TIMEOUT_S
        async with self._killing:
            await self._stop(victims, before, processes)
            await tell_parents()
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
        orders = self._take_snapshot().orders
        for thread in victims:
            if thread.direct and thread.in_turn:
                await self._runtimes[thread.runtime].interrupt(thread, _advice(thread, orders, snapshot.tree))
        # An interrupt that is still on its way must be sent first, or its thread could miss why its command ended.
        await asyncio.sleep(0)
        survivors = await asyncio.to_thread(signals.end, matches.certain)
        processes.left.update((process.pid, commands.describe(process)) for process in (*survivors, *matches.doubtful))
        processes.ended.update((pid, name) for pid, name in names.items() if pid not in processes.left)


def _what_happened(children: list[str]) -> str:
    if len(children) == 1:
        return f"Sub-agent {children[0]} was {KILLED}. Its work is unfinished."
    return f"Each of the sub-agents {listing(children, _MAX_NAMED)} was {KILLED}. Its work is unfinished."


def _advice(thread: Thread, orders: list[Order], tree: Tree) -> str:
    kills = covering(of_kind(orders, Kill), tree, thread)
    return kills[-1].advice if kills else ""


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

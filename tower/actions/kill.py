"""Carries out a kill. The gate keeps its threads from taking another step; this ends what they are doing now."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tower.actions import commands
from tower.core.gate.gate import KILLED
from tower.core.orders.types import Order, covering
from tower.core.text import count, line
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot
from tower.runtimes.base import Runtime
from tower.system import git, signals

_CONFIRMATION = 3.0
"""Seconds to wait for the logs to show that the threads have stopped."""
_LISTED = 8


@dataclass
class _Toll:
    ended: dict[int, str] = field(default_factory=dict)
    left: dict[int, str] = field(default_factory=dict)


class Killer:
    def __init__(self, runtimes: Mapping[str, Runtime], snapshot: Callable[[], Snapshot]) -> None:
        self._runtimes, self._snapshot = runtimes, snapshot
        self._at_work = asyncio.Lock()
        self.notes: dict[str, list[str]] = {}
        """What each parent has yet to be told."""

    def victims(self, order: Order, snapshot: Snapshot) -> list[Thread]:
        threads = (thread for swarm in snapshot.swarms for thread in swarm)
        return [t for t in threads if snapshot.obeys(t, "kill") and covering([order], snapshot.tree, t)]

    async def preview(self, order: Order) -> list[str]:
        snapshot = self._snapshot()
        victims = self.victims(order, snapshot)
        live = [thread for thread in victims if snapshot.is_live(thread)]
        matches = await self._match(victims, snapshot)
        unsaved = await asyncio.to_thread(git.uncommitted, [path for thread in victims for path in thread.files])
        return [
            f"Kill {order.label}: {count(len(live), 'thread')}, {count(len(matches.certain), 'process', 'processes')}",
            *_section("Threads", [f"{thread.name} ({snapshot.status(thread.id).state})" for thread in live]),
            *_section("Processes", [commands.describe(process) for process in matches.certain]),
            *_section(
                "Processes that will be left alone", [commands.describe(process) for process in matches.doubtful]
            ),
            *_section("Uncommitted files that they wrote, which stay as they are", unsaved),
        ]

    def announce(self, order: Order) -> None:
        """Comes before the order takes effect, since a parent may take its next step at once."""
        snapshot = self._snapshot()
        victims = self.victims(order, snapshot)
        names = {thread.id for thread in victims}
        for thread in victims:
            if (
                thread.parent
                and thread.parent not in names
                and snapshot.is_live(thread)
                and not (thread.is_stand_in or thread.is_planned)
            ):
                note = f"Sub-agent {thread.name} was {KILLED}. Its work is unfinished. Do not restart or replace it."
                self.notes.setdefault(thread.parent, []).append(note)

    async def carry_out(self, order: Order, before: Snapshot) -> tuple[list[str], bool]:
        """The report, and whether anything was left behind. `before` shows the moment when the order was given."""
        victims = self.victims(order, before)
        live = [thread for thread in victims if before.is_live(thread)]
        toll, deadline = _Toll(), time.monotonic() + _CONFIRMATION
        async with self._at_work:
            await self._stop(victims, before, toll)
            await self._tell_parents(before)
            while (going := _still_going(live, snapshot := self._snapshot())) and time.monotonic() < deadline:
                await asyncio.sleep(0.2)
                await self._stop(going, snapshot, toll)
        held = [
            thread for thread in live if thread.id in snapshot.tree.threads and thread.in_turn and thread not in going
        ]
        locks = await asyncio.to_thread(git.locks, [thread.cwd for thread in victims])
        stopped = f"{len(live) - len(going)} of {count(len(live), 'thread')} stopped"
        return [
            f"Killed {order.label}: {stopped}, {count(len(toll.ended), 'process', 'processes')} ended",
            *_section("Will stop when the step in flight ends", [thread.name for thread in going]),
            *_section(_ONLY_HELD, [thread.name for thread in held]),
            *_section("Processes left behind", list(toll.left.values())),
            *_section("Lock files to check", locks),
            *_section("Ended", list(toll.ended.values())),
        ], bool(toll.left or locks)

    async def enforce(self) -> None:
        """Catches a killed thread that has been revived, or that started a command as the order came."""
        if self._at_work.locked():
            return
        snapshot = self._snapshot()
        kills = [order for order in snapshot.gate.orders if order.kind == "kill"]
        victims = {thread: None for order in kills for thread in self.victims(order, snapshot) if thread.in_turn}
        if active := [t for t in victims if t.direct or (snapshot.is_live(t) and t.open_calls())]:
            async with self._at_work:
                await self._stop(active, snapshot, _Toll())

    async def _match(self, victims: list[Thread], snapshot: Snapshot) -> commands.Matches:
        # The search runs beside the event loop, which goes on changing the threads.
        copies = {thread: thread.copy() for thread in snapshot.tree.threads.values() if thread.process}
        chosen = [copies.get(thread) or thread.copy() for thread in victims]
        return await asyncio.to_thread(commands.find, chosen, list(copies.values()), self._runtimes)

    async def _stop(self, victims: list[Thread], snapshot: Snapshot, toll: _Toll) -> None:
        matches = await self._match(victims, snapshot)
        names = {process.pid: commands.describe(process) for process in matches.certain}
        for thread in victims:
            if thread.direct and thread.in_turn:
                await self._runtimes[thread.runtime].interrupt(thread)
        survivors = await asyncio.to_thread(signals.end, matches.certain)
        toll.left.update((process.pid, commands.describe(process)) for process in (*survivors, *matches.doubtful))
        toll.ended.update((pid, name) for pid, name in names.items() if pid not in toll.left)

    async def _tell_parents(self, snapshot: Snapshot) -> None:
        """A parent that can be reached directly is woken, rather than left to wait out its time-out."""
        for name, notes in list(self.notes.items()):
            parent = snapshot.tree.threads.get(name)
            if parent and parent.direct and await self._runtimes[parent.runtime].tell(parent, "\n".join(notes)):
                self.notes.pop(name, None)


_ONLY_HELD = "Held, not ended: holding them and ending their commands is all that tower can do in this process"


def _still_going(threads: list[Thread], snapshot: Snapshot) -> list[Thread]:
    return [t for t in threads if t.id in snapshot.statuses and (snapshot.is_live(t) or (t.direct and t.in_turn))]


def _section(title: str, entries: list[str]) -> list[str]:
    if not entries:
        return []
    rest = [f"  and {len(entries) - _LISTED} more"] if len(entries) > _LISTED else []
    return [f"{title}:", *(f"  {line(entry)}" for entry in entries[:_LISTED]), *rest]

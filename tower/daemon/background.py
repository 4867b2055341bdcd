"""The daemon's standing chores."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path

from tower.actions.kill import Killer
from tower.core.changes import Cursor
from tower.core.orders.types import covering
from tower.core.thread import Thread, has_commands, is_hosted, is_in_turn
from tower.daemon.notifier import Notifier
from tower.daemon.recorder import Recorder
from tower.daemon.scheduler import Scheduler, forever, safely, whenever
from tower.host.scanner import Observer
from tower.ingest.read_queue import Priority
from tower.ingest.watch import watch
from tower.review.file_copies import FileCopier

_TICK = 1.0
_SAMPLE, _RESTING = 2.0, 10.0
_STORE = 2.0
_SWEEP, _RARE_SWEEP = 20.0, 180.0
"""A watcher can miss a change, so every log is looked at this often: the more there are, the more rarely."""
_STINT = 0.02
_CHECKED = 50
"""Logs of live threads that are looked at in one tick."""


class Upkeep:
    def __init__(
        self,
        observer: Observer,
        killer: Killer,
        copier: FileCopier,
        recorder: Recorder,
        on_tick: Callable[[], Awaitable[None]],
        on_sweep: Callable[[], Awaitable[None]],
    ) -> None:
        self._observer, self._killer, self._on_tick, self._on_sweep = observer, killer, on_tick, on_sweep
        self._copier, self._recorder, self._sampled_at = copier, recorder, 0.0
        self._unread, self._missed, self._grown = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._scanning = asyncio.Event()
        self._known = self._checked = self._skimmed = 0
        self._rhythm, self._heard_at = Scheduler(), 0.0
        self._touched, self._watched_at = Cursor(observer.tree.changes), -inf
        self._reloaded_for: set[str] = set()

    def nudge(self) -> None:
        """There may be something to read, or a new thread to find the process of."""
        if self._observer.log_set.queue:
            self._unread.set()
        if self._observer.log_set.queue.unread:
            self._scanning.set()
        if self._known != len(self._observer.tree.threads):
            self._grown.set()
        heard_at = max(self._observer.heard_at.values(), default=0.0)
        if self._observer.log_set.queue or self._observer.gate.waiting or heard_at != self._heard_at:
            self._heard_at = heard_at
            self._rhythm.stir()

    async def run(self) -> None:
        self.nudge()
        async with asyncio.TaskGroup() as group:
            group.create_task(
                watch([*self._observer.folders, *self._observer.plans.folders()], self._changed, self._missed.set)
            )
            group.create_task(whenever(self._unread, self._read, 0))
            group.create_task(whenever(self._scanning, partial(self._observer.work_ahead, for_view=False), _STINT))
            group.create_task(self._keep_sweeping())
            group.create_task(whenever(self._missed, self._find_missed, 0.5))
            group.create_task(whenever(self._grown, self._look, 0.2))
            group.create_task(self._rhythm.every(_TICK / 2, self._tick, lambda: not self._observer.log_set.polls))
            group.create_task(self._rhythm.every(_TICK, self._inspect))
            group.create_task(
                self._rhythm.every(_SAMPLE, self._sample, lambda: not self._observer.tree.select(_runs_a_command))
            )
            group.create_task(self._rhythm.every(_STORE, self._recorder.store))
            group.create_task(forever(self._recorder.follow_gate))
            notifier = Notifier(self._observer)
            group.create_task(self._rhythm.every(_TICK, notifier.look))
            group.create_task(forever(notifier.deliver))

    def _changed(self, path: Path) -> None:
        self._observer.log_set.notice(path)
        self.nudge()

    async def _read(self) -> None:
        observer = self._observer
        await observer.read(Priority.HISTORY)
        if (skimmed := len(observer.intake.untaped)) and skimmed != self._skimmed:
            self._skimmed = skimmed
            observer.log_set.save_index()
            await observer.look_at_processes()
            observer.log_set.reread([thread.id for thread in observer.tree.select(is_in_turn)], Priority.CALLS)
        await observer.read(Priority.CALLS)
        if observer.log_set.queue:
            # Nobody waits for the recording of a log that was skimmed, so it takes half of a core at most.
            with suppress(TimeoutError):
                await asyncio.wait_for(observer.read(Priority.RECORDING), _STINT)
            await asyncio.sleep(_STINT)
            self.nudge()

    async def _find_missed(self) -> None:
        await self._observer.discover()
        self._observer.refresh_reaches()
        self.nudge()

    async def _keep_sweeping(self) -> None:
        cost = 0.0
        while True:
            await asyncio.sleep(min(max(_SWEEP, 600 * cost), _RARE_SWEEP))
            began = time.process_time()
            await safely(self._sweep)
            cost = time.process_time() - began

    async def _sweep(self) -> None:
        await self._find_missed()
        if any(not thread.direct for thread in self._observer.tree.select(is_in_turn)):
            await self._observer.scan_processes()
        await self._on_sweep()
        await self._recorder.trim()
        await self._observer.inspect_work(again=True)

    async def _inspect(self) -> None:
        # Processes come and go with no event to say so.
        self._grown.set()
        await self._copier.catch_up()
        await self._observer.inspect_work(again=False)

    async def _sample(self) -> None:
        """A sample looks at every process of the user, so it is rare unless a command is running."""
        tree, now = self._observer.tree, time.time()
        busy = tree.select(_runs_a_command)
        watched = self._touched.take() or tree.select(is_hosted) or tree.select(has_commands)
        self._watched_at = now if watched else self._watched_at
        rest = _RESTING * self._rhythm.stretch
        if busy or (self._watched_at > self._sampled_at - _RESTING and now - self._sampled_at >= rest):
            self._sampled_at = now
            await self._observer.sample()

    async def _tick(self) -> None:
        observer = self._observer
        await self._on_tick()
        observer.on_decisions(observer.gate.tick(time.time()))
        await observer.poll_databases()
        # Leases end on lines in these logs, and macOS reports no change to a file until it is closed.
        at_work = observer.tree.select(is_in_turn)
        self._checked = self._checked + _CHECKED if self._checked + _CHECKED < len(at_work) else 0
        in_turn = [thread.id for thread in at_work[self._checked : self._checked + _CHECKED]]
        observer.log_set.check([*observer.gate.leases.in_model_step()[:_CHECKED], *in_turn])
        observer.log_set.reread(in_turn, Priority.CALLS)
        self.nudge()

    async def _look(self) -> None:
        observer = self._observer
        self._known = len(observer.tree.threads)
        await observer.look_at_processes()
        await self._hook_late_children()
        kills = [order for order in observer.gate.orders if order.kind == "kill"]
        # A kill stands long after its threads are gone, and should cost nothing then.
        if kills and any(covering(kills, observer.tree, t) for t in observer.tree.select(is_in_turn)):
            await self._killer.enforce()

    async def _hook_late_children(self) -> None:
        """A child of a turn that began before an attach gets hooks only if they are loaded once more."""
        late = [thread for thread in self._observer.tree.select(_lacks_hooks) if thread.id not in self._reloaded_for]
        late = [thread for thread in late if self._observer.attached_at(thread.runtime) is not None]
        self._reloaded_for.update(thread.id for thread in late)
        for name in {thread.runtime for thread in late}:
            await self._observer.runtimes[name].reload()


def _runs_a_command(thread: Thread) -> bool:
    return thread.in_turn and bool(thread.commands or any(call.command for call in thread.open_calls()))


def _lacks_hooks(thread: Thread) -> bool:
    return thread.direct and thread.in_turn and not thread.hooked_at

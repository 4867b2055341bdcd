"""The daemon's standing chores."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from tower.actions.keeping import Keeper
from tower.actions.killing import Killer
from tower.core.orders import covering
from tower.daemon.observer import Observer
from tower.daemon.recorder import Recorder
from tower.ingest.watch import watch

_TICK = 1.0
_SAMPLE, _RESTING = 2.0, 10.0
_STORE = 2.0
_SWEEP = 20.0
"""A watcher can miss a change, so every log is looked at this often."""

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(
        self,
        observer: Observer,
        killer: Killer,
        keeper: Keeper,
        recorder: Recorder,
        on_tick: Callable[[], None],
        on_sweep: Callable[[], Awaitable[None]],
    ) -> None:
        self._observer, self._killer, self._on_tick, self._on_sweep = observer, killer, on_tick, on_sweep
        self._keeper, self._recorder, self._sampled_at = keeper, recorder, 0.0
        self._unread, self._missed, self._grown = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._known = 0
        self._reloaded_for: set[str] = set()

    def nudge(self) -> None:
        """There may be something to read, or a new thread to find the process of."""
        if self._observer.feed.has_work:
            self._unread.set()
        if self._known != len(self._observer.tree.threads):
            self._grown.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(
                watch([*self._observer.folders, *self._observer.plans.folders()], self._changed, self._missed.set)
            )
            group.create_task(_repeat(self._observer.read, self._unread, _TICK, 0))
            group.create_task(_repeat(self._sweep, self._missed, _SWEEP, 0.5))
            group.create_task(_repeat(self._look, self._grown, _TICK, 0.2))
            group.create_task(_repeat(self._tick, asyncio.Event(), _TICK / 2, 0))
            group.create_task(_repeat(self._inspect, asyncio.Event(), _TICK, 0))
            group.create_task(_repeat(self._sample, asyncio.Event(), _SAMPLE, 0))
            group.create_task(_repeat(self._recorder.follow_gate, asyncio.Event(), 0, 0))
            group.create_task(_repeat(self._recorder.store, asyncio.Event(), _STORE, 0))

    def _changed(self, path: Path) -> None:
        self._observer.feed.notice(path)
        self.nudge()

    async def _sweep(self) -> None:
        await self._observer.discover()
        if any(thread.in_turn and not thread.direct for thread in self._observer.tree.threads.values()):
            await self._observer.take_census()
        self._observer.refresh_reaches()
        self.nudge()
        await self._on_sweep()
        await self._recorder.trim()
        await self._observer.inspect_work(again=True)

    async def _inspect(self) -> None:
        await self._keeper.catch_up()
        await self._observer.inspect_work(again=False)

    async def _sample(self) -> None:
        """A sample looks at every process of the user, so it is rare unless a command is running."""
        threads, now = self._observer.tree.threads.values(), time.time()
        busy = any(t.in_turn and (t.commands or any(call.command for call in t.open_calls())) for t in threads)
        watched = any(t.process or t.commands or t.active_at > self._sampled_at - _RESTING for t in threads)
        if busy or (watched and now - self._sampled_at >= _RESTING):
            self._sampled_at = now
            await self._observer.sample()

    async def _tick(self) -> None:
        observer = self._observer
        self._on_tick()
        observer.on_decisions(observer.gate.tick(time.time()))
        observer.poll_databases()
        # Leases end on lines in these logs, and macOS reports no change to a file until it is closed.
        observer.feed.check([thread.id for thread in observer.tree.threads.values() if thread.in_turn])
        self.nudge()

    async def _look(self) -> None:
        observer = self._observer
        self._known = len(observer.tree.threads)
        await observer.look_at_processes()
        await self._hook_late_children()
        kills = [order for order in observer.gate.orders if order.kind == "kill"]
        # A kill stands long after its threads are gone, and should cost nothing then.
        if kills and any(t.in_turn and covering(kills, observer.tree, t) for t in observer.tree.threads.values()):
            await self._killer.enforce()

    async def _hook_late_children(self) -> None:
        """A child of a turn that began before an attach gets hooks only if they are loaded once more."""
        threads = self._observer.tree.threads.values()
        late = [t for t in threads if t.direct and t.in_turn and not t.hooked_at and t.id not in self._reloaded_for]
        late = [thread for thread in late if self._observer.attached_at(thread.runtime) is not None]
        self._reloaded_for.update(thread.id for thread in late)
        for name in {thread.runtime for thread in late}:
            await self._observer.runtimes[name].reload()


async def _repeat(chore: Callable[[], Awaitable[None]], wake: asyncio.Event, every: float, rest: float) -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(wake.wait(), every)
        wake.clear()
        try:
            await chore()
        except Exception:
            # The gate has to go on answering.
            log.exception("a chore failed")
        await asyncio.sleep(rest)

"""Wires logs and processes to the tree and the gate. `tower ls` runs one for a moment when there is no daemon."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import inf

from msgspec.structs import replace

from tower.actions.attach import Attachments
from tower.config import Config
from tower.core import events as ev
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Disk
from tower.core.control import HookStatus
from tower.core.gate.gate import Gate
from tower.core.orders import targets
from tower.core.orders.types import Order
from tower.core.startup import Startups
from tower.core.text import line
from tower.core.thread import Thread, has_commands, is_hosted, is_in_turn
from tower.core.tickets import Decision
from tower.core.tree import Tree
from tower.core.view.builder import ViewBuilder
from tower.core.view.snapshot import Snapshot
from tower.core.view.status import StatusTracker
from tower.core.view.types import Overview, View
from tower.host.inspector import Inspector
from tower.host.intake import Intake
from tower.host.process_matcher import ProcessMatcher
from tower.host.sampler import Sampler
from tower.ingest import workers
from tower.ingest.index import Index
from tower.ingest.log_set import LogSet
from tower.ingest.prices import Prices
from tower.ingest.read_queue import Priority
from tower.paths import Paths
from tower.plans.runtime import PlanRuntime
from tower.runtimes import registry
from tower.runtimes.common.classes import Classifier
from tower.slices import in_slices
from tower.system import files
from tower.system.processes import Machine

_BRIEFLY = 0.5
_AT_ONCE = 100
_WHILE_SCANNING = 20
"""Ended threads whose work is inspected at one time."""
_FIRST_READ, _FIRST_GLANCE = 2.0, 0.6
"""Seconds that hooks and clients wait for the first read of the live logs: with orders to enforce, and without."""


class Observer:
    def __init__(self, environ: Mapping[str, str], config: Config, listening_at: float | None = None) -> None:
        paths, agents, self.plans = Paths(environ), registry.load(environ), PlanRuntime(environ)
        self.runtimes = agents | {self.plans.name: self.plans}
        self.attachments = Attachments(paths, agents)
        self.tree = Tree()
        self.gate = Gate(self.tree)
        self.inspector = Inspector(paths.copy_store, self.tree, self.emit)
        self.intake = Intake(self.gate, Prices(config.prices), self._spread)
        self._index = Index(paths.index, self.intake.prices, partial(files.replace, durable=False))
        self.log_set = LogSet(self.runtimes.values(), self.intake.take, self.intake.forget, self._index)
        self.folders = [folder for runtime in agents.values() for folder in runtime.folders()]
        self.on_decisions: Callable[[list[Decision]], None] = lambda decisions: None
        self.on_change: Callable[[], None] = lambda: None
        self.heard_at: dict[str, float] = {}
        self.alerts: list[Alert] = []
        self.troubles: dict[str, Alert | None] = {}
        """With tower's own files, by which of them it is."""
        self.startups = Startups(self.tree)
        self.tracker = StatusTracker(self.gate, self.startups)
        self._builder = ViewBuilder(self.tracker.changes)
        self.listening_at, self._sampler = listening_at, Sampler(self.runtimes)
        self.configure(config)
        self._presences = [ProcessMatcher(runtime, Machine(), self.tree) for runtime in self.runtimes.values()]
        self._looking, self._sampling = asyncio.Lock(), asyncio.Lock()
        self.reaches = self.attachments.reaches(listening_at)

    def configure(self, config: Config) -> None:
        self.config, self.intake.prices, self.classifier = config, Prices(config.prices), Classifier(config.tools)
        self._index.reprice(self.intake.prices)
        if self.inspector.copy_store:
            self.inspector.copy_store.cap = config.copies

    @property
    def rules(self) -> list[Order]:
        return self.config.standing(any(reach.attached for reach in self.reaches))

    def emit(self, events: list[ev.Event]) -> None:
        self.intake.emit(events)

    def _spread(self, events: list[ev.Event], decisions: list[Decision]) -> None:
        self.on_decisions(decisions)
        if agents := [event.agent for event in events if type(event) is ev.AgentLaunched]:
            self.log_set.open(agents)
        self.on_change()

    def refresh_reaches(self) -> None:
        found = self.attachments.reaches(self.listening_at)
        reaches = [replace(reach, heard_at=self.heard_at.get(reach.runtime)) for reach in found]
        if reaches != self.reaches:
            self.reaches = reaches
            self.on_change()

    def attached_at(self, runtime: str) -> float | None:
        return next((reach.changed_at for reach in self.reaches if reach.runtime == runtime and reach.attached), None)

    async def discover(self) -> None:
        await in_slices(self.log_set.discover(self._since(False)))
        await self.poll_databases()

    async def poll_databases(self) -> None:
        await self.log_set.refresh(self._since(False))

    async def open_live_swarms(self) -> None:
        """A swarm can be live with an old log: it may have waited all night for an answer."""
        await self.discover()
        await self.scan_processes()

    async def take_stock(self) -> None:
        """Learns enough of the live swarms to tell whom an order covers."""
        is_strict = any(order.source != "default" for order in self.gate.orders)
        await self.open_live_swarms()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.read(Priority.FIRST), _FIRST_READ if is_strict else _FIRST_GLANCE)
        await self.look_at_processes()

    async def scan_processes(self) -> None:
        for presence in self._presences:
            self.log_set.open(hosted := await presence.count(time.time()))
            self.log_set.hasten(hosted)

    async def skim_in_parallel(self, history: bool) -> None:
        """For a command that waits for all of it. A daemon has hooks to answer, and leaves them a core."""
        await workers.fill(self._index, self.runtimes.values(), self._since(history), self.log_set.take_in)

    def _since(self, history: bool) -> float:
        return -inf if history else time.time() - self.config.recent

    def open_history(self) -> None:
        self.log_set.open(list(self.log_set.threads()), history=True)

    async def read(self, down_to: Priority) -> None:
        """Returns when nothing of that rank or a higher one is left to read."""
        await in_slices(iter(lambda: self.log_set.step(down_to), False))
        self.intake.settle()

    async def read_calls(self, threads: list[Thread], patience: float | None = None) -> None:
        """A skim gives no list of a thread's calls, and no sign of a loop."""
        if self.log_set.reread([thread.id for thread in threads], Priority.NEWS if patience else Priority.FIRST):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.read(Priority.NEWS if patience else Priority.FIRST), patience)

    async def look_at_processes(self) -> None:
        async with self._looking:
            for presence in self._presences:
                calling = {ticket.thread for ticket in self.gate.waiting}
                self.emit(await presence.look(time.time(), calling, self.log_set.queue.unread > 0))
            for runtime in self.runtimes.values():
                if hosted := [t for t in self.tree.select(is_hosted) if t.runtime == runtime.name and not t.frozen]:
                    self.emit(await runtime.inspect(self.tree, hosted, time.time()))

    async def sample(self) -> None:
        async with self._sampling:
            threads, activities = self.tree.threads, self.gate.leases.activities
            hosted = [thread.copy() for thread in self.tree.select(is_hosted)]
            wanted = [thread.id for thread in self.tree.select(has_commands)]
            wanted += [name for name, activity in activities.items() if activity.slots and name in threads]
            self.emit(await asyncio.to_thread(self._sampler.sample, hosted, set(threads), wanted, time.time()))

    async def inspect_work(self, again: bool) -> None:
        most = _WHILE_SCANNING if self.log_set.queue.unread and not again else None
        await self.inspector.inspect_ended(self._since(False), again, most)

    async def snapshot_for(self, target: str) -> Snapshot:
        """A target may name a thread that is too new, or too old, to have been read."""
        try:
            targets.scope_of(target, self.snapshot())
        except targets.UnknownTarget:
            await self.discover()
            with suppress(targets.UnknownTarget):
                self.log_set.open([targets.resolve(target, self.log_set.threads()).name])
            await self.read(Priority.FIRST)
            await self.look_at_processes()
        return self.snapshot()

    async def make_sure(self) -> None:
        """Before what cannot be undone: of the threads, their files and their processes."""
        await self.open_live_swarms()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.read(Priority.FIRST), _BRIEFLY)
        await self.look_at_processes()

    async def catch_up(self, history: bool) -> None:
        """Brings the tree up to this moment, without waiting for a watcher to notice anything."""
        await self.discover()
        self.refresh_reaches()
        await self.read_through(history)

    async def read_through(self, history: bool) -> None:
        """Reads the logs that have been discovered, and finds their processes."""
        if history:
            self.open_history()
        await self.read(Priority.HISTORY if history else Priority.FIRST)
        await self.look_at_processes()
        await self.read_calls(self.tree.select(is_in_turn))
        self.log_set.save_index()
        if self.tree.threads:
            await self.sample()
            await self.inspect_work(again=True)

    def snapshot(self) -> Snapshot:
        return self.tracker.snapshot(self._all_reaches(), self.rules, time.time())

    def _all_reaches(self) -> list[HookStatus]:
        return [*self.reaches, self.plans.reach(self.listening_at)]

    async def work_ahead(self, for_view: bool) -> None:
        """One order or one scan can touch thousands of threads, and to go over them at once keeps hooks waiting."""

        def step() -> bool:
            if self.tracker.advance(self._all_reaches(), time.time(), _AT_ONCE):
                return True
            if is_behind := for_view and self._builder.backlog() > _AT_ONCE:
                self._builder.advance(self.snapshot(), self.config.alerts, _AT_ONCE)
            return is_behind

        await in_slices(iter(step, False))

    def view(self, history: bool) -> View:
        return self._builder.view(self.snapshot(), self._since(history), self._base(), self.config.alerts)

    def glance(self, history: bool) -> View:
        """For a stream of views."""
        return self._builder.glance(self.snapshot(), self._since(history), self._base(), self.config.alerts)

    def _base(self) -> Overview:
        failures = [
            Alert("unreadable", None, line(f"{why}: {path}", 400), 0) for path, why in self.log_set.failures.items()
        ]
        failures += filter(None, [*self.troubles.values(), self.inspector.trouble])
        return Overview(
            disks=tuple(Disk(str(place), free) for place, free in files.free_space(self.folders).items()),
            alerts=(*(alert for alert in self.alerts if alert.at > self._since(False)), *failures),
            folders=tuple(map(str, self.folders)),
            older=self.log_set.closed_swarms,
            unread=self.log_set.queue.unread,
            progress=self.log_set.queue.progress,
        )

"""Wires logs and processes to the tree and the gate. `tower ls` runs one for a moment when there is no daemon."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from tower.actions.attaching import Attachments
from tower.actions.sampling import Sampler
from tower.config import Config
from tower.core import events as ev
from tower.core import targets, viewing
from tower.core.alerts import Alert
from tower.core.gate import Gate
from tower.core.orders import Order
from tower.core.replay.tape import Tape
from tower.core.startup import Startups
from tower.core.survey import Survey
from tower.core.symptoms import Disk
from tower.core.text import line
from tower.core.tickets import Decision
from tower.core.tree import Tree
from tower.core.views import Overview, View
from tower.daemon.inspector import Inspector
from tower.ingest.enrich import enrich
from tower.ingest.feed import Feed
from tower.ingest.presence import Presence
from tower.ingest.prices import Prices
from tower.paths import Paths
from tower.plans.runtime import PlanRuntime
from tower.runtimes import registry
from tower.runtimes.base import Log
from tower.runtimes.common.classes import Classifier
from tower.slices import in_slices
from tower.system import files
from tower.system.processes import Machine


class Observer:
    def __init__(self, environ: Mapping[str, str], config: Config, listening_at: float | None = None) -> None:
        paths, agents, self.plans = Paths(environ), registry.load(environ), PlanRuntime(environ)
        self.runtimes = agents | {self.plans.name: self.plans}
        self.attachments = Attachments(paths, agents)
        self.tree = Tree()
        self.gate = Gate(self.tree)
        self.inspector = Inspector(paths.vault, self.tree, self.survey, self.emit)
        self.feed = Feed(self.runtimes.values(), self._take, self._forget)
        self._tape: Tape | None = None
        self.folders = [folder for runtime in agents.values() for folder in runtime.folders()]
        self.on_decisions: Callable[[list[Decision]], None] = lambda decisions: None
        self.on_change: Callable[[], None] = lambda: None
        self.heard_at: dict[str, float] = {}
        self.alerts: list[Alert] = []
        self.troubles: dict[str, Alert | None] = {}
        """With tower's own files, by which of them it is."""
        self.startups = Startups(self.tree)
        self._listening_at, self._sampler = listening_at, Sampler(self.runtimes)
        self.configure(config)
        self._presences = [Presence(runtime, Machine(), self.tree) for runtime in self.runtimes.values()]
        self._looking, self._sampling = asyncio.Lock(), asyncio.Lock()
        self.reaches = self.attachments.reaches(listening_at)

    def configure(self, config: Config) -> None:
        self.config, self._prices, self.classifier = config, Prices(config.prices), Classifier(config.tools)
        if self.inspector.vault:
            self.inspector.vault.cap = config.copies

    @property
    def rules(self) -> list[Order]:
        return self.config.standing(any(reach.attached for reach in self.reaches))

    def record(self, tape: Tape) -> Tape:
        self._tape, self.tree.on_stand_in = tape, lambda event: tape.note([event], time.time())
        return tape

    def emit(self, events: list[ev.Event]) -> None:
        """Events that no log holds: those of hooks and probes."""
        events = list(enrich(events, self._prices))
        for event in events:
            self.tree.apply(event)
            if self._tape:
                self._tape.note([event], time.time())
        self._spread(events)

    def _take(self, events: list[ev.Event], log: Log | None) -> None:
        events = list(enrich(events, self._prices))
        for event in events:
            self.tree.apply(event)
        if self._tape and log:
            self._tape.read(log.key, log.about, log.swarm, events)
        self._spread(events)

    def _spread(self, events: list[ev.Event]) -> None:
        if events:
            self.on_decisions(self.gate.observe(events, time.time()))
            self.feed.open([event.agent for event in events if isinstance(event, ev.AgentLaunched)])
            self.on_change()

    def _forget(self, thread: str) -> None:
        self.tree.forget(thread)
        if self._tape:
            self._tape.forget(thread)

    def refresh_reaches(self) -> None:
        found = self.attachments.reaches(self._listening_at)
        reaches = [replace(reach, heard_at=self.heard_at.get(reach.runtime)) for reach in found]
        if reaches != self.reaches:
            self.reaches = reaches
            self.on_change()

    def attached_at(self, runtime: str) -> float | None:
        return next((reach.changed_at for reach in self.reaches if reach.runtime == runtime and reach.attached), None)

    async def discover(self) -> None:
        await in_slices(self.feed.discover(time.time() - self.config.recent))

    def poll_databases(self) -> None:
        self.feed.refresh(time.time() - self.config.recent)

    async def open_live_swarms(self) -> None:
        """A swarm can be live with an old log: it may have waited all night for an answer."""
        await self.discover()
        await self.take_census()

    async def take_census(self) -> None:
        for presence in self._presences:
            self.feed.open(await presence.count(time.time()))

    def open_history(self) -> None:
        self.feed.open(list(self.feed.threads()), history=True)

    async def read(self, history: bool = True) -> None:
        """Returns when everything that is open has been read."""
        await in_slices(iter(lambda: self.feed.step(history), False))

    async def look_at_processes(self) -> None:
        async with self._looking:
            for presence in self._presences:
                self.emit(await presence.look(time.time(), {ticket.thread for ticket in self.gate.waiting}))
            for runtime in self.runtimes.values():
                hosted = [t for t in self.tree.threads.values() if t.process and t.runtime == runtime.name]
                if hosted := [thread for thread in hosted if not thread.frozen]:
                    self.emit(await runtime.inspect(self.tree, hosted, time.time()))

    async def sample(self) -> None:
        async with self._sampling:
            threads, activities = self.tree.threads, self.gate.leases.activities
            hosted = [thread.copy() for thread in threads.values() if thread.process]
            wanted = [
                name for name, t in threads.items() if t.commands or (name in activities and activities[name].slots)
            ]
            self.emit(await asyncio.to_thread(self._sampler.sample, hosted, set(threads), wanted, time.time()))

    async def inspect_work(self, again: bool) -> None:
        await self.inspector.inspect_ended(time.time() - self.config.recent, again)

    async def survey_for(self, target: str) -> Survey:
        """A target may name a thread that is too new, or too old, to have been read."""
        try:
            targets.scope_of(target, self.survey())
        except targets.UnknownTarget:
            await self.discover()
            with suppress(targets.UnknownTarget):
                self.feed.open([targets.resolve(target, self.feed.threads()).name])
            await self.read(history=False)
            await self.look_at_processes()
        return self.survey()

    async def catch_up(self, history: bool) -> None:
        """Brings the tree up to this moment, without waiting for a watcher to notice anything."""
        await self.discover()
        self.refresh_reaches()
        await self.read_through(history)

    async def read_through(self, history: bool) -> None:
        """Reads the logs that have been discovered, and finds their processes."""
        if history:
            self.open_history()
        await self.read(history)
        await self.look_at_processes()
        if self.tree.threads:
            await self.sample()
            await self.inspect_work(again=True)

    def survey(self) -> Survey:
        return Survey(
            self.gate, [*self.reaches, self.plans.reach(self._listening_at)], self.startups, self.rules, time.time()
        )

    def view(self, history: bool) -> View:
        survey = self.survey()
        failures = [
            Alert("unreadable", None, line(f"{why}: {path}", 400), 0) for path, why in self.feed.failures.items()
        ]
        failures += filter(None, [*self.troubles.values(), self.inspector.trouble])
        base = Overview(
            disks=tuple(Disk(str(place), free) for place, free in files.free_space(self.folders).items()),
            alerts=(*(alert for alert in self.alerts if survey.now - alert.at < self.config.recent), *failures),
            folders=tuple(map(str, self.folders)),
            older=self.feed.closed_swarms,
            unread=self.feed.unread,
        )
        since = float("-inf") if history else survey.now - self.config.recent
        return viewing.view(survey, since, base, self.config.alerts)

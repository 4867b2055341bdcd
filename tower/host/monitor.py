"""A monitor joins the parts that watch one machine. `tower ls` runs one for a moment when there is no daemon."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf

from tower import days
from tower.actions.attach import Attachments
from tower.config import Config
from tower.core.alerts.kinds import Alert
from tower.core.alerts.runaway import Disk
from tower.core.events import ToolClass
from tower.core.orders import targets
from tower.core.orders.types import Order
from tower.core.replay.buffer import EventBuffer
from tower.core.startup import Project
from tower.core.text import line
from tower.core.thread import Call, Startup, is_in_turn
from tower.core.view.builder import ViewBuilder
from tower.core.view.snapshot import Snapshot, Surroundings
from tower.core.view.types import Overview, View
from tower.host.changes import Evicted
from tower.host.driver import ModelDriver
from tower.host.eviction import evictable
from tower.host.inspector import Inspector
from tower.host.installed_hooks import InstalledHooks
from tower.host.log_scanner import LogScanner
from tower.host.process_scanner import ProcessScanner
from tower.host.troubles import Troubles
from tower.ingest.read_queue import Priority
from tower.journals import runtime as journals
from tower.paths import Paths
from tower.runtimes import registry
from tower.runtimes.base import Runtime
from tower.runtimes.common.classifier import Classifier
from tower.slices import in_slices
from tower.system import files

_THREADS_PER_STEP = 100
_MIN_TIME_IN_MEMORY_S = 60.0
"""However short `recent` is set, a swarm stays this long after it was asked for, so that the request can finish."""


class Monitor:
    """A Monitor keeps the model of one machine up to date from its logs and processes, and makes views of it."""

    def __init__(
        self,
        environ: Mapping[str, str],
        config: Config,
        driver: ModelDriver,
        troubles: Troubles,
        buffer: EventBuffer | None = None,
        listening_at: float | None = None,
        agents: Mapping[str, Runtime] | None = None,
    ) -> None:
        """`listening_at` is when the daemon started, or None if this is no daemon. `agents` may be loaded already."""
        paths = Paths(environ)
        agents = dict(agents or registry.load(environ))
        self.built_in = journals.load(environ)
        self.runtimes: dict[str, Runtime] = {**agents, **self.built_in}
        self.folders = [folder for runtime in agents.values() for folder in runtime.folders()]
        self.listening_at = listening_at
        self.config = config
        self.classifier = Classifier(config.tools)
        self.changed = driver.changed
        self.troubles = troubles
        self.driver = driver
        self.model = driver.model
        self.tree = driver.model.tree
        self.attachments = Attachments(paths, agents)
        self.hooks = InstalledHooks(self.attachments, listening_at, driver.changed)
        self.logs = LogScanner(paths, self.runtimes.values(), config.prices, driver, buffer)
        self.processes = ProcessScanner(self.runtimes, driver, self.logs, paths)
        self._builder = ViewBuilder(self.model.status_cursor())
        self._startups: Mapping[Project, Startup] = {}
        self._history_readers = 0
        self._history_wanted_at = -inf
        self._swarm_wanted_at: dict[str, float] = {}

    def configure(self, config: Config) -> None:
        self.config = config
        self.classifier = Classifier(config.tools)
        self.logs.set_prices(config.prices)
        self.changed.notify()

    def set_startups(self, startups: Mapping[Project, Startup]) -> None:
        """Takes what children have cost to start in earlier runs."""
        self._startups = startups

    @property
    def rules(self) -> list[Order]:
        return self.config.standing(bool(self.hooks.attached()))

    def classify(self, call: Call) -> ToolClass | None:
        return self.classifier.classify(call.tool, call.command, call.tool_class)

    def since(self, history: bool = False) -> float:
        """Returns the time after which a swarm must have been active to be shown."""
        return -inf if history else time.time() - self.config.recent

    def needed_since(self) -> float:
        """Returns the time after which a swarm must have been active to be read. A daily budget sums all of today."""
        if any(order.variant == "day" for order in self.model.orders):
            return min(self.since(), days.start_of(days.day_of(time.time())))
        return self.since()

    # Keeping up to date

    async def refresh(
        self, history: bool = False, timeout_s: float | None = None, find_running: bool = True, bulk: bool = False
    ) -> None:
        """Reads logs and processes now, without waiting for a watcher, so that the caller acts on current facts.

        `timeout_s` limits the reading of logs. `find_running` also opens old swarms whose process is alive, which
        takes a look at every process of the user. `bulk` is faster, and keeps the event loop busy for longer.
        """
        await self.logs.discover(self.needed_since(), bulk)
        self.hooks.refresh()
        if find_running:
            await self.processes.open_running_swarms()
        if history:
            self._open_history()
        await self.logs.read(Priority.HISTORY if history else Priority.FIRST, timeout_s, bulk)
        await self.processes.check()

    async def add_details(self, inspector: Inspector, bulk: bool = False) -> None:
        """Follows a refresh with what a daemon gathers over time: single calls, load, and the state of ended work."""
        await self.logs.read_calls([thread.id for thread in self.tree.select(is_in_turn)], bulk=bulk)
        await self.logs.index.save()
        if self.tree.threads:
            await self.processes.sample()
            await inspector.inspect_ended(self.since(), again=True)

    async def snapshot_with(self, target: str) -> Snapshot:
        """Returns a snapshot that has the target, even if its thread was too new or too old to have been read."""
        try:
            scope = targets.scope_of(target, self.tree, self.model.orders)
            # An order can name a thread whose swarm has been evicted.
            is_missing = scope.name in self.logs.log_set.threads() and scope.name not in self.tree.threads
        except targets.UnknownTarget:
            is_missing = True
        if is_missing:
            await self._load(target)
        return self.snapshot()

    async def _load(self, target: str) -> None:
        await self.logs.discover(self.since())
        with suppress(targets.UnknownTarget):
            name = targets.resolve(target, self.logs.log_set.threads()).name
            self.logs.log_set.open([name])
            if thread := self.tree.threads.get(name):
                self._swarm_wanted_at[self.tree.root(thread).id] = time.monotonic()
        await self.logs.read(Priority.FIRST)
        await self.processes.check()

    @contextmanager
    def history_open(self) -> Iterator[None]:
        """Reads every swarm, and keeps them all in memory for as long as the context lasts."""
        self._history_readers += 1
        try:
            self._open_history()
            self.changed.notify()
            yield
        finally:
            self._history_readers -= 1
            self._history_wanted_at = time.monotonic()

    def _open_history(self) -> None:
        self._history_wanted_at = time.monotonic()
        self.logs.log_set.open(list(self.logs.log_set.threads()), history=True)

    def evict(self) -> None:
        """Drops the swarms that are no longer recent, unless the operator has lately asked for them."""
        wanted_since = time.monotonic() - max(self.config.recent, _MIN_TIME_IN_MEMORY_S)
        self._swarm_wanted_at = {root: at for root, at in self._swarm_wanted_at.items() if at > wanted_since}
        if self._history_readers or self._history_wanted_at > wanted_since or self.logs.log_set.queue:
            return
        threads = evictable(self.snapshot(), self.needed_since(), self._swarm_wanted_at, self.model.blocked_threads())
        if threads:
            self.logs.close(threads)
        self.driver.apply(Evicted(threads))
        self._builder.drop_gone(self.snapshot())

    # Snapshots and views

    def snapshot(self) -> Snapshot:
        return self.model.snapshot(self._surroundings(), time.time())

    def _surroundings(self) -> Surroundings:
        built_in = [runtime.hook_status(self.listening_at) for runtime in self.built_in.values()]
        return Surroundings([*self.hooks.statuses, *built_in], self.rules, self._startups)

    async def prepare(self, for_view: bool) -> None:
        """Does the work of the next snapshot or view in slices. All at once, it could keep hooks waiting."""

        def step() -> bool:
            if self.model.prepare_snapshot(self._surroundings(), time.time(), _THREADS_PER_STEP):
                return True
            if not for_view or self._builder.backlog() <= _THREADS_PER_STEP:
                return False
            self._builder.advance(self.snapshot(), self.config.alerts, _THREADS_PER_STEP)
            return True

        await in_slices(iter(step, False))

    def view(self, history: bool) -> View:
        return self._builder.view(self.snapshot(), self.since(history), self._overview(), self.config.alerts)

    def quick_view(self, history: bool) -> View:
        """This is for a stream of views. Its rows are in no order, and its rates may lag."""
        return self._builder.quick_view(self.snapshot(), self.since(history), self._overview(), self.config.alerts)

    def _overview(self) -> Overview:
        log_set = self.logs.log_set
        failures = [Alert("unreadable", None, line(f"{why}: {path}", 400), 0) for path, why in log_set.failures.items()]
        return Overview(
            disks=tuple(Disk(str(place), free) for place, free in files.free_space(self.folders).items()),
            alerts=(*self.troubles.alerts(self.since()), *failures),
            folders=tuple(map(str, self.folders)),
            older=log_set.closed_swarms,
            unread=log_set.queue.unread,
            progress=log_set.queue.progress,
        )

"""The archive finds past swarms in the recordings and in the runtimes' own logs. It needs no daemon."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import chain
from math import inf

from msgspec.structs import replace

from tower.archive.build_timeline import build_timeline
from tower.archive.catalog import Catalog
from tower.archive.loading import Loader
from tower.config import Config
from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.replay.timeline import Timeline
from tower.core.view.review import Review
from tower.core.view.totals import Outline
from tower.core.view.types import View
from tower.cycle_collector import gc_suspended, in_bulk
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths
from tower.slices import in_slices
from tower.store.recordings import open_recordings


async def timeline_of(events: list[Event], limits: Thresholds) -> Timeline:
    """Builds a timeline without blocking the event loop."""
    timeline = Timeline(limits)
    with gc_suspended():
        await in_slices(build_timeline(timeline, events), bulk=True)
    return timeline


class Archive:
    """An Archive answers questions about the past of this host. Each question opens the files anew."""

    def __init__(self, environ: Mapping[str, str], config: Config) -> None:
        self._environ = environ
        self._config = config
        self._paths = Paths(environ)
        self.warnings: set[str] = set()
        """Each warning says why something may be missing from an answer."""

    @asynccontextmanager
    async def _opened(self, logs: bool = True, bulk: bool = False) -> AsyncIterator[tuple[Catalog, Loader]]:
        """Without `logs`, only the recordings are listed."""
        catalog = Catalog(self._environ)
        if logs:
            await in_slices(catalog.list_logs())
        # The daemon is asked to flush after the listing, so that the recordings hold at least what was listed.
        if logs and (welcome := await lifecycle.greet(self._paths)):
            await Client(self._paths.socket).ask(msg.Flush(), msg.TextReply)
            catalog.daemon = welcome.pid
        async with AsyncExitStack() as stack:
            recordings = None
            try:
                if self._paths.recordings.exists():
                    recordings = await stack.enter_async_context(open_recordings(self._paths.recordings))
                catalog.group_into_swarms(await recordings.streams() if recordings else [])
            except TowerError as error:
                self.warnings.add(str(error))
                catalog.group_into_swarms([])
                recordings = None
            yield catalog, Loader(catalog, recordings, self._paths, self._config, self.warnings, bulk)

    async def recording(self, target: str) -> list[Event]:
        """Returns the events of the swarm that holds this thread, one stream after another."""
        async with self._opened(bulk=True) as (catalog, loader):
            with in_bulk():
                return await loader.events(catalog.find(target))

    async def find(self, target: str) -> str:
        """Returns the root of the swarm that holds this thread."""
        async with self._opened() as (catalog, _):
            return catalog.find(target).root

    async def timeline(self, target: str) -> Timeline:
        return await timeline_of(await self.recording(target), self._config.alerts)

    async def review(self, target: str, until: float) -> Review:
        """Shows a subtree's writes up to a moment, as far as their copies are still kept."""
        async with self._opened(bulk=True) as (catalog, loader):
            return await loader.review(catalog.find(target), target, until)

    async def view(self, moment: float, history: bool) -> View:
        """Shows each swarm that had begun by then. Without `history`, those that had ended long before are left out."""
        since = -inf if history else moment - self._config.recent
        async with self._opened(bulk=True) as (catalog, loader):
            swarms = sorted(catalog.swarms.values(), key=lambda swarm: swarm.earliest_start)
            wanted = [swarm for swarm in swarms if swarm.earliest_start <= moment and swarm.last_activity >= since]
            # Each swarm is loaded by itself, since the time of a loss is judged from its own swarm.
            with in_bulk():
                streams = [await loader.events(swarm, alone=True) for swarm in wanted]
        events = [event for stream in streams for event in stream if event.at <= moment]
        timeline = await timeline_of(events, self._config.alerts)
        return _without_old_swarms(timeline.view(moment), since)

    async def complete(self, view: View) -> View:
        """Adds to a view the threads that only the recordings still know."""
        streams = []
        async with self._opened(logs=False) as (catalog, loader):
            for swarm in catalog.swarms.values():
                if swarm.threads <= view.rows.keys():
                    continue
                try:
                    streams.append(await loader.events(swarm, alone=True))
                except TowerError as error:
                    self.warnings.add(str(error))
        if not streams:
            return view
        timeline = await timeline_of(list(chain(*streams)), self._config.alerts)
        return _merge_views(view, timeline.view(view.at))


def _without_old_swarms(view: View, since: float) -> View:
    swarms = [root.walk() for root in Outline(view).roots]
    shown = [swarm for swarm in swarms if swarm[0].live or any(branch.row.since >= since for branch in swarm)]
    names = {branch.row.id for swarm in shown for branch in swarm}
    overview = replace(
        view.overview,
        conflicts=tuple(found for found in view.overview.conflicts if not names.isdisjoint(found.threads)),
        alerts=tuple(alert for alert in view.overview.alerts if alert.thread is None or alert.thread in names),
        older=len(swarms) - len(shown),
    )
    return View(view.at, {name: row for name, row in view.rows.items() if name in names}, overview)


def _merge_views(view: View, past: View) -> View:
    """The present view wins, except that the past one may know a parent whose log is gone."""
    rows = dict(view.rows)
    for name, row in past.rows.items():
        present = rows.setdefault(name, row)
        if not present.parent:
            rows[name] = replace(present, parent=row.parent)
    paths = {conflict.path for conflict in view.overview.conflicts}
    conflicts = (*view.overview.conflicts, *(found for found in past.overview.conflicts if found.path not in paths))
    return View(view.at, rows, replace(view.overview, conflicts=conflicts))

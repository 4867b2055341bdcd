"""Past swarms, from the recordings and from the runtimes' own logs. It only reads, and needs no daemon."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec.structs import replace

from tower.archive.build_timeline import build_timeline
from tower.archive.catalog import Catalog
from tower.archive.loading import Loader
from tower.config import Config
from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.replay.merge_streams import merge_streams
from tower.core.replay.summaries import Summary
from tower.core.replay.timeline import Timeline
from tower.core.view.totals import Outline
from tower.core.view.types import View
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths
from tower.slices import in_bulk, in_slices
from tower.store.recordings import open_recordings

_REFRESH = 0.5


async def timeline_of(events: list[Event], limits: Thresholds) -> Timeline:
    with in_bulk():
        await in_slices(build_timeline(timeline := Timeline(limits), events), bulk=True)
    return timeline


class Archive:
    def __init__(self, environ: Mapping[str, str], config: Config) -> None:
        self._environ, self._config, self._paths = environ, config, Paths(environ)
        self.warnings: set[str] = set()
        """Why something may be missing."""

    @asynccontextmanager
    async def _opened(
        self, logs: bool = True, create: bool = False, bulk: bool = False
    ) -> AsyncIterator[tuple[Catalog, Loader]]:
        catalog = Catalog(self._environ)
        if logs:
            await in_slices(catalog.list_logs())
        # After the listing, so that the recordings hold at least what was listed.
        if logs and (welcome := await lifecycle.greet(self._paths)):
            await Client(self._paths.socket).ask(msg.Flush(), msg.Said)
            catalog.daemon = welcome.pid
        async with AsyncExitStack() as stack:
            recordings = None
            try:
                if create:
                    self._paths.prepare()
                if create or self._paths.recordings.exists():
                    recordings = await stack.enter_async_context(open_recordings(self._paths.recordings))
                catalog.add(await recordings.entries() if recordings else [])
            except TowerError as error:
                self.warnings.add(str(error))
                catalog.add([])
                recordings = None
            yield catalog, Loader(catalog, recordings, self._paths, self._config, self.warnings, bulk)

    async def swarms(self) -> AsyncGenerator[list[Summary], None]:
        """The list at once, and again as its figures come in, newest swarm first."""
        async with self._opened(create=True) as (catalog, loader):
            known = await loader.summaries()
            swarms = sorted(catalog.swarms.values(), key=lambda swarm: -swarm.modified)
            found = {swarm.root: known.get((swarm.root, swarm.stamp)) or swarm.sketch() for swarm in swarms}
            fresh: dict[tuple[str, str], Summary] = {}
            shown_at = -_REFRESH
            for swarm in (swarm for swarm in swarms if (swarm.root, swarm.stamp) not in known):
                if time.monotonic() - shown_at >= _REFRESH:
                    yield _listed(found)
                    await loader.keep_summaries(fresh)
                    fresh, shown_at = {}, time.monotonic()
                found[swarm.root] = fresh[swarm.root, swarm.stamp] = await loader.summary(swarm)
            await loader.keep_summaries(fresh)
            yield _listed(found)

    async def recording(self, target: str) -> list[Event]:
        """Of the swarm that holds this thread."""
        async with self._opened(bulk=True) as (catalog, loader):
            with in_bulk():
                return await loader.events(catalog.find(target))

    async def find(self, target: str) -> str:
        """The root of the swarm that holds this thread."""
        async with self._opened() as (catalog, _):
            return catalog.find(target).root

    async def timeline(self, target: str) -> Timeline:
        return await timeline_of(await self.recording(target), self._config.alerts)

    async def view(self, moment: float, history: bool) -> View:
        """Of each swarm that had begun by then. Without `history`, not of those that had ended long before."""
        since = -float("inf") if history else moment - self._config.recent
        async with self._opened() as (catalog, loader):
            swarms = sorted(catalog.swarms.values(), key=lambda swarm: swarm.born)
            wanted = [swarm for swarm in swarms if swarm.born <= moment and swarm.touched >= since]
            # Spliced one by one first, since the time of a loss is judged from its own swarm.
            tracks = [await loader.events(swarm, alone=True) for swarm in wanted]
        events = merge_streams([event for event in track if event.at <= moment] for track in tracks)
        return _recent((await timeline_of(events, self._config.alerts)).view(moment), since)

    async def complete(self, view: View) -> View:
        """Adds the threads that only the recordings still know."""
        tracks = []
        async with self._opened(logs=False) as (catalog, loader):
            for swarm in (swarm for swarm in catalog.swarms.values() if not swarm.threads <= view.rows.keys()):
                try:
                    tracks.append(await loader.events(swarm, alone=True))
                except TowerError as error:
                    self.warnings.add(str(error))
        return (
            _merged(view, (await timeline_of(merge_streams(tracks), self._config.alerts)).view(view.at))
            if tracks
            else view
        )


def _listed(found: dict[str, Summary]) -> list[Summary]:
    launched = {agent for summary in found.values() if summary.figures for agent in summary.figures.launched}
    return [summary for summary in found.values() if summary.id not in launched]


def _recent(view: View, since: float) -> View:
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


def _merged(view: View, past: View) -> View:
    rows = dict(view.rows)
    for name, row in past.rows.items():
        present = rows.setdefault(name, row)
        rows[name] = present if present.parent else replace(present, parent=row.parent)
    paths = {conflict.path for conflict in view.overview.conflicts}
    conflicts = (*view.overview.conflicts, *(found for found in past.overview.conflicts if found.path not in paths))
    return View(view.at, rows, replace(view.overview, conflicts=conflicts))

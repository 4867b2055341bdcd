"""Gathers all the events of a swarm."""

import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress

from msgspec.structs import replace

from tower.archive.catalog import Catalog, Swarm, name_of
from tower.config import Config
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.replay.buffer import kept
from tower.core.replay.gate_log import Note, Ruled, releases
from tower.core.replay.merge_streams import merge_streams
from tower.core.replay.summaries import Summary, summarize
from tower.core.tree import Tree
from tower.host.process_matcher import ProcessMatcher
from tower.ingest.enrich import enrich
from tower.ingest.follower import Follower
from tower.ingest.prices import Prices
from tower.paths import Paths
from tower.review import evidence
from tower.review.copy_store import open_copy_store
from tower.runtimes.base import Rewritten
from tower.slices import in_slices
from tower.store.recordings import Recordings, StoredStream
from tower.system.processes import Machine

Tracks = list[list[ev.Event]]


class Loader:
    def __init__(
        self,
        catalog: Catalog,
        recordings: Recordings | None,
        paths: Paths,
        config: Config,
        warnings: set[str],
        bulk: bool,
    ) -> None:
        self._bulk = bulk
        self._catalog, self._recordings, self._paths, self._config = catalog, recordings, paths, config
        self._prices, self._warnings = Prices(config.prices), warnings

    async def events(self, swarm: Swarm, alone: bool = False) -> list[ev.Event]:
        """In order. Unless `alone`, a plan comes with the agents that its tasks launched."""
        events = merge_streams(await self._tracks(swarm, alone))
        await in_slices(_play(tree := Tree(), events), self._bulk)
        found = await self._probe(tree)
        return merge_streams([events, found]) if found else events

    async def summary(self, swarm: Swarm) -> Summary:
        await in_slices(_play(tree := Tree(), merge_streams(await self._tracks(swarm, alone=False))))
        return replace(summarize(swarm.root, tree), logs_gone=not swarm.logs) if tree.threads else swarm.sketch()

    async def summaries(self) -> dict[tuple[str, str], Summary]:
        with suppress(TowerError):
            return await self._recordings.summaries() if self._recordings else {}
        return {}

    async def keep_summaries(self, fresh: dict[tuple[str, str], Summary]) -> None:
        """They only save time, so it is no matter if that fails."""
        if self._recordings and fresh:
            with suppress(TowerError):
                await self._recordings.keep_summaries(fresh, self._catalog.swarms)

    async def _tracks(self, swarm: Swarm, alone: bool) -> Tracks:
        tracks = await self._own_tracks(swarm)
        agents = () if alone else (e.agent for track in tracks for e in track if isinstance(e, ev.AgentLaunched))
        launched = {found.root: found for agent in agents if (found := self._catalog.by_thread.get(agent))}
        for other in launched.values():
            tracks += await self._own_tracks(other) if other is not swarm else []
        return tracks

    async def _own_tracks(self, swarm: Swarm) -> Tracks:
        recorded: dict[StoredStream, list[ev.Event]] = {}
        if self._recordings and swarm.entries:
            try:
                chunks = await self._recordings.chunks({entry.thread for entry in swarm.entries})
                unpack = self._recordings.unpack
                await in_slices(
                    (recorded.setdefault(entry, unpack(parts)) for entry, parts in chunks.items()), self._bulk
                )
            except TowerError as error:
                if not swarm.logs:
                    raise
                self._warnings.add(str(error))
        tracks = {name_of(entry): events for entry, events in recorded.items() if entry.key}
        entries = {name_of(entry): entry for entry in recorded}
        # All of them or none: a reader knows a fork's copied lines only if it has seen the original.
        if not all(self._catalog.is_recorded(log, entries.get(name_of(log))) for log in swarm.logs):
            for log in swarm.logs:
                events: list[ev.Event] = [log.log.about]
                await in_slices(self._read(log, events), self._bulk)
                if name_of(log) not in tracks or _is_sound(events):
                    tracks[name_of(log)] = events
        notes = [
            events + ([] if entry.daemon == self._catalog.daemon else releases(events, entry.modified))
            for entry, events in recorded.items()
            if not entry.key
        ]
        return [*tracks.values(), *notes]

    def _read(self, log: Follower, events: list[ev.Event]) -> Iterator[None]:
        log.runtime.forget(log.thread)
        log.rewind()
        with suppress(Rewritten):
            for some in log.poll():
                events += filter(None, map(kept, enrich(some, self._prices)))
                yield
        log.rewind()

    async def _probe(self, tree: Tree) -> list[ev.Event]:
        """What no log can say: that a process has died, and what became of a thread's work."""
        found: list[ev.Event] = []
        now, threads = time.time(), tree.threads.values()
        for runtime in self._catalog.runtimes:
            if any(thread.in_turn and thread.runtime == runtime.name for thread in threads):
                found += await ProcessMatcher(runtime, Machine(), tree).look(now)
        for event in found:
            tree.apply(event)
        fresh = [t for t in threads if t.files and not t.in_turn and t.active_at > now - self._config.recent]
        async with AsyncExitStack() as stack:
            with suppress(TowerError):
                path = self._paths.copy_store
                copy_store = (
                    await stack.enter_async_context(open_copy_store(path, self._config.copies))
                    if path.exists()
                    else None
                )
                found += await evidence.inspect(fresh, tree, now, copy_store)
                writers = {subject: thread.id for thread in threads for subject in (thread.id, *thread.files)}
                rulings = (await copy_store.rulings() if copy_store else {}).items()
                found += [Ruled(writers[name], at, name, kind) for name, (kind, at) in rulings if name in writers]
        return found


def _is_sound(events: list[ev.Event]) -> bool:
    """A log that was emptied or has become unreadable does not take the place of its recording."""
    return isinstance(last := events[-1], ev.LogRead) and last.size > 0 and not last.error


def _play(tree: Tree, events: list[ev.Event]) -> Iterator[None]:
    for start in range(0, len(events), 500):
        for event in events[start : start + 500]:
            if not isinstance(event, Note):
                tree.apply(event)
        yield

"""This module gathers all the events of a past swarm, from its recording and from its logs."""

import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from itertools import compress, count, groupby
from operator import attrgetter, not_

from tower.archive.catalog import ArchivedSwarm, Catalog, stream_name
from tower.config import Config
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.replay.buffer import kept
from tower.core.replay.gate_log import Note, Ruled, releases
from tower.core.replay.merge_streams import in_order, join_streams, with_backdated_losses
from tower.core.tree import Tree
from tower.core.verdicts import Ruling
from tower.core.view.review import Review
from tower.core.view.snapshot import Surroundings
from tower.host.changes import Logged
from tower.host.model import HostModel
from tower.host.process_matcher import ProcessMatcher
from tower.ingest.enrich import enrich
from tower.ingest.follower import Follower
from tower.ingest.prices import Prices
from tower.paths import Paths
from tower.review import evidence
from tower.review.copy_store import CopyStore, open_copy_store
from tower.runtimes.base import Rewritten
from tower.slices import in_slices
from tower.store.recordings import Recordings, StoredStream
from tower.system.processes import LocalMachine

_EVENTS_PER_STEP = 500
_SIGNS_OF_LIFE = frozenset(
    {
        ev.RequestStarted, ev.RequestRetried, ev.RequestEnded, ev.TokensSpent, ev.ToolStarted, ev.ToolEnded,
        ev.CheckRan, ev.HookCalled,
    }
)  # fmt: skip
"""Most events are of these kinds, and they tell a probe only when their thread was last heard from."""


class Loader:
    """A Loader reads the events of the swarms in a catalog.

    It adds to `warnings` the reasons for which something may be missing. `bulk` is passed on to `in_slices`.
    """

    def __init__(
        self,
        catalog: Catalog,
        recordings: Recordings | None,
        paths: Paths,
        config: Config,
        warnings: set[str],
        bulk: bool,
    ) -> None:
        self._catalog = catalog
        self._recordings = recordings
        self._paths = paths
        self._config = config
        self._prices = Prices(config.prices)
        self._warnings = warnings
        self._bulk = bulk

    async def events(self, swarm: ArchivedSwarm, alone: bool = False) -> list[ev.Event]:
        """Returns the swarm's events stream by stream. Unless `alone`, a plan comes with its tasks' agents."""
        events = join_streams(await self._streams(swarm, alone))
        found = await self._probe(events)
        events += found
        return with_backdated_losses(events) if any(isinstance(event, ev.ProcessLost) for event in found) else events

    async def review(self, swarm: ArchivedSwarm, target: str, until: float) -> Review:
        model = HostModel(has_gate=False)
        tree = await self._play([event for event in await self.events(swarm) if event.at <= until], model)
        if target not in tree.threads:
            raise TowerError("that thread had not begun at this moment")
        threads = [thread for thread in tree.subtree(tree.threads[target]) if not thread.is_stand_in]
        async with self._copy_store() as copy_store:
            return await evidence.review(threads, model.snapshot(Surroundings(), until), copy_store, until)

    def _copy_store(self) -> AbstractAsyncContextManager[CopyStore | None]:
        path = self._paths.copy_store
        return open_copy_store(path, self._config.copies) if path.exists() else nullcontext()

    async def _streams(self, swarm: ArchivedSwarm, alone: bool) -> list[list[ev.Event]]:
        streams = await self._own_streams(swarm)
        if alone:
            return streams
        journals = [stream for stream in streams if ev.AgentLaunched in map(type, stream)]
        agents = [event.agent for stream in journals for event in stream if isinstance(event, ev.AgentLaunched)]
        launched = {found.root: found for agent in agents if (found := self._catalog.by_thread.get(agent))}
        for other in launched.values():
            if other is not swarm:
                streams += await self._own_streams(other)
        return streams

    async def _own_streams(self, swarm: ArchivedSwarm) -> list[list[ev.Event]]:
        """Returns the events of each of the swarm's logs, and the notes of each daemon that watched it."""
        recorded = await self._recorded_streams(swarm)
        stored_by_name = {stream_name(stored): stored for stored in recorded}
        logs = {stream_name(stored): events for stored, events in recorded.items() if stored.key}
        # All the logs are read or none is, since a reader knows a fork's copied lines only if it has seen the original.
        if not all(self._catalog.is_recorded(log, stored_by_name.get(stream_name(log))) for log in swarm.logs):
            for log in swarm.logs:
                events: list[ev.Event] = [log.log.about]
                await in_slices(self._read(log, events), self._bulk)
                if stream_name(log) not in logs or _can_replace_recording(events):
                    logs[stream_name(log)] = events
        streams = list(logs.values())
        for stored, notes in recorded.items():
            if not stored.key:
                has_stopped = stored.daemon != self._catalog.daemon
                streams.append(notes + releases(notes, stored.modified) if has_stopped else notes)
        return streams

    async def _recorded_streams(self, swarm: ArchivedSwarm) -> dict[StoredStream, list[ev.Event]]:
        """Damage to the recording is an error only if there is no log to fall back on."""
        recorded: dict[StoredStream, list[ev.Event]] = {}
        recordings = self._recordings
        if recordings is None or not swarm.stored:
            return recorded

        def unpack_each(chunks: dict[StoredStream, list[bytes]]) -> Iterator[None]:
            for stored, parts in chunks.items():
                recorded[stored] = recordings.unpack(parts)
                yield

        try:
            chunks = await recordings.chunks({stored.thread for stored in swarm.stored})
            await in_slices(unpack_each(chunks), self._bulk)
        except TowerError as error:
            if not swarm.logs:
                raise
            self._warnings.add(str(error))
        return recorded

    def _read(self, log: Follower, events: list[ev.Event]) -> Iterator[None]:
        """Adds to `events` all that the log holds, in short steps that the caller drives."""
        log.runtime.forget(log.thread)
        log.rewind()
        with suppress(Rewritten):
            for batch in log.poll():
                events += filter(None, map(kept, enrich(batch, self._prices)))
                yield
        log.rewind()

    async def _play(self, events: list[ev.Event], model: HostModel) -> Tree:
        def steps() -> Iterator[None]:
            for start in range(0, len(events), _EVENTS_PER_STEP):
                step = events[start : start + _EVENTS_PER_STEP]
                model.apply(Logged([event for event in step if not isinstance(event, Note)]), step[-1].at)
                yield

        await in_slices(steps(), self._bulk)
        return model.tree

    async def _probe(self, events: list[ev.Event]) -> list[ev.Event]:
        """Returns what no log can say: that a process has died, and what became of a thread's work."""
        model = HostModel(has_gate=False)
        tree = await self._play(in_order(events_for_probe(events)), model)
        now = time.time()
        found: list[ev.Event] = []
        for runtime in self._catalog.runtimes:
            if any(thread.in_turn and thread.runtime == runtime.name for thread in tree.threads.values()):
                found += await ProcessMatcher(runtime, LocalMachine(), tree).check(now)
        await self._play(found, model)
        return found + await self._inspect_work(tree, now)

    async def _inspect_work(self, tree: Tree, now: float) -> list[ev.Event]:
        """Compares the work of recently ended threads with the disk, and adds what the operator has ruled."""
        since = now - self._config.recent
        ended = [t for t in tree.threads.values() if t.files and not t.in_turn and t.active_at > since]
        found: list[ev.Event] = []
        with suppress(TowerError):
            async with self._copy_store() as copy_store:
                inspections = await evidence.inspect(ended, tree, now, copy_store)
                found += [new for new in inspections if not evidence.agrees(tree.threads[new.thread].inspection, new)]
                if copy_store:
                    found += _rulings_on(tree, await copy_store.rulings())
        return found


def events_for_probe(events: list[ev.Event]) -> list[ev.Event]:
    """Returns the few events that decide which threads are unfinished, when each last worked and what it wrote.

    The caller will play all the events to build a timeline, so the probe should not play them all as well.
    """
    kinds = list(map(type, events))
    needed = set(compress(count(), map(not_, map(_SIGNS_OF_LIFE.__contains__, kinds))))
    start = 0
    for _, run in groupby(map(attrgetter("thread"), events)):
        end = start + len(list(run))
        last_of_each_kind = dict(zip(kinds[start:end], range(start, end), strict=True))
        needed.update(last_of_each_kind.values())
        start = end
    if ev.SpawnRequested in kinds:
        needed.update(_spawn_calls(events))
    return [events[index] for index in sorted(needed)]


def _spawn_calls(events: list[ev.Event]) -> list[int]:
    """Returns the indices of the starts and ends of spawn calls. Such an end removes the stand-in for its child."""
    calls = {event.thread for event in events if type(event) is ev.SpawnRequested}
    calls |= {event.call for event in events if type(event) is ev.ToolStarted and event.spawn}
    return [
        index
        for index, event in enumerate(events)
        if isinstance(event, ev.ToolStarted | ev.ToolEnded) and event.call in calls
    ]


def _rulings_on(tree: Tree, rulings: dict[str, Ruling]) -> list[Ruled]:
    """Returns a note for each ruling on one of these threads, or on a file that one of them wrote."""
    writers = {subject: thread.id for thread in tree.threads.values() for subject in (thread.id, *thread.files)}
    return [Ruled(writers[subject], at, subject, kind) for subject, (kind, at) in rulings.items() if subject in writers]


def _can_replace_recording(events: list[ev.Event]) -> bool:
    """A log that was emptied or has become unreadable does not take the place of its recording."""
    last = events[-1]
    return isinstance(last, ev.LogRead) and last.size > 0 and not last.error

"""The recorder takes notes of what the gate does, stores the buffered events, and keeps the store within its caps."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from math import inf
from pathlib import Path

from tower.core import ancestry
from tower.core.errors import TowerError
from tower.core.replay.buffer import EventBuffer, EventStream
from tower.core.replay.conflict_log import ConflictLog
from tower.core.replay.gate_log import GateLog
from tower.core.replay.retention import StoredSwarm, swarms_to_drop
from tower.host.monitor import Monitor
from tower.host.troubles import Troubles
from tower.ingest.read_queue import Priority
from tower.store.recordings import PackedBatch, Recordings, StoredStream, open_recordings, pack

_RECORDINGS = "recordings"
"""Faults of the recordings are reported under this name."""
_NOTES_INTERVAL_S = 0.05
"""Notes are taken this often while the gate holds a thread, or may. Otherwise they are taken before each store."""
_NOTES_COST_FACTOR = 10
"""However large the tree, notes take no more than one part in this many of the daemon's time."""
_CONFIRM_HOLDS_INTERVAL_S = 5.0
_MAX_UNSTORED_BYTES = 32 << 20
"""This much may wait in memory while the disk is full."""


@asynccontextmanager
async def opened_recordings(path: Path, troubles: Troubles) -> AsyncIterator[Recordings | None]:
    """Gives None, with an alert, if the file cannot be used."""
    async with AsyncExitStack() as stack:
        try:
            recordings = await stack.enter_async_context(open_recordings(path))
            await recordings.drop_unfinished()
        except TowerError as error:
            _report(troubles, error)
            recordings = None
        yield recordings


def _report(troubles: Troubles, error: TowerError) -> None:
    troubles.report(_RECORDINGS, f"nothing is being recorded: {error}")


class Recorder:
    """A Recorder moves what the daemon has seen and done from the event buffer into the recordings."""

    def __init__(self, monitor: Monitor, buffer: EventBuffer, recordings: Recordings | None) -> None:
        self._monitor = monitor
        self._buffer = buffer
        self._recordings = recordings
        self._gate_log = GateLog(monitor.model.status_cursor())
        self._conflict_log = ConflictLog()
        self._has_unnoted_changes = True
        self._unstored: list[PackedBatch] = []
        self._with_gap: set[EventStream] = set()
        """Part of each of these readings was lost. More of one would pass for the whole log."""
        self._dropped_threads: set[str] = set()
        self._holds_confirmed_at = -inf
        self._lock = asyncio.Lock()

    async def follow_gate(self) -> float:
        """Runs after each change of the host. Returns the seconds that must pass before it runs again."""
        self._has_unnoted_changes = True
        model = self._monitor.model
        has_orders = any(order.source != "default" for order in model.orders)
        if not (has_orders or model.has_waiting_tickets() or self._gate_log.has_restraints):
            return _NOTES_INTERVAL_S
        return max(_NOTES_INTERVAL_S, _NOTES_COST_FACTOR * await self.take_notes())

    async def take_notes(self) -> float:
        """Returns the seconds for which this kept the event loop busy at a stretch."""
        await self._monitor.prepare(for_view=False)
        began = time.monotonic()
        self._has_unnoted_changes = False
        snapshot = self._monitor.snapshot()
        self._buffer.take_effects([*self._gate_log.take(snapshot), *self._conflict_log.take(snapshot)])
        return time.monotonic() - began

    async def flush(self) -> None:
        """Everything up to this moment is in the recordings when this returns."""
        self._has_unnoted_changes = True
        self._holds_confirmed_at = -inf
        await self.store()

    async def store(self) -> None:
        if self._has_unnoted_changes:
            await self.take_notes()
        # Events that have been drained from the buffer must not be lost to a cancellation.
        await asyncio.shield(self._store())

    async def _store(self) -> None:
        async with self._lock:
            if time.monotonic() - self._holds_confirmed_at >= _CONFIRM_HOLDS_INTERVAL_S:
                self._holds_confirmed_at = time.monotonic()
                self._buffer.confirm_holds(time.time())
            await self._reread_skimmed_logs()
            drained = self._buffer.drain()
            if not (self._recordings and self._monitor.config.recordings.size):
                self._with_gap.update(stream for stream, _ in drained)
                return
            wanted = [(stream, events) for stream, events in drained if self._is_wanted(stream)]
            if wanted:
                self._unstored += await asyncio.to_thread(lambda: [pack(stream, events) for stream, events in wanted])
            if self._unstored:
                await self._write(self._recordings)

    async def _reread_skimmed_logs(self) -> None:
        """A skim cannot be replayed. Old swarms are left out, since they did not run while the daemon watched."""
        logs = self._monitor.logs
        if logs.unread or not logs.unrecorded:
            return
        skimmed = logs.take_unrecorded()
        if not (self._recordings and self._monitor.config.recordings.size):
            return
        with suppress(TowerError):
            recorded = {(stream.key, stream.size, stream.modified) for stream in await self._recordings.streams()}
            since = self._monitor.since()
            swarms = self._monitor.snapshot().by_root.values()
            recent = {name for swarm in swarms if swarm.live or swarm.active_at > since for name in swarm.members}
            missing = [log.thread for log in skimmed if (log.key, log.size, log.written_at) not in recorded]
            logs.log_set.reread([name for name in missing if name in recent], Priority.RECORDING)

    def _is_wanted(self, stream: EventStream) -> bool:
        """If a swarm that was dropped goes on, its new threads alone would pass for all of it."""
        if not stream.key:
            return True
        return stream not in self._with_gap and self._dropped_threads.isdisjoint((stream.thread, stream.above))

    async def _write(self, recordings: Recordings) -> None:
        try:
            await recordings.add(self._unstored, os.getpid())
            self._monitor.troubles.set(_RECORDINGS, None)
            self._unstored = []
        except TowerError as error:
            _report(self._monitor.troubles, error)
            if sum(len(batch.data) for batch in self._unstored) > _MAX_UNSTORED_BYTES:
                self._with_gap.update(batch.stream for batch in self._unstored)
                self._unstored = []

    async def trim(self) -> None:
        """Drops the oldest ended swarms from the recordings until those are within their caps."""
        # A swarm that has left memory will be read from its start if it goes on, so nothing need be kept about it.
        in_memory = self._monitor.tree.threads
        self._dropped_threads.intersection_update(in_memory)
        self._with_gap = {stream for stream in self._with_gap if stream.thread in in_memory}
        if self._recordings is None or self._monitor.logs.unread:
            return
        async with self._lock:
            try:
                await self._trim(self._recordings)
            except TowerError as error:
                _report(self._monitor.troubles, error)

    async def _trim(self, recordings: Recordings) -> None:
        limits = self._monitor.config.recordings
        file_size, oldest = await recordings.extent()
        if not limits.is_exceeded(file_size, oldest, time.time()):
            return
        by_swarm = _by_swarm(await recordings.streams())
        sizes = await recordings.sizes()
        # Each stream answers for its share of the file's overhead.
        scale = file_size / (sum(sizes.values()) or 1)
        stored = [
            StoredSwarm(root, scale * sum(sizes.get(stream.id, 0) for stream in streams), _last_written(streams))
            for root, streams in by_swarm.items()
        ]
        if not swarms_to_drop(stored, file_size, limits, time.time()):
            return
        snapshot = self._monitor.snapshot()
        live = {name for swarm in snapshot.by_root.values() if swarm.live for name in swarm.members}
        ended = [each for each in stored if live.isdisjoint(stream.thread for stream in by_swarm[each.swarm])]
        going = [stream for root in swarms_to_drop(ended, file_size, limits, time.time()) for stream in by_swarm[root]]
        if names := {stream.thread for stream in going}:
            await recordings.drop({stream.id for stream in going}, names)
            self._dropped_threads |= names & snapshot.tree.threads.keys()


def _by_swarm(streams: list[StoredStream]) -> dict[str, list[StoredStream]]:
    above = {stream.thread: stream.above for stream in streams if stream.key}
    swarms: dict[str, list[StoredStream]] = {}
    for stream in streams:
        swarms.setdefault(ancestry.find_root(stream.thread, above), []).append(stream)
    return swarms


def _last_written(streams: list[StoredStream]) -> float:
    """Logs count before notes, since a note can be taken long after a swarm's end."""
    logs = [stream for stream in streams if stream.key]
    return max(stream.modified for stream in logs or streams)

"""Takes notes of what the gate does, stores the buffer, and keeps the store within its caps."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from tower.core import ancestry
from tower.core.alerts.kinds import Alert
from tower.core.errors import TowerError
from tower.core.replay.buffer import EventBuffer, EventStream
from tower.core.replay.gate_log import GateLog
from tower.core.replay.retention import StoredSwarm, swarms_to_drop
from tower.core.text import line
from tower.host.scanner import Observer
from tower.ingest.read_queue import Priority
from tower.store.recordings import PackedBatch, Recordings, StoredStream, open_recordings, pack

_CLOSELY, _LOOSELY = 0.05, 2.0
"""Seconds between two looks at the gate: while it holds or may hold a thread, and otherwise."""
_VOUCH = 5.0
_BACKLOG = 32 << 20
"""Bytes that may wait in memory while the disk is full."""


class Recorder:
    def __init__(self, observer: Observer) -> None:
        self._observer, self._minutes = observer, GateLog(observer.tracker.changes)
        self._buffer = observer.intake.record(EventBuffer(observer.tree))
        self._recordings: Recordings | None = None
        self._waiting: list[PackedBatch] = []
        self._abandoned: set[EventStream] = set()
        """Readings with a gap. More of one would pass for the whole log."""
        self._dropped: set[str] = set()
        self._lock = asyncio.Lock()
        self._noted_at = self._vouched_at = self._cost = 0.0
        self.stale = asyncio.Event()

    @asynccontextmanager
    async def opened(self, path: Path) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                recordings = await stack.enter_async_context(open_recordings(path))
                await recordings.sweep()
                self._recordings = recordings
            except TowerError as error:
                self._complain(error)
            yield

    def _complain(self, error: TowerError) -> None:
        """A fault in the store must not stop the gate, so it only raises an alert."""
        words = line(f"nothing is being recorded: {error}", 600)
        self._observer.troubles["recordings"] = Alert("unreadable", None, words, time.time())

    async def follow_gate(self) -> None:
        """Waits for a change, and for its turn: however large the tree, notes take a tenth of the time at most."""
        await self.stale.wait()
        gate = self._observer.gate
        while True:
            at_work = gate.waiting or self._minutes.has_restraints or any(o.source != "default" for o in gate.orders)
            if time.monotonic() - self._noted_at >= max(_CLOSELY if at_work else _LOOSELY, 10 * self._cost):
                await self._observer.work_ahead(for_view=False)
                return self.take_notes()
            await asyncio.sleep(_CLOSELY if at_work else 5 * _CLOSELY)

    def take_notes(self) -> None:
        self.stale.clear()
        began, snapshot = time.monotonic(), self._observer.snapshot()
        self._buffer.note(self._minutes.take(snapshot), snapshot.now)
        self._noted_at = time.monotonic()
        self._cost = self._noted_at - began

    async def flush(self) -> None:
        """Everything up to this moment is in the store when it returns."""
        self.take_notes()
        self._vouched_at = 0.0
        await self.store()

    async def store(self) -> None:
        # A piece that has been cut must not be lost to a cancellation.
        await asyncio.shield(self._store())

    async def _store(self) -> None:
        async with self._lock:
            if time.time() - self._vouched_at >= _VOUCH:
                self._vouched_at = time.time()
                self._buffer.confirm_holds(self._vouched_at)
            await self._order_rereads()
            cuts = self._buffer.drain()
            if not (self._recordings and self._observer.config.recordings.size):
                self._abandoned.update(track for track, _ in cuts)
                return
            if cuts := [(track, cut) for track, cut in cuts if self._is_wanted(track)]:
                self._waiting += await asyncio.to_thread(lambda: [pack(track, cut) for track, cut in cuts])
            if self._waiting:
                await self._write(self._recordings)

    async def _order_rereads(self) -> None:
        """A skim is nothing to replay. History is left out: it was not happening while tower watched."""
        observer, recordings = self._observer, self._recordings
        if observer.log_set.queue.unread or not observer.intake.untaped:
            return
        skimmed, observer.intake.untaped = observer.intake.untaped, []
        if recordings and observer.config.recordings.size:
            with suppress(TowerError):
                known = {(entry.key, entry.size, entry.modified) for entry in await recordings.entries()}
                snapshot, since = observer.snapshot(), time.time() - observer.config.recent
                recent = {
                    name for s in snapshot.by_root.values() if s.live or s.active_at > since for name in s.members
                }
                wanted = (log.thread for log in skimmed if (log.key, log.size, log.written_at) not in known)
                observer.log_set.reread(filter(recent.__contains__, wanted), Priority.RECORDING)

    def _is_wanted(self, track: EventStream) -> bool:
        """Where a swarm that was dropped goes on, its new threads alone would pass for all of it."""
        return not track.key or not (track in self._abandoned or self._dropped & {track.thread, track.above})

    async def _write(self, recordings: Recordings) -> None:
        try:
            await recordings.add(self._waiting, os.getpid())
            self._observer.troubles.pop("recordings", None)
            self._waiting = []
        except TowerError as error:
            self._complain(error)
            if sum(len(piece.data) for piece in self._waiting) > _BACKLOG:
                self._abandoned.update(piece.stream for piece in self._waiting)
                self._waiting = []

    async def trim(self) -> None:
        if self._recordings is None or self._observer.log_set.queue.unread:
            return
        async with self._lock:
            try:
                await self._trim(self._recordings)
            except TowerError as error:
                self._complain(error)

    async def _trim(self, recordings: Recordings) -> None:
        entries, (total, weights) = await recordings.entries(), await recordings.weights()
        above = {entry.thread: entry.above for entry in entries if entry.key}
        swarms: dict[str, list[StoredStream]] = {}
        for entry in entries:
            swarms.setdefault(ancestry.top(entry.thread, above), []).append(entry)
        # Each track answers for its share of the file's overhead.
        scale = total / (sum(weights.values()) or 1)
        held = [
            StoredSwarm(swarm, scale * sum(weights.get(e.id, 0) for e in tracks), _last_written(tracks))
            for swarm, tracks in swarms.items()
        ]
        limits, now = self._observer.config.recordings, time.time()
        if not swarms_to_drop(held, total, limits, now):
            return
        snapshot = self._observer.snapshot()
        live = {name for swarm in snapshot.by_root.values() if swarm.live for name in swarm.members}
        ended = [each for each in held if live.isdisjoint(entry.thread for entry in swarms[each.swarm])]
        going = [entry for swarm in swarms_to_drop(ended, total, limits, now) for entry in swarms[swarm]]
        if names := {entry.thread for entry in going}:
            await recordings.drop({entry.id for entry in going}, names)
            # A swarm that is not open will be read from its start if it goes on.
            self._dropped |= names & snapshot.tree.threads.keys()


def _last_written(tracks: list[StoredStream]) -> float:
    """A note can be taken long after a swarm's end."""
    return max(entry.modified for entry in [entry for entry in tracks if entry.key] or tracks)

"""This module reads a host's logs, and passes their events to the model and to the recording."""

import asyncio
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

from tower.config import Price
from tower.core import events as ev
from tower.core.detached_thread import DetachedThread
from tower.core.replay.buffer import EventBuffer
from tower.host.changes import CallsRead, Logged
from tower.host.driver import ModelDriver
from tower.ingest import price_list
from tower.ingest.enrich import enrich
from tower.ingest.follower import Batch
from tower.ingest.index_access import IndexAccess
from tower.ingest.log_set import LogSet
from tower.ingest.prices import Prices
from tower.ingest.read_queue import Priority
from tower.paths import Paths
from tower.runtimes.base import Log, Runtime
from tower.slices import in_slices


class LogScanner:
    """A LogScanner drives a LogSet in short steps, and turns each batch that it reads into a change of the model."""

    def __init__(
        self,
        paths: Paths,
        runtimes: Collection[Runtime],
        prices: Mapping[str, Price],
        driver: ModelDriver,
        buffer: EventBuffer | None,
    ) -> None:
        """Without a buffer, nothing is recorded."""
        self._prices = Prices(prices)
        self._must_load_prices = True
        self._driver = driver
        self._buffer = buffer
        self.index = IndexAccess(paths, runtimes, self._prices)
        self._has_brief_logs = False
        self._rewritten: list[str] = []
        self._rereading: dict[str, DetachedThread] = {}
        self._unrecorded: list[ev.LogRead] = []
        self.log_set = LogSet(runtimes, self._take_batch, self._note_rewritten, self.index)

    def set_prices(self, prices: Mapping[str, Price]) -> None:
        if prices != self._prices.configured:
            self._prices = Prices(prices)
            self.index.set_prices(self._prices)

    @property
    def unread(self) -> int:
        """Returns the number of logs that totals still wait for."""
        return self.log_set.queue.unread

    async def discover(self, since: float, bulk: bool = False) -> None:
        """Lists the logs, and opens the swarms that were written to after `since`."""
        await in_slices(self.log_set.discover(since), bulk)
        await self.log_set.refresh(since)

    async def read(self, down_to: Priority, timeout_s: float | None = None, bulk: bool = False) -> None:
        """Returns when nothing of that priority or a higher one is left to read, or when the time is up."""
        if self._must_load_prices and self.log_set.queue:
            # What the index has is priced already, so it need not wait for the list.
            began = time.monotonic()
            try:
                async with asyncio.timeout(timeout_s):
                    await in_slices(self.log_set.steps_from_index(down_to), bulk)
            except TimeoutError:
                return
            if timeout_s is not None:
                timeout_s -= time.monotonic() - began
            if self._has_brief_logs or self.log_set.queue.upcoming(down_to, 1):
                # The first request in a log would otherwise load the list on the event loop, and hold up every hook.
                await asyncio.to_thread(price_list.load)
                self._must_load_prices = False
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await in_slices(iter(partial(self.log_set.step, down_to), False), bulk)
                if self._has_brief_logs and not self.unread:
                    self._has_brief_logs = False
                    if self.log_set.read_anew(self._driver.model.tree.writes.too_brief()):
                        await in_slices(iter(partial(self.log_set.step, down_to), False), bulk)

    async def read_calls(self, threads: Iterable[str], timeout_s: float | None = None, bulk: bool = False) -> None:
        """Reads skimmed logs in full, since a skim gives no list of a thread's calls and no sign of a loop."""
        priority = Priority.FIRST if timeout_s is None else Priority.APPENDED
        if self.log_set.reread(threads, priority):
            await self.read(priority, timeout_s, bulk)

    def enrich(self, events: list[ev.Event]) -> list[ev.Event]:
        """Prices and completes events from a hook or a probe like those from a log. It may run on any thread."""
        return enrich(events, self._prices)

    @property
    def unrecorded(self) -> int:
        """Returns the number of logs that were only skimmed, and so are missing from the recording."""
        return len(self._unrecorded)

    def take_unrecorded(self) -> list[ev.LogRead]:
        skimmed = self._unrecorded
        self._unrecorded = []
        return skimmed

    def close(self, threads: Collection[str]) -> None:
        """Stops following whole swarms, and frees what was kept for reading and recording them."""
        self.log_set.close(threads)
        self._rereading = {key: reread for key, reread in self._rereading.items() if reread.thread.id not in threads}
        if self._buffer:
            self._buffer.drop_threads(threads)

    def _note_rewritten(self, thread: str) -> None:
        """The thread is dropped with the batch that describes it anew, so no ticket sees the tree without it."""
        self._rewritten.append(thread)
        tree = self._driver.model.tree
        if thread in tree.threads and any(log.runtime.logs_whole_swarm for log in self.log_set.followers_of([thread])):
            # The threads below it came from the same lines, and would otherwise be counted twice.
            self._rewritten += [each.id for each in tree.subtree(tree.threads[thread])[1:] if not each.logs]
        if self._buffer:
            self._buffer.restart_logs_of(thread)

    def _take_batch(self, batch: Batch, log: Log | None) -> None:
        events = batch.events if batch.kind == "skimmed" else enrich(batch.events, self._prices)
        if batch.kind == "skimmed":
            self._note_skimmed(events)
        if log and batch.kind == "reset":
            self._rereading[log.key] = DetachedThread(log.about.thread, log.about.at)
        elif log and batch.kind == "reread":
            self._take_reread(log.key, events)
        elif events:
            rewritten = self._rewritten
            self._rewritten = []
            self._driver.apply(Logged(events, rewritten))
            self._open_launched_agents(events)
        if self._buffer and log and batch.kind == "reset":
            self._buffer.restart_log(log.about.thread, log.key)
        elif self._buffer and log and batch.kind != "skimmed":
            self._buffer.add_logged(log.key, log.about, log.swarm, events)

    def _note_skimmed(self, events: list[ev.Event]) -> None:
        for event in events:
            if type(event) is ev.FilesUsed and event.is_brief:
                self._has_brief_logs = True
            elif type(event) is ev.LogRead and self._buffer:
                self._unrecorded.append(event)

    def _take_reread(self, key: str, events: list[ev.Event]) -> None:
        """The skim has already counted these events, so only the calls that they show reach the model."""
        reread = self._rereading[key]
        reread.add(event for event in events if event.thread == reread.thread.id)
        if reread.thread.logs:
            del self._rereading[key]
            self._driver.apply(CallsRead(reread.thread))

    def _open_launched_agents(self, events: list[ev.Event]) -> None:
        if agents := [event.agent for event in events if type(event) is ev.AgentLaunched]:
            self.log_set.open(agents)

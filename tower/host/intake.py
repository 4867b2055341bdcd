"""Hands events to the tree, the gate and the buffer."""

import time
from collections.abc import Callable

from tower.core import events as ev
from tower.core.gate.gate import Gate
from tower.core.replay.buffer import EventBuffer
from tower.core.thread import Thread
from tower.core.tickets import Decision
from tower.ingest.enrich import enrich
from tower.ingest.follower import Batch
from tower.ingest.prices import Prices
from tower.runtimes.base import Log

_SOON = 0.002


class Intake:
    def __init__(self, gate: Gate, prices: Prices, on_news: Callable[[list[ev.Event], list[Decision]], None]) -> None:
        self._gate, self._tree, self.prices, self._on_news = gate, gate.tree, prices, on_news
        self._buffer: EventBuffer | None = None
        self._rereading: dict[str, Thread] = {}
        self._decide_at, self._is_undecided = 0.0, False
        self.untaped: list[ev.LogRead] = []
        """Of the logs that were skimmed, for whoever records."""

    def record(self, buffer: EventBuffer) -> EventBuffer:
        self._buffer, self._tree.on_stand_in = buffer, lambda event: buffer.note([event], time.time())
        return buffer

    def emit(self, events: list[ev.Event]) -> None:
        """Events that no log holds: those of hooks and probes."""
        if events := enrich(events, self.prices):
            for event in events:
                self._tree.apply(event)
                if self._buffer:
                    self._buffer.note([event], time.time())
            self._on_news(events, self._gate.observe(events, time.time()))

    def take(self, batch: Batch, log: Log | None) -> None:
        events = enrich(batch.events, self.prices)
        if log and batch.kind == "anew":
            self._rereading[log.key] = Thread(log.about.thread, log.about.at)
        elif log and batch.kind == "reread":
            self._reread(log.key, events)
        elif events:
            for event in events:
                self._tree.apply(event)
            self._gate.note(events, time.time())
            self._is_undecided = True
            self._on_news(events, [])
        if self._buffer and log:
            self._keep(self._buffer, log, batch._replace(events=events))
        if time.monotonic() >= self._decide_at:
            self.settle()

    def settle(self) -> None:
        """Comes after a run of batches."""
        if self._is_undecided:
            began, self._is_undecided = time.monotonic(), False
            decisions = self._gate.decide(time.time())
            # With hundreds of tickets waiting that is slow, so it takes a fifth of the reading's time at most.
            self._decide_at = began + max(_SOON, 5 * (time.monotonic() - began))
            self._on_news([], decisions)

    def _keep(self, buffer: EventBuffer, log: Log, batch: Batch) -> None:
        if batch.kind == "anew":
            buffer.restart(log.about.thread, log.key)
        elif batch.kind == "skimmed":
            self.untaped += [event for event in batch.events[-1:] if isinstance(event, ev.LogRead)]
        else:
            buffer.read(log.key, log.about, log.swarm, batch.events)

    def _reread(self, key: str, events: list[ev.Event]) -> None:
        reread = self._rereading[key]
        for event in events:
            reread.apply(event)
        if reread.logs:
            del self._rereading[key]
            self._tree.recall(reread)
            self._on_news([], [])

    def forget(self, thread: str) -> None:
        self._tree.forget(thread)
        if self._buffer:
            self._buffer.forget(thread)

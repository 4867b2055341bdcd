"""Hands events to the tree, the gate and the tape."""

import time
from collections.abc import Callable

from tower.core import events as ev
from tower.core.gate import Gate
from tower.core.replay.tape import Tape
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
        self._tape: Tape | None = None
        self._retold: dict[str, Thread] = {}
        self._decide_at, self._is_undecided = 0.0, False
        self.untaped: list[ev.LogRead] = []
        """Of the logs that were skimmed, for whoever records."""

    def record(self, tape: Tape) -> Tape:
        self._tape, self._tree.on_stand_in = tape, lambda event: tape.note([event], time.time())
        return tape

    def emit(self, events: list[ev.Event]) -> None:
        """Events that no log holds: those of hooks and probes."""
        if events := enrich(events, self.prices):
            for event in events:
                self._tree.apply(event)
                if self._tape:
                    self._tape.note([event], time.time())
            self._on_news(events, self._gate.observe(events, time.time()))

    def take(self, batch: Batch, log: Log | None) -> None:
        events = enrich(batch.events, self.prices)
        if log and batch.kind == "anew":
            self._retold[log.key] = Thread(log.about.thread, log.about.at)
        elif log and batch.kind == "retold":
            self._retell(log.key, events)
        elif events:
            for event in events:
                self._tree.apply(event)
            self._gate.note(events, time.time())
            self._is_undecided = True
            self._on_news(events, [])
        if self._tape and log:
            self._keep(self._tape, log, batch._replace(events=events))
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

    def _keep(self, tape: Tape, log: Log, batch: Batch) -> None:
        if batch.kind == "anew":
            tape.restart(log.about.thread, log.key)
        elif batch.kind == "skimmed":
            self.untaped += [event for event in batch.events[-1:] if isinstance(event, ev.LogRead)]
        else:
            tape.read(log.key, log.about, log.swarm, batch.events)

    def _retell(self, key: str, events: list[ev.Event]) -> None:
        retold = self._retold[key]
        for event in events:
            retold.apply(event)
        if retold.logs:
            del self._retold[key]
            self._tree.recall(retold)
            self._on_news([], [])

    def forget(self, thread: str) -> None:
        self._tree.forget(thread)
        if self._tape:
            self._tape.forget(thread)

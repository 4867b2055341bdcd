"""This module builds the rows of swarms from their events in the index, and makes records of those that have ended."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from itertools import chain, islice
from typing import TYPE_CHECKING

from tower.config import Config
from tower.core import events as ev
from tower.core.thread import Thread, is_in_turn
from tower.core.view.types import View
from tower.host.change_signal import ChangeSignal
from tower.host.changes import CallsRead, Evicted, Logged
from tower.host.driver import ModelDriver
from tower.host.ended_swarms import EndedSwarms, stamp_of
from tower.host.inspector import Inspector
from tower.host.monitor import Monitor
from tower.host.swarm_records import events_of, in_playing_order, records_of
from tower.host.troubles import Troubles
from tower.ingest import packing
from tower.ingest.checkpoint import Checkpoint
from tower.ingest.indexer import Indexer
from tower.ingest.listing import IndexedLog
from tower.runtimes.base import Runtime

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore

_LOGS_PER_CHANGE = 50


class FreshSwarms:
    """FreshSwarms are the swarms that one look has to play through a model, since no record of them holds."""

    def __init__(
        self,
        environ: Mapping[str, str],
        agents: Mapping[str, Runtime],
        config: Config,
        indexer: Indexer,
        ended: EndedSwarms,
        troubles: Troubles,
    ) -> None:
        self._monitor = Monitor(environ, config, ModelDriver(ChangeSignal()), troubles, agents=agents)
        self._tree = self._monitor.tree
        self._indexer = indexer
        self._listing = indexer.listing
        self._ended = ended
        self._with_calls: set[str] = set()
        self._loaded: dict[str, int] = {}
        """This gives the stamp of each swarm that is in the model, or 0 if its events are not those listed."""

    def play_while_reading(self, root: str) -> None:
        """Has a large swarm's logs read, and plays each as it comes. The other cores would otherwise wait for this."""
        if root in self._loaded:
            return
        described = in_playing_order(self._listing.swarms[root])
        logs = [log for _, log in described]
        events: list[ev.Event] = [about for about, _ in described]
        agents = []
        arriving = self._indexer.read_in_order(logs)
        while packed := list(islice(arriving, _LOGS_PER_CHANGE)):
            events += chain.from_iterable(map(packing.unpack_events, packed))
            self._monitor.driver.apply(Logged(events))
            agents += _launched_in(events)
            events = []
        if stamp := stamp_of(logs):
            self._loaded[root] = stamp
        else:
            # A log could not be read, so the swarm is played again without it.
            self._evict({root})
        self._load([root, *(self._listing.roots[agent] for agent in agents if agent in self._listing.roots)])

    async def view(
        self,
        roots: list[str],
        running: Collection[str],
        history: bool,
        copy_store: "CopyStore | None",
        blocking: Callable[[Callable[[], None]], Awaitable[None]],
    ) -> View:
        """Shows these swarms and those that are linked to them. `blocking` runs work that may take long."""
        monitor = self._monitor

        def load() -> None:
            self._load(roots)
            self._load(self._ended.in_contact(self._writes()))
            self._complete_writes()
            # Most calls are read now, since workers cannot be forked once the probes have started a thread.
            self._load_calls(thread for thread in self._tree.select(is_in_turn) if self._root_of(thread) in running)

        await blocking(load)
        await monitor.processes.check()
        await blocking(lambda: self._load_calls(self._tree.select(is_in_turn)))
        await monitor.processes.check()
        await monitor.processes.sample()
        inspector = Inspector(monitor.driver, copy_store, monitor.troubles)
        await inspector.load_rulings()
        await inspector.inspect_ended(monitor.since(), again=True)
        whole = monitor.view(history=True)
        stamps = {root: stamp for root, stamp in self._loaded.items() if root not in running}
        self._ended.save(records_of(whole, monitor.snapshot(), self._listing, stamps), self._loaded)
        monitor.logs.index.close()
        return whole if history else monitor.view(history)

    def _root_of(self, thread: Thread) -> str | None:
        """Returns the root of the thread's swarm as its logs give it. That root may have no log itself."""
        return self._listing.roots.get(self._tree.session(thread).id)

    def _load(self, roots: Iterable[str]) -> None:
        while wanted := (self._ended.discard(roots) & self._listing.swarms.keys()) - self._loaded.keys():
            self._indexer.read(wanted)
            roots = [self._listing.roots[agent] for agent in self._play(wanted) if agent in self._listing.roots]

    def _play(self, roots: Collection[str]) -> list[str]:
        """Gives these swarms' events to the model, and returns the agents that they have launched."""
        packed = self._indexer.index.events([log.header for root in roots for log in self._listing.swarms[root]])
        agents = []
        for root in sorted(roots):
            events, self._loaded[root] = events_of(self._listing.swarms[root], packed)
            self._monitor.driver.apply(Logged(events))
            agents += _launched_in(events)
        return agents

    def _evict(self, roots: Collection[str]) -> None:
        threads = [name for name, thread in self._tree.threads.items() if self._root_of(thread) in roots]
        self._monitor.driver.apply(Evicted(threads))

    def _complete_writes(self) -> None:
        """Reads in full the logs that a conflict may turn on, and loads their swarms again."""
        names = self._tree.writes.too_brief()
        if not names:
            return
        self._indexer.read_calls(log for log in self._listing.logs if log.thread in names)
        roots = {self._listing.roots[name] for name in names}
        self._evict(roots)
        self._play(roots)

    def _load_calls(self, threads: Iterable[Thread]) -> None:
        """Condensed events give no list of a thread's calls, which its state and any alert on a loop need."""
        names = {thread.id for thread in threads} - self._with_calls
        self._with_calls |= names
        logs: list[IndexedLog] = [log for log in self._listing.logs if log.thread in names] if names else []
        self._indexer.read_calls(logs)
        for log in sorted(logs, key=lambda log: log.modified):
            if log.header.has_calls:
                calls = Checkpoint.unpack(self._indexer.index.part(log.header, "checkpoint")).calls
                if calls and calls.thread.calls:
                    self._monitor.driver.apply(CallsRead(calls.thread))

    def _writes(self) -> dict[str, list[tuple[float, float]]]:
        """Returns the times between which the writers of each file were alive, by the last part of its path."""
        spans: dict[str, list[tuple[float, float]]] = {}
        for thread in self._tree.threads.values() if self._ended.valid else ():
            for path in thread.files:
                spans.setdefault(path.rpartition("/")[2], []).append((thread.born, thread.active_at))
        return spans


def _launched_in(events: list[ev.Event]) -> list[str]:
    return [event.agent for event in events if type(event) is ev.AgentLaunched]

"""This module builds the rows of swarms from their events in the index, and makes records of those that have ended."""

import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from math import inf
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tower.config import Config
from tower.core import events as ev
from tower.core.alerts import threads as thread_alerts
from tower.core.alerts.kinds import Alert
from tower.core.burn import IDLE
from tower.core.conflicts import Conflict
from tower.core.thread import Thread, is_in_turn
from tower.core.view.snapshot import Snapshot
from tower.core.view.types import Row, View
from tower.host.change_signal import ChangeSignal
from tower.host.changes import CallsRead, Evicted, Logged
from tower.host.driver import ModelDriver
from tower.host.ended_swarms import EndedSwarm, EndedSwarms, Rates, SwarmParts, Work, is_over, rulings_on, stamp_of
from tower.host.inspector import Inspector
from tower.host.monitor import Monitor
from tower.host.troubles import Troubles
from tower.ingest import packing
from tower.ingest.checkpoint import Checkpoint
from tower.ingest.indexer import Indexer
from tower.ingest.listing import IndexedLog
from tower.runtimes.base import Runtime

if TYPE_CHECKING:
    from tower.review.copy_store import CopyStore

_LASTING_ALERTS = ("conflict", "no_answer", "unreadable", "rate_limit")
"""Time alone does not change these alerts of a thread that has ended."""
_LONGEST_QUOTA_S = 32 * 86_400
"""The alert on a spent quota counts down to its reset, which lies no further ahead than this."""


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
        self._ended.save(self._records(whole, monitor.snapshot(), running), self._loaded)
        monitor.logs.index.close()
        return whole if history else monitor.view(history)

    def _root_of(self, thread: Thread) -> str | None:
        """Returns the root of the thread's swarm as its logs give it. That root may have no log itself."""
        return self._listing.roots.get(self._tree.session(thread).id)

    def _load(self, roots: Iterable[str]) -> None:
        while wanted := (self._ended.discard(roots) & self._listing.swarms.keys()) - self._loaded.keys():
            self._indexer.read(wanted)
            agents = [agent for root in sorted(wanted) for agent in self._load_swarm(root)]
            roots = [self._listing.roots[agent] for agent in agents if agent in self._listing.roots]

    def _load_swarm(self, root: str) -> list[str]:
        """Gives a swarm's events to the model, and returns the agents that it has launched."""
        logs = [log for log in self._listing.swarms[root] if log.header.read_stamp]
        described = sorted(
            [(log.header.described(), log) for log in logs], key=lambda pair: (pair[0].at, pair[1].modified)
        )
        events: list[ev.Event] = [about for about, _ in described]
        self._loaded[root] = stamp_of(self._listing.swarms[root])
        for _, log in described:
            packed = self._indexer.index.part(log.header, "events")
            if log.header.digest_of(packed) != log.header.digest:
                # Another command has just read the log again.
                self._loaded[root] = 0
            events += packing.unpack_events(packed)
        self._monitor.driver.apply(Logged(events))
        return [event.agent for event in events if type(event) is ev.AgentLaunched]

    def _complete_writes(self) -> None:
        """Reads in full the logs that a conflict may turn on, and loads their swarms again."""
        names = self._tree.writes.too_brief()
        if not names:
            return
        self._indexer.read_calls(log for log in self._listing.logs if log.thread in names)
        roots = {self._listing.roots[name] for name in names}
        threads = [name for name, thread in self._tree.threads.items() if self._root_of(thread) in roots]
        self._monitor.driver.apply(Evicted(threads))
        for root in sorted(roots):
            self._load_swarm(root)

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
                spans.setdefault(os.path.basename(path), []).append((thread.born, thread.active_at))
        return spans

    def _records(self, view: View, snapshot: Snapshot, running: Collection[str]) -> dict[str, EndedSwarm]:
        """Returns a record of each swarm of which nothing can change but by its logs, a ruling or the disk."""
        roots = {name: self._root_of(thread) for name, thread in self._tree.threads.items()}
        rows: dict[str | None, list[Row]] = {}
        for row in view.rows.values():
            rows.setdefault(roots[row.id], []).append(row)
        conflicts: dict[str | None, list[Conflict]] = {}
        alerts: dict[str | None, list[Alert]] = {}
        parties = {each.path: {roots[name] for name in each.threads} for each in view.overview.conflicts}
        for conflict in view.overview.conflicts:
            for party in parties[conflict.path]:
                conflicts.setdefault(party, []).append(conflict)
        for alert in view.overview.alerts:
            for party in parties[alert.about] if alert.kind == "conflict" else [roots.get(alert.thread or "")]:
                alerts.setdefault(party, []).append(alert)

        records = {}
        for root, stamp in self._loaded.items():
            if not stamp or root in running or root not in rows:
                continue
            parts = SwarmParts(rows[root], conflicts.get(root, ()), alerts.get(root, ()))
            members = [self._tree.threads[row.id] for row in parts.rows]
            if self._has_ended(parts, members, snapshot.now):
                others = {party or "" for conflict in parts.conflicts for party in parties[conflict.path]} - {root}
                kin = {other: self._loaded.get(other, 0) for other in sorted(others)}
                records[root] = _record(stamp, kin, parts, members, snapshot)
        return records

    def _has_ended(self, parts: SwarmParts, members: list[Thread], now: float) -> bool:
        """A plan and its agents are left out, since their logs do not name each other."""
        if any(thread.is_planned or thread.commands or self._tree.is_launched(thread) for thread in members):
            return False
        if any(alert.kind not in _LASTING_ALERTS and now - alert.at < _LONGEST_QUOTA_S for alert in parts.alerts):
            return False
        return all(map(is_over, parts.rows))


def _record(
    stamp: int, kin: dict[str, int], parts: SwarmParts, members: list[Thread], snapshot: Snapshot
) -> EndedSwarm:
    names = {thread.id for thread in members}
    parts.alerts = [*parts.alerts, *thread_alerts.of_versions(members)]
    parts.plans_used = {name: used for name, used in snapshot.gate.subscription_usage.items() if used.thread in names}
    work = []
    for place, (row, thread) in enumerate(zip(parts.rows, members, strict=True)):
        if row.burn != IDLE or row.log_growth or thread.spent_at > snapshot.now:
            parts.rates[row.id] = Rates(thread.burn.buckets, thread.growth.buckets)
            parts.rows[place] = replace(row, burn=IDLE, log_growth=0)
        if found := thread.inspection:
            work.append(Work(thread.id, thread.active_at, thread.edited_at, found.intact, found.uncommitted))
    parts.work = work
    start = min([thread.born for thread in members], default=inf)
    end = max([max(thread.active_at, thread.born) for thread in members])
    rulings = rulings_on(parts, snapshot.tree.rulings)
    return EndedSwarm(stamp, start, end, kin, bool(parts.conflicts), rulings, packing.pack(parts))

"""This module makes one view of this machine from the index, for a command that has no daemon to ask for all of it.

Swarms that have ended come as finished rows. Only the others are built from their events, in `fresh_swarms.py`.
"""

import asyncio
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from functools import cache, partial
from math import inf
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from tower.actions.attach import Attachments
from tower.config import Config
from tower.core.alerts.kinds import Alert, by_urgency
from tower.core.conflicts import Conflict, overwritten
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.verdicts import Ruling
from tower.core.view.types import Overview, Row, SubscriptionUsage, View
from tower.host.change_signal import ChangeSignal
from tower.host.copies import opened_copy_store
from tower.host.ended_swarms import EndedSwarms, SwarmParts, rulings_on
from tower.host.troubles import Troubles
from tower.ingest.index import Index
from tower.ingest.index_files import IndexOpener
from tower.ingest.indexer import Indexer, Progress
from tower.ingest.listing import IndexedLog, Listing
from tower.journals import runtime as journals
from tower.paths import Paths
from tower.runtimes.base import Runtime
from tower.system.processes import LocalMachine

if TYPE_CHECKING:
    from tower.host.fresh_swarms import FreshSwarms
    from tower.review.copy_store import CopyStore

T = TypeVar("T")

_MANY_SWARMS = 100
_MANY_LOGS = 500
_SURELY_SILENT_S = 3600
"""A thread with no process that has been silent for this long is lost, however short `recent` is set."""


async def look_once(
    environ: Mapping[str, str],
    agents: Mapping[str, Runtime],
    config: Config,
    history: bool,
    progress: Progress | None = None,
    from_daemon: View | None = None,
    history_since: float = -inf,
) -> View:
    """Reads the machine. The swarms in `from_daemon` are taken as they are there. `history_since` cuts a history short.

    A caller that gives `progress` has nothing else to do, so the logs are read on its event loop, with every core.
    """
    runtimes = [*agents.values(), *journals.load(environ).values()]
    opener = IndexOpener(Paths(environ), runtimes, config.prices)
    while True:
        with opener.attempt() as index:
            return await OneLook(environ, agents, config, index, progress).view(history, from_daemon, history_since)


class OneLook:
    """A OneLook is the work of putting one view together."""

    def __init__(
        self,
        environ: Mapping[str, str],
        agents: Mapping[str, Runtime],
        config: Config,
        index: Index,
        progress: Progress | None,
    ) -> None:
        self._environ = environ
        self._agents = agents
        self._config = config
        self._index = index
        self._indexer = Indexer(index, progress)
        self._may_block = progress is not None
        self._troubles = Troubles(ChangeSignal())

    async def _blocking(self, work: Callable[[], T]) -> T:
        if not self._may_block:
            return await asyncio.to_thread(work)
        # On Ctrl-C asyncio's own handler only cancels the task, which would first finish this work.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return work()
        finally:
            signal.signal(signal.SIGINT, handler)

    async def view(self, history: bool, from_daemon: View | None, history_since: float) -> View:
        recent = time.time() - self._config.recent
        since = history_since if history else recent
        listing = await self._blocking(lambda: self._indexer.list_logs(since))
        running = await self._blocking(lambda: _running_swarms(listing))
        current = dict.fromkeys([*listing.written_since(since), *running])
        wanted = set(current) - _left_to_daemon(listing, from_daemon) if from_daemon else set(current)
        large = sorted(root for root in wanted if _is_played_while_read(listing.swarms[root]))
        await self._blocking(lambda: self._indexer.read(root for root in current if root not in large))
        ended = EndedSwarms(self._index, listing, time.time())
        ended.discard(running)
        shown = [root for root in wanted if root not in ended.valid or ended.valid[root].end >= since]
        passed_over = {*ended.valid, *running, *large}
        unrecorded = [root for root in shown if root not in passed_over]
        if len(unrecorded) >= _MANY_SWARMS:
            from tower.host.old_swarms import record_old_swarms

            before = min(recent, time.time() - _SURELY_SILENT_S)
            hooks = self._overview().hooks
            await self._blocking(lambda: record_old_swarms(self._index, listing, ended, unrecorded, before, hooks))
            shown = [root for root in shown if root not in ended.valid or ended.valid[root].end >= since]

        @cache
        def fresh() -> "FreshSwarms":
            # The model and its gate take longer to import than a listing of ended swarms takes to make.
            from tower.host.fresh_swarms import FreshSwarms

            return FreshSwarms(self._environ, self._agents, self._config, self._indexer, ended, self._troubles)

        # This must come before the copy store is opened, since a process with a second thread cannot fork workers.
        for root in large:
            await self._blocking(partial(fresh().play_while_reading, root))

        async with AsyncExitStack() as stack:
            copy_store = await self._open_copy_store(stack)
            rulings = await copy_store.rulings() if copy_store else {}
            kept = [root for root in shown if root in ended.valid]
            outdated = [root for root in kept if rulings_on(ended.parts(root), rulings) != ended.valid[root].rulings]
            ended.discard(outdated + await _with_changed_work(ended, kept, recent, rulings, copy_store))
            views = [from_daemon] if from_daemon else []
            if missing := [root for root in shown if root not in ended.valid]:
                views.append(await fresh().view(missing, running, history, copy_store, self._blocking))

        now = time.time()
        base = views[0].overview if views else self._overview()
        parts = [SwarmParts(list(view.rows.values()), view.overview.conflicts, view.overview.alerts) for view in views]
        parts += [ended.parts(root) for root in shown if root in ended.valid]
        failures = [Alert("unreadable", None, line(f"{why}: {path}", 400), 0) for path, why in listing.failures.items()]
        parts.append(SwarmParts([], alerts=[*failures, *self._troubles.alerts(since)]))
        rows = _in_tree_order(parts)
        conflicts, alerts = _conflicts_and_alerts(parts)
        overview = replace(
            base,
            conflicts=conflicts,
            alerts=alerts,
            subscriptions=_subscriptions(views, parts, now),
            older=len(listing.swarms) - len({listing.roots[name] for name in rows if name in listing.roots}),
        )
        return View(now, rows, overview)

    async def _open_copy_store(self, stack: AsyncExitStack) -> "CopyStore | None":
        path = Paths(self._environ).copy_store
        if not path.exists():
            return None
        return await stack.enter_async_context(opened_copy_store(path, self._config.copies, self._troubles))

    def _overview(self) -> Overview:
        return Overview(
            hooks=tuple(Attachments(Paths(self._environ), self._agents).hook_statuses(None)),
            folders=tuple(str(folder) for runtime in self._agents.values() for folder in runtime.folders()),
        )


def _running_swarms(listing: Listing) -> set[str]:
    """Returns the swarms that a live process may be running. One with an old log can be live, as when it waits."""
    machine = LocalMachine()
    threads: set[str] = set()
    for runtime in {log.runtime: None for log in listing.logs}:
        scan = runtime.scan_processes(machine)
        evidence = set(scan.evidence.values())
        live = {each for each in evidence if machine.process(each.pid, each.started_by, each.start_ticks)}
        threads.update(scan.unplaced, (name for name, each in scan.evidence.items() if each in live))
    return {listing.roots[name] for name in threads if name in listing.roots}


def _is_played_while_read(logs: list[IndexedLog]) -> bool:
    """Where requests are copied, a log's events are final only once all the others have been read."""
    if len(logs) < _MANY_LOGS or any(log.runtime.copies_requests for log in logs):
        return False
    return sum([not log.is_read for log in logs]) >= _MANY_LOGS


def _left_to_daemon(listing: Listing, view: View) -> set[str]:
    """Returns the daemon's swarms, apart from those that may be in conflict with one that the daemon does not hold."""
    held = {listing.roots[name] for name in view.rows if name in listing.roots}
    others_end = max((log.modified for log in listing.logs if listing.roots[log.thread] not in held), default=-inf)
    return held - {listing.roots.get(row.id) for row in view.rows.values() if row.files and row.born <= others_end}


async def _with_changed_work(
    ended: EndedSwarms, roots: list[str], recent: float, rulings: Mapping[str, Ruling], copy_store: "CopyStore | None"
) -> list[str]:
    """Returns the swarms whose verdicts no longer agree with the disk. Only the work of recent threads is looked at."""
    changed = []
    threads: list[Thread] = []
    expected: dict[str, tuple[str, bool | None, bool]] = {}
    losers: set[str] = set()
    for root in roots:
        parts = ended.parts(root)
        if not parts.work:
            continue
        rows = {row.id: row for row in parts.rows}
        losers |= overwritten(parts.conflicts, rulings)
        for work in parts.work:
            if work.active_at > recent:
                row = rows[work.thread]
                files = {file.path: file.inferred for file in row.files}
                threads.append(Thread(row.id, row.born, cwd=row.cwd, files=files, edited_at=work.edited_at))
                expected[row.id] = root, work.intact, work.uncommitted
            elif work.intact is not None or work.uncommitted:
                changed.append(root)
    if threads:
        from tower.review import evidence

        no_threads = Tree()
        no_threads.rulings = dict(rulings)
        for found in await evidence.inspect(threads, no_threads, time.time(), copy_store, losers):
            root, intact, uncommitted = expected[found.thread]
            if (found.intact, found.uncommitted) != (intact, uncommitted):
                changed.append(root)
    return changed


def _in_tree_order(parts: Iterable[SwarmParts]) -> dict[str, Row]:
    """Returns the rows of all the swarms, the oldest first. Of two that have the same root, the first is taken."""
    trees: dict[str, list[Row]] = {}
    for part in parts:
        for row in part.rows:
            if row.parent is None:
                tree: list[Row] = []
                trees.setdefault(row.id, tree)
            tree.append(row)
    oldest_first = sorted(trees.values(), key=lambda tree: (tree[0].born, tree[0].id))
    return {row.id: row for tree in oldest_first for row in tree}


def _conflicts_and_alerts(parts: list[SwarmParts]) -> tuple[tuple[Conflict, ...], tuple[Alert, ...]]:
    """Lists each conflict and each alert once. A thread's alerts come from the first part that has the thread."""
    widest: dict[str, tuple[Conflict, SwarmParts]] = {}
    for part in parts:
        for conflict in part.conflicts:
            if conflict.path not in widest or len(conflict.threads) > len(widest[conflict.path][0].threads):
                widest[conflict.path] = conflict, part
    alerts: list[Alert] = []
    seen: set[str | None] = set()
    for part in parts:
        for alert in part.alerts:
            if widest[alert.about][1] is part if alert.kind == "conflict" else alert.thread not in seen:
                alerts.append(alert)
        seen.update([row.id for row in part.rows])
    # Each swarm warns of a runtime's unknown version, and one warning is enough.
    distinct: dict[object, Alert] = {}
    for alert in sorted(alerts, key=by_urgency):
        distinct.setdefault(alert.message if alert.kind == "unreadable" else alert, alert)
    return tuple(widest[path][0] for path in sorted(widest)), tuple(distinct.values())


def _subscriptions(views: list[View], parts: list[SwarmParts], now: float) -> tuple[SubscriptionUsage, ...]:
    """Returns each provider's latest report. That of a swarm which is not over counts as the latest."""
    reports = sorted((item for part in parts for item in part.plans_used.items()), key=lambda item: item[1].at)
    found = {usage.provider: usage for usage in SubscriptionUsage.current(dict(reports), now)}
    for view in reversed(views):
        found |= {usage.provider: usage for usage in view.overview.subscriptions}
    return tuple(found.values())

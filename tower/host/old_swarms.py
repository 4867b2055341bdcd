"""This module makes the records of many old swarms at once, on every core and a few hundred swarms at a time.

Swarms that were not alive at the same time cannot be in conflict, so a history can be cut wherever none was alive.
A swarm that this gives no record is left to `fresh_swarms.py`, which also checks the records of those around it.
"""

import time
from collections.abc import Iterator, Sequence
from math import inf

from tower.core import events as ev
from tower.core.alerts.runaway import Thresholds
from tower.core.control import HookStatus
from tower.core.thread import is_in_turn
from tower.core.view.builder import ViewBuilder
from tower.core.view.snapshot import Surroundings
from tower.core.view.types import Overview
from tower.host.change_signal import ChangeSignal
from tower.host.changes import Logged
from tower.host.driver import ModelDriver
from tower.host.ended_swarms import EndedSwarm, EndedSwarms
from tower.host.swarm_records import events_of, records_of
from tower.ingest import workers
from tower.ingest.index import Index
from tower.ingest.listing import Listing

_LOGS_PER_JOB = 200
_LONGEST_SWARM_S = 86_400
"""A swarm that lasted longer is left out, since it would join too many others into one job."""


def record_old_swarms(
    index: Index, listing: Listing, ended: EndedSwarms, roots: list[str], before: float, hooks: Sequence[HookStatus]
) -> None:
    """Adds records of those of these swarms that ended before that time. No process may be running any of them."""
    jobs = list(_jobs(listing, ended, roots, before))
    packed = index.events([log.header for job in jobs for root in job for log in listing.swarms[root]])

    def play(job: list[str]) -> dict[str, EndedSwarm]:
        driver = ModelDriver(ChangeSignal())
        model = driver.model
        builder = ViewBuilder(model.status_cursor())
        stamps = {}
        events: list[ev.Event] = []
        for root in job:
            own, stamps[root] = events_of(listing.swarms[root], packed)
            events += own
        driver.apply(Logged(events))
        now = time.time()
        driver.apply(Logged([ev.ProcessLost(thread.id, now) for thread in model.tree.select(is_in_turn)]))
        snapshot = model.snapshot(Surroundings(hooks, [], {}), now)
        view = builder.view(snapshot, -inf, Overview(), Thresholds())
        # All the conflicts over one file are listed as one, so they must be judged in one model.
        for name in model.tree.writes.too_brief().union(*(each.threads for each in view.overview.conflicts)):
            stamps.pop(listing.roots.get(model.tree.session(model.tree.threads[name]).id, ""), None)
        return records_of(view, snapshot, listing, stamps)

    sizes = [sum(log.size or 1 << 17 for root in job for log in listing.swarms[root]) for job in jobs]
    records = {root: record for _, found in workers.run(play, jobs, sizes) for root, record in found.items()}
    ended.save(records, ())
    ended.valid |= records


def _jobs(listing: Listing, ended: EndedSwarms, roots: list[str], before: float) -> Iterator[list[str]]:
    """Deals the swarms out in order of time. Those that overlap one with a record are left out."""
    spans = [(record.start, record.end, "") for record in ended.valid.values()]
    for root in roots:
        headers = [log.header for log in listing.swarms[root]]
        start = min([header.first_at for header in headers])
        end = max([header.last_at for header in headers])
        if end < before and end - start < _LONGEST_SWARM_S:
            spans.append((start, end, root))
    stretches: list[list[str]] = []
    reached = -inf
    for start, end, root in sorted(spans):
        if start > reached:
            stretches.append([])
        stretches[-1].append(root)
        reached = max(reached, end)
    job: list[str] = []
    count = 0
    for stretch in stretches:
        if "" not in stretch:
            job += stretch
            count += sum([len(listing.swarms[root]) for root in stretch])
        if count >= _LOGS_PER_JOB:
            yield job
            job, count = [], 0
    if job:
        yield job

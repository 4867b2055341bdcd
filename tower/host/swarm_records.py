"""This module puts a swarm's events from the index in order, and makes its record once a model has played them."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.alerts import threads as thread_alerts
from tower.core.alerts.kinds import Alert
from tower.core.burn import IDLE
from tower.core.conflicts import Conflict
from tower.core.states import ENDED
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot
from tower.core.view.types import Row, View
from tower.host.ended_swarms import EndedSwarm, Rates, SwarmParts, Work, rulings_on, stamp_of
from tower.ingest import packing
from tower.ingest.listing import IndexedLog, Listing

_LASTING_ALERTS = ("conflict", "no_answer", "unreadable", "rate_limit")
"""Time alone does not change these alerts of a thread that has ended."""
_LONGEST_QUOTA_S = 32 * 86_400
"""The alert on a spent quota counts down to its reset, which lies no further ahead than this."""


def in_playing_order(logs: list[IndexedLog]) -> list[tuple[ev.ThreadDescribed, IndexedLog]]:
    """Returns a swarm's logs, each with the event that describes its thread. A model takes all those events first."""
    described = [(log.header.described(), log) for log in logs]
    return sorted(described, key=lambda pair: (pair[0].at, pair[1].header.modified))


def events_of(logs: list[IndexedLog], packed: Mapping[bytes, bytes]) -> tuple[list[ev.Event], int]:
    """Returns a swarm's events and its stamp. `packed` has the events of its logs, by their names in the index.

    The stamp is 0 if the events are not those that were listed, because another command has just read a log again.
    """
    described = in_playing_order([log for log in logs if log.header.read_stamp])
    events: list[ev.Event] = [about for about, _ in described]
    stamp = stamp_of(logs)
    for _, log in described:
        header = log.header
        own = packed[header.name]
        if header.digest_of(own) != header.digest:
            stamp = 0
        events += packing.unpack_events(own)
    return events, stamp


def records_of(view: View, snapshot: Snapshot, listing: Listing, stamps: Mapping[str, int]) -> dict[str, EndedSwarm]:
    """Returns a record of each swarm with a stamp of which nothing can change but by its logs, a ruling or the disk."""
    tree = snapshot.tree
    roots = {name: listing.roots.get(tree.session(thread).id, "") for name, thread in tree.threads.items()}
    rows: dict[str, list[Row]] = {}
    for row in view.rows.values():
        rows.setdefault(roots[row.id], []).append(row)
    conflicts: dict[str, list[Conflict]] = {}
    alerts: dict[str, list[Alert]] = {}
    parties = {each.path: {roots.get(name, "") for name in each.threads} for each in view.overview.conflicts}
    for conflict in view.overview.conflicts:
        for party in parties[conflict.path]:
            conflicts.setdefault(party, []).append(conflict)
    for alert in view.overview.alerts:
        for party in parties[alert.about] if alert.kind == "conflict" else [roots.get(alert.thread or "", "")]:
            alerts.setdefault(party, []).append(alert)

    records = {}
    for root, stamp in stamps.items():
        if not stamp or root not in rows:
            continue
        parts = SwarmParts(rows[root], conflicts.get(root, ()), alerts.get(root, ()))
        members = [tree.threads[row.id] for row in parts.rows]
        if _has_ended(parts, members, snapshot):
            others = {party for conflict in parts.conflicts for party in parties[conflict.path]} - {root}
            kin = {other: stamps.get(other, 0) for other in sorted(others)}
            records[root] = _record(stamp, kin, parts, members, snapshot)
    return records


def _has_ended(parts: SwarmParts, members: Iterable[Thread], snapshot: Snapshot) -> bool:
    """A plan and its agents are left out, since their logs do not name each other."""
    if any(thread.is_planned or thread.commands or snapshot.tree.is_launched(thread) for thread in members):
        return False
    if any(alert.kind not in _LASTING_ALERTS and snapshot.now - alert.at < _LONGEST_QUOTA_S for alert in parts.alerts):
        return False
    return all(row.state in ENDED and row.pid is None and row.load is None for row in parts.rows)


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
    start = min([thread.born for thread in members])
    end = max([max(thread.active_at, thread.born) for thread in members])
    rulings = rulings_on(parts, snapshot.tree.rulings)
    return EndedSwarm(stamp, start, end, kin, bool(parts.conflicts), rulings, packing.pack(parts))

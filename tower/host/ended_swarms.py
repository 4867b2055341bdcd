"""This module keeps the finished rows of swarms that have ended, so that a listing need not build them again.

A record is used only while all that its rows depend on is as it was: the swarm's logs, those of the swarms that it is
in conflict with, the operator's rulings, the state of its work on disk, and that no process runs it.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf

from msgspec import Struct, msgpack
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.alerts.kinds import Alert
from tower.core.burn import Burn
from tower.core.conflicts import Conflict
from tower.core.verdicts import Ruling
from tower.core.view.types import Row
from tower.ingest import packing
from tower.ingest.index import Index
from tower.ingest.listing import IndexedLog, Listing


class Work(Struct, array_like=True, gc=False):
    """A Work is what was found on disk of one thread's changes. It is looked at while the thread is recent."""

    thread: str
    active_at: float
    edited_at: float
    intact: bool | None
    uncommitted: bool


class Rates(Struct, array_like=True, gc=False):
    """Rates are the last tokens and bytes of a thread that has only just ended, by slice of time."""

    burn: dict[int, int]
    growth: dict[int, int]


class SwarmParts(Struct, array_like=True, gc=False):
    """SwarmParts are what one swarm adds to a view."""

    rows: list[Row]
    """Parents come before their children."""
    conflicts: Sequence[Conflict] = ()
    alerts: Sequence[Alert] = ()
    plans_used: dict[str, ev.PlanUsed] = {}
    rates: dict[str, Rates] = {}
    work: Sequence[Work] = ()


class EndedSwarm(Struct, array_like=True, gc=False):
    """An EndedSwarm is the record of a swarm that had ended when it was last listed."""

    stamp: int
    start: float
    end: float
    kin: dict[str, int]
    """These are the stamps of the other swarms that it is in conflict with, by root."""
    has_conflicts: bool
    rulings: dict[str, Ruling]
    packed: bytes

    def parts(self, now: float) -> SwarmParts:
        parts = _PARTS_DECODER.decode(packing.decompress(self.packed))
        if parts.rates:
            parts.rows = [_with_rates(row, parts.rates.get(row.id), now) for row in parts.rows]
        return parts


_PARTS_DECODER = msgpack.Decoder(SwarmParts)
_RECORD_DECODER = msgpack.Decoder(EndedSwarm)


def _with_rates(row: Row, rates: Rates | None, now: float) -> Row:
    if rates is None:
        return row
    return replace(row, burn=Burn(rates.burn).by_minute(now), log_growth=Burn(rates.growth).by_minute(now)[-1])


def stamp_of(logs: Iterable[IndexedLog]) -> int:
    """Returns a number that changes with a swarm's events. It is 0 unless all its logs have been read."""
    stamp = 1
    for log in logs:
        if not log.is_read:
            return 0
        stamp += log.header.digest
    return stamp


def rulings_on(parts: SwarmParts, rulings: Mapping[str, Ruling]) -> dict[str, Ruling]:
    """Returns the rulings that bear on a swarm's verdicts and alerts."""
    if not rulings:
        return {}
    in_conflicts = (name for conflict in parts.conflicts for name in (conflict.path, *conflict.threads))
    return {name: rulings[name] for name in (*(row.id for row in parts.rows), *in_conflicts) if name in rulings}


def _merged(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """Returns the stretches of time that these cover, in order."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(set(spans)):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


class EndedSwarms:
    """EndedSwarms are the records in the index, and those of them that still hold."""

    def __init__(self, index: Index, listing: Listing, now: float) -> None:
        self._index = index
        self._now = now
        self._stored = {root: _RECORD_DECODER.decode(data) for root, data in index.swarms().items()}
        self._gone = [root for root in self._stored if root not in listing.swarms]
        self._parts: dict[str, SwarmParts] = {}
        self.valid = {
            root: record
            for root, record in self._stored.items()
            if root in listing.swarms and record.stamp == stamp_of(listing.swarms[root])
        }
        stamps = {root: record.stamp for root, record in self.valid.items()}
        self.discard([root for root, record in self.valid.items() if not record.kin.items() <= stamps.items()])

    def parts(self, root: str) -> SwarmParts:
        if root not in self._parts:
            self._parts[root] = self.valid[root].parts(self._now)
        return self._parts[root]

    def discard(self, roots: Iterable[str]) -> set[str]:
        """Stops using the records of these swarms and of all that are linked to them by conflicts. Returns them all."""
        found: set[str] = set()
        stack = list(roots)
        while stack:
            root = stack.pop()
            if root not in found:
                found.add(root)
                self.valid.pop(root, None)
                stack += self._stored[root].kin if root in self._stored else ()
        return found

    def in_contact(self, writes: Mapping[str, Sequence[tuple[float, float]]]) -> list[str]:
        """Returns the swarms whose conflicts may depend on other writers.

        `writes` gives the times between which those were alive, by the last part of each file's path. That part is the
        same in every worktree.
        """
        found = []
        lives = _merged(span for spans in writes.values() for span in spans)
        for root, record in self.valid.items() if writes else ():
            begun = bisect_right(lives, (record.end, inf))
            overlaps = begun > 0 and record.start <= lives[begun - 1][1]
            if not (overlaps or record.has_conflicts):
                continue
            parts = self.parts(root)
            names = {file.path.rpartition("/")[2] for row in parts.rows for file in row.files}
            spans = [span for name in names & writes.keys() for span in writes[name]]
            # All the conflicts over one file are listed as one, whenever they were.
            shares_conflict = any(conflict.path.rpartition("/")[2] in writes for conflict in parts.conflicts)
            if shares_conflict or any(start <= record.end and record.start <= end for start, end in spans):
                found.append(root)
        return found

    def save(self, records: Mapping[str, EndedSwarm], rebuilt: Collection[str]) -> None:
        """Stores these records, and drops those of the other swarms that were built anew or have gone."""
        changed = {root: msgpack.encode(record) for root, record in records.items() if record != self._stored.get(root)}
        dropped = [root for root in rebuilt if root in self._stored and root not in records]
        self._index.keep_swarms(changed, [*dropped, *self._gone])
        self._stored |= records

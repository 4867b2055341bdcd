"""This module decides, for each request that is in several logs, which of them made it and how large it was.

Each log is first read by itself, with a ledger of its own. The decision rests only on what the logs hold, so it is the
same in whatever order they were read. A log that was read under another decision is then read again.
"""

from collections.abc import Iterable
from zlib import crc32

from msgspec.structs import replace

from tower.core.events import Tokens
from tower.ingest.checkpoint import Checkpoint, LogLedger, Settlement
from tower.ingest.index import Header, Index
from tower.ingest.listing import IndexedLog
from tower.runtimes.common.ledger import ELSEWHERE, Claim


class Settler:
    """A Settler works out the settlements of those logs whose copies or origins have changed."""

    def __init__(self, index: Index, logs: Iterable[IndexedLog]) -> None:
        self._index = index
        self._logs = {log.header.name: log for log in logs if log.header.has_claims}
        self._holders: dict[int, list[IndexedLog]] = {}
        self._shared: dict[IndexedLog, list[int]] = {}
        self._checkpoints: dict[IndexedLog, Checkpoint] = {}
        for request, names in index.shared_requests().items():
            holders = self._holders[request] = [self._logs[name] for name in names if name in self._logs]
            for log in holders:
                self._shared.setdefault(log, []).append(request)

    def corrections(self) -> dict[IndexedLog, Settlement]:
        """Returns the logs that must be read again, each with the settlement to read it under."""
        if unknown := [log for log in self._shared if not log.header.has_checkpoint]:
            # What these say of their requests was not kept.
            return {log: {} for log in unknown}
        found = {log: self._settlement(log) for log in self._outdated()}
        return {log: settlement for log, settlement in found.items() if settlement != self._ledger(log).settlement}

    def settled_headers(self) -> list[Header]:
        """Notes in the logs' headers what they are now settled with, and returns the headers that have changed."""
        logs = self._outdated()
        for log in logs:
            log.header = replace(log.header, settled_with=self._kin(log))
        return [log.header for log in logs]

    def _outdated(self) -> list[IndexedLog]:
        return [log for log in self._logs.values() if log.header.settled_with != self._kin(log)]

    def _kin(self, log: IndexedLog) -> int:
        """Returns a checksum of the logs with which this one shares requests, or 0 if there are none."""
        kin = {holder for request in self._shared.get(log, ()) for holder in self._holders[request]}
        return sum(crc32(each.header.name + each.header.read_stamp.encode()) + 1 for each in kin)

    def _checkpoint(self, log: IndexedLog) -> Checkpoint:
        if log not in self._checkpoints:
            self._checkpoints[log] = Checkpoint.unpack(self._index.part(log.header, "checkpoint"))
        return self._checkpoints[log]

    def _ledger(self, log: IndexedLog) -> LogLedger:
        return self._checkpoint(log).ledger

    def _settlement(self, log: IndexedLog) -> Settlement:
        """Returns what the log must be told. It names only the requests that the log would count wrongly by itself."""
        settlement = {}
        for request in self._shared.get(log, ()):
            own = self._ledger(log).claim_as_logged(request)
            if own is None:
                continue
            holders = self._holders[request]
            claimants = [each for each in holders if self._ledger(each).claim_as_logged(request)]
            if min(claimants, key=lambda each: self._rank(each, request)) is not log:
                settlement[request] = Claim(ELSEWHERE, Tokens())
                continue
            largest = own.usage
            for each in holders:
                largest += self._ledger(each).usage_as_logged(request).beyond(largest)
            if largest != own.usage:
                settlement[request] = Claim(own.owner, largest)
        return settlement

    def _rank(self, log: IndexedLog, request: int) -> tuple[bool, float, bool, int, str]:
        """The original is the log that does not doubt its claim, began first, is no child, and has fewest requests.

        None of this depends on the settlement that the log was read under, or a correction could undo itself.
        """
        ledger, born = self._ledger(log), self._checkpoint(log).log.about.at
        return request in ledger.doubted, born, log.thread != log.header.swarm, ledger.size, log.key

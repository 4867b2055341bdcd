"""This module stores a reading of a log, so that a later command can go on with it from where it stopped.

The reader is pickled as it is, so a runtime needs no code for this. That is safe because the index is private to its
user, is checked for damage, and is used only by the code that wrote it.
"""

import pickle
from typing import NamedTuple

from tower.core.detached_thread import DetachedThread
from tower.core.events import Tokens
from tower.ingest import packing
from tower.ingest.follower import FileReading
from tower.runtimes.base import Log
from tower.runtimes.common.ledger import Claim, Ledger

Settlement = dict[int, Claim]
"""A Settlement tells one log which of its requests are copies, and which were larger than it shows."""


class LogLedger(Ledger):
    """A LogLedger is the ledger of a single log. It also remembers what the log says of each settled request."""

    def __init__(self, settlement: Settlement) -> None:
        super().__init__(settlement)
        self.settlement = dict(settlement)
        self._as_logged: dict[int, Claim] = {}

    def count(self, request: int, thread: str, usage: Tokens) -> tuple[str, Tokens, Tokens]:
        if self.look_up and request not in self.counted and (claim := self.claim_on(request)) and claim.owner != thread:
            self.settlement.setdefault(request, claim)
        if request in self.settlement:
            owner, before = self._as_logged.get(request, (thread, usage))
            self._as_logged[request] = Claim(owner, before + usage.beyond(before))
        return Ledger.count(self, request, thread, usage)

    def claim_as_logged(self, request: int) -> Claim | None:
        """Returns the claim that the log makes by itself. It makes none if it marks the request as a copy."""
        return self._as_logged.get(request) or self.counted.get(request)

    def usage_as_logged(self, request: int) -> Tokens:
        claim = self.claim_as_logged(request)
        return claim.usage if claim else self.disowned.get(request, Tokens())

    def requests(self, thread: str) -> tuple[list[int], list[int]]:
        """Returns the requests that this thread made, and all the others that are in the log."""
        own = [request for request, claim in self.counted.items() if claim.owner == thread]
        return own, list({*self.counted, *self._as_logged, *self.disowned}.difference(own))


class Checkpoint(NamedTuple):
    """A Checkpoint is the state of one log's reading."""

    log: Log
    stamp: str
    reading: FileReading | None
    """A log in a database has no offset, and is read anew when it changes."""
    ledger: LogLedger
    active_at: float
    calls: DetachedThread | None
    """This is the log's thread with its last calls, if those have ever been asked for."""

    def pack(self) -> bytes:
        return packing.compress(pickle.dumps(self, pickle.HIGHEST_PROTOCOL))

    @staticmethod
    def unpack(data: bytes) -> "Checkpoint":
        checkpoint: Checkpoint = pickle.loads(packing.decompress(data))
        return checkpoint

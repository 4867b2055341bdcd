"""This module stores a reading of a log, so that a later command can go on with it from where it stopped.

The reader is pickled as it is, so a runtime needs no code for this. That is safe because the index is private to its
user, is checked for damage, and is used only by the code that wrote it.
"""

import pickle
from array import array
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import msgpack
from msgspec.structs import astuple

from tower.core.detached_thread import DetachedThread
from tower.core.events import Tokens
from tower.ingest import packing
from tower.ingest.follower import FileReading
from tower.runtimes.base import Log
from tower.runtimes.common.ledger import Claim, Ledger

_OWNER = attrgetter("owner")
_USAGE = attrgetter("usage")

Settlement = dict[int, Claim]
"""A Settlement tells one log which of its requests are copies, and which were larger than it shows."""


class LogLedger(Ledger):
    """A LogLedger is the ledger of a single log. It also remembers what the log says of each settled request."""

    def __init__(self, settlement: Settlement) -> None:
        super().__init__(settlement)
        self.settlement = dict(settlement)
        self._as_logged: dict[int, Claim] = {}

    def consult(self, request: int, thread: str, at: float) -> Claim | None:
        claim = super().consult(request, thread, at) if self.look_up and request not in self.counted else None
        if claim:
            self.settlement.setdefault(request, claim)
        return claim

    def count(self, request: int, thread: str, usage: Tokens) -> tuple[str, Tokens, Tokens]:
        if request in self.settlement:
            before = self._as_logged.get(request, Claim(thread, usage))
            self._as_logged[request] = Claim(before.owner, before.usage + usage.beyond(before.usage))
        return Ledger.count(self, request, thread, usage)

    def __getstate__(self) -> dict[str, Any]:
        # Pickle takes ten times as long over the claims, and twice the space. No thread is ever forgotten here.
        claims = self.counted.values()
        columns = list(self.counted), list(map(_OWNER, claims)), list(map(astuple, map(_USAGE, claims)))
        return vars(self) | {"counted": msgpack.encode(columns), "_by_owner": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        columns = zip(*msgpack.decode(state["counted"]), strict=True)
        vars(self).update(state, counted={request: Claim(owner, Tokens(*usage)) for request, owner, usage in columns})

    def claim_as_logged(self, request: int) -> Claim | None:
        """Returns the claim that the log makes by itself. It makes none if it marks the request as a copy."""
        return self._as_logged.get(request) or self.counted.get(request)

    def usage_as_logged(self, request: int) -> Tokens:
        claim = self.claim_as_logged(request)
        return claim.usage if claim else self.disowned.get(request, Tokens())

    @cached_property
    def size(self) -> int:
        """This is the number of requests in the log, once it has been read."""
        return len({*self.counted, *self._as_logged, *self.disowned})

    def requests(self, thread: str) -> tuple[bytes, bytes]:
        """Returns the requests that this thread made, and all the others that are in the log, as arrays."""
        own = [request for request, claim in self.counted.items() if claim.owner == thread]
        is_all = len(own) == len(self.counted) and not (self._as_logged or self.disowned)
        others = () if is_all else {*self.counted, *self._as_logged, *self.disowned}.difference(own)
        return array("q", own).tobytes(), array("q", others).tobytes()


class Checkpoint(NamedTuple):
    """A Checkpoint is the state of one log's reading."""

    log: Log
    stamp: str
    reading: FileReading | None
    """A log in a database has no offset, and is read anew when it changes."""
    ledger: LogLedger
    calls: DetachedThread | None
    """This is the log's thread with its last calls, if those have ever been asked for."""

    def pack(self) -> bytes:
        return packing.compress(pickle.dumps(self, pickle.HIGHEST_PROTOCOL))

    @staticmethod
    def unpack(data: bytes) -> "Checkpoint":
        checkpoint: Checkpoint = pickle.loads(packing.decompress(data))
        return checkpoint

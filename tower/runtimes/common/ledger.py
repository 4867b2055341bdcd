"""This module counts each request once, for the thread that made it, although several logs may hold a copy of it."""

from collections.abc import Callable, Iterable, Mapping
from itertools import repeat, starmap
from zlib import crc32

from msgspec import Struct

from tower.core.events import Tokens

ELSEWHERE = ""
"""This stands for the owner of a request that was made by a thread of another log, whichever that is."""
_NONE = Tokens()


def digests(texts: Iterable[str]) -> list[int]:
    """Returns a number for each id. Unlike `hash`, it is the same in every process, so it can be stored.

    Checksums of the id forwards and backwards make 63 bits, in a third of the time that a cryptographic hash takes.
    """
    return [crc32(data) << 31 ^ crc32(data[::-1]) for data in map(str.encode, texts)]


def digest(text: str) -> int:
    return digests([text])[0]


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """A Claim names the thread that made a request, and the largest usage that is known of the request."""

    owner: str
    usage: Tokens


LookUp = Callable[[int, str, float], Claim | None]
"""A LookUp takes a request, the thread in whose log it was met and its time, and returns another log's claim on it."""


class Ledger:
    """A Ledger records which thread each request belongs to, and how much of its usage has been counted.

    A request belongs to the thread that is first seen with it, unless `settled` or `look_up` names another. The logs
    that a daemon follows share one ledger. The index gives each log its own, and settles copies afterwards.
    """

    def __init__(self, settled: Mapping[int, Claim] | None = None) -> None:
        self.counted: dict[int, Claim] = {}
        self.copied = dict(settled or {})
        """These requests are in more than one log. They outlast `forget`, so a log gives the same totals again."""
        self.disowned: dict[int, Tokens] = {}
        """These requests were marked as copies, and their originals have not been met."""
        self.doubted: set[int] = set()
        """These requests have lines that look like another thread's. A better claim wins."""
        self.look_up: LookUp | None = None
        self._by_owner: dict[str, list[int]] = {}

    def claim_on(self, request: int) -> Claim | None:
        return self.counted.get(request) or self.copied.get(request)

    def consult(self, request: int, thread: str, at: float) -> Claim | None:
        """Looks beyond the ledger for a request that may be a copy. Returns the claim of another thread, if any."""
        claim = self.claim_on(request) or (self.look_up(request, thread, at) if self.look_up else None)
        if claim is None or claim.owner == thread:
            return None
        self.copied.setdefault(request, claim)
        return claim

    def is_foreign(self, request: int, thread: str) -> bool:
        claim = self.claim_on(request)
        return claim is not None and claim.owner != thread

    def count(self, request: int, thread: str, usage: Tokens) -> tuple[str, Tokens, Tokens]:
        """Notes one line's usage. Returns the owner, the part that is not counted yet, and the whole usage.

        If the line is a copy with a larger count than the original, the excess goes to the owner.
        """
        claim = self.claim_on(request)
        if request in self.disowned:
            usage += self.disowned[request].beyond(usage)
        if claim is None:
            self._add(request, Claim(thread, usage))
            return thread, usage, usage
        owner = claim.owner
        if copied := self.copied.get(request):
            usage += copied.usage.beyond(usage)
        if owner != thread:
            self.copied[request] = Claim(owner, usage)
        if request in self.counted:
            more = usage.beyond(claim.usage)
            self.counted[request] = Claim(owner, claim.usage + more)
            return owner, more, usage
        if owner != thread:
            # The owner counts this usage when its own log is read.
            return owner, _NONE, usage
        self._add(request, Claim(owner, usage))
        return owner, usage, usage

    def count_all_new(self, requests: list[int], thread: str, usages: Iterable[tuple[int, int, int, int]]) -> bool:
        """Counts requests of which nothing is known yet. Returns False, with nothing counted, if one is known."""
        distinct = set(requests)
        is_known = not all(known.keys().isdisjoint(distinct) for known in (self.counted, self.copied, self.disowned))
        if is_known or len(distinct) < len(requests):
            return False
        self.counted.update(zip(requests, map(Claim, repeat(thread), starmap(Tokens, usages)), strict=False))
        self._by_owner.setdefault(thread, []).extend(requests)
        return True

    def disown(self, request: int, usage: Tokens) -> None:
        """Notes the usage in a marked copy, which the original may turn out to fall short of."""
        self.disowned[request] = usage + self.disowned.get(request, _NONE).beyond(usage)

    def _add(self, request: int, claim: Claim) -> None:
        self.counted[request] = claim
        self._by_owner.setdefault(claim.owner, []).append(request)

    def forget(self, thread: str) -> None:
        for request in self._by_owner.pop(thread, ()):
            del self.counted[request]
            self.doubted.discard(request)

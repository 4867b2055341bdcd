"""Which log is read next."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from enum import IntEnum

from tower.ingest.follower import Batch, Follower

_NOTICEABLE = 16 << 20


class Priority(IntEnum):
    NEWS = 0
    """Logs that have grown. They take turns, since leases end on their lines."""
    FIRST = 1
    """The first reading of recent swarms."""
    HISTORY = 2
    CALLS = 3
    """A second reading of a skimmed log, for a thread that is live or selected."""
    RECORDING = 4


class ReadQueue:
    def __init__(self) -> None:
        self._queues: list[OrderedDict[Follower, None]] = [OrderedDict() for _ in Priority]
        self._ranks: dict[Follower, Priority] = {}
        self._jobs: dict[Follower, Iterator[Batch]] = {}
        self._unread: dict[Follower, int] = {}
        self._left = self._total = 0

    def __bool__(self) -> bool:
        return bool(self._ranks)

    def __contains__(self, follower: Follower) -> bool:
        return follower in self._ranks

    def is_due(self, follower: Follower) -> bool:
        """What is new in it will be read without being asked for again."""
        return self._ranks.get(follower, Priority.RECORDING) <= Priority.HISTORY

    @property
    def unread(self) -> int:
        return len(self._unread)

    @property
    def progress(self) -> float | None:
        """Of the bytes that totals still wait for. None if that is not worth a word."""
        left = self._left - sum(min(f.position, self._unread[f]) for f in self._jobs if f in self._unread)
        return round(1 - left / self._total, 2) if self._total and (self.unread > 1 or left > _NOTICEABLE) else None

    def add(self, followers: Iterable[Follower], rank: Priority, ahead: bool = False) -> None:
        """One that is on it already can only move up. With `ahead`, they go before the others of their rank."""
        for follower in reversed(list(followers)) if ahead else followers:
            if (known := self._ranks.get(follower)) is not None:
                if known < rank or (known == rank and not ahead):
                    continue
                del self._queues[known][follower]
            self._queues[rank][follower], self._ranks[follower] = None, rank
            self._queues[rank].move_to_end(follower, last=not ahead)
            if (
                rank <= Priority.HISTORY
                and (rank > Priority.NEWS or not follower.begun)
                and follower not in self._unread
            ):
                self._unread[follower] = follower.weight
                self._left, self._total = self._left + follower.weight, self._total + follower.weight

    def next(self, down_to: Priority) -> tuple[Follower, Iterator[Batch]] | None:
        if (queue := next(filter(None, self._queues[: down_to + 1]), None)) is None:
            return None
        follower = next(iter(queue))
        if queue is self._queues[Priority.NEWS] and follower not in self._unread:
            queue.move_to_end(follower)
        if follower not in self._jobs:
            self._jobs[follower] = follower.job()
        return follower, self._jobs[follower]

    def drop(self, follower: Follower) -> Priority | None:
        if (rank := self._ranks.pop(follower, None)) is not None:
            del self._queues[rank][follower]
            self._jobs.pop(follower, None)
            self._left -= self._unread.pop(follower, 0)
            self._total *= bool(self._unread)
        return rank

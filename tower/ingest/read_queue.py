"""This module decides which log is read next."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import islice

from tower.ingest.follower import Batch, Follower

_PROGRESS_THRESHOLD_BYTES = 16 << 20
"""The progress of reading a single log is shown only while more than this is left."""


class Priority(IntEnum):
    """A Priority is the reason why a log is to be read. A lower number goes first."""

    APPENDED = 0
    """The log has grown. Such logs take turns, since leases end on their lines."""
    FIRST = 1
    """This is the first reading of a recent swarm."""
    HISTORY = 2
    """This is the first reading of an older swarm."""
    CALLS = 3
    """A skimmed log is read in full for its list of calls, because its thread is live or selected."""
    RECORDING = 4
    """A skimmed log is read in full for the recording."""


class ReadQueue:
    """A ReadQueue holds the logs that wait to be read, by priority, and the readings that are under way."""

    def __init__(self) -> None:
        self._queues: list[OrderedDict[Follower, None]] = [OrderedDict() for _ in Priority]
        self._priorities: dict[Follower, Priority] = {}
        self._jobs: dict[Follower, Iterator[Batch]] = {}
        self._unread: dict[Follower, int] = {}
        """This gives the size of each log that the totals still wait for."""
        self._bytes_left = 0
        self._bytes_total = 0

    def __bool__(self) -> bool:
        return bool(self._priorities)

    def __contains__(self, follower: Follower) -> bool:
        return follower in self._priorities

    def is_due(self, follower: Follower) -> bool:
        """Says whether what is new in the log will be read without being asked for again."""
        return self._priorities.get(follower, Priority.RECORDING) <= Priority.HISTORY

    @property
    def unread(self) -> int:
        """This is the number of logs that the totals still wait for."""
        return len(self._unread)

    @property
    def progress(self) -> float | None:
        """This is the share that has been read of those logs, or None if too little is left to show it."""
        left = self._bytes_left
        for follower in self._jobs:
            if follower in self._unread:
                left -= min(follower.position, self._unread[follower])
        if self._bytes_total and (self.unread > 1 or left > _PROGRESS_THRESHOLD_BYTES):
            return round(1 - left / self._bytes_total, 2)
        return None

    def add(self, followers: Iterable[Follower], priority: Priority, ahead: bool = False) -> None:
        """Queues logs. One that is queued already can only move up. With `ahead`, they go first in their priority."""
        if ahead:
            followers = reversed(list(followers))
        for follower in followers:
            if (current := self._priorities.get(follower)) is not None:
                if current < priority or (current == priority and not ahead):
                    continue
                del self._queues[current][follower]
            self._priorities[follower] = priority
            self._queues[priority][follower] = None
            self._queues[priority].move_to_end(follower, last=not ahead)
            totals_wait = not follower.begun if priority == Priority.APPENDED else priority <= Priority.HISTORY
            if totals_wait and follower not in self._unread:
                self._unread[follower] = follower.estimated_bytes
                self._bytes_left += follower.estimated_bytes
                self._bytes_total += follower.estimated_bytes

    def next(self, down_to: Priority) -> tuple[Follower, Iterator[Batch]] | None:
        """Returns the log whose turn it is, with its reading. Logs of a priority below `down_to` are passed over."""
        queue = next(filter(None, self._queues[: down_to + 1]), None)
        if queue is None:
            return None
        follower = next(iter(queue))
        if queue is self._queues[Priority.APPENDED] and follower not in self._unread:
            queue.move_to_end(follower)
        if follower not in self._jobs:
            self._jobs[follower] = follower.job()
        return follower, self._jobs[follower]

    def upcoming(self, down_to: Priority, count: int) -> list[Follower]:
        """Returns the logs of the highest priority that are next in turn."""
        return list(islice(next(filter(None, self._queues[: down_to + 1]), ()), count))

    def drop(self, follower: Follower) -> Priority | None:
        """Takes a log off the queue and abandons its reading. Returns the priority that it had."""
        priority = self._priorities.pop(follower, None)
        if priority is not None:
            del self._queues[priority][follower]
            self._jobs.pop(follower, None)
            self._bytes_left -= self._unread.pop(follower, 0)
            if not self._unread:
                self._bytes_total = 0
        return priority

"""This module decides which recordings are dropped, so that tower does not become the next thing to fill the disk."""

from collections.abc import Iterable
from typing import NamedTuple


class Retention(NamedTuple):
    """A Retention is the pair of limits on how much the recordings hold."""

    size: int = 512 << 20
    """The size is in bytes. With zero, nothing is recorded."""
    age: float = 30 * 86400
    """The age is in seconds since a swarm's last activity. Zero means that there is no limit."""

    def is_exceeded(self, size: float, modified: float, now: float) -> bool:
        """Says whether recordings of this size are too large, or one that last grew at that time is too old."""
        return size > self.size or 0 < self.age < now - modified


class StoredSwarm(NamedTuple):
    """A StoredSwarm is the size in bytes of one swarm's recording, and the time at which it last grew."""

    swarm: str
    size: float
    modified: float


def swarms_to_drop(ended: Iterable[StoredSwarm], total: float, limits: Retention, now: float) -> list[str]:
    """Chooses the oldest first. `total` includes the live swarms, which stay even if they alone pass the cap."""
    dropped = []
    for stored in sorted(ended, key=lambda stored: stored.modified):
        if limits.is_exceeded(total, stored.modified, now):
            dropped.append(stored.swarm)
            total -= stored.size
    return dropped

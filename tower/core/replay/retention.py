"""This module decides which recordings are dropped, so that tower does not become the next thing to fill the disk."""

from collections.abc import Iterable
from typing import NamedTuple


class Retention(NamedTuple):
    """A Retention is the pair of limits on how much the recordings hold."""

    size: int = 512 << 20
    """The size is in bytes. With zero, nothing is recorded."""
    age: float = 30 * 86400
    """The age is in seconds since a swarm's last activity. Zero means that there is no limit."""


class StoredSwarm(NamedTuple):
    """A StoredSwarm is the size in bytes of one swarm's recording, and the time at which it last grew."""

    swarm: str
    size: float
    modified: float


def swarms_to_drop(ended: Iterable[StoredSwarm], total: float, limits: Retention, now: float) -> list[str]:
    """Chooses the oldest first. `total` includes the live swarms, which stay even if they alone pass the cap."""
    dropped = []
    for stored in sorted(ended, key=lambda stored: stored.modified):
        is_too_old = 0 < limits.age < now - stored.modified
        if total > limits.size or is_too_old:
            dropped.append(stored.swarm)
            total -= stored.size
    return dropped

"""Which recordings go, so that tower does not become the next thing to fill the disk."""

from collections.abc import Iterable
from typing import NamedTuple


class Retention(NamedTuple):
    size: int = 512 << 20
    """Bytes. Zero records nothing."""
    age: float = 30 * 86400
    """Seconds since a swarm's last activity. Zero is no limit."""


class StoredSwarm(NamedTuple):
    """One swarm in the store."""

    swarm: str
    size: float
    modified: float


def swarms_to_drop(ended: Iterable[StoredSwarm], total: float, limits: Retention, now: float) -> list[str]:
    """Oldest first. `total` includes the live swarms, which stay even if they alone pass the cap."""
    going = []
    for held in sorted(ended, key=lambda held: held.modified):
        if total > limits.size or 0 < limits.age < now - held.modified:
            going.append(held.swarm)
            total -= held.size
    return going

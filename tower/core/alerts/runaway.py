"""This module raises the alerts on a swarm that strains the machine. What to do about them is left to the operator."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from tower.core.alerts.kinds import Alert
from tower.core.states import Status
from tower.core.text import age, count, line, listing, size
from tower.core.thread import Thread

ORPHAN_GRACE_S = 5.0
"""A thread's commands may take a moment to end after the thread has."""
_DISK_RESERVE_MINUTES = 15
"""A disk should have room for this many minutes of log growth."""


class Thresholds(Struct, frozen=True):
    """Thresholds are the levels at which the alerts on stuck and runaway threads are raised.

    Zero switches an alert off.
    """

    loop: int = 8
    silence: float = 600.0
    log_growth: int = 50 << 20
    """This is in bytes a minute, for one swarm."""
    free_disk: int = 1 << 30
    turn: bool = True
    """An open session that has finished its turn raises an alert."""


class Disk(Struct, frozen=True):
    """A Disk is the free space, in bytes, on a file system that holds logs."""

    folder: str
    free: int


class SwarmLogs(NamedTuple):
    """SwarmLogs are the threads of one live swarm, and those among them whose logs may be growing."""

    root: str
    growing: list[Thread]
    members: Iterable[Thread]


def orphans(thread: Thread, status: Status) -> Iterator[Alert]:
    """This is for a thread that has ended. A root that is idle between two prompts may well keep a server running."""
    is_over = thread.parent or thread.process is None
    # Samples are rare, so only one that was taken after the grace proves anything.
    if thread.commands and is_over and thread.commands_seen_at - status.since > ORPHAN_GRACE_S:
        words = f"{count(len(thread.commands), 'process', 'processes')} outlived it: {listing([*thread.commands], 2)}"
        yield Alert("orphan", thread.id, words, status.since)


def of_logs(swarms: list[SwarmLogs], disks: tuple[Disk, ...], limits: Thresholds, now: float) -> Iterator[Alert]:
    total_rate = 0
    for swarm in swarms:
        rates = {thread: thread.growth.by_minute(now)[-1] for thread in swarm.growing}
        rate = sum(rates.values())
        total_rate += rate
        if 0 < limits.log_growth <= rate:
            worst = max(rates, key=rates.__getitem__)
            so_far = sum([log.size for thread in swarm.members for log in thread.logs.values()])
            words = f"logs grow by {size(rate)} a minute, {rates[worst] / rate:.0%} of it from {worst.name}"
            yield Alert("log_growth", swarm.root, f"{words}; {size(so_far)} so far", worst.active_at or now)
    if not (swarms and limits.free_disk):
        return
    for disk in disks:
        if disk.free < max(limits.free_disk, _DISK_RESERVE_MINUTES * total_rate):
            left = f", full in {age(60 * disk.free / total_rate)} at this rate" if total_rate else ""
            words = line(f"{size(disk.free)} free{left}: {disk.folder}. `tower clean` archives old logs", 400)
            yield Alert("low_disk", None, words, 0, about=disk.folder)

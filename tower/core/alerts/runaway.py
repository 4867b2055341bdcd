"""Signs that a swarm is running away or stuck. They only alert: what to do is the operator's call."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from tower.core.alerts.kinds import Alert
from tower.core.gate.gate import Gate
from tower.core.states import ENDED, Status
from tower.core.text import age, count, line, listing, short, size
from tower.core.thread import Thread
from tower.core.tree import Tree

_LINGERING = 5.0
"""A thread's commands may take a moment to go after it."""
_NEARLY_FULL = 15
"""Minutes of log growth for which a disk should have room."""


class Thresholds(Struct, frozen=True):
    """Zero switches an alert off."""

    loop: int = 8
    silence: float = 600.0
    log_growth: int = 50 << 20
    """Bytes a minute, for one swarm."""
    free_disk: int = 1 << 30


class Disk(Struct, frozen=True):
    folder: str
    free: int


class Logs(NamedTuple):
    """The threads of one swarm."""

    root: str
    growing: list[Thread]
    members: Iterable[Thread]


def of_thread(thread: Thread, status: Status, gate: Gate, burn: int, limits: Thresholds, now: float) -> Iterator[Alert]:
    """`burn` is that of all threads over the last minutes."""
    if status.state in ENDED:
        # A root that is idle between two prompts may well keep a server running.
        if thread.commands and (thread.parent or thread.process is None) and now - status.since > _LINGERING:
            words = (
                f"{count(len(thread.commands), 'process', 'processes')} outlived it: {listing([*thread.commands], 2)}"
            )
            yield Alert("orphan", thread.id, words, status.since)
        return
    yield from loop(thread, status, gate.tree, burn, limits.loop, now)
    granted_at = activity.granted_at if (activity := gate.leases.activities.get(thread.id)) else 0
    # Of a log that is still being read, the last sign of life is yet to come.
    if thread.logs or thread.hooked_at:
        yield from silence(thread.id, status, max(thread.heard_at, granted_at), limits.silence, now)


def silence(thread: str, status: Status, heard_at: float, threshold: float, now: float) -> Iterator[Alert]:
    if status.state in ("running", "retrying") and 0 < threshold < now - heard_at:
        yield Alert("silent", thread, f"no sign of life for {age(now - heard_at)}, in {status.reason}", heard_at)


def loop(thread: Thread, status: Status, tree: Tree, burn: int, threshold: int, now: float) -> Iterator[Alert]:
    summary, repeats = thread.streak.longest()
    if status.state not in ("running", "waiting", "held") or not 0 < threshold <= len(repeats):
        return
    # For a parent that polls, each child that ends is progress.
    news = max((child.active_at for child in tree.children(thread) if not child.in_turn), default=0)
    if len(repeats := [repeat for repeat in repeats if repeat.at > news]) < threshold:
        return
    words = f"`{line(summary, 60)}` {len(repeats)} times with no progress"
    words += f", {short(thread.tokens.total - repeats[0].spent)} tokens"
    words += f"; {sum(thread.burn.by_minute(now)) / burn:.0%} of all burn" if burn else ""
    yield Alert("loop", thread.id, words, repeats[0].at)


def of_logs(swarms: list[Logs], disks: tuple[Disk, ...], limits: Thresholds, now: float) -> Iterator[Alert]:
    """Of the swarms that are live."""
    total = 0
    for root, growing, members in swarms:
        rates = {thread: thread.growth.by_minute(now)[-1] for thread in growing}
        total += (rate := sum(rates.values()))
        if 0 < limits.log_growth <= rate:
            worst = max(rates, key=rates.__getitem__)
            words = f"logs grow by {size(rate)} a minute, {rates[worst] / rate:.0%} of it from {worst.name}"
            words += f"; {size(sum([log.size for thread in members for log in thread.logs.values()]))} so far"
            yield Alert("log_growth", root, words, worst.active_at or now)
    for disk in disks if swarms and limits.free_disk else ():
        if disk.free < max(limits.free_disk, _NEARLY_FULL * total):
            left = f", full in {age(60 * disk.free / total)} at this rate" if total else ""
            yield Alert(
                "low_disk", None, line(f"{size(disk.free)} free{left}: {disk.folder}", 400), 0, about=disk.folder
            )

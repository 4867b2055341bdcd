"""This module freezes, thaws or ends a whole process. Nothing else can be done to a swarm that tower can only watch."""

import asyncio
from typing import Literal

import psutil

from tower.actions import commands
from tower.core.errors import TowerError
from tower.core.orders.targets import resolve
from tower.core.text import count, listing
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot
from tower.system import processes, signals

Verb = Literal["freeze", "thaw", "end"]

_SIGNALS = {"freeze": signals.freeze, "thaw": signals.thaw, "end": signals.end}
_PAST_TENSES = {"freeze": "Froze", "thaw": "Thawed", "end": "Ended"}
_CAVEATS = {
    "freeze": ["Model requests in flight may time out. If its shell reports a stopped job, bring it back with `fg`."],
    "thaw": [],
    "end": ["Whatever these swarms have not written yet is lost."],
}


def _find_process(target: str, snapshot: Snapshot) -> tuple[psutil.Process, list[str]]:
    """Returns the process that runs the target, and a line for each swarm in it or in a process below it."""
    scope = resolve(target, snapshot.tree.threads)
    if scope.kind != "thread":
        raise TowerError("a process is named by one of its threads, not by a broad target")
    thread = snapshot.tree.threads[scope.name]
    process = thread.process
    if process is None or (found := processes.find_again(process)) is None:
        raise TowerError(f"no live process is known to host {thread.name}")
    swarms = [
        _describe_swarm(swarm, snapshot)
        for swarm in snapshot.swarms
        if any(member.process and process.pid in (member.process.pid, *member.process.ancestors) for member in swarm)
    ]
    return found, swarms


def _describe_swarm(swarm: list[Thread], snapshot: Snapshot) -> str:
    root = swarm[0]
    live = sum(snapshot.is_live(thread) for thread in swarm)
    return f"  {root.name} ({root.runtime} {root.id}): {count(live, 'live thread')}"


def preview(verb: Verb, target: str, snapshot: Snapshot) -> list[str]:
    process, swarms = _find_process(target, snapshot)
    below = count(len(processes.with_descendants(process)) - 1, "process", "processes")
    title = f"{verb.capitalize()} the whole process {commands.describe(process)}, and {below} below it"
    return [title, f"This hits {count(len(swarms), 'swarm')}:", *swarms, *_CAVEATS[verb]]


async def perform(verb: Verb, target: str, snapshot: Snapshot) -> list[str]:
    process, swarms = _find_process(target, snapshot)
    if missed := await asyncio.to_thread(_SIGNALS[verb], processes.with_descendants(process)):
        raise TowerError(f"could not {verb} {listing([commands.describe(member) for member in missed])}")
    return [f"{_PAST_TENSES[verb]} process {process.pid}, with {count(len(swarms), 'swarm')}:", *swarms]

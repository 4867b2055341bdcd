"""Freezing, thawing or ending a whole process: all that can be done to a swarm that tower can only watch."""

import asyncio
from typing import Literal

import psutil

from tower.actions import commands
from tower.core.errors import TowerError
from tower.core.survey import Survey
from tower.core.targets import resolve
from tower.core.text import count, listing
from tower.system import processes, signals

Verb = Literal["freeze", "thaw", "end"]

_SIGNALS = {"freeze": signals.freeze, "thaw": signals.thaw, "end": signals.end}
_DONE = {"freeze": "Froze", "thaw": "Thawed", "end": "Ended"}
_CAVEATS = {
    "freeze": ["Model requests in flight may time out. If its shell reports a stopped job, bring it back with `fg`."],
    "thaw": [],
    "end": ["Whatever these swarms have not written yet is lost."],
}


def _host(target: str, survey: Survey) -> tuple[psutil.Process, list[str]]:
    """The process that hosts the target, and a line for each swarm in it or in a process below it."""
    scope = resolve(target, survey.tree.threads)
    if scope.kind != "thread":
        raise TowerError("a process is named by one of its threads, not by a broad target")
    thread = survey.tree.threads[scope.name]
    host = thread.process
    if host is None or (found := processes.revisit(host)) is None:
        raise TowerError(f"no live process is known to host {thread.name}")
    swarms = [
        f"  {swarm[0].name} ({swarm[0].runtime} {swarm[0].id}): {count(sum(map(survey.is_live, swarm)), 'live thread')}"
        for swarm in survey.swarms
        if any(member.process and host.pid in (member.process.pid, *member.process.ancestors) for member in swarm)
    ]
    return found, swarms


def preview(verb: Verb, target: str, survey: Survey) -> list[str]:
    host, swarms = _host(target, survey)
    below = count(len(processes.family(host)) - 1, "process", "processes")
    title = f"{verb.capitalize()} the whole process {commands.describe(host)}, and {below} below it"
    return [title, f"This hits {count(len(swarms), 'swarm')}:", *swarms, *_CAVEATS[verb]]


async def perform(verb: Verb, target: str, survey: Survey) -> list[str]:
    host, swarms = _host(target, survey)
    if missed := await asyncio.to_thread(_SIGNALS[verb], processes.family(host)):
        raise TowerError(f"could not {verb} {listing([commands.describe(process) for process in missed])}")
    return [f"{_DONE[verb]} process {host.pid}, with {count(len(swarms), 'swarm')}:", *swarms]

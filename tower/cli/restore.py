"""This module is `tower restore`, which puts an archived swarm's files back where its runtime looks for them."""

import os
from contextlib import suppress

from tower.clean import durable, swarm_archive
from tower.clean.restore import Restored, restore_with_origins
from tower.clean.swarm_archive import SwarmArchive
from tower.cli.common import connections
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.orders import targets
from tower.core.text import count, line, size
from tower.journals import runtime as journals
from tower.paths import Paths
from tower.runtimes import registry
from tower.system import files


def restore(target: str) -> None:
    paths = Paths(os.environ)
    if targets.broad(target):
        raise TowerError(f"{line(target)!r} is not one swarm: name any thread of it, by its id from `tower du`")
    if not paths.archive.exists():
        raise _not_archived(target)
    with swarm_archive.locked(paths, connections.operator.warn):
        for archive in _find(target):
            # An archive is gone by now if it was the origin of an earlier one.
            if archive.folder.exists():
                _restore(archive)
    connections.run(connections.local().note_moved_logs())


def _find(target: str) -> list[SwarmArchive]:
    """Returns the archive of the swarm that holds the target. A plan has one for each agent that it launched."""
    every_runtime = [*registry.load(os.environ).values(), *journals.load(os.environ).values()]
    runtimes = [runtime for runtime in every_runtime if runtime.archivable]
    warn = connections.operator.warn
    archives = [archive for runtime in runtimes for archive in swarm_archive.archives_of(runtime, warn)]
    known = [thread for archive in archives for thread in archive.manifest.threads]
    threads: set[str] = set()
    try:
        threads.add(targets.resolve(target, known).name)
    except targets.UnknownTarget:
        with suppress(targets.UnknownTarget):
            events = connections.run(connections.local().recording(target))
            threads.update(event.agent for event in events if isinstance(event, ev.AgentLaunched))
    if found := [archive for archive in archives if not threads.isdisjoint(archive.manifest.threads)]:
        return found
    raise _not_archived(target)


def _not_archived(target: str) -> TowerError:
    return TowerError(f"no archived swarm matches {line(target)!r}: `tower du` marks those that are archived")


def _restore(archive: SwarmArchive) -> None:
    swarm = line(archive.manifest.swarm)
    needed = archive.bytes_to_restore()
    # To fill the disk and then fail would harm the agents that are running.
    for place, free in files.free_space([archive.runtime.home]).items():
        if needed > free:
            raise TowerError(f"{swarm} needs {size(needed)}, and {place} has only {size(free)} free")
    try:
        restored = restore_with_origins(archive)
    except OSError as error:
        raise TowerError(f"{swarm} was not restored in full, and is still archived: {durable.cause(error)}") from None
    for outcome in restored:
        _report(outcome)
    if notice := archive.runtime.on_restore:
        print(notice)


def _report(outcome: Restored) -> None:
    manifest = outcome.archive.manifest
    number = count(len(manifest.files) - len(outcome.missing), "file")
    amount = size(sum(entry.size for entry in manifest.files.values()))
    name = f"{manifest.swarm} ({manifest.label})" if manifest.label else manifest.swarm
    print(line(f"Restored {name}: {number}, {amount}, in {outcome.archive.runtime.home}", 600))
    for file in outcome.missing:
        connections.operator.warn(f"{file} was not in the archive")

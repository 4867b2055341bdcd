"""This module restores a swarm together with the other swarms that its runtime needs to resume it."""

from pathlib import Path
from typing import NamedTuple

from tower.clean.swarm_archive import SwarmArchive, archives_of


class Restored(NamedTuple):
    """A Restored is the outcome of restoring one swarm."""

    archive: SwarmArchive
    missing: list[Path]
    """These files were neither in the archive nor in their place."""


def restore_with_origins(archive: SwarmArchive) -> list[Restored]:
    """Restores a swarm, and the archived swarms that it was forked from."""
    needed = [archive]
    if archive.manifest.origins:
        archives = archives_of(archive.runtime, warn=lambda _: None)
        by_thread = {thread: other for other in archives for thread in other.manifest.threads}
        # The list grows while it is walked, since an origin may be a fork too.
        for fork in needed:
            origins = [by_thread[thread] for thread in fork.manifest.origins if thread in by_thread]
            needed += [origin for origin in origins if all(origin.folder != other.folder for other in needed)]
    # The fork comes last, so that after a kill it still has the manifest that names its origins.
    return [Restored(swarm, swarm.restore()) for swarm in reversed(needed)]

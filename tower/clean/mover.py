"""This module moves swarms into the archive, while their runtimes may resume them at any moment."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tower.clean import durable
from tower.clean.restore import restore_with_origins
from tower.clean.survey import ListedSwarm, Usage
from tower.clean.swarm_archive import SwarmArchive, set_aside_path
from tower.core.errors import TowerError
from tower.runtimes.base import Runtime

_BATCH_FILES = 500
_BATCH_BYTES = 256 << 20
"""To look at every process is slow, so that is done once for a batch of swarms. A batch ends at one of these sizes."""


@dataclass(eq=False)
class Move:
    """A Move is the progress of one swarm into the archive."""

    swarm: ListedSwarm
    copied: list[Path] = field(default_factory=list)
    """These originals have a verified copy, and wait to be removed."""
    removed: set[Path] = field(default_factory=set)
    """These originals have been set aside or deleted."""
    stored_bytes: int = 0
    was_resumed: bool = False
    failure: str = ""


class Mover:
    """A Mover copies swarms into the archive, and removes the originals of those that nobody has touched meanwhile.

    It works from the smallest to the largest. When the disk is full it removes what it has copied so far and goes on,
    so it needs room for only one group of files.
    """

    def __init__(self, runtimes: Collection[Runtime], advance: Callable[[int], None]) -> None:
        """`advance` receives a number of bytes each time that so many more have been copied."""
        self._runtimes = runtimes
        self._advance = advance
        self._batch: dict[Move, SwarmArchive] = {}

    def move(self, swarms: list[ListedSwarm]) -> list[Move]:
        moves = [Move(swarm) for swarm in sorted(swarms, key=lambda swarm: swarm.size)]
        for move in moves:
            try:
                self._copy(move, SwarmArchive.of(move.swarm.runtime, move.swarm.root))
            except (OSError, TowerError) as error:
                move.failure = durable.cause(error)
            files = sum(len(waiting.copied) for waiting in self._batch)
            if files >= _BATCH_FILES or sum(waiting.swarm.size for waiting in self._batch) >= _BATCH_BYTES:
                self._finish_batch()
        self._finish_batch()
        return moves

    def _copy(self, move: Move, archive: SwarmArchive) -> None:
        swarm = move.swarm
        manifest = archive.manifest
        manifest.label = swarm.label
        manifest.threads = sorted({*manifest.threads, *swarm.threads})
        manifest.origins = sorted({*manifest.origins, *swarm.origins})
        try:
            self._with_room(move, lambda: archive.describe(swarm.files, swarm.folders))
            for group in sorted(swarm.groups, key=swarm.size_of):
                self._with_room(move, archive.store, group)
                if move.was_resumed or move.failure:
                    break
                move.copied += group
                self._batch[move] = archive
                self._advance(swarm.size_of(group))
        except (OSError, TowerError):
            self._finish_batch()
            # The manifest is read again, since the one in memory may not have been saved.
            SwarmArchive(swarm.runtime, archive.folder).discard_spare_copies()
            if not _has_changed(move):
                raise
            self._give_up(move, archive)

    def _with_room(self, move: Move, write: Callable[..., None], *arguments: object) -> None:
        """Calls a function that writes. If the disk is full, it makes room and calls it once more."""
        try:
            write(*arguments)
        except OSError as error:
            if not (durable.is_disk_full(error) and self._batch):
                raise
            self._finish_batch()
            if not (move.was_resumed or move.failure):
                write(*arguments)

    def _finish_batch(self) -> None:
        """Removes the originals that have been copied.

        A runtime could open one between a check and its removal, and would then write to a file with no name. So they
        are first renamed, which no later resume gets past, and then checked once more.
        """
        batch = self._batch
        self._batch = {}
        for step in (self._set_aside, self._remove):
            if not batch:
                break
            usage = Usage(self._runtimes)
            for move, archive in list(batch.items()):
                try:
                    if usage.includes(move.swarm) or not step(move, archive):
                        self._give_up(move, batch.pop(move))
                except (OSError, TowerError) as error:
                    move.failure = durable.cause(error)
                    batch.pop(move, None)
                    with suppress(OSError, TowerError):
                        move.removed -= archive.recover()
                        archive.discard_spare_copies()

    def _set_aside(self, move: Move, archive: SwarmArchive) -> bool:
        """Returns False if the swarm has changed."""
        if _has_changed(move):
            return False
        for file in move.copied:
            file.rename(set_aside_path(file))
            move.removed.add(file)
        return True

    def _remove(self, move: Move, archive: SwarmArchive) -> bool:
        """Returns False if the swarm has changed."""
        swarm = move.swarm
        if any(os.path.lexists(file) or _differs(set_aside_path(file), swarm.files[file]) for file in move.copied):
            return False
        for file in move.copied:
            set_aside_path(file).unlink()
        archive.remove_original_folders()
        move.stored_bytes += archive.stored_bytes(move.copied)
        move.copied = []
        return True

    def _give_up(self, move: Move, archive: SwarmArchive) -> None:
        """Leaves a swarm that has been resumed whole and in its place."""
        move.was_resumed = True
        move.copied = []
        saved = SwarmArchive(archive.runtime, archive.folder)
        move.removed -= saved.recover()
        # The runtime may have rewritten or moved these files, so their copies must not come back.
        saved.discard(move.swarm.files.keys() - move.removed)
        restore_with_origins(saved)
        move.removed = set()
        move.stored_bytes = 0


def _has_changed(move: Move) -> bool:
    """Tells whether one of the swarm's files that should still be in place is gone, or has been written to."""
    return any(_differs(file, status) for file, status in move.swarm.files.items() if file not in move.removed)


def _differs(file: Path, before: os.stat_result) -> bool:
    try:
        now = file.lstat()
    except FileNotFoundError:
        return True
    return (now.st_ino, now.st_size, now.st_mtime_ns) != (before.st_ino, before.st_size, before.st_mtime_ns)

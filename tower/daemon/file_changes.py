"""This module runs the background jobs that learn from the disk what no log says: who else has changed a file."""

import asyncio

from tower.core import events as ev
from tower.daemon.scheduler import Scheduler
from tower.host.changes import Observed
from tower.host.monitor import Monitor
from tower.review.file_copies import FileCopier
from tower.review.program_writes import ProgramWrites
from tower.review.revision_keeper import RevisionKeeper

_LOOK_INTERVAL_S = 0.25


class FileChanges:
    """FileChanges turns the writes of programs, and the loss of the user's own edits, into events."""

    def __init__(
        self, monitor: Monitor, copier: FileCopier, keeper: RevisionKeeper, program_writes: ProgramWrites
    ) -> None:
        self._monitor = monitor
        self.copier = copier
        self._keeper = keeper
        self._program_writes = program_writes

    def start(self, scheduler: Scheduler) -> None:
        scheduler.on(self._program_writes.is_due, self._find_program_writes)
        scheduler.on(self.copier.has_open_writes, self._look_at_open_writes)
        scheduler.forever(self._report_overwrite)

    async def catch_up(self) -> None:
        """Returns when all is known of the calls that have ended."""
        await self.copier.flush()
        await self._find_program_writes()

    async def _find_program_writes(self) -> float:
        found = await self._program_writes.search()
        # A thread that has no hooks may have written the file, and its log says so.
        unlogged: list[ev.Event] = [write for write in found if not self._is_logged(write)]
        if unlogged:
            self._monitor.driver.apply(Observed(await asyncio.to_thread(self._monitor.logs.enrich, unlogged)))
        return self._program_writes.rest_s

    def _is_logged(self, write: ev.FileWritten) -> bool:
        return any(at >= write.at for at in self._monitor.tree.writes.last_writes(write.path).values())

    async def _look_at_open_writes(self) -> None:
        await asyncio.sleep(_LOOK_INTERVAL_S)
        await self.copier.look_at_open_writes()

    async def _report_overwrite(self) -> None:
        """Waits for a write that has undone the user's edit, and makes a conflict of it."""
        write, lost = await self._keeper.overwrites.get()
        # The thread's own formatter, for instance, may have made the change.
        if not self._program_writes.ran_a_command_at(write.thread, lost.at):
            self._monitor.driver.apply(Observed([ev.OverwriteNoted(write.thread, write.at, write.path)]))

"""This module answers the requests about threads' work: reviews, repairs, and the undoing of repairs."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from tower.core.errors import TowerError
from tower.core.orders import targets
from tower.core.orders.change import OrderChange
from tower.core.text import count, file_name, sentence
from tower.core.thread import Thread
from tower.core.view.review import Review
from tower.daemon.file_changes import FileChanges
from tower.daemon.orders import OrderService
from tower.host.changes import FileRepaired
from tower.host.inspector import Inspector
from tower.host.monitor import Monitor
from tower.link import messages as msg
from tower.review import evidence
from tower.review import repair as repairs
from tower.review.copy_store import CopyStore
from tower.review.repair import Repair, Verb
from tower.review.rewrites import PartlyWritten

_WRITE_TIMEOUT_S = 3.0
"""A repair waits this long for a thread's write to one of its files to end."""
_POLL_INTERVAL_S = 0.05
_UNFINISHED = "unfinished repair"
"""A repair that was cut off is reported under this name."""


class ReviewService:
    """A ReviewService gathers current facts for a review or a repair, and keeps agents off the files it repairs."""

    def __init__(
        self,
        monitor: Monitor,
        inspector: Inspector,
        orders: OrderService,
        file_changes: FileChanges,
        copy_store: CopyStore | None,
    ) -> None:
        self._monitor = monitor
        self._inspector = inspector
        self._orders = orders
        self._file_changes = file_changes
        self._copier = file_changes.copier
        self._copy_store = copy_store

    async def review(self, request: msg.Examine) -> Review:
        _, threads = await self._threads(request.target)
        if request.alone:
            threads = threads[:1]
        await self._inspector.inspect(threads)
        return await evidence.review(threads, self._monitor.snapshot(), self._copy_store)

    async def preview(self, verb: Verb, request: msg.Preview) -> msg.TextReply:
        repair = await self._work_out(verb, request)
        lines = [f"{verb.capitalize()} {repair.name}: {count(len(repair.rewrites), 'file')}", *repair.notes]
        if repair.doubt:
            lines.append(f"{sentence(repair.doubt)}. Check that the diff takes out nothing of yours.")
        return msg.TextReply(lines, grave=bool(repair.doubt), diff=repair.diff)

    async def perform(self, verb: Verb, request: msg.Perform) -> msg.TextReply:
        repair = await self._work_out(verb, request)
        if repair.doubt and not request.force:
            raise TowerError(f"{repair.doubt}, so nothing was changed: leave out --yes to see the diff, or add --force")
        paths = [rewrite.path for rewrite in repair.rewrites]
        async with self._orders.lock, self._exclusive(paths):
            change_id = await self._carry_out(repair)
        files = f" in {count(len(paths), 'file')}" if paths else ""
        lines = [f"{verb}ed {repair.name}{files}; undo takes that back", *repair.notes]
        return msg.TextReply(lines, diff=repair.diff, change_id=change_id)

    async def _carry_out(self, repair: Repair) -> str:
        """No file is touched before all that an undo needs is on disk. Returns the id of the change to undo."""
        store = self._usable_store()
        repair_id = await repairs.store(repair, store)
        change = OrderChange(repair=repair_id, about=repair.name)
        change_id = self._orders.change_of_repair(repair_id) or await self._orders.make(change)
        try:
            if repair.rewrites and self._orders.caveat:
                raise TowerError("tower cannot store how to undo that, so nothing was changed: is the disk full?")
            await repairs.write(repair)
        except TowerError as error:
            if not (repair.stored_as or isinstance(error, PartlyWritten)):
                await self._orders.undo(change_id, self._discard)
            raise
        self._note_repaired([rewrite.path for rewrite in repair.rewrites], repair_id)
        await store.finish_repair(repair_id)
        return change_id

    async def _discard(self, repair_id: str) -> None:
        # On a full disk even this may fail. The repair then counts as cut off, which is harmless.
        with suppress(TowerError):
            await self._usable_store().discard_repair(repair_id)

    async def undo(self, repair_id: str) -> None:
        store = self._usable_store()
        await self._file_changes.catch_up()
        async with self._exclusive(await store.paths(repair_id)):
            self._note_repaired(await repairs.undo(repair_id, self._monitor.snapshot(), store), repair_id)

    async def report_unfinished(self) -> None:
        """Alerts for as long as a repair that was cut off, as by a crash, is neither finished nor undone."""
        unfinished: dict[str, str] = {}
        if self._copy_store:
            with suppress(TowerError):
                unfinished = await self._copy_store.unfinished_repairs()
        # A repair is among the changes to undo before it touches any file.
        begun = [repair_id for repair_id in unfinished if self._orders.change_of_repair(repair_id)]
        if begun:
            cut_off = OrderChange(repair=begun[-1], about=unfinished[begun[-1]])
            words = f"{cut_off} was cut off: run it again to finish it, or `tower undo` to take it back"
            self._monitor.troubles.report(_UNFINISHED, words)
        else:
            self._monitor.troubles.set(_UNFINISHED, None)

    def _usable_store(self) -> CopyStore:
        if self._copy_store is None:
            raise TowerError("tower's copies of files cannot be read: `tower ls` says why")
        return self._copy_store

    def _note_repaired(self, paths: list[str], repair_id: str) -> None:
        for path in paths:
            self._monitor.driver.apply(FileRepaired(path, repair_id))

    async def _refresh(self) -> None:
        await self._monitor.refresh(find_running=False)
        await self._file_changes.catch_up()
        await self._monitor.add_details(self._inspector)

    async def _threads(self, target: str) -> tuple[str, list[Thread]]:
        """Returns the target's name for people, and its threads."""
        await self._refresh()
        snapshot = await self._monitor.snapshot_with(target)
        scope = snapshot.scope_of(target)
        top = scope.top(snapshot.tree)
        threads = [thread for thread in scope.members(snapshot.tree) if not thread.is_stand_in]
        return top.name if top else str(scope), threads

    async def _work_out(self, verb: Verb, request: msg.Preview | msg.Perform) -> Repair:
        target, file = request.target, request.file
        if verb == "recover":
            await self._refresh()
            return await repairs.recover(os.path.realpath(target), self._monitor.snapshot(), self._usable_store())
        name, threads = await self._threads(target)
        snapshot = self._monitor.snapshot()
        if verb == "accept" and not file:
            return repairs.accept(name, threads, snapshot)
        if targets.broad(target) or not threads:
            raise TowerError(f"{'a revert' if verb == 'revert' else 'a file'} is of one thread, not of a broad target")
        if file:
            file = _file_of(threads[0], file, request.folder)
        if verb == "accept":
            return await repairs.accept_file(threads[0], file, snapshot, self._usable_store())
        return await repairs.revert(threads[0], file, snapshot, self._usable_store())

    @asynccontextmanager
    async def _exclusive(self, paths: list[str]) -> AsyncIterator[None]:
        """Keeps agents off the files during a repair, and afterwards brings the verdicts up to date."""
        deadline = time.monotonic() + _WRITE_TIMEOUT_S
        while busy := self._copier.being_written(paths):
            if time.monotonic() > deadline:
                raise TowerError(f"a thread is writing {file_name(min(busy))}, so nothing was changed")
            await asyncio.sleep(_POLL_INTERVAL_S)
        try:
            async with self._copier.exclusive(paths):
                yield
        finally:
            await self.report_unfinished()
        await self._inspector.load_rulings()
        await self._inspector.inspect_ended(self._monitor.since(), again=True)


def _file_of(thread: Thread, typed: str, folder: str) -> str:
    """A path that names nothing where it was typed is taken from the thread's folder, as a review prints it."""
    path = _with_real_folder(os.path.join(folder, typed))
    if path in thread.files or os.path.lexists(path) or not thread.cwd:
        return path
    return _with_real_folder(os.path.join(thread.cwd, typed))


def _with_real_folder(path: str) -> str:
    """The file itself may be a link, which a repair must not follow."""
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name)

"""This module copies each file before and after a write that passed the gate.

A hook waits only until its own thread's files have been read. To ask git what it ignores, to work out whose change it
is, and to store the copies, is left to the background.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any

from msgspec import Struct

from tower.core.effects import Effect, ReadStarted, WriteEnded, WriteStarted
from tower.core.statements import Statement
from tower.review import attribution, sightings
from tower.review.revision_keeper import CopiedWrite, RevisionKeeper
from tower.review.sightings import Sighting, Sightings
from tower.system import copies, git
from tower.system.copies import FileCopy

_MAX_BYTES_AT_ONCE = 512 << 20
"""One command can name any number of files. Those beyond this much get no copy."""
_MAX_FILES_LOOKED_AT = 50
_SETTLED_AFTER_S = 0.2
"""A file that changed more recently than this may be half written."""

log = logging.getLogger(__name__)


class _OpenWrite(Struct):
    """An _OpenWrite is a write that has been granted and has not ended."""

    before: FileCopy
    copied_at: float
    statement: Statement
    ignored: "asyncio.Task[set[str]]"
    """Git is asked at once, since the write itself may change what it ignores."""


class FileCopier:
    """A FileCopier follows the writes that the gate grants. The copies of one file are taken strictly in turn."""

    def __init__(self, keeper: RevisionKeeper) -> None:
        self._keeper = keeper
        self.has_open_writes = asyncio.Event()
        """This is set while `look_at_open_writes` has something to look at."""
        self._writers: dict[str, set[str]] = {}
        self._open: dict[tuple[str, str], _OpenWrite] = {}
        self._sightings = Sightings()
        self._last_for_path: dict[str, asyncio.Future[None]] = {}
        self._pending_for_thread: dict[str, set[asyncio.Future[None]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def take_effects(self, effects: Sequence[Effect]) -> None:
        writes = [effect for effect in effects if isinstance(effect, WriteStarted | WriteEnded)]
        for write in writes:
            self._note_writer(write)
        if writes and (self._keeper.is_on or self._open):
            threads = {write.thread for write in writes}
            paths = {write.path for write in writes}
            self._read_in_turn(paths, threads, _read, lambda found: self._pair_up(writes, found))
        reads = (effect.path for effect in effects if isinstance(effect, ReadStarted))
        paths = {path for path in islice(reads, _MAX_FILES_LOOKED_AT) if path not in self._writers}
        if paths and self._keeper.is_on:
            self._read_in_turn(paths, set(), _read_small, self._note_sightings)

    async def look_at_open_writes(self) -> None:
        """Notices what someone else saves while a call waits, as at a permission prompt. The call may replace it."""
        stated = [path for (_, path), write in self._open.items() if write.statement.operations]
        if paths := set(stated[:_MAX_FILES_LOOKED_AT]):
            self.has_open_writes.set()
            await self._read_in_turn(paths, set(), _read_small, self._note_outside_changes)

    def being_written(self, paths: Collection[str]) -> set[str]:
        return self._writers.keys() & paths

    async def wait_for(self, thread: str) -> None:
        """Returns when the files of the thread's writes have been read. Its hook must not be answered before."""
        if pending := self._pending_for_thread.get(thread):
            await asyncio.wait(set(pending))

    async def flush(self) -> None:
        """Returns when every write that has ended so far is in the store."""
        # The first round lets the copies be taken, and the second lets them be stored.
        for _ in range(2):
            if self._tasks:
                await asyncio.wait(set(self._tasks))

    @asynccontextmanager
    async def exclusive(self, paths: Collection[str]) -> AsyncIterator[None]:
        """Keeps every write to these files waiting, so that the caller can change them."""
        earlier, done = self._take_turn(paths)
        try:
            if earlier:
                await asyncio.wait(earlier)
            yield
        finally:
            self._end_turn(paths, done)

    def _note_writer(self, write: WriteStarted | WriteEnded) -> None:
        if isinstance(write, WriteStarted):
            self._writers.setdefault(write.path, set()).add(write.thread)
            return
        self._writers[write.path].remove(write.thread)
        if not self._writers[write.path]:
            del self._writers[write.path]

    def _take_turn(self, paths: Collection[str]) -> tuple[set[asyncio.Future[None]], asyncio.Future[None]]:
        """Returns the earlier turns on these files, and the future that `_end_turn` completes."""
        earlier = {self._last_for_path[path] for path in paths if path in self._last_for_path}
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._last_for_path.update(dict.fromkeys(paths, done))
        return earlier, done

    def _end_turn(self, paths: Collection[str], done: asyncio.Future[None]) -> None:
        done.set_result(None)
        for path in paths:
            if self._last_for_path.get(path) is done:
                del self._last_for_path[path]

    def _read_in_turn(
        self,
        paths: set[str],
        waiting_threads: set[str],
        read: Callable[[Iterable[str]], dict[str, FileCopy]],
        use: Callable[[dict[str, FileCopy]], None],
    ) -> "asyncio.Task[None]":
        """Takes the next turn on the files at once, and reads them in a worker thread when it has come."""
        earlier, done = self._take_turn(paths)
        for thread in waiting_threads:
            self._pending_for_thread.setdefault(thread, set()).add(done)

        async def run() -> None:
            try:
                if earlier:
                    await asyncio.wait(earlier)
                use(await asyncio.to_thread(read, paths))
            finally:
                self._end_turn(paths, done)
                for thread in waiting_threads:
                    self._pending_for_thread[thread].remove(done)
                    if not self._pending_for_thread[thread]:
                        del self._pending_for_thread[thread]

        return self._start(run())

    def _note_sightings(self, found: dict[str, FileCopy]) -> None:
        for path, copy in found.items():
            self._sightings.add(path, _sighting(copy, time.time()))

    def _note_outside_changes(self, found: dict[str, FileCopy]) -> None:
        now = time.time()
        for (_, path), write in self._open.items():
            copy = found.get(path)
            if copy is None or copy == write.before or len(self._writers.get(path, ())) > 1:
                continue
            is_settled = copy.content is not None and now - copy.changed_at > _SETTLED_AFTER_S
            if is_settled and attribution.is_still_to_write(write.before.content, copy.content, write.statement):
                self._sightings.add(path, _sighting(write.before, write.copied_at))
                write.before = copy
                write.copied_at = now

    def _pair_up(self, writes: list[WriteStarted | WriteEnded], found: dict[str, FileCopy]) -> None:
        now = time.time()
        started = [write.path for write in writes if isinstance(write, WriteStarted)]
        ignored = self._start(asyncio.to_thread(git.ignored, started)) if started else None
        ended = []
        for write in writes:
            key = write.thread, write.path
            copy = found.get(write.path)
            if isinstance(write, WriteStarted):
                if copy and ignored:
                    self._open[key] = _OpenWrite(copy, now, write.statement, ignored)
                    self.has_open_writes.set()
            elif (opened := self._open.pop(key, None)) and copy:
                earlier = self._sightings.take(write.path) if opened.before.content != copy.content else []
                seen = [*earlier, _sighting(opened.before, opened.copied_at)]
                ended.append(CopiedWrite(write, opened.before, copy, seen, opened.ignored))
        if ended:
            self._start(self._keeper.keep(ended))

    def _start(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a written file could not be copied", exc_info=task.exception())


def _sighting(copy: FileCopy, seen_at: float) -> Sighting:
    return Sighting(copy.content, seen_at, copy.changed_at)


def _read(paths: Iterable[str]) -> dict[str, FileCopy]:
    found = {}
    total = 0
    for path in paths:
        if total < _MAX_BYTES_AT_ONCE and (copy := copies.take(path)):
            found[path] = copy
            total += len(copy.content or b"")
    return found


def _read_small(paths: Iterable[str]) -> dict[str, FileCopy]:
    return {path: copy for path in paths if (copy := copies.take(path, sightings.MAX_FILE_BYTES))}

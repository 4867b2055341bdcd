"""This module copies each file before and after a write that passed the gate, and stores the pair as a revision.

A hook waits only until its own thread's files have been read. To ask git what it ignores, and to store the copies,
is left to the background.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from tower.core.effects import Effect, WriteEnded, WriteStarted
from tower.core.errors import TowerError
from tower.review.copy_store import CopyStore
from tower.review.revisions import Revision
from tower.system import copies, git
from tower.system.copies import FileCopy

_MAX_BYTES_AT_ONCE = 512 << 20
"""One command can name any number of files. Those beyond this much get no copy."""

log = logging.getLogger(__name__)


class _Before(NamedTuple):
    """A _Before is a file as it was when a write to it was granted."""

    copy: FileCopy
    ignored: "asyncio.Task[set[str]]"
    """Git is asked at once, since the write itself may change what it ignores."""


class FileCopier:
    """A FileCopier follows the writes that the gate grants. The copies of one file are taken strictly in turn."""

    def __init__(self, store: CopyStore | None, cap: Callable[[], int], report: Callable[[str], None]) -> None:
        """`cap` gives the store's size limit as the config now has it. `report` is told why a copy was not kept."""
        self._store = store
        self._cap = cap
        self._report = report
        self._writers: dict[str, set[str]] = {}
        self._before: dict[tuple[str, str], _Before] = {}
        self._last_for_path: dict[str, asyncio.Future[None]] = {}
        self._pending_for_thread: dict[str, set[asyncio.Future[None]]] = {}
        self._storing = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    def take_effects(self, effects: Sequence[Effect]) -> None:
        writes = [effect for effect in effects if isinstance(effect, WriteStarted | WriteEnded)]
        if not writes:
            return
        for write in writes:
            self._note_writer(write)
        if self._store and (self._cap() or self._before):
            paths = {write.path for write in writes}
            threads = {write.thread for write in writes}
            earlier, done = self._take_turn(paths)
            for thread in threads:
                self._pending_for_thread.setdefault(thread, set()).add(done)
            self._start(self._copy(writes, paths, threads, earlier, done))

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

    async def _copy(
        self,
        writes: list[WriteStarted | WriteEnded],
        paths: set[str],
        threads: set[str],
        earlier: set[asyncio.Future[None]],
        done: asyncio.Future[None],
    ) -> None:
        try:
            if earlier:
                await asyncio.wait(earlier)
            self._pair_up(writes, await asyncio.to_thread(_read, paths))
        finally:
            self._end_turn(paths, done)
            for thread in threads:
                self._pending_for_thread[thread].remove(done)
                if not self._pending_for_thread[thread]:
                    del self._pending_for_thread[thread]

    def _pair_up(self, writes: list[WriteStarted | WriteEnded], found: dict[str, FileCopy]) -> None:
        started = [write.path for write in writes if isinstance(write, WriteStarted)]
        ignored = self._start(asyncio.to_thread(git.ignored, started)) if started else None
        revisions = []
        for write in writes:
            key = write.thread, write.path
            now = found.get(write.path)
            if isinstance(write, WriteStarted):
                if now and ignored:
                    self._before[key] = _Before(now, ignored)
            elif (before := self._before.pop(key, None)) and now and before.copy.content != now.content:
                revision = Revision(
                    write.thread, write.path, write.at, before.copy.content, now.content, write.seen_at,
                    before.copy.mode, write.is_mixed,
                )  # fmt: skip
                revisions.append((revision, before.ignored))
        if revisions:
            self._start(self._keep(revisions))

    async def _keep(self, revisions: list[tuple[Revision, "asyncio.Task[set[str]]"]]) -> None:
        """The lock is fair, so revisions are stored in the order in which their copies were taken."""
        async with self._storing:
            wanted = [revision for revision, ignored in revisions if revision.path not in await ignored]
            try:
                if wanted and self._store and self._cap():
                    self._store.cap = self._cap()
                    await self._store.keep(wanted)
            except TowerError as error:
                self._report(f"a copy of a written file was not kept: {error}")

    def _start(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a written file could not be copied", exc_info=task.exception())


def _read(paths: Collection[str]) -> dict[str, FileCopy]:
    found = {}
    total = 0
    for path in paths:
        if total < _MAX_BYTES_AT_ONCE and (copy := copies.take(path)):
            found[path] = copy
            total += len(copy.content or b"")
    return found

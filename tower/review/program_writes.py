"""This module finds the files that programs write, such as a formatter, which no call names.

After a command has ended, git lists the files of its checkout that have changed, and the time of each change says which
commands were running then. That needs no watch on each folder, and leaves out what git ignores.
"""

import asyncio
import os
import resource
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from math import inf

from msgspec import Struct

from tower.core import events as ev
from tower.core.effects import CommandEnded, CommandStarted, Effect, WriteEnded, WriteStarted
from tower.system import git

_COST_FACTOR = 80
"""After a search, the next waits this many times the CPU time that it took."""
_MAX_REMEMBERED_RUNS = 5000
_MAX_REMEMBERED_CHECKOUTS = 500
_MAX_FILES_PER_SEARCH = 1000


class _Run(Struct, eq=False):
    """A _Run is one command of a thread, from its grant to its end."""

    thread: str
    folder: str
    start: float
    end: float = inf


class _LastSearch(Struct, frozen=True):
    """A _LastSearch is what a checkout was like when it was last searched."""

    head: str | None
    missing: set[str]


class ProgramWrites:
    """ProgramWrites follows the commands that the gate grants, and credits each with the files that changed meanwhile.

    A file that changed while several threads ran commands is credited to none, and a review lists it as unattributed.
    """

    def __init__(self) -> None:
        self.is_due = asyncio.Event()
        self.rest_s = 0.0
        """The next search that nobody asks for should wait this long."""
        self._running: dict[tuple[str, str], _Run] = {}
        self._ended: deque[_Run] = deque(maxlen=_MAX_REMEMBERED_RUNS)
        self._unsearched: deque[_Run] = deque(maxlen=_MAX_REMEMBERED_RUNS)
        self._named_until: dict[str, float] = {}
        """This says until when each file was being written by a call that named it."""
        self._last_searches: dict[str, _LastSearch] = {}
        self._searching = asyncio.Lock()

    def take_effects(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            match effect:
                case CommandStarted():
                    self._running[effect.thread, effect.call] = _Run(effect.thread, effect.folder, effect.at)
                case CommandEnded() if run := self._running.pop((effect.thread, effect.call), None):
                    run.end = effect.at
                    self._ended.append(run)
                    self._unsearched.append(run)
                    self.is_due.set()
                case WriteStarted():
                    self._named_until[effect.path] = inf
                case WriteEnded() if self._running or self._unsearched:
                    self._named_until[effect.path] = effect.at
                case WriteEnded():
                    self._named_until.pop(effect.path, None)

    def ran_a_command_at(self, thread: str, moment: float) -> bool:
        runs = (*self._running.values(), *self._ended)
        return any(run.thread == thread and run.start <= moment <= run.end for run in runs)

    async def search(self) -> list[ev.FileWritten]:
        """Returns the writes of the commands that have ended since the last search."""
        async with self._searching:
            if not self._unsearched:
                return []
            due = set(self._unsearched)
            since = min(run.start for run in due)
            runs = [*self._running.values(), *(run for run in self._ended if run.end >= since)]
            found = await asyncio.to_thread(self._search, due, runs)
            self._unsearched = deque((run for run in self._unsearched if run not in due), _MAX_REMEMBERED_RUNS)
            found = [write for write in found if write.at > self._named_until.get(write.path, -inf)]
            oldest = min((run.start for run in (*self._running.values(), *self._unsearched)), default=inf)
            self._named_until = {path: until for path, until in self._named_until.items() if until >= oldest}
            return found

    def _search(self, due: set[_Run], runs: list[_Run]) -> list[ev.FileWritten]:
        began = _cpu_time()
        found: list[ev.FileWritten] = []
        with closing(git.Checkouts()) as checkouts:
            by_folder = {folder: checkouts.of(folder) for folder in {run.folder for run in runs}}
            for checkout in {by_folder.get(run.folder) for run in due} - {None}:
                here = [run for run in runs if by_folder[run.folder] is checkout]
                if checkout:
                    found += islice(self._writes_in(checkout, due, here), _MAX_FILES_PER_SEARCH)
        self.rest_s = _COST_FACTOR * (_cpu_time() - began)
        return found

    def _writes_in(self, checkout: git.Checkout, due: set[_Run], runs: list[_Run]) -> Iterator[ev.FileWritten]:
        since = min(run.start for run in runs if run in due)
        for path, changed_at in self._changes(checkout, since).items():
            meanwhile = [run for run in runs if run.start <= changed_at <= run.end]
            threads = {run.thread for run in meanwhile}
            if len(threads) == 1 and not due.isdisjoint(meanwhile):
                yield ev.FileWritten(threads.pop(), changed_at, path, inferred=True, by_program=True)

    def _changes(self, checkout: git.Checkout, since: float) -> dict[str, float]:
        """Returns the files that have changed since then, each with the time of its last change."""
        last = self._last_searches.pop(checkout.top, None)
        head = checkout.resolve("HEAD")
        paths = checkout.uncommitted
        if last is None or last.head != head:
            paths = paths | checkout.committed_since(since)
        # A path that ends in a slash is a repository of its own.
        times = {path: _changed_at(path) for path in paths if not path.endswith("/")}
        changes = {path: at for path, at in times.items() if at is not None and at >= since}
        missing = {path for path, at in times.items() if at is None}
        # A deleted file has only its folder's time. Without an earlier search, any new neighbour may have set that.
        busy_folders = set() if last else {os.path.dirname(path) for path in changes}
        for path in missing - (last.missing if last else set()):
            if os.path.dirname(path) not in busy_folders:
                changes[path] = _folder_changed_at(path)
        self._last_searches[checkout.top] = _LastSearch(head, missing)
        if len(self._last_searches) > _MAX_REMEMBERED_CHECKOUTS:
            del self._last_searches[next(iter(self._last_searches))]
        return changes


def _changed_at(path: str) -> float | None:
    """The time of the last change of status is used, since a program can set the time of modification."""
    with suppress(OSError):
        return os.lstat(path).st_ctime
    return None


def _folder_changed_at(path: str) -> float:
    folder = os.path.dirname(path)
    changed_at = _changed_at(folder)
    return _folder_changed_at(folder) if changed_at is None else changed_at


def _cpu_time() -> float:
    """Returns the CPU time of this thread and of the processes that have ended, such as git."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + children.ru_utime + children.ru_stime

"""This module decides which logs are read, and in what order."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, takewhile
from math import inf
from operator import methodcaller
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple, NoReturn

from msgspec.structs import replace

from tower.core import ancestry
from tower.ingest import skim_follower
from tower.ingest.database_poller import DatabasePoller
from tower.ingest.follower import Batch, Follower, TableFollower
from tower.ingest.index_access import IndexAccess
from tower.ingest.read_queue import Priority, ReadQueue
from tower.ingest.skim_follower import SkimFollower, SkimTableFollower
from tower.runtimes.base import Log, Rewritten, Runtime
from tower.runtimes.common.records import READ_ERRORS, cause, is_compressed

_LOOK_UPS_AT_ONCE = 10
_FILES_PER_SWEEP = 3000


class _Header(NamedTuple):
    """A _Header is the outcome of reading the start of a file. Its log is None if the file names no thread."""

    log: Log | None
    modified: float = 0.0
    size: int = 0
    failure: str = ""


class LogSet:
    """A LogSet is the set of all logs on one machine, grouped into swarms.

    The first line of every log is read to learn its swarm. The rest is read only while the swarm is open, so a long
    history costs little until it is asked for. Reading is done in short steps that the caller drives.
    """

    def __init__(
        self,
        runtimes: Iterable[Runtime],
        emit: Callable[[Batch, Log | None], None],
        forget: Callable[[str], None],
        index: IndexAccess | None,
    ) -> None:
        """`emit` receives events with the log that they came from, or with None if they are not those of one log.

        `forget` receives a thread whose log was rewritten, just before that log is read again from its start.
        """
        self._runtimes = list(runtimes)
        self._emit = emit
        self._forget = forget
        self._index = index
        self._poller = DatabasePoller(self._runtimes)
        self._by_key: dict[tuple[str, str], Follower] = {}
        self._by_path: dict[str, Follower] = {}
        """Its keys are text, since to make a Path of each listed file would be most of a sweep."""
        self._sweeping: Iterator[Follower | None] | None = None
        self._by_thread: dict[str, list[Follower]] = {}
        self._above: dict[str, str] = {}
        self._below: dict[str, set[str]] = {}
        self._open: set[str] = set()
        """Every thread below an open thread is open too."""
        self._changed_while_closed: list[Follower] = []
        """These database logs wait for `refresh` to decide whether they are recent enough to open."""
        self._titles: dict[str, Mapping[str, str]] = {}
        self._last_since = -inf
        self._closed_swarms: int | None = None
        self.queue = ReadQueue()
        self.failures: dict[Path, str] = {}
        """These files could not be opened, or could not be read in full."""

    @classmethod
    def for_listing(cls, runtimes: Iterable[Runtime]) -> "LogSet":
        """Returns a set that only lists logs, with `list_all`. None of its swarms may be opened."""
        return cls(runtimes, _refuse_to_read, _refuse_to_read, None)

    @classmethod
    def listed(cls, runtimes: Iterable[Runtime]) -> "LogSet":
        """Returns a set that has listed every log and follows none."""
        log_set = cls.for_listing(runtimes)
        for _ in log_set.list_all():
            pass
        return log_set

    @property
    def polls(self) -> bool:
        """Says whether there is a database. Only `refresh` learns of changes to one."""
        return self._poller.has_databases

    @property
    def closed_swarms(self) -> int:
        if self._closed_swarms is None:
            self._closed_swarms = len({self._top(thread) for thread in self._by_thread.keys() - self._open})
        return self._closed_swarms

    def threads(self) -> Iterable[str]:
        return self._by_thread.keys()

    def followers(self) -> Iterable[Follower]:
        return self._by_key.values()

    def swarms(self) -> dict[str, list[Follower]]:
        """Returns every log that has been discovered, grouped by the root of its swarm."""
        found: dict[str, list[Follower]] = {}
        for thread, followers in self._by_thread.items():
            found.setdefault(self._top(thread), []).extend(followers)
        return found

    def list_all(self) -> Iterator[None]:
        """Lists the logs in files and in databases, and opens none. Its last step may wait for SQLite."""
        yield from self.discover(inf)
        self._poller.poll_blocking()
        self._admit_database_changes()

    def discover(self, since: float) -> Iterator[None]:
        """Lists every log file, and opens the swarms written to after `since`. Databases are left to `refresh`."""
        # A swarm that was closed stays closed until it grows, unless the caller now looks further back than before.
        looks_further_back = since < self._last_since
        self._last_since = since
        recent = []
        for follower in self._changed_since(since):
            yield
            if follower and (looks_further_back or not follower.is_unchanged_since_close()):
                recent.append(follower)
        self._follow(recent)

    def sweep(self, since: float) -> Iterator[None]:
        """Works like `discover`, but stops after some thousand files. The next sweep goes on from there."""
        self._sweeping = self._sweeping or self._changed_since(since)
        count = 0
        for count, follower in enumerate(islice(self._sweeping, _FILES_PER_SWEEP), 1):  # noqa: B007
            if follower and not follower.is_unchanged_since_close():
                self._follow([follower])
            yield
        if count < _FILES_PER_SWEEP:
            self._sweeping = None

    def _changed_since(self, since: float) -> Iterator[Follower | None]:
        """Looks at every log file. It yields those of closed swarms that were written after `since`, and else None."""
        for runtime in self._runtimes:
            for name in runtime.candidates():
                follower = self._by_path.get(name)
                if follower is None and runtime.is_log(path := Path(name)):
                    follower = self._register(runtime, path)
                if follower and follower.thread in self._open:
                    self._schedule(follower)
                    yield None
                else:
                    yield follower if follower and follower.written_after(since) else None

    async def refresh(self, since: float) -> None:
        """Looks for changes in databases and titles, which no watcher reports. Both are read off the event loop."""
        await self._follow_titles()
        await self._poller.poll()
        self._admit_database_changes()
        changed = self._changed_while_closed
        self._changed_while_closed = []
        self._follow([follower for follower in changed if follower.written_after(since)])

    async def _follow_titles(self) -> None:
        """Describes the threads again whose runtime has renamed them outside their logs."""
        current = await asyncio.to_thread(lambda: [(runtime, runtime.titles()) for runtime in self._runtimes])
        for runtime, titles in current:
            if titles is self._titles.get(runtime.name):
                continue
            self._titles[runtime.name] = titles
            renamed = [each for each in self.followers_of(titles) if each.log.about.title != titles[each.thread]]
            for follower in renamed:
                header = await asyncio.to_thread(self._read_header, runtime, follower.log.path, None)
                if header.log:
                    follower.log = replace(follower.log, about=header.log.about)
                    if follower.thread in self._open:
                        self._emit(Batch([header.log.about]), follower.log)

    async def identify(self, runtime: Runtime, thread: str, path: Path | None) -> None:
        """Finds the log of a thread that has called a hook, and opens its swarm, so that its parent is known.

        `path` is the log that the hook named. Without one, the thread is looked for in the runtime's databases.
        Files and databases are read off the event loop, and not at all if the thread's log is already known.
        """
        if thread in self._by_thread:
            self.open([thread])
            return
        threads = [thread]
        if path is None:
            if await asyncio.to_thread(runtime.databases):
                await self._poller.poll()
                self._admit_database_changes()
        elif follower := await self._register_off_loop(runtime, path):
            threads.append(follower.thread)
        self.open(threads)

    def notice(self, path: Path, runtime: Runtime | None = None) -> None:
        """Follows a file that may be new or longer. Its thread has been introduced when this returns."""
        follower = self._by_path.get(str(path))
        if follower is None:
            owner = runtime or self._owner_of(path)
            if owner and owner.is_log(path):
                follower = self._register(owner, path)
        if follower:
            self._follow([follower])

    def check(self, threads: Iterable[str]) -> None:
        """Queues the logs of these threads that have grown, in case the watcher has not reported them."""
        for follower in self.followers_of(threads):
            if follower.thread in self._open:
                self._schedule(follower)

    def open(self, threads: Iterable[str], history: bool = False) -> None:
        """Reads and follows the whole swarm of each of these threads."""
        tops = {self._top(thread) for thread in threads if thread not in self._open and thread in self._by_thread}
        self._open_from(list(tops), history)

    def close(self, threads: Iterable[str]) -> None:
        """Stops following swarms, and frees all that was kept from reading them. `threads` must be whole swarms.

        The caller must drop these threads too. If one of their logs grows, or the swarm is opened again, the whole
        swarm is read again from its start.
        """
        closing = list(threads)
        for follower in self.followers_of(closing):
            self.queue.drop(follower)
            follower.close()
        for thread in closing:
            # A thread may have no log of its own, so every runtime is told.
            for runtime in self._runtimes:
                runtime.forget(thread)
            # An ancestor whose log is missing is unknown to the caller, but it is open too.
            ancestor: str | None = thread
            while ancestor is not None and ancestor in self._open:
                self._open.remove(ancestor)
                ancestor = self._above.get(ancestor)
        self._closed_swarms = None

    def prioritize(self, threads: Iterable[str]) -> None:
        """Moves the logs of these threads to the front of the queue, if they still wait to be skimmed."""
        waiting = [
            follower
            for follower in self.followers_of(threads)
            if follower in self.queue and not follower.begun and self._has_free_order(follower)
        ]
        self.queue.add(waiting, Priority.FIRST, ahead=True)

    def reread(self, threads: Iterable[str], priority: Priority) -> bool:
        """Queues a full reading of those logs of these threads that were only skimmed. Returns False if none was."""
        skimmed = [follower for follower in self.followers_of(threads) if follower.must_reread]
        self.queue.add(skimmed, priority)
        return bool(skimmed)

    def read_anew(self, threads: Iterable[str]) -> bool:
        """Has these threads dropped and read again in full, if they came from the index. Returns False if none did."""
        indexed = {follower.thread: follower for follower in self.followers_of(threads) if follower.must_reread}
        for follower in indexed.values():
            self._read_from_start(follower)
        return bool(indexed)

    def steps_from_index(self, down_to: Priority) -> Iterator[None]:
        """Takes the logs that are next in turn from the index, until it comes to one that has to be read."""
        while upcoming := self.queue.upcoming(down_to, _LOOK_UPS_AT_ONCE):
            served = list(takewhile(methodcaller("is_served_by_index"), upcoming))
            if not served:
                return
            # One change of the model for several logs costs much less than one for each.
            events = [event for follower in served for batch in follower.job() for event in batch.events]
            for follower in served:
                self.queue.drop(follower)
            self._emit(Batch(events, "skimmed"), None)
            yield

    def step(self, down_to: Priority) -> bool:
        """Reads one chunk. Returns False if there was nothing to read."""
        if (turn := self.queue.next(down_to)) is None:
            return False
        follower, job = turn
        try:
            self._emit(next(job), follower.log)
        except StopIteration:
            if self.queue.drop(follower) == Priority.RECORDING and isinstance(follower, SkimFollower):
                follower.drop_reader()
            self._schedule(follower)
        except Rewritten:
            self._read_from_start(follower)
        return True

    def followers_of(self, threads: Iterable[str]) -> Iterator[Follower]:
        for thread in threads:
            yield from self._by_thread.get(thread, ())

    def _top(self, thread: str) -> str:
        return ancestry.find_root(thread, self._above)

    def _owner_of(self, path: Path) -> Runtime | None:
        name = f"{path}/"
        return next((runtime for folder, runtime in self._folders if name.startswith(folder)), None)

    @cached_property
    def _folders(self) -> list[tuple[str, Runtime]]:
        return [(f"{folder}/", runtime) for runtime in self._runtimes for folder in runtime.log_folders()]

    def _follow(self, followers: list[Follower]) -> None:
        self.open(follower.thread for follower in followers)
        for follower in followers:
            self._schedule(follower)

    def _open_from(self, stack: list[str], history: bool = False) -> None:
        """Opens these threads and all below them. The walk stops at a thread that is open already."""
        followers: list[Follower] = []
        while stack:
            thread = stack.pop()
            if thread not in self._open:
                self._open.add(thread)
                followers += self._by_thread.get(thread, ())
                stack += self._below.get(thread, ())
        if followers:
            self._closed_swarms = None
        if unread := [follower for follower in followers if not follower.begun]:
            self._queue_first_reading(unread, Priority.HISTORY if history else Priority.FIRST)

    def _queue_first_reading(self, followers: list[Follower], priority: Priority) -> None:
        # The oldest goes first, so that an original is read before a fork that copies it.
        followers.sort(key=lambda follower: (follower.log.about.at, follower.modified))
        self._emit(Batch([follower.log.about for follower in followers]), None)
        if sum(follower.estimated_bytes for follower in followers) >= skim_follower.SKIM_THRESHOLD_BYTES:
            for follower in followers:
                # A recent swarm may go on, and then the gate needs what its threads have read.
                is_enough = isinstance(follower, SkimFollower) and not follower.runtime.skims_briefly
                if is_enough or priority == Priority.HISTORY:
                    follower.index = self._index
            # Where the order is free, what was written last is most likely live, and small logs are soon done.
            unordered = [follower for follower in followers if self._has_free_order(follower)]
            unordered.sort(
                key=lambda follower: (
                    follower.estimated_bytes >= skim_follower.SKIM_THRESHOLD_BYTES,
                    -follower.modified,
                )
            )
            followers = list(dict.fromkeys([*unordered, *followers]))
        self.queue.add(followers, priority, ahead=True)

    def _has_free_order(self, follower: Follower) -> bool:
        """Says whether a log gives the same events whichever logs are read before it."""
        is_only_log = len(self._by_thread[follower.thread]) == 1
        return follower.index is not None and is_only_log and not follower.runtime.copies_requests

    def _schedule(self, follower: Follower) -> None:
        if not self.queue.is_due(follower) and follower.has_changed():
            is_long = follower.must_reread and follower.estimated_bytes >= skim_follower.SKIM_THRESHOLD_BYTES
            self.queue.add([follower], Priority.FIRST if is_long else Priority.APPENDED)

    def _read_from_start(self, changed: Follower) -> None:
        changed.runtime.forget(changed.thread)
        self._forget(changed.thread)
        for follower in self._by_thread[changed.thread]:
            follower.rewind()
            self.queue.drop(follower)
            self.queue.add([follower], Priority.APPENDED)
            self._emit(Batch([follower.log.about]), None)

    def _register(self, runtime: Runtime, path: Path) -> Follower | None:
        return self._admit_file(runtime, path, self._read_header(runtime, path, self._index))

    async def _register_off_loop(self, runtime: Runtime, path: Path) -> Follower | None:
        def read_header() -> _Header:
            return self._read_header(runtime, path, None) if runtime.is_log(path) else _Header(None)

        if str(path) in self._by_path:
            return self._by_path[str(path)]
        header = await asyncio.to_thread(read_header)
        # The watcher may have found the file in the meantime.
        return self._by_path.get(str(path)) or self._admit_file(runtime, path, header)

    def _read_header(self, runtime: Runtime, path: Path, index: IndexAccess | None) -> _Header:
        """Reads the start of a file. This changes nothing, so without an index it may run on any thread."""
        try:
            stat = path.stat()
            if not S_ISREG(stat.st_mode):
                # Opening a pipe would block.
                raise OSError(0, "not a regular file")
            log = (index and index.identify(runtime, path, stat)) or runtime.identify(path)
        except FileNotFoundError:
            return _Header(None)
        except READ_ERRORS as failure:
            return _Header(None, failure=cause(failure))
        return _Header(log, stat.st_mtime, stat.st_size)

    def _note_failure(self, path: Path, failure: str) -> None:
        if failure:
            self.failures[path] = failure
        else:
            self.failures.pop(path, None)

    def _admit_file(self, runtime: Runtime, path: Path, header: _Header) -> Follower | None:
        self._note_failure(path, header.failure)
        if header.log is None:
            return None
        if known := self._by_key.get((runtime.name, header.log.key)):
            self._relocate(known, header.log, header.size)
            return known
        follower = SkimFollower(runtime, header.log, header.modified, header.size)
        self._by_path[str(path)] = follower
        self._admit(follower)
        return follower

    def _relocate(self, follower: Follower, found: Log, size: int) -> None:
        """Handles a known log that has appeared under another path, because it was moved, compressed or upgraded."""
        known = follower.log
        try:
            known_size = known.path.stat().st_size
        except OSError:
            known_size = None
        is_superseded = not follower.runtime.is_log(known.path)
        if is_superseded or known_size is None:
            follower.log = replace(known, path=found.path, framed=found.framed)
        elif is_compressed(known.path) == is_compressed(found.path) and not found.framed:
            # The log has been copied. While a file is being compressed both exist too, but then they are alike.
            main, copy = (found, known) if (size, found.path) > (known_size, known.path) else (known, found)
            others = {*filter(Path.exists, known.copies), copy.path} - {main.path}
            copies = others if follower.runtime.copies_requests else ()
            follower.log = replace(main, copies=tuple(sorted(copies)))
            is_superseded = (follower.log.path, follower.log.copies) != (known.path, known.copies)
        self._by_path.pop(str(known.path), None)
        self._by_path[str(follower.log.path)] = follower
        if is_superseded and follower.begun:
            self._read_from_start(follower)
        elif is_superseded:
            follower.rewind()

    def _admit_database_changes(self) -> None:
        for runtime, database, logs, problem in self._poller.take():
            self._note_failure(database.path, problem)
            for log, modified in logs:
                follower = self._by_key.get((runtime.name, log.key))
                if follower is None:
                    follower = SkimTableFollower(runtime, log, modified, database)
                    self._admit(follower)
                elif isinstance(follower, TableFollower) and follower.log.path == log.path:
                    follower.touch(log, modified)
                else:
                    continue
                if follower.thread in self._open:
                    self._schedule(follower)
                else:
                    self._changed_while_closed.append(follower)

    def _admit(self, follower: Follower) -> None:
        log = follower.log
        self._by_key[follower.runtime.name, log.key] = follower
        self._by_thread.setdefault(follower.thread, []).append(follower)
        if log.swarm != follower.thread:
            self._above[follower.thread] = log.swarm
            self._below.setdefault(log.swarm, set()).add(follower.thread)
        if follower.thread in self._open or log.swarm in self._open:
            self._open.add(follower.thread)
            self._emit(Batch([log.about]), None)
            self.queue.add(
                [follower],
                Priority.APPENDED if follower.estimated_bytes < skim_follower.SKIM_THRESHOLD_BYTES else Priority.FIRST,
            )
            # Logs are listed in any order, so this one may join a closed part of its swarm to the open part.
            self._open_from([self._top(follower.thread), *self._below.get(follower.thread, ())])
        if follower.thread not in self._open or follower.thread in self._below:
            self._closed_swarms = None


def _refuse_to_read(*_: object) -> NoReturn:
    raise RuntimeError("a LogSet that is only for listing was asked to read a swarm")

"""Decides which logs are read, and in what order.

Every log's first line is read to learn its swarm. The rest is read only for swarms that are opened, so a long
history costs little until it is asked for. All work is done in short steps that the caller drives.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from stat import S_ISREG

from tower.core import ancestry
from tower.ingest import skimming
from tower.ingest.follower import Batch, FileFollower, Follower, TableFollower
from tower.ingest.index import Index
from tower.ingest.read_queue import Priority, ReadQueue
from tower.ingest.skimming import SkimFollower
from tower.runtimes.base import Log, Rewritten, Runtime
from tower.runtimes.common.records import READ_ERRORS, cause


class LogSet:
    def __init__(
        self,
        runtimes: Iterable[Runtime],
        emit: Callable[[Batch, Log | None], None] = lambda batch, log: None,
        forget: Callable[[str], None] = lambda thread: None,
        index: Index | None = None,
    ) -> None:
        """`emit` is told the log that events came from. With none, they only introduce threads."""
        self._runtimes, self._emit, self._forget, self._index = list(runtimes), emit, forget, index
        self._by_key: dict[tuple[str, str], Follower] = {}
        self._by_path: dict[Path, Follower] = {}
        self._by_thread: dict[str, list[Follower]] = {}
        self._above: dict[str, str] = {}
        self._below: dict[str, set[str]] = {}
        self._open: set[str] = set()
        self._closed_swarms: int | None = None
        self.queue = ReadQueue()
        self.polls = False
        """There is a database, of whose changes only `refresh` learns."""
        self.failures: dict[Path, str] = {}
        """Files that could not be opened, or not read in full."""

    @classmethod
    def listed(cls, runtimes: Iterable[Runtime]) -> "LogSet":
        """One that has discovered every log, and follows none."""
        feed = cls(runtimes)
        for _ in feed.discover(float("inf")):
            pass
        return feed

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
        """Every log that has been discovered, by the root of its swarm."""
        found: dict[str, list[Follower]] = {}
        for thread, followers in self._by_thread.items():
            found.setdefault(self._top(thread), []).extend(followers)
        return found

    def discover(self, since: float) -> Iterator[None]:
        """Lists every log, and opens the swarms that were written to after `since`."""
        recent = []
        for runtime in self._runtimes:
            for path in runtime.logs():
                follower = (known := self._by_path.get(path)) or self._register(runtime, path)
                if follower and follower.thread in self._open:
                    self._schedule(follower)
                elif follower and ((not known and follower.modified >= since) or follower.written_after(since)):
                    recent.append(follower)
                yield
        self._follow(recent)
        self.refresh(since)

    def refresh(self, since: float) -> None:
        """Looks for changes in the databases, which no watcher reports."""
        self.polls = False
        changed = [follower for runtime in self._runtimes for follower in self._changed_rows(runtime)]
        self._follow(
            [follower for follower in changed if follower.written_after(since) or follower.thread in self._open]
        )

    def _follow(self, recent: list[Follower]) -> None:
        self.open(follower.thread for follower in recent)
        for follower in recent:
            self._schedule(follower)

    def notice(self, path: Path, runtime: Runtime | None = None) -> None:
        """The file may be new or longer. Its thread is in the tree when this returns."""
        follower = self._by_path.get(path)
        if follower is None:
            owners = [runtime] if runtime else [r for r in self._runtimes if any(map(path.is_relative_to, r.folders()))]
            follower = self._register(owners[0], path) if owners and owners[0].is_log(path) else None
        if follower:
            self._follow([follower])

    def take_in(self, path: Path, runtime: Runtime) -> None:
        """Tells at once what the index has of a log. The rest of its swarm is left to `discover`."""
        if isinstance(follower := self._register(runtime, path), SkimFollower) and not follower.begun:
            follower.index = self._index
            self._emit(Batch([follower.log.about]), None)
            for batch in follower.job():
                self._emit(batch, follower.log)

    def check(self, threads: Iterable[str]) -> None:
        for thread in threads:
            for follower in self._by_thread.get(thread, ()):
                self._schedule(follower)

    def open(self, threads: Iterable[str], history: bool = False) -> None:
        """Reads and follows the whole swarm of each of these threads."""
        tops = {self._top(thread) for thread in threads if thread not in self._open and thread in self._by_thread}
        self._open_from(list(tops), history)

    def _open_from(self, stack: list[str], history: bool = False) -> None:
        """Goes down until it meets what is open, since all below an open thread is open too."""
        followers: list[Follower] = []
        while stack:
            if (thread := stack.pop()) not in self._open:
                self._open.add(thread)
                followers += self._by_thread.get(thread, ())
                stack += self._below.get(thread, ())
        if followers:
            self._closed_swarms = None
        if not (followers := [follower for follower in followers if not follower.begun]):
            return
        # Oldest first, so that an original is read before a fork that copies it.
        followers.sort(key=lambda follower: (follower.log.about.at, follower.modified))
        self._emit(Batch([follower.log.about for follower in followers]), None)
        skimmable = [follower for follower in followers if isinstance(follower, SkimFollower)]
        if sum(follower.weight for follower in skimmable) >= skimming.BULK:
            for follower in skimmable:
                follower.index = self._index
            # These can be read in any order. What was written last is most likely live, and small logs are soon done.
            skimmable.sort(key=lambda follower: (follower.weight >= skimming.BULK, -follower.modified))
            followers = list(dict.fromkeys([*skimmable, *followers]))
        self.queue.add(followers, Priority.HISTORY if history else Priority.FIRST, ahead=True)

    def hasten(self, threads: Iterable[str]) -> None:
        """Those of their logs that wait for a first reading go before any other."""
        followers = (follower for thread in threads for follower in self._by_thread.get(thread, ()))
        waiting = [f for f in followers if f in self.queue and not f.begun and isinstance(f, SkimFollower) and f.index]
        self.queue.add(waiting, Priority.FIRST, ahead=True)

    def reread(self, threads: Iterable[str], rank: Priority) -> bool:
        """Has those of their logs that were only skimmed read in full. False if there are none."""
        followers = (follower for thread in threads for follower in self._by_thread.get(thread, ()))
        self.queue.add(skimmed := [follower for follower in followers if follower.must_reread], rank)
        return bool(skimmed)

    def step(self, down_to: Priority) -> bool:
        """Reads one chunk. False if there was nothing to do."""
        if (turn := self.queue.next(down_to)) is None:
            return False
        follower, job = turn
        try:
            self._emit(next(job), follower.log)
        except StopIteration:
            if self.queue.drop(follower) == Priority.RECORDING and isinstance(follower, SkimFollower):
                follower.let_go()
            self._schedule(follower)
        except Rewritten:
            self._read_anew(follower)
        return True

    def save_index(self) -> None:
        if self._index:
            self._index.save(self._by_path)

    def _schedule(self, follower: Follower) -> None:
        if not self.queue.is_due(follower) and follower.has_changed():
            is_long = follower.must_reread and follower.weight >= skimming.BULK
            self.queue.add([follower], Priority.FIRST if is_long else Priority.NEWS)

    def _read_anew(self, changed: Follower) -> None:
        changed.runtime.forget(changed.thread)
        self._forget(changed.thread)
        for follower in self._by_thread[changed.thread]:
            follower.rewind()
            self.queue.drop(follower)
            self.queue.add([follower], Priority.NEWS)
            self._emit(Batch([follower.log.about]), None)

    def _register(self, runtime: Runtime, path: Path) -> Follower | None:
        self.failures.pop(path, None)
        try:
            stat = path.stat()
            if not S_ISREG(stat.st_mode):
                # To open a pipe would block.
                raise OSError(0, "not a regular file")
            digest = self._index and self._index.find(path, stat.st_size, stat.st_mtime)
            log = digest.log(path) if digest else runtime.identify(path)
        except FileNotFoundError:
            return None
        except READ_ERRORS as failure:
            self.failures[path] = cause(failure)
            return None
        if log is None:
            return None
        if (known := self._by_key.get((runtime.name, log.key))) is None:
            kind = SkimFollower if runtime.skims else FileFollower
            self._by_path[path] = self._admit(kind(runtime, log, stat.st_mtime, stat.st_size))
            return self._by_path[path]
        # While a file is being compressed both exist, and the plain one is the whole one.
        superseded = not runtime.is_log(known.log.path)
        if superseded or not known.log.path.exists():
            self._by_path.pop(known.log.path, None)
            known.log, self._by_path[path] = replace(known.log, path=path, framed=log.framed), known
        if superseded and known.begun:
            self._read_anew(known)
        elif superseded:
            known.rewind()
        return known

    def _changed_rows(self, runtime: Runtime) -> Iterator[Follower]:
        """The followers of the threads that have changed in a runtime's databases."""
        for database in runtime.databases():
            self.polls = True
            try:
                changes, trouble = database.changes(), database.caveat
            except OSError as failure:
                changes, trouble = [], cause(failure)
            self.failures.pop(database.path, None)
            self.failures.update({database.path: trouble} if trouble else {})
            for log, modified in changes:
                known = self._by_key.get((runtime.name, log.key))
                if known is None:
                    yield self._admit(TableFollower(runtime, log, modified, database))
                elif isinstance(known, TableFollower) and known.log.path == log.path:
                    known.touch(log, modified)
                    yield known

    def _admit(self, follower: Follower) -> Follower:
        log = follower.log
        self._by_key[follower.runtime.name, log.key] = follower
        self._by_thread.setdefault(follower.thread, []).append(follower)
        if log.swarm != follower.thread:
            self._above[follower.thread] = log.swarm
            self._below.setdefault(log.swarm, set()).add(follower.thread)
        if follower.thread in self._open or log.swarm in self._open:
            self._open.add(follower.thread)
            self._emit(Batch([log.about]), None)
            self.queue.add([follower], Priority.NEWS if follower.weight < skimming.BULK else Priority.FIRST)
            # Logs are listed in any order, so this one may join a closed part of its swarm to the open part.
            self._open_from([self._top(follower.thread), *self._below.get(follower.thread, ())])
        if follower.thread not in self._open or follower.thread in self._below:
            self._closed_swarms = None
        return follower

    def _top(self, thread: str) -> str:
        return ancestry.top(thread, self._above)

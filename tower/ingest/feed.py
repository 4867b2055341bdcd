"""Decides which logs are read, and in what order.

Every log's first line is read to learn its swarm. The rest is read only for swarms that are opened, so a long
history costs little until it is asked for. All work is done in short steps that the caller drives.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from tower.core import ancestry
from tower.core import events as ev
from tower.ingest.follower import FileFollower, Follower, TableFollower
from tower.runtimes.base import Log, Rewritten, Runtime
from tower.runtimes.common.records import READ_ERRORS, cause

Job = Iterator[list[ev.Event]]


class Feed:
    def __init__(
        self,
        runtimes: Iterable[Runtime],
        emit: Callable[[list[ev.Event], Log | None], None] = lambda events, log: None,
        forget: Callable[[str], None] = lambda thread: None,
    ) -> None:
        """`emit` is told the log that events were read from. With none, they only introduce threads."""
        self._runtimes, self._emit, self._forget = list(runtimes), emit, forget
        self._by_key: dict[tuple[str, str], Follower] = {}
        self._by_path: dict[Path, Follower] = {}
        self._by_thread: dict[str, list[Follower]] = {}
        self._above: dict[str, str] = {}
        self._below: dict[str, set[str]] = {}
        self._open: set[str] = set()
        self._urgent: dict[Follower, Job | None] = {}
        self._history: dict[Follower, Job | None] = {}
        self.failures: dict[Path, str] = {}
        """Files that could not be opened, or not read in full."""

    @classmethod
    def listed(cls, runtimes: Iterable[Runtime]) -> "Feed":
        """One that has discovered every log, and follows none."""
        feed = cls(runtimes)
        for _ in feed.discover(float("inf")):
            pass
        return feed

    @property
    def unread(self) -> int:
        return len(self._history) + sum(not follower.begun for follower in self._urgent)

    @property
    def has_work(self) -> bool:
        return bool(self._urgent or self._history)

    @property
    def closed_swarms(self) -> int:
        return len({self._top(thread) for thread in self._by_thread if thread not in self._open})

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
                follower = self._by_path.get(path) or self._register(runtime, path)
                if follower and (follower.thread in self._open or follower.written_after(since)):
                    recent.append(follower)
                yield
        self._follow(recent)
        self.refresh(since)

    def refresh(self, since: float) -> None:
        """Looks for changes in the databases, which no watcher reports."""
        changed = [follower for runtime in self._runtimes for follower in self._index(runtime)]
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

    def check(self, threads: Iterable[str]) -> None:
        for thread in threads:
            for follower in self._by_thread.get(thread, ()):
                self._schedule(follower)

    def open(self, threads: Iterable[str], history: bool = False) -> None:
        """Reads and follows the whole swarm of each of these threads."""
        stack = list(
            {self._top(thread) for thread in threads if thread not in self._open and thread in self._by_thread}
        )
        followers: list[Follower] = []
        while stack:
            if (thread := stack.pop()) not in self._open:
                self._open.add(thread)
                followers += self._by_thread.get(thread, ())
                stack += self._below.get(thread, ())
        # Oldest first, so that an original is read before a fork that copies it.
        followers.sort(key=lambda follower: (follower.log.about.at, follower.modified))
        if followers:
            self._emit([follower.log.about for follower in followers], None)
        (self._history if history else self._urgent).update(dict.fromkeys(followers))

    def step(self, history: bool = True) -> bool:
        """Reads one chunk. False if there was nothing to do."""
        queue = self._urgent or (self._history if history else {})
        if not queue:
            return False
        follower = next(iter(queue))
        job = queue[follower] = queue[follower] or follower.poll()
        try:
            self._emit(next(job), follower.log)
        except StopIteration:
            del queue[follower]
            self._schedule(follower)
        except Rewritten:
            del queue[follower]
            self._read_anew(follower)
        return True

    def _schedule(self, follower: Follower) -> None:
        if follower not in self._urgent and follower not in self._history and follower.has_changed():
            self._urgent[follower] = None

    def _read_anew(self, changed: Follower) -> None:
        changed.runtime.forget(changed.thread)
        self._forget(changed.thread)
        for follower in self._by_thread[changed.thread]:
            follower.rewind()
            self._history.pop(follower, None)
            self._urgent[follower] = None
            self._emit([follower.log.about], None)

    def _register(self, runtime: Runtime, path: Path) -> Follower | None:
        self.failures.pop(path, None)
        try:
            log, modified = runtime.identify(path), path.stat().st_mtime
        except FileNotFoundError:
            return None
        except READ_ERRORS as failure:
            self.failures[path] = cause(failure)
            return None
        if log is None:
            return None
        if (known := self._by_key.get((runtime.name, log.key))) is None:
            self._by_path[path] = self._admit(FileFollower(runtime, log, modified))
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

    def _index(self, runtime: Runtime) -> Iterator[Follower]:
        """The followers of the threads that have changed in a runtime's databases."""
        for database in runtime.databases():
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
            self._emit([log.about], None)
            self._urgent[follower] = None
        return follower

    def _top(self, thread: str) -> str:
        return ancestry.top(thread, self._above)

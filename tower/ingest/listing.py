"""This module lists every log with its header from the index, and groups the logs into swarms. It opens no log."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from stat import S_ISREG
from zlib import crc32

from msgspec import msgpack
from msgspec.structs import replace

from tower.core import ancestry
from tower.ingest.index import Header
from tower.runtimes.base import Database, Log, Runtime
from tower.runtimes.common.records import cause, is_compressed


class IndexedLog:
    """An IndexedLog is one log, as it is now on disk and as far as the index knows it."""

    __slots__ = ("copies", "database", "header", "is_identified", "runtime")

    def __init__(self, runtime: Runtime, header: Header, is_identified: bool, database: Database | None = None) -> None:
        self.runtime = runtime
        self.header = header
        self.is_identified = is_identified
        """The header's thread and swarm are those of the log as it is now."""
        self.database = database
        self.copies: tuple[IndexedLog, ...] = ()

    @property
    def thread(self) -> str:
        return self.header.thread

    @property
    def key(self) -> str:
        return self.header.key

    @property
    def size(self) -> int:
        return self.header.size

    @property
    def modified(self) -> float:
        return self.header.modified

    @property
    def title(self) -> str:
        return self.header.title

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.header.path))

    @property
    def stamp(self) -> str:
        """This text changes whenever the log or one of its copies does."""
        if not self.copies:
            return self.header.stamp
        return " ".join(each.header.stamp for each in (self, *self.copies))

    @property
    def is_read(self) -> bool:
        return self.header.read_stamp == self.stamp

    @property
    def log(self) -> Log:
        return self.header.log(tuple(copy.path for copy in self.copies))


class Listing:
    """A Listing is all the logs of a host at one moment, by swarm."""

    def __init__(self, found: Iterable[IndexedLog], failures: dict[Path, str]) -> None:
        self.failures = failures
        """These files could not be opened, each for this reason."""
        self.unused: list[IndexedLog] = []
        """These files have the key of another log, which stands for them."""
        by_key: dict[tuple[str, str], IndexedLog] = {}
        rivals: dict[tuple[str, str], list[IndexedLog]] = {}
        for log in found:
            header = log.header
            if header.key:
                key = header.runtime, header.key
                if (first := by_key.setdefault(key, log)) is not log:
                    rivals.setdefault(key, [first]).append(log)
        for key, logs in rivals.items():
            by_key[key] = self._choose(logs)
        self.logs = list(by_key.values())

        above = {log.header.thread: log.header.swarm for log in self.logs if log.header.thread != log.header.swarm}
        self.roots: dict[str, str] = {}
        """This gives the root of each thread that has a log, and of each root."""
        self.swarms: dict[str, list[IndexedLog]] = {}
        for log in self.logs:
            thread = log.header.thread
            root = self.roots[thread] = _root(thread, above) if thread in above else thread
            self.roots[root] = root
            self.swarms.setdefault(root, []).append(log)

    def _choose(self, logs: list[IndexedLog]) -> IndexedLog:
        """Picks the log among files with one key. It was copied, compressed, or converted to a newer format."""
        best = logs[0]
        if best.database is None:
            plain = [log for log in logs if not is_compressed(log.path)]
            best = max(logs, key=lambda log: (log.runtime.is_log(log.path), log in plain, log.size, log.path))
            if best.runtime.copies_requests:
                best.copies = tuple(sorted((log for log in logs if log is not best), key=lambda log: log.path))
        self.unused += [log for log in logs if log is not best]
        return best

    def written_since(self, since: float) -> list[str]:
        """Returns the roots of the swarms in which some log was written at or after this time."""
        roots = self.roots
        return list({roots[log.header.thread]: None for log in self.logs if log.header.modified >= since})

    @cached_property
    def digest(self) -> str:
        """This text changes whenever any log does."""
        return f"{len(self.logs)} {sum(crc32(log.header.path + log.stamp.encode()) for log in self.logs)}"


def _root(thread: str, above: Mapping[str, str]) -> str:
    """Where parents form a cycle, all its threads must agree on one root, so that they are one swarm."""
    cycle = [ancestry.find_root(thread, above)]
    while (ancestor := above.get(cycle[-1])) and ancestor not in cycle:
        cycle.append(ancestor)
    return min(cycle)


def file_header(
    runtime: Runtime, path: bytes, stat: os.stat_result, stored: Header | None, titles: Mapping[str, str]
) -> tuple[Header, bool]:
    """Returns a file's header for its present size and time, and whether what it says of the thread still holds."""
    stamp = f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}"
    is_renamed = stored is not None and titles.get(stored.thread, stored.title) != stored.title
    if stored is None or is_renamed or (stored.awaited and os.path.exists(stored.awaited)):
        return Header(runtime.name, path, stamp, stat.st_size, stat.st_mtime), False
    if stored.stamp != stamp:
        return replace(stored, stamp=stamp, size=stat.st_size, modified=stat.st_mtime), False
    return stored, True


def identified(header: Header, log: Log) -> Header:
    """Returns the header with what the start of the log says."""
    # A name that is not valid text must fail here, and not when the header is stored.
    log.key.encode()
    return replace(
        header,
        key=log.key,
        thread=log.about.thread,
        swarm=log.swarm,
        framed=log.framed,
        title=log.about.title or header.title,
        about=msgpack.encode(log.about),
        awaited=os.fsencode(log.awaited) if log.awaited else b"",
    )


def find_files(runtime: Runtime, known: dict[bytes, Header], failures: dict[Path, str]) -> Iterator[IndexedLog]:
    """Yields the files that may be logs of a runtime, and takes their headers out of `known`."""
    titles = runtime.titles()
    for name in runtime.candidates():
        path = os.fsencode(name)
        try:
            stat = os.stat(path)
            if not S_ISREG(stat.st_mode):
                # Opening a pipe would block.
                raise OSError(0, "not a regular file")
        except OSError as failure:
            if not isinstance(failure, FileNotFoundError) and runtime.is_log(Path(name)):
                failures[Path(name)] = cause(failure)
            continue
        yield IndexedLog(runtime, *file_header(runtime, path, stat, known.pop(path, None), titles))


def find_in_databases(runtime: Runtime, known: dict[bytes, Header], failures: dict[Path, str]) -> Iterator[IndexedLog]:
    """Yields the logs in a runtime's databases, and takes their headers out of `known`."""
    for database in runtime.databases():
        path = os.fsencode(database.path)
        try:
            logs = database.logs()
        except OSError as failure:
            failures[database.path] = cause(failure)
            # A database that is locked for a moment must not lose its entries.
            for name in [name for name, header in known.items() if header.path == path]:
                del known[name]
            continue
        if database.caveat:
            failures[database.path] = database.caveat
        for log, modified in logs:
            header = database_header(runtime, database, log, modified)
            stored = known.pop(header.name, None)
            yield IndexedLog(runtime, stored if stored and stored.stamp == header.stamp else header, True, database)


def database_header(runtime: Runtime, database: Database, log: Log, modified: float) -> Header:
    about = msgpack.encode(log.about)
    return Header(
        runtime.name, os.fsencode(log.path), f"{database.revision(log)} {crc32(about)}", 0, modified,
        log.key, log.about.thread, log.swarm, is_in_database=True, about=about,
    )  # fmt: skip

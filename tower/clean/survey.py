"""This module decides which swarms may be archived, and which files belong to each. It changes nothing."""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tower.clean.swarm_archive import archives_of, set_aside_path
from tower.core import ancestry
from tower.core.text import line
from tower.runtimes.base import Log, Runtime
from tower.runtimes.common.records import READ_ERRORS, cause
from tower.system.processes import LocalMachine


@dataclass(eq=False)
class ListedSwarm:
    """A ListedSwarm is a swarm with files in its runtime's folder, as they were when they were listed."""

    runtime: Runtime
    root: str
    label: str = ""
    threads: set[str] = field(default_factory=set)
    origins: set[str] = field(default_factory=set)
    """The swarm is a fork of these threads, and cannot be resumed without their logs."""
    forks: set[str] = field(default_factory=set)
    """These threads of other swarms cannot be resumed without this one's logs."""
    groups: list[list[Path]] = field(default_factory=list)
    """The files of one group can be read only together, so they move together."""
    files: dict[Path, os.stat_result] = field(default_factory=dict)
    folders: dict[Path, os.stat_result] = field(default_factory=dict)
    obstacle: str = ""
    """This says why the swarm must stay where it is."""
    _places: set[tuple[tuple[int, int], str]] = field(default_factory=set)

    @property
    def size(self) -> int:
        return self.size_of(self.files)

    def size_of(self, files: Iterable[Path]) -> int:
        return sum(self.files[file].st_size for file in files)

    @property
    def modified(self) -> float:
        return max((status.st_mtime for status in self.files.values()), default=0.0)

    def add_group(self, paths: Iterable[Path]) -> None:
        folders = set(self.runtime.folders())
        inside = [path for path in paths if not folders.isdisjoint(path.parents)]
        if group := [file for path in inside for file in self._add(path)]:
            self.groups.append(group)

    def _add(self, path: Path) -> Iterator[Path]:
        """Notes a file, or a folder with all that is in it, but no link. Yields the files that are new."""
        try:
            status = path.lstat()
            # A linked folder gives one file two paths.
            place = _identity(path.parent.stat()), path.name
        except FileNotFoundError:
            return
        if place in self._places:
            return
        self._places.add(place)
        if stat.S_ISDIR(status.st_mode):
            self.folders[path] = status
            for child in sorted(path.iterdir()):
                yield from self._add(child)
        elif stat.S_ISREG(status.st_mode):
            self.files[path] = status
            yield path


class Usage:
    """A Usage is what this user's processes are doing with the runtimes' files at one moment."""

    def __init__(self, runtimes: Iterable[Runtime]) -> None:
        machine = LocalMachine()
        self._threads: set[str] = set()
        folders = []
        for runtime in runtimes:
            folders += runtime.folders()
            found = runtime.scan_processes(machine).evidence
            alive = {one for one in set(found.values()) if machine.process(one.pid, one.started_by, one.start_ticks)}
            self._threads.update(thread for thread, evidence in found.items() if evidence in alive)
        self._open_files: set[tuple[int, int]] = set()
        for path, _ in machine.holders(folders):
            with suppress(OSError):
                self._open_files.add(_identity(path.stat()))

    def includes(self, swarm: ListedSwarm) -> bool:
        """Tells whether a process runs one of the swarm's threads or forks, or has one of its files open to write."""
        is_hosted = not self._threads.isdisjoint(swarm.threads | swarm.forks)
        return is_hosted or any(_identity(status) in self._open_files for status in swarm.files.values())


def survey(
    runtimes: Collection[Runtime], before: float, live: Collection[str], warn: Callable[[str], None]
) -> list[ListedSwarm]:
    """Returns the swarms that were last written before a time, oldest first. Some may have an obstacle.

    `live` holds threads that are known not to have ended, even if no process can be seen for them.
    """
    usage = Usage(runtimes)
    swarms = [swarm for runtime in runtimes for swarm in _swarms_in_place(runtime, warn)]
    linked = {found for runtime in runtimes for folder in runtime.folders() for found in _link_targets(folder)}
    for swarm in swarms:
        if any(thread in live for thread in swarm.threads) or usage.includes(swarm):
            swarm.obstacle = "it is in use"
        elif any(_identity(status) in linked for status in (*swarm.files.values(), *swarm.folders.values())):
            swarm.obstacle = "a symbolic link among the logs points to one of its files"
    _keep_origins(swarms, [swarm for swarm in swarms if swarm.obstacle or swarm.modified >= before])
    return sorted((swarm for swarm in swarms if swarm.modified < before), key=lambda swarm: swarm.modified)


def _identity(status: os.stat_result) -> tuple[int, int]:
    """Returns what tells a file from all others, under any of its names."""
    return status.st_dev, status.st_ino


def _link_targets(folder: Path) -> Iterator[tuple[int, int]]:
    for top, folders, files in os.walk(folder):
        for path in filter(os.path.islink, (os.path.join(top, name) for name in folders + files)):
            with suppress(OSError):
                yield _identity(os.stat(path))


def _keep_origins(swarms: list[ListedSwarm], staying: list[ListedSwarm]) -> None:
    """Keeps the swarms that those which stay were forked from, and tells each swarm of its forks."""
    by_thread = {thread: swarm for swarm in swarms for thread in swarm.threads}

    def origins(fork: ListedSwarm) -> list[ListedSwarm]:
        return [by_thread[thread] for thread in fork.origins if thread in by_thread]

    for fork in swarms:
        for origin in origins(fork):
            origin.forks |= fork.threads
    while staying:
        fork = staying.pop()
        for origin in origins(fork):
            if not origin.obstacle:
                origin.obstacle = f"its fork {line(fork.root)} stays, and needs it"
                staying.append(origin)


def _swarms_in_place(runtime: Runtime, warn: Callable[[str], None]) -> Iterator[ListedSwarm]:
    logs = list(_identified_logs(runtime, warn))
    above = {log.about.thread: log.swarm for log in logs if log.swarm != log.about.thread}
    by_root: dict[str, list[Log]] = {}
    for log in logs:
        by_root.setdefault(ancestry.find_root(log.about.thread, above), []).append(log)
    leftovers = {archive.manifest.swarm: archive.left_in_place() for archive in archives_of(runtime, warn)}
    for root, members in by_root.items():
        members.sort(key=lambda log: (log.about.thread != root, log.about.at))
        first = members[0].about
        label = first.label or os.path.basename(first.cwd or "")
        swarm = ListedSwarm(runtime, root, line(label, 60), {root, *(log.about.thread for log in members)})
        in_place = [log for log in members if not log.path.is_relative_to(runtime.archive)]
        try:
            _add_files(swarm, in_place, leftovers.get(root, []))
        except READ_ERRORS as error:
            swarm.obstacle = f"one of its files cannot be read: {cause(error)}"
        if swarm.files or swarm.obstacle:
            yield swarm


def _identified_logs(runtime: Runtime, warn: Callable[[str], None]) -> Iterator[Log]:
    for path in runtime.logs():
        try:
            # To open a pipe would wait for ever.
            if path.is_file() and (log := runtime.identify(path)):
                yield log
        except FileNotFoundError:
            continue
        except READ_ERRORS as error:
            warn(f"{path} cannot be read: {cause(error)}")


def _add_files(swarm: ListedSwarm, logs: list[Log], leftovers: list[Path]) -> None:
    """`leftovers` are what an interrupted command has left of the swarm in the runtime's folder."""
    if logs:
        for group in swarm.runtime.file_groups(logs):
            swarm.add_group(group)
    swarm.add_group([*leftovers, *map(set_aside_path, leftovers)])
    if swarm.runtime.logs_whole_swarm:
        swarm.threads.update(guest for log in logs for guest in swarm.runtime.guests(log))
    swarm.origins = {origin for log in logs if (origin := swarm.runtime.origin_of(log))} - swarm.threads
    if any(log.path.is_symlink() for log in logs):
        swarm.obstacle = "one of its logs is a symbolic link"
    elif not all(log.path.is_relative_to(swarm.runtime.home) for log in logs):
        swarm.obstacle = f"one of its logs is not in {swarm.runtime.home}"

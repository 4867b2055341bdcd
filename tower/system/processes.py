"""Looking at this user's processes. None is ever taken for a host or a command by its name."""

import os
import socket
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from tower.core.events import Process

_CLOCK_SLACK = 2.0
"""Start times are derived from the boot time, which is only known to the second."""


def peer(connection: socket.socket) -> int | None:
    """The pid at the other end of a Unix socket."""
    with suppress(OSError):
        if sys.platform == "linux":
            return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]) or None
        # SOL_LOCAL and LOCAL_PEERPID, which Python does not name.
        return connection.getsockopt(0, 2)
    return None


def is_same_user(connection: socket.socket) -> bool:
    """At the other end of a Unix socket. Its file is private too, but modes can be changed, and root ignores them."""
    with suppress(OSError):
        if sys.platform == "linux":
            credentials = struct.unpack("3I", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        else:
            # LOCAL_PEERCRED gives a version, and then the uid.
            credentials = struct.unpack_from("2I", connection.getsockopt(0, 1, 76))
        return bool(credentials[1] == os.geteuid())
    return False


def mine() -> Iterator[psutil.Process]:
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if pid != os.getpid() and (process := psutil.Process(pid)).uids().real == os.getuid():
                yield process


@cache
def _boot_fraction() -> float:
    """Linux gives the boot time in whole seconds, so an agent could seem older than an attach just before it."""
    if sys.platform != "linux":
        return 0.0
    return min(max(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time(), 0.0), 1.0)


@lru_cache(maxsize=4096)
def _started(process: psutil.Process) -> float:
    """Returns the start time as it was first seen, since a step of the wall clock moves the one that psutil reports.

    The cache can do this because psutil compares processes by an identity that the clock does not affect.
    """
    return process.create_time() + _boot_fraction()


def revisit(process: Process) -> psutil.Process | None:
    """The same process again, or None if it has ended, even if another has taken its pid."""
    with suppress(psutil.Error):
        found = psutil.Process(process.pid)
        if abs(_started(found) - process.started) < 0.005 and found.status() != psutil.STATUS_ZOMBIE:
            return found
    return None


class Machine:
    def holders(self, places: Sequence[Path]) -> list[tuple[Path, int]]:
        prefixes = tuple(f"{place.resolve()}{os.sep}" for place in places if place.exists())
        found = []
        for process in mine() if prefixes else ():
            with suppress(psutil.Error, OSError):
                for file in process.open_files():
                    # A pager on a log hosts nothing. macOS gives no mode, so there only locks and databases count.
                    writes = getattr(file, "mode", "+" if file.path.endswith(".db") else "r") != "r"
                    if (writes or file.path.endswith(".lock")) and f"{file.path}{os.sep}".startswith(prefixes):
                        found.append((Path(file.path), process.pid))
        return found

    def command(self, pid: int) -> "Command | None":
        with suppress(psutil.Error, OSError):
            return Command(psutil.Process(pid))
        return None

    def socket_owner(self, path: Path) -> int | None:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            connection.connect(str(path.resolve()))
            return peer(connection)
        return None

    def process(self, pid: int, started_by: float | None, start_ticks: str | None) -> Process | None:
        with suppress(psutil.Error, ValueError, OverflowError):
            found = psutil.Process(pid)
            reused = started_by is not None and _started(found) > started_by + _CLOCK_SLACK
            if pid > 1 and found.uids().real == os.getuid() and not reused and _has_ticks(pid, start_ticks):
                return Process(pid, _started(found), tuple(parent.pid for parent in found.parents()))
        return None

    def condition(self, process: Process) -> Literal["running", "frozen", "gone"]:
        with suppress(psutil.Error):
            if found := revisit(process):
                return "frozen" if found.status() == psutil.STATUS_STOPPED else "running"
        return "gone"


def _has_ticks(pid: int, ticks: str | None) -> bool:
    if sys.platform != "linux" or not ticks or not ticks.isdecimal():
        return True
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19] == ticks.encode()
    return False


class Usage(NamedTuple):
    cpu: float = 0.0
    """Seconds since it started."""
    memory: int = 0
    open_files: int = 0


class Command:
    """A process that may belong to a thread."""

    def __init__(self, process: psutil.Process) -> None:
        self.process, self.pid, self.started = process, process.pid, process.create_time()
        self.parent, self.session = process.ppid(), os.getsid(process.pid)

    def arguments(self) -> list[str]:
        with suppress(psutil.Error, OSError):
            return self.process.cmdline()
        return []

    def folder(self) -> str | None:
        with suppress(psutil.Error, OSError):
            return self.process.cwd()
        return None

    def variable(self, name: str) -> str | None:
        return next(iter(self.variables([name])), None)

    def variables(self, names: Sequence[str]) -> list[str]:
        """The values of those that are set."""
        with suppress(psutil.Error, OSError):
            return list(filter(None, map(self.process.environ().get, names)))
        return []

    def usage(self) -> Usage:
        with suppress(psutil.Error, OSError), self.process.oneshot():
            times = self.process.cpu_times()
            return Usage(times.user + times.system, self.process.memory_info().rss, self.process.num_fds())
        return Usage()


def commands() -> list[Command]:
    found = []
    for process in mine():
        with suppress(psutil.Error, OSError):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(Command(process))
    return found


def family(process: psutil.Process) -> list[psutil.Process]:
    """A process and all that descend from it, except the caller: a daemon may have been started from an agent."""
    with suppress(psutil.Error):
        return [member for member in (process, *process.children(recursive=True)) if member.pid != os.getpid()]
    return []


def inherited(pid: int | None, variable: str) -> str | None:
    """From a process's environment, or else from its nearest ancestor's: a runtime may filter what it hands on."""
    with suppress(psutil.Error, OSError):
        for member in (process := psutil.Process(pid), *process.parents()) if pid else ():
            if value := Command(member).variable(variable):
                return value
    return None

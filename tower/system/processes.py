"""This module looks at the user's processes. It never takes one for an agent or an agent's command by its name."""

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

_CLOCK_SLACK_S = 2.0
"""Start times are derived from the boot time, which is only known to the second."""
_SAME_START_S = 0.005
"""Two start times that differ by less than this belong to the same process."""
_SOCKET_TIMEOUT_S = 1


def peer_pid(connection: socket.socket) -> int | None:
    """Returns the pid at the other end of a Unix socket."""
    with suppress(OSError):
        if sys.platform == "linux":
            return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]) or None
        # The numbers are SOL_LOCAL and LOCAL_PEERPID, which Python does not name.
        return connection.getsockopt(0, 2)
    return None


def is_same_user(connection: socket.socket) -> bool:
    """Tells whether this user is at the other end of a Unix socket.

    The socket's file is private too, but permissions can be changed, and root ignores them.
    """
    with suppress(OSError):
        if sys.platform == "linux":
            credentials = struct.unpack("3I", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        else:
            # LOCAL_PEERCRED gives a version, and then the uid.
            credentials = struct.unpack_from("2I", connection.getsockopt(0, 1, 76))
        return bool(credentials[1] == os.geteuid())
    return False


def of_this_user() -> Iterator[psutil.Process]:
    """Yields each of the user's processes but this one."""
    for pid in psutil.pids():
        if pid == os.getpid() or _has_no_program(pid):
            continue
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.uids().real == os.getuid():
                yield process


def _has_no_program(pid: int) -> bool:
    """Linux lists the kernel's own threads as processes of root, and they often outnumber the real ones."""
    if sys.platform != "linux":
        return False
    try:
        os.readlink(f"/proc/{pid}/exe")
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


@cache
def _boot_fraction() -> float:
    """Returns the part of a second that Linux leaves out of the boot time.

    Without it, an agent that was started just after an attach could seem older than the attach.
    """
    if sys.platform != "linux":
        return 0.0
    return min(max(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time(), 0.0), 1.0)


@lru_cache(maxsize=4096)
def _started(process: psutil.Process) -> float:
    """Returns the start time as it was first seen, since a step of the wall clock moves the one that psutil reports.

    The cache can do this because psutil compares processes by an identity that the clock does not affect.
    """
    return process.create_time() + _boot_fraction()


def find_again(process: Process) -> psutil.Process | None:
    """Finds the same process again. Returns None if it has ended, even if another has taken its pid."""
    with suppress(psutil.Error):
        found = psutil.Process(process.pid)
        if abs(_started(found) - process.started) < _SAME_START_S and found.status() != psutil.STATUS_ZOMBIE:
            return found
    return None


class LocalMachine:
    """A LocalMachine answers a runtime's questions about the real processes of this host."""

    def holders(self, places: Sequence[Path]) -> list[tuple[Path, int]]:
        """Returns each file below these folders that a process is writing or has as a lock, with that pid."""
        prefixes = tuple(f"{place.resolve()}{os.sep}" for place in places if place.exists())
        if not prefixes:
            return []
        found = []
        for process in of_this_user():
            with suppress(psutil.Error, OSError):
                for file in process.open_files():
                    # A pager on a log runs no thread. macOS gives no mode, so there only locks and databases count.
                    mode = getattr(file, "mode", None)
                    writes = file.path.endswith(".db") if mode is None else mode != "r"
                    if (writes or file.path.endswith(".lock")) and f"{file.path}{os.sep}".startswith(prefixes):
                        found.append((Path(file.path), process.pid))
        return found

    def command(self, pid: int) -> "LocalCommand | None":
        with suppress(psutil.Error, OSError):
            return LocalCommand(psutil.Process(pid))
        return None

    def commands_named(self, name: str) -> list["LocalCommand"]:
        found = []
        for process in of_this_user():
            with suppress(psutil.Error, OSError):
                if process.name().partition(".")[0] == name and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(LocalCommand(process))
        return found

    def socket_owner(self, path: Path) -> int | None:
        """Returns the pid of the process that listens on a Unix socket."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_SOCKET_TIMEOUT_S)
            connection.connect(str(path.resolve()))
            return peer_pid(connection)
        return None

    def process(self, pid: int, started_by: float | None, start_ticks: str | None) -> Process | None:
        """Identifies the user's process with this pid, unless its start shows that the pid has been reused."""
        with suppress(psutil.Error, ValueError, OverflowError):
            found = psutil.Process(pid)
            reused = started_by is not None and _started(found) > started_by + _CLOCK_SLACK_S
            if pid > 1 and found.uids().real == os.getuid() and not reused and _has_ticks(pid, start_ticks):
                return Process(pid, _started(found), tuple(parent.pid for parent in found.parents()))
        return None

    def condition(self, process: Process) -> Literal["running", "frozen", "gone"]:
        with suppress(psutil.Error):
            if found := find_again(process):
                return "frozen" if found.status() == psutil.STATUS_STOPPED else "running"
        return "gone"


def _has_ticks(pid: int, ticks: str | None) -> bool:
    """Tells whether the process started this many clock ticks after boot. It is True if that cannot be compared."""
    if sys.platform != "linux" or not ticks or not ticks.isdecimal():
        return True
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19] == ticks.encode()
    return False


class ProcessUsage(NamedTuple):
    """A ProcessUsage is one measurement of one process."""

    cpu: float = 0.0
    """This is the CPU time in seconds since the process started."""
    memory: int = 0
    open_files: int = 0


class LocalCommand:
    """A LocalCommand is a real process of this host that may belong to a thread."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self.pid = process.pid
        self.started = process.create_time()
        self.parent = process.ppid()
        self.session = os.getsid(process.pid)

    def arguments(self) -> list[str]:
        with suppress(psutil.Error, OSError):
            return self.process.cmdline()
        return []

    def folder(self) -> str | None:
        with suppress(psutil.Error, OSError):
            return self.process.cwd()
        return None

    def open_files(self) -> list[Path]:
        with suppress(psutil.Error, OSError):
            return [Path(file.path) for file in self.process.open_files()]
        return []

    def variable(self, name: str) -> str | None:
        return next(iter(self.variables([name])), None)

    def variables(self, names: Sequence[str]) -> list[str]:
        """Returns the values of those of the environment variables that are set."""
        with suppress(psutil.Error, OSError):
            return list(filter(None, map(self.process.environ().get, names)))
        return []

    def usage(self) -> ProcessUsage:
        with suppress(psutil.Error, OSError), self.process.oneshot():
            times = self.process.cpu_times()
            return ProcessUsage(times.user + times.system, self.process.memory_info().rss, self.process.num_fds())
        return ProcessUsage()


def commands() -> list[LocalCommand]:
    """Returns each of the user's processes that has not ended."""
    found = []
    for process in of_this_user():
        with suppress(psutil.Error, OSError):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(LocalCommand(process))
    return found


def with_descendants(process: psutil.Process) -> list[psutil.Process]:
    """Returns a process and its descendants, without this one, since an agent may have started the daemon."""
    with suppress(psutil.Error):
        return [member for member in (process, *process.children(recursive=True)) if member.pid != os.getpid()]
    return []


def inherited(pid: int | None, variable: str) -> str | None:
    """Reads a variable of a process, or else of its nearest ancestor, since a runtime may filter what it hands on."""
    if not pid:
        return None
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        for member in (process, *process.parents()):
            if value := LocalCommand(member).variable(variable):
                return value
    return None

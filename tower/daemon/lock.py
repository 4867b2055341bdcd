"""A file lock allows only one daemon for each state folder."""

import fcntl
import os
import time
from pathlib import Path

_ACQUIRE_ATTEMPTS = 5
_RETRY_INTERVAL_S = 0.01


class DaemonLock:
    """A DaemonLock is the exclusive lock that makes a process the daemon.

    The descriptor is never closed. The lock therefore ends only with the process, and `daemon stop` can wait for that.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        """Takes the lock, or takes it again if its file was deleted. Returns False if another daemon holds it."""
        if self._descriptor is not None and is_same_file(self._path, os.fstat(self._descriptor)):
            return True
        descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        # A command that calls `is_locked` holds the lock for an instant, so one failure proves nothing.
        for _ in range(_ACQUIRE_ATTEMPTS):
            if try_lock(descriptor):
                if self._descriptor is not None:
                    os.close(self._descriptor)
                self._descriptor = descriptor
                return True
            time.sleep(_RETRY_INTERVAL_S)
        os.close(descriptor)
        return False


def is_locked(path: Path) -> bool:
    """Tells whether a daemon holds the lock. It creates no file."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        return not try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    """Locks an open file if that takes no waiting."""
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_same_file(path: Path, known: os.stat_result) -> bool:
    """Tells whether the path still names a known file, which it does not once that was deleted or replaced."""
    try:
        return os.path.samestat(path.stat(), known)
    except (FileNotFoundError, NotADirectoryError):
        return False

"""This module finds the daemon's process without its help, and ends it by signal. It works on every release."""

import os
import socket
from contextlib import suppress

import psutil

from tower.core.errors import TowerError
from tower.daemon.lock import is_locked
from tower.paths import Paths
from tower.system import processes, signals


class RunningDaemon:
    """A RunningDaemon is the daemon's process as another process sees it.

    The process is the one that listens on the socket or has the lock file open. psutil compares its start time before
    each signal, so a reused pid is never hit.
    """

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._listeners = self._find_listeners()

    def has_ended(self) -> bool:
        return not is_locked(self._paths.lock) and not any(map(_is_alive, self._listeners))

    def terminate(self) -> None:
        """Sends SIGTERM and SIGCONT, and then SIGKILL. Held hooks go on when their connections close."""
        targets = self._listeners or self._find_lock_holders()
        if survivors := signals.end(targets):
            raise TowerError(f"the daemon, pid {survivors[0].pid}, did not end even on SIGKILL")
        if not targets and not self.has_ended():
            raise TowerError(f"the daemon does not answer, and the process that holds {self._paths.lock} was not found")
        self._paths.socket.unlink(missing_ok=True)

    def _find_listeners(self) -> list[psutil.Process]:
        # The kernel completes the connection and names the listener even if that process is stopped.
        with suppress(OSError, psutil.Error), socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            connection.connect(str(self._paths.socket))
            pid = processes.peer_pid(connection)
            if pid and _runs_daemon(process := psutil.Process(pid)):
                return [process]
        return []

    def _find_lock_holders(self) -> list[psutil.Process]:
        lock = os.path.realpath(self._paths.lock)
        holders = []
        for process in processes.of_this_user():
            with suppress(OSError, psutil.Error):
                if _runs_daemon(process) and any(file.path == lock for file in process.open_files()):
                    holders.append(process)
        return holders


def _runs_daemon(process: psutil.Process) -> bool:
    """Tells a daemon from another program that has its files open, such as a backup or a second `daemon stop`."""
    arguments = process.cmdline()
    is_daemon_command = arguments[-1:] == ["tower.daemon"] or arguments[-2:] == ["daemon", "run"]
    return is_daemon_command and process.uids().real == os.getuid()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

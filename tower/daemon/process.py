"""This module holds the daemon's life as a process. It knows nothing of threads, orders or the gate."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto

from tower.core.errors import TowerError
from tower.daemon import installation, log_file
from tower.daemon.crash_flags import CrashFlags
from tower.daemon.listener import ConnectionHandler, Listener
from tower.daemon.lock import DaemonLock, is_same_file
from tower.daemon.spawn import daemon_command
from tower.paths import Paths

SELF_CHECK_INTERVAL_S = 2.0
UNINSTALL_CHECKS = 14
"""The package must be missing at this many self-checks in a row, since a reinstall also removes it for a moment."""
_MAX_OPEN_FILES = 10_240

log = logging.getLogger(__name__)


class StopReason(Enum):
    """A StopReason says why the daemon stops, which decides whether a hook may start it again."""

    REQUESTED = auto()
    """The operator stopped it, or deleted its state folder. It stays stopped."""
    TERMINATED = auto()
    """It got a signal that a shutdown sends. It stays stopped until the next boot."""
    UNINSTALLED = auto()
    """Its package is gone. If tower is installed again, the next daemon reports that agents ran free."""


class DaemonProcess:
    """A DaemonProcess is the operating system's side of the daemon: its lock, signals, log, socket and self-checks.

    Call `claim`, do the rest inside `running`, and call `serve` once the daemon is ready for connections.
    """

    def __init__(self, paths: Paths, environ: Mapping[str, str]) -> None:
        self.crash_flags = CrashFlags(paths, environ)
        self._paths = paths
        self._lock = DaemonLock(paths.lock)
        self._log_redirection = ExitStack()
        self._stopping = asyncio.Event()
        self._stop_reason = StopReason.REQUESTED
        self._checks_without_package = 0
        self._last_failure = ""

    def claim(self) -> bool:
        """Makes this process the daemon for as long as it lives. Returns False if another process is."""
        self._paths.prepare()
        return self._lock.acquire()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Sets up logging, limits and signal handlers. The event loop must be running."""
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
        _tune_process()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self.stop)
        loop.add_signal_handler(signal.SIGTERM, self.stop, StopReason.TERMINATED)
        loop.add_signal_handler(signal.SIGHUP, self.stop, StopReason.TERMINATED)
        with self._log_redirection:
            self._log_redirection.enter_context(log_file.bounded_output(self._paths.log))
            yield

    def stop(self, reason: StopReason = StopReason.REQUESTED) -> None:
        """Makes `serve` return. The first reason counts."""
        if not self._stopping.is_set():
            self._stop_reason = reason
            self._stopping.set()

    async def serve(self, handler: ConnectionHandler) -> None:
        """Accepts connections until the daemon is stopped. The caller then releases the hooks that are still held."""
        installation.record_interpreter(self._paths)
        listener = Listener(self._paths, handler)
        self.crash_flags.restore()
        await listener.listen()
        self_checks = asyncio.create_task(self._run_self_checks(listener))
        try:
            await self._stopping.wait()
        finally:
            self_checks.cancel()
        # The flags change before the socket goes, so that no hook takes this stop for a crash.
        if self._stop_reason is StopReason.TERMINATED:
            self.crash_flags.arm_next_boot()
        elif self._stop_reason is StopReason.UNINSTALLED:
            self.crash_flags.abandon()
        self.crash_flags.retire()
        listener.close()

    async def _run_self_checks(self, listener: Listener) -> None:
        # An open descriptor keeps the folder's inode number from being given to a new folder.
        state_folder = os.fstat(os.open(self._paths.state, os.O_RDONLY))
        while True:
            await asyncio.sleep(SELF_CHECK_INTERVAL_S)
            try:
                await self._check_installation()
                await self._check_files(listener, state_folder)
            except (OSError, TowerError) as error:
                if str(error) != self._last_failure:
                    log.warning("a self-check failed, and will be repeated: %s", error)
                self._last_failure = str(error)

    async def _check_files(self, listener: Listener, state_folder: os.stat_result) -> None:
        """Puts back the files through which hooks and commands find this daemon."""
        if not self._paths.state.exists():
            self.stop()
            return
        if not is_same_file(self._paths.state, state_folder) or not self._lock.acquire():
            # The files now belong to another daemon. A clean stop would remove them and release every hold, whereas
            # after a sudden exit the held hooks ask that daemon.
            log.warning("exiting, because another daemon has taken over %s", self._paths.state)
            self._log_redirection.close()
            os._exit(0)
        self.crash_flags.restore()
        await listener.listen()

    async def _check_installation(self) -> None:
        """Moves to a new installation of tower if this one is gone, and stops if there is none."""
        if installation.is_present():
            if self._checks_without_package:
                log.warning("tower's package is back")
            self._checks_without_package = 0
            return
        self._checks_without_package += 1
        if self._checks_without_package == 1:
            log.warning("tower's package is gone; holds end unless it is installed again")
        python = await installation.find_successor(self._paths)
        # A reinstall may have finished during the search, and a restart would cut off every client for nothing.
        if installation.is_present():
            return
        if python:
            log.warning("restarting with %s, because this installation is gone", python)
            self._log_redirection.close()
            # Held hooks see their connections close, as in a crash, and ask the new daemon.
            os.execv(python, daemon_command(python))
        if self._checks_without_package >= UNINSTALL_CHECKS:
            log.warning("stopping, because tower was uninstalled")
            self.stop(StopReason.UNINSTALLED)


def _tune_process() -> None:
    # Every held thread keeps a socket open.
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # A worker thread would otherwise keep a hook waiting for five milliseconds at a time.
    sys.setswitchinterval(0.0005)
    # A collection stalls every hook. Young objects are collected in small batches, and old ones rarely, since the
    # tree has almost no cycles.
    gc.set_threshold(5_000, 400, 100)

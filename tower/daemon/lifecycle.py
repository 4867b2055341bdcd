"""Starting and stopping the daemon from outside. Light enough for every command to import."""

import asyncio
import fcntl
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress

from tower import config
from tower.core.errors import TowerError
from tower.daemon.spawn import spawn
from tower.link import messages as msg
from tower.link.client import Client, Unreachable
from tower.paths import Paths

ALREADY_RUNNING = 75
"""The exit status of a spawned daemon that found another."""

_START = 30.0


def claim(paths: Paths) -> bool:
    """Makes this process the daemon for as long as it lives. False if another is."""
    # The descriptor is never closed, so that the lock goes only with the process, and `stop` can wait for that.
    return _take_lock(paths) is not None


def _take_lock(paths: Paths) -> int | None:
    lock = os.open(paths.lock, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def _is_locked(paths: Paths) -> bool:
    if (lock := _take_lock(paths)) is not None:
        os.close(lock)
    return lock is None


async def greet(paths: Paths) -> msg.Welcome | None:
    """None if no daemon runs. One from an earlier release is replaced."""
    try:
        return await Client(paths.socket).ask(msg.Hello(), msg.Welcome)
    except Unreachable:
        return None
    except TowerError:
        if (older := await _older_daemon(paths)) is None:
            raise
    # Stopping it would release every hold. After a crash, held hooks wait for the next daemon and ask again.
    with suppress(ProcessLookupError):
        os.kill(older.pid, signal.SIGKILL)
    return await _start(paths, os.environ)


async def _older_daemon(paths: Paths) -> msg.Welcome | None:
    """One that has been running since before an upgrade."""
    for protocol in range(1, msg.PROTOCOL):
        with suppress(TowerError):
            return await Client(paths.socket, protocol).ask(msg.Hello(), msg.Welcome)
    return None


async def start(environ: Mapping[str, str]) -> tuple[msg.Welcome, bool]:
    """Returns once a daemon serves, with whether this call had to wait for one."""
    paths = Paths(environ)
    config.load(paths.config)
    if welcome := await greet(paths):
        return welcome, False
    return await _start(paths, environ), True


async def _start(paths: Paths, environ: Mapping[str, str]) -> msg.Welcome:
    paths.prepare()
    daemon, deadline = spawn(paths, environ), time.monotonic() + _START
    while time.monotonic() < deadline:
        await asyncio.sleep(0.02)
        status = daemon.poll()
        if welcome := await greet(paths):
            return welcome
        if status not in (None, ALREADY_RUNNING):
            last = paths.log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("tower: ")
            raise TowerError(last or f"the daemon did not start: see {paths.log}")
        if status == ALREADY_RUNNING and not _is_locked(paths):
            # The one that won the race was on its way out.
            daemon = spawn(paths, environ)
    raise TowerError(f"the daemon did not start in {_START:.0f} s: see {paths.log}")


async def stop(paths: Paths) -> bool:
    """False if none was running. Either way no hook will start one."""
    paths.armed.unlink(missing_ok=True)
    try:
        await Client(paths.socket).stop()
    except Unreachable:
        return False
    deadline = time.monotonic() + _START
    while _is_locked(paths) and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return True

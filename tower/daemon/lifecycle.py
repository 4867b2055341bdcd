"""Commands start, find, replace and stop the daemon through this module. It is light enough for all to import."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress

from tower.core.errors import TowerError
from tower.daemon.installation import record_interpreter
from tower.daemon.lock import is_locked, try_lock
from tower.daemon.spawn import spawn
from tower.link import messages as msg
from tower.link.client import Client, Unreachable
from tower.paths import Paths

EXIT_ALREADY_RUNNING = 75
"""A spawned daemon exits with this status if it finds another."""

_POLL_INTERVAL_S = 0.02
_START_TIMEOUT_S = 30.0
_HELLO_TIMEOUT_S = 10.0
_LISTEN_TIMEOUT_S = 5.0
"""A daemon whose socket was deleted listens again within this time."""
_FLUSH_TIMEOUT_S = 5.0
_RESTART_LOCK_TIMEOUT_S = 5.0
_STOP_REQUEST_TIMEOUT_S = 4.0
_EXIT_TIMEOUT_S = 20.0
"""A daemon that has released its holds gets this long to store its recordings and exit."""


class UnresponsiveError(TowerError):
    """An UnresponsiveError means that a daemon is running but does not answer."""

    def __init__(self) -> None:
        super().__init__(
            "the daemon is running but does not answer: end it with `tower daemon stop`, then run this again, "
            "and the standing orders hold again"
        )


async def greet(paths: Paths) -> msg.Welcome | None:
    """Returns the running daemon's welcome, or None if none is running. A daemon of an older protocol is replaced."""
    for _ in range(_polls_in(_LISTEN_TIMEOUT_S)):
        if welcome := await _greet_or_replace(paths, os.environ):
            return welcome
        if not is_locked(paths.lock):
            break
        # A daemon exists without a socket. It is starting, exiting, or about to notice that its socket was deleted.
        await asyncio.sleep(_POLL_INTERVAL_S)
    return None


async def start(environ: Mapping[str, str]) -> tuple[msg.Welcome, bool]:
    """Returns once a daemon serves, with whether this call had to wait for one."""
    paths = Paths(environ)
    if welcome := await _greet_or_replace(paths, environ):
        return welcome, False
    paths.prepare()
    # If the lock is taken, the hook that holds it may be the one that runs this command, so there is no waiting.
    async with _restart_lock(paths, timeout_s=0):
        return await _spawn_and_wait(paths, environ), True


async def stop(paths: Paths) -> bool:
    """Ends the daemon, by signal if need be. Returns False if none was running. Either way no hook will start one."""
    async with _restart_lock(paths, _RESTART_LOCK_TIMEOUT_S):
        _disarm(paths)
        try:
            return await _end_daemon(paths)
        finally:
            # The daemon may have written its flags again before it ended.
            _disarm(paths)


async def _hello(paths: Paths, protocol: int = msg.PROTOCOL) -> msg.Welcome:
    try:
        async with asyncio.timeout(_HELLO_TIMEOUT_S):
            return await Client(paths.socket, protocol).ask(msg.Hello(), msg.Welcome)
    except TimeoutError:
        raise UnresponsiveError from None


async def _greet_or_replace(paths: Paths, environ: Mapping[str, str]) -> msg.Welcome | None:
    try:
        welcome = await _hello(paths)
    except Unreachable:
        return None
    except UnresponsiveError:
        raise
    except TowerError:
        # The daemon refused this protocol. Its hooks must not restart it while it is being replaced.
        async with _restart_lock(paths, _RESTART_LOCK_TIMEOUT_S):
            return await _spawn_and_wait(paths, environ)
    record_interpreter(paths)
    return welcome


async def _spawn_and_wait(paths: Paths, environ: Mapping[str, str]) -> msg.Welcome:
    """Returns once a daemon of this protocol serves. It spawns one whenever no other is running."""
    daemon = None
    silent_polls = 0
    while silent_polls < _polls_in(_START_TIMEOUT_S):
        status = daemon.poll() if daemon else None
        try:
            return await _hello(paths)
        except Unreachable:
            silent_polls += 1
        except UnresponsiveError:
            silent_polls += _polls_in(_HELLO_TIMEOUT_S)
        except TowerError:
            if not await _kill_older_daemon(paths):
                raise
            silent_polls += 1
        if status not in (None, EXIT_ALREADY_RUNNING):
            raise TowerError(_last_log_line(paths) or f"the daemon did not start: see {paths.log}")
        if (daemon is None or status == EXIT_ALREADY_RUNNING) and not is_locked(paths.lock):
            daemon = spawn(paths, environ)
        await asyncio.sleep(_POLL_INTERVAL_S)
    if daemon is None:
        raise UnresponsiveError
    raise TowerError(f"the daemon did not start in {_START_TIMEOUT_S:.0f} s: see {paths.log}")


async def _kill_older_daemon(paths: Paths) -> bool:
    """Returns False, and leaves the daemon alone, unless it is older than this tower."""
    for protocol in reversed(range(1, msg.PROTOCOL)):
        try:
            welcome = await _hello(paths, protocol)
        except Unreachable:
            return True
        except TowerError:
            continue
        if welcome.protocol is not None and welcome.protocol >= msg.PROTOCOL:
            return False
        with suppress(TowerError, TimeoutError):
            await asyncio.wait_for(Client(paths.socket, protocol).ask(msg.Flush(), msg.TextReply), _FLUSH_TIMEOUT_S)
        # A clean stop would release every hold. After a crash, held hooks wait for the next daemon and ask again.
        with suppress(ProcessLookupError):
            os.kill(welcome.pid, signal.SIGKILL)
        return True
    return False


def _last_log_line(paths: Paths) -> str:
    lines = paths.log.read_text(errors="replace").strip().splitlines()
    return lines[-1].removeprefix("tower: ") if lines else ""


def _disarm(paths: Paths) -> None:
    paths.armed.unlink(missing_ok=True)
    paths.armed_next_boot.unlink(missing_ok=True)


async def _end_daemon(paths: Paths) -> bool:
    # This imports psutil, which no other part of this module needs.
    from tower.daemon.termination import RunningDaemon

    daemon = RunningDaemon(paths)
    if daemon.has_ended():
        return False
    if await _request_stop(paths):
        await _wait_until(daemon.has_ended, _EXIT_TIMEOUT_S)
    if not daemon.has_ended():
        await asyncio.to_thread(daemon.terminate)
    return True


async def _request_stop(paths: Paths) -> bool:
    """Tells whether the daemon acted on the request. It shows that by removing its socket, well before it exits."""
    try:
        await asyncio.wait_for(Client(paths.socket).stop(), _STOP_REQUEST_TIMEOUT_S)
    except TimeoutError:
        return not paths.socket.exists()
    except (Unreachable, OSError):
        return False
    return await _wait_until(lambda: not paths.socket.exists(), _STOP_REQUEST_TIMEOUT_S)


@asynccontextmanager
async def _restart_lock(paths: Paths, timeout_s: float) -> AsyncIterator[None]:
    """Keeps hooks of any release from restarting the daemon. If the lock cannot be had, it goes on without."""
    with ExitStack() as stack:
        with suppress(OSError):
            lock = stack.enter_context(paths.restart_lock.open("a"))
            await _wait_until(lambda: try_lock(lock.fileno()), timeout_s)
        yield


async def _wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    for _ in range(_polls_in(timeout_s)):
        if condition():
            return True
        await asyncio.sleep(_POLL_INTERVAL_S)
    return condition()


def _polls_in(seconds: float) -> int:
    """Time-outs are counted in polls, so that time in which this process was suspended does not count."""
    return round(seconds / _POLL_INTERVAL_S)

"""This module keeps the daemon informed of the config's other hosts, for the status line and the alert commands.

A child process, `fleet/watch_worker.py`, holds the links, so SSH never runs on the event loop that answers hooks.
What it reports stays out of the daemon's views. A screen has links of its own, and would show each alert twice.
"""

import asyncio
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from tower.config import Config
from tower.core.alerts.kinds import Alert
from tower.core.errors import TowerError
from tower.core.view.hosts import LOCAL
from tower.core.view.status_line import RemoteStatus, WatchList
from tower.daemon.scheduler import Scheduler
from tower.daemon.spawn import clean_environment
from tower.host.monitor import Monitor

_FOLLOW_CONFIG_REST_S = 1.0
_EXIT_TIMEOUT_S = 1.0
_MAX_REPORT_BYTES = 16 << 20


class RemoteHosts:
    """RemoteHosts are the other hosts of the config as the daemon last heard of them. With none, no child runs."""

    def __init__(self, environ: Mapping[str, str], monitor: Monitor) -> None:
        self._environ = environ
        self._monitor = monitor
        self._config: Config | None = None
        self._child: Process | None = None
        self._needs_child = asyncio.Event()
        self._reported: dict[str, RemoteStatus] = {}

    def start(self, scheduler: Scheduler) -> None:
        any_change = self._monitor.changed.subscribe()
        any_change.set()
        scheduler.on(any_change, self._follow_config, _FOLLOW_CONFIG_REST_S)
        scheduler.on(self._needs_child, self._run_child)

    @property
    def _names(self) -> list[str]:
        config = self._monitor.config
        return [name for name in config.hosts if name != LOCAL] if config.watch_hosts else []

    def statuses(self) -> list[RemoteStatus]:
        return [self._reported.get(name) or RemoteStatus(name) for name in self._names]

    def alerts(self) -> list[Alert]:
        """A host that could never be watched, such as one that wants a password, is not known to be in trouble."""
        return [
            Alert("unreachable", None, f"{each.host}: {each.trouble}", time.time(), host=each.host, about=each.host)
            for each in self.statuses()
            if each.reach == "down" or (each.reach == "unwatched" and each.was_up)
        ]

    def retry_now(self) -> None:
        """Sends the child the list of hosts, at which it also tries each that is down or unwatched once more."""
        if self._child and self._child.stdin and not self._child.stdin.is_closing():
            watch_list = WatchList(self._names, self._monitor.config.system_ssh)
            self._child.stdin.write(msgspec.json.encode(watch_list) + b"\n")

    async def _follow_config(self) -> None:
        if self._config is not self._monitor.config:
            self._config = self._monitor.config
            self.retry_now()
            self._needs_child.set()

    async def _run_child(self) -> None:
        if not self._names:
            return
        self._child = child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", "tower.fleet.watch_worker",
            stdin=PIPE, stdout=PIPE, limit=_MAX_REPORT_BYTES,
            env=clean_environment(self._environ), cwd="/", start_new_session=True,
        )  # fmt: skip
        assert child.stdout
        try:
            self.retry_now()
            while (received := await child.stdout.readline()).endswith(b"\n"):
                self._reported = {each.host: each for each in msgspec.json.decode(received, type=list[RemoteStatus])}
            if status := await child.wait():
                raise TowerError(f"the process that watches the remote hosts exited {status}")
        finally:
            self._child = None
            self._reported = {}
            await _end(child)


async def _end(child: Process) -> None:
    """The child gets a moment to close its links."""
    with suppress(ProcessLookupError):
        child.terminate()
        try:
            await asyncio.wait_for(child.wait(), _EXIT_TIMEOUT_S)
        except TimeoutError:
            child.kill()
            await child.wait()

"""This module runs the user's command for each new alert, whether or not a screen is open."""

import asyncio
import os
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from tower.core.alerts.kinds import Alert
from tower.core.alerts.notify import NewAlertFilter
from tower.core.text import line
from tower.daemon.spawn import SHARED_URL_VARIABLE, SSH_AGENT_VARIABLE
from tower.host.monitor import Monitor
from tower.link import documents

_COMMAND_TIMEOUT_S = 30
_MAX_QUEUED_COMMANDS = 200
"""Commands run one at a time. A runaway can raise thousands of alerts, and must not start as many processes."""
_NOTIFY = "notify"
"""A failure of the command is reported under this name."""


class Notifier:
    """A Notifier looks for new alerts, and hands each to the command that the config gives for its kind."""

    def __init__(self, monitor: Monitor, host_alerts: Callable[[], list[Alert]]) -> None:
        self._monitor = monitor
        self._host_alerts = host_alerts
        self._new_alerts = NewAlertFilter(monitor.listening_at or time.time())
        self._due = asyncio.Queue[tuple[str, bytes]](_MAX_QUEUED_COMMANDS)

    async def look(self) -> None:
        notify = self._monitor.config.notify
        if not notify.commands:
            self._new_alerts = NewAlertFilter(time.time())
            return
        await self._monitor.prepare(for_view=True)
        view = self._monitor.quick_view(history=False)
        view = replace(view, overview=replace(view.overview, alerts=(*view.overview.alerts, *self._host_alerts())))
        for alert in self._new_alerts.take(view):
            command = notify.command(alert)
            if command and not self._due.full():
                self._due.put_nowait((command, msgspec.json.encode(documents.alert_raised(alert, view)) + b"\n"))

    async def deliver(self) -> None:
        """Waits for the next alert, and runs its command."""
        command, document = await self._due.get()
        try:
            fault = await _run(command, document)
        except (OSError, ValueError) as error:
            fault = f"could not be started: {error}"
        if fault:
            # With a fixed identity this alert is new only once, although it makes the command run again.
            self._monitor.troubles.report(_NOTIFY, f"the alert command `{line(command, 60)}` {fault}", about=_NOTIFY)
        else:
            self._monitor.troubles.set(_NOTIFY, None)


async def _run(command: str, document: bytes) -> str:
    """Returns what went wrong, if anything did. The command's standard error goes to the daemon's log."""
    withheld = (SHARED_URL_VARIABLE, SSH_AGENT_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    process = await asyncio.create_subprocess_shell(
        command, stdin=PIPE, stdout=DEVNULL, cwd=os.environ["HOME"], env=environment, start_new_session=True
    )
    try:
        await asyncio.wait_for(process.communicate(document), _COMMAND_TIMEOUT_S)
    except TimeoutError:
        return f"was ended after {_COMMAND_TIMEOUT_S} s"
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return f"exited {process.returncode}" if process.returncode else ""

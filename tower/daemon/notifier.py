"""Runs the user's command for each new alert, whether or not a screen is open."""

import asyncio
import os
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

import msgspec

from tower.core.alerts.kinds import Alert
from tower.core.alerts.notify import Newcomers
from tower.core.text import line
from tower.host.scanner import Observer
from tower.link import documents

_PATIENCE = 30
_BACKLOG = 200
"""Commands run one at a time. A runaway can raise thousands of alerts, and must not start as many processes."""


class Notifier:
    def __init__(self, observer: Observer) -> None:
        self._observer, self._newcomers = observer, Newcomers(observer.listening_at or time.time())
        self._due = asyncio.Queue[tuple[str, bytes]](_BACKLOG)

    async def look(self) -> None:
        if not (notify := self._observer.config.notify).commands:
            self._newcomers = Newcomers(time.time())
            return
        await self._observer.work_ahead(for_view=True)
        view = self._observer.glance(False)
        for alert in self._newcomers.take(view):
            if (command := notify.command(alert)) and not self._due.full():
                self._due.put_nowait((command, msgspec.json.encode(documents.alert_raised(alert, view)) + b"\n"))

    async def deliver(self) -> None:
        command, document = await self._due.get()
        try:
            fault = await _run(command, document)
        except (OSError, ValueError) as error:
            fault = f"could not be started: {error}"
        words = line(f"the alert command `{line(command, 60)}` {fault}", 400)
        # With a fixed identity it is new only once, though it makes the command run again.
        trouble = Alert("unreadable", None, words, time.time(), about="notify") if fault else None
        self._observer.troubles["notify"] = trouble
        self._observer.on_change()


async def _run(command: str, document: bytes) -> str:
    """What went wrong, if anything did. What it says on standard error goes to the daemon's log."""
    process = await asyncio.create_subprocess_shell(
        command, stdin=PIPE, stdout=DEVNULL, cwd=os.environ["HOME"], start_new_session=True
    )
    try:
        await asyncio.wait_for(process.communicate(document), _PATIENCE)
    except TimeoutError:
        return f"was ended after {_PATIENCE} s"
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return f"exited {process.returncode}" if process.returncode else ""

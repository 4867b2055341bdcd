"""This module remembers which changes one client has made on which hosts, so that it can undo exactly those."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from tower.fleet.host import Host, Outcomes
from tower.link import messages as msg

_UNDO_WAIT_TIMEOUT_S = 1.0
"""An order waits this long for an earlier undo. The wait is bounded, so that a dead host cannot hold up a pause."""


class _UndoEntry:
    """An _UndoEntry holds, for each host, the id of the change that one request recorded there."""

    def __init__(self) -> None:
        self.change_ids: dict[Host, str] = {}
        self.answered = asyncio.Event()


class UndoHistory:
    """An UndoHistory is the stack of changes that one client has made and has not undone yet.

    Only a host's reply puts a change here. A request that changed nothing, failed or was not answered leaves no trace.
    """

    def __init__(self) -> None:
        self._entries: list[_UndoEntry] = []
        self._undo_lock = asyncio.Lock()

    async def record(self, send: Callable[[], Awaitable[Outcomes]], is_ordered: bool) -> Outcomes:
        """Sends a request and remembers what it changed. An ordered request first lets earlier undos finish."""
        if is_ordered:
            with suppress(TimeoutError):
                async with asyncio.timeout(_UNDO_WAIT_TIMEOUT_S), self._undo_lock:
                    pass
        # The entry takes its place now, since an undo may be asked for before the reply has come.
        entry = _UndoEntry()
        self._entries.append(entry)
        try:
            outcomes = await send()
            for host, outcome in outcomes.items():
                if isinstance(outcome, msg.TextReply) and outcome.change_id:
                    entry.change_ids[host] = outcome.change_id
            return outcomes
        finally:
            entry.answered.set()

    def forget(self, host: Host) -> None:
        """Drops the changes on a host that has left the fleet, which would otherwise block every earlier one."""
        for entry in self._entries:
            entry.change_ids.pop(host, None)

    @asynccontextmanager
    async def newest(self) -> AsyncIterator[dict[Host, str]]:
        """Yields the change ids of the newest request that has any, or an empty dict.

        The caller deletes each id that it has undone. The others stay, so that a failed undo can be tried again.
        """
        async with self._undo_lock:
            for entry in reversed(self._entries.copy()):
                await entry.answered.wait()
                if entry.change_ids:
                    yield entry.change_ids
                    return
                self._entries.remove(entry)
            yield {}

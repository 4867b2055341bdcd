"""This module is a host's side of the shared limits: it talks to the server, and tells the gate what it may use."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.sharing import SharedGrants
from tower.host.changes import SharesSet
from tower.host.driver import ModelDriver
from tower.shared import memory
from tower.shared.memory import ServerMemory
from tower.shared.protocol import RENEWAL_S, HostReport
from tower.shared.record_sync import OrderKeeper, RecordSync
from tower.shared.shares import HostShares

if TYPE_CHECKING:
    from tower.shared.server import SharedServer

_RETRY_S = 1.0


class Member:
    """A Member keeps one host's gate within the limits that it shares with the other hosts of a server.

    It speaks when its needs change, when the server wakes it, and to renew its lease. A host that has tickets waiting
    keeps its slots from one request to the next, so most requests wait for no round trip.
    """

    def __init__(
        self,
        url: str,
        remembered: ServerMemory,
        memory_file: Path,
        driver: ModelDriver,
        orders: OrderKeeper,
        report_trouble: Callable[[str], None],
    ) -> None:
        """`report_trouble` gets the reason why the server cannot be used, and an empty one when it can again."""
        self._url = url
        self._memory = remembered
        self._memory_file = memory_file
        self._driver = driver
        self._report_trouble = report_trouble
        self._records = RecordSync(driver, orders, remembered.records)
        self._shares = HostShares(remembered)
        self._changed = asyncio.Event()
        self._has_news = False
        self._grants: SharedGrants | None = None
        self._saved = b""
        self._saved_at = 0.0
        self._exchanged = asyncio.Condition()
        self.trouble = ""
        self._grant()

    async def run(self) -> None:
        self._changed = self._driver.changed.subscribe()
        try:
            # To import the client takes a fifth of a second, for which no hook may wait.
            await asyncio.to_thread(import_module, "tower.shared.server")
            while True:
                try:
                    await self._stay_connected()
                except TowerError as error:
                    self._shares.lose_server(time.monotonic())
                    self._grant()
                    await self._note_outcome(str(error))
                    await self._save()
                    await asyncio.sleep(_RETRY_S)
        finally:
            self._driver.changed.unsubscribe(self._changed)
            memory.save(self._memory_file, msgspec.json.encode(self._memory))

    async def flush(self) -> None:
        """Returns when the server has every edit of this host, or is known to be lost."""
        async with self._exchanged:
            await self._exchanged.wait_for(lambda: self.trouble or not self._records.edits())

    async def _stay_connected(self) -> None:
        from tower.shared.server import connected

        async with connected(self._url, self._memory.host, self._wake) as server:
            settled: HostReport | None = None
            renew_at = 0.0
            while True:
                self._changed.clear()
                report = self._report(settled.edition if settled else None)
                if report != settled or self._has_news or time.monotonic() >= renew_at:
                    renew_at = time.monotonic() + RENEWAL_S
                    settled = await self._exchange(server, report)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(renew_at - time.monotonic()):
                        await self._changed.wait()

    def _wake(self) -> None:
        self._has_news = True
        self._changed.set()

    def _grant(self) -> SharedGrants:
        grants = self._shares.grants(self._driver.model.shared_needs(), time.monotonic())
        if grants != self._grants:
            self._grants = grants
            self._driver.apply(SharesSet(grants))
        return grants

    def _report(self, edition: str | None) -> HostReport:
        grants = self._grant()
        needs = self._driver.model.shared_needs()
        edits = self._records.encode(self._records.edits())
        claims = self._shares.claims(needs, grants, time.monotonic())
        spend = self._shares.spend_reports(needs.spent)
        return HostReport(self._memory.host, edition, edits, self._records.copies, claims, needs.day, spend)

    async def _exchange(self, server: "SharedServer", report: HostReport) -> HostReport:
        """Returns the report that would tell the server nothing new."""
        self._has_news = False
        sent = self._records.edits()
        reply = await server.exchange(report)
        self._shares.take(reply, report.day, time.monotonic())
        self._grant()
        if reply.records is not None:
            await self._records.take(sent, reply.records)
        await self._note_outcome("")
        await self._save(at_once=reply.records is not None)
        slots = {name: replace(claim, held=reply.slots[name].held) for name, claim in report.slots.items()}
        return replace(report, edition=reply.edition, edits={}, slots=slots)

    async def _note_outcome(self, trouble: str) -> None:
        # One loss fails in different words from one attempt to the next, and should raise one alert.
        if bool(trouble) != bool(self.trouble):
            self.trouble = trouble
            self._report_trouble(trouble)
        async with self._exchanged:
            self._exchanged.notify_all()

    async def _save(self, at_once: bool = False) -> None:
        if not at_once and time.monotonic() - self._saved_at < RENEWAL_S:
            return
        self._saved_at = time.monotonic()
        content = msgspec.json.encode(self._memory)
        if content != self._saved:
            self._saved = content
            await asyncio.to_thread(memory.save, self._memory_file, content)
